"""The Laplace slab. Its posterior is a normal cut off at 0 on each side of 0."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.arrays import Array, Choice, Values, lazy
from ebshrink.core.distributions import half_line
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.half_line import HalfLine, OuterHalfLine
from ebshrink.core.distributions.mixture import signs_from
from ebshrink.core.families.family import Parameter
from ebshrink.core.families.spike_and_slab import Slab
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class Laplace(Component):
    rate: Values

    def posterior(self, rows: Rows) -> Posterior:
        return LaplacePosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return np.log(self.rate / 2) - self.rate * np.abs(x)

    def cdf(self, x: Array) -> Values:
        tail = np.exp(-self.rate * np.abs(x)) / 2
        return np.where(x < 0, tail, 1 - tail)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return 0.0, 2 / self.rate**2, 0.0, 24 / self.rate**4

    def sample(self, rng: Generator, count: int) -> Values:
        return np.sqrt(2 * rng.standard_exponential(count)) * rng.standard_normal(count) / self.rate


class LaplacePosterior(Posterior):
    """`near` is the side of 0 that z is on, and `far` the other."""

    def __init__(self, component: Laplace, rows: Rows) -> None:
        super().__init__(component, rows)
        self.steepness = component.rate * rows.s
        self.near = HalfLine(self.steepness - rows.size)
        self.far = OuterHalfLine(self.steepness + rows.size)
        self._far_mass = self.far.mass * self.near.damping
        self._mass = self.near.mass + self._far_mass
        self._log_height = np.log(0.5 * self.steepness * self._mass)

    @lazy
    def log_evidence(self) -> Values:
        pulled = np.minimum(self.steepness, self.rows.size)
        return self._log_height - pulled * (self.rows.size - 0.5 * pulled)

    @lazy
    def log_ratio(self) -> Values:
        return self._log_height + self.near.log_lift

    @lazy
    def wrong_sign(self) -> Values:
        return self._far_mass / self._mass

    @lazy
    def signs(self) -> tuple[Values, Values]:
        return signs_from(self.wrong_sign, self.rows)

    @lazy
    def _gap(self) -> Values:
        """Between the two sides' means, in standard errors."""
        return self.near.mean + self.far.excess

    @lazy
    def mean(self) -> Values:
        return np.copysign((self.near.mean - self.wrong_sign * self._gap) * self.rows.s, self.rows.z)

    @lazy
    def variance(self) -> Values:
        wrong, right = self.wrong_sign, 1 - self.wrong_sign
        variance = right * (self.near.variance + wrong * np.square(self._gap)) + wrong * self.far.variance
        return variance * np.square(self.rows.s)

    def _half(self, positive: Values) -> tuple[Array, Array, Array]:
        """The start, mass and probability of the positive half where `positive`, else of the negative."""
        if_near = Choice(positive == (self.rows.z >= 0))
        return (
            if_near(self.near.start, self.far.start),
            if_near(self.near.mass, self.far.mass),
            if_near(1 - self.wrong_sign, self.wrong_sign),
        )

    def tail(self, x: Values, side: Values) -> Values:
        positive = np.where(x == 0, side > 0, x > 0)
        start, mass, chance = self._half(positive)
        outer = chance * half_line.survival(start, mass, np.abs(x) / self.rows.s)
        return np.where(positive == (side > 0), outer, 1 - outer)

    def density(self, x: Values) -> Values:
        start, mass, chance = self._half(x > 0)
        return chance * half_line.density(start, mass, np.abs(x) / self.rows.s) / self.rows.s

    def quantile(self, level: Array, side: Values) -> Values:
        negative, positive = self.signs
        within = level < Choice(np.greater(side, 0))(positive, negative)
        is_positive = within == (side > 0)
        start, mass, chance = self._half(is_positive)
        distance = half_line.distance_with(start, mass, Choice(within)(level, 1 - level) / chance)
        return np.copysign(distance, is_positive - 0.5) * self.rows.s


LAMBDA = Parameter("lambda", "The rate at which the slab's density falls: 1 over its mean size.", "rate")
SLAB = Slab("laplace", "a Laplace distribution", SlabForm(lambda scale, shape: Laplace(1 / scale)), LAMBDA)
