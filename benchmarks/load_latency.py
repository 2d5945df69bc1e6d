"""The latency of 1,000-row requests at a fixed 25 a second, idle and while 10⁶-row JSON requests run."""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np

from benchmarks.load_server import Server, as_json, post, print_table, running_server, simulated

RATE = 25
LARGE_CLIENTS = 2


def send_large(port: int, start: float, end: float) -> int:
    body, connection, count = as_json(simulated(10**6)), HTTPConnection("127.0.0.1", port, timeout=120), 0
    time.sleep(max(0, start - time.time()))
    while time.time() < end:
        count += post(connection, body)[0] == 200
    return count


def latencies(server: Server, seconds: float) -> np.ndarray:
    """Milliseconds for each small request and health check. The first is timed from when it was due."""
    body = as_json(simulated(1000))

    def probe(due: float) -> tuple[float, float]:
        connection = server.connect()
        status, _ = post(connection, body)
        answered = time.perf_counter()
        connection.request("GET", "/healthz")
        if (status, connection.getresponse().status) != (200, 200):
            raise RuntimeError("a small request or a health check was refused")
        return answered - due, time.perf_counter() - answered

    with ThreadPoolExecutor(RATE) as pool:
        probes = []
        for due in time.perf_counter() + np.arange(seconds * RATE) / RATE:
            time.sleep(max(0, due - time.perf_counter()))
            probes.append(pool.submit(probe, due))
    return 1e3 * np.array([each.result() for each in probes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    seconds = parser.parse_args().seconds
    spawn = multiprocessing.get_context("spawn")
    with running_server() as server, ProcessPoolExecutor(LARGE_CLIENTS, spawn) as pool:
        latencies(server, 1)
        idle = latencies(server, seconds / 3)
        start = time.time() + 2
        large = [
            pool.submit(send_large, server.port, start, start + seconds + 1) for _ in range(LARGE_CLIENTS)
        ]
        time.sleep(start + 0.5 - time.time())
        loaded = latencies(server, seconds)
        finished = sum(each.result() for each in large)
    idle_median = np.median(idle[:, 0])
    table = []
    for load, times in (("idle", idle), (f"{finished} large requests from {LARGE_CLIENTS} clients", loaded)):
        median, p95 = np.percentile(times[:, 0], [50, 95])
        table.append(
            [
                load,
                f"{median:.1f} ms",
                f"{p95:.1f} ms",
                f"{p95 / idle_median:.1f}×",
                f"{times[:, 1].max():.0f} ms",
            ]
        )
    print_table(["Load", "Median", "95th percentile", "Over the idle median", "Slowest `/healthz`"], table)


if __name__ == "__main__":
    main()
