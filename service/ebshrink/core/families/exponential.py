"""The exponential slab, for effects that can only be positive."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.arrays import Array, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.half_line import PositivePosterior
from ebshrink.core.families.laplace import LAMBDA
from ebshrink.core.families.spike_and_slab import Slab
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class Exponential(Component):
    rate: Values

    @property
    def symmetric(self) -> bool:
        return False

    def posterior(self, rows: Rows) -> Posterior:
        return ExponentialPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return np.where(x < 0, -np.inf, np.log(self.rate) - self.rate * x)

    def cdf(self, x: Array) -> Values:
        return -np.expm1(-self.rate * np.maximum(x, 0.0))

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return 1 / self.rate, 1 / self.rate**2, 2 / self.rate**3, 9 / self.rate**4

    def sample(self, rng: Generator, count: int) -> Values:
        return rng.standard_exponential(count) / self.rate


class ExponentialPosterior(PositivePosterior):
    def __init__(self, component: Exponential, rows: Rows) -> None:
        self.steepness = component.rate * rows.s
        super().__init__(component, rows, self.steepness - rows.t, rows.s)
        self._log_height = np.log(self.steepness * self.line.mass)

    @lazy
    def log_evidence(self) -> Values:
        pulled = np.minimum(self.steepness, self.rows.t)
        return self._log_height - pulled * (self.rows.t - 0.5 * pulled)

    @lazy
    def log_ratio(self) -> Values:
        return self._log_height + self.line.log_lift


SLAB = Slab(
    "exponential",
    "an exponential distribution above the mode",
    SlabForm(lambda scale, shape: Exponential(1 / scale), symmetric=False),
    LAMBDA,
)
