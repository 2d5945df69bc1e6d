"""What the beta and the gamma share: their posteriors are of their own kind, alone or in a mixture."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ebshrink.core.arrays import Array, Floats, Indices, Mask, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.mixture import Mixture, MixturePosterior
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.roots import Equation, solve_increasing

Cases: TypeAlias = Sequence[tuple[Mask | bool, Callable[..., Array]]]

# Newton's last step squares this error in the log of a tail.
_QUANTILE_TOLERANCE = 3e-5
# A member of a mixture with less than this share of the tail that is sought is passed over.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class RateDistribution(Component):
    """Its `location` is the logit or logarithm of its mean, and its `width` about the sd on that scale."""

    counts: ClassVar[type[CountRows]]
    # The locations beyond which a rate rounds to an end of its range.
    reach: ClassVar[tuple[float, float]]
    symmetric = False

    @classmethod
    @abstractmethod
    def at(cls, location: Floats, width: Floats) -> Self: ...

    @classmethod
    @abstractmethod
    def holding(cls, location: Array, first: float | None, second: float | None) -> Self:
        """At this location, with the one parameter that is given."""

    @staticmethod
    @abstractmethod
    def link(rate: Floats) -> Array: ...

    @staticmethod
    @abstractmethod
    def unlink(location: Floats) -> Array: ...

    @staticmethod
    @abstractmethod
    def slope(rate: Array) -> Array:
        """Of `unlink`, where it gives this rate."""

    @property
    @abstractmethod
    def location(self) -> Array: ...

    @property
    @abstractmethod
    def width(self) -> Array: ...

    @property
    @abstractmethod
    def strength(self) -> Floats:
        """The trials or the exposure that it is worth."""

    @property
    def mean(self) -> Floats:
        first: Floats = self.parameters[0]
        return first / self.strength

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def log_evidence(self, rows: CountRows) -> Array: ...

    @abstractmethod
    def updated(self, rows: CountRows) -> Self:
        """The posterior."""

    @abstractmethod
    def tail(self, x: Floats, side: Floats) -> Array: ...

    def cdf(self, x: Array) -> Array:
        return self.tail(x, -1)

    def posterior(self, rows: Rows) -> Posterior:
        assert isinstance(rows, self.counts)
        return RatePosterior(self, rows)


def by_case(cases: Cases, *arguments: Floats) -> Array:
    """Each element from the first function whose condition holds there, and only from that one."""
    spread = np.broadcast_arrays(*arguments, *(condition for condition, _ in cases))
    values, is_left = np.empty(spread[0].shape), np.ones(spread[0].shape, bool)
    for condition, function in cases:
        here = is_left & condition
        values[here] = function(*(each[here] for each in spread[: len(arguments)]))
        is_left &= ~here
    return values


class RatePosterior(Posterior):
    def __init__(self, component: RateDistribution, rows: CountRows) -> None:
        super().__init__(component, rows)
        self.log_evidence = component.log_evidence(rows)
        self._prior, self._counts = component, rows

    @lazy
    def updated(self) -> RateDistribution:
        return self._prior.updated(self._counts)

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.updated.mean, self.updated.variance

    def tail(self, x: Floats, side: Floats) -> Array:
        return self.updated.tail(x, side)

    def density(self, x: Floats) -> Array:
        return np.exp(self.updated.log_density(np.asarray(x)))

    def expected_loss(self, x: Floats) -> Array:
        posterior = self.updated
        first, second = posterior.parameters
        # Weighted by the rate itself, it has one more event.
        weighted = type(posterior)(first + 1, second)
        return np.maximum(x * posterior.tail(x, -1) - posterior.mean * weighted.tail(x, -1), 0.0)

    def draw(self, rng: Generator, rows: Indices) -> Array:
        return self.updated.take(rows).sample(rng, len(rows))

    def quantile(self, level: Array, side: Floats) -> Array:
        return _quantile(self.updated, np.ones((1, len(level))), level, side)


@dataclass(frozen=True, eq=False)
class RateMixture(Mixture):
    """One stack of betas or of gammas."""

    @classmethod
    def of(cls, kind: type[RateDistribution], table: Array) -> Self:
        """`table` has shape (3, members, rows or 1): the weights, and then the two parameters."""
        weights, *parameters = table
        return cls([kind(*parameters)], [weights / weights.sum(axis=0)])

    def posterior(self, rows: Rows) -> MixturePosterior:
        return _RateMixturePosterior(self, rows, [rows.posterior(self.stacks[0])], [np.log(self.weights[0])])


class _RateMixturePosterior(MixturePosterior):
    parts: Sequence[RatePosterior]

    def quantile(self, level: Array, side: Floats) -> Array:
        return _quantile(self.parts[0].updated, self._weights[0] / self._total, level, side)


def _quantile(stack: RateDistribution, weights: Array, level: Array, side: Floats) -> Array:
    """Solved for its location, in which a tail's logarithm is nearly straight however skewed the rate is."""
    sides, level = np.where(level > 0.5, -side, side), np.minimum(level, 1 - level)
    least, most = stack.reach

    def equations(chosen: Indices) -> Equation:
        wanted, towards = level[chosen], sides[chosen]
        members, rows = np.nonzero(weights[:, chosen] > _NEGLIGIBLE * wanted)
        parts, shares = stack.take(chosen[rows], members), weights[members, chosen[rows]]

        def equation(location: Array) -> tuple[Array, Array]:
            x = stack.unlink(location.clip(least, most))
            tail = np.bincount(rows, shares * parts.tail(x[rows], towards[rows]), len(x))
            density = np.bincount(rows, shares * np.exp(parts.log_density(x[rows])), len(x))
            gap = towards * np.log(wanted / tail)
            is_out_of_reach = np.where(gap > 0, location <= least, location >= most)
            return np.where(is_out_of_reach, 0.0, gap), density * stack.slope(x) / tail

        return equation

    mean = (weights * stack.mean).sum(axis=0)
    sd = np.sqrt((weights * (stack.variance + np.square(stack.mean - mean))).sum(axis=0))
    centre = stack.link(mean).clip(least, most)
    start = centre - sides * ndtri(level) * np.fmin(sd / stack.slope(mean), 1.0)
    location = solve_increasing(equations, start, 2 * least, 2 * most, _QUANTILE_TOLERANCE)
    return np.where(location <= least, 0.0, stack.unlink(location))
