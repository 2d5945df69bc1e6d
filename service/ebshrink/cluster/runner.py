"""Passes over the shards, as Dask graphs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, ClassVar, TypeAlias, TypeVar
from uuid import uuid4

import dask.config
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError
from distributed.comm.addressing import get_address_host_port

from ebshrink.cluster.readiness import check_cluster
from ebshrink.core.parallel import computation, one_thread
from ebshrink.core.request.errors import EbshrinkError
from ebshrink.tables.locations import Location

T = TypeVar("T")
# Opens a stage of so many bytes, and yields the function that advances it.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]

_FAN_IN = 8
_CONNECT_SECONDS = 15
_on_read: ContextVar[Callable[[int], object]] = ContextVar("on_read", default=lambda size: None)


def no_progress(stage: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
    return nullcontext(lambda size: None)


def report_read(size: int) -> None:
    """Called by a task between blocks. On this machine it moves the bar, and ends an abandoned task."""
    _on_read.get()(size)


def held(value: object) -> Delayed:
    """A value in a graph, which Dask is not to search or hash."""
    node: Delayed = delayed(value, name=f"ebshrink-value-{uuid4().hex}", traverse=False)
    return node


def task(work: Callable[..., object], *arguments: object) -> Delayed:
    """A call in a graph. Each argument is another task, or else a value."""
    nodes = (each if isinstance(each, Delayed) else held(each) for each in arguments)
    call: Delayed = delayed(partial(_perform, work), name=work.__name__, pure=False)(*nodes)
    return call


def merge_tasks(tasks: list[Delayed], merge: Callable[[list[T]], T]) -> Delayed:
    """Along a fixed tree, so that sums repeat exactly."""
    node = delayed(partial(_perform, merge), name=merge.__name__, pure=False)
    while len(tasks) > 1:
        tasks = [node(tasks[start : start + _FAN_IN]) for start in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def folded(parts: Iterable[T], merge: Callable[[list[T]], T]) -> T:
    """Merges a stream in order, along a shallow tree, holding few parts at a time."""
    levels: list[list[T]] = []
    for part in parts:
        for level in levels:
            level.append(part)
            if len(level) < _FAN_IN:
                break
            part = merge(level)
            level.clear()
        else:
            levels.append([part])
    return merge([part for level in reversed(levels) for part in level])


class Runner:
    """Runs passes on whichever scheduler Dask is set to use."""

    # Of `dask.dataframe`. None leaves the choice to Dask, which sees only a default client.
    shuffle_method: ClassVar[str | None] = None

    def run(
        self,
        stage: str,
        work: Callable[[Any, Any, Any], T],
        shards: Sequence[Any],
        shared: object = None,
        own: Mapping[int, object] | None = None,
        merge: Callable[[list[T]], T] | None = None,
    ) -> list[T]:
        """`work(shard, shared, own[i])` for the shards i in `own`, or for all, in order.

        With `merge`, the results are merged into one.
        """
        chosen = dict.fromkeys(range(len(shards))) if own is None else own
        common = held(shared)
        tasks = [task(work, shards[index], common, value) for index, value in chosen.items()]
        results = [merge_tasks(tasks, merge)] if merge and tasks else tasks
        return self.compute(stage, [shards[index] for index in chosen], tasks, results)

    def compute(
        self, stage: str, shards: Sequence[Any], tasks: list[Delayed], results: list[Delayed]
    ) -> list[Any]:
        """The values of `results`. `tasks` lead to them, one for each shard, and mark the progress."""
        return list(compute(*results))


@computation
def _perform(work: Callable[..., T], *arguments: object) -> T:
    with one_thread():
        return work(*arguments)


@dataclass
class LocalRunner(Runner):
    """Dask's threads on this machine. They need no port, and NumPy and Arrow release the GIL."""

    progress: Progress = no_progress
    shuffle_method = "disk"

    def compute(
        self, stage: str, shards: Sequence[Any], tasks: list[Delayed], results: list[Delayed]
    ) -> list[Any]:
        abandoned = Event()
        with self.progress(stage, sum(shard.size for shard in shards)) as advance:

            def on_read(size: int) -> None:
                if abandoned.is_set():
                    raise EbshrinkError("the run was abandoned")
                advance(size)

            threads = dask.config.get("num_workers", None) or CPU_COUNT
            # Leaving the pool waits for its tasks, so none still writes when a failed run is cleared away.
            with ThreadPoolExecutor(threads, initializer=_on_read.set, initargs=(on_read,)) as pool:
                try:
                    return list(compute(*results, scheduler="threads", pool=pool))
                finally:
                    abandoned.set()


@dataclass
class ClusterRunner(Runner):
    """A distributed scheduler, which runs a lost worker's tasks again elsewhere."""

    client: Client
    progress: Progress = no_progress
    shuffle_method = "p2p"

    def compute(
        self, stage: str, shards: Sequence[Any], tasks: list[Delayed], results: list[Delayed]
    ) -> list[Any]:
        # Waiting on the tasks themselves would keep all their results in the workers' memory.
        marks = [delayed(_finished, pure=False)(each) for each in tasks]
        futures = self.client.compute([*marks, *results], optimize_graph=False)
        sizes = {mark.key: shard.size for mark, shard in zip(futures, shards, strict=False)}
        try:
            with self.progress(stage, sum(sizes.values())) as advance:
                for mark, _ in as_completed(futures[: len(marks)], self.client.loop, with_results=True):
                    advance(sizes[mark.key])
                return list(self.client.gather(futures[len(marks) :]))
        except KilledWorker as error:
            killers = [
                shard.name for shard, each in zip(shards, tasks, strict=True) if each.key == error.task
            ]
            raise EbshrinkError(
                f"{killers[0] if killers else stage}: its workers died. They may need more memory"
            ) from None
        except FutureCancelledError as error:
            raise EbshrinkError(f"the scheduler gave up the run ({error.reason})") from None


def _finished(result: object) -> None:
    return None


@contextmanager
def connected(
    scheduler: str | None, paths: Mapping[Location, str], progress: Progress, say: Callable[[str], None]
) -> Iterator[Runner]:
    """The cluster at this address, or else this machine. `paths` are what its workers must see, in words."""
    if scheduler is None:
        yield LocalRunner(progress)
        return
    try:
        get_address_host_port(scheduler)  # a client hangs on an address that it cannot parse
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EbshrinkError(f"--scheduler: no Dask scheduler answers at {scheduler} ({error})") from None
    with client:
        if not client.nthreads():
            say(f"The scheduler at {scheduler} has no workers yet. Waiting for one.")
            client.submit(int, pure=False).result()  # an adaptive cluster starts none until it has a task
        check_cluster(client, paths)
        yield ClusterRunner(client, progress)
