"""Do the population's 90% intervals cover, whatever the true effects? A seeded simulation study.

python -m benchmarks.population [--effort 1] [--seed 0]
"""

import argparse

import numpy as np

import ebshrink
from benchmarks.coverage import LEVEL, TRUTHS, simulate, simulate_selected

# Rows in a table, and the tables that make one cell.
SIZES = {30: 1000, 300: 500, 3000: 200}
WITHOUT_VARIANCE = ("0.5 · t₂", "0.2 · Cauchy")
BIAS = "p < 0.05, or one in ten"


def coverage(truth, z, s, **options):
    """In per cent: of the mean, of the sd, and of a new effect."""
    effects = TRUTHS[truth](np.random.default_rng(0), 4_000_000) + np.zeros(1)
    group = np.arange(len(z)).repeat(z.shape[1])
    result = ebshrink.estimate_grouped(
        z.ravel(), s.ravel(), group, level=LEVEL, population=True, outputs=[], **options
    )
    targets = {"mean": effects.mean(), "sd": effects.std(), "new_effect": effects[:5000]}

    def covered(name):
        found = (getattr(each.population, name) for each in result.groups)
        return np.mean([np.mean((it.lower <= targets[name]) & (targets[name] <= it.upper)) for it in found])

    return " / ".join(f"{100 * covered(name):.0f}" for name in targets)


def main(effort, seed):
    print(f"| True effects | {' | '.join(f'{rows:,} rows' for rows in SIZES)} |")
    for truth in [each for each in TRUTHS if each not in WITHOUT_VARIANCE]:
        tables = (
            simulate(truth, "unequal", rows, int(effort * count), seed) for rows, count in SIZES.items()
        )
        print(f"| {truth} | {' | '.join(coverage(truth, z, s) for _, z, s in tables)} |", flush=True)
    print(f"\nWith publication bias ({BIAS}), 100 rows")
    for truth in ("N(0.4, 0.5²)", "N(0, 1)", "50% N(0, 2²)", "30% exponential, mean 2"):
        _, z, s = simulate_selected(truth, BIAS, 100, int(effort * 200), seed)
        print(
            f"| {truth} | {coverage(truth, z, s, selected_p=0.05, selected_share='estimate')} |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
