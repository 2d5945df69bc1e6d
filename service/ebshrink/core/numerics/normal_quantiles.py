"""Quantiles of many mixtures of normals at once: most of the time of a fit's intervals."""

import numpy as np
from scipy.special import ndtri

from ebshrink.core.numerics.arrays import ROOT_TWO_PI, Array, Indices
from ebshrink.core.numerics.half_line import outer_half
from ebshrink.core.numerics.roots import Equation, solve_increasing

# A normal's density is negligible beyond this many sds, and NumPy is slow where it underflows.
_FAR = 30.0


def equal_tails(weight: Array, mean: Array, sd: Array, level: float, tolerance: float) -> Array:
    """The x with `level` below it, and the one with `level` above: Σₖ weightₖ Φ((meanₖ − x) / sdₖ).

    Members lie along the first axis. `tolerance` is for the logarithm of the tail.

    No member may alone put more than the level above x. That bounds x from below, and closely so where
    x leaves a spike, which is what misleads a start from the moments.
    """
    # Rows that are near one another do without the same members.
    weight = weight * (weight >= tolerance * level)
    used = np.flatnonzero(weight.any(axis=1) | (not weight.size))
    weight, mean, sd = weight[used], mean[used], sd[used]
    # How far above its mean a member leaves the level: with its own weight, and if it had it all. One that is
    # lighter than the level has NaN, which `fmax` passes over.
    weighted, whole = -sd * ndtri(level / weight), np.where(weight > 0, -sd * ndtri(level), np.nan)
    # A lower limit is the upper one of the mirror image.
    sides = -mean, mean
    low = np.hstack(
        [np.fmax(np.fmax.reduce(each + weighted), np.fmin.reduce(each + whole)) for each in sides]
    )
    high = np.hstack([np.fmax.reduce(each + whole) for each in sides])
    weight, mean, precision = np.tile(weight, 2), np.hstack(sides), np.tile(1 / sd, 2)

    def equations(rows: Indices) -> Equation:
        is_all = len(rows) == len(low)
        w, m, p = (it if is_all else it.take(rows, axis=-1) for it in (weight, mean, precision))

        def equation(x: Array) -> tuple[Array, Array]:
            gap = ((x - m) * p).clip(-_FAR, _FAR)
            height = w * np.exp(-0.5 * gap * gap)
            beyond = np.copysign(outer_half(np.abs(gap))[0] * height, gap).sum(axis=0) / ROOT_TWO_PI
            tail = beyond + np.einsum("k...,k...->...", w, np.signbit(gap))
            height *= p
            density, fall = height.sum(axis=0), np.einsum("k...,k...,k...->...", height, gap, p)
            value, slope = np.log(level / tail), density / (ROOT_TWO_PI * tail)
            # With Halley's correction, 1 − f f″ / 2f′², a Newton step is Halley's.
            return value, slope * (1 - 0.5 * value * (1 - fall / (density * slope))).clip(0.5, 2)

        return equation

    # Halley's last step cubes the error.
    found = solve_increasing(equations, low, low, high, tolerance ** (1 / 3) / 2)
    return np.asarray(found.reshape(2, -1) * np.array([[-1.0], [1.0]]))
