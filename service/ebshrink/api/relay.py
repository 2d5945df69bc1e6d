"""A request's way to a worker and back: admission, memory, the deadline and disconnects."""

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ebshrink.api.jobs import Cost, Head, Job, frame, reading_cost
from ebshrink.api.lanes import LARGE, SMALL, Lanes
from ebshrink.api.observation import note
from ebshrink.api.pool import WorkerProcess
from ebshrink.api.problems import Problem, check_limit, unavailable

# A new worker takes a second to start, so an abandoned job gets this long to finish before it is killed.
GRACE_SECONDS = 0.5
STALLED_UPLOAD_SECONDS = 30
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
        self._cost = Cost()
        self._reserved = 0.0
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
            self._lanes.reserved -= self._reserved

    def _late(self) -> Problem:
        if self._stage == "upload":
            return Problem(408, "slow_upload", "the request's body did not arrive in time")
        if self._stage == "queue":
            return unavailable("queue_timeout", "no worker came free before the deadline")
        reason = f"stopped at the deadline of {self._settings.deadline:g} s (EBSHRINK_DEADLINE)"
        return Problem(
            504, "deadline", f"{reason}; for longer jobs use the command line, `ebshrink estimate`"
        )

    def _check_room(self, memory: float) -> None:
        # A request that needs more than the whole budget runs alone.
        others = self._lanes.reserved - self._reserved
        is_more = memory > max(SMALL.memory, self._reserved)
        if is_more and others and others + memory > self._settings.memory_budget:
            raise unavailable("memory_budget", "other requests hold the memory budget")

    def _expect(self, cost: Cost) -> None:
        """Raise the request's predicted cost, and reserve the memory of a large one."""
        self._check_room(cost.memory)
        self._cost = Cost(*map(max, self._cost, cost))
        if self._cost.memory > SMALL.memory and self._stage != "over":
            self._lanes.reserved += self._cost.memory - self._reserved
            self._reserved = self._cost.memory

    async def _read_body(self) -> None:
        declared = int(self._request.headers.get("content-length", 0))
        check_limit(declared, self._settings, "max_body_size", "bytes in a body")
        self._check_room(reading_cost(declared).memory)
        # Memory is reserved as the bytes arrive, so that a mere promise of a large body blocks nobody.
        size = 0
        clock = asyncio.get_running_loop().time
        async with asyncio.timeout(STALLED_UPLOAD_SECONDS) as stall:
            async for chunk in self._request.stream():
                if chunk:
                    size += len(chunk)
                    check_limit(size, self._settings, "max_body_size", "bytes in a body")
                    self._expect(reading_cost(size))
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
        """Queue by what is known of the cost, and again whenever a worker finds it too high to go on."""
        is_answered = False
        try:
            while not is_answered and self._stage != "over":
                self._stage = "queue"
                lane = self._lanes.small if self._cost.within(SMALL) else self._lanes.large
                async with lane.worker(self._cost) as worker:
                    self._stage = "worker"
                    is_answered = await self._run_on(worker)
        except OSError:
            self._outbox.put_nowait(unavailable("worker_lost", "the worker process was lost"))
        except Exception as error:
            self._outbox.put_nowait(error)

    async def _run_on(self, worker: WorkerProcess) -> bool:
        await worker.submit((self._job, self._allowance(worker)), self._body)
        try:
            while isinstance(reply := await worker.message(), Cost):
                try:
                    self._expect(reply)
                except Problem as no_room:
                    await worker.send(frame(None))
                    reply = no_room
                    break
                if not self._cost.within(worker.limit) or self._stage == "over":
                    await worker.send(frame(None))
                    return False
                await worker.send(frame(self._allowance(worker)))
        except ConnectionError:
            if not worker.overran():
                raise
            self._expect(Cost(seconds=LARGE.seconds))
            return False
        if isinstance(reply, Head):
            await self._pass_on(reply, worker)
        else:
            assert isinstance(reply, Problem)
            self._outbox.put_nowait(reply)
        return True

    def _allowance(self, worker: WorkerProcess) -> Cost:
        return Cost(max(SMALL.memory, self._reserved), worker.limit.seconds)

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
