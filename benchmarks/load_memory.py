"""Oversized requests under a 2 GB cap on each process, and the memory of large legal ones. For Linux."""

import gzip
import threading
import time
from collections.abc import Iterator

from benchmarks.load_server import SERVICE, Server, as_json, post, print_table, running_server, simulated
from ebshrink.wire import ARROW, arrow_pieces

MIB = 2**20
CAPPED = ("prlimit", f"--as={2 * 10**9}", *SERVICE)
Case = tuple[str, str, bytes, dict[str, str]]


def oversized() -> Iterator[Case]:
    zeros = b'{"s":1,"z":[' + b"0," * (128 * MIB - 8) + b"0]}"
    yield "256 MiB of `0,0,0,…`", "/v1/estimate", zeros, {}
    yield "256 MiB of `[],[],…`", "/v1/estimate", b'{"z":[' + b"[]," * (85 * MIB) + b"0]}", {}
    yield "256 MiB of CSV rows `0,1`", "/v1/tables", b"z,s\n" + b"0,1\n" * (64 * MIB - 1), {}
    bomb = gzip.compress(b"0,1\n" * (16 * MIB)) * 64
    yield "gzip of 4 GiB, as a table", "/v1/tables", bomb, {}
    yield "gzip of 4 GiB, as JSON", "/v1/estimate", bomb, {"content_encoding": "gzip"}
    yield "JSON nested 100,000 deep", "/v1/estimate", b'{"z":' + b"[" * 100_000 + b"]" * 100_000 + b"}", {}
    yield "a billion draws", "/v1/draws", as_json({"z": [1, 2], "s": 1, "count": 10**9}), {}


def legal() -> Iterator[Case]:
    for rows in (10**6, 5 * 10**6):
        data = simulated(rows)
        yield f"{rows:,} rows, JSON", "/v1/estimate", as_json(data), {}
        stream = b"".join(arrow_pieces(data, b"{}"))
        yield f"{rows:,} rows, Arrow", "/v1/estimate", stream, {"content_type": ARROW, "accept": ARROW}
        lines = "".join(map("{:.6g},{:.6g}\n".format, data["z"].tolist(), data["s"].tolist()))
        yield f"{rows:,} rows, CSV", "/v1/tables", f"z,s\n{lines}".encode(), {}
    lines = "".join(map("row{},{},{}\n".format, range(rows), data["z"].tolist(), data["s"].tolist()))
    yield f"{rows:,} rows, CSV with ids and every digit", "/v1/tables", f"id,z,s\n{lines}".encode(), {}


def measure(server: Server, case: Case) -> list[object]:
    name, path, body, headers = case
    memory, done = [server.memory()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            memory.append(server.memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        status, _ = post(server.connect(), body, path, **headers)
    finally:
        done.set()
    seconds = time.perf_counter() - start
    watcher.join()
    after, _ = post(server.connect(), as_json(simulated(100_000)))
    return [name, status, f"{seconds:.2f} s", f"{memory[0] / MIB:.0f}", f"{max(memory) / MIB:.0f}", after]


def main() -> None:
    with running_server(CAPPED) as server:
        table = [measure(server, case) for case in oversized()]
    for case in legal():
        with running_server() as server:
            table.append(measure(server, case))
    print_table(["Request", "Status", "Time", "MiB before", "Peak MiB, all processes", "Next request"], table)


if __name__ == "__main__":
    main()
