"""The gamma prior for Poisson rows, and mixtures of gammas."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammainc, gammaincc

from ebshrink.core.bayes.base import Moments
from ebshrink.core.likelihoods.counts import CountRows, PoissonRows
from ebshrink.core.numerics.arrays import Array, Floats, Mask
from ebshrink.core.numerics.counts import gamma_evidence, poisson_evidence, stirling_rest
from ebshrink.core.priors.components.rates import RateDistribution
from ebshrink.core.priors.families.family import Parameter
from ebshrink.core.priors.families.rate_families import rate_families, shape_parameter


@dataclass(frozen=True, eq=False)
class Gamma(RateDistribution):
    shape: Floats
    rate: Floats
    counts, conjugate_to = PoissonRows, (PoissonRows,)
    reach = (-400.0, 400.0)

    @staticmethod
    def link(rate: Floats) -> Array:
        return np.asarray(np.log(rate))

    @staticmethod
    def unlink(location: Floats) -> Array:
        return np.asarray(np.exp(location))

    @staticmethod
    def slope(rate: Array) -> Array:
        return rate

    @classmethod
    def at(cls, location: Floats, width: Floats) -> Self:
        shape = 1 / np.square(width)
        return cls(shape, shape * np.exp(-location))

    @property
    def width(self) -> Array:
        return np.power(self.shape, -0.5)

    @property
    def strength(self) -> Floats:
        return self.rate

    @property
    def variance(self) -> Floats:
        return self.mean / self.rate

    def log_evidence(self, rows: CountRows) -> Array:
        return gamma_evidence(rows.events, rows.exposure, self.shape, self.rate)

    def updated(self, rows: CountRows) -> Self:
        return type(self)(self.shape + rows.events, self.rate + rows.exposure)

    def log_kernel(self, x: Array) -> Array:
        return poisson_evidence(self.shape, self.rate * x)

    @property
    def log_peak(self) -> Array:
        return -stirling_rest(self.shape)

    @property
    def lean(self) -> Array:
        return self.width / 3

    def exact_tail(self, x: Array, is_upper: Mask) -> Array:
        shape, tail = np.asarray(self.shape), x * self.rate
        for chosen, function in ((is_upper, gammaincc), (~is_upper, gammainc)):
            tail[chosen] = function(shape[chosen], tail[chosen])
        return tail

    def moments(self) -> Moments:
        variance = self.variance
        return self.mean, variance, 2 * variance / self.rate, variance * variance * (3 + 6 / self.shape)

    def sample(self, rng: Generator, count: int) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, count)


FAMILIES = rate_families(
    "gamma",
    "A gamma distribution of the events per unit of exposure, for Poisson counts.",
    Gamma,
    shape_parameter("shape", "The events that the prior is worth."),
    Parameter(
        "rate", "The exposure that the prior is worth. Its mean is shape / rate.", "rate", 1e-100, 1e100
    ),
)
