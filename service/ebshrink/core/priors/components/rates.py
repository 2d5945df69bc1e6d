"""What the beta and the gamma share: their posteriors are of their own kind, alone or in a mixture."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri, xlogy

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.bayes.mixture import Mixture, MixturePosterior
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask, lazy
from ebshrink.core.numerics.roots import Tail, invert_tail

# Below this width SciPy's incomplete beta function grows slow, and its incomplete gamma stops short in the
# lower tail. The signed root of the deviance is then as good as normal (Temme 1979, SIAM J. Math. Anal. 10).
_NARROW = 1e-3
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
    def location(self) -> Array:
        return np.asarray(np.log(np.divide(*self.parameters)))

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
    def log_kernel(self, x: Array) -> Array:
        """The log density of the location at this rate, less its greatest."""

    @property
    @abstractmethod
    def log_peak(self) -> Array:
        """That greatest log density."""

    @property
    @abstractmethod
    def lean(self) -> Array:
        """How many widths the location's median lies below its peak, if the width is small."""

    @abstractmethod
    def exact_tail(self, x: Array, is_upper: Mask) -> Array:
        """For flat arrays, and parameters to match."""

    def tail(self, x: Floats, side: Floats, normal_below: float = _NARROW) -> Array:
        *parameters, x, side = np.broadcast_arrays(
            *self.parameters, np.clip(x, 0, self.counts.greatest), side
        )
        kind, tail = type(self), np.empty(x.shape)
        is_narrow = np.broadcast_to(self.width < normal_below, x.shape)
        wide, narrow = (kind(*(each[chosen] for each in parameters)) for chosen in (~is_narrow, is_narrow))
        tail[~is_narrow] = wide.exact_tail(x[~is_narrow], side[~is_narrow] > 0)
        if is_narrow.any():
            x = x[is_narrow]
            root = np.copysign(np.sqrt(np.abs(2 * narrow.log_kernel(x))), x - narrow.mean)
            tail[is_narrow] = ndtr(-side[is_narrow] * (root + narrow.lean))
        return tail

    def log_density(self, x: Array) -> Array:
        first, second = self.parameters
        inside = self.log_kernel(x) + self.log_peak - np.log(self.slope(x))
        at_zero, at_greatest = xlogy(first - 1, 0) + np.log(second), xlogy(second - 1, 0) + np.log(first)
        places = [x < 0, x == 0, x < self.counts.greatest, x == self.counts.greatest]
        return np.select(places, [-np.inf, at_zero, inside, at_greatest], -np.inf)

    def cdf(self, x: Array) -> Array:
        return self.tail(x, -1)

    def posterior(self, rows: Rows) -> Posterior:
        assert isinstance(rows, self.counts)
        return RatePosterior(self, rows)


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
        rate = np.clip(x, 0, posterior.counts.greatest)
        # By parts, E[mean − μ; μ < x] is the density of the location there, over the strength.
        below = np.exp(posterior.log_kernel(rate) + posterior.log_peak) / posterior.strength
        return np.maximum((x - posterior.mean) * posterior.tail(x, -1) + below, 0.0)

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
        return _quantile(self.parts[0].updated, self.shares[0], level, side)


def members_of(posterior: Posterior) -> tuple[RateDistribution, Array]:
    """The updated betas or gammas of a posterior of rates, and their shares."""
    if isinstance(posterior, _RateMixturePosterior):
        return posterior.parts[0].updated, posterior.shares[0]
    assert isinstance(posterior, RatePosterior)
    return posterior.updated, np.ones((1, len(posterior.rows)))


def _quantile(stack: RateDistribution, weights: Array, level: Array, side: Floats) -> Array:
    """Solved for its location, in which a tail's logarithm is nearly straight however skewed the rate is."""
    sides, level = np.where(level > 0.5, -side, side), np.minimum(level, 1 - level)
    least, most = stack.reach

    def tails(chosen: Indices) -> Tail:
        wanted, towards = level[chosen], sides[chosen]
        members, rows = np.nonzero(weights[:, chosen] > _NEGLIGIBLE * wanted)
        parts, shares = stack.take(chosen[rows], members), weights[members, chosen[rows]]
        peaks = shares * np.exp(parts.log_peak)

        def tail_and_density(location: Array) -> tuple[Array, Floats]:
            x = stack.unlink(location.clip(least, most))
            tail = np.bincount(rows, shares * parts.tail(x[rows], towards[rows]), len(x))
            density = np.bincount(rows, peaks * np.exp(parts.log_kernel(x[rows])), len(x))
            # A quantile that is out of reach counts as found, as no further step would change the rate.
            is_out_of_reach = np.where(towards * (wanted - tail) > 0, location <= least, location >= most)
            return np.where(is_out_of_reach, wanted, tail), np.asarray(density, float)

        return tail_and_density

    mean = (weights * stack.mean).sum(axis=0)
    sd = np.sqrt((weights * (stack.variance + np.square(stack.mean - mean))).sum(axis=0))
    centre = stack.link(mean).clip(least, most)
    start = centre - sides * ndtri(level) * np.fmin(sd / stack.slope(mean), 1.0)
    location = invert_tail(tails, level, sides, start, 2 * least, 2 * most)
    return np.where(location <= least, 0.0, stack.unlink(location))
