"""What covariates gain, whether intervals and error rates hold in each third, and what it all costs.

python -m benchmarks.covariates [accuracy] [thirds] [tables] [speed] [--python PYTHON_WITH_CEBMF]

The real tables are read from the folder in EBSHRINK_TEST_DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import ebshrink
from benchmarks.peers import timed
from tests.covariates.simulations import held_out, real_tables, simulate, statements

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
        for truth in ("trial", "wavy", "follows s", "trend", "one rich third", "twin peaks", "heavy tails")
        for count, runs in ((300, 60), (3000, 15))
    ),
]


def accuracy(_):
    print(
        "| Truth | Rows | One prior | With covariates | True priors | Share of the gain, or cost |\n"
        + "|---" * 6
        + "|"
    )
    for truth, count, runs in ACCURACY:
        errors = []
        for data in (simulate(truth, count, seed) for seed in range(runs)):
            fits = (ebshrink.estimate(**data.keywords | change) for change in ({"covariates": None}, {}))
            errors.append(
                [
                    *(data.squared_error(each.posterior["mean"]) for each in fits),
                    data.squared_error(data.best),
                ]
            )
        one, own, best = np.sqrt(np.mean(errors, axis=0))
        last = (
            f"| | {own / one - 1:+.2%}"
            if "useless" in truth
            else f"| {best:.4f} | {(one - own) / (one - best):.1%}"
        )
        print(f"| {truth} | {count:,} | {one:.4f} | {own:.4f} {last} |")


def thirds(_):
    print("At 90% and 10%, for each third and then for all the rows.\n")
    print("| Truth | Rows | Covered | False at q_value | Wrong at s_value | Found, over Benjamini-Hochberg |")
    print("|---" * 6 + "|")
    for truth, count, runs in THIRDS:
        *shares, found = statements([simulate(truth, count, seed) for seed in range(runs)])
        cells = (" ".join(f"{share:.0%}" for share in each) for each in shares)
        print(f"| {truth} | {count:,} | {' | '.join(cells)} | {found:.2f} |")


def tables(_):
    if not (folder := os.environ.get("EBSHRINK_TEST_DATA")):
        return print("EBSHRINK_TEST_DATA is not set, so the real tables are left out.")
    print("| Table | Held-out log-likelihood under one prior | Depending on s |\n|---|---|---|")
    for name, (z, s) in real_tables(Path(folder)).items():
        print(f"| {name} | {held_out(z, s, None):,.1f} | {held_out(z, s, {'depends_on': ['s']}):,.1f} |")


def speed(python):
    data = simulate("trial", 10_000)
    seconds, result = timed(lambda: ebshrink.estimate(**data.keywords))
    print(f"10,000 rows: RMSE {data.squared_error(result.posterior['mean']) ** 0.5:.4f} in {seconds:.3f} s.")
    with tempfile.NamedTemporaryFile() as file:
        np.array([data.z, data.s, data.along]).tofile(file.name)
        if subprocess.run(
            [python, Path(__file__).with_name("run_cash.py"), file.name], capture_output=True
        ).returncode:
            print(f"cebmf_torch did not run under {python}, so it is left out.")
        else:
            *mean, theirs = np.fromfile(file.name)
            error = data.squared_error(np.array(mean)) ** 0.5
            print(
                f"cebmf_torch's cash: RMSE {error:.4f} in {theirs:.1f} s, {theirs / seconds:.0f} times as long."
            )
    for count in (10**5, 10**6):
        data = simulate("three", count)
        plain, _ = timed(lambda data=data: ebshrink.estimate(data.z, data.s))
        seconds, _ = timed(lambda data=data: ebshrink.estimate(**data.keywords))
        tracemalloc.start()
        ebshrink.estimate(**data.keywords)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"{count:,} rows, three covariates: {seconds:.2f} s, {seconds / plain:.0f} times the default; {peak / 1e6:.0f} MB."
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (accuracy, thirds, tables, speed)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.python)
        print()
