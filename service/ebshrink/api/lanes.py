"""Which worker takes which job, and when."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from loky import cpu_count

from ebshrink.api.jobs import Cost
from ebshrink.api.pool import WorkerProcess
from ebshrink.api.problems import unavailable
from ebshrink.api.settings import MIB, Settings

QUICK = Cost(4 * MIB, 0.01)
SMALL = Cost(4 * MIB, 0.25)
LARGE = Cost(math.inf, math.inf)
# Cheaper jobs may pass one that waits, until it has waited so many times its own cost, or SMALL's.
PATIENCE = 50
RESTART_SECONDS = 0.5


@dataclass(eq=False)
class _Ticket:
    cost: Cost
    due: float
    worker: WorkerProcess | None = None
    turn: asyncio.Event = field(default_factory=asyncio.Event)


class Lane:
    """Workers behind a bounded queue."""

    def __init__(self, workers: list[WorkerProcess], max_queue: int) -> None:
        self.workers = workers
        self.tickets: list[_Ticket] = []
        self._most_tickets = len(workers) + max_queue

    def idle(self) -> list[WorkerProcess]:
        busy = {ticket.worker for ticket in self.tickets}
        return [worker for worker in self.workers if worker not in busy]

    @asynccontextmanager
    async def worker(self, cost: Cost) -> AsyncIterator[WorkerProcess]:
        """Wait for a worker. If the block raises or is cancelled, the worker is killed with its job."""
        if len(self.tickets) >= self._most_tickets:
            raise unavailable("queue_full", "the queue is full")
        ticket = _Ticket(cost, due=time.monotonic() + PATIENCE * min(cost.seconds, SMALL.seconds))
        self.tickets.append(ticket)
        try:
            self._assign()
            await ticket.turn.wait()
            assert ticket.worker
            try:
                yield ticket.worker
            except BaseException:
                ticket.worker.stop()
                raise
        finally:
            self.tickets.remove(ticket)
            self._assign()

    def _assign(self) -> None:
        idle = sorted(self.idle(), key=lambda worker: not worker.is_ready())
        for ticket in sorted(self.tickets, key=lambda ticket: ticket.due):
            if not ticket.worker and (able := [each for each in idle if ticket.cost.within(each.limit)]):
                ticket.worker = able[0]
                idle.remove(ticket.worker)
                ticket.turn.set()


class Lanes:
    """The workers, and the memory that large requests hold. The queue alone bounds the small ones."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        count, cores = settings.workers, settings.cores or cpu_count()
        # With two, one computes while the other's answer is sent. The last is never held up for long, so
        # it is always soon free to answer a quick job, or to find out where another belongs.
        limits = [SMALL] * max(count, min(2, cores)) + [QUICK]
        self.small = Lane([WorkerProcess(settings, limit) for limit in limits], settings.max_queue)
        large = [WorkerProcess(settings, LARGE, threads=max(1, cores // count)) for _ in range(count)]
        self.large = Lane(large, settings.max_queue)
        self.reserved = 0.0
        # Those that may outlive their request, but not the service.
        self.tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the workers started. Outside this block they start when a job needs them."""
        workers = self.small.workers + self.large.workers
        try:
            await asyncio.gather(*(worker.ready() for worker in workers))
            self.tasks.add(asyncio.create_task(self._replace_the_dead()))
            yield
        finally:
            for task in self.tasks:
                task.cancel()
            await asyncio.gather(*self.tasks, return_exceptions=True)
            for worker in workers:
                worker.stop()

    async def _replace_the_dead(self) -> None:
        while True:
            await asyncio.sleep(RESTART_SECONDS)
            for worker in self.small.idle() + self.large.idle():
                with suppress(OSError):  # the system may be out of processes or files just now
                    worker.start()
