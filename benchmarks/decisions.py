"""Do the intervals for ranks and for the winners' total cover? A seeded simulation study, and timings.

python -m benchmarks.decisions [coverage] [speed] [--effort 1]
"""

import argparse
import time

import numpy as np

import ebshrink
from benchmarks.coverage import LEVEL, percent, shrink_each, simulate, table

SIZES = {30: 200, 100: 150, 1000: 100}
TRUTHS = [
    "N(0, 1)",
    "N(0, 0.4²)",
    "N(0.4, 0.5²)",
    "0.5 · t₂",
    "0.2 · Cauchy",
    "90% N(0, 0.3²), 10% N(0, 4²)",
    "20% Laplace, mean size 2",
    "30% exponential, mean 2",
]
WINNERS = 0.1
RANKS = ["rank", "rank_lower", "rank_upper", "probability_top"]


def rank_coverage(truth, errors, rows, tables):
    """Effects that tie are put in a random order."""
    effect, z, s = simulate(truth, errors, rows, tables)
    _, found = shrink_each(z, s, outputs=["rank_lower", "rank_upper"], level=LEVEL)
    rank = 1 + np.argsort(np.lexsort((np.random.default_rng(0).random(z.shape), -effect)), axis=1)
    return np.mean((found["rank_lower"] <= rank) & (rank <= found["rank_upper"]))


def total_coverage(truth, errors, rows, tables):
    """The winners are the rows with the largest z/s."""

    def covers(effect, z, s):
        has_won = z / s >= np.quantile(z / s, 1 - WINNERS)
        found = ebshrink.total(z, s, weights=has_won, level=LEVEL)
        return found.lower <= effect[has_won].sum() <= found.upper

    return np.mean(list(map(covers, *simulate(truth, errors, rows, tables))))


def coverage(effort):
    def show(title, measure, effort):
        def entry(truth, rows):
            tables = max(2, round(SIZES[rows] * effort))
            return " / ".join(
                percent(measure(truth, errors, rows, tables)) for errors in ("equal", "unequal")
            )

        body = ([truth, *(entry(truth, rows) for rows in SIZES)] for truth in TRUTHS)
        header = ["True effects", *(f"{rows:,} rows" for rows in SIZES)]
        table(f"{title}: coverage at 90%, with equal / unequal standard errors", header, body)

    show("Ranks", rank_coverage, effort / 5)
    show("The total of the top tenth", total_coverage, effort)


def speed(_):
    def seconds(work):
        def once():
            start = time.process_time()
            work()
            return time.process_time() - start

        return min(once() for _ in range(3))

    def row(rows):
        _, (z,), (s,) = simulate("20% Laplace, mean size 2", "unequal", rows, 1)
        calls = [
            lambda: ebshrink.estimate(z, s),
            lambda: ebshrink.estimate(z, s, outputs=["lower", "upper", "s_value", "q_value"]),
            lambda: ebshrink.estimate(z, s, outputs=RANKS, top=10),
            lambda: ebshrink.total(z, s, weights=z > 2 * s),
        ]
        return f"{rows:,}", *(f"{1000 * seconds(each):.1f}" for each in calls)

    header = ["Rows", "Default columns", "Intervals and error rates", "Rank columns", "Total"]
    table("Milliseconds of CPU", header, map(row, (100, 1000, 10**4, 10**5, 10**6)))


def main():
    studies = {"coverage": coverage, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(studies)}")
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on the number of tables")
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        studies[name](arguments.effort)


if __name__ == "__main__":
    main()
