"""What the guard on a fit buys and costs, against the plain maximum. A seeded simulation.

python -m benchmarks.guard [--prior auto] [--rows 30,300,3000] [--repeats 400] [--spread 0.7]
"""

import argparse

import numpy as np

import ebshrink

TRUTHS = {
    "all 0": lambda rng, n: np.zeros(n),
    "10% N(0, 1)": lambda rng, n: rng.normal(0, 1, n) * (rng.random(n) < 0.1),
    "50% N(0, 1)": lambda rng, n: rng.normal(0, 1, n) * (rng.random(n) < 0.5),
    "50% N(0, 2²)": lambda rng, n: rng.normal(0, 2, n) * (rng.random(n) < 0.5),
    "20% Laplace": lambda rng, n: rng.laplace(0, 2, n) * (rng.random(n) < 0.2),
    "30% at ±3": lambda rng, n: rng.choice([-3, 3], n) * (rng.random(n) < 0.3),
    "N(0, 0.4²)": lambda rng, n: rng.normal(0, 0.4, n),
    "N(0, 1)": lambda rng, n: rng.normal(0, 1, n),
    "two scales": lambda rng, n: rng.normal(0, np.where(rng.random(n) < 0.1, 4, 0.3)),
    "0.5 · t₂": lambda rng, n: 0.5 * rng.standard_t(2, n),
}


def study(truth, *, prior="point_laplace", rows, repeats, spread=0.0):
    """The squared error over the plain maximum's, the largest cost, and the tables that keep over a fifth."""
    rng = np.random.default_rng(rows)
    effects = TRUTHS[truth](rng, rows * repeats)
    s = np.exp(rng.normal(0, spread, len(effects)))
    z, group = rng.normal(effects, s), np.arange(repeats).repeat(rows)
    guarded, plain = (
        ebshrink.estimate_grouped(
            z, s, group, prior=prior, mode=0, outputs=["mean", "sparse_estimate"], plain_maximum=is_plain
        )
        for is_plain in (False, True)
    )
    errors = [np.mean((each.posterior["mean"] - effects) ** 2) for each in (guarded, plain)]
    pairs = zip(plain.groups, guarded.groups, strict=True)
    cost = max(first.fit.log_likelihood - second.fit.log_likelihood for first, second in pairs)
    kept = (guarded.posterior["sparse_estimate"] != 0).reshape(repeats, rows).mean(axis=1)
    return errors[0] / errors[1], cost, np.mean(kept > 0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prior", default="point_laplace")
    parser.add_argument("--rows", default="30,300,3000")
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--spread", type=float, default=0.0, help="the standard deviation of log s")
    options = vars(parser.parse_args())
    header = ["Rows", "Noise that keeps a fifth", "Largest cost", *TRUTHS]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for rows in map(int, options["rows"].split(",")):
        ratios, costs, kept = zip(
            *(study(truth, **options | {"rows": rows}) for truth in TRUTHS), strict=True
        )
        print(
            f"| {rows} | {kept[0]:.1%} | {max(costs):.2f} | {' | '.join(f'{each:.2f}' for each in ratios)} |"
        )


if __name__ == "__main__":
    main()
