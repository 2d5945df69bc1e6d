"""What the default frees, where it should and where it should not, and what looking costs.

python -m benchmarks.defaults [freed] [variances] [speed] [--seed 0]
"""

import argparse
import time
from functools import partial

import numpy as np

import ebshrink
from benchmarks.coverage import ERRORS, Errors, normal, percent, share, shrink_each, table

# Rows in a table, and the tables that make one cell.
SIZES = {30: 1000, 300: 400, 3000: 100}
# With these, nothing is looked for.
HELD = {"prior": {"mode": 0, "s_power": 0}, "selected_above": 0, "inflation": 1}


def laplace(size):
    return lambda rng, n: rng.laplace(0, size, n)


PLAIN = {
    "all 0": normal(0, 0),
    "10% Laplace, mean size 1": share(0.1, laplace(1)),
    "30% Laplace, mean size 2": share(0.3, laplace(2)),
    "Laplace, mean size 1": laplace(1),
    "Laplace, mean size 10": laplace(10),
}
LEANING = {
    "20% at 2": share(0.2, normal(2, 0)),
    "30% exponential, mean 2": share(0.3, lambda rng, n: rng.exponential(2, n)),
    "50% exponential, mean 2": share(0.5, lambda rng, n: rng.exponential(2, n)),
    "50% N(3, 1)": share(0.5, normal(3, 1)),
}
CENTRED = {"N(1, 0.3²)": normal(1, 0.3), "N(2, 1)": normal(2, 1)}
VARIANCES = {
    "Scaled inverse χ², 4 df": lambda rng, n: 4 / rng.chisquare(4, n),
    "Log-normal, sd 1": lambda rng, n: rng.lognormal(0, 1, n),
    "Log-normal, sd 1.5": lambda rng, n: rng.lognormal(0, 1.5, n),
}


def priors(effects, rows, tables, seed=0):
    rng = np.random.default_rng([seed, rows])
    s = ERRORS["unequal"](rng, tables * rows)
    z = rng.normal(effects(rng, tables * rows), s)
    result, _ = shrink_each(z.reshape(tables, rows), s.reshape(tables, rows), outputs=[])
    return [each.prior for each in result.groups]


def is_freed(prior):
    return prior.mode != 0 or any(name in prior for name in ("s_power", "noise", "terms"))


def freed(seed):
    def show(title, truths, test):
        body = (
            [name, *(percent(np.mean([*map(test, priors(effects, *size, seed))])) for size in SIZES.items())]
            for name, effects in truths.items()
        )
        table(title, ["True effects", *(f"{rows:,} rows" for rows in SIZES)], body)

    show("Tables in which anything is freed", PLAIN, is_freed)
    show("Tables whose mode moves", LEANING | CENTRED, lambda prior: prior.mode != 0)


def false_under_variances(name, rows, tables, seed=0, df=4):
    """At q_value ≤ 0.1, where a tenth of the effects are real, and about four errors in size."""
    rng, count = np.random.default_rng([seed, rows]), rows * tables
    variance = VARIANCES[name](rng, count)
    effect = share(0.1, normal(0, 4 * np.median(variance) ** 0.5))(rng, count)
    z, s = rng.normal(effect, variance**0.5), np.sqrt(variance * rng.chisquare(df, count) / df)
    _, found = shrink_each(z.reshape(tables, rows), s.reshape(tables, rows), df=df, outputs=["q_value"])
    return Errors.among(found["q_value"] <= 0.1, effect.reshape(tables, rows) == 0)


def variances(seed):
    sizes = {300: 200, 3000: 20}
    body = (
        [name, *(percent(false_under_variances(name, *size, seed).mean) for size in sizes.items())]
        for name in VARIANCES
    )
    table("False at 10%, with df 4", ["True variances", *(f"{rows:,} rows" for rows in sizes)], body)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def speed(seed):
    def row(count):
        rng = np.random.default_rng(seed)
        s = ERRORS["unequal"](rng, count)
        z = rng.normal(PLAIN["30% Laplace, mean size 2"](rng, count), s)
        calls = [partial(ebshrink.estimate, z, s, **each) for each in ({}, HELD)]
        default, held = np.median(
            [[*map(seconds, calls)] for _ in range(30 + 3 * 10**6 // (count + 10**4))], 0
        )
        return f"{count:,}", f"{default * 1e3:.2f}", f"{held * 1e3:.2f}", f"{default / held:.2f}"

    header = ["Rows", "Default", "With all held", "Ratio"]
    table("Milliseconds", header, (row(10**power) for power in range(1, 7)))


if __name__ == "__main__":
    studies = {"freed": freed, "variances": variances, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](arguments.seed)
