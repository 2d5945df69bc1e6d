"""A worker process: it answers one job at a time, and ends when its socket closes."""

import logging
import pickle
import signal
import socket
import sys
import warnings
from contextlib import suppress
from contextvars import Context

from ebshrink.api.jobs import LENGTH, Answer, Call, Cost, Head, Job, frame
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.problems import problem_of
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.parallel import keep_freed_memory, set_threads

# Libraries load on first use, which should not be a caller's.
_WARM_UP = {"/v1/estimate": b'{"z": [0, 5], "s": 1}', "/v1/tables": b"z,s\n0,1\n5,1\n"}


class _Dropped(BaseException):
    """The job must not go on here. Libraries let this pass, as it is no Exception."""


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.reader = channel.makefile("rb")

    def run(self) -> None:
        settings, threads, most_seconds = pickle.loads(self._receive())
        set_threads(threads)
        keep_freed_memory()
        for path, body in _WARM_UP.items():
            OPERATIONS[path].answer(Call(Job(path), body, Settings.model_construct(), lambda cost: None))
        self.channel.sendall(b"\n")
        while True:
            job, allowance = pickle.loads(self._receive())
            # The timer's signal has no handler: it ends the process, even inside a compiled loop.
            signal.setitimer(signal.ITIMER_PROF, most_seconds)
            # In a context of its own, which holds nothing of the job once it is over.
            Context().run(self.work, job, allowance, self._receive(), settings)

    def work(self, job: Job, allowance: Cost, body: bytes, settings: Settings) -> None:
        def claim(cost: Cost) -> None:
            nonlocal allowance
            if not cost.within(allowance):
                self.channel.sendall(frame(cost))
                if (allowance := pickle.loads(self._receive())) is None:
                    raise _Dropped

        try:
            answer = OPERATIONS[job.path].answer(Call(job, body, settings, claim))
        except _Dropped:
            return
        except Exception as error:
            self.channel.sendall(frame(problem_of(error)))
            return
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)  # an answer that has begun cannot start again elsewhere
        self._send(answer)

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

    def _receive(self) -> bytes:
        return self._read(*LENGTH.unpack(self._read(LENGTH.size)))

    def _read(self, size: int) -> bytes:
        data = self.reader.read(size)
        if len(data) < size:
            raise ConnectionError
        return data


if __name__ == "__main__":
    # Libraries' messages may quote users' data.
    logging.disable()
    warnings.simplefilter("ignore")
    with suppress(ConnectionError):
        Worker(socket.socket(fileno=int(sys.argv[1]))).run()
