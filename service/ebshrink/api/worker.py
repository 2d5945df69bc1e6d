"""A worker process: it answers one job at a time, and ends when its socket closes."""

import logging
import pickle
import signal
import socket
import sys
import traceback
import warnings
from contextlib import suppress
from dataclasses import replace
from types import FrameType

import ebshrink
from ebshrink.api.jobs import GRANTED, LENGTH, Answer, Call, Claim, Crash, Head, Job, TooSlow, frame
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.problems import Problem, invalid, unavailable
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.errors import InputError
from ebshrink.core.parallel import set_threads


class _Stop(BaseException):
    """Unwinds a job that must not go on here. The core is stateless, so it can be left anywhere."""


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.reader = channel.makefile("rb")
        setup: tuple[Settings, int, float] = pickle.loads(self._receive())
        self.settings, threads, self.time_slice = setup
        self.out_of_time = False
        set_threads(threads)
        signal.signal(signal.SIGPROF, self._interrupt)

    def run(self) -> None:
        # Functions load on first use, which should not be a caller's.
        ebshrink.estimate([0.0, 5.0], 1)
        self.channel.sendall(frame("ready"))
        while True:
            self.work(pickle.loads(self._receive()))

    def work(self, job: Job) -> None:
        def claim(size: int) -> None:
            if size > job.allowance:
                # A job that outgrows the small lane leaves it, so its time slice is over either way.
                signal.setitimer(signal.ITIMER_PROF, 0)
                if self.out_of_time:
                    raise _Stop
                self.channel.sendall(frame(Claim(size)))
                if self._read(1) != GRANTED:
                    raise _Stop
                job.allowance = size

        outcome = self._outcome(Call(job, self._receive(), self.settings, claim))
        # A library may have caught the interruption, and turned it into another outcome.
        if self.out_of_time:
            self.channel.sendall(frame(TooSlow()))
        elif isinstance(outcome, Answer):
            self._send(outcome)
        elif outcome is not None:
            self.channel.sendall(frame(outcome))

    def _interrupt(self, _signal: int, running: FrameType | None) -> None:
        # An import that is cut short leaves its module broken for good, so wait for the next tick.
        if not any(
            "<frozen importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(running)
        ):
            signal.setitimer(signal.ITIMER_PROF, 0)
            self.out_of_time = True
            raise _Stop

    def _outcome(self, call: Call) -> Answer | Problem | Crash | None:
        self.out_of_time = False
        try:
            signal.setitimer(signal.ITIMER_PROF, self.time_slice, self.time_slice)
            try:
                return OPERATIONS[call.job.path].answer(call)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except _Stop:
            return None
        except Problem as problem:
            # A copy, as the traceback would keep the request's data alive until the next garbage collection.
            return replace(problem)
        except InputError as error:
            return invalid(error)
        except MemoryError:
            return unavailable("out_of_memory", "the service ran out of memory")
        except Exception as error:
            stack = traceback.extract_tb(error.__traceback__)
            return Crash(type(error).__name__, [f"{each.filename}:{each.lineno}" for each in stack])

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
