"""What only a real server shows: admission, stopping work, signals, keys, logs and metrics."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import IncompleteRead

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import ebshrink
from benchmarks.load_server import as_json, post, running_server, simulated
from ebshrink.api.server import serve
from ebshrink.api.settings import Settings

SMALL = as_json(simulated(100))
MEDIUM = as_json(simulated(30_000))
WIDE_PRIOR = {
    "family": "mixture",
    "components": [
        {"family": "laplace", "lambda": 1 + index / 100, "weight": 0.001} for index in range(1000)
    ],
}
# Minutes of work, in a body that looks small.
ENDLESS = as_json({"z": list(range(60_000)), "s": 1, "prior": WIDE_PRIOR, "quantiles": [0.1, 0.3, 0.6, 0.9]})


@pytest.fixture(scope="module")
def server():
    with running_server(cores=1, max_queue=1, memory_budget="400MB") as running:
        yield running


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def metric(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", timeout=None).text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def large_jobs(server):
    return metric(server, "ebshrink_jobs", lane="large")


def status(server, body):
    with closing(server.connect()) as connection:
        return post(connection, body)[0]


@contextmanager
def in_flight(server, body=ENDLESS):
    """A request in the large lane, whose caller leaves at the end of the block."""
    before = large_jobs(server)
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/estimate", body)
        wait_for(lambda: large_jobs(server) > before)
        yield connection
    wait_for(lambda: large_jobs(server) <= before)


def test_it_listens_on_loopback_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_small_requests_pass_a_full_queue_of_large_ones_and_leaving_stops_the_work(server):
    workers = server.workers()
    with in_flight(server), in_flight(server, MEDIUM):
        refused = httpx.post(f"{server.url}/v1/estimate", content=MEDIUM, timeout=None)
        assert (refused.status_code, refused.json()["code"]) == (503, "queue_full")
        assert int(refused.headers["retry-after"]) > 0
        assert status(server, SMALL) == 200
        assert httpx.get(f"{server.url}/healthz", timeout=None).json() == {"status": "ok"}
    assert sorted(worker.is_running() for worker in workers) == [False, True, True]
    assert status(server, MEDIUM) == 200
    assert metric(server, "ebshrink_reserved_bytes") == 0


def test_a_request_that_cannot_fit_alone_gets_a_413_and_one_that_others_crowd_out_a_503(server):
    # 65 million doubles take 520 MB, though the body has a few bytes.
    request = {"prior": {"family": "normal", "sigma": 1}, "count": 65_000_000}
    refused = httpx.post(f"{server.url}/v1/priors/sample", json=request, timeout=None)
    assert (refused.status_code, refused.json()["code"]) == (413, "memory_budget")
    assert "EBSHRINK_MEMORY_BUDGET" in refused.json()["detail"]
    with closing(server.connect()) as first, closing(server.connect()) as second:
        first.request("POST", "/v1/estimate", b" " * 200_000_000, {"Content-Length": str(250_000_000)})
        wait_for(lambda: metric(server, "ebshrink_reserved_bytes") == 200_000_000)
        second.request("POST", "/v1/estimate", b" ", {"Content-Length": str(250_000_000)})
        response = second.getresponse()
        assert (response.status, json.load(response)["code"]) == (503, "memory_budget")
        assert status(server, SMALL) == 200
    wait_for(lambda: metric(server, "ebshrink_reserved_bytes") == 0)
    assert status(server, MEDIUM) == 200


def test_a_long_answer_waits_for_its_reader_within_the_budget(server):
    # The doubles take 160 MB, and their text 400 MB.
    request = {"prior": {"family": "normal", "sigma": 1}, "count": 20_000_000}
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/priors/sample", as_json(request))
        response = connection.getresponse()
        wait_for(lambda: metric(server, "ebshrink_reserved_bytes") > 400e6)
        time.sleep(0.5)
        assert metric(server, "ebshrink_reserved_bytes") < 410e6
        assert sum(part.count(b",") for part in iter(lambda: response.read(2**24), b"")) >= 19_999_999


def test_a_reader_who_stalls_with_the_budget_full_is_dropped(server):
    request = {"prior": {"family": "normal", "sigma": 1}, "count": 20_000_000}
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/priors/sample", as_json(request))
        response = connection.getresponse()
        wait_for(lambda: metric(server, "ebshrink_reserved_bytes") > 400e6)
        table = httpx.post(f"{server.url}/v1/tables?format=xlsx", content="z,s\n1,1\n5,1\n", timeout=None)
        assert table.status_code == 200
        wait_for(lambda: metric(server, "ebshrink_reserved_bytes") == 0)
        with pytest.raises((IncompleteRead, ConnectionError)):
            response.read()
    assert status(server, MEDIUM) == 200


def test_a_caller_who_stalls_holds_no_worker(server):
    with closing(server.connect()) as reader, closing(server.connect()) as writer:
        writer.request("POST", "/v1/estimate", b"{", {"Content-Length": str(10**8)})
        reader.request("POST", "/v1/estimate", as_json(simulated(90_000)))
        assert reader.getresponse().status == 200
        assert status(server, MEDIUM) == 200


def test_a_refusal_reaches_a_caller_who_is_still_sending(server):
    with closing(server.connect()) as connection:
        headers = {"Connection": "close", "Content-Length": str(10**10)}
        connection.request("POST", "/v1/estimate", b" " * 20_000_000, headers)
        assert connection.getresponse().status == 413


def test_a_request_that_offers_http2_keeps_its_body(server):
    with closing(server.connect()) as connection:
        assert post(connection, SMALL, Connection="Upgrade, HTTP2-Settings", Upgrade="h2c")[0] == 200


def test_killed_workers_are_replaced_and_their_caller_is_told(server):
    wait_for(lambda: len(server.workers()) == 3)
    workers = server.workers()
    with in_flight(server) as connection:
        for worker in workers:
            worker.kill()
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (503, "worker_lost")
    wait_for(lambda: len(set(server.workers()) - set(workers)) == 3)
    assert (status(server, SMALL), status(server, MEDIUM)) == (200, 200)


def test_an_answer_that_is_cut_short_is_never_taken_for_the_whole(server):
    request = {"prior": {"family": "normal", "sigma": 1}, "count": 20_000_000}
    with closing(server.connect()) as connection:
        connection.request("POST", "/v1/priors/sample", as_json(request))
        response = connection.getresponse()
        max(server.workers(), key=lambda worker: worker.memory_info().rss).kill()
        with pytest.raises(IncompleteRead):
            response.read()


def test_the_deadline_stops_the_work():
    with running_server(cores=1, deadline=1.5) as server, closing(server.connect()) as stalled:
        workers = server.workers()
        stalled.request("POST", "/v1/estimate", b"{", {"Content-Length": "2"})
        response = httpx.post(f"{server.url}/v1/estimate", content=ENDLESS, timeout=None)
        assert (response.status_code, response.json()["code"]) == (504, "deadline")
        assert stalled.getresponse().status == 408
        wait_for(lambda: not all(worker.is_running() for worker in workers))


def test_several_workers_keep_answers_apart_count_together_and_finish_on_sigterm():
    requests = [simulated(rows, seed) for seed, rows in enumerate([50, 500, 15_000] * 4)]
    expected = [(200, as_json(ebshrink.estimate(**request).to_dict())) for request in requests]
    with running_server(workers=2) as server, ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda each: post(server.connect(), as_json(each)), requests)) == expected
        assert status(server, b"{}") == 422
        assert metric(server, "ebshrink_requests_total", route="/v1/estimate", status="200") == 12
        assert metric(server, "ebshrink_request_seconds_count", route="/v1/estimate") == 13
        assert metric(server, "ebshrink_rows_total") == 4 * 15_550
        assert metric(server, "ebshrink_refusals_total", reason="invalid_input") == 1

        workers = server.workers()
        body = as_json(requests[2])
        with closing(server.connect()) as connection:
            connection.request("POST", "/v1/estimate", body[:-1], {"Content-Length": str(len(body))})
            wait_for(lambda: metric(server, "ebshrink_reserved_bytes"))
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: any(line["event"] == "Shutting down" for line in server.log()))
            connection.send(body[-1:])
            response = connection.getresponse()
            assert (response.status, response.read()) == expected[2]
        server.process.wait(20)
        assert not any(worker.is_running() for worker in workers)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))


def test_the_key_guards_every_v1_route_and_logs_hold_no_secrets():
    origin = "http://127.0.0.1:1"
    with (
        running_server(api_key="secret-key", cors_origins=origin) as server,
        httpx.Client(base_url=server.url, timeout=None) as http,
    ):
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            for wrong in ({}, {"authorization": "Bearer secret-guess"}, {"authorization": b"Bearer \xff"}):
                response = http.request(*methods, path, headers=wrong)
                assert response.status_code == (401 if path.startswith("/v1") else 200)
                assert "secret" not in response.text
        http.headers.update({"authorization": "Bearer secret-key", "origin": origin})
        answer = http.post("/v1/estimate", content=SMALL, headers={"x-request-id": "job-7"})
        assert (answer.status_code, answer.headers["x-request-id"]) == (200, "job-7")
        assert answer.headers["access-control-allow-origin"] == origin
        assert http.post("/v1/tables?z=secret", content=b"secret,s\nsecret,1\n").status_code == 422
        assert http.get("/secret", headers={"x-request-id": "not a secret"}).status_code == 404
        wait_for(lambda: server.log()[-1].get("status") == 404)

        assert "secret" not in server.log_file.read_text() + http.get("/metrics").text
        (line,) = (each for each in server.log() if each.get("request_id") == "job-7")
        assert (line["route"], line["status"], line["rows"]) == ("/v1/estimate", 200, 100)


def test_kubernetes_link_to_a_service_of_our_name_is_no_port(monkeypatch):
    monkeypatch.setenv("EBSHRINK_PORT", "tcp://127.0.0.1:80")
    assert Settings().port == 8000


def test_a_job_that_outlasts_its_lanes_gets_the_same_answer_and_costs_no_worker(server):
    request = simulated(2000) | {"prior": "student_t", "group": list(range(200)) * 10}
    wait_for(lambda: len(server.workers()) == 3)
    workers = set(server.workers())
    with closing(server.connect()) as connection:
        with in_flight(server):
            connection.request("POST", "/v1/estimate/grouped", as_json(request))
            wait_for(lambda: large_jobs(server) == 2)
            assert set(server.workers()) == workers
        response = connection.getresponse()
        assert (response.status, response.read()) == (
            200,
            as_json(ebshrink.estimate_grouped(**request).to_dict()),
        )


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("EBSHRINK_MAX_ROWS", "many")
    with pytest.raises(ebshrink.InputError, match="EBSHRINK_MAX_ROWS"):
        serve(port=None)
