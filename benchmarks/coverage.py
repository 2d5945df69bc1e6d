"""Do intervals and error rates mean what they say, whatever the true effects? A seeded simulation study.

python -m benchmarks.coverage [main] [growing] [selected] [widths] [saved] [families]
    [--prior auto] [--effort 1] [--seed 0]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import stats

import ebshrink

LEVEL = 0.9
# Rows in a table, and the tables that make one cell.
SIZES = {30: 400, 300: 120, 3000: 24}
FAMILIES = ["auto", "normal", "laplace", "point_normal", "point_student_t", "horseshoe", "unimodal", "npmle"]
# A pooled share of errors, or a ratio of discoveries, is shown where a cell's tables average this many.
ENOUGH_DISCOVERIES = 10


def normal(mean, sd):
    return lambda rng, n: rng.normal(mean, sd, n)


def either_sign(size):
    return lambda rng, n: rng.choice([-size, size], n)


def share(chance, some, others=lambda rng, n: 0.0):
    return lambda rng, n: np.where(rng.random(n) < chance, some(rng, n), others(rng, n))


TRUTHS = {
    "all 0": normal(0, 0),
    "10% N(0, 1)": share(0.1, normal(0, 1)),
    "50% N(0, 1)": share(0.5, normal(0, 1)),
    "50% N(0, 2²)": share(0.5, normal(0, 2)),
    "20% Laplace, mean size 2": share(0.2, lambda rng, n: rng.laplace(0, 2, n)),
    "30% at ±3": share(0.3, either_sign(3.0)),
    "N(0, 0.4²)": normal(0, 0.4),
    "N(0, 1)": normal(0, 1),
    "90% N(0, 0.3²), 10% N(0, 4²)": share(0.1, normal(0, 4), normal(0, 0.3)),
    "0.5 · t₂": lambda rng, n: 0.5 * rng.standard_t(2, n),
    "N(0.4, 0.5²)": normal(0.4, 0.5),
    "30% exponential, mean 2": share(0.3, lambda rng, n: rng.exponential(2, n)),
    "20% at 2": share(0.2, normal(2, 0)),
    "20% at ±1": share(0.2, either_sign(1.0)),
    "2% at ±5": share(0.02, either_sign(5.0)),
    "80% at ±2": share(0.8, either_sign(2.0)),
    "70% N(−1, 0.3²), 30% N(3, 0.5²)": share(0.7, normal(-1, 0.3), normal(3, 0.5)),
    "0.2 · Cauchy": lambda rng, n: 0.2 * rng.standard_cauchy(n),
    "Uniform(−5, 10)": lambda rng, n: rng.uniform(-5, 10, n),
    "300 + lognormal": lambda rng, n: 300 + rng.lognormal(0, 0.7, n),
}
ERRORS = {
    "equal": lambda rng, n: np.ones(n),
    "unequal": lambda rng, n: np.exp(rng.uniform(-1, 1, n)),
}


# The truths that also grow with their errors, and that are also selected.
VARIED = ["50% N(0, 2²)", "20% Laplace, mean size 2", "30% at ±3", "N(0, 1)", "0.5 · t₂", "10% N(0, 1)"]
TESTS = 200


def best_of(rng, t):
    """Whether each row beats the others of its TESTS, which are null."""
    return rng.random(len(t)) < (1 - 2 * stats.norm.sf(np.abs(t))) ** (TESTS - 1)


# Which rows are kept, from their z and z/s; and the options that a caller who knows that would give.
SELECTIONS = {
    "p < 0.05": (lambda rng, z, t: abs(t) > 1.96, {"selected_p": 0.05}),
    "p < 0.05, or one in ten": (
        lambda rng, z, t: (abs(t) > 1.96) | (rng.random(len(z)) < 0.1),
        {"selected_p": 0.05, "selected_share": "estimate"},
    ),
    "size over 1": (lambda rng, z, t: abs(z) > 1, {"selected_size": 1}),
    "positive": (lambda rng, z, t: z > 0, {"selected_sign": "positive"}),
    f"best of {TESTS}": (lambda rng, z, t: best_of(rng, t), {"best_of": TESTS}),
}


def simulate_selected(truth, selection, rows, tables, seed=0):
    rng, kept = np.random.default_rng([seed, rows, *truth.encode(), *selection.encode()]), np.empty((3, 0))
    while kept.shape[1] < rows * tables:
        effect, s = TRUTHS[truth](rng, 100_000), ERRORS["unequal"](rng, 100_000)
        z = rng.normal(effect, s)
        kept = np.hstack([kept, np.array([effect, z, s])[:, SELECTIONS[selection][0](rng, z, z / s)]])
    return kept[:, : rows * tables].reshape(3, tables, rows)


def simulate_growing(truth, power, rows, tables, seed=0):
    effect, z, s = simulate(truth, "unequal", rows, tables, seed)
    return effect * s**power, z + effect * (s**power - 1), s


def simulate(truth, errors, rows, tables, seed=0):
    """Effects, estimates and standard errors, each of shape (tables, rows)."""
    rng = np.random.default_rng([seed, rows, *truth.encode(), *errors.encode()])
    effect, s = (draw(rng, tables * rows).reshape(tables, rows) for draw in (TRUTHS[truth], ERRORS[errors]))
    return effect, rng.normal(effect, s), s


def shrink_each(z, s, **options):
    """The result of shrinking each table alone, and its columns in the tables' shape."""
    group = np.arange(len(z)).repeat(z.shape[1])
    result = ebshrink.estimate_grouped(z.ravel(), s.ravel(), group, **options)
    return result, {name: column.reshape(z.shape) for name, column in result.posterior.items()}


