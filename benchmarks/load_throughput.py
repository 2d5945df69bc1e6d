"""Requests a second at 1,000 rows, beside a bare FastAPI route that does the same work."""

import argparse
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load_server import Server, as_json, post, print_table, running_server, simulated

BARE = (sys.executable, "-m", "benchmarks.load_throughput", "--serve-bare")


def serve_bare() -> None:
    import orjson
    import uvicorn
    from fastapi import FastAPI, Request, Response

    import ebshrink

    app = FastAPI()

    @app.post("/v1/estimate")
    async def estimate(request: Request) -> Response:
        result = ebshrink.estimate(**orjson.loads(await request.body()))
        return Response(as_json(result.to_dict()), media_type="application/json")

    uvicorn.run(app, port=int(os.environ["EBSHRINK_PORT"]), access_log=False)


def rate(server: Server, clients: int, seconds: float) -> float:
    body = as_json(simulated(1000))
    start = time.perf_counter()

    def client(_: int) -> int:
        connection, count = server.connect(), 0
        while time.perf_counter() < start + seconds:
            status, content = post(connection, body, content_type="application/json")
            if status != 200:
                raise RuntimeError(content)
            count += 1
        return count

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients))) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--serve-bare", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve_bare:
        return serve_bare()
    table = []
    with running_server() as service, running_server(BARE) as bare:
        for clients in (1, 8):
            rounds = [
                [rate(each, clients, 0.25) for each in (service, bare)] for _ in range(arguments.rounds + 1)
            ]
            ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
            table.append([clients, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.0%}"])
    return print_table(["Clients", "Service, requests/s", "Bare route, requests/s", "Ratio"], table)


if __name__ == "__main__":
    main()
