"""Estimated standard errors: accuracy on simulated studies of 3 against 3, and speed beside ashr.

python -m benchmarks.noise [accuracy] [speed] [--rscript PATH]
"""

import argparse
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import ebshrink
from benchmarks.peers import timed
from tests.oracle import clustered_study, small_study

TRUTH = {"family": "point_normal", "pi": 0.9, "sigma": 2, "noise": {"variance_df": 4, "variance_scale": 0.25}}
WAYS = {
    "The true priors": {"df": 4, "prior": TRUTH},
    "`df`": {"df": 4},
    "`df`, `point_laplace`": {"df": 4, "prior": "point_laplace"},
    "`df`, without moderation": {"df": 4, "moderated": True},
    "`df` left out": {},
}
OUTPUTS = ["mean", "s_value", "q_value", "lower", "upper"]
ASHR = """
rows <- read.csv(commandArgs(TRUE)[1]); library(ashr)
cat(system.time(ash(rows$z, rows$s, df = 4))[["elapsed"]])
"""


def measures(study, seed, options):
    z, s, effect = study(10_000, seed)
    found = ebshrink.estimate(z, s, outputs=OUTPUTS, level=0.9, **options).posterior
    by_sign, by_null = found["s_value"] <= 0.05, found["q_value"] <= 0.05
    return [
        np.sqrt(np.mean((found["mean"] - effect) ** 2)),
        by_sign.sum(),
        np.mean(found["mean"][by_sign] * effect[by_sign] <= 0),
        np.mean(effect[by_null] == 0),
        np.mean((found["lower"] <= effect) & (effect <= found["upper"])),
    ]


def accuracy(runs=10):
    print("| Given | RMSE | Found at `s_value` ≤ 0.05 | Wrong | False at `q_value` ≤ 0.05 | 90% coverage |")
    print("|---|---|---|---|---|---|")
    cases = [(name, small_study, options) for name, options in WAYS.items()]
    for name, study, options in [*cases, ("`df`, two clusters of variances", clustered_study, {"df": 4})]:
        error, count, *rates = np.mean([measures(study, seed, options) for seed in range(runs)], axis=0)
        print(f"| {name} | {error:.3f} | {count:.0f} |", *(f"{rate:.1%} |" for rate in rates))


def ashr_seconds(z, s, rscript):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        np.savetxt(path, np.column_stack([z, s]), delimiter=",", header="z,s", comments="")
        done = subprocess.run([rscript, "-e", ASHR, path], capture_output=True, text=True, check=False)
    return float(done.stdout.split()[-1]) if done.returncode == 0 else None


def speed(rscript):
    print("| Rows | `df` | With `df` | Without, same family | Without, default family | ashr with `df` |")
    print("|---|---|---|---|---|---|")
    for count, is_column in ((10**4, False), (10**6, False), (10**6, True)):
        df = np.random.default_rng(0).choice([2, 3, 4], count, p=[0.05, 0.15, 0.8]) if is_column else 4
        z, s, _ = small_study(count, 1, df=df)
        ways = [{"df": df}, {"prior": "normal_scale_mixture"}, {}]
        times = [timed(partial(ebshrink.estimate, z, s, **each))[0] for each in ways]
        peer = "not run"
        if count == 10**4:
            seconds = ashr_seconds(z, s, rscript) if rscript else None
            peer = f"{seconds * 1e3:,.0f} ms" if seconds else "not installed"
        print(
            f"| {count:,} | {'2 to 4' if is_column else 4} |",
            *(f"{t * 1e3:,.0f} ms |" for t in times),
            f"{peer} |",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["accuracy", "speed"])
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    arguments = parser.parse_args()
    if "accuracy" in arguments.suites:
        accuracy()
    if "speed" in arguments.suites:
        speed(arguments.rscript)
