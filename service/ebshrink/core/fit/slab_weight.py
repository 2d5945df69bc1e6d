"""The slab weight w that maximises Σ weight · log(1 − w + w · factor), for each row of a table of factors."""

import numpy as np
from scipy.special import expit

from ebshrink.core.numerics.arrays import TINY, Array, Floats, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing

_MOST_STEPS, _WORTH_PRUNING = 200, 32
# The logits that are scanned. Below the first, π = 1 − w would have too few digits.
_LOGITS, _LOGIT_STEP = np.linspace(-28, 16, 23, retstep=True)


def best_slab_weight(factor: Array, weight: Array, w: Array, tolerance: float) -> tuple[Array, Array]:
    """The greatest gain on the null, and the slab weight that has it, from a start `w`. The sum is concave.

    Where the null alone is best, the gain is a little below 0, by as much as the slab falls short, so
    that a search over slabs can still find its way uphill.
    """
    pole, slope_at_zero, slope_at_one, curvature_at_zero = _at_ends(factor, weight)
    is_zero = slope_at_zero <= 0
    is_inside = ~(is_zero | (slope_at_one >= 0))
    w = np.where(is_inside, w, ~is_zero)
    # Only the rows that are still moving are worked on.
    moving, is_far, counts, x, ends = np.arange(len(w)), is_inside, weight, w, [slope_at_one, slope_at_zero]
    for step in range(_MOST_STEPS):
        if not (left := np.count_nonzero(is_far)):
            break
        if left < len(moving) and (not step or 2 * left < len(moving) > _WORTH_PRUNING):
            moving, pole, x, ends = moving[is_far], pole[is_far], x[is_far], [each[is_far] for each in ends]
            counts = counts[is_far] if len(counts) > 1 else counts
        slope, curvature = _slope_and_curvature(pole, counts, x[:, None])
        # To the root of the hyperbola with this slope and curvature, and the true slope at the end ahead.
        is_rising = slope > 0
        x = x + slope / (curvature / (1 - slope / np.where(is_rising, *ends)) + slope / (is_rising - x))
        w[moving], is_far = x, slope * slope > tolerance * curvature
    (gain,) = _gain(factor, weight, w[:, None])
    if np.count_nonzero(is_zero):
        gain -= np.where(is_zero, 0.5 * np.square(slope_at_zero) / (curvature_at_zero + TINY), 0.0)
    return gain, w


def _at_ends(factor: Array, weight: Array) -> tuple[Array, Array, Array, Array]:
    """Minus the w at which each term is singular, the slopes at 0 and at 1, and the curvature at 0."""
    excess = factor - 1
    return (
        1 / excess,
        np.vecdot(excess, weight),
        np.vecdot(excess / factor, weight),
        np.vecdot(np.square(excess), weight),
    )


def _slope_and_curvature(pole: Array, weight: Array, w: Array) -> tuple[Array, Array]:
    terms = 1 / (pole + w)
    return np.vecdot(terms, weight), np.vecdot(np.square(terms), weight)


def best_signed_slab_weight(factor: Array, weight: Array, tolerance: float) -> tuple[Array, Array]:
    """For hits, where some weights are negative. The sum need not be concave, so it is scanned."""
    weight = np.broadcast_to(weight, factor.shape)
    scanned = np.array([_gain(factor, weight, expit(logit))[0] for logit in _LOGITS])
    start = _LOGITS[scanned.argmax(axis=0)]

    def equations(chosen: Indices) -> Equation:
        def falling_slope(logit: Array) -> tuple[Array, Array]:
            odds = np.exp(logit)[:, None] * factor[chosen]
            in_slab, w, count = odds / (1 + odds), expit(logit), weight[chosen].sum(axis=1)
            slope = np.vecdot(in_slab, weight[chosen]) - count * w
            return -slope, count * w * (1 - w) - np.vecdot(in_slab * (1 - in_slab), weight[chosen])

        return falling_slope

    inside = (start > _LOGITS[0]) & (start < _LOGITS[-1])
    logit = solve_increasing(
        equations, np.where(inside, start, np.nan), start - _LOGIT_STEP, start + _LOGIT_STEP, tolerance
    )
    # A null that could never pass the edge has no effect on the sum, and then it gets no weight.
    choices = np.array([np.ones(len(factor)), expit(np.where(inside, logit, start)), np.zeros(len(factor))])
    gains = np.nan_to_num([_gain(factor, weight, w[:, None])[0] for w in choices], nan=-np.inf)
    best = (gains >= gains.max(axis=0) - tolerance).argmax(axis=0), np.arange(len(factor))
    return gains[best], choices[best]


def _gain(factor: Array, weight: Array, w: Floats) -> tuple[Array]:
    return (np.vecdot(np.log(w * factor + (1 - w)), weight),)
