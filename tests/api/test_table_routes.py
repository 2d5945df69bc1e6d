import gzip
import io
import json
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import ebshrink
from benchmarks.load_server import simulated
from ebshrink.api.table_routes import SUMMARY_BYTES
from ebshrink.tables.formats import FORMATS

Z, S = [0.3, -1.2, 6.1, -5.0], [1, 0.5, 1, 1]
CSV = b"id,beta,se,arm\n007,0.3,1,a\nb,-1.2,0.5,b\nc,6.1,1,a\nd,-5.0,1,b\n"
TABS = pa.csv.ParseOptions(delimiter="\t")
READERS = {
    "csv": lambda file: pa.csv.read_csv(file).to_pydict(),
    "tsv": lambda file: pa.csv.read_csv(file, parse_options=TABS).to_pydict(),
    "csv.gz": lambda file: READERS["csv"](gzip.GzipFile(fileobj=file)),
    "tsv.gz": lambda file: READERS["tsv"](gzip.GzipFile(fileobj=file)),
    "parquet": lambda file: pa.parquet.read_table(file).to_pydict(),
    "arrow": lambda file: pa.ipc.open_file(file).read_all().to_pydict(),
    "arrows": lambda file: pa.ipc.open_stream(file).read_all().to_pydict(),
    "xlsx": lambda file: {
        name: cells for name, *cells in openpyxl.load_workbook(file).active.iter_cols(values_only=True)
    },
    "json": lambda file: json.load(file)["table"],
}


def summary(response):
    assert response.status_code == 200, response.text
    return json.loads(response.headers["ebshrink-summary"])


def columns(response, name="csv"):
    return READERS[name](io.BytesIO(response.content))


@pytest.mark.parametrize("name", FORMATS)
def test_the_table_comes_back_in_the_accepted_format(http, name):
    response = http.post("/v1/tables", content=CSV, headers={"accept": FORMATS[name].media_type})
    expected = ebshrink.estimate(Z, S, outputs=["mean", "lower"])
    assert summary(response) == expected.summary()
    assert response.headers["content-type"].startswith(FORMATS[name].media_type)
    assert columns(response, name)["id"] == ["007", "b", "c", "d"]
    assert columns(response, name)["eb_mean"] == pytest.approx(expected.posterior["mean"])


def test_the_query_can_name_the_format_and_give_a_bare_flag(http):
    response = http.post("/v1/tables?format=parquet&parameter-intervals", content=CSV)
    assert columns(response, "parquet")["id"] == ["007", "b", "c", "d"]
    assert "parameter_intervals" in summary(response)["fit"]


def test_a_form_upload_equals_the_bare_body(http):
    form = http.post("/v1/tables", files={"file": ("../any name.csv", CSV)})
    assert form.status_code == 200
    assert form.content == http.post("/v1/tables", content=CSV).content


def test_options_come_from_the_query(http):
    prior = '{"family": "normal", "sigma": 1}'
    response = http.post(
        "/v1/tables", content=CSV, params={"prior": prior, "s": 1, "outputs": ["mean", "sd"]}
    )
    assert columns(response)["eb_mean"] == pytest.approx(np.divide(Z, 2))
    assert list(columns(response))[4:] == ["eb_mean", "eb_sd"]
    grouped = http.post("/v1/tables?group-by=arm", content=CSV)
    assert [group["group"] for group in summary(grouped)["groups"]] == ["a", "b"]


def test_a_path_is_never_opened(http, tmp_path):
    (tmp_path / "prior.json").write_text('{"family": "normal", "sigma": 1}')
    response = http.post("/v1/tables", content=CSV, params={"prior": str(tmp_path / "prior.json")})
    assert response.status_code == 422


def test_a_long_summary_is_cut_and_says_so(http):
    lines = (f"{z},1,é{row % 100}\n" for row, z in enumerate(simulated(500)["z"]))
    response = http.post("/v1/tables?group_by=g", content="beta,se,g\n" + "".join(lines))
    assert len(response.headers["ebshrink-summary"]) <= SUMMARY_BYTES
    assert summary(response)["truncated"]
    assert summary(response)["group_count"] == 100
    assert "few_rows" in [warning["code"] for warning in summary(response)["warnings"]]