def covers(found, effect):
    return (found["lower"] <= effect) & (effect <= found["upper"])


@dataclass
class Errors:
    """Among the rows chosen from each table: their mean number, and the mean and pooled shares in error."""

    found: float
    mean: float
    pooled: float

    @classmethod
    def among(cls, is_chosen, is_wrong):
        chosen, wrong = is_chosen.sum(axis=1), (is_chosen & is_wrong).sum(axis=1)
        pooled = wrong.sum() / chosen.sum() if chosen.mean() >= ENOUGH_DISCOVERIES else np.nan
        return cls(chosen.mean(), np.mean(wrong / np.maximum(chosen, 1)), pooled)


@dataclass
class Cell:
    coverage: float
    width: float
    false: Errors
    wrong_sign: Errors
    benjamini_hochberg: Errors


def measure(truth, errors, rows, tables, prior=None, seed=0):
    return judged(*simulate(truth, errors, rows, tables, seed), prior=prior)


def judged(effect, z, s, **options):
    outputs = ["mean", "lower", "upper", "q_value", "s_value"]
    _, found = shrink_each(z, s, outputs=outputs, level=LEVEL, **options)
    adjusted = stats.false_discovery_control(2 * stats.norm.sf(np.abs(z / s)), axis=1)
    claimed = np.where(found["mean"] == 0, z, found["mean"])
    return Cell(
        coverage=covers(found, effect).mean(),
        width=np.mean((found["upper"] - found["lower"]) / s),
        false=Errors.among(found["q_value"] <= 1 - LEVEL, effect == 0),
        wrong_sign=Errors.among(found["s_value"] <= 1 - LEVEL, claimed * effect <= 0),
        benjamini_hochberg=Errors.among(adjusted <= 1 - LEVEL, effect == 0),
    )


def saved_coverage(truth, errors, archives, prior=None, seed=0):
    """Of 95% intervals for new rows, under priors that were each fitted to 30 other rows."""
    _, z, s = simulate(truth, errors, 30, archives, seed)
    fits, _ = shrink_each(z, s, prior=prior, outputs=["lower"])
    effect, z, s = simulate(truth, errors, 50, archives, seed)
    _, found = shrink_each(z, s, groups=fits.groups, outputs=["lower", "upper"], level=0.95)
    return covers(found, effect).mean()


