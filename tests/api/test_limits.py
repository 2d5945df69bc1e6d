import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from starlette.testclient import TestClient

from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings
from ebshrink.wire import ARROW, arrow_pieces

LIMITS = Settings(max_body_size="100kB", max_rows=100, max_values=600, max_groups=3, max_components=2)
NORMAL = {"family": "normal", "sigma": 1}


@pytest.fixture(scope="module")
def limited():
    with TestClient(create_app(LIMITS)) as client:
        yield client


def rows(count):
    return {"z": list(range(count)), "s": 1}


def mixture(count):
    return {"family": "mixture", "components": [NORMAL | {"sigma": 1 + index} for index in range(count)]}


def assert_past(response, setting):
    assert response.status_code == 413, response.text
    problem = response.json()
    assert problem["code"] == setting
    assert f"EBSHRINK_{setting.upper()}" in problem["detail"]
    assert "command line" in problem["detail"]


@pytest.mark.parametrize(
    ("path", "request_of", "most", "setting"),
    [
        ("/v1/estimate", rows, 100, "max_rows"),
        ("/v1/compare", lambda count: rows(count) | {"priors": ["normal"]}, 100, "max_rows"),
        ("/v1/penalty", lambda count: {"prior": NORMAL, "s": 1, "u": [1] * count}, 100, "max_rows"),
        ("/v1/priors/density", lambda count: {"prior": NORMAL, "x": [1] * count}, 100, "max_rows"),
        ("/v1/priors/sample", lambda count: {"prior": NORMAL, "count": count}, 600, "max_values"),
        ("/v1/draws", lambda count: rows(10) | {"count": count}, 60, "max_values"),
        ("/v1/estimate", lambda count: rows(100) | {"quantiles": [0.5] * count}, 0, "max_values"),
        ("/v1/estimate", lambda count: rows(9) | {"prior": mixture(count)}, 2, "max_components"),
        ("/v1/estimate/grouped", lambda count: rows(count) | {"group": rows(count)["z"]}, 3, "max_groups"),
    ],
)
def test_a_request_at_a_limit_passes_and_one_past_it_does_not(limited, path, request_of, most, setting):
    assert limited.post(path, json=request_of(most)).status_code == 200
    assert_past(limited.post(path, json=request_of(most + 1)), setting)


@pytest.mark.parametrize("path", ["/v1/estimate", "/v1/tables", "/v1/tables/inspect", "/v1/report"])
def test_the_body_is_limited_however_it_comes(limited, path):
    body = b" " * 100_001
    assert_past(limited.post(path, content=body), "max_body_size")
    assert_past(limited.post(path, content=iter([body])), "max_body_size")
    zipped = limited.post(path, content=gzip.compress(body), headers={"content-encoding": "gzip"})
    assert_past(zipped, "max_body_size")


def test_tables_have_the_same_limits(limited):
    assert_past(limited.post("/v1/tables", content=b"z,s\n" + b"1,1\n" * 101), "max_rows")
    assert_past(limited.post("/v1/tables", content=b"z,s\n" + b"1,1\n" * 100), "max_values")
    assert_past(
        limited.post("/v1/tables?group_by=g", content=b"z,s,g\n1,1,a\n1,1,b\n1,1,c\n1,1,d\n"), "max_groups"
    )
    file = io.BytesIO()
    pa.parquet.write_table(pa.table({"z": [1.0] * 50, "s": [1.0] * 50, "id": ["x" * 9000] * 50}), file)
    assert_past(limited.post("/v1/tables", content=file.getvalue()), "max_body_size")


def test_arrow_rows_are_limited(limited):
    body = b"".join(arrow_pieces({"z": np.zeros(101)}, b'{"s": 1}'))
    assert_past(limited.post("/v1/estimate", content=body, headers={"content-type": ARROW}), "max_rows")


def test_json_is_judged_before_it_is_parsed(limited):
    # None of these is valid JSON, so a parser would have answered 422.
    assert_past(limited.post("/v1/estimate", content=b'{"z":[' + b"0," * 1000), "max_rows")
    assert_past(limited.post("/v1/estimate", content=b'{"z":' + b"[" * 17), "max_depth")
    assert_past(limited.post("/v1/estimate", content=b'{"z":[' + b"{}," * 400), "max_groups")


def test_punctuation_inside_labels_does_not_count(limited):
    label = '\\"' + "[{,:" * 200 + "\\"
    response = limited.post("/v1/estimate/grouped", content=json.dumps(rows(20) | {"group": [label] * 20}))
    assert response.json()["groups"][0]["group"] == label


def test_a_label_may_span_the_blocks_that_are_scanned(http):
    response = http.post("/v1/estimate/grouped", json=rows(3) | {"group": ["[" * 900_000] * 3})
    assert response.status_code == 200


def test_the_default_limits_admit_the_longest_table_of_labelled_estimates(http):
    columns = http.post("/v1/tables", content=b"id,z,s\na,1,1\nb,5,1\n").text.splitlines()[0].split(",")
    assert len(columns) * Settings().max_rows <= Settings().max_values


def test_the_default_limits_refuse_deep_nesting_and_a_billion_draws(http):
    assert_past(http.post("/v1/estimate", content=b"[" * 100_000 + b"]" * 100_000), "max_depth")
    assert_past(http.post("/v1/draws", json=rows(2) | {"count": 10**9}), "max_values")
