"""Work on rows in cache-sized blocks, on a thread pool. Results never depend on the thread count."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from ebshrink.core.arrays import quietly

P = ParamSpec("P")
T = TypeVar("T")

BLOCK_VALUES = 32_768


def usable_cores() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


_threads = usable_cores()
_serial = ContextVar("serial", default=False)

# glibc hands freed memory back to the system, and faults it in again for the next block, until it
# has once seen a large array freed.
np.empty(30 << 20, np.uint8)


def set_threads(count: int) -> None:
    """Use this many threads in this process."""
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
    parts = min(math.ceil(count * width / BLOCK_VALUES), count)
    if parts <= 1:
        return [work(slice(0, count))]
    # An even number of equal blocks keeps two cores busy to the end.
    parts = min(parts + parts % 2, count)
    blocks = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    if _threads == 1 or _serial.get():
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
    helpers = [_pool(_threads - 1, os.getpid()).submit(drain) for _ in range(min(_threads, parts) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(parts)]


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
        self.before: list[Any] = []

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
