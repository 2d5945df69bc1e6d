"""The uniform component, from which the unimodal families are built."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics import half_line, interval
from ebshrink.core.numerics.arrays import Array, Floats, Indices, lazy

# An interval that keeps less of its half-line than this is as good as level.
_LEVEL = 1e-6


@dataclass(frozen=True, eq=False)
class Uniform(Component):
    lower: Floats
    upper: Floats
    conjugate_to = (NormalRows,)

    @lazy
    def symmetric(self) -> bool:
        return bool(np.all(self.lower == -self.upper))

    @lazy
    def known_signs(self) -> tuple[Floats, Floats] | None:
        """P(μ < 0) and P(μ > 0), if no data could change them."""
        negative, positive = np.less_equal(self.upper, 0), np.greater_equal(self.lower, 0)
        return (1.0 * negative, 1.0 * positive) if np.all(negative | positive) else None

    @property
    def landmarks(self) -> tuple[Floats, ...]:
        return self.lower, self.upper

    def posterior(self, rows: Rows) -> Posterior:
        return UniformPosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        return np.where((x >= self.lower) & (x <= self.upper), -np.log(self.upper - self.lower), -np.inf)

    def cdf(self, x: Array) -> Array:
        return np.clip((x - self.lower) / (self.upper - self.lower), 0, 1)

    def moments(self) -> Moments:
        width = self.upper - self.lower
        return (self.lower + self.upper) / 2, width**2 / 12, 0.0, width**4 / 80

    def sample(self, rng: Generator, count: int) -> Array:
        return rng.uniform(self.lower, self.upper, count)


class UniformPosterior(Posterior):
    component: Uniform
    is_log_concave = True

    def __init__(self, component: Uniform, rows: Rows) -> None:
        super().__init__(component, rows)
        self.lower, self.upper = component.lower, component.upper
        from_lower, from_upper = (self.lower - rows.z) / rows.s, (rows.z - self.upper) / rows.s
        self.lower_is_near, near_start = from_lower >= from_upper, np.maximum(from_lower, from_upper)
        width = (self.upper - self.lower) / rows.s
        self.cut = interval.interval(near_start, -np.minimum(from_lower, from_upper), width)
        self.log_evidence = np.log(self.cut.height) - 0.5 * np.square(np.maximum(near_start, 0.0))

    @lazy
    def likeliest(self) -> Array:
        return np.minimum(np.maximum(self.rows.z, self.lower), self.upper)

    @lazy
    def log_ratio(self) -> Array:
        likeliest = self.likeliest / self.rows.s
        return np.log(self.cut.height) + likeliest * (self.rows.t - 0.5 * likeliest)

    @lazy
    def inwards(self) -> Array:
        """One standard error, pointing from the near end to the far end."""
        return np.where(self.lower_is_near, self.rows.s, -self.rows.s)

    @lazy
    def near_end(self) -> Array:
        return np.where(self.lower_is_near, self.lower, self.upper)

    def mean_and_variance(self) -> tuple[Array, Array]:
        mean, variance = interval.moments(self.cut)
        return self.likeliest + self.inwards * mean, np.square(self.rows.s) * variance

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        return self.component.known_signs or super().signs

    def tail(self, x: Floats, side: Floats) -> Array:
        further = interval.survival(self.cut, (x - self.near_end) / self.inwards)
        return np.where(side * self.inwards > 0, further, 1 - further)

    def density(self, x: Floats) -> Array:
        cut, distance = self.cut, (x - self.near_end) / self.inwards
        density = half_line.density(cut.near.start, cut.height * cut.width, distance) / self.rows.s
        return np.where((distance >= 0) & (distance <= cut.width), density, 0.0)

    def expected_loss(self, x: Floats) -> Array:
        below = UniformPosterior(Uniform(self.lower, np.clip(x, self.lower, self.upper)), self.rows)
        return np.where(x > self.lower, self.tail(x, -1) * (x - below.mean), 0.0)

    def draw(self, rng: Generator, rows: Indices) -> Array:
        cut, level = self.cut, 1 - rng.random(len(rows))
        lost, width = cut.lost[rows], cut.width[rows]
        distance = half_line.distance_with(
            cut.near.start[rows], cut.near.mass[rows], lost + level * (1 - lost)
        )
        distance = np.where(lost > 1 - _LEVEL, level * width, distance)
        return self.near_end[rows] + self.inwards[rows] * np.minimum(distance, width)
