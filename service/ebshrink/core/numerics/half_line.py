"""A standard normal X, given X > start.

Everything follows from the tail c(x) = 2/(x + 3/(x + …)) of Laplace's continued fraction (Abramowitz and
Stegun 26.2.14): the mean excess is m = 1/(x + c), the Mills ratio 1/(x + m), and the variance m(c − m).
None of these cancels for large x, and a table of c is several times faster than `erfcx`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, ndtri

from ebshrink.core.numerics.arrays import ROOT_TWO_PI, WIDEST, Array, Floats, flushed_exp

_CELLS, _KNEE = 4096, 3.0
# From this x on, so many terms of the fraction give every digit.
_CONVERGED_FROM, _TERMS = 2.0, 160
# Past this start the normal tail may underflow. The law is nearly exponential, and Newton does the rest.
_FAR_START, _NEWTON_STEPS = 20.0, 4


def _quadratics() -> tuple[Array, Array, Array]:
    """For each cell of y = cells · knee/(x + knee), the quadratic in y that gives c(x)/y to 1e-13."""
    y = np.arange(_CELLS) + 0.5 + np.array([[-1], [0], [1]]) * np.sqrt(3) / 4
    x, exact = _CELLS * _KNEE / y - _KNEE, np.zeros_like(y)
    for term in range(_TERMS, 1, -1):
        exact = term / (x + exact)
    near = x[x < _CONVERGED_FROM]
    exact[x < _CONVERGED_FROM] = 1 / (2 / ROOT_TWO_PI / erfcx(near / np.sqrt(2)) - near) - near
    left, centre, right = exact / y
    slope, square = (right - left) * 2 / np.sqrt(3), (left - 2 * centre + right) * 8 / 3
    return square, slope - 2 * square * y[1], centre - slope * y[1] + square * y[1] ** 2


_SQUARE, _LINEAR, _CONSTANT = _quadratics()


def outer_half(start: Array) -> tuple[Array, Array, Array]:
    """For start ≥ 0: the Mills ratio, the mean excess E[X] − start, and c(start)."""
    y = np.divide(_CELLS * _KNEE, start + _KNEE)
    cell = y.astype(np.intp)
    # Horner's rule, in place: these are the hottest lines of all.
    fraction = _SQUARE.take(cell, mode="clip")
    fraction *= y
    fraction += _LINEAR.take(cell, mode="clip")
    fraction *= y
    fraction += _CONSTANT.take(cell, mode="clip")
    fraction *= y
    excess = 1.0 / (start + fraction)
    return 1.0 / (start + excess), excess, fraction


def outer_tail(x: Array) -> Array:
    """P(X > x) for x ≥ 0."""
    return outer_half(x)[0] * flushed_exp(-0.5 * x * x) * (1 / ROOT_TWO_PI)


def upper_tail(x: Array) -> Array:
    """P(X > x), with its digits kept far out."""
    return np.copysign(outer_tail(np.abs(x)), x) + np.signbit(x)


class HalfLine(NamedTuple):
    """`mass` is √(2π) P(X > start) exp(max(start, 0)²/2). `depth` is max(−start, 0)."""

    start: Array
    mass: Array
    depth: Array
    # 1 where start < 0, and otherwise 0.
    is_inside: Array
    # depth²/2, and the exponential of minus that.
    log_lift: Array
    damping: Array
    # Those of `outer_half` at |start|.
    outer_excess: Array
    fraction: Array


def half_line(start: Array) -> HalfLine:
    size = np.abs(start)
    mills, excess, fraction = outer_half(size)
    depth = size - start
    depth *= 0.5
    log_lift = np.square(depth)
    log_lift *= 0.5
    damping = flushed_exp(-log_lift)
    # Where start < 0, the mass is the whole line's less its mirror image's.
    is_inside = (start < 0).astype(float)
    mills *= damping
    mills -= ROOT_TWO_PI * is_inside
    return HalfLine(start, np.abs(mills), depth, is_inside, log_lift, damping, excess, fraction)


def moments(line: HalfLine) -> tuple[Array, Array]:
    """E[X] − max(start, 0), and the variance.

    With the hazard h, they are h and 1 − h (depth + h) where start < 0, and otherwise those of `outer_half`.
    """
    hazard, outer = line.is_inside * line.damping, (1.0 - line.is_inside) * line.outer_excess
    hazard /= line.mass
    variance = (line.fraction - outer) * outer
    variance += line.is_inside
    variance -= (line.depth + hazard) * hazard
    return hazard + outer, variance


def survival(start: Array, mass: Array, distance: Floats) -> Array:
    """P(X > start + distance | X > start), for distance ≥ 0."""
    end = np.minimum(start + distance, WIDEST)
    outer = outer_half(np.abs(end))[0] * _height(start, distance)
    # Where the end is below 0, the mass is the whole line's less its mirror image's.
    outer -= ROOT_TWO_PI * (end < 0)
    return np.minimum(np.abs(outer) / mass, 1.0)


def _height(start: Array, distance: Floats) -> Array:
    """The normal density at start + distance, over its greatest beyond start."""
    past_peak = distance + np.minimum(start, 0.0)
    return flushed_exp(past_peak * (-0.5 * past_peak - np.maximum(start, 0.0)))


def overshoot(start: Array, mass: Array, distance: Floats) -> Array:
    """E[max(X − start − distance, 0) | X > start], for distance ≥ 0."""
    beyond = half_line(start + distance)
    return survival(start, mass, distance) * (beyond.depth + moments(beyond)[0])


def density(start: Array, mass: Floats, distance: Floats) -> Array:
    """The density of X at start + distance, given X > start."""
    return _height(start, distance) / mass


def distance_with(start: Array, mass: Array, level: Array) -> Array:
    """The distance whose survival is `level`."""
    tail = level * mass * np.exp(-0.5 * np.square(np.maximum(start, 0.0))) * (1 / ROOT_TWO_PI)
    distance = -ndtri(np.minimum(tail, np.nextafter(1, 0))) - start
    far = np.broadcast_to(start > _FAR_START, distance.shape)
    if far.any():
        start, mass, level = (np.broadcast_to(each, far.shape)[far] for each in (start, mass, level))
        guess = -np.log(level) * mass
        for _ in range(_NEWTON_STEPS):
            guess += np.log(survival(start, mass, guess) / level) * outer_half(start + guess)[0]
        distance[far] = guess
    return np.asarray(np.maximum(distance, 0.0))
