"""A standard normal X, given X > start.

Everything follows from the tail c(x) = 2/(x + 3/(x + …)) of Laplace's continued fraction: the mean
excess is m = 1/(x + c), the Mills ratio 1/(x + m), and the variance m(c − m). None of these cancels
for large x, and a table of c is several times faster than `erfcx`.
"""

import numpy as np
from scipy.special import erfcx, ndtri

from ebshrink.core.arrays import ROOT_TWO_PI, Array, Choice, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.likelihoods.base import Rows

_CELLS = 4096
_KNEE = 3.0


def _exact_fraction(x: Array) -> Values:
    fraction = np.zeros_like(x)
    for term in range(160, 1, -1):
        fraction = term / (x + fraction)
    near = x < 2
    mills = ROOT_TWO_PI / 2 * erfcx(x[near] / np.sqrt(2))
    fraction[near] = 1 / (1 / mills - x[near]) - x[near]
    return fraction


def _tabulate() -> tuple[Array, Array, Array]:
    """For each cell of y = cells · knee/(x + knee), the quadratic in y that gives c(x)/y to 1e-13."""
    y = np.arange(_CELLS) + 0.5 + np.array([[-1], [0], [1]]) * np.sqrt(3) / 4
    left, centre, right = _exact_fraction(_CELLS * _KNEE / y - _KNEE) / y
    slope, square = (right - left) * 2 / np.sqrt(3), (left - 2 * centre + right) * 8 / 3
    return square, slope - 2 * square * y[1], centre - slope * y[1] + square * y[1] ** 2


_SQUARE, _LINEAR, _CONSTANT = _tabulate()


def _fraction(x: Array) -> Values:
    y = np.divide(_CELLS * _KNEE, x + _KNEE)
    cell = y.astype(np.intp)
    value = _SQUARE.take(cell, mode="clip")
    value *= y
    value += _LINEAR.take(cell, mode="clip")
    value *= y
    value += _CONSTANT.take(cell, mode="clip")
    value *= y
    return value


class OuterHalfLine:
    """The case start ≥ 0.

    `mass` is √(2π) P(X > start) exp(max(start, 0)²/2), and `excess` is E[X] − max(start, 0).
    """

    def __init__(self, start: Array) -> None:
        self.start = start
        self._fraction = _fraction(start)
        self.excess = 1 / (start + self._fraction)
        self.mass = 1 / (start + self.excess)

    @property
    def variance(self) -> Values:
        return self.excess * (self._fraction - self.excess)


def outer_tail(x: Array) -> Values:
    """P(X > x) for x ≥ 0."""
    return OuterHalfLine(x).mass * np.exp(-0.5 * x * x) * (1 / ROOT_TWO_PI)


def upper_tail(x: Array) -> Values:
    """P(X > x), with its digits kept far out."""
    tail = outer_tail(np.abs(x))
    return np.copysign(tail, x) + np.signbit(x)


class HalfLine:
    """Any start. `mass` and `excess` are as for `OuterHalfLine`, and `depth` is max(−start, 0)."""

    def __init__(self, start: Array) -> None:
        self.start = start
        self._outer = OuterHalfLine(np.abs(start))
        self._inside = Choice(start < 0)
        self.depth = np.maximum(-start, 0.0)
        self.log_lift = 0.5 * np.square(self.depth)
        self.damping = np.exp(-self.log_lift)
        mirrored = self._outer.mass * self.damping
        self.mass = self._inside(ROOT_TWO_PI - mirrored, mirrored)

    @lazy
    def excess(self) -> Values:
        return self._inside(self.damping / self.mass, self._outer.excess)

    @lazy
    def mean(self) -> Values:
        """E[X] − start."""
        return self.depth + self.excess

    @lazy
    def variance(self) -> Values:
        return self._inside(1 - self.excess * self.mean, self._outer.variance)


def survival(start: Array, mass: Array, distance: Values) -> Values:
    """P(X > start + distance | X > start), for distance ≥ 0."""
    end = start + distance
    drop = np.minimum(distance, np.maximum(end, 0.0)) * (np.maximum(start, 0.0) + np.maximum(end, 0.0))
    return np.minimum(HalfLine(end).mass / mass * np.exp(-0.5 * drop), 1.0)


def density(start: Array, mass: Array, distance: Values) -> Values:
    """The density of X at start + distance, given X > start."""
    end = start + distance
    return np.exp(-0.5 * np.where(start > 0, distance * (start + end), end * end)) / mass


def distance_with(start: Array, mass: Array, level: Array) -> Values:
    """The distance whose survival is `level`."""
    share = level * mass * np.exp(-0.5 * np.square(np.maximum(start, 0.0))) * (1 / ROOT_TWO_PI)
    distance = -ndtri(np.minimum(share, 1 - 1e-16)) - start
    far = np.broadcast_to(start > 20, distance.shape)
    if far.any():
        # Out here the normal tail underflows, and the law is close to an exponential.
        start, mass, level = (np.broadcast_to(each, far.shape)[far] for each in (start, mass, level))
        guess = -np.log(level) * mass
        for _ in range(4):
            guess += np.log(survival(start, mass, guess) / level) * OuterHalfLine(start + guess).mass
        distance[far] = guess
    return np.maximum(distance, 0.0)


class PositivePosterior(Posterior):
    """A posterior that is a normal with this `sd`, cut off at 0, which is `start` sds above its centre."""

    def __init__(self, component: Component, rows: Rows, start: Array, sd: Values) -> None:
        super().__init__(component, rows)
        self.line = HalfLine(start)
        self.sd = sd

    @lazy
    def mean(self) -> Values:
        return self.sd * self.line.mean

    @lazy
    def variance(self) -> Values:
        return np.square(self.sd) * self.line.variance

    @lazy
    def signs(self) -> tuple[Values, Values]:
        return 0.0, 1.0

    def tail(self, x: Values, side: Values) -> Values:
        above = survival(self.line.start, self.line.mass, np.maximum(x, 0.0) / self.sd)
        return np.where(side > 0, above, 1 - above)

    def density(self, x: Values) -> Values:
        return np.where(x < 0, 0.0, density(self.line.start, self.line.mass, x / self.sd) / self.sd)

    def quantile(self, level: Array, side: Values) -> Values:
        above = np.where(side > 0, level, 1 - level)
        return self.sd * distance_with(self.line.start, self.line.mass, above)
