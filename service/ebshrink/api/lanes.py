"""Which worker takes which job, and when.

Nobody can tell from a request how long it will take. So a job goes to the freest lane that has an idle
worker, and if it outgrows that lane, it waits for the next. The last worker is never held for long.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from ebshrink.api.jobs import LARGE, QUICK, SMALL, Lane
from ebshrink.api.memory import Budget
from ebshrink.api.pool import WorkerProcess
from ebshrink.api.problems import unavailable
from ebshrink.api.settings import Settings
from ebshrink.core.cores import usable_cores

RESTART_SECONDS, PATIENCE_SECONDS = 0.5, 1.0


@dataclass(eq=False)
class _Ticket:
    lane: Lane
    arrival: float = field(default_factory=time.monotonic)
    worker: WorkerProcess | None = None
    turn: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_large(self) -> bool:
        """Whether it runs in the large lane, or waits for it."""
        return (self.worker.lane if self.worker else self.lane) == LARGE


class Lanes:
    """Workers behind a bounded queue, and the memory that their requests hold."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.budget = settings, Budget(settings.memory_budget)
        count, cores = settings.workers, settings.cores or usable_cores()
        large = [WorkerProcess(settings, LARGE, threads=max(1, cores // count)) for _ in range(count)]
        # With two, one computes while the other's answer is sent.
        small = [WorkerProcess(settings, SMALL) for _ in range(max(count, min(2, cores)))]
        self._workers = [*large, *small, WorkerProcess(settings, QUICK)]
        self._tickets: list[_Ticket] = []
        # Those that may outlive their request, but not the service.
        self.tasks: set[asyncio.Task[None]] = set()

    def jobs(self, *, is_large: bool) -> int:
        return sum(each.is_large == is_large for each in self._tickets)

    @asynccontextmanager
    async def worker(self, lane: Lane) -> AsyncIterator[WorkerProcess]:
        """Wait for one of at least this lane. If the block raises or is cancelled, the worker is killed."""
        ticket = _Ticket(lane)
        self._tickets.append(ticket)
        try:
            self._assign()
            rivals = sum(not it.worker and it.is_large == ticket.is_large for it in self._tickets)
            if not ticket.worker and rivals > self.settings.max_queue:
                raise unavailable("queue_full", "the queue is full")
            await ticket.turn.wait()
            assert ticket.worker
            try:
                yield ticket.worker
            except BaseException:
                ticket.worker.stop()
                raise
        finally:
            self._tickets.remove(ticket)
            self._assign()

    def _idle(self) -> list[WorkerProcess]:
        busy = {ticket.worker for ticket in self._tickets}
        return [worker for worker in self._workers if worker not in busy]

    def _assign(self) -> None:
        """A worker serves its own lane first, so that a stream of small jobs starves no large one."""
        for worker in sorted(self._idle(), key=lambda worker: not worker.is_ready()):
            if able := [each for each in self._tickets if not each.worker and each.lane <= worker.lane]:
                ticket = max(able, key=lambda each: each.lane)
                # A burst may be all heavy jobs that are yet to be found out, so here the newest goes first.
                if worker.lane == QUICK and time.monotonic() - ticket.arrival < PATIENCE_SECONDS:
                    ticket = able[-1]
                ticket.worker = worker
                ticket.turn.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the workers started. Outside this block they start when a job needs them."""
        try:
            await asyncio.gather(*(worker.ready() for worker in self._workers))
            self.tasks.add(asyncio.create_task(self._replace_the_dead()))
            yield
        finally:
            for task in self.tasks:
                task.cancel()
            await asyncio.gather(*self.tasks, return_exceptions=True)
            for worker in self._workers:
                worker.stop()

    async def _replace_the_dead(self) -> None:
        while True:
            await asyncio.sleep(RESTART_SECONDS)
            for worker in self._idle():
                with suppress(OSError):  # the system may be out of processes or files just now
                    worker.start()
