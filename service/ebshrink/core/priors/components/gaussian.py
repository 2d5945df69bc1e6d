"""The normal component, and the two limits of it: a point mass and a flat prior."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import (
    LOG_ROOT_TWO_PI,
    ROOT_TWO_PI,
    Array,
    Floats,
    Indices,
    flushed_exp,
    lazy,
    take,
)
from ebshrink.core.numerics.half_line import outer_half, outer_tail, upper_tail


@dataclass(frozen=True, eq=False)
class Normal(Component):
    sigma: Floats
    conjugate_to = (NormalRows,)

    def posterior(self, rows: Rows) -> Posterior:
        return NormalPosterior(self, rows, np.square(self.sigma / rows.s))

    def log_density(self, x: Array) -> Array:
        return -0.5 * np.square(x / self.sigma) - np.log(self.sigma) - LOG_ROOT_TWO_PI

    def cdf(self, x: Array) -> Array:
        return np.asarray(ndtr(x / self.sigma))

    def moments(self) -> Moments:
        return 0.0, self.sigma**2, 0.0, 3 * self.sigma**4

    def sample(self, rng: Generator, count: int) -> Array:
        return self.sigma * rng.standard_normal(count)


class NormalPosterior(Posterior):
    """Under a centred normal whose variance is `ratio` times the noise's."""

    is_log_concave = True

    def __init__(self, component: Component, rows: Rows, ratio: Array) -> None:
        super().__init__(component, rows)
        self._ratio, self._total, self._log_spread = ratio, 1 + ratio, 0.5 * np.log1p(ratio)

    @lazy
    def kept(self) -> Array:
        """The part of z that survives shrinkage."""
        return self._ratio / self._total

    @lazy
    def log_evidence(self) -> Array:
        return self.rows.log_null / self._total - self._log_spread

    @lazy
    def log_ratio(self) -> Array:
        return -self.rows.log_null * self.kept - self._log_spread

    def mean_and_variance(self) -> tuple[Array, Array]:
        return self.rows.z * self.kept, np.square(self.rows.s) * self.kept

    @lazy
    def sd(self) -> Array:
        return self.rows.s * np.sqrt(self.kept)

    @lazy
    def wrong_sign(self) -> Array:
        return outer_tail(self.rows.size * np.sqrt(self.kept))

    def tail(self, x: Floats, side: Floats) -> Array:
        return upper_tail(side * (x - self.mean) / self.sd)

    def density(self, x: Floats) -> Array:
        return flushed_exp(-0.5 * np.square((x - self.mean) / self.sd)) / (ROOT_TWO_PI * self.sd)

    def expected_loss(self, x: Floats) -> Array:
        size = np.abs(x - self.mean) / self.sd
        return np.maximum(x - self.mean, 0.0) + self.sd * outer_tail(size) * outer_half(size)[1]

    def quantile(self, level: Array, side: Floats) -> Array:
        return np.asarray(self.mean - side * self.sd * ndtri(level))

    def take(self, rows: Indices, members: Indices | None = None) -> Posterior:
        if self.component.is_flat:
            return super().take(rows, members)
        return NormalPosterior(
            self.component, self.rows.take(rows, members), take(self._ratio, rows, members)
        )

    def draw(self, rng: Generator, rows: Indices) -> Floats:
        return np.asarray(take(self.mean, rows) + take(self.sd, rows) * rng.standard_normal(len(rows)))


@dataclass(frozen=True, eq=False)
class Flat(Normal):
    """So wide that nothing shrinks. It has no likelihood."""

    sigma: Floats = np.nan
    is_flat = True

    @property
    def landmarks(self) -> tuple[Floats, ...]:
        return ()

    def log_density(self, x: Array) -> Array:
        return np.zeros(np.shape(x))

    def posterior(self, rows: Rows) -> Posterior:
        posterior = NormalPosterior(self, rows, np.full(1, np.nan))
        posterior.kept = np.ones_like(rows.z)
        return posterior


@dataclass(frozen=True, eq=False)
class PointMass(Component):
    location: Floats = 0.0
    conjugate_to = (Rows,)
    symmetric = False

    @property
    def atoms(self) -> Array:
        return np.atleast_2d(self.location)

    def posterior(self, rows: Rows) -> Posterior:
        return PointPosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        return np.full(np.shape(x - self.location), -np.inf)

    def cdf(self, x: Array) -> Array:
        return np.where(x >= self.location, 1.0, 0.0)

    def moments(self) -> Moments:
        return self.location, 0.0, 0.0, 0.0

    def sample(self, rng: Generator, count: int) -> Array:
        return self.location + np.zeros(count)


class PointPosterior(Posterior):
    def __init__(self, component: PointMass, rows: Rows) -> None:
        super().__init__(component, rows)
        self.location, self.log_evidence = component.location, rows.log_likelihood(component.location)

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.location, 0.0

    def tail(self, x: Floats, side: Floats) -> Array:
        return 1.0 * np.greater(side * (self.location - x), 0)

    def density(self, x: Floats) -> Floats:
        return 0.0

    def expected_loss(self, x: Floats) -> Array:
        return np.maximum(x - self.location, 0.0)

    def quantile(self, level: Array, side: Floats) -> Array:
        return self.location + 0 * level
