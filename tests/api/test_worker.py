"""Which worker a job gets, when it must move on, and who gives way for memory."""

import asyncio
import gc
import gzip
import pickle
import socket
from contextlib import AsyncExitStack
from contextvars import Context

import pytest

import ebshrink
from benchmarks.load_costs import HEAVY, TEN_ROWS
from benchmarks.load_server import as_json, simulated
from ebshrink.api.jobs import LARGE, LENGTH, QUICK, SMALL, Head, Job
from ebshrink.api.lanes import Lanes
from ebshrink.api.memory import Budget, Holding
from ebshrink.api.settings import MIB, Settings
from ebshrink.api.worker import Worker


@pytest.fixture(autouse=True)
def no_timer_ends_this_process(monkeypatch):
    monkeypatch.setattr("ebshrink.api.worker.STUCK_SECONDS", 0)


def reply_bytes(lane, address, body, **settings):
    path, _, query = address.partition("?")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Context().run(Worker(theirs, Settings(**settings), lane).work, Job(path, query), body)
        return ours.recv(10**6)


def reply(*arguments, **settings):
    return pickle.loads(reply_bytes(*arguments, **settings)[LENGTH.size :])


@pytest.mark.parametrize("name", ["10⁶ draws", "10⁷ samples", "gzip of 10⁶ rows", "report"])
def test_a_large_table_or_answer_in_a_small_body_moves_on_before_any_fit(name, monkeypatch):
    monkeypatch.setattr("ebshrink.core.pipeline.contest_of", lambda *_, **__: pytest.fail("a fit began"))
    assert reply(SMALL, *HEAVY[name]) == LARGE


@pytest.mark.parametrize(
    ("address", "body"),
    [("/v1/estimate", TEN_ROWS), ("/v1/tables", gzip.compress(b"z,s\n" + b"1,1\n" * 10, mtime=0))],
)
def test_ten_rows_fit_the_quick_lane(address, body, monkeypatch):
    monkeypatch.setattr("signal.setitimer", lambda *_: None)
    assert reply(QUICK, address, body).rows == 10


@pytest.mark.parametrize("hidden_as", [None, ValueError])
def test_work_that_outlasts_its_lane_moves_on_even_if_a_library_hides_that(hidden_as, monkeypatch):
    def endless(*_):
        try:
            while True:
                pass
        except BaseException as error:
            raise hidden_as or error from None

    with monkeypatch.context() as patch:
        patch.setattr("ebshrink.core.in_memory.fit_table", endless)
        assert reply(QUICK, "/v1/estimate", TEN_ROWS) == SMALL
    assert isinstance(reply(LARGE, "/v1/estimate", TEN_ROWS), Head)


