"""Posteriors and penalties under fixed priors: closed forms in 120 digits, and quadrature."""

from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import special, stats

from tests.oracle import DirectPosterior

mp.mp.dps = 120
# Nodes of the trapezoid rule in y = log(variance / scale²). None is at 0.
STEP = 0.02
NODES = np.arange(-600, 120, STEP) + STEP / 3


class Slab(NamedTuple):
    """The marginal density of z under the slab alone, and the posterior's moments and signs."""

    marginal: mp.mpf
    mean: mp.mpf
    variance: mp.mpf
    positive: mp.mpf
    negative: mp.mpf


def normal(prior, z, s):
    kept = mp.mpf(prior["sigma"]) ** 2 / (mp.mpf(prior["sigma"]) ** 2 + s**2)
    t = z / s * mp.sqrt(kept)
    return Slab(mp.npdf(z, 0, mp.hypot(s, prior["sigma"])), kept * z, kept * s**2, mp.ncdf(t), mp.ncdf(-t))


def laplace(prior, z, s):
    """On each side of 0, the posterior is a truncated normal."""
    rate = mp.mpf(prior["lambda"])

    def side(z):
        t = z / s - rate * s
        mass, ratio = rate / 2 * mp.exp((rate * s) ** 2 / 2 - rate * z) * mp.ncdf(t), mp.npdf(t) / mp.ncdf(t)
        return mp.matrix([1, s * (t + ratio), s**2 * (1 + t * t + t * ratio)]) * mass

    above, below = side(z), side(-z)
    total = above[0] + below[0]
    mean = (above[1] - below[1]) / total
    return Slab(total, mean, (above[2] + below[2]) / total - mean**2, above[0] / total, below[0] / total)


def log_density_of_nodes(prior, y=NODES):
    match prior["family"].removeprefix("point_"):
        case "student_t":  # ν / χ²(ν)
            return stats.loggamma.logpdf(np.log(prior["nu"] / 2) - y, prior["nu"] / 2)
        case "normal_gamma":  # twice a gamma
            return stats.loggamma.logpdf(y - np.log(2), prior["shape"])
        case "horseshoe":  # C², with C half-Cauchy
            return -np.log(2 * np.pi * np.cosh(y / 2))
        case "horseshoe_plus":  # (C₁ C₂)²
            return np.log(y / 2 / np.sinh(y / 2) / np.pi**2)


def scale_mixture(prior, z, s):
    z, s, variance = float(z), float(s), prior["scale"] ** 2 * np.exp(NODES)
    logs = log_density_of_nodes(prior) + stats.norm.logpdf(z, 0, np.sqrt(variance + s**2))
    weights, kept = special.softmax(logs), variance / (variance + s**2)
    mean, t = weights @ kept * z, z / s * np.sqrt(kept)
    spread = weights @ (kept * s**2 + (kept * z - mean) ** 2)
    signs = weights @ special.ndtr(t), weights @ special.ndtr(-t)
    return Slab(STEP * mp.exp(special.logsumexp(logs)), *map(mp.mpf, (mean, spread, *signs)))


def columns(prior, z, s):
    z, s, pi = mp.mpf(z), mp.mpf(s), mp.mpf(prior.get("pi", 0))
    formula = {"normal": normal, "laplace": laplace}.get(
        prior["family"].removeprefix("point_"), scale_mixture
    )
    slab = formula(prior, z, s)
    marginal = pi * mp.npdf(z, 0, s) + (1 - pi) * slab.marginal
    null, real = pi * mp.npdf(z, 0, s) / marginal, (1 - pi) * slab.marginal / marginal
    return {
        "log_marginal": mp.log(marginal),
        "mean": real * slab.mean,
        "sd": mp.sqrt(real * (slab.variance + null * slab.mean**2)),
        "null_probability": null,
        "lfsr": null + real * min(slab.positive, slab.negative),
        "sparse_estimate": slab.mean if null < 0.5 else 0,
    }


def first_where(holds, unit):
    """The least z ≥ 0 at which a monotone condition holds, by bisection."""
    if holds(0):
        return 0
    low, high = 0, mp.mpf(unit)
    while not holds(high):
        low, high = high, 2 * high
    for _ in range(55):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def with_allowances(rows, case, relative, least_probability=0.0):
    for name in rows[0]:
        floor = {"mean": case["sd"], "sparse_estimate": case["sd"], "log_marginal": 1}.get(name, 0)
        allowed = relative * np.maximum(np.abs(case[name]), floor)
        if name in ("null_probability", "lfsr"):
            allowed = np.maximum(allowed, least_probability)
        yield name, [float(each[name]) for each in rows], allowed


def normal_noise(case, _):
    prior, s = case["prior"], case["s"]
    rows = [columns(prior, z, s) for z in case["z"]]
    is_closed_form = prior["family"].removeprefix("point_") in ("normal", "laplace")
    yield from with_allowances(rows, case, *((1e-8, 1e-308) if is_closed_form else (1e-6, 1e-12)))
    cutoff = first_where(lambda z: columns(prior, z, s)["null_probability"] < 0.5, s)
    yield "z_star", float(cutoff), 1e-6 * case["z_star"]


def t_noise(case, _):
    """By direct integration over μ."""
    prior, s, df = case["prior"], case["s"], case["df"]
    slab = stats.laplace(0, 1 / prior["lambda"]) if "lambda" in prior else stats.norm(0, prior["sigma"])

    def row(z):
        pi = prior["pi"]
        posterior = DirectPosterior(z, s, lambda x: (1 - pi) * slab.pdf(x), [(0.0, pi)], df=df)
        mean = posterior.expect(lambda x: x) if z else 0.0
        return {
            # The likelihood there is 1 at its peak.
            "log_marginal": np.log(posterior.total * stats.t.pdf(0, df) / s),
            "mean": mean,
            "sd": np.sqrt(posterior.expect(lambda x: (x - mean) ** 2)),
            "null_probability": posterior.atoms[0][1] / posterior.total,
            "lfsr": posterior.expect(lambda x: x <= 0 if z > 0 else x >= 0),
        }

    yield from with_allowances([row(z) for z in case["z"]], case, 1e-6)


def penalties(case, _):
    """By Tweedie's formula, the posterior mean u(z) minimises (z − u)² / (2s²) + φ(u) if

        φ(u(z)) = log m(0) − log m(z) − (z − u(z))² / (2s²),

    where m is the marginal density. The sparse estimate has the slab's φ, and a step at 0 that makes the two
    minima equal where the null has a probability of 1/2. That step is the null's log odds at z = 0.
    """
    prior, s = case["prior"], case["s"]

    def phi(prior, u):
        z = first_where(lambda z: columns(prior, z, s)["mean"] >= u, s)
        drop = columns(prior, 0, s)["log_marginal"] - columns(prior, z, s)["log_marginal"]
        return drop - ((z - u) / s) ** 2 / 2

    null = columns(prior, 0, s)["null_probability"]
    step = max(0, mp.log(null / (1 - null)))
    for name, under, jump in [("posterior_mean", prior, 0), ("sparse", prior | {"pi": 0}, step)]:
        values = [float(phi(under, abs(u)) + jump) if u else 0.0 for u in case["u"]]
        yield name, values, 1e-7 * np.maximum(case[name], 1)
