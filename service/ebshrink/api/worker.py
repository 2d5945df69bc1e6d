"""A worker process: it answers one job at a time, and ends when its socket closes."""

import gc
import logging
import pickle
import signal
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from traceback import walk_stack
from types import FrameType

from ebshrink.api.jobs import LANES, LARGE, LENGTH, QUICK, Answer, Call, Head, Job, Lane, frame, lane_for
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.problems import problem_of
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.parallel import keep_freed_memory, set_threads

# Outside the large lane, a worker that cannot be interrupted ends itself after this much processor time.
STUCK_SECONDS = 2.0
# Libraries load on first use, which should not be a caller's.
_WARM_UP = {"/v1/estimate": b'{"z": [0, 5], "s": 1}', "/v1/tables": b"z,s\n0,1\n5,1\n"}


class _Outgrown(BaseException):
    """The job must go on in another lane. Libraries let this pass, as it is no Exception."""


class Worker:
    def __init__(self, channel: socket.socket, settings: Settings, lane: Lane) -> None:
        self.channel, self.settings, self.lane = channel, settings, lane
        self._needed, self._is_timed = lane, False

    def work(self, job: Job, body: bytes) -> None:
        self._needed = self.lane
        reply: Answer | bytes = b""
        with suppress(_Outgrown):
            try:
                with self._timed():
                    reply = OPERATIONS[job.path].answer(Call(job, body, self.settings, self._claim))
            except Exception as error:
                # Kept as it is, its traceback would hold this frame, and so the body.
                reply = frame(problem_of(error))
        # A library may have made another error of the interruption.
        if self._needed != self.lane:
            self.channel.sendall(frame(self._needed))
        elif isinstance(reply, Answer):
            self._send(reply)
        else:
            self.channel.sendall(reply)

    def _claim(self, size: int) -> None:
        if size > self.lane.size:
            self._needed = lane_for(size)
            raise _Outgrown

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """SIGPROF has no handler: it ends the process, even inside a compiled loop."""
        if self.lane == LARGE:
            yield
            return
        self._is_timed = True
        signal.signal(signal.SIGVTALRM, self._out_of_time)
        signal.setitimer(signal.ITIMER_VIRTUAL, self.lane.seconds, QUICK.seconds)
        signal.setitimer(signal.ITIMER_PROF, STUCK_SECONDS)
        try:
            yield
        finally:
            self._is_timed = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _out_of_time(self, _: int, at: FrameType | None) -> None:
        # A library that was stopped halfway through its import might never load again.
        is_importing = any("importlib" in each.f_code.co_filename for each, _ in walk_stack(at))
        if self._is_timed and not is_importing:
            self._is_timed, self._needed = False, LANES[LANES.index(self.lane) + 1]
            raise _Outgrown

    def _send(self, answer: Answer) -> None:
        headers = {"content-type": answer.media_type, **answer.headers}
        if isinstance(answer.pieces, list):
            size = sum(map(len, answer.pieces))
            headers["content-length"] = str(size)
            if size <= MIB:
                self.channel.sendall(frame(Head(headers, answer.rows, b"".join(answer.pieces))))
                return
        self.channel.sendall(frame(Head(headers, answer.rows, None)))
        for piece in filter(len, answer.pieces):
            self.channel.sendall(LENGTH.pack(len(piece)))
            self.channel.sendall(piece)
        self.channel.sendall(LENGTH.pack(0))


def serve(channel: socket.socket) -> None:
    reader = channel.makefile("rb")

    def read(size: int) -> bytes:
        data = reader.read(size)
        if len(data) < size:
            raise ConnectionError
        return data

    def receive() -> bytes:
        return read(*LENGTH.unpack(read(LENGTH.size)))

    settings, threads, lane = pickle.loads(receive())
    set_threads(threads)
    keep_freed_memory()
    for path, body in _WARM_UP.items():
        OPERATIONS[path].answer(Call(Job(path), body, Settings.model_construct(), lambda size: None))
    # The libraries' objects last, and every full collection would walk them again.
    gc.freeze()
    channel.sendall(b"\n")
    worker = Worker(channel, settings, lane)
    while True:
        # In a context of its own, which holds nothing of the job once it is over.
        Context().run(worker.work, pickle.loads(receive()), receive())


if __name__ == "__main__":
    # Libraries' messages may quote users' data.
    logging.disable()
    warnings.simplefilter("ignore")
    with suppress(ConnectionError):
        serve(socket.socket(fileno=int(sys.argv[1])))
