"""Covariates give the same answer through every door."""

import base64
import json
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from starlette.testclient import TestClient

import ebshrink
from ebshrink import cluster
from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings
from ebshrink.cli import main
from ebshrink.core.covariates import census, residuals
from ebshrink.report.page import report_html
from ebshrink.wire import ARROW, FIELDS_KEY

OUTPUTS = ["mean", "z_star", "lower", "q_value", "prior_pi", "prior_scale"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    count, site = 1800, rng.integers(0, 6, 1800)
    x, s = rng.standard_normal(count), rng.uniform(0.5, 1.5, count)
    effect = (rng.random(count) < 1 / (1 + np.exp(-2 * x))) * rng.normal(0, 1.6**site)
    columns = {"beta": effect + rng.normal(0, s), "se": s, "x": np.where(np.arange(count) == 5, np.nan, x)}
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(count) % 2, "D")
    return pd.DataFrame(
        columns | {"site": [f"<{each}>" for each in site], "code": site, "day": days, "big": x > 0}
    )


@pytest.fixture(scope="module")
def local(frame):
    result = ebshrink.estimate(frame.beta, frame.se, covariates=frame[["x", "site"]], outputs=OUTPUTS)
    assert "x" in result.prior.depends_on["pi"] and "site" in result.prior.depends_on["scale"]
    return result


@pytest.fixture(scope="module")
def http():
    with TestClient(create_app(Settings(api_key=None))) as client:
        yield client


@pytest.fixture
def command(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)

    def run(*arguments):
        code = main(["estimate", "in.csv", "--z", "beta", "--outputs", ",".join(OUTPUTS), *arguments])
        return code, capsys.readouterr().err

    return run


def assert_same(columns, expected, prefix=""):
    for name, column in expected.posterior.items():
        assert_allclose(np.array(columns[prefix + name], float), column, rtol=1e-5, atol=1e-6, err_msg=name)


def test_json_and_the_prior_sent_back(http, frame, local):
    covariates = {"x": [None if np.isnan(x) else x for x in frame.x], "site": frame.site.tolist()}
    body = {"z": frame.beta.tolist(), "s": frame.se.tolist(), "covariates": covariates, "outputs": OUTPUTS}
    first = http.post("/v1/estimate", json=body).json()
    again = http.post("/v1/estimate", json=body | {"prior": first["prior"]}).json()
    assert_same(first["posterior"], local)
    assert (again["posterior"], again["prior"], again["fit"]["fitted"]) == (
        first["posterior"],
        first["prior"],
        [],
    )


def test_the_client(http, frame, local):
    client = ebshrink.Client("http://testserver", transport=http._transport)
    remote = client.estimate(frame.beta, frame.se, covariates=frame[["x", "site"]], outputs=OUTPUTS)
    assert_same(remote.posterior, local)
    assert remote.prior == local.prior


def test_arrow_columns(http, frame, local):
    site = pa.array(frame.site).dictionary_encode()
    columns = {"z": frame.beta, "s": frame.se, "covariates.x": frame.x, "covariates.site": site}
    table, sink = (
        pa.table(columns, metadata={FIELDS_KEY: json.dumps({"outputs": OUTPUTS})}),
        pa.BufferOutputStream(),
    )
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    answer = http.post("/v1/estimate", content=sink.getvalue().to_pybytes(), headers={"Content-Type": ARROW})
    assert_same(answer.json()["posterior"], local)


def test_the_command_and_its_saved_summary(command, local):
    code, messages = command("--covariates", "x,site", "-o", "out.csv", "--summary", "fit.json")
    assert code == 0 and "Covariates: x, site (labels)." in messages, messages
    assert_same(pd.read_csv("out.csv"), local, "eb_")
    # The saved prior names its own columns.
    assert command("--prior", "fit.json", "-o", "again.csv")[0] == 0
    assert_same(pd.read_csv("again.csv"), local, "eb_")


def test_numbers_as_labels_and_the_standard_error(command, frame):
    assert command("--covariates", "code:label,s", "-o", "out.csv")[0] == 0
    covariates = {"code": frame.code.astype("category"), "s": None}
    expected = ebshrink.estimate(frame.beta, frame.se, covariates=covariates, outputs=OUTPUTS)
    assert "labels" in expected.prior.terms["covariates"]["code"]
    assert_same(pd.read_csv("out.csv"), expected, "eb_")


def test_a_slip_in_a_column_of_numbers_is_named(command, frame):
    frame.astype({"x": str}).replace({"x": {str(frame.x[7]): "1.2.3"}}).to_csv("in.csv", index=False)
    code, messages = command("--covariates", "x")
    assert code and "line 9, column 'x': '1.2.3'" in messages and "x:label" in messages


def test_a_folder_of_parts(command, local):
    assert command("--covariates", "x,site", "-o", "out/")[0] == 0
    assert_same(pd.read_parquet("out"), local, "eb_")


@pytest.mark.parametrize("prior", [None, {"family": "normal_scale_mixture"}])
def test_dask_frames_beyond_the_sample(frame, monkeypatch, prior):
    for module in (census, residuals):
        monkeypatch.setattr(module, "PILOT_ROWS", 1600)
    options = {"outputs": OUTPUTS, "prior": prior}
    expected = ebshrink.estimate(frame.beta, frame.se, covariates=frame[["x", "site"]], **options)
    with dask.config.set(scheduler="synchronous"):
        result = cluster.estimate(dd.from_pandas(frame, 3), "beta", "se", covariates=["x", "site"], **options)
        assert_same(result.frame.compute(), expected, "eb_")
    assert result.warnings == expected.warnings


def test_groups_of_several_columns_with_dates_and_booleans(command, frame):
    assert command("--group-by", "day,big", "-o", "out.csv", "--summary", "fit.json")[0] == 0
    labels = frame.day.dt.strftime("%Y-%m-%d,") + frame.big.astype(str)
    expected = ebshrink.estimate_grouped(frame.beta, frame.se, labels, outputs=OUTPUTS)
    assert_same(pd.read_csv("out.csv"), expected, "eb_")
    with dask.config.set(scheduler="synchronous"):
        result = cluster.estimate(dd.from_pandas(frame, 2), "beta", "se", group_by=["day", "big"])
    assert_array_equal([each.group for each in result.groups], labels.str.lower().unique())


def test_the_report_draws_each_term(local):
    page = report_html(local)
    assert "The share of nulls by x" in page and "The spread by site" in page and "<3>" not in page
    pictures = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)"', page)]
    assert any("&lt;3&gt;" in each for each in pictures)


def test_reports_of_groups_and_of_rows_measured_from_their_own_modes(frame):
    rows = frame[:300]
    prior = {"family": "normal", "reference": "mode", "depends_on": {"mode": ["code"]}}
    keywords = {"covariates": rows[["code"]], "prior": prior}
    z = rows.beta.clip(-3, 3) + 2 * rows.code
    assert "what the covariates predict" in report_html(ebshrink.estimate(z, 1, **keywords))
    assert "The centre by code" in report_html(ebshrink.estimate_grouped(z, 1, rows.big, **keywords))
