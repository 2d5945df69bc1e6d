"""Simulated rows that strain a plot or a sentence in different ways."""

import numpy as np

from ebshrink.report.fit_view import view_of


def view(result):
    return view_of(result.findings()[0])


def sparse(count=2000, seed=0, spread=0.4):
    rng = np.random.default_rng(seed)
    s = np.exp(rng.normal(0, spread, count))
    effects = rng.laplace(0, 3, count) * (rng.random(count) < 0.2)
    return effects + s * rng.normal(size=count), s


def awkward():
    """Each case's z, s and prior, by name."""
    z, s = sparse(600)
    noise = np.random.default_rng(3).normal(size=600)
    schools = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    two_points = [
        {"family": "point_mass", "mode": 4},
        {"family": "point_mass"},
        {"family": "normal", "sigma": 3},
    ]
    return {
        "all_null": (0.97 * noise / noise.std(), 1, "point_laplace"),
        "collapsed": (*schools, {"family": "normal", "mode": "estimate"}),
        "outlier": ([*z, 1e9], [*s, 1], "point_laplace"),
        "wide_s": (*sparse(600, spread=3), "point_normal"),
        "gaps": ([None, 2.5, 0, 1, *z], [1, 0, 0, np.inf, *s], "point_laplace"),
        "far_mode": (z / 1000 + 5000, s / 1000, {"family": "point_laplace", "mode": "estimate"}),
        "off_centre": (z + 500, s, "point_laplace"),
        "tiny_units": (z * 1e-30, s * 1e-30, "horseshoe"),
        "huge_units": (z * 5e58, s * 5e58, "point_normal"),
        "needle": (z + 1e6, s, {"family": "laplace", "lambda": 1e30, "mode": 1e6}),
        "precise": (z, 1e-4, "npmle"),
        "one_sided": (np.abs(z) + noise, 1, "exponential"),
        "mixture": (z, s, {"family": "mixture", "components": two_points}),
        "one_row": ([3.0], 1, "point_laplace"),
        "equal_rows": ([2.0] * 40, 1, "point_laplace"),
        "flat": (z, s, "flat"),
    }
