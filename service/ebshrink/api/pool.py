"""Worker processes as the HTTP process sees them.

The standard library's pools cannot stop one running job, and copy each body and answer several times.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from ebshrink.api.jobs import LENGTH, Job, frame
from ebshrink.api.problems import unavailable
from ebshrink.api.settings import MIB, Settings


class WorkerProcess:
    """Methods raise ConnectionError when the process has died."""

    def __init__(self, settings: Settings, threads: int, time_slice: float) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            for end in (self._channel, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
            self._channel.sendall(frame((settings, threads, time_slice)))
            self._process = subprocess.Popen(
                # -P: never import from the working directory.
                [sys.executable, "-P", "-m", "ebshrink.api.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Arrow sizes its pool by the first. The core never uses the threads of BLAS.
                env=os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C then reaches the HTTP process alone, which lets jobs in flight finish.
                process_group=0,
            )
        self._channel.setblocking(False)
        self._ready = False

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()

    async def ready(self) -> None:
        if not self._ready:
            await self.message()
            self._ready = True

    async def submit(self, job: Job, body: list[bytes]) -> None:
        await self.ready()
        await self.send(b"".join([frame(job), LENGTH.pack(sum(map(len, body))), *body[:1]]))
        for chunk in body[1:]:
            await self.send(chunk)

    async def send(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self._channel, data)

    async def message(self) -> object:
        return pickle.loads(await self._exactly(await self._length()))

    async def chunks(self) -> AsyncIterator[bytes]:
        """The rest of an answer, as it arrives."""
        while left := await self._length():
            while left:
                chunk = await self._some(min(left, MIB))
                left -= len(chunk)
                yield chunk
                # Data may always be waiting, and other requests need their turn.
                await asyncio.sleep(0)

    async def _length(self) -> int:
        return int(*LENGTH.unpack(await self._exactly(LENGTH.size)))

    async def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += await self._some(size - len(data))
        return data

    async def _some(self, most: int) -> bytes:
        try:
            # uvloop would wait for a turn of the loop even when the data are there.
            data = self._channel.recv(most)
        except BlockingIOError:
            data = await asyncio.get_running_loop().sock_recv(self._channel, most)
        if not data:
            raise ConnectionError
        return data


class Lane:
    """Workers that take jobs in order of arrival, behind a bounded queue."""

    def __init__(self, settings: Settings, size: int, threads: int, time_slice: float = 0) -> None:
        self._size = size
        self._most_jobs = size + settings.max_queue
        self._start = partial(WorkerProcess, settings, threads, time_slice)
        self._turn = asyncio.Semaphore(size)
        self._idle: list[WorkerProcess] = []
        self._busy = 0
        self.jobs = 0

    def replenish(self) -> None:
        """Replace idle workers that have died, and start those that are missing."""
        for dead in [worker for worker in self._idle if not worker.is_alive()]:
            self._idle.remove(dead)
            dead.close()
        while len(self._idle) + self._busy < self._size:
            # Jobs take from the end, where workers are warm.
            self._idle.insert(0, self._start())

    async def ready(self) -> None:
        for worker in self._idle:
            await worker.ready()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[WorkerProcess]:
        """Wait for a worker. If the block raises or is cancelled, the worker is killed with its job."""
        if self.jobs >= self._most_jobs:
            raise unavailable("queue_full", "the queue is full")
        self.jobs += 1
        try:
            async with self._turn:
                self.replenish()
                worker = self._idle.pop()
                self._busy += 1
                try:
                    yield worker
                except BaseException:
                    worker.close()
                    raise
                else:
                    self._idle.append(worker)
                finally:
                    self._busy -= 1
        finally:
            self.jobs -= 1
