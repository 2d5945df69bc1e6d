"""Every feature through every interface that offers it: `python -m benchmarks.features [ROWS …]`."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import ebshrink
from benchmarks.load_server import as_json, post, print_table, running_server, simulated
from benchmarks.peers import timed
from ebshrink.api.routes import ROUTES
from ebshrink.core.outputs.registry import DEFAULT_OUTPUTS
from ebshrink.core.request.calls import types_of
from ebshrink.wire import ARROW, request_pieces

PATHS = {route.name: path for path, route in ROUTES.items()}
FIXED = {"family": "point_laplace", "pi": 0.8, "lambda": 0.5}
CONDITIONS, EDGE = 5, 2


def features(n):
    """Each feature's function and keywords, and if the command has it, its options and any other table."""
    rng, rows = np.random.default_rng(n), simulated(n, seed=n + 9)
    group = {"group": np.arange(n) // 100}
    winners = {"weights": (rows["z"] > EDGE * rows["s"]) * 1.0}
    pool = simulated(10 * n + 1000, seed=n)
    hits = {name: each[abs(pool["z"]) > EDGE * pool["s"]][:n] for name, each in pool.items()}
    trials = rng.integers(10, 2000, n)
    counts = {"events": rng.binomial(trials, rng.beta(2, 30, n)), "trials": trials}
    x = rng.random(n)
    varied = {"z": rng.laplace(0, 2, n) * (rng.random(n) < x) + rng.normal(0, rows["s"]), "s": rows["s"]}
    s = np.resize(rows["s"], (n // CONDITIONS, CONDITIONS))
    cells = {"z": rng.laplace(0, 2, (len(s), 1)) * (rng.random((len(s), 1)) > 0.8) + rng.normal(0, s), "s": s}
    ids, conditions = np.indices(s.shape)
    long = {name: each.ravel() for name, each in (cells | {"id": ids, "condition": conditions}).items()}

    def estimate(options, table=rows, **keywords):
        return "estimate", table | keywords, options, table

    def plus(*outputs):
        names = [*DEFAULT_OUTPUTS, *outputs]
        return estimate(f"--outputs {','.join(names)}", outputs=names)

    return {
        "default columns": estimate(""),
        "a fixed prior": estimate(f"--prior {as_json(FIXED).decode()}", prior=FIXED),
        "plus `lower`, `upper`": plus("lower", "upper"),
        "plus `s_value`, `q_value`": plus("s_value", "q_value"),
        "plus ranks": plus("rank", "rank_lower", "rank_upper", "probability_top"),
        "`df`": estimate("--df 8", df=8),
        "a list of hits": estimate(f"--selected-above {EDGE}", hits, selected_above=EDGE),
        "a covariate": ("estimate", varied | {"covariates": {"x": x}}, "--covariates x", varied | {"x": x}),
        "`parameter_intervals`": estimate("--parameter-intervals", parameter_intervals=True),
        "`auto`": estimate("--prior auto", prior="auto"),
        "groups of 100": ("estimate_grouped", rows | group, "--group-by group", rows | group),
        "counts": ("estimate_counts", counts, "--events events --trials trials", counts),
        f"cells of {CONDITIONS} conditions": ("estimate_joint", cells, "--id id --condition condition", long),
        "`total`": ("total", rows | winners, "--total weights --outputs=", rows | winners),
        "`compare`": ("compare", rows),
        "`draws`, one a row": ("draws", rows | {"count": 1}),
        "`penalty`": ("penalty", {"prior": FIXED, "s": 1, "u": rows["z"]}),
        "`density`": ("density", {"prior": FIXED, "x": rows["z"]}),
        "`sample`": ("sample", {"prior": FIXED, "count": n}),
    }


def interfaces(server, client, folder, name, keywords, options=None, table=None):
    function, connection = getattr(ebshrink, name), server.connect()
    request_type, _ = types_of(function)
    text, stream = as_json(keywords), b"".join(request_pieces(request_type(**keywords)))

    def answer(body, **headers):
        status, content = post(connection, body, PATHS[name], **headers)
        if status != 200:
            raise RuntimeError(content)

    command = None
    if table:
        pyarrow.csv.write_csv(pa.table(table), folder / "in.csv")
        words = ["-m", "ebshrink", "estimate", folder / "in.csv", "-o", folder / "out.csv", *options.split()]
        command = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
    return {
        "Python": lambda: function(**keywords),
        "HTTP JSON": lambda: answer(text),
        "HTTP Arrow": lambda: answer(stream, content_type=ARROW, accept=ARROW),
        "`Client`": lambda: getattr(client, name)(**keywords),
        "Command": command,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[10**2, 10**4, 10**6])
    parser.add_argument("--only", default="", help="Only the features with this in their name.")
    arguments = parser.parse_args()
    with (
        running_server() as server,
        ebshrink.Client(server.url) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        for n in arguments.rows:
            lines = []
            for name, case in features(n).items():
                if arguments.only in name:
                    calls = interfaces(server, client, Path(folder), *case)
                    times = [f"{timed(call, 0.1)[0] * 1e3:,.1f}" if call else "" for call in calls.values()]
                    lines.append([name, *times])
            print_table([f"{n:,} rows, in ms", *calls], lines)
            print()


if __name__ == "__main__":
    main()
