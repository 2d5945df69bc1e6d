"""What a job claims before it works, and which worker it then gets."""

import asyncio
import gzip
import pickle
import socket
from contextlib import AsyncExitStack
from contextvars import Context

import pytest

import ebshrink
from benchmarks.load_costs import HEAVY, TEN_ROWS, rows
from benchmarks.load_server import as_json, simulated
from ebshrink.api.jobs import LENGTH, Call, Cost, Job
from ebshrink.api.lanes import LARGE, QUICK, SMALL, Lanes
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.problems import Problem
from ebshrink.api.settings import Settings
from ebshrink.api.worker import Worker


class Costly(BaseException):
    pass


def run(address, body, claim, **settings):
    path, _, query = address.partition("?")
    job = Job(path, query)
    return Context().run(OPERATIONS[path].answer, Call(job, body, Settings(**settings), claim))


def only_quick(cost):
    if not cost.within(QUICK):
        raise Costly


@pytest.mark.parametrize("name", HEAVY)
def test_a_heavy_request_with_a_small_body_says_so_before_any_fit(name, monkeypatch):
    monkeypatch.setattr("ebshrink.core.pipeline.contest_of", lambda *_, **__: pytest.fail("a fit began"))
    with pytest.raises(Costly):
        run(*HEAVY[name], only_quick)


@pytest.mark.parametrize(
    ("address", "body"),
    [("/v1/estimate", TEN_ROWS), ("/v1/tables", gzip.compress(b"z,s\n" + b"1,1\n" * 10, mtime=0))],
)
def test_ten_rows_are_quick(address, body):
    assert run(address, body, only_quick).rows == 10


@pytest.mark.parametrize(
    ("address", "body"),
    [
        ("/v1/estimate", rows(10_000, covariates={name: list(range(10_000)) for name in "abc"})),
        ("/v1/estimate/joint", as_json({"z": [[1, 2]] * 4, "s": 1, "contrasts": [[1, -1]] * 5000})),
    ],
    ids=["covariates", "contrasts"],
)
def test_long_work_in_a_short_body_leaves_the_small_lane(address, body):
    def only_small(cost):
        if cost.seconds > SMALL.seconds:
            raise Costly

    with pytest.raises(Costly):
        run(address, body, only_small)


def test_columns_that_a_fit_adds_are_refused_or_reserved_before_scoring(monkeypatch):
    data = simulated(2000)
    components = len(ebshrink.estimate(**data, prior="npmle", outputs=[]).prior.components)
    body = as_json(data | {"prior": "npmle", "outputs": ["component_probabilities"]})
    claims = []

    def score(*_):
        raise Costly

    monkeypatch.setattr("ebshrink.core.outputs.scoring.Scoring.score", score)
    with pytest.raises(Problem, match="max_values"):
        run("/v1/estimate", body, claims.append, max_values=2000 * components - 1)
    with pytest.raises(Costly):
        run("/v1/estimate", body, claims.append, max_values=2000 * components)
    assert claims[-1].memory >= 2000 * components * 28


def test_a_quick_job_passes_any_number_of_slower_ones_and_the_cheapest_is_next():
    async def scenario():
        lane, order = Lanes(Settings(cores=2)).small, []

        async def job(name, seconds):
            async with lane.worker(Cost(seconds=seconds)):
                order.append(name)

        async with AsyncExitStack() as held:
            for _ in range(2):
                await held.enter_async_context(lane.worker(SMALL))
            waiting = [asyncio.create_task(job(*each)) for each in (("slow", 0.2), ("middling", 0.05))]
            await asyncio.sleep(0)
            await job("quick", 0.003)
        await asyncio.gather(*waiting)
        return order

    assert asyncio.run(scenario()) == ["quick", "middling", "slow"]


def test_a_bug_is_reported_by_place_and_never_by_message(monkeypatch):
    def broken(*_):
        raise KeyError("secret")

    monkeypatch.setattr("ebshrink.core.in_memory.fit_table", broken)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Context().run(Worker(theirs).work, Job("/v1/estimate"), LARGE, TEN_ROWS, Settings())
        reply = ours.recv(10**6)
    problem = pickle.loads(reply[LENGTH.size :])
    assert (problem.status, problem.crash["kind"]) == (500, "KeyError")
    assert __file__ in problem.crash["stack"][-1]
    assert b"secret" not in reply
