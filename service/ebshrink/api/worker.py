"""A worker process: it answers one job at a time, and ends when its socket closes."""

import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import ebshrink
from ebshrink.api.jobs import GRANTED, LENGTH, Answer, Call, Claim, Crash, Head, Job, TooSlow, frame
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.problems import Problem, invalid, unavailable
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.errors import InputError
from ebshrink.core.parallel import set_threads


class _OutOfTime(BaseException):
    pass


class _Refused(BaseException):
    pass


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.reader = channel.makefile("rb")
        setup: tuple[Settings, int, float] = pickle.loads(self._receive())
        self.settings, threads, self.time_slice = setup
        set_threads(threads)

    def run(self) -> None:
        # Functions load on first use, which should not be a caller's.
        ebshrink.estimate([0.0, 5.0], 1)
        self.channel.sendall(frame("ready"))
        while True:
            self._work(pickle.loads(self._receive()))

    def _work(self, job: Job) -> None:
        def claim(size: int) -> None:
            if size > job.allowance:
                with _time_slice(0):
                    self.channel.sendall(frame(Claim(size)))
                    if self._read(1) != GRANTED:
                        raise _Refused
                job.allowance = size

        outcome = self._outcome(Call(job, self._receive(), self.settings, claim))
        if isinstance(outcome, Answer):
            self._send(outcome)
        elif outcome is not None:
            self.channel.sendall(frame(outcome))

    def _outcome(self, call: Call) -> Answer | Problem | TooSlow | Crash | None:
        try:
            with _time_slice(self.time_slice):
                return OPERATIONS[call.job.path].answer(call)
        except _Refused:
            return None
        except _OutOfTime:
            return TooSlow()
        except Problem as problem:
            # Its traceback would keep the request's data alive until the next garbage collection.
            return problem.with_traceback(None)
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


@contextmanager
def _time_slice(seconds: float) -> Iterator[None]:
    """Raise _OutOfTime after this much processor time; 0 is never. The core is stateless, so this is safe."""
    earlier = signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, *earlier)


def _interrupt(_signal: int, running: FrameType | None) -> None:
    # An import that is cut short leaves its module broken for good, so wait for the next tick.
    if not any("<frozen importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(running)):
        raise _OutOfTime


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _interrupt)
    with suppress(ConnectionError):
        Worker(socket.socket(fileno=int(sys.argv[1]))).run()
