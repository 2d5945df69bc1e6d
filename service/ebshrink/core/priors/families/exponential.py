"""The exponential slab, for effects that can only be positive."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.numerics.slabs import exponential_exponent
from ebshrink.core.priors.components.positive import PositivePosterior
from ebshrink.core.priors.families.laplace import LAMBDA
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm


@dataclass(frozen=True, eq=False)
class Exponential(Component):
    rate: Floats
    conjugate_to = (NormalRows,)
    symmetric = False

    def posterior(self, rows: Rows) -> Posterior:
        return ExponentialPosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        return np.where(x < 0, -np.inf, np.log(self.rate) - self.rate * x)

    def cdf(self, x: Array) -> Array:
        return -np.expm1(-self.rate * np.maximum(x, 0.0))

    def moments(self) -> Moments:
        return 1 / self.rate, 1 / self.rate**2, 2 / self.rate**3, 9 / self.rate**4

    def sample(self, rng: Generator, count: int) -> Array:
        return rng.standard_exponential(count) / self.rate


class ExponentialPosterior(PositivePosterior):
    def __init__(self, component: Exponential, rows: Rows) -> None:
        steepness = component.rate * rows.s
        super().__init__(component, rows, steepness - rows.t, rows.s)
        log_height = np.log(steepness * self.line.mass)
        self.log_evidence = log_height - exponential_exponent(steepness, rows.t)
        self.log_ratio = log_height + self.line.log_lift


SLAB = Slab(
    "exponential",
    "an exponential distribution above the mode",
    SlabForm(lambda scale, shape: Exponential(1 / scale), symmetric=False),
    LAMBDA,
)
