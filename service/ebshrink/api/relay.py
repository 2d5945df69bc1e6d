"""A request's way to a worker and back: admission, memory, the deadline and disconnects."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ebshrink.api.jobs import LARGE, SMALL, Head, Job, Lane, lane_for
from ebshrink.api.lanes import Lanes
from ebshrink.api.memory import Holding
from ebshrink.api.observation import note
from ebshrink.api.pool import WorkerProcess
from ebshrink.api.problems import Problem, check_limit, unavailable

# A new worker takes a second to start, so an abandoned job gets this long to finish before it is killed.
GRACE_SECONDS = 0.5
STALLED_UPLOAD_SECONDS, STALLED_READER_SECONDS = 30, 10
# How often a working job's memory is measured.
MEASURING_SECONDS = 0.02
JOB_HEADERS = ("content-type", "content-encoding", "accept")


class Relay(Response):
    """The response to one request, which a worker computes when it is called."""

    def __init__(self, lanes: Lanes, path: str, request: Request) -> None:
        self.background = None
        self._lanes = lanes
        self._settings = lanes.settings
        self._request = request
        headers = {name.replace("-", "_"): request.headers.get(name, "") for name in JOB_HEADERS}
        self._job = Job(path, query=request.scope["query_string"].decode(errors="replace"), **headers)
        self._body: list[bytes] = []
        self._budget, self._held = lanes.budget, Holding(self._stop)
        self._refusal: Problem | None = None
        # Within the budget, a slow reader holds memory but no worker.
        self._outbox: asyncio.Queue[Message | Exception] = asyncio.Queue()
        self._stage = "upload"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._budget.holdings.append(self._held)
        try:
            async with asyncio.timeout(self._settings.deadline) as self._timeout:
                await self._read_body()
                await self._relay(receive, send)
        except TimeoutError:
            raise self._refusal or self._late() from None
        finally:
            self._stage = "over"
            self._body = []
            self._outbox = asyncio.Queue()
            self._budget.holdings.remove(self._held)

    def _late(self) -> Problem:
        if self._stage == "upload":
            return Problem(408, "slow_upload", "the request's body did not arrive in time")
        if self._stage == "queue":
            return unavailable("queue_timeout", "no worker came free before the deadline")
        reason = f"stopped at the deadline of {self._settings.deadline:g} s (EBSHRINK_DEADLINE)"
        return Problem(
            504, "deadline", f"{reason}; for longer jobs use the command line, `ebshrink estimate`"
        )

    def _stop(self, problem: Problem) -> None:
        if not (self._refusal or self._timeout.expired()):
            self._refusal = problem
            self._timeout.reschedule(0)

    async def _read_body(self) -> None:
        declared = int(self._request.headers.get("content-length", 0))
        check_limit(declared, self._settings, "max_body_size", "bytes in a body")
        if declared > SMALL.size and (
            no_room := self._budget.refusal(declared, self._budget.used + declared)
        ):
            raise no_room
        # Bytes count as they arrive, so that a mere promise of a large body blocks nobody.
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(STALLED_UPLOAD_SECONDS) as stall:
            async for chunk in self._request.stream():
                if chunk:
                    self._held.buffered = self._held.body_size = self._held.body_size + len(chunk)
                    check_limit(self._held.buffered, self._settings, "max_body_size", "bytes in a body")
                    self._budget.enforce()
                    self._body.append(chunk)
                    stall.reschedule(clock() + STALLED_UPLOAD_SECONDS)

    async def _relay(self, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._outbox.put_nowait(ClientDisconnect())

        self._stage = "queue"
        work, watcher = asyncio.create_task(self._work()), asyncio.create_task(watch())
        self._lanes.tasks.add(work)
        work.add_done_callback(self._lanes.tasks.discard)
        try:
            while not isinstance(message := await self._outbox.get(), Exception):
                await send(message)
                self._held.buffered -= len(message.get("body", b""))
                if message["type"] == "http.response.body" and not message.get("more_body"):
                    return
            raise message
        finally:
            watcher.cancel()
            if self._stage == "queue" or self._refusal:
                work.cancel()
            elif not work.done():
                asyncio.get_running_loop().call_later(GRACE_SECONDS, work.cancel)

    async def _work(self) -> None:
        """Queue by the body's size, and again whenever the job outgrows its lane."""
        lane: Lane | None = lane_for(self._held.buffered)
        try:
            while lane and self._stage != "over":
                self._stage = "queue"
                async with self._lanes.worker(lane) as worker:
                    self._stage = "worker"
                    await worker.ready()
                    with self._measuring(worker):
                        lane = await self._run_on(worker)
        except OSError:
            self._outbox.put_nowait(unavailable("worker_lost", "the worker process was lost"))
        except Exception as error:
            self._outbox.put_nowait(error)

    @contextmanager
    def _measuring(self, worker: WorkerProcess) -> Iterator[None]:
        before, later = worker.memory(), asyncio.get_running_loop().call_later
        timer: asyncio.TimerHandle

        def measure() -> None:
            nonlocal timer
            self._held.working = max(worker.memory() - before, 0)
            self._budget.enforce()
            timer = later(MEASURING_SECONDS, measure)

        timer = later(MEASURING_SECONDS, measure)
        try:
            yield
        finally:
            timer.cancel()
            self._held.working = 0

    async def _run_on(self, worker: WorkerProcess) -> Lane | None:
        """The lane that the job needs, if it is not done."""
        await worker.submit(self._job, self._body)
        if worker.lane == LARGE:
            self._drop_body()
        try:
            reply = await worker.message()
        except ConnectionError:
            if not worker.overran():
                raise
            return LARGE
        if isinstance(reply, Lane):
            return reply
        if isinstance(reply, Head):
            await self._pass_on(reply, worker)
        else:
            assert isinstance(reply, Problem)
            self._outbox.put_nowait(reply)
        return None

    def _drop_body(self) -> None:
        self._body, self._held.buffered = [], 0

    async def _pass_on(self, head: Head, worker: WorkerProcess) -> None:
        if self._refusal:
            raise self._refusal
        self._held.stop = None
        self._drop_body()
        note(self._request.scope, rows=head.rows)
        headers = [(name.encode(), value.encode()) for name, value in head.headers.items()]
        self._outbox.put_nowait({"type": "http.response.start", "status": 200, "headers": headers})
        if head.body is None:
            async for chunk in worker.chunks():
                self._put(chunk, more_body=True)
                await self._wait_for_reader()
        self._put(head.body or b"", more_body=False)

    async def _wait_for_reader(self) -> None:
        """While the budget is full. That holds a worker, so a reader who has stalled is dropped."""
        stalled = time.monotonic() + STALLED_READER_SECONDS
        while self._budget.used > self._budget.limit and self._outbox.qsize() > 1:
            if time.monotonic() > stalled:
                self._stop(unavailable("memory_budget", "the answer was not read"))
            waiting = self._outbox.qsize()
            await asyncio.sleep(MEASURING_SECONDS)
            if self._outbox.qsize() < waiting:
                stalled = time.monotonic() + STALLED_READER_SECONDS

    def _put(self, body: bytes, *, more_body: bool) -> None:
        self._held.buffered += len(body)
        self._outbox.put_nowait({"type": "http.response.body", "body": body, "more_body": more_body})
