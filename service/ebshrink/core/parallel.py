"""Work on rows in cache-sized blocks, on a thread pool. Results never depend on the thread count."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import numpy as np
import scipy.special  # noqa: F401  (so that SciPy's BLAS is loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from ebshrink.core.cores import usable_cores
from ebshrink.core.numerics.arrays import quietly

P = ParamSpec("P")
T = TypeVar("T")
B = TypeVar("B")

BLOCK_VALUES = 32_768
# NumPy is slow along short lines, so a block of costly rows grows towards this many, by up to this factor.
_GOOD_ROWS, _MOST_GROWTH = 1000, 2

# Arrays of this many values are large enough for the allocator's habits to matter.
_LARGE_VALUES = 4096

_threads: int | None = None
_serial = ContextVar("serial", default=False)
# Told how many values an answer will hold, once the fit has settled that. It may raise to refuse them.
answer_guard: ContextVar[Callable[[int], None]] = ContextVar("answer_guard", default=lambda values: None)


def announce_answer(values: int) -> None:
    answer_guard.get()(values)


@cache
def keep_freed_memory() -> None:
    """glibc hands a block's arrays back to the system, and faults them in again for the next block.

    It stops once it has seen a larger allocation freed: see M_MMAP_THRESHOLD in mallopt(3). This one is
    never touched, so it takes no memory.
    """
    np.empty(30 << 20, np.uint8)


def set_threads(count: int) -> None:
    """Set how many threads later calls use, in this process.

    By default, large inputs use every core that the process may use. Results do not depend on the number.

    Parameters
    ----------
    count : int
        The number of threads. One is used if it is less than 1.

    Examples
    --------
    >>> import ebshrink
    >>> ebshrink.core.parallel.set_threads(1)
    """
    global _threads
    _threads = max(1, count)


@contextmanager
def one_thread() -> Iterator[None]:
    """For callers that already keep every core busy."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, as a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, "ebshrink")


def map_blocks(work: Callable[[slice], T], count: int, width: float = 1) -> list[T]:
    """`work` on consecutive slices of `count` rows, each of which costs about `width` values."""
    if count * width > _LARGE_VALUES:
        keep_freed_memory()
    values = min(max(BLOCK_VALUES, _GOOD_ROWS * width), _MOST_GROWTH * BLOCK_VALUES)
    if count * width <= values:
        return [work(slice(0, count))]
    return map_each(work, blocks_of(count, values / width))


def blocks_of(count: int, rows: float) -> list[slice]:
    """Equal slices of about so many rows at most. An even number of them keeps two cores busy to the end."""
    parts = math.ceil(count / rows)
    parts = min(parts + parts % 2, count) if parts > 1 else 1
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def map_each(work: Callable[[B], T], blocks: Sequence[B]) -> list[T]:
    """`work` on each block, in threads."""
    if len(blocks) <= 1:
        return [work(block) for block in blocks]
    threads = 1 if _serial.get() else _threads or usable_cores()
    if threads == 1:
        return [work(block) for block in blocks]
    waiting = deque(enumerate(blocks))
    results: dict[int, T] = {}

    @quietly
    def drain() -> None:
        try:
            while (item := _next_of(waiting)) is not None:
                results[item[0]] = work(item[1])
        finally:
            # An error or an interrupt in one thread stops the others too.
            waiting.clear()

    # The caller works as well, and does not wait for a helper that has yet to start.
    helpers = [_pool(threads - 1, os.getpid()).submit(drain) for _ in range(min(threads, len(blocks)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(blocks))]


def _next_of(waiting: deque[T]) -> T | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


class _SerialBlas:
    """Holds BLAS to one thread while any call is computing.

    Its own threads stall on matrices this small, and change the order of sums, and so the last digits.
    """

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.calls = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            self.calls += 1
            if self.calls == 1:
                self.before = [library.get_num_threads() for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.calls -= 1
            if self.calls == 0:
                for library, count in zip(self.libraries, self.before, strict=True):
                    library.set_num_threads(count)


_serial_blas = _SerialBlas()


def computation(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a way into the core, and sets up the floating-point and BLAS state that it counts on."""
    quiet = quietly(function)

    @wraps(function)
    def compute(*args: P.args, **kwargs: P.kwargs) -> T:
        with _serial_blas:
            return quiet(*args, **kwargs)

    return compute
