"""Do intervals and error rates mean what they say? A seeded simulation study.

python -m benchmarks.coverage [--repeats 100]
"""

import argparse

import numpy as np
from scipy import stats

import ebshrink

LEVEL = 0.9


def sparse_t(rng, n):
    return 1.5 * rng.standard_t(5, n) * (rng.random(n) < 0.2)


# The three simulations of Willwerscheid, Carbonetto and Stephens (2025): effects, true prior, family.
SIMULATIONS = {
    "N(0, 2²)": (lambda rng, n: rng.normal(0, 2, n), {"family": "normal", "sigma": 2}, "normal"),
    "0.8 null, else 1.5·t₅": (
        sparse_t,
        {"family": "point_student_t", "pi": 0.8, "scale": 1.5, "nu": 5},
        "point_laplace",
    ),
    "Uniform(−5, 10)": (
        lambda rng, n: rng.uniform(-5, 10, n),
        {"family": "mixture", "components": [{"family": "uniform", "lower": -5, "upper": 10, "weight": 1}]},
        "unimodal",
    ),
}


def runs(effects, n, repeats, seed):
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, n, repeat])
        truth = effects(rng, n)
        yield truth, truth + rng.standard_normal(n)


def measure(prior, effects, n, repeats, seed):
    """Coverage with its standard error, mean interval width, and RMSE."""
    rows = []
    for truth, z in runs(effects, n, repeats, seed):
        found = ebshrink.estimate(
            z, 1, prior=prior, outputs=["mean", "lower", "upper"], level=LEVEL
        ).posterior
        covered = (found["lower"] <= truth) & (truth <= found["upper"])
        rows.append(
            [covered.mean(), np.mean(found["upper"] - found["lower"]), np.mean((found["mean"] - truth) ** 2)]
        )
    coverage, width, squared_error = np.mean(rows, axis=0)
    return coverage, stats.sem(np.array(rows)[:, 0]), width, np.sqrt(squared_error)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def thousand_rows(repeats):
    for seed, (name, (effects, true_prior, family)) in enumerate(SIMULATIONS.items()):
        _, _, true_width, true_error = measure(true_prior, effects, 1000, repeats, seed)
        for prior in (family, "npmle", "auto"):
            coverage, error, width, rmse = measure(prior, effects, 1000, repeats, seed)
            ratios = f"{width / true_width:.3f}", f"{rmse:.3f}", f"{rmse / true_error:.3f}"
            yield name, f"`{prior}`", f"{coverage:.3f} ± {error:.3f}", *ratios


def few_rows(repeats):
    def normal(low, high):
        return lambda rng, n: rng.normal(0, rng.uniform(low, high), n)

    def point_laplace(rate):
        return lambda rng, n: rng.laplace(0, 1 / rate, n) * (rng.random(n) > rng.random())

    cases = [
        *((f"normal, sd {sd}", normal(sd, sd), "normal") for sd in (0.4, 0.7, 1)),
        *(
            (f"point-Laplace, π uniform, λ = {rate}", point_laplace(rate), "point_laplace")
            for rate in (0.5, 1, 2)
        ),
        ("normal, sd 0.4 to 1", normal(0.4, 1), "point_laplace"),
    ]
    for seed, (name, effects, prior) in enumerate(cases, 10):
        found = (measure(prior, effects, n, 4 * repeats, seed) for n in (8, 20, 100))
        yield name, f"`{prior}`", *(f"{coverage:.3f} ± {error:.3f}" for coverage, error, _, _ in found)


def error_rates(repeats):
    wrong = []
    for truth, z in runs(sparse_t, 10_000, repeats, 20):
        found = ebshrink.estimate(z, 1, outputs=["mean", "s_value"]).posterior
        chosen = found["s_value"] <= 0.05
        wrong.append(np.mean(np.sign(found["mean"][chosen]) != np.sign(truth[chosen])))
    yield "Wrong signs among `s_value` ≤ 0.05, second simulation, 10⁴ rows", f"{np.mean(wrong):.3f}"
    for n in (10, 1000):
        noise = runs(lambda rng, n: np.zeros(n), n, 20 * repeats, 21)
        least = [ebshrink.estimate(z, 1, outputs=["q_value"]).posterior["q_value"].min() for _, z in noise]
        yield (
            f"Runs on {n:,} rows of noise with any `q_value` ≤ 0.05",
            f"{np.mean(np.array(least) <= 0.05):.3f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats
    header = ["True effects", "Family", "90% coverage", "Width / true prior's", "RMSE", "RMSE / true prior's"]
    table(header, thousand_rows(repeats))
    table(["True effects", "Family", "8 rows", "20 rows", "100 rows"], few_rows(repeats))
    table(["Error rate", "Measured"], error_rates(repeats))


if __name__ == "__main__":
    main()
