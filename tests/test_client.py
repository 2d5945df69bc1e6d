import inspect
import math

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ebshrink
from benchmarks.load_server import running_server, simulated
from ebshrink.client import ServiceError
from ebshrink.wire import ARROW

ROWS = simulated(200)
FIXED = ebshrink.Prior("point_laplace", pi=0.8, lambda_=0.5)
LABELS = np.arange(200) % 3
BUSY = {"detail": "the queue is full", "code": "queue_full"}


@pytest.fixture(scope="module")
def server():
    with running_server(api_key="key", max_rows=100_000) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with ebshrink.Client(server.url, api_key="key") as connected:
        yield connected


def assert_same(remote, local):
    """Equal in type and value all the way down."""
    if hasattr(local, "__dataclass_fields__"):
        assert type(remote) is type(local)
        remote, local = vars(remote), vars(local)
    if isinstance(local, dict):
        assert list(remote) == list(local)
        remote, local = list(remote.values()), list(local.values())
    if isinstance(local, list):
        for pair in zip(remote, local, strict=True):
            assert_same(*pair)
    elif isinstance(local, ebshrink.Prior):
        assert repr(remote) == repr(local)
    else:
        np.testing.assert_array_equal(remote, local, strict=True)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("estimate", ROWS),
        ("estimate", simulated(100_000)),
        ("estimate", {"z": [0.1, None, -0.2, math.nan], "s": 1}),
        ("estimate", {"z": pd.Series([1, None, 9], dtype="Int64"), "s": pl.Series([1.0, 2.0, None])}),
        ("estimate", {"z": ROWS["z"][::2].astype(np.float32), "s": np.float32(2), "df": np.int64(5)}),
        ("estimate", ROWS | {"prior": "unimodal", "outputs": ()}),
        ("estimate", ROWS | {"prior": FIXED, "quantiles": np.array([0.1, 0.9]), "df": ROWS["s"] + 3}),
        ("estimate", ROWS | {"outputs": ["lower", "exceedance"], "level": 0.5, "threshold": 1}),
        ("estimate", ROWS | {"parameter_intervals": True}),
        ("estimate_grouped", ROWS | {"group": LABELS}),
        ("estimate_grouped", {"z": [1, None, 5], "s": 1, "group": pd.Series(["é", "empty", "é"])}),
        ("estimate_counts", {"events": np.arange(200) % 7, "trials": 9, "outputs": ["mean", "upper"]}),
        ("estimate_counts", {"events": LABELS**2, "exposure": ROWS["s"], "group": LABELS, "prior": "auto"}),
        ("draws_counts", {"events": [0, 4, None], "trials": [5, 9, 2], "prior": "beta_mixture", "count": 2}),
        ("compare", ROWS | {"priors": ["normal", FIXED]}),
        ("draws", ROWS | {"count": 3, "seed": 5}),
        ("total", ROWS | {"weights": ROWS["z"] > 1, "level": 0.8}),
        ("estimate", ROWS | {"outputs": ["rank", "rank_upper", "probability_top"], "top": 3}),
        ("penalty", {"prior": FIXED, "s": 1, "u": np.linspace(0, 3, 4)}),
        ("density", {"prior": {"family": "horseshoe", "scale": 1}, "x": [0, 1]}),
        ("sample", {"prior": FIXED, "count": 10}),
        ("priors", {}),
    ],
)
def test_results_equal_the_local_ones(client, name, keywords):
    assert_same(getattr(client, name)(**keywords), getattr(ebshrink, name)(**keywords))


@pytest.mark.parametrize("name", [name for name in ebshrink.__all__ if name.islower()])
def test_calls_have_the_local_parameters(client, name):
    def parameters(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    assert parameters(getattr(client, name)) == parameters(getattr(ebshrink, name))


def test_results_can_be_sent_back_and_changed(client):
    groups = client.estimate_grouped(**ROWS, group=LABELS).groups
    again = client.estimate_grouped(**ROWS, group=LABELS, groups=groups)
    assert_same(again, ebshrink.estimate_grouped(**ROWS, group=LABELS, groups=groups))
    assert again.posterior["mean"].flags.writeable


@pytest.mark.parametrize(
    "keywords",
    [
        {"z": [1, 2], "s": [1, -1]},
        {"z": np.ones(3), "s": np.ones(2)},
        {"z": [1, True], "s": 1},
        {"z": np.array(["1"]), "s": 1},
        {"z": [], "s": 1},
        ROWS | {"prior": "gaussian"},
        ROWS | {"prior": {"family": "normal", "sigma": -1}},
        ROWS | {"prior": {"family": "normal", "sigm": 1}},
        ROWS | {"outputs": ["mean", "men"]},
        ROWS | {"level": 95},
    ],
)
def test_errors_equal_the_local_ones(client, keywords):
    with pytest.raises(ebshrink.InputError) as local:
        ebshrink.estimate(**keywords)
    with pytest.raises(ebshrink.InputError) as remote:
        client.estimate(**keywords)
    assert vars(remote.value) == vars(local.value)


def test_input_past_the_services_limit_is_an_input_error(client):
    with pytest.raises(ebshrink.InputError, match="100,000 rows"):
        client.estimate(np.zeros(100_001), 1)


def test_the_key_comes_from_the_argument_or_the_environment(server, monkeypatch):
    monkeypatch.setenv("EBSHRINK_API_KEY", "key")
    assert ebshrink.Client(server.url).priors().families
    with pytest.raises(ServiceError) as refused:
        ebshrink.Client(server.url, api_key="wrong").priors()
    assert refused.value.status == 401


def test_a_busy_service_is_asked_again_after_the_time_that_it_names(server, monkeypatch):
    waits, sent = [], []
    monkeypatch.setattr("ebshrink.client.sleep", waits.append)

    def busy_twice(request):
        sent.append(request)
        if len(sent) <= 2:
            return httpx.Response(503, headers={"Retry-After": "7"}, json=BUSY)
        return httpx.HTTPTransport().handle_request(request)

    client = ebshrink.Client(server.url, api_key="key", transport=httpx.MockTransport(busy_twice))
    assert_same(client.estimate(ROWS["z"].tolist(), 1), ebshrink.estimate(ROWS["z"], 1))
    assert [7 <= wait <= 14 for wait in waits] == [True, True]
    assert sent[-1].headers["content-type"] == ARROW
    assert ROWS["z"].tobytes() in sent[-1].content


def cut_off(request):
    raise httpx.ReadError("cut off")


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (lambda _: httpx.Response(503, headers={"Retry-After": "600"}, json=BUSY), 503),
        (lambda _: httpx.Response(502, text="<h1>Bad Gateway</h1>"), 502),
        (lambda _: httpx.Response(200, text="<h1>Sign in</h1>"), 200),
        (cut_off, None),
    ],
)
def test_other_failures_are_service_errors(server, answer, status):
    with pytest.raises(ServiceError) as failed:
        ebshrink.Client(server.url, transport=httpx.MockTransport(answer)).estimate(**ROWS)
    assert failed.value.status == status


@pytest.mark.parametrize("key", ["hush\nhush", "hushé"])
def test_a_malformed_key_is_refused_without_being_shown(key):
    with pytest.raises(ebshrink.InputError, match="api_key") as caught:
        ebshrink.Client(api_key=key)
    assert "hush" not in str(caught.value)