def test_an_import_is_never_interrupted(tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").write_text("total = sum(each for each in range(2_000_000))")
    monkeypatch.syspath_prepend(tmp_path)
    totals = []

    def load_and_go_on(*_):
        totals.append(__import__("slow_to_load").total)
        while True:
            pass

    monkeypatch.setattr("ebshrink.core.in_memory.fit_table", load_and_go_on)
    assert reply(QUICK, "/v1/estimate", TEN_ROWS) == SMALL
    assert totals == [2_000_000 * 1_999_999 // 2]


def test_columns_that_a_fit_adds_are_counted_before_scoring(monkeypatch):
    data = simulated(20_000)
    components = len(ebshrink.estimate(**data, prior="npmle", outputs=[]).prior.components)
    body = as_json(data | {"prior": "npmle", "outputs": ["component_probabilities"]})
    monkeypatch.setattr("ebshrink.core.outputs.scoring.Scoring.score", lambda *_: pytest.fail("scored"))
    monkeypatch.setattr("signal.setitimer", lambda *_: None)
    assert reply(SMALL, "/v1/estimate", body, max_values=20_000 * components - 1).code == "max_values"
    assert reply(SMALL, "/v1/estimate", body, max_values=20_000 * components) == LARGE


def test_a_quick_job_passes_slower_ones_and_each_worker_serves_its_own_lane_first():
    async def scenario():
        lanes, order = Lanes(Settings(cores=1)), []

        async def job(lane):
            async with lanes.worker(lane) as worker:
                order.append((lane, worker.lane))

        async with AsyncExitStack() as held:
            taken = [await held.enter_async_context(lanes.worker(QUICK))]
            async with lanes.worker(QUICK) as second:
                waiting = [asyncio.create_task(job(each)) for each in (SMALL, SMALL, LARGE)]
                await asyncio.sleep(0)
                await job(QUICK)
                await held.aclose()
                await asyncio.gather(*waiting)
        return [each.lane for each in (*taken, second)], order

    taken, order = asyncio.run(scenario())
    assert taken == [LARGE, SMALL]
    assert order == [(QUICK, QUICK), (LARGE, LARGE), (SMALL, LARGE), (SMALL, LARGE)]


@pytest.mark.parametrize(("patience", "order"), [(1000, [2, 1, 0]), (0, [0, 1, 2])])
def test_the_quick_worker_takes_the_newest_job_until_the_oldest_has_waited_long(patience, order, monkeypatch):
    monkeypatch.setattr("ebshrink.api.lanes.PATIENCE_SECONDS", patience)

    async def scenario():
        lanes, served = Lanes(Settings(cores=1)), []

        async def job(place):
            async with lanes.worker(QUICK):
                served.append(place)

        async with lanes.worker(LARGE), lanes.worker(SMALL):
            async with lanes.worker(QUICK):
                waiting = [asyncio.create_task(job(place)) for place in range(3)]
                await asyncio.sleep(0)
            await asyncio.gather(*waiting)
        return served

    assert asyncio.run(scenario()) == order


def test_a_refused_body_is_freed_at_once():
    class Body(bytes):
        def __del__(self):
            freed.append(True)

    freed = []
    gc.disable()
    try:
        assert reply(LARGE, "/v1/estimate", Body(b"{")).status == 422
    finally:
        gc.enable()
    assert freed


@pytest.mark.parametrize(
    ("sizes", "statuses"),
    [
        ([60, 30], [None, None]),
        ([101], [413]),
        ([60, 50, 30, 20], [None, 503, None, 503]),
        ([100, 0.5], [None, None]),
        ([100, -60], [None, None]),
        ([100, -97], [None, 503]),
        ([101, 60], [413, None]),
    ],
)
def test_the_newest_requests_give_way_for_memory(sizes, statuses):
    """In MiB. A negative size is all the worker's, for a tiny body."""
    budget, found = Budget(100 * MIB), [None] * len(sizes)
    budget.holdings = [
        Holding(
            lambda problem, at=at: found.__setitem__(at, problem.status),
            max(size, 0) * MIB,
            0,
            abs(size) * MIB,
        )
        for at, size in enumerate(sizes)
    ]
    budget.enforce()
    assert found == statuses


def test_memory_that_the_system_refuses_is_no_reason_to_try_again(monkeypatch):
    monkeypatch.setattr("ebshrink.core.in_memory.fit_table", lambda *_: bytearray(2**60))
    problem = reply(LARGE, "/v1/estimate", TEN_ROWS)
    assert (problem.status, problem.code) == (413, "memory_budget")


def test_a_bug_is_reported_by_place_and_never_by_message(monkeypatch):
    def broken(*_):
        raise KeyError("secret")

    monkeypatch.setattr("ebshrink.core.in_memory.fit_table", broken)
    sent = reply_bytes(LARGE, "/v1/estimate", TEN_ROWS)
    problem = pickle.loads(sent[LENGTH.size :])
    assert (problem.status, problem.crash["kind"]) == (500, "KeyError")
    assert __file__ in problem.crash["stack"][-1]
    assert b"secret" not in sent
