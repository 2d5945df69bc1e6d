"""The cutoff under noise that is not normal: where the slab first becomes as likely as the null."""

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.tiles import tabulate
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.priors.model import Model, Shrinkage

# The least and greatest strides in log t, for log odds that rise at this rate. Past _FAR they lengthen.
_STRIDES, _STEEPEST, _FAR, _FURTHEST = (0.03, 0.7), 4.0, 30.0, 1e12
# The exponentials of plus and minus this are infinity and 0.
_LOG_BEYOND = 750.0
# Few of a block's rows walk far, so it can be larger than usual.
_LARGER_BLOCKS = 4
_SECANT_TOLERANCE, _TILE_TOLERANCE = 1e-6, 1e-7


def first_crossings(model: Model, rows: Rows) -> Array:
    """z*/s under any noise. With heavy tails the Bayes factor may fall again, or never reach even odds."""

    def log_odds(chosen: Indices, t: Array) -> Array:
        some = rows[chosen]
        return Shrinkage(model.take(chosen), some.at(t * some.s, some.s)).log_odds

    # Walk outwards, in steps that shorten as the odds near even, so as not to pass over a crossing.
    t, before = np.zeros(len(rows)), np.zeros(len(rows))
    value, value_before = log_odds(np.arange(len(rows)), t), np.zeros(len(rows))
    while len(walking := np.flatnonzero((value < 0) & (value > -np.inf) & (t < _FURTHEST))):
        before[walking], value_before[walking] = t[walking], value[walking]
        stride = (
            np.clip(-value[walking] / _STEEPEST, *_STRIDES) + np.log(np.maximum(t[walking] / _FAR, 1)) / 2
        )
        t[walking] = np.maximum(t[walking] * np.exp(stride), 1.0)
        value[walking] = log_odds(walking, t[walking])
    low, high, is_crossed = np.square(before), np.square(t), (value >= 0) & (t > 0)
    start = np.where(is_crossed, low + (high - low) * value_before / (value_before - value), np.nan)
    last_square, last_value = high.copy(), value.copy()

    def equations(chosen: Indices) -> Equation:
        def secant(square: Array) -> tuple[Array, Array]:
            found = log_odds(chosen, np.sqrt(square))
            slope = (found - last_value[chosen]) / (square - last_square[chosen])
            last_square[chosen], last_value[chosen] = square, found
            return found, slope

        return secant

    squares = solve_increasing(equations, start, low, high, _SECANT_TOLERANCE * np.minimum(-value_before, 1))
    return np.where(is_crossed, np.sqrt(squares), np.where(value < 0, np.inf, 0.0))


def tabulated_crossings(model: Model, rows: Rows) -> Array:
    def logs(some: Rows) -> Array:
        return np.log(first_crossings(model, some)).clip(-_LOG_BEYOND, _LOG_BEYOND)[None]

    centred = rows.at(np.zeros(len(rows)), rows.s)
    cost = model.slab.cost_on(rows) / _LARGER_BLOCKS
    (log_t,) = tabulate(logs, centred, symmetric=False, tolerance=_TILE_TOLERANCE, cost=cost)
    return np.asarray(np.exp(log_t))
