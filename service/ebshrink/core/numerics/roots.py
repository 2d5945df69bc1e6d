"""Many increasing equations solved at once. SciPy's elementwise solvers take no derivative, and
cost a millisecond a call."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ebshrink.core.numerics.arrays import Array, Floats, Indices, take

Equation: TypeAlias = Callable[[Array], tuple[Array, Array]]
# The probability beyond x, and the density at x.
Tail: TypeAlias = Callable[[Array], tuple[Array, Floats]]

_MOST_STEPS = 300
# With more rows than this, those that are done are dropped once they are the greater part.
_WORTH_PRUNING = 512
# Towards an infinite end, the bracket grows by this factor.
_LEAP = 16
# Newton's last step squares this error in the log of a tail.
_TAIL_TOLERANCE = 1e-6


def solve_increasing(
    equations: Callable[[Indices], Equation], start: Array, low: Floats, high: Floats, tolerance: Floats
) -> Array:
    """Roots by Newton's method, with bisection to keep it inside (low, high). A NaN start is skipped.

    `equations(rows)` gives the function that returns those rows' values and slopes. A row is done
    after the step taken from a value within `tolerance`. `high` may be infinite where `low` is 0.
    """
    roots = start.copy()
    rows = np.flatnonzero(start == start)
    if not len(rows):
        return roots
    x, low, high, tolerance = take((start, low, high, tolerance), rows)
    equation = equations(rows)
    done = np.zeros(len(rows), bool)
    last_size: Floats = np.inf
    for _ in range(_MOST_STEPS):
        value, slope = equation(x)
        size = np.abs(value)
        past = value > 0
        low, high = np.where(past, low, x), np.where(past, x, high)
        newton = x - value / slope
        close = size <= tolerance
        trusted = (newton >= low) & (newton <= high) & (close | (size < 0.5 * last_size))
        if not trusted.all():
            middle = np.where(close, x, _middle(low, high))
            close |= ~trusted & ~((middle > low) & (middle < high))
            newton = np.where(trusted, newton, middle)
        x = np.where(done, x, newton)
        done |= close
        last_size = size
        left = len(rows) - np.count_nonzero(done)
        if not left:
            break
        if 2 * left < len(rows) > _WORTH_PRUNING:
            roots[rows] = x
            state = (rows, x, low, high, last_size, done, tolerance)
            rows, x, low, high, last_size, done, tolerance = take(state, np.flatnonzero(~done))
            equation = equations(rows)
    roots[rows] = x
    return roots


def invert_tail(
    tails: Callable[[Indices], Tail], level: Array, side: Floats, start: Array, low: Floats, high: Floats
) -> Array:
    """The x in (low, high) whose tail T(x) is `level`: the upper tail for a `side` of +1, the lower for −1.

    It solves side · log(level / T(x)) = 0, whose slope is density / T. A tail's logarithm is much straighter
    than the tail, and keeps its digits however small the level. `tails(rows)` gives those rows' function.
    A NaN start is skipped.
    """

    def equations(rows: Indices) -> Equation:
        tail_and_density, (wanted, towards) = tails(rows), take((level, side), rows)

        def equation(x: Array) -> tuple[Array, Array]:
            tail, density = tail_and_density(x)
            return towards * np.log(wanted / tail), density / tail

        return equation

    return solve_increasing(equations, start, low, high, _TAIL_TOLERANCE)


def _middle(low: Array, high: Array) -> Array:
    """Halfway, on a log scale where the ends share a sign, as roots range over many orders."""
    geometric = np.copysign(np.sqrt(np.abs(low)) * np.sqrt(np.abs(high)), low)
    middle = np.where((low > 0) | (high < 0), geometric, 0.5 * (low + high))
    return np.where(np.isinf(high), _LEAP * low, middle)
