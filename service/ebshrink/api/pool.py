"""Worker processes as the HTTP process sees them.

The pools of pebble, loky and the standard library pickle each body and answer whole, and so take about
twice as long over a million rows: see benchmarks/load_pools.py.
"""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

import psutil

from ebshrink.api.jobs import LENGTH, Job, Lane, frame
from ebshrink.api.settings import MIB, Settings

_ALLOCATORS = {
    # A long body then arrives in a few page faults, and not in one for every 4 kB.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # Arrow's allocator otherwise takes 1 GiB of address space at once, which counts against `ulimit -v`.
    "MIMALLOC_ARENA_RESERVE": "64MiB",
}


class WorkerProcess:
    """Takes the jobs that fit its lane. Methods raise OSError when it has died."""

    def __init__(self, settings: Settings, lane: Lane, threads: int = 1) -> None:
        self.lane = lane
        # Arrow sizes its pool by the first. The core never uses the threads of BLAS.
        self._thread_counts = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
        self._setup = frame((settings, threads, lane))
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = False

    def start(self) -> None:
        """Unless it is running."""
        if self._process and self._process.poll() is None:
            return
        self.stop()
        self._channel, theirs = socket.socketpair()
        with theirs:
            for end in (self._channel, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
            self._channel.sendall(self._setup)
            self._channel.setblocking(False)
            self._process = subprocess.Popen(
                # -P: never import from the working directory.
                [sys.executable, "-P", "-m", "ebshrink.api.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_ALLOCATORS | os.environ | self._thread_counts,
                # Ctrl-C then reaches the HTTP process alone, which lets jobs in flight finish.
                process_group=0,
            )
        self._watched = psutil.Process(self._process.pid)

    def memory(self) -> int:
        """Resident bytes."""
        with suppress(psutil.Error):
            return int(self._watched.memory_info().rss)
        return 0

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._channel.close()
        self._process, self._ready = None, False

    def is_ready(self) -> bool:
        """A worker sends one byte once it has loaded."""
        if self._process and not self._ready:
            with suppress(OSError):
                self._ready = bool(self._channel.recv(1))
        return self._ready

    async def ready(self) -> None:
        self.start()
        self._ready = self._ready or bool(await self._some(1))

    async def submit(self, job: Job, body: list[bytes]) -> None:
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

    def overran(self) -> bool:
        """Whether it was its own timer that ended a worker whose socket has closed."""
        assert self._process
        self._process.kill()  # so that the wait is short; a dying process keeps its first cause
        return self._process.wait() == -signal.SIGPROF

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
