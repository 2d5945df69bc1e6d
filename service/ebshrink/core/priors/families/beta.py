"""The beta prior for binomial rows, and mixtures of betas."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, betaincc, expit, logit

from ebshrink.core.bayes.base import Moments
from ebshrink.core.likelihoods.counts import BinomialRows, CountRows
from ebshrink.core.numerics.arrays import Array, Floats, Mask
from ebshrink.core.numerics.counts import beta_evidence, poisson_evidence, stirling_rest
from ebshrink.core.priors.components.rates import RateDistribution
from ebshrink.core.priors.families.rate_families import rate_families, shape_parameter

# Below this, 1 − x has lost too many of x's digits to stand in for it.
_NEAR_ZERO = 1e-5


@dataclass(frozen=True, eq=False)
class Beta(RateDistribution):
    alpha: Floats
    beta: Floats
    counts, conjugate_to = BinomialRows, (BinomialRows,)
    reach = (-400.0, 36.0)
    link, unlink = staticmethod(logit), staticmethod(expit)

    @staticmethod
    def slope(rate: Array) -> Array:
        return rate * (1 - rate)

    @classmethod
    def at(cls, location: Floats, width: Floats) -> Self:
        odds, precision = np.exp(location), 1 / np.square(width)
        return cls((1 + odds) * precision, (1 + 1 / odds) * precision)

    @property
    def width(self) -> Array:
        return np.sqrt(np.add(1 / self.alpha, 1 / self.beta))

    @property
    def strength(self) -> Floats:
        return self.alpha + self.beta

    @property
    def variance(self) -> Floats:
        strength = self.strength
        return self.alpha * self.beta / (strength * strength * (strength + 1))

    def log_evidence(self, rows: CountRows) -> Array:
        return beta_evidence(rows.events, rows.exposure, self.alpha, self.beta)

    def updated(self, rows: CountRows) -> Self:
        return type(self)(self.alpha + rows.events, self.beta + (rows.exposure - rows.events))

    def log_kernel(self, x: Array) -> Array:
        strength = self.strength
        return poisson_evidence(self.alpha, strength * x) + poisson_evidence(self.beta, strength * (1 - x))

    @property
    def log_peak(self) -> Array:
        return stirling_rest(self.strength) - stirling_rest(self.alpha) - stirling_rest(self.beta)

    @property
    def lean(self) -> Array:
        return self.width * (self.beta - self.alpha) / (3 * self.strength)

    def exact_tail(self, x: Array, is_upper: Mask) -> Array:
        # The mirror image serves for most upper tails, as betaincc takes ten times as long.
        first, second = np.where(is_upper, self.beta, self.alpha), np.where(is_upper, self.alpha, self.beta)
        tail: Array = betainc(first, second, np.where(is_upper, 1 - x, x))
        chosen = is_upper & (x < _NEAR_ZERO)
        tail[chosen] = betaincc(second[chosen], first[chosen], x[chosen])
        return tail

    def moments(self) -> Moments:
        strength, variance = self.strength, self.variance
        lean = (self.beta - self.alpha) / strength
        third = 2 * lean * variance / (strength + 2)
        fourth = 3 * (variance * variance * (strength + 1) + lean * third) / (strength + 3)
        return self.mean, variance, third, fourth

    def sample(self, rng: Generator, count: int) -> Array:
        return rng.beta(self.alpha, self.beta, count)


FAMILIES = rate_families(
    "beta",
    "A beta distribution of the chance of an event in each trial.",
    Beta,
    shape_parameter("alpha", "The events that the prior is worth."),
    shape_parameter("beta", "The trials without an event that the prior is worth."),
)
