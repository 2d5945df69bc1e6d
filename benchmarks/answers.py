"""This version's answers beside another's, over a wide matrix of requests.

    python -m benchmarks.answers FOLDER [--only TEXT] [--keep FILE]

FOLDER holds the other version's package, as `service` does here. Each request is fitted by both versions,
and the other's prior is then sent back to both. `--keep` saves the other's answers, or reads them if they
are there.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

COLUMNS = ["mean", "sd", "lfsr", "lower", "upper", "s_value", "q_value"]
COUNT_COLUMNS = ["mean", "sd", "lower", "upper", "s_value"]
# What docs/method.md promises of a fit, and of a column.
LIKELIHOOD_TOLERANCE, COLUMN_TOLERANCE = 1e-3, 1e-6
EFFECTS = {
    "noise": lambda rng, n: np.zeros(n),
    "weak": lambda rng, n: rng.normal(0, 0.4, n),
    "sparse": lambda rng, n: rng.laplace(0, 2, n) * (rng.random(n) < 0.2),
    "heavy": lambda rng, n: 0.5 * rng.standard_t(1.5, n),
    "clusters": lambda rng, n: rng.choice([0, 3.0, -8], n),
    "levels": lambda rng, n: 20 + rng.gamma(3, 1, n),
}
SLABS = ["laplace", "normal", "student_t", "horseshoe", "horseshoe_plus", "normal_gamma", "exponential"]
GRIDS = ["normal_scale_mixture", "unimodal", "unimodal_symmetric", "unimodal_nonnegative"]
NULL = {"family": "point_mass"}
PRIORS = [
    *SLABS,
    *(f"point_{name}" for name in SLABS),
    *GRIDS,
    "generalized_binary",
    "npmle",
    "deconvolver",
    "auto",
    {"family": "point_laplace", "pi": 0.9},
    {"family": "point_laplace", "lambda": 0.5},
    {"family": "point_normal", "null_weight": 10},
    {"family": "normal_scale_mixture", "pi": 0.5},
    {"family": "npmle", "null_weight": 10},
    {"family": "mixture", "components": [NULL, {"family": "laplace"}, {"family": "normal", "sigma": 1}]},
    {"family": "mixture", "components": [NULL, {"family": "normal", "mode": "estimate"}]},
    {"family": "mixture", "components": [{"family": "normal", "mode": "estimate"}] * 3},
]
CENTRED = [
    *["point_mass", "normal", "point_normal", "point_laplace", "point_exponential", "point_student_t"],
    *["generalized_binary", "normal_scale_mixture", "unimodal", "auto"],
    {"family": "mixture", "components": [NULL, {"family": "laplace"}]},
]
SOME = [None, "point_normal", "point_student_t", "normal_scale_mixture", "unimodal", "npmle", "auto"]


def estimates(effects, n, spread=0.5, df=None, edge=0.0):
    rng = np.random.default_rng([n, *effects.encode()])
    drawn = 400 * n if edge else n
    s = np.exp(rng.normal(0, spread, drawn))
    z = rng.normal(EFFECTS[effects](rng, drawn), s)
    s = s * np.sqrt(rng.chisquare(df, drawn) / df) if df else s
    kept = np.flatnonzero(np.abs(z) > edge * s)[:n]
    return {"z": z[kept], "s": s[kept]} | ({"df": df} if df else {})


def counts(spread, n, field):
    rng = np.random.default_rng([n, int(10 * spread), *field.encode()])
    size, rate = np.ceil(rng.lognormal(4, 1, n)), np.minimum(0.05 * rng.lognormal(0, spread, n), 1)
    events = rng.binomial(size.astype(int), rate) if field == "trials" else rng.poisson(size * rate)
    return {"events": events, field: size}


def with_covariates(n):
    rng = np.random.default_rng(n)
    x, label, s = rng.normal(size=n), rng.integers(0, 12, n), rng.lognormal(0, 0.4, n)
    effect = rng.laplace(0, np.exp(0.5 * x + 0.1 * label)) * (rng.random(n) < 1 / (2 + np.exp(-x)))
    covariates = {"x": x, "label": label.astype(str), "useless": rng.random(n)}
    return {"z": rng.normal(effect, s), "s": s, "covariates": covariates}


def requests():
    """A name, a function's name, its rows and its other keywords."""
    for effects, n in product(EFFECTS, (3, 10, 30, 300, 3000, 100_000)):
        for spread in (0, 0.5, 3):
            yield f"{effects} {n}, spread {spread}", "estimate", estimates(effects, n, spread), {}
    for effects, n in product(EFFECTS, (12, 300, 8000)):
        name, rows = f"{effects} {n}", estimates(effects, n)
        for prior, is_plain in product(PRIORS, (False, True)):
            yield name, "estimate", rows, {"prior": prior, "plain_maximum": is_plain}
        for prior in CENTRED:
            yield name, "estimate", rows, {"prior": prior, "mode": "estimate", "plain_maximum": True}
        yield name, "estimate", rows, {"mode": "estimate"}
        yield name, "estimate", rows, {"inflation": "estimate"}
    for effects, n, prior in product(("weak", "sparse", "heavy"), (35, 2000), SOME):
        yield f"{effects} {n}, df", "estimate", estimates(effects, n, df=5), {"prior": prior}
        for edge in (1.96, 3.29)[: 1 + (effects != "weak")]:
            yield (
                f"{effects} {n}, hits",
                "estimate",
                estimates(effects, n, edge=edge),
                {
                    "prior": prior,
                    "selected_above": edge,
                },
            )
    for spread, n, field in product((0, 0.2, 1.5), (4, 40, 400, 20_000), ("trials", "exposure")):
        family = "beta" if field == "trials" else "gamma"
        for prior, is_plain in product((family, f"{family}_mixture", "auto"), (False, True)):
            options = {"prior": prior, "plain_maximum": is_plain}
            yield f"{field} {n}, spread {spread}", "estimate_counts", counts(spread, n, field), options
    for n, prior in product((400, 5000, 40_000), (None, "point_normal", "normal_scale_mixture", "auto")):
        yield f"covariates {n}", "estimate", with_covariates(n), {"prior": prior}


