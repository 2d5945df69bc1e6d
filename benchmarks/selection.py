"""Lists of hits and inflated noise, against known truth. A seeded simulation.

python -m benchmarks.selection [--prior normal_scale_mixture] [--spread 0]
"""

import argparse

import numpy as np

import ebshrink
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.edge import may_have_edge, plain_selection
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.parallel import computation

GENOME_WIDE = 5.451
# These effects are in standard errors, whose logs have an sd of 1.
IN_STEP = "N(0, s²), p < 0.05"
# The effects, and the edge.
LISTS = {
    "Laplace, p < 5e-8": (lambda rng, n: rng.laplace(0, 1.3, n), GENOME_WIDE),
    "N(0, 2²), p < 5e-8": (lambda rng, n: rng.normal(0, 2, n), GENOME_WIDE),
    "t₃, p < 5e-8": (lambda rng, n: rng.standard_t(3, n), GENOME_WIDE),
    "10% N(0, 3²), p < 0.001": (lambda rng, n: rng.normal(0, 3, n) * (rng.random(n) < 0.1), 3.291),
    "20% Laplace, p < 0.05": (lambda rng, n: rng.laplace(0, 2, n) * (rng.random(n) < 0.2), 1.96),
    "3% N(0, 3²), p < 0.05": (lambda rng, n: rng.normal(0, 3, n) * (rng.random(n) < 0.03), 1.96),
    "t₃, p < 0.05": (lambda rng, n: rng.standard_t(3, n), 1.96),
    "N(0, 0.7²), p < 0.05": (lambda rng, n: rng.normal(0, 0.7, n), 1.96),
    "N(0, 1), p < 0.05": (lambda rng, n: rng.normal(0, 1, n), 1.96),
    "N(0, 3²), p < 0.05": (lambda rng, n: rng.normal(0, 3, n), 1.96),
    "±2, p < 0.05": (lambda rng, n: rng.choice([-2.0, 2.0], n), 1.96),
    IN_STEP: (lambda rng, n: rng.normal(0, 1, n), 1.96),
}
LISTS_BY_HITS = {30: 100, 300: 40, 3000: 8}
COMPLETE = {
    "noise": lambda rng, n: np.zeros(n),
    "levels at 5": lambda rng, n: np.full(n, 5.0),
    "levels from 6 to 14": lambda rng, n: rng.uniform(6, 14, n),
    "skewed levels": lambda rng, n: 5 + rng.exponential(2, n),
    "skewed levels near 0": lambda rng, n: 3 + rng.exponential(2, n),
    "effects of ±4": lambda rng, n: rng.choice([-4.0, 4.0], n),
    "effects from ±3 to ±9": lambda rng, n: rng.choice([-1, 1], n) * rng.uniform(3, 9, n),
    "skewed effects past ±4": lambda rng, n: rng.choice([-1, 1], n) * (4 + rng.exponential(2, n)),
    "N(0, 20²)": lambda rng, n: rng.normal(0, 20, n),
    "large effects": lambda rng, n: rng.normal(0, 100, n),
}
REAL = {
    "N(0, 2²)": lambda rng, n: rng.normal(0, 2, n),
    "N(0, 4²)": lambda rng, n: rng.normal(0, 4, n),
    "Laplace": lambda rng, n: rng.laplace(0, 2, n),
    "±3": lambda rng, n: rng.choice([-3.0, 3.0], n),
}


def hits(name, count, spread=0.3, df=None):
    """Effects, estimates and standard errors of so many rows that passed the edge."""
    (effects, edge), rng, found = LISTS[name], np.random.default_rng(count), np.empty((3, 0))
    while found.shape[1] < count:
        truth, s = effects(rng, 200_000), np.exp(rng.normal(0, spread, 200_000))
        if name == IN_STEP:
            s = rng.lognormal(0, 1, len(s))
            truth *= s
        z = truth + s * (rng.standard_t(df, len(s)) if df else rng.standard_normal(len(s)))
        found = np.hstack([found, np.array([truth, z, s])[:, np.abs(z) > edge * s]])
    return found[:, :count]


def correction(name, count, repeats, spread=0.3, **options):
    """Raw and shrunken sizes over the true ones, coverage at 95%, and wrong signs at s_value ≤ 0.05."""
    truth, z, s = hits(name, count * repeats, spread, df=options.get("df"))
    found = ebshrink.estimate_grouped(
        z,
        s,
        np.arange(repeats).repeat(count),
        selected_above=LISTS[name][1],
        outputs=["mean", "lower", "upper", "s_value"],
        **options,
    ).posterior
    raw, shrunken = (np.sign(z) @ each / (np.sign(z) @ truth) for each in (z, found["mean"]))
    is_wrong = (np.sign(z) * truth <= 0)[found["s_value"] <= 0.05]
    covered = (found["lower"] <= truth) & (truth <= found["upper"])
    return raw, shrunken, covered.mean(), is_wrong.sum() / max(len(is_wrong), 1)


@computation
def claimed(z, s, repeats):
    """The part of these tables in which a selection is found by default."""
    tables = (
        NormalRows(*each) for each in np.reshape(np.broadcast_arrays(z, s), (2, repeats, -1)).swapaxes(0, 1)
    )
    samples = [ArrayDataset(rows).sample for rows in tables]
    tried = zip(may_have_edge(Tables(samples)), samples, strict=True)
    return np.mean([bool(is_tried and plain_selection(each.rows)) for is_tried, each in tried])


def complete(name, count):
    rng = np.random.default_rng(count)
    return COMPLETE[name](rng, count) + rng.standard_normal(count), 1.0


def inflation(name, factor, rows, repeats):
    """Estimates over the true factor, where a tenth of the rows are real."""
    rng, count = np.random.default_rng(0), rows * repeats
    z = REAL[name](rng, count) * (rng.random(count) < 0.1) + factor * rng.standard_normal(count)
    found = ebshrink.estimate_grouped(z, 1, np.arange(repeats).repeat(rows), inflation="estimate", outputs=[])
    return np.array([each.prior.noise["inflation"] for each in found.groups]) / factor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prior")
    parser.add_argument("--spread", type=float, default=0.3, help="the sd of log s")
    options = parser.parse_args()
    print("| List | Raw size | Shrunken, 30 hits | 300 | 3,000 | Least coverage | Most wrong signs |")
    print("|---" * 7 + "|")
    for name in LISTS:
        raw, sizes, coverage, wrong = np.transpose(
            [correction(name, *each, options.spread, prior=options.prior) for each in LISTS_BY_HITS.items()]
        )
        cells = " | ".join(f"{each:.2f}" for each in (raw[-1], *sizes))
        print(f"| {name} | {cells} | {coverage.min():.1%} | {wrong.max():.1%} |", flush=True)
    print("\n| Edge claimed | 15 rows | 40 rows | 100 rows |\n|---|---|---|---|")
    for names, rows, repeats in ((LISTS, lambda *table: hits(*table)[1:], 200), (COMPLETE, complete, 1000)):
        for name in names:
            parts = (claimed(*rows(name, count * repeats), repeats) for count in (15, 40, 100))
            print(f"| {name} | {' | '.join(f'{each:.1%}' for each in parts)} |")
    print("\n| Inflation found, over the truth | 0.8 | 1.2 |\n|---|---|---|")
    for name in REAL:
        ratios = (inflation(name, factor, 10_000, 30) for factor in (0.8, 1.2))
        print(f"| {name} | {' | '.join(f'{each.mean():.3f} ± {each.std():.3f}' for each in ratios)} |")


if __name__ == "__main__":
    main()
