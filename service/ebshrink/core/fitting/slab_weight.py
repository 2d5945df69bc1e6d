"""The slab weight w that maximises Σ weight · log(1 − w + w · factor), for each row of a table of factors."""

import numpy as np
from scipy.special import expit

from ebshrink.core.arrays import TINY, Array, Indices
from ebshrink.core.roots import Equation, solve_increasing

_MOST_STEPS, _WORTH_PRUNING = 200, 32
# The logits that are scanned. Below the first, π = 1 − w would have too few digits.
_LOGITS, _LOGIT_STEP = np.linspace(-28, 16, 23, retstep=True)


def best_slab_weight(factor: Array, weight: Array, w: Array, tolerance: float) -> tuple[Array, Array]:
    """The greatest gain on the null, and the slab weight that has it, from a start `w`. The sum is concave.

    Where the null alone is best, the gain is a little below 0, by as much as the slab falls short, so
    that a search over slabs can still find its way uphill.
    """
    excess = factor - 1
    slope_at_zero = np.vecdot(excess, weight)
    is_zero = slope_at_zero <= 0
    is_one = (np.vecdot(excess / factor, weight) >= 0) & ~is_zero
    w = np.where(is_zero | is_one, is_one, w)
    # Only the rows that are still moving are worked on.
    moving = np.flatnonzero(~(is_zero | is_one))
    pole, counts, x = np.reciprocal(excess[moving]), weight[moving] if len(weight) > 1 else weight, w[moving]
    for _ in range(_MOST_STEPS if len(moving) else 0):
        terms = np.reciprocal(pole + x[:, None])
        slope = np.vecdot(terms, counts)
        curvature = np.vecdot(np.square(terms, out=terms), counts)
        # Newton's method on slope × distance to the end ahead, which is concave: it cannot overshoot.
        w[moving] = x = x + slope / (curvature + slope / ((slope > 0) - x))
        is_far = slope * slope > tolerance * curvature
        if not (left := np.count_nonzero(is_far)):
            break
        if 2 * left < len(moving) > _WORTH_PRUNING:
            moving, pole, x = moving[is_far], pole[is_far], x[is_far]
            counts = counts[is_far] if len(counts) > 1 else counts
    gain = _gain(factor, weight, w)
    if is_zero.any():
        shortfall = 0.5 * np.square(slope_at_zero) / (np.vecdot(np.square(excess), weight) + TINY)
        gain -= np.where(is_zero, shortfall, 0.0)
    return gain, w


def best_signed_slab_weight(factor: Array, weight: Array, tolerance: float) -> tuple[Array, Array]:
    """For hits, where some weights are negative. The sum need not be concave, so it is scanned."""
    weight = np.broadcast_to(weight, factor.shape)
    scanned = np.array([_gain(factor, weight, expit(np.full(len(factor), logit))) for logit in _LOGITS])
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
    gains = np.nan_to_num([_gain(factor, weight, w) for w in choices], nan=-np.inf)
    best = (gains >= gains.max(axis=0) - tolerance).argmax(axis=0), np.arange(len(factor))
    return gains[best], choices[best]


def _gain(factor: Array, weight: Array, w: Array) -> Array:
    mixed = w[:, None] * factor
    mixed += 1 - w[:, None]
    return np.asarray(np.vecdot(np.log(mixed, out=mixed), weight))
