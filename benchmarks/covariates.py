"""What covariates gain, whether intervals and error rates hold in each third, and what it all costs.

python -m benchmarks.covariates [accuracy] [thirds] [tables] [speed] [--python PYTHON_WITH_CEBMF]
                                [--first-seed SEED] [--set NAME=VALUE ...]

`--set` changes a setting of `core/tuning.py`. The real tables are read from the folder in
EBSHRINK_TEST_DATA.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import ebshrink
from benchmarks.peers import HERE, timed
from ebshrink.core import tuning
from tests.covariates.simulations import GROUPS, best_for_groups, held_out, real_tables, simulate, statements

ACCURACY = [
    *((truth, 10_000, 5) for truth in ("trial", "wavy", "follows s")),
    *((truth, 320, 30) for truth in ("small groups", "wide groups", "sparse groups")),
    *(("useless", count, runs) for count, runs in ((100, 100), (1000, 30), (10_000, 5))),
    ("useless, heavy", 1000, 30),
]
THIRDS = [
    *((truth, 320, 60) for truth in ("small groups", "wide groups", "sparse groups")),
    *(
        (truth, count, runs)
        for truth in (
            "trial",
            "wavy",
            "follows s",
            "trend",
            "one rich third",
            "one rich corner",
            "twin peaks",
            "heavy tails",
        )
        for count, runs in ((300, 150), (3000, 50))
    ),
]


def simulations(truth, count, runs, arguments):
    return [simulate(truth, count, arguments.first_seed + run) for run in range(runs)]


def accuracy(arguments):
    print(
        "| Truth | Rows | One prior | With covariates | True priors | Share of the gain, or cost | At most |"
    )
    print("|---" * 7 + "|")
    for truth, count, runs in ACCURACY:
        errors = []
        for data in simulations(truth, count, runs, arguments):
            one_prior = {"covariates": None, "prior": data.keywords.get("prior") or {"s_power": 0}}
            fits = (ebshrink.estimate(**data.keywords | change) for change in (one_prior, {}))
            errors.append(
                [
                    *(data.squared_error(each.posterior["mean"]) for each in fits),
                    data.squared_error(data.best),
                    data.squared_error(best_for_groups(truth, data) if truth in GROUPS else data.best),
                ]
            )
        one, own, best, possible = np.sqrt(np.mean(errors, axis=0))
        last = (
            f"| | {own / one - 1:+.2%}"
            if "useless" in truth
            else f"| {best:.4f} | {(one - own) / (one - best):.1%} | {(one - possible) / (one - best):.1%}"
        )
        print(f"| {truth} | {count:,} | {one:.4f} | {own:.4f} {last} |")


def thirds(arguments):
    print("At 90% and 10%, for each third and then for all the rows.\n")
    print("| Truth | Rows | Covered | False at q_value | Wrong at s_value | Found, over Benjamini-Hochberg |")
    print("|---" * 6 + "|")
    for truth, count, runs in THIRDS:
        *shares, found = statements(simulations(truth, count, runs, arguments))
        cells = (" ".join(f"{share:.0%}" for share in each) for each in shares)
        print(f"| {truth} | {count:,} | {' | '.join(cells)} | {found:.2f} |")


def tables(_):
    if not (folder := os.environ.get("EBSHRINK_TEST_DATA")):
        print("EBSHRINK_TEST_DATA is not set, so the real tables are left out.")
        return
    print("| Table | Held-out log-likelihood under one prior | By default |\n|---|---|---|")
    for name, (z, s) in real_tables(Path(folder)).items():
        print(f"| {name} | {held_out(z, s, {'s_power': 0}):,.1f} | {held_out(z, s, None):,.1f} |")


def speed(arguments):
    data = simulate("trial", 10_000)
    seconds, result = timed(lambda: ebshrink.estimate(**data.keywords))
    print(f"10,000 rows: RMSE {data.squared_error(result.posterior['mean']) ** 0.5:.4f} in {seconds:.3f} s.")
    if peer := cash(arguments.python, data):
        error, theirs = peer
        print(f"cebmf_torch's cash: RMSE {error:.4f} in {theirs:.1f} s, {theirs / seconds:.0f} times ours.")
    for count in (10**5, 10**6):
        data = simulate("three", count)
        plain, _ = timed(partial(ebshrink.estimate, data.z, data.s))
        seconds, _ = timed(partial(ebshrink.estimate, **data.keywords))
        tracemalloc.start()
        ebshrink.estimate(**data.keywords)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        cost = f"{seconds:.2f} s, {seconds / plain:.0f} times the default, and {peak / 1e6:.0f} MB"
        print(f"{count:,} rows with three covariates: {cost}.")


def cash(python, data):
    """Its RMSE and seconds."""
    probe = [python, "-c", "import cebmf_torch"]
    if not shutil.which(python) or subprocess.run(probe, capture_output=True).returncode:
        print(f"cebmf_torch is not installed for {python}, so it is left out.")
        return None
    with tempfile.NamedTemporaryFile() as file:
        np.array([data.z, data.s, data.along]).tofile(file.name)
        subprocess.run([python, HERE / "run_cash.py", file.name], capture_output=True, check=True)
        answer = np.fromfile(file.name)
    return data.squared_error(answer[:-1]) ** 0.5, answer[-1]


if __name__ == "__main__":
    parts = {each.__name__: each for each in (accuracy, thirds, tables, speed)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    for name, value in (each.split("=") for each in arguments.set):
        if not hasattr(tuning, name):
            parser.error(f"there is no setting {name}")
        setattr(tuning, name, ast.literal_eval(value))
    for part in arguments.parts:
        parts[part](arguments)
        print()
