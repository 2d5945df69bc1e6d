"""A real server on loopback, for the benchmarks and the tests."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import orjson
import psutil

from ebshrink.core.numerics.arrays import Array

SERVICE = (sys.executable, "-m", "ebshrink.api.server")


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]
    log_file: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    def workers(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children()

    def memory(self) -> int:
        """Resident bytes, summed over the server's processes."""
        total = 0
        for process in (psutil.Process(self.process.pid), *self.workers()):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    def log(self) -> list[dict[str, object]]:
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]


@contextmanager
def running_server(command: Sequence[str] = SERVICE, **settings: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EBSHRINK_")}
    environment |= {
        f"EBSHRINK_{name.upper()}": str(value) for name, value in (settings | {"port": port}).items()
    }
    with tempfile.NamedTemporaryFile() as log:
        server = Server(port, subprocess.Popen(command, env=environment, stderr=log), Path(log.name))
        try:
            _wait_until_listening(server)
            yield server
        finally:
            server.process.terminate()
            try:
                server.process.wait(20)
            finally:
                server.process.kill()


def _wait_until_listening(server: Server) -> None:
    deadline = time.monotonic() + 60
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", server.port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"the server did not start:\n{server.log_file.read_text()}")


def post(
    connection: HTTPConnection, body: bytes, path: str = "/v1/estimate", **headers: str
) -> tuple[int, bytes]:
    """One request through the standard library's client, which adds the least time of its own."""
    connection.request("POST", path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    return response.status, response.read()


def simulated(rows: int, seed: int = 0) -> dict[str, Array]:
    """Point-Laplace effects with π = 0.8 and λ = 0.5, and log s ~ N(0, 0.5²)."""
    rng = np.random.default_rng(seed)
    s = np.exp(rng.normal(0, 0.5, rows))
    return {"z": rng.laplace(0, 2, rows) * (rng.random(rows) > 0.8) + rng.normal(0, s), "s": s}


def as_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
