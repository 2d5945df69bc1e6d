import pickle
import signal
import socket

import pytest

import ebshrink
from ebshrink.api.jobs import LENGTH, Crash, Job, TooSlow, frame
from ebshrink.api.settings import Settings
from ebshrink.api.worker import Worker
from ebshrink.core.parallel import usable_cores

BODY = b'{"z": [1], "s": 1}'


@pytest.fixture
def reply_when_estimate_is(monkeypatch):
    """Runs one job in this process, and gives the worker's reply."""

    def reply(function):
        monkeypatch.setattr(ebshrink, "estimate", function)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(frame((Settings(), usable_cores(), 0.05)) + LENGTH.pack(len(BODY)) + BODY)
            Worker(theirs).work(Job("/v1/estimate", b"", "", "", "", allowance=10**6))
            return pickle.loads(ours.recv(10**6)[LENGTH.size :])

    handler = signal.getsignal(signal.SIGPROF)
    yield reply
    signal.signal(signal.SIGPROF, handler)


def test_a_bug_is_reported_by_place_and_never_by_message(reply_when_estimate_is):
    def broken(**_):
        raise KeyError("secret")

    crash = reply_when_estimate_is(broken)
    assert isinstance(crash, Crash)
    assert crash.kind == "KeyError"
    assert __file__ in crash.stack[-1]
    assert "secret" not in repr(crash)


def test_a_slow_job_is_handed_on_even_if_a_library_hides_the_interruption(reply_when_estimate_is):
    def slow(**_):
        try:
            sum(1 for _ in range(10**9))
        except BaseException:
            raise ebshrink.InputError("the file is damaged") from None

    assert reply_when_estimate_is(slow) == TooSlow()
