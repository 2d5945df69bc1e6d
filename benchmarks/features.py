"""Every feature through every interface that offers it: `python -m benchmarks.features [ROWS …]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import ebshrink
from benchmarks.load_server import as_json, post, print_table, running_server, simulated
from benchmarks.peers import timed
from ebshrink.api.routes import ROUTES
from ebshrink.core.outputs.registry import DEFAULT_OUTPUTS
from ebshrink.wire import ARROW, request_pieces

PATHS = {route.name: path for path, route in ROUTES.items()}
FIXED = {"family": "point_laplace", "pi": 0.8, "lambda": 0.5}


def features(n):
    """Each feature's function, its keywords, and the command's options if it has the feature."""
    rows = simulated(n, seed=n + 9)

    def plus(*outputs):
        names = [*DEFAULT_OUTPUTS, *outputs]
        return "estimate", rows | {"outputs": names}, ["--outputs", ",".join(names)]

    return {
        "default columns": ("estimate", rows, []),
        "a fixed prior": ("estimate", rows | {"prior": FIXED}, ["--prior", as_json(FIXED).decode()]),
        "plus `lower`, `upper`": plus("lower", "upper"),
        "plus `s_value`, `q_value`": plus("s_value", "q_value"),
        "`df`": ("estimate", rows | {"df": 8}, ["--df", "8"]),
        "`parameter_intervals`": (
            "estimate",
            rows | {"parameter_intervals": True},
            ["--parameter-intervals"],
        ),
        "`auto`": ("estimate", rows | {"prior": "auto"}, ["--prior", "auto"]),
        "groups of 100": ("estimate_grouped", rows | {"group": np.arange(n) // 100}, ["--group-by", "group"]),
        "`compare`": ("compare", rows, None),
        "`draws`, one a row": ("draws", rows | {"count": 1}, None),
        "`penalty`": ("penalty", {"prior": FIXED, "s": 1, "u": rows["z"]}, None),
        "`density`": ("density", {"prior": FIXED, "x": rows["z"]}, None),
        "`sample`": ("sample", {"prior": FIXED, "count": n}, None),
    }


def interfaces(server, client, folder, function, keywords, options):
    connection = server.connect()
    text, stream = as_json(keywords), b"".join(request_pieces(keywords))

    def answer(body, **headers):
        status, content = post(connection, body, PATHS[function], **headers)
        if status != 200:
            raise RuntimeError(content)

    command = [sys.executable, "-m", "ebshrink", "estimate", folder / "in.csv", "-o", folder / "out.csv"]
    return {
        "Python": lambda: getattr(ebshrink, function)(**keywords),
        "HTTP JSON": lambda: answer(text),
        "HTTP Arrow": lambda: answer(stream, content_type=ARROW, accept=ARROW),
        "`Client`": lambda: getattr(client, function)(**keywords),
        "Command": None
        if options is None
        else lambda: subprocess.run([*command, *options], check=True, capture_output=True),
    }


def main():
    with (
        running_server() as server,
        ebshrink.Client(server.url) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        for n in map(int, sys.argv[1:] or (10**2, 10**4, 10**6)):
            cases, lines = features(n), []
            pyarrow.csv.write_csv(pa.table(cases["groups of 100"][1]), Path(folder, "in.csv"))
            for name, case in cases.items():
                calls = interfaces(server, client, Path(folder), *case)
                lines.append(
                    [name, *(f"{timed(call, 0.1)[0] * 1e3:,.1f}" if call else "" for call in calls.values())]
                )
            print_table([f"{n:,} rows, in ms", *calls], lines)
            print()


if __name__ == "__main__":
    main()
