import gzip
import json
import math
import re

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm
from starlette.testclient import TestClient

import ebshrink
from benchmarks.load_server import as_json, simulated
from ebshrink.api.answers import negotiate
from ebshrink.api.app import create_app
from ebshrink.api.routes import ROUTES
from ebshrink.wire import ARROW

ROWS = {"z": [0.3, -1.2, 6.1], "s": [1, 0.5, 1]}
EXAMPLES = {path: route for path, route in ROUTES.items() if route.name in ebshrink.__all__}


def strict_json(response):
    assert response.status_code == 200, response.text
    return json.loads(response.content, parse_constant=pytest.fail)


def plain(result):
    return json.loads(as_json(result.to_dict()))


def arrow_stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as stream:
        stream.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("path", EXAMPLES)
def test_each_documented_example_gives_its_functions_result(http, path):
    route = EXAMPLES[path]
    response = http.request(route.method, path, json=route.example)
    assert strict_json(response) == plain(getattr(ebshrink, route.name)(**route.example or {}))


def test_a_fixed_normal_prior_gives_the_conjugate_posterior(http):
    request = {"z": [5, -10], "s": 1, "prior": {"family": "normal", "sigma": 2}}
    answer = strict_json(http.post("/v1/estimate", json=request))
    assert answer["posterior"]["mean"] == pytest.approx([4, -8])
    assert answer["posterior"]["sd"] == pytest.approx([math.sqrt(0.8)] * 2)
    assert answer["fit"]["log_likelihood"] == pytest.approx(norm.logpdf([5, -10], 0, math.sqrt(5)).sum())


@pytest.mark.parametrize(
    ("path", "function", "extra"),
    [("/v1/estimate", "estimate", {}), ("/v1/draws", "draws", {"count": 2})],
)
def test_an_answer_written_in_blocks_is_whole(http, path, function, extra):
    request = simulated(70_001) | extra
    response = http.post(path, content=as_json(request))
    assert response.content == as_json(getattr(ebshrink, function)(**request).to_dict())


@pytest.mark.parametrize("family", ["point_laplace", "unimodal", "npmle"])
def test_a_returned_prior_scores_without_a_fit(http, family):
    rows = simulated(300)
    first = strict_json(http.post("/v1/estimate", content=as_json(rows | {"prior": family})))
    second = strict_json(http.post("/v1/estimate", content=as_json(rows | {"prior": first["prior"]})))
    assert second["fit"]["fitted"] == []
    assert second["posterior"]["mean"] == pytest.approx(first["posterior"]["mean"])


def test_returned_groups_fix_each_prior(http):
    rows = {"z": [0.1, 5, -7, None, 3, 0.2], "s": 1, "group": [1, 1, 1, 2, 3, 3]}
    first = strict_json(http.post("/v1/estimate/grouped", json=rows))
    second = strict_json(http.post("/v1/estimate/grouped", json=rows | {"groups": first["groups"]}))
    assert second["posterior"] == first["posterior"]
    assert [group["fit"]["fitted"] for group in second["groups"]] == [[], [], []]


def test_nan_and_null_are_missing_rows(http):
    body = json.dumps({"z": [1.0, math.nan, None, 2.0, 9.0], "s": [1, 1, 1, math.inf, 1]})
    answer = strict_json(http.post("/v1/estimate", content=body))
    assert [mean is None for mean in answer["posterior"]["mean"]] == [False, True, True, True, False]
    assert "missing_rows" in [warning["code"] for warning in answer["warnings"]]


def test_the_nulls_of_a_generated_client_count_as_absent(http):
    prior = {
        "family": "point_laplace",
        "sigma": None,
        "components": None,
        "mode": None,
        "estimate_mode": True,
    }
    response = http.post("/v1/estimate", json=ROWS | {"prior": prior, "df": None, "outputs": None})
    expected = ebshrink.estimate(**ROWS, prior={"family": "point_laplace", "mode": "estimate"})
    assert strict_json(response) == plain(expected)


@pytest.mark.parametrize(
    ("encode", "headers"),
    [
        (bytes, {}),
        (bytes, {"content-type": "application/x-www-form-urlencoded"}),
        (bytes, {"accept": "text/html"}),
        (lambda body: b"\xef\xbb\xbf" + body, {"content-type": "application/json; charset=utf-8"}),
        (gzip.compress, {"content-encoding": "gzip"}),
    ],
)
def test_json_is_read_however_it_is_sent(http, encode, headers):
    response = http.post("/v1/estimate", content=encode(as_json(ROWS)), headers=headers)
    assert strict_json(response) == plain(ebshrink.estimate(**ROWS))


