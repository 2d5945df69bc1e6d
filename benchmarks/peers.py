"""Fit plus the default columns, timed beside the peers that are installed.

python -m benchmarks.peers [headline] [families] [every] [--python PATH] [--rscript PATH]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import ebshrink
from benchmarks.load_server import simulated

HERE = Path(__file__).parent
# Each time is the median of a process's calls in its first second.
BUDGET = 1.0
OURS = [sys.executable, "-c", "import sys, benchmarks.peers as it; it.time_ours(*sys.argv[1:])"]
EQUAL_S_ONLY = ("horseshoe", "deconvolver")
EBNM_FAMILIES = (
    *("point_laplace", "point_normal", "point_exponential", "normal", "horseshoe", "normal_scale_mixture"),
    *("unimodal", "unimodal_symmetric", "unimodal_nonnegative", "unimodal_nonpositive", "npmle"),
    *("deconvolver", "generalized_binary", "point_mass", "flat"),
)


@dataclass(frozen=True)
class Case:
    family: str
    rows: int
    groups: int = 1

    def data(self):
        z, s = simulated(self.rows, seed=self.rows + 1).values()
        if self.family in EQUAL_S_ONLY:
            rng = np.random.default_rng(self.rows)
            z, s = rng.laplace(0, 2, self.rows) * (rng.random(self.rows) > 0.8), np.ones(self.rows)
            z += rng.standard_normal(self.rows)
        return z, s

    def __str__(self):
        notes = [f"{self.groups:,} groups"] * (self.groups > 1)
        return ", ".join([f"`{self.family}`", *notes, *["s = 1"] * (self.family in EQUAL_S_ONLY)])


SUITES = {
    "headline": [Case("point_laplace", 10**power) for power in (3, 4, 5, 6)],
    "families": [
        Case("horseshoe", 10**4),
        Case("normal_scale_mixture", 10**5),
        Case("unimodal", 10**4),
        Case("npmle", 10**4),
        Case("point_exponential", 10**6),
        Case("point_laplace", 200_000, groups=2000),
    ],
    "every": [Case(family, rows) for family in EBNM_FAMILIES[1:] for rows in (10**3, 10**4)],
}


def timed(call, budget=BUDGET):
    """The median time over about `budget` seconds, after one call to warm up, and the last result."""
    result, seconds = call(), []
    while len(seconds) < 3 or sum(seconds) < budget:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def time_ours(path, family, groups, budget):
    """As the peers' scripts do, in a new process, but with no call to warm up."""
    z, s = np.fromfile(path).reshape(2, -1)
    prior = {"family": family} | ({"null_weight": 1} if family != "flat" else {})
    labels, seconds = np.arange(len(z)) // (len(z) // int(groups)), []
    call = (
        partial(ebshrink.estimate_grouped, z, s, labels)
        if int(groups) > 1
        else partial(ebshrink.estimate, z, s)
    )
    while sum(seconds) < float(budget):
        start = time.perf_counter()
        result = call(prior=prior)
        seconds.append(time.perf_counter() - start)
    print(median(seconds), sum(it.fit.log_likelihood or np.nan for it in getattr(result, "groups", [result])))


def installed_peers(python, rscript):
    """Each peer's command and families. A peer that is missing is named on standard output."""
    peers = {
        "cebmf_torch": (
            [python, "-c", "import cebmf_torch"],
            "run_cebmf_torch.py",
            ("point_laplace", "point_exponential"),
        ),
        "ebnm": ([rscript, "-e", "library(ebnm)"], "run_ebnm.R", EBNM_FAMILIES),
    }
    found = {}
    for name, (probe, script, families) in peers.items():
        if shutil.which(probe[0]) and subprocess.run(probe, capture_output=True).returncode == 0:
            found[name] = [probe[0], str(HERE / script)], families
        else:
            print(f"{name} is not installed for {probe[0]}, so it is left out.\n")
    return found


def timed_by(command, case, z, s):
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([z, s]).tofile(file.name)
        arguments = [file.name, case.family, str(case.groups), str(BUDGET)]
        run = subprocess.run([*command, *arguments], capture_output=True, text=True)
    if run.returncode:
        return None
    seconds, log_likelihood = run.stdout.split()[-2:]
    return float(seconds), float(log_likelihood.replace("NA", "nan"))


def cell(seconds, log_likelihood):
    shown = f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
    return f"{shown} ({log_likelihood:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=", ".join(SUITES))
    parser.add_argument("--python", default=sys.executable, help="a Python that has cebmf_torch")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has ebnm")
    arguments = parser.parse_args()
    peers = installed_peers(arguments.python, arguments.rscript)
    header = ["Work", "Rows", "ebshrink (log-likelihood)", *peers, "Faster by"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    known = {}
    for case in (case for suite in arguments.suites or ["headline"] for case in SUITES[suite]):
        z, s = case.data()
        own, key = timed_by(OURS, case, z, s), (case.family, case.rows, case.groups)
        if key not in known:
            known[key] = {
                name: timed_by(command, case, z, s)
                for name, (command, has) in peers.items()
                if case.family in has
            }
        cells = [
            cell(*found) if (found := known[key].get(name)) else "failed" if name in known[key] else ""
            for name in peers
        ]
        times = [found[0] for found in known[key].values() if found]
        ratio = f"{min(times) / own[0]:.1f}×" if times else ""
        print(f"| {' | '.join([str(case), f'{case.rows:,}', cell(*own), *cells, ratio])} |", flush=True)


if __name__ == "__main__":
    main()