def answer(function, rows, options):
    import ebshrink

    outputs = COUNT_COLUMNS if function == "estimate_counts" else COLUMNS
    start = time.perf_counter()
    try:
        result = getattr(ebshrink, function)(**rows, **options, outputs=outputs)
    except ebshrink.InputError as error:
        return {"error": str(error)}
    return {
        "prior": json.loads(json.dumps(result.prior.to_dict())),
        "log_likelihood": result.fit.log_likelihood,
        "converged": result.fit.converged,
        "warnings": sorted(each.code for each in result.warnings),
        "columns": {name: column[:400] for name, column in result.posterior.items()},
        "seconds": time.perf_counter() - start,
    }


def chosen(only):
    for name, function, rows, options in requests():
        if only in (label := f"{name} {json.dumps(options)}"):
            yield label, function, rows, options


def record(only, path):
    """In whichever version is on the path."""
    answers = {}
    for label, function, rows, options in chosen(only):
        answers[label] = fitted = answer(function, rows, options)
        if "prior" in fitted:
            fitted["saved"] = answer(function, rows, {"prior": fitted["prior"]})
    path.write_bytes(pickle.dumps(answers))


def largest_gaps(ours, theirs):
    """By column: in quarters of the other's mean interval for estimates, and as it is for probabilities."""
    sd = np.mean(theirs["columns"]["upper"] - theirs["columns"]["lower"]) / 4 or 1.0
    return {
        name: np.abs(np.nan_to_num(column - theirs["columns"][name])).max()
        / (sd if name in ("mean", "sd", "lower", "upper") else 1)
        for name, column in ours["columns"].items()
    }


def differences(ours, theirs, saved):
    if "error" in ours or "error" in theirs:
        return [] if ours == theirs else [f"error {ours.get('error')}, was {theirs.get('error')}"]
    found = [
        f"{name} {ours[name]}, was {theirs[name]}"
        for name in ("converged", "warnings")
        if ours[name] != theirs[name]
    ]
    if ours["prior"]["family"] != theirs["prior"]["family"]:
        found.append(f"family {ours['prior']['family']}, was {theirs['prior']['family']}")
    if abs(gain := ours["log_likelihood"] - theirs["log_likelihood"]) > LIKELIHOOD_TOLERANCE:
        found.append(f"log-likelihood {gain:+.4f}")
    found += [f"{name} moved {gap:.2f}" for name, gap in largest_gaps(ours, theirs).items() if gap > 0.1]
    if "error" in saved or "error" in theirs["saved"]:
        return found + [f"SAVED PRIOR: {saved.get('error')}"] * (saved != theirs["saved"])
    gaps = largest_gaps(saved, theirs["saved"]).items()
    return found + [f"SAVED PRIOR: {name} moved {gap:.1g}" for name, gap in gaps if gap > COLUMN_TOLERANCE]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="the requests whose label holds this")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return record(arguments.only, arguments.keep)
    with tempfile.TemporaryDirectory() as scratch:
        path = arguments.keep or Path(scratch, "answers")
        if not path.exists():
            command = [
                sys.executable,
                "-P",
                __file__,
                ".",
                "--child",
                "--only",
                arguments.only,
                "--keep",
                path,
            ]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(arguments.folder)}, check=True)
        recorded = pickle.loads(path.read_bytes())
    count = same = 0
    for label, function, rows, options in chosen(arguments.only):
        theirs = recorded[label]
        saved = answer(function, rows, {"prior": theirs["prior"]}) if "prior" in theirs else {}
        found = differences(answer(function, rows, options), theirs, saved)
        count, same = count + 1, same + (not found)
        if found:
            print(f"{label}: {'; '.join(found)}", flush=True)
    print(f"{same:,} of {count:,} answers agree.")
    return None


if __name__ == "__main__":
    main()
