"""A request's way to a worker and back: admission, the two lanes, the deadline and disconnects."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ebshrink.api.jobs import GRANTED, REFUSED, Claim, Crash, Head, Job
from ebshrink.api.observation import note
from ebshrink.api.pool import Lane, WorkerProcess
from ebshrink.api.problems import Problem, check_limit, unavailable
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.parallel import usable_cores

# A body, its parsed form, the posterior and the answer take about this many times the body's size.
MEMORY_PER_BODY_BYTE = 8
# A request is small until it needs more memory, or more seconds of processor time, than these.
SMALL_MEMORY = 4 * MIB
SMALL_SECONDS = 0.25
# A new worker takes a second to start, so an abandoned job gets this long to finish before it is killed.
GRACE_SECONDS = 0.5
STALLED_UPLOAD_SECONDS = 30


class Dispatcher:
    """The workers, and the memory that large requests hold. The queue alone bounds the small ones."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        workers, cores = settings.workers, settings.cores or usable_cores()
        # With two, one computes while the other's answer is sent.
        self.small = Lane(settings, max(workers, min(2, cores)), threads=1, time_slice=SMALL_SECONDS)
        self.large = Lane(settings, workers, threads=max(1, cores // workers))
        self.reserved = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the workers started. Outside this block they start when a job needs them."""
        try:
            for lane in (self.small, self.large):
                lane.replenish()
            await asyncio.gather(self.small.ready(), self.large.ready())
            self.start(self._keep_workers())
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for lane in (self.small, self.large):
                lane.close()

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """A task that may outlive its request, but not the service."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _keep_workers(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            # The system may be out of processes or files just now.
            with suppress(OSError):
                self.small.replenish()
                self.large.replenish()


class Relay(Response):
    """The response to one request, which a worker computes when it is called."""

    def __init__(self, dispatcher: Dispatcher, path: str, request: Request) -> None:
        self.background = None
        self._dispatcher = dispatcher
        self._settings = dispatcher.settings
        self._request = request
        header = request.headers.get
        self._job = Job(
            path,
            request.scope["query_string"],
            header("content-type", ""),
            header("content-encoding", ""),
            header("accept", ""),
            SMALL_MEMORY,
        )
        self._body: list[bytes] = []
        self._reserved = 0
        # Unbounded, so that a slow reader holds memory that it has reserved, but no worker.
        self._outbox: asyncio.Queue[Message | Exception] = asyncio.Queue()
        self._stage = "upload"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with asyncio.timeout(self._settings.deadline):
                await self._read_body()
                await self._relay(receive, send)
        except TimeoutError:
            raise self._late() from None
        finally:
            self._stage = "over"
            self._body = []
            self._outbox = asyncio.Queue()
            self._dispatcher.reserved -= self._reserved

    def _late(self) -> Problem:
        if self._stage == "upload":
            return Problem(408, "slow_upload", "the request's body did not arrive in time")
        if self._stage == "queue":
            return unavailable("queue_timeout", "no worker came free before the deadline")
        reason = f"stopped at the deadline of {self._settings.deadline:g} s (EBSHRINK_DEADLINE)"
        return Problem(
            504, "deadline", f"{reason}; for longer jobs use the command line, `ebshrink estimate`"
        )

    def _room_for(self, size: int) -> bool:
        # A request that needs more than the whole budget runs alone.
        others = self._dispatcher.reserved - self._reserved
        return size <= self._job.allowance or not others or others + size <= self._settings.memory_budget

    def _reserve(self, size: int) -> bool:
        if not self._room_for(size) or self._stage == "over":
            return False
        if size > self._job.allowance:
            self._dispatcher.reserved += size - self._reserved
            self._job.allowance = self._reserved = size
        return True

    async def _read_body(self) -> None:
        limit = self._settings.max_body_size
        declared = int(self._request.headers.get("content-length", 0))
        check_limit(declared, limit, "bytes in a body", "max_body_size")
        if not self._room_for(declared * MEMORY_PER_BODY_BYTE):
            raise _no_memory()
        # Memory is reserved as the bytes arrive, so that a mere promise of a large body blocks nobody.
        size = 0
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(STALLED_UPLOAD_SECONDS) as stall:
            async for chunk in self._request.stream():
                if not chunk:
                    continue
                size += len(chunk)
                check_limit(size, limit, "bytes in a body", "max_body_size")
                if not self._reserve(size * MEMORY_PER_BODY_BYTE):
                    raise _no_memory()
                self._body.append(chunk)
                stall.reschedule(clock() + STALLED_UPLOAD_SECONDS)

    async def _relay(self, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._outbox.put_nowait(ClientDisconnect())

        self._stage = "queue"
        work, watcher = self._dispatcher.start(self._work()), asyncio.create_task(watch())
        try:
            while not isinstance(message := await self._outbox.get(), Exception):
                await send(message)
                if message["type"] == "http.response.body" and not message.get("more_body"):
                    return
            raise message
        finally:
            watcher.cancel()
            if self._stage == "queue":
                work.cancel()
            elif not work.done():
                asyncio.get_running_loop().call_later(GRACE_SECONDS, work.cancel)

    async def _work(self) -> None:
        try:
            if self._reserved or not await self._run_in(self._dispatcher.small):
                await self._run_in(self._dispatcher.large)
        except OSError:
            self._outbox.put_nowait(unavailable("worker_lost", "the worker process was lost"))
        except Exception as error:
            self._outbox.put_nowait(error)

    async def _run_in(self, lane: Lane) -> bool:
        """Run the job. False means that it proved too large for this lane."""
        if self._stage == "over":
            return True
        self._stage = "queue"
        async with lane.worker() as worker:
            self._stage = "worker"
            await worker.submit(self._job, self._body)
            while isinstance(reply := await worker.message(), Claim):
                reserved = self._reserve(reply.size)
                go_on = reserved and lane is self._dispatcher.large
                await worker.send(GRANTED if go_on else REFUSED)
                if not go_on:
                    reply = None if reserved else _no_memory()
                    break
            if isinstance(reply, Head):
                await self._pass_on(reply, worker)
            elif isinstance(reply, Crash):
                note(self._request.scope, crash=asdict(reply))
                self._outbox.put_nowait(Problem(500, "internal_error", "a bug in the service; see its log"))
            elif isinstance(reply, Problem):
                self._outbox.put_nowait(reply)
            else:
                return False
        return True

    async def _pass_on(self, head: Head, worker: WorkerProcess) -> None:
        self._body = []
        note(self._request.scope, rows=head.rows)
        put = self._outbox.put_nowait
        headers = [(name.encode(), value.encode()) for name, value in head.headers.items()]
        put({"type": "http.response.start", "status": 200, "headers": headers})
        if head.body is None:
            async for chunk in worker.chunks():
                put({"type": "http.response.body", "body": chunk, "more_body": True})
        put({"type": "http.response.body", "body": head.body or b""})


def _no_memory() -> Problem:
    return unavailable("memory_budget", "other requests hold the memory budget")
