"""`weights.best_weights_each` for two components, with every problem in a batch solved by the same few steps.

With Bᵢ a row's Bayes factor for the second component and w its weight, the objective is the first's
log-likelihood plus the gain Σᵢ weightᵢ log(1 − w + w Bᵢ). See Johnstone and Silverman (2004), Annals of
Statistics 32.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing

# The largest log Bayes factor whose square is still finite, with room for sums.
LOG_CAP = 300.0
# The steps must start strictly inside (0, 1).
_FIRST_WEIGHT, _START_LIMITS = 0.3, (1e-9, 0.99)
_MOST_STEPS = 200
# Problems that are done are dropped once they are the greater part of more than this many.
_WORTH_PRUNING = 32
# A Bayes factor this near 1 may differ from it by the error of a quadrature alone.
_ROUNDING = 1e-6
# The logits that are scanned. Below the first, 1 − w would have too few digits.
_LOGITS, _LOGIT_STEP = np.linspace(-28, 16, 23, retstep=True)


def best_two_weights(
    log_likelihood: Sequence[Array],
    log_selected: Sequence[Array] | None,
    weight: Array,
    start: Array | None,
    tolerance: float,
) -> tuple[Array, Array]:
    """Each problem's greatest objective, and its w. `start` has a first w for each."""
    base, factor = _base_and_factor(*log_likelihood)
    if log_selected is None:
        first = np.full(len(factor), _FIRST_WEIGHT) if start is None else start.clip(*_START_LIMITS)
        gain, w = best_second_weight(factor, weight, first, tolerance)
    else:
        # Dividing by a row's selection probability is as good as one more row, of negative weight.
        divisor, divisor_factor = _base_and_factor(*log_selected)
        base, factor = base - divisor, np.hstack(np.broadcast_arrays(factor, divisor_factor))
        gain, w = _best_under_signed_weights(factor, np.hstack([weight, -weight]), tolerance)
    return np.vecdot(base, weight) + gain, w


def _base_and_factor(first: Array, second: Array) -> tuple[Array, Array]:
    """The first's log-likelihood and B. What B has beyond the cap moves into the former."""
    base = np.maximum(first, second - LOG_CAP)
    return base, np.exp(np.minimum(second - first, LOG_CAP))


def best_second_weight(factor: Array, weight: Array, w: Array, tolerance: float) -> tuple[Array, Array]:
    """The greatest gain, which is concave, and the w that has it.

    Where w = 0 is best, the gain is a little below 0, by as much as the second component falls short, so that
    a search over θ can still find its way uphill.
    """
    excess = factor - 1
    slope_at_zero, slope_at_one = np.vecdot(excess, weight), np.vecdot(excess / factor, weight)
    is_zero = slope_at_zero <= 0
    is_open = ~(is_zero | (slope_at_one >= 0))
    w = np.where(is_open, w, np.where(is_zero, 0.0, 1.0))
    # Each row adds 1 / (w + pole) to the slope.
    moving, pole, counts, x = np.arange(len(w)), 1 / excess, weight, w
    at_zero, at_one = np.asarray(slope_at_zero), np.asarray(slope_at_one)
    for step in range(_MOST_STEPS):
        if not (left := np.count_nonzero(is_open)):
            break
        if left < len(moving) and (not step or 2 * left < len(moving) > _WORTH_PRUNING):
            moving, pole, x = moving[is_open], pole[is_open], x[is_open]
            at_zero, at_one = at_zero[is_open], at_one[is_open]
            counts = counts[is_open] if len(counts) > 1 else counts
        terms = 1 / (pole + x[:, None])
        slope, curvature = np.vecdot(terms, counts), np.vecdot(terms * terms, counts)
        is_rising = slope > 0
        to_end = np.where(is_rising, 1 - x, -x)
        x = x + _hyperbolic_step(slope, curvature, to_end, np.where(is_rising, at_one, at_zero))
        w[moving], is_open = x, slope * slope > tolerance * curvature
    gain = _gain(factor, weight, w[:, None])
    if is_zero.any():
        gain -= is_zero * np.square(slope_at_zero) / (2 * np.vecdot(np.square(excess) + _ROUNDING**2, weight))
    return gain, w


def _hyperbolic_step(slope: Array, curvature: Array, to_end: Array, slope_at_end: Array) -> Array:
    """Newton's step would pass a pole, so the slope at a distance d is taken as (slope − p d) / (1 + q d).

    Its derivative at 0 is −curvature, so q = (curvature − p) / slope. It meets the true slope at the end of
    (0, 1) that lies ahead, which gives p. Its root, slope / p, is then always short of that end.
    """
    p = slope / to_end + curvature / (1 - slope / slope_at_end)
    return np.asarray(slope / p)


def _best_under_signed_weights(factor: Array, weight: Array, tolerance: float) -> tuple[Array, Array]:
    """The gain need not be concave, so it is scanned, and then its slope in logit w is solved for."""
    weight = np.broadcast_to(weight, factor.shape)
    scanned = np.array([_gain(factor, weight, expit(logit)) for logit in _LOGITS])
    start = _LOGITS[scanned.argmax(axis=0)]

    def equations(chosen: Indices) -> Equation:
        def falling_slope(logit: Array) -> tuple[Array, Array]:
            odds = np.exp(logit)[:, None] * factor[chosen]
            in_second, w, count = odds / (1 + odds), expit(logit), weight[chosen].sum(axis=1)
            slope = np.vecdot(in_second, weight[chosen]) - count * w
            return -slope, count * w * (1 - w) - np.vecdot(in_second * (1 - in_second), weight[chosen])

        return falling_slope

    inside = (start > _LOGITS[0]) & (start < _LOGITS[-1])
    logit = solve_increasing(
        equations, np.where(inside, start, np.nan), start - _LOGIT_STEP, start + _LOGIT_STEP, tolerance
    )
    # A null that could never be selected has no effect on the sum, and then it gets no weight.
    choices = np.array([np.ones(len(factor)), expit(np.where(inside, logit, start)), np.zeros(len(factor))])
    gains = np.nan_to_num([_gain(factor, weight, w[:, None]) for w in choices], nan=-np.inf)
    best = (gains >= gains.max(axis=0) - tolerance).argmax(axis=0), np.arange(len(factor))
    return gains[best], choices[best]


def _gain(factor: Array, weight: Array, w: Floats) -> Array:
    return np.asarray(np.vecdot(np.log(w * factor + (1 - w)), weight))