@pytest.mark.parametrize(
    ("request_parts", "status", "words"),
    [
        ({"content": b""}, 422, "empty"),
        ({"content": CSV.replace(b"6.1", b"six")}, 422, "line 4"),
        ({"content": CSV, "params": {"output": "x.csv"}}, 422, "output: unknown field"),
        ({"content": CSV, "params": {"level": "high"}}, 422, "level"),
        ({"content": CSV, "params": {"z": ["beta", "se"]}}, 422, "twice"),
        ({"content": CSV, "headers": {"accept": "image/png"}}, 406, "text/csv"),
        ({"content": CSV, "headers": {"content-encoding": "br"}}, 415, "gzip"),
        ({"content": CSV, "headers": {"content-type": "multipart/form-data"}}, 422, "malformed"),
        ({"files": {"file": CSV}, "data": {"prior": "normal"}}, 422, "query"),
        ({"files": {"one": CSV, "two": CSV}}, 422, "several"),
    ],
)
def test_a_bad_request_names_its_cause(http, request_parts, status, words):
    response = http.post("/v1/tables", **request_parts)
    assert response.status_code == status
    assert words in response.json()["detail"]


def test_inspect_shows_the_columns_even_when_none_is_recognised(http):
    assert http.post("/v1/tables/inspect", content=CSV).json()["z"] == "beta"
    unknown = http.post("/v1/tables/inspect", content=b"a,b\n1,2\n").json()
    assert (unknown["columns"], unknown["used"]) == (["a", "b"], None)


def test_an_error_carries_a_remedy_that_works(http):
    table = b"beta,se\n1,1\nlost,1\n3,1\n"
    problem = http.post("/v1/tables", content=table).json()
    assert problem["cause"] == "line 3, column 'beta': 'lost' is neither a number nor a missing mark"
    assert "--" not in problem["detail"]
    assert http.post("/v1/tables", content=table, params=problem["remedies"][0]["options"]).status_code == 200


def test_the_report_keeps_its_title_as_text(http):
    response = http.post("/v1/report", content=CSV, params={"title": "<b>Trial</b>"})
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert "&lt;b&gt;Trial" in response.text


def test_the_summary_header_holds_the_whole_prior_though_no_column_needed_it(http):
    z, s = simulated(1400).values()
    body = "z,s\n" + "".join(f"{a},{b}\n" for a, b in zip(z, s, strict=True))
    brief, whole = (http.post("/v1/tables" + query, content=body) for query in ("?outputs=mean", ""))
    assert summary(brief)["prior"] == summary(whole)["prior"]


def test_the_summary_headers_prior_gives_the_same_table_again(http):
    z, s = simulated(3000).values()
    body = "z,s\n" + "".join(f"{a},{b}\n" for a, b in zip(z, s, strict=True))
    fitted = http.post("/v1/tables", content=body)
    prior = json.loads(fitted.headers["ebshrink-summary"])["prior"]
    assert http.post("/v1/tables", content=body, params={"prior": json.dumps(prior)}).text == fitted.text


@pytest.mark.skipif(sys.platform != "linux", reason="it leans on /proc")
def test_reports_and_workbooks_need_no_writable_folder():
    code = """
import tempfile
tempfile._candidate_tempdir_list = list
from ebshrink.api.worker import OPERATIONS, Call, Job, Settings
for job in (Job("/v1/report"), Job("/v1/tables", "format=xlsx")):
    answer = OPERATIONS[job.path].answer(Call(job, b"z,s\\n0,1\\n5,1\\n", Settings(), lambda cost: None))
    print(b"".join(answer.pieces)[:2].decode())
"""
    homeless = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    started = subprocess.check_output([sys.executable, "-c", code], env=homeless | {"HOME": os.devnull})
    assert started.split() == [b"<!", b"PK"]


def test_parquet_has_the_groups_that_the_header_has_no_room_for(http):
    table = "z,s,g\n" + "".join(f"{row % 7},1,g{row % 12}\n" for row in range(120))
    answer = http.post("/v1/tables?group_by=g&format=parquet&prior=normal", content=table)
    assert json.loads(answer.headers["ebshrink-summary"])["truncated"]
    summary = json.loads(pa.parquet.read_schema(io.BytesIO(answer.content)).metadata[b"ebshrink"])
    assert [group["prior"]["family"] for group in summary["groups"]] == ["normal"] * 12


def test_the_service_opens_no_url(http, tmp_path):
    (saved := tmp_path / "fit.json").write_text('{"family": "normal", "sigma": 1}')
    answer = http.post("/v1/tables", params={"prior": saved.as_uri()}, content="z,s\n1,1\n")
    assert answer.status_code == 422
    assert "is not a family" in answer.json()["detail"]
