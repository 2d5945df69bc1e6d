"""Global maxima of the likelihood: a fine scan of the slab's scale, with the best π at each."""

import os
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

from tests.real_tables import read_columns
from tests.reference.remake.posteriors import columns

SCALES = {"point_laplace": "lambda", "point_normal": "sigma"}
# Of the scan, in the logarithm of the scale.
STEP = 0.05


def log_slab(family, z, s, scale):
    if family == "point_normal":
        return stats.norm.logpdf(z, 0, np.hypot(s, scale))

    def side(z):
        # Two forms of one quantity. Each cancels where the other does not.
        t = s / scale - z / s
        narrow = np.log(special.erfcx(np.abs(t) / np.sqrt(2)) / 2) - (z / s) ** 2 / 2
        return np.where(t > 0, narrow, (s / scale) ** 2 / 2 - z / scale + special.log_ndtr(-t))

    return np.logaddexp(side(z), side(-z)) - np.log(2 * scale)


def best_over_pi(log_null, log_real):
    """The log-likelihood and π. The first is concave in the second."""
    top = np.maximum(log_null, log_real)
    null, real = np.exp(log_null - top), np.exp(log_real - top)

    def slope(pi):
        return np.sum((null - real) / (pi * null + (1 - pi) * real))

    low, high = 1e-14, 1 - 1e-14
    pi = (
        1.0 if slope(high) >= 0 else 0.0 if slope(low) <= 0 else optimize.brentq(slope, low, high, xtol=1e-15)
    )
    return np.sum(top + np.log(pi * null + (1 - pi) * real)), pi


def optimum(family, z, s):
    """The log-likelihood, and the prior. Where the null alone is best, it has no scale."""
    log_null = stats.norm.logpdf(z, 0, s)

    def profile(log_scale):
        return best_over_pi(log_null, log_slab(family, z, s, np.exp(log_scale)))

    grid = np.arange(np.log(s.min() / 1000), np.log(10 * (np.abs(z).max() + s.min())), STEP)
    start = max(grid, key=lambda x: profile(x)[0])
    polished = optimize.minimize_scalar(
        lambda x: -profile(start + x)[0], bounds=(-STEP, STEP), options={"xatol": 1e-10}
    )
    (log_likelihood, pi), scale = profile(start + polished.x), np.exp(start + polished.x)
    value = None if pi == 1 else scale if family == "point_normal" else 1 / scale
    return log_likelihood, {"family": family, "pi": pi, SCALES[family]: value}


def fit_fields(log_likelihood, prior):
    family = prior["family"]
    yield f"{family}/log_likelihood", log_likelihood, 1e-3
    yield f"{family}/pi", prior["pi"], 1e-4 * (0 < prior["pi"] < 1)
    # No test reads the scale.
    yield f"{family}/{SCALES[family]}", prior[SCALES[family]], 1e-4 * (prior[SCALES[family]] or 0)


def hard_fit(case, _):
    z, s = np.broadcast_arrays(np.array(case["z"], float), np.array(case["s"], float))
    for family in SCALES:
        log_likelihood, prior = optimum(family, z, s)
        yield from fit_fields(log_likelihood, prior)
        first = columns(prior, z[0], s[0]) if prior["pi"] < 1 else {"mean": 0, "sd": 0}
        for name in ("mean", "sd"):
            yield f"{family}/first_{name}", float(first[name]), 1e-4 * case[family]["first_sd"]


def usable_rows(case):
    """The z and s of a public table's usable rows, and the number of all its rows."""
    z, s = read_columns(Path(os.environ["EBSHRINK_TEST_DATA"]), case)
    usable = np.isfinite(z) & np.isfinite(s) & (s > 0)
    return z[usable], s[usable], len(z)


def real_fit(case, _):
    z, s, count = usable_rows(case)
    yield "n", count, 0
    yield "n_used", len(z), 0
    for family in SCALES:
        yield from fit_fields(*optimum(family, z, s))
