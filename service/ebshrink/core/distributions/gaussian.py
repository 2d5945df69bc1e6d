"""The normal component, and the two limits of it: a point mass and a flat prior."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from ebshrink.core.arrays import LOG_ROOT_TWO_PI, ROOT_TWO_PI, Array, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.half_line import outer_tail, upper_tail
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class Normal(Component):
    sigma: Values

    def posterior(self, rows: Rows) -> Posterior:
        return NormalPosterior(self, rows, np.square(self.sigma / rows.s))

    def log_density(self, x: Array) -> Values:
        return -0.5 * np.square(x / self.sigma) - np.log(self.sigma) - LOG_ROOT_TWO_PI

    def cdf(self, x: Array) -> Values:
        return ndtr(x / self.sigma)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return 0.0, self.sigma**2, 0.0, 3 * self.sigma**4

    def sample(self, rng: Generator, count: int) -> Values:
        return self.sigma * rng.standard_normal(count)


class NormalPosterior(Posterior):
    """Under a centred normal whose variance is `ratio` times the noise's."""

    def __init__(self, component: Component, rows: Rows, ratio: Values) -> None:
        super().__init__(component, rows)
        self.ratio = ratio
        self.total = 1 + ratio

    @lazy
    def kept(self) -> Values:
        """The share of z that survives shrinkage."""
        return self.ratio / self.total

    @lazy
    def log_spread(self) -> Values:
        return 0.5 * np.log1p(self.ratio)

    @lazy
    def log_evidence(self) -> Values:
        return self.rows.log_null / self.total - self.log_spread

    @lazy
    def log_ratio(self) -> Values:
        return -self.rows.log_null * self.kept - self.log_spread

    @lazy
    def mean(self) -> Values:
        return self.rows.z * self.kept

    @lazy
    def variance(self) -> Values:
        return np.square(self.rows.s) * self.kept

    @lazy
    def sd(self) -> Values:
        return self.rows.s * np.sqrt(self.kept)

    @lazy
    def wrong_sign(self) -> Values:
        return outer_tail(self.rows.size * np.sqrt(self.kept))

    def tail(self, x: Values, side: Values) -> Values:
        return upper_tail(side * (x - self.mean) / self.sd)

    def density(self, x: Values) -> Values:
        return np.exp(-0.5 * np.square((x - self.mean) / self.sd)) / (ROOT_TWO_PI * self.sd)

    def quantile(self, level: Array, side: Values) -> Values:
        return self.mean - side * self.sd * ndtri(level)

    def draw(self, rng: Generator) -> Values:
        return self.mean + self.sd * rng.standard_normal(np.shape(self.mean))


@dataclass(frozen=True, eq=False)
class Flat(Normal):
    """So wide that nothing shrinks. It has no likelihood."""

    sigma: Values = np.nan

    def posterior(self, rows: Rows) -> Posterior:
        return _FlatPosterior(self, rows, np.nan)


class _FlatPosterior(NormalPosterior):
    @lazy
    def kept(self) -> Values:
        return np.ones_like(self.rows.z)


@dataclass(frozen=True, eq=False)
class PointMass(Component):
    location: Values = 0.0

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def atoms(self) -> Array:
        return np.ravel(self.location)

    def posterior(self, rows: Rows) -> Posterior:
        return PointPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return np.full(np.shape(x - self.location), -np.inf)

    def cdf(self, x: Array) -> Values:
        return 1.0 * (x >= self.location)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return self.location, 0.0, 0.0, 0.0

    def sample(self, rng: Generator, count: int) -> Values:
        return self.location + np.zeros(count)


class PointPosterior(Posterior):
    component: PointMass

    @lazy
    def log_evidence(self) -> Values:
        return -0.5 * np.square((self.rows.z - self.mean) / self.rows.s)

    @lazy
    def mean(self) -> Values:
        return self.component.location

    @lazy
    def variance(self) -> Values:
        return 0.0

    def tail(self, x: Values, side: Values) -> Values:
        return 1.0 * (side * (self.mean - x) > 0)

    def density(self, x: Values) -> Values:
        return 0.0

    def quantile(self, level: Array, side: Values) -> Values:
        return self.mean + 0 * level

    def draw(self, rng: Generator) -> Values:
        return self.mean
