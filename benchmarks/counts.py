"""Counts: coverage on rates that follow no beta or gamma, and speed against ashr and our own default.

python -m benchmarks.counts [--only coverage|speed] [--rows 30,300,3000] [--rscript Rscript]
"""

import argparse
import shutil
import subprocess
import tempfile
import time

import numpy as np

import ebshrink

# Each gives rates with a mean near 1, which are then scaled.
TRUTHS = {
    "all equal": lambda rng, n: np.ones(n),
    "gamma": lambda rng, n: rng.gamma(4, 1 / 4, n),
    "narrow": lambda rng, n: rng.lognormal(0, 0.1, n),
    "uniform": lambda rng, n: rng.uniform(0.2, 1.8, n),
    "two values": lambda rng, n: rng.choice([0.5, 1.5], n),
    "bimodal": lambda rng, n: rng.choice([0.4, 2.4], n, p=[0.7, 0.3]) * rng.lognormal(0, 0.15, n),
    "30% at 0": lambda rng, n: rng.gamma(10, 1 / 7, n) * (rng.random(n) > 0.3),
    "80% at 0": lambda rng, n: rng.gamma(4, 1, n) * (rng.random(n) > 0.8),
    "heavy tails": lambda rng, n: np.exp(0.3 * rng.standard_t(2, n).clip(-15, 15)),
    "10% outliers": lambda rng, n: rng.lognormal(0, np.where(rng.random(n) < 0.1, 1.2, 0.05)),
}
# The likelihood, the mean rate, and each row's trials or exposure.
DESIGNS = {
    "rare": ("exposure", 0.2, lambda rng, n: rng.lognormal(0, 0.5, n)),
    "deaths": ("exposure", 1.0, lambda rng, n: rng.lognormal(2.5, 0.8, n)),
    "20 trials": ("trials", 0.25, lambda rng, n: np.full(n, 20)),
    "clicks": ("trials", 0.03, lambda rng, n: np.ceil(rng.lognormal(4.5, 2, n))),
    "precise": ("trials", 0.1, lambda rng, n: rng.integers(2000, 20000, n)),
}
ASHR = """
rows <- matrix(readBin(commandArgs(TRUE)[1], "double", 2e4), ncol = 2)
suppressMessages(library(ashr))
lik <- (if (commandArgs(TRUE)[2] == "trials") lik_binom else lik_pois)(rows[, 1], rows[, 2])
cat(system.time(ash(rep(0, nrow(rows)), 1, lik = lik))[["elapsed"]])
"""


def simulated(rng, truth, design, count):
    """True rates, and the keywords for their counts."""
    field, mean, sizes = DESIGNS[design]
    rates, size = mean * TRUTHS[truth](rng, count), sizes(rng, count)
    if field == "exposure":
        return rates, {"events": rng.poisson(rates * size), "exposure": size}
    rates = np.minimum(rates, 1)
    return rates, {"events": rng.binomial(size.astype(int), rates), "trials": size}


def study(truth, design, *, rows, repeats):
    """At 90%: the coverage, that of new rows under the saved priors, and the share of wrong signs."""
    rng = np.random.default_rng(rows)
    (rates, counts), (new_rates, new_counts) = (
        simulated(rng, truth, design, rows * repeats) for _ in range(2)
    )
    options = {"group": np.arange(repeats).repeat(rows), "level": 0.9}
    fitted = ebshrink.estimate_counts(**counts, **options, outputs=["mean", "lower", "upper", "discovery"])
    again = ebshrink.estimate_counts(
        **new_counts, **options, groups=fitted.groups, outputs=["lower", "upper"]
    )
    covered = [
        np.mean((each.posterior["lower"] <= true) & (true <= each.posterior["upper"]))
        for each, true in ((fitted, rates), (again, new_rates))
    ]
    reference = np.repeat([each.prior.reference for each in fitted.groups], rows)
    found = fitted.posterior["discovery"].reshape(repeats, rows)
    is_wrong = ((fitted.posterior["mean"] - reference) * (rates - reference) <= 0).reshape(repeats, rows)
    return *covered, np.mean((is_wrong & found).sum(axis=1) / np.maximum(found.sum(axis=1), 1))


def coverage(sizes):
    print(
        "| Rows | Design | Least coverage at 90% | Of new rows | Most wrong at s_value ≤ 0.1 |\n|"
        + "---|" * 5
    )
    for rows in sizes:
        for design in DESIGNS:
            repeats = max(6, 3000 // rows)
            found = np.array([study(truth, design, rows=rows, repeats=repeats) for truth in TRUTHS])
            worst = [*found[:, :2].argmin(axis=0), found[:, 2].argmax()]
            cells = [f"{found[row, column]:.1%} ({list(TRUTHS)[row]})" for column, row in enumerate(worst)]
            print(f"| {rows:,} | {design} | {' | '.join(cells)} |", flush=True)


def seconds(function, **keywords):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function(**keywords)
        times.append(time.perf_counter() - start)
    return min(times)


def ashr_seconds(rscript, counts):
    if not shutil.which(rscript):
        return None
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate(list(counts.values()), dtype=float).tofile(file.name)
        run = subprocess.run(
            [rscript, "-e", ASHR, file.name, list(counts)[1]], capture_output=True, text=True
        )
    return None if run.returncode else float(run.stdout.split()[-1])


def speed(rscript):
    rng = np.random.default_rng(0)
    effects = rng.laplace(0, 2, 10**6) * (rng.random(10**6) < 0.2)
    s = rng.uniform(0.5, 1.5, 10**6)
    print(f"10⁶ estimates, by default: {seconds(ebshrink.estimate, z=rng.normal(effects, s), s=s):.3f} s\n")
    print("| Rows | Counts | Default | Mixture | With intervals | ashr |\n|" + "---|" * 6)
    for rows in (10**4, 10**6):
        for design in ("deaths", "clicks", "precise"):
            _, counts = simulated(rng, "gamma", design, rows)
            mixture = "beta_mixture" if "trials" in counts else "gamma_mixture"
            variants = [{}, {"prior": mixture}, {"outputs": ["mean", "sd", "lower", "upper"]}]
            cells = [f"{seconds(ebshrink.estimate_counts, **counts, **each):.3f} s" for each in variants]
            theirs = ashr_seconds(rscript, counts) if rows == 10**4 and design != "precise" else 0
            cells.append("not installed" if theirs is None else f"{theirs:.1f} s" if theirs else "")
            print(f"| {rows:,} | {design} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["coverage", "speed"])
    parser.add_argument("--rows", default="30,300,3000")
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    if arguments.only != "speed":
        coverage(map(int, arguments.rows.split(",")))
    if arguments.only != "coverage":
        speed(arguments.rscript)
