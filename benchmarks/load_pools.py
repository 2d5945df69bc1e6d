"""The service's own pool beside the libraries' pools, each of which runs the same handler in a bare route."""

import argparse
import asyncio
import multiprocessing
import os
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from functools import partial
from http.client import HTTPConnection
from importlib import import_module
from importlib.util import find_spec

from benchmarks.http_speed import median_seconds
from benchmarks.load_server import as_json, post, print_table, running_server, simulated
from ebshrink.api.jobs import Call, Job
from ebshrink.api.operations import OPERATIONS
from ebshrink.api.settings import Settings
from ebshrink.wire import ARROW, arrow_pieces

LIBRARIES = ("concurrent.futures", "loky", "pebble")
SETTINGS = Settings()


def answer(body: bytes, media_type: str) -> bytes:
    job = Job("/v1/estimate", content_type=media_type, accept=media_type)
    return b"".join(OPERATIONS[job.path].answer(Call(job, body, SETTINGS, lambda size: None)).pieces)


def serve(library: str) -> None:
    import uvicorn
    from fastapi import FastAPI, Request, Response

    spawn = multiprocessing.get_context("spawn")
    if library == "pebble":
        import pebble

        pool = pebble.ProcessPool(1, context=spawn)
        submit = partial(pool.submit, answer, SETTINGS.deadline)
    else:
        pool = (
            import_module("loky").ProcessPoolExecutor(1)
            if library == "loky"
            else ProcessPoolExecutor(1, spawn)
        )
        submit = partial(pool.submit, answer)
    app = FastAPI(lifespan=lambda _: closing(pool))

    @app.post("/v1/estimate")
    async def estimate(request: Request) -> Response:
        return Response(await asyncio.wrap_future(submit(await request.body(), request.headers["accept"])))

    uvicorn.run(
        app,
        port=int(os.environ["EBSHRINK_PORT"]),
        http="h11",
        access_log=False,
        timeout_keep_alive=75,
    )


@asynccontextmanager
async def closing(pool: AbstractContextManager[object]) -> AsyncIterator[None]:
    with pool:
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    if library := parser.parse_args().serve:
        return serve(library)
    large = simulated(10**6)
    requests = {
        "10 rows": (as_json(simulated(10)), "application/json", 200),
        "10⁶ rows, Arrow": (b"".join(arrow_pieces(large, b"{}")), ARROW, 7),
        "10⁶ rows, JSON": (as_json(large), "application/json", 3),
    }
    with ExitStack() as stack:
        servers = {"ebshrink": stack.enter_context(running_server())}
        for library in LIBRARIES:
            if find_spec(library):
                command = (sys.executable, "-m", "benchmarks.load_pools", "--serve", library)
                servers[library] = stack.enter_context(running_server(command))
            else:
                print(f"{library} is not installed.")
        columns = []
        for body, media_type, repeats in requests.values():

            def send(connection: HTTPConnection, body: bytes = body, media_type: str = media_type) -> None:
                if post(connection, body, content_type=media_type, accept=media_type)[0] != 200:
                    raise RuntimeError("a request was refused")

            calls = {name: partial(send, server.connect()) for name, server in servers.items()}
            columns.append(median_seconds(calls, repeats))
    table = [[name, *(f"{column[name] * 1e3:.1f} ms" for column in columns)] for name in servers]
    return print_table(["Pool", *requests], table)


if __name__ == "__main__":
    main()
