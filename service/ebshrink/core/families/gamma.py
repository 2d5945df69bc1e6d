"""The gamma prior for Poisson rows, and mixtures of gammas."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammainc, gammaincc, gammaln, ndtr, xlogy

from ebshrink.core.arrays import Array, Floats
from ebshrink.core.distributions.base import Moments
from ebshrink.core.distributions.rates import Cases, RateDistribution, by_case
from ebshrink.core.families.family import Parameter
from ebshrink.core.families.rate_families import rate_families, shape_parameter
from ebshrink.core.kernels.counts import gamma_evidence
from ebshrink.core.likelihoods.counts import CountRows, PoissonRows

# Past this shape, and this many sds below the mean, SciPy's series for the CDF stops before it has converged.
_HUGE_SHAPE, _FAR = 1e6, 4.0


@dataclass(frozen=True, eq=False)
class Gamma(RateDistribution):
    shape: Floats
    rate: Floats
    counts, conjugate_to = PoissonRows, (PoissonRows,)
    reach = (-400.0, 400.0)
    link, unlink = staticmethod(np.log), staticmethod(np.exp)

    @staticmethod
    def slope(rate: Array) -> Array:
        return rate

    @classmethod
    def at(cls, location: Floats, width: Floats) -> Self:
        shape = 1 / np.square(width)
        return cls(shape, shape * np.exp(-location))

    @classmethod
    def holding(cls, location: Array, first: float | None, second: float | None) -> Self:
        mean = np.exp(location)
        return cls(first, first / mean) if first else cls(np.multiply(second or 1, mean), second or 1)

    @property
    def location(self) -> Array:
        return np.log(np.asarray(self.mean))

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

    def tail(self, x: Floats, side: Floats) -> Array:
        shape, scaled = self.shape, np.maximum(x, 0) * self.rate
        cases: Cases = [
            ((shape > _HUGE_SHAPE) & (scaled < shape - _FAR * np.sqrt(shape)), _wilson_hilferty),
            (side < 0, lambda shape, x, side: gammainc(shape, x)),
            (True, lambda shape, x, side: gammaincc(shape, x)),
        ]
        return by_case(cases, shape, scaled, side)

    def log_density(self, x: Array) -> Array:
        scaled = x * self.rate
        inside = xlogy(self.shape - 1, scaled) - scaled - gammaln(self.shape) + np.log(self.rate)
        return np.where(x < 0, -np.inf, inside)

    def moments(self) -> Moments:
        variance = self.variance
        return self.mean, variance, 2 * variance / self.rate, variance * variance * (3 + 6 / self.shape)

    def sample(self, rng: Generator, count: int) -> Array:
        return rng.gamma(self.shape, 1 / self.rate, count)


def _wilson_hilferty(shape: Array, x: Array, side: Array) -> Array:
    """A tail, by taking the cube root for normal."""
    return np.asarray(ndtr(-side * 3 * np.sqrt(shape) * (np.cbrt(x / shape) - 1 + 1 / (9 * shape))))


FAMILIES = rate_families(
    "gamma",
    "A gamma distribution of the events per unit of exposure, for Poisson counts.",
    Gamma,
    shape_parameter("shape", "The events that the prior is worth."),
    Parameter(
        "rate", "The exposure that the prior is worth. Its mean is shape / rate.", "rate", 1e-100, 1e100
    ),
)