def table(title, header, rows):
    print(f"{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def percent(*shares):
    """The largest of those that are defined."""
    largest = np.fmax.reduce(shares)
    return "–" if np.isnan(largest) else f"{100 * largest:.1f}"


def main_study(prior, tables, seed):
    cells = {
        (truth, rows): [measure(truth, errors, rows, tables[rows], prior, seed) for errors in ERRORS]
        for truth in TRUTHS
        for rows in SIZES
    }

    def show(title, entry):
        body = ([truth, *(entry(cells[truth, rows]) for rows in SIZES)] for truth in TRUTHS)
        table(title, ["True effects", *(f"{rows:,} rows" for rows in SIZES)], body)

    def both(entry):
        return lambda pair: " / ".join(map(entry, pair))

    def power(cell):
        peer = cell.benjamini_hochberg.found
        return f"{cell.false.found / peer:.2f}" if peer else "–"

    print("Each entry is for equal / unequal standard errors.\n")
    show("Coverage at 90%", both(lambda cell: percent(cell.coverage)))
    show(
        "False at q_value ≤ 0.1, as a mean over tables (Benjamini-Hochberg's on the same tables)",
        both(lambda cell: f"{percent(cell.false.mean)} ({percent(cell.benjamini_hochberg.mean)})"),
    )
    show("False at q_value ≤ 0.1, pooled", both(lambda cell: percent(cell.false.pooled)))
    show("Rows at q_value ≤ 0.1, over Benjamini-Hochberg's", both(power))
    show(
        "Wrong signs at s_value ≤ 0.1: the larger of the mean and the pooled share",
        both(lambda cell: percent(cell.wrong_sign.mean, cell.wrong_sign.pooled)),
    )


def worst(cells):
    """The least coverage, and the most errors of either kind, as a mean over tables or pooled."""
    errors = [
        share for it in cells for each in (it.false, it.wrong_sign) for share in (each.mean, each.pooled)
    ]
    return f"{percent(min(each.coverage for each in cells))} / {percent(*errors)}"


def growing(prior, tables, seed):
    def row(power):
        return f"{power:g}", *(
            worst([judged(*simulate_growing(each, power, *size, seed), prior=prior) for each in VARIED])
            for size in tables.items()
        )

    header = ["Power of s", *(f"{rows:,} rows" for rows in SIZES)]
    table("Effects that grow with s: the worst coverage at 90% / errors at 10%", header, map(row, (0.5, 1)))


def selected(prior, tables, seed):
    def row(selection, is_given):
        options = SELECTIONS[selection][1] if is_given else {}
        return f"{selection}, {'given' if is_given else 'not given'}", *(
            worst(
                [
                    judged(
                        *simulate_selected(each, selection, rows, count // 3, seed), prior=prior, **options
                    )
                    for each in VARIED
                ]
            )
            for rows, count in tables.items()
        )

    header = ["Rows kept", *(f"{rows:,} rows" for rows in SIZES)]
    rows = (row(each, is_given) for each in SELECTIONS for is_given in (True, False))
    table("Selected rows: the worst coverage at 90% / errors at 10%", header, rows)


def widths(prior, tables, seed):
    def row(truth):
        cell = measure(truth, "equal", 2000, 2 * tables[3000], prior, seed)
        return truth, percent(cell.coverage), f"{cell.width:.2f}"

    table("2,000 rows with s = 1", ["True effects", "Coverage at 90%", "Mean width"], map(row, TRUTHS))


def saved(prior, tables, seed):
    rows = (
        [truth, *(percent(saved_coverage(truth, each, tables[30], prior, seed)) for each in ERRORS)]
        for truth in TRUTHS
    )
    table("New rows at 95%, under a prior saved from 30", ["True effects", *ERRORS], rows)


def families(_, tables, seed):
    def row(family):
        cells = [measure(truth, "unequal", 300, max(2, tables[300] // 10), family, seed) for truth in TRUTHS]
        pooled = [cell.wrong_sign.pooled for cell in cells]
        return f"`{family}`", percent(min(cell.coverage for cell in cells)), percent(*pooled)

    header = ["Family", "Coverage at 90%", "Wrong signs at s_value ≤ 0.1, pooled"]
    table("The worst truth for each family, at 300 rows with unequal s", header, map(row, FAMILIES))


def main():
    studies = {
        "main": main_study,
        "growing": growing,
        "selected": selected,
        "widths": widths,
        "saved": saved,
        "families": families,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(studies)}")
    parser.add_argument("--prior")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on the number of tables")
    arguments = parser.parse_args()
    tables = {rows: max(4, round(count * arguments.effort)) for rows, count in SIZES.items()}
    for name in arguments.studies or studies:
        studies[name](arguments.prior, tables, arguments.seed)


if __name__ == "__main__":
    main()
