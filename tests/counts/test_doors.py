"""The command and Dask give the answer of the Python function."""

import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebshrink
from benchmarks.counts import simulated
from ebshrink import cluster
from ebshrink.cli import main
from ebshrink.report.page import report_html

OUTPUTS = ["mean", "sd", "lower", "upper", "s_value"]


def table(rows):
    _, counts = simulated(np.random.default_rng(0), "bimodal", "clicks", rows)
    frame = pd.DataFrame({"id": [f"p{row}" for row in range(rows)], "site": np.arange(rows) % 2})
    frame = frame.assign(clicks=counts["events"], views=counts["trials"].astype(int))
    frame.loc[3, ["clicks", "views"]] = 0
    return frame


def assert_columns(frame, result, rtol=1e-12):
    for name, column in result.posterior.items():
        assert_allclose(frame[f"eb_{name}"], column, rtol=rtol, atol=rtol * 1e-3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(200).to_csv("in.csv", index=False)
    return tmp_path


def test_the_command_saves_reuses_and_reports(folder):
    rows, given = (
        table(200),
        ["estimate", "in.csv", "--events", "clicks", "--trials", "views", "--group-by", "site"],
    )
    assert main([*given, "-o", "a.csv", "--summary", "fit.json", "--report", "report.html"]) == 0
    assert main([*given, "-o", "b.csv", "--prior", "fit.json"]) == 0
    local = ebshrink.estimate_counts(rows.clicks, trials=rows.views, group=rows.site, outputs=OUTPUTS)
    assert_columns(pd.read_csv("a.csv", float_precision="round_trip"), local)
    assert (folder / "a.csv").read_text() == (folder / "b.csv").read_text()
    report, found = (folder / "report.html").read_text(), np.sum(local.posterior["s_value"] <= 0.05)
    assert f"{found} of 200 " in report and "Events / trials" in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--events views --trials clicks", "line 2, column 'views': there are more events than trials"),
        ("--events clicks --trials 1000000.5", "--trials: must be a whole number"),
        ("--events clicks", "either --trials or --exposure"),
        ("--events clicks --exposure clicks", "cannot be both"),
        ("--events clicks --trials views --mode 1", "--mode cannot be used with --events"),
    ],
)
def test_the_command_says_what_is_wrong(folder, capsys, options, message):
    assert main(["estimate", "in.csv", *options.split()]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("events", [[0] * 5, [4], [0, 0, 1, 4, 4, 2]])
def test_odd_counts_can_be_reported(events):
    result = ebshrink.estimate_counts(events, trials=4, outputs=[])
    assert "true rates" in report_html(result) and "nan" not in report_html(result).split("<img")[0]


def test_dask_gives_the_answer_in_memory(folder):
    rows = table(14_000)
    # One partition has no trials at all.
    rows.loc[:3499, ["clicks", "views"]] = 0
    local = ebshrink.estimate_counts(rows.clicks, trials=rows.views, group=rows.site, outputs=OUTPUTS)
    with dask.config.set(scheduler="synchronous"):
        frame = dd.from_pandas(rows, npartitions=4)
        result = cluster.estimate_counts(frame, "clicks", trials="views", group_by="site", outputs=OUTPUTS)
        assert_columns(result.frame.compute(), local, rtol=3e-3)
    rows.to_parquet("in.parquet")
    arguments = ["--events", "clicks", "--trials", "views", "--group-by", "site", "--summary", "fit.json"]
    assert main(["estimate", "in.parquet", "-o", "out/", *arguments]) == 0
    assert_columns(pd.read_parquet("out"), local, rtol=3e-3)
    for saved, each in zip(
        json.loads((folder / "fit.json").read_text())["groups"], local.groups, strict=True
    ):
        assert saved["fit"]["n_used"] == each.fit.n_used == 5250
        assert saved["fit"]["log_likelihood"] == pytest.approx(each.fit.log_likelihood, abs=1e-6)
