"""The Laplace slab. Its posterior is a normal cut off at 0 on each side of 0."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics import half_line
from ebshrink.core.numerics.arrays import Array, Floats, Mask, choose, lazy
from ebshrink.core.numerics.slabs import exponential_exponent, laplace_halves, laplace_moments
from ebshrink.core.priors.families.family import Parameter
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm


@dataclass(frozen=True, eq=False)
class Laplace(Component):
    rate: Floats
    conjugate_to = (NormalRows,)

    def posterior(self, rows: Rows) -> Posterior:
        return LaplacePosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        return np.log(self.rate / 2) - self.rate * np.abs(x)

    def cdf(self, x: Array) -> Array:
        tail = np.exp(-self.rate * np.abs(x)) / 2
        return np.where(x < 0, tail, 1 - tail)

    def moments(self) -> Moments:
        return 0.0, 2 / self.rate**2, 0.0, 24 / self.rate**4

    def sample(self, rng: Generator, count: int) -> Array:
        return np.sqrt(2 * rng.standard_exponential(count)) * rng.standard_normal(count) / self.rate


class LaplacePosterior(Posterior):
    def __init__(self, component: Laplace, rows: Rows) -> None:
        super().__init__(component, rows)
        self.steepness = component.rate * rows.s
        self.halves = laplace_halves(self.steepness, rows.size)
        self.wrong_sign = self.halves.far_probability

    @lazy
    def log_ratio(self) -> Array:
        return self.halves.log_height + self.halves.near.log_lift

    @lazy
    def log_evidence(self) -> Array:
        return self.halves.log_height - exponential_exponent(self.steepness, self.rows.size)

    def mean_and_variance(self) -> tuple[Array, Array]:
        mean, variance = laplace_moments(self.halves)
        return np.copysign(mean * self.rows.s, self.rows.z), variance * np.square(self.rows.s)

    def _half(self, positive: bool | Mask) -> tuple[Array, Array, Array]:
        """The start, mass and probability of the positive half where `positive`, else of the negative."""
        near, halves = np.equal(positive, self.rows.z >= 0).astype(float), self.halves
        far = 1 - near
        return (
            near * halves.near.start + far * halves.far_start,
            near * halves.near.mass + far * halves.far_mass,
            np.abs(near - self.wrong_sign),
        )

    def tail(self, x: Floats, side: Floats) -> Array:
        positive = np.greater(x, 0) | (np.equal(x, 0) & np.greater(side, 0))
        start, mass, probability = self._half(positive)
        outer = probability * half_line.survival(start, mass, np.abs(x) / self.rows.s)
        return np.asarray(np.abs((positive != (side > 0)) - outer))

    def density(self, x: Floats) -> Array:
        start, mass, probability = self._half(x > 0)
        return probability * half_line.density(start, mass, np.abs(x) / self.rows.s) / self.rows.s

    def expected_loss(self, x: Floats) -> Array:
        start, mass, probability = self._half(x > 0)
        outer = probability * self.rows.s * half_line.overshoot(start, mass, np.abs(x) / self.rows.s)
        return np.where(x > 0, np.maximum(x - self.mean + outer, 0.0), outer)

    def quantile(self, level: Array, side: Floats) -> Array:
        negative, positive = self.signs
        within = level < choose(np.greater(side, 0), positive, negative)
        is_positive = within == (side > 0)
        start, mass, probability = self._half(is_positive)
        distance = half_line.distance_with(start, mass, choose(within, level, 1 - level) / probability)
        return np.asarray(np.copysign(distance, is_positive - 0.5) * self.rows.s)


LAMBDA = Parameter("lambda", "The rate at which the slab's density falls: 1 over its mean size.", "rate")
SLAB = Slab("laplace", "a Laplace distribution", SlabForm(lambda scale, shape: Laplace(1 / scale)), LAMBDA)
