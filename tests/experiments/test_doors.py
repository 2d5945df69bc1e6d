"""The command, the service and Dask give the answers of the Python functions."""

import io
import json
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebshrink
from benchmarks.load_server import running_server
from ebshrink import cluster
from ebshrink.cli import main

ARMS = ["--experiment", "test", "--arm", "variant", "--control", "A"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rate = (rng.uniform(0.02, 0.1, (60, 1)) * np.exp(rng.normal(0, 0.15, (60, 3)))).ravel()
    frame = pd.DataFrame({"test": np.arange(60).repeat(3), "variant": list("ABC") * 60, "views": 4000})
    frame = frame.assign(clicks=rng.binomial(4000, rate), metric=frame.test % 2, shipped=frame.variant == "B")
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)
    return frame


def in_python(table, **options):
    rows = {"events": table.clicks, "trials": table.views, "control": "A"}
    return ebshrink.estimate_arms(table.test, table.variant, **rows, **options)


def test_a_table_of_counts_then_a_plan(table, capsys):
    options = ["--relative", "--total", "shipped", "--summary", "fit.json", "--report", "report.html"]
    assert main(["estimate", "in.csv", "-o", "out.csv", *ARMS, *options]) == 0
    expected, found = in_python(table, relative=True, weights=table.shipped), pd.read_csv("out.csv")
    for name in ("mean", "probability_best"):
        assert_allclose(found[f"eb_{name}"], expected.posterior[name])
    assert json.loads(Path("fit.json").read_text())["total"] == pytest.approx(expected.total)
    assert expected.total["mean"] == pytest.approx(found.eb_mean[table.shipped].sum())
    assert (
        main(["plan", "--prior", "fit.json", "--sd", "4", "--sample-size", "1e3,1e4", "--plot", "a.svg"]) == 0
    )
    planned = ebshrink.plan(expected.prior, sd=4, sample_size=[1e3, 1e4]).to_pandas()
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(printed, planned, check_dtype=False)


def test_a_table_of_means_with_a_test_of_each_lift(table, capsys):
    rate = table.clicks / table.views
    means = table[["test", "variant", "metric"]].assign(mean=rate, sd=np.sqrt(rate), n=4000, p_value=0.4)
    means.to_csv("in.csv", index=False)
    assert (
        main(["estimate", "in.csv", "-o", "out.csv", *ARMS, "--group-by", "metric", "--summary", "a.json"])
        == 0
    )
    expected = ebshrink.estimate_arms(
        table.test, table.variant, rate, np.sqrt(rate / 4000), control="A", group=table.metric
    )
    assert_allclose(pd.read_csv("out.csv").eb_mean, expected.posterior["mean"], atol=1e-9)
    assert main(["plan", "--prior", "a.json", "--s", "0.01"]) == 1
    assert "Choose with --group" in capsys.readouterr().err
    assert main(["plan", "--prior", "a.json", "--s", "0.01", "--group", "1", "--format", "json"]) == 0
    gain = ebshrink.plan(expected.groups[1].prior, 0.01).best.expected_gain
    assert_allclose(json.loads(capsys.readouterr().out)["best"]["expected_gain"], gain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arm", "variant", "--control", "A"], "line 5, column 'variant': the experiment has its control"),
        ([*ARMS[:4], "--control", "a"], "--control: no arm is named 'a'"),
        (["--experiment", "test"], "name their column with --arm"),
        ([*ARMS, "--covariates", "metric"], "--covariates cannot be used with --arm"),
        ([*ARMS, "-o", "parts/"], "--arm needs all the rows in memory"),
    ],
)
def test_the_command_names_the_fault(table, capsys, options, message):
    assert main(["estimate", "in.csv", *options]) == 1
    assert message in capsys.readouterr().err


def test_the_service_and_its_client(table):
    expected = in_python(table, population=True)
    with running_server() as server, ebshrink.Client(server.url) as client:
        rows = {"events": table.clicks, "trials": 4000, "control": "A", "population": True}
        remote = client.estimate_arms(table.test, table.variant, **rows)
        assert remote.summary() == expected.summary()
        assert_allclose(remote.posterior["probability_best"], expected.posterior["probability_best"])
        plans = (each.plan(remote.prior, sd=0.2, sample_size=[10, 1e5]) for each in (client, ebshrink))
        pd.testing.assert_frame_equal(*(each.to_pandas() for each in plans))
        query = {"experiment": "test", "arm": "variant", "control": "A", "format": "json"}
        answer = client._http.post("v1/tables", params=query, content=table.to_csv(index=False)).json()
    assert_allclose(answer["table"]["eb_probability_best"], expected.posterior["probability_best"])


@pytest.mark.parametrize("rows", [200, 6000])
@pytest.mark.parametrize("prior", [None, {"family": "normal", "sigma": 1}])
def test_dask_gives_the_population(rows, prior):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.normal(0.5, 1.5, rows), "s": rng.uniform(0.5, 1, rows)})
    expected = ebshrink.estimate(frame.z, frame.s, prior=prior, population=True).population
    with dask.config.set(scheduler="synchronous"):
        found = cluster.estimate(dd.from_pandas(frame, 3), "z", "s", prior=prior, population=True).population
    assert vars(found.sd) == pytest.approx(vars(expected.sd))
    assert vars(found.mean) == pytest.approx(vars(expected.mean))
