"""The time of `estimate` through each HTTP door, beside the call in process and the floor for JSON."""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import orjson

import ebshrink
from benchmarks.load_server import Server, as_json, post, print_table, running_server, simulated
from ebshrink.wire import ARROW, arrow_pieces

FLOOR = "floor: simdjson's parsing and orjson's writing"


def floor(text: bytes, answer: object) -> dict[str, Callable[[], object]]:
    """What any service must do for a JSON request, with no check, fit or socket."""
    try:
        import simdjson
    except ImportError:
        print("pysimdjson is not installed, so there is no floor")
        return {}

    def parse_and_write() -> object:
        fields = simdjson.Parser().parse(text)
        return [np.frombuffer(fields[name].as_buffer(of_type="d")) for name in "zs"], as_json(answer)

    return {FLOOR: parse_and_write}


def doors(server: Server, client: ebshrink.Client, rows: int) -> dict[str, Callable[[], object]]:
    data = simulated(rows)
    text, stream = as_json(data), b"".join(arrow_pieces(data, b"{}"))
    connection = server.connect()

    def answer(body: bytes, path: str = "/v1/estimate", **headers: str) -> bytes:
        status, content = post(connection, body, path, **headers)
        if status != 200:
            raise RuntimeError(content)
        return content

    return {
        "in process": lambda: ebshrink.estimate(**data),
        "`Client`": lambda: client.estimate(**data),
        "Arrow, `/v1/estimate`": lambda: answer(stream, content_type=ARROW, accept=ARROW),
        "Arrow, `/v1/tables`": lambda: answer(stream, "/v1/tables", accept=ARROW),
        "JSON": lambda: answer(text),
        "JSON, with the caller's orjson": lambda: orjson.loads(answer(as_json(data))),
    } | floor(text, ebshrink.estimate(**data).to_dict())


def median_seconds(calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The calls take turns, so that a busy spell slows them all. The first two rounds warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 2):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[2:]) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with running_server() as server, ebshrink.Client(server.url) as client:
        sizes = [median_seconds(doors(server, client, rows), arguments.repeats) for rows in arguments.rows]
    print_table(
        ["Door", *(f"{rows:,} rows" for rows in arguments.rows)],
        [
            [door, *(f"{size[door] * 1e3:.1f} ms ({size[door] / size['in process']:.1f}×)" for size in sizes)]
            for door in sizes[0]
        ],
    )
    for rows, size in zip(arguments.rows, sizes, strict=True):
        if FLOOR in size:
            print(f"JSON at {rows:,} rows takes {size['JSON'] / size[FLOOR]:.2f} times the floor")


if __name__ == "__main__":
    main()