def test_arrow_from_another_writer_is_read_and_answered(http):
    columns = {
        "z": [0.3, None, 6.1, -4.0],
        "s": [1, 2, 1, 1],
        "group": pa.array(list("abab")).dictionary_encode(),
    }
    table = pa.table(columns, metadata={"ebshrink": '{"outputs": ["mean"]}'})
    body = arrow_stream(table, compression="zstd")
    response = http.post(
        "/v1/estimate/grouped", content=body, headers={"content-type": ARROW, "accept": ARROW}
    )
    answer = pa.ipc.open_stream(response.content).read_all()
    expected = ebshrink.estimate_grouped(**table.to_pydict(), outputs=["mean"])
    np.testing.assert_array_equal(answer["mean"].to_pylist(), expected.posterior["mean"])
    assert json.loads(answer.schema.metadata[b"ebshrink"])["groups"] == plain(expected)["groups"]


@pytest.mark.parametrize("column", [["1", "2"], [True, False], [[1.0], [2.0]]])
def test_an_arrow_column_that_is_not_numbers_is_refused(http, column):
    body = arrow_stream(pa.table({"z": column, "s": [1, 1]}))
    response = http.post("/v1/estimate", content=body, headers={"content-type": ARROW})
    assert response.status_code == 422
    assert "'z'" in response.json()["detail"]


@pytest.mark.parametrize(
    ("change", "field", "row"),
    [
        ({"s": [1, -1, -1]}, "s", 1),
        ({"z": [1, 2, math.inf]}, "z", 2),
        ({"z": [1, "1.5", 3]}, "z", 1),
        ({"z": [True, 2, 3]}, "z", 0),
        ({"z": [1, [2], 3]}, "z", 1),
        ({"z": [1, 2, 10**400]}, "z", 2),
        ({"z": ["secret"] * 5000, "s": 1}, "z", 0),
        ({"z": {"a": 1}}, "z", None),
        ({"s": None}, "s", None),
        ({"s": "1"}, "s", None),
        ({"level": "high"}, "level", None),
        ({"quantiles": [0.5, "x"]}, "quantiles", 1),
        ({"levle": 0.9}, "levle", None),
        ({f"unknown{index}": 0 for index in range(5000)}, "unknown0", None),
        ({"prior": {"family": "normal", "sigma": True}}, "prior.sigma", None),
        ({"prior": {"family": "mixture", "components": [{"family": 1}]}}, "prior.components[0].family", None),
    ],
)
def test_bad_input_gets_a_short_problem_that_names_field_and_row(http, change, field, row):
    response = http.post("/v1/estimate", content=json.dumps(ROWS | change))
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    problem = response.json()
    assert (problem["field"], problem.get("row")) == (field, row)
    assert problem["detail"].startswith(field)
    assert len(response.content) < 500


@pytest.mark.parametrize(
    "body",
    [b"", b"[1]", b'{"z": [1,', b"\xff\xfe\x00\x01", b'{"z": "\\ud800"}', b'{"' + b"k" * 9000 + b'": 1}'],
)
@pytest.mark.parametrize("content_type", ["application/json", ARROW])
def test_a_malformed_body_gets_a_short_problem(http, body, content_type):
    response = http.post("/v1/estimate", content=body, headers={"content-type": content_type})
    assert response.status_code == 422
    assert len(response.content) < 500


@pytest.mark.parametrize(
    ("path", "status"), [("/v1/nothing", 404), ("/v1/estimate", 405), ("/static/x", 404)]
)
def test_a_wrong_route_gets_a_problem(http, path, status):
    response = http.get(path)
    assert (response.status_code, response.json()["status"]) == (status, status)


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", "text/csv"),
        ("*/*", "text/csv"),
        ("application/json, text/plain, */*", "application/json"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "text/csv"),
        ("application/json, text/csv", "application/json"),
        ("application/json;q=0.5, text/*", "text/csv"),
        ("text/csv;q=0, */*", "application/json"),
    ],
)
def test_accept_chooses_the_format(accept, chosen):
    assert negotiate(accept, ["text/csv", "application/json"]) == chosen


@pytest.mark.parametrize("page", ["/docs", "/"])
def test_pages_load_everything_from_the_service(http, page):
    addresses = re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)([^"]+)"', http.get(page).text)
    assert addresses
    for address in addresses:
        assert "//" not in address
        assert http.get(address).status_code == 200


def test_cors_is_off(http):
    assert "access-control-allow-origin" not in http.get("/healthz", headers={"origin": "null"}).headers


def test_the_application_answers_without_its_lifespan():
    client = TestClient(create_app())
    for _ in range(2):
        assert strict_json(client.post("/v1/estimate", json=ROWS)) == plain(ebshrink.estimate(**ROWS))
