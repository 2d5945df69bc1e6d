"""Every way in gives the answer of the Python function."""

import io
import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from starlette.testclient import TestClient

import ebshrink
from benchmarks.counts import simulated
from benchmarks.load_server import running_server
from ebshrink import cluster
from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings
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


def test_json_and_tables_over_http():
    rows = table(200)
    local = ebshrink.estimate_counts(rows.clicks, trials=rows.views, outputs=OUTPUTS)
    body = {"events": rows.clicks.tolist(), "trials": rows.views.tolist(), "outputs": OUTPUTS}
    with TestClient(create_app(Settings(api_key=None))) as http:
        answer = http.post("/v1/estimate/counts", json=body).json()
        again = http.post("/v1/estimate/counts", json=body | {"prior": answer["prior"]}).json()
        refused = http.post("/v1/estimate/counts", json={"events": [1, 7], "trials": 5})
        shrunk = http.post("/v1/tables?events=clicks&trials=views", content=rows.to_csv(index=False))
        families = http.get("/v1/priors").json()["count_families"]
    assert answer["posterior"] == again["posterior"] == {k: v.tolist() for k, v in local.posterior.items()}
    assert (refused.status_code, refused.json()["field"], refused.json()["row"]) == (422, "events", 1)
    assert_columns(pd.read_csv(io.StringIO(shrunk.text), float_precision="round_trip"), local)
    assert [each["family"] for each in families] == ["beta", "beta_mixture", "gamma", "gamma_mixture"]


def test_the_client():
    rows = table(200)
    given = {"events": rows.clicks, "exposure": 2.5, "group": rows.site, "prior": "gamma_mixture"}
    with running_server() as server, ebshrink.Client(server.url) as client:
        remote, draws = (
            client.estimate_counts(**given, outputs=OUTPUTS),
            client.draws_counts(**given, count=2),
        )
    local = ebshrink.estimate_counts(**given, outputs=OUTPUTS)
    assert remote.summary() == local.summary() and remote.to_pandas().equals(local.to_pandas())
    assert_array_equal(draws.draws, ebshrink.draws_counts(**given, count=2).draws)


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
    assert f"{found} discoveries among 200 rows" in report and "Events / trials" in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--events views --trials clicks", "line 2, column 'views': there are more events than trials"),
        ("--events clicks --trials 1000000.5", "--trials: must be a whole number"),
        ("--events clicks", "either --trials or --exposure"),
        ("--events clicks --exposure clicks", "cannot be both"),
        ("--events clicks --trials views --mode 1", "--mode cannot be used with --events"),
        ("", "for counts --events"),
    ],
)
def test_the_command_says_what_is_wrong(folder, capsys, options, message):
    assert main(["estimate", "in.csv", *options.split()]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("events", [[0] * 5, [4], [0, 0, 1, 4, 4, 2]])
def test_odd_counts_can_be_reported(events):
    result = ebshrink.estimate_counts(events, trials=4, outputs=[])
    assert "Raw rate" in report_html(result) and "nan" not in report_html(result).split("<h2>Top rows")[1]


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
