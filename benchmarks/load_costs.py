"""Requests with small bodies and heavy work, and how long a ten-row request waits behind them."""

import gzip
import statistics
import time
from contextlib import ExitStack, closing

from benchmarks.load_server import Server, as_json, post, print_table, running_server, simulated

CALLERS = 16
TEN_ROWS = as_json(simulated(10))


def rows(count: int, /, **fields: object) -> bytes:
    return as_json({name: column.round(2) for name, column in simulated(count).items()} | fields)


def table(count: int) -> bytes:
    return b"z,s\n" + b"0.5,1\n-4,1\n" * (count // 2)


NORMALS = [{"family": "normal", "sigma": 1 + index} for index in range(2000)]
HORSESHOES = [{"family": "horseshoe", "scale": 1 + index, "weight": 1 / 2000} for index in range(2000)]
HEAVY = {
    "2,000 horseshoes": ("/v1/estimate", rows(50, prior={"family": "mixture", "components": HORSESHOES})),
    "1,000 groups, `auto`": ("/v1/estimate/grouped", rows(3000, prior="auto", group=list(range(1000)) * 3)),
    "200 groups": ("/v1/estimate/grouped", rows(600, group=list(range(200)) * 3)),
    "20 groups": ("/v1/estimate/grouped", rows(200, group=list(range(20)) * 10)),
    "`auto`, free mode": ("/v1/estimate", rows(8, prior="auto", mode="estimate")),
    "parameter intervals": ("/v1/estimate", rows(8, prior="point_student_t", parameter_intervals=True)),
    "50 quantiles": (
        "/v1/estimate",
        rows(500, prior="horseshoe", quantiles=[each / 51 for each in range(1, 51)]),
    ),
    "2,000 components": ("/v1/estimate", rows(5, prior={"family": "mixture", "components": NORMALS})),
    "compare": ("/v1/compare", rows(1000)),
    "10⁶ draws": ("/v1/draws", rows(1, count=10**6, prior="horseshoe")),
    "10⁷ samples": ("/v1/priors/sample", as_json({"prior": NORMALS[0], "count": 10**7})),
    "t noise": ("/v1/estimate", rows(2000, df=5)),
    "ranks": ("/v1/estimate", rows(5000, outputs=["rank", "rank_lower", "probability_top"])),
    "total": ("/v1/total", rows(5000, prior="student_t")),
    "counts": (
        "/v1/estimate/counts",
        as_json({"events": list(range(500)), "trials": 900, "prior": "beta_mixture", "outputs": ["median"]}),
    ),
    "ranks of counts": (
        "/v1/estimate/counts",
        as_json({"events": list(range(200)), "trials": 900, "outputs": ["rank", "rank_lower"]}),
    ),
    "covariates": ("/v1/estimate", rows(1000, covariates={"s": None, "place": list(range(1000))})),
    "8 conditions": ("/v1/estimate/joint", as_json({"z": simulated(800)["z"].reshape(-1, 8), "s": 1})),
    "penalty": (
        "/v1/penalty",
        as_json({"prior": {"family": "horseshoe", "scale": 1}, "s": 1, "u": list(range(5000))}),
    ),
    "gzip of 10⁶ rows": ("/v1/tables", gzip.compress(table(10**6))),
    "xlsx": ("/v1/tables?format=xlsx", table(5000)),
    "report": ("/v1/report", table(10)),
}


def latency(server: Server) -> float:
    with closing(server.connect()) as connection:
        start = time.perf_counter()
        if post(connection, TEN_ROWS)[0] != 200:
            raise RuntimeError("the ten-row request was refused")
        return time.perf_counter() - start


def behind(server: Server, address: str, body: bytes) -> tuple[float, float]:
    """The latency of one sent along with the heavy ones, and the worst of ten more. All then leave."""
    with ExitStack() as stack:
        for _ in range(CALLERS):
            stack.enter_context(closing(server.connect())).request("POST", address, body)
        return latency(server), max(latency(server) for _ in range(10))


def main() -> None:
    results = []
    with running_server() as server:
        for name, request in HEAVY.items():
            idle = statistics.median(latency(server) for _ in range(20))
            ratios = [f"{loaded / idle:.1f}×" for loaded in behind(server, *request)]
            results.append([name, f"{idle * 1e3:.1f} ms", *ratios])
            time.sleep(2.5)  # for the abandoned work to be stopped, and its worker replaced
    print_table([f"Behind {CALLERS} of", "Idle", "Sent with them", "Slowest of the next ten"], results)


if __name__ == "__main__":
    main()
