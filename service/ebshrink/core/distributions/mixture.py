"""Weighted lists of components, and components moved away from the mode."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from ebshrink.core.arrays import Array, Choice, Indices, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class Mixture(Component):
    """Banks of components, with a column of weights for each bank. All the weights sum to 1."""

    banks: Sequence[Component]
    weights: Sequence[Array]

    @property
    def symmetric(self) -> bool:
        return all(bank.symmetric for bank in self.banks)

    @property
    def cost(self) -> int:
        return sum(bank.cost * len(weights) for bank, weights in self._pairs())

    @property
    def atoms(self) -> Array:
        return np.concatenate([bank.atoms for bank in self.banks])

    def _pairs(self) -> Iterable[tuple[Component, Array]]:
        return zip(self.banks, self.weights, strict=True)

    def posterior(self, rows: Rows) -> "MixturePosterior":
        parts = [rows.posterior(bank) for bank in self.banks]
        return MixturePosterior(self, rows, parts, [np.log(weights) for weights in self.weights])

    def log_density(self, x: Array) -> Values:
        terms = [np.log(weights) + bank.log_density(x) for bank, weights in self._pairs()]
        return logsumexp(np.concatenate(terms), axis=0)

    def cdf(self, x: Array) -> Values:
        return sum((weights * bank.cdf(x)).sum(axis=0) for bank, weights in self._pairs())

    def moments(self) -> tuple[Values, Values, Values, Values]:
        table = [np.hstack(np.broadcast_arrays(weights, *bank.moments())) for bank, weights in self._pairs()]
        weight, centre, second, third, fourth = np.concatenate(table).T
        mean = weight @ centre
        gap = centre - mean
        return (
            mean,
            weight @ (second + gap**2),
            weight @ (third + 3 * gap * second + gap**3),
            weight @ (fourth + 4 * gap * third + 6 * gap**2 * second + gap**4),
        )

    def sample(self, rng: Generator, count: int) -> Values:
        weights = np.concatenate(self.weights).ravel()
        member = rng.choice(len(weights), count, p=weights / weights.sum())
        samples = np.empty(count)
        for bank, bank_weights in self._pairs():
            here = np.flatnonzero((member >= 0) & (member < len(bank_weights)))
            samples[here] = bank.members(member[here]).sample(rng, len(here))
            member -= len(bank_weights)
        return samples


class MixturePosterior(Posterior):
    """The parts' own posteriors, weighted by prior weight times evidence. Members lie along axis 0."""

    def __init__(
        self, component: Component, rows: Rows, parts: Sequence[Posterior], log_weights: Sequence[Array]
    ) -> None:
        super().__init__(component, rows)
        self.parts = parts
        pairs = list(zip(parts, log_weights, strict=True))
        joint = [log_weight + part.log_evidence for part, log_weight in pairs]
        peak = _greatest(joint)
        self._offset: Values = 0.0
        if peak.min(initial=0) < -1e5:
            # Evidences this small differ in their last digits only, where Bayes factors may not.
            ratios = [log_weight + part.log_ratio for part, log_weight in pairs]
            by_ratio = np.abs(_greatest(ratios)) < np.abs(peak)
            joint = [np.where(by_ratio, *both) for both in zip(ratios, joint, strict=True)]
            peak = _greatest(joint)
            self._offset = np.where(by_ratio, rows.log_null, 0.0)
        for each in joint:
            each -= peak
            np.exp(each, out=each)
        self._shares = joint
        self._total = sum(share.sum(axis=0) for share in joint)
        self._log_total = peak + np.log(self._total)

    def _average(self, answer: Callable[[Posterior], Values]) -> Values:
        sums = (
            np.einsum("k...,k...->...", share, np.broadcast_to(answer(part), share.shape))
            for share, part in zip(self._shares, self.parts, strict=True)
        )
        return reduce(np.add, sums) / self._total

    @lazy
    def log_evidence(self) -> Values:
        return self._log_total + self._offset

    @lazy
    def log_ratio(self) -> Values:
        return self._log_total + (self._offset - self.rows.log_null)

    @lazy
    def mean(self) -> Values:
        return self._average(lambda part: part.mean)

    @lazy
    def variance(self) -> Values:
        centre = self.mean
        if self.rows.size.max(initial=0) > 1e6:
            # The mean's rounding error would pass for spread.
            centre = centre + self._average(lambda part: part.mean - self.mean)
        return self._average(lambda part: np.square(part.mean - centre) + part.variance)

    @lazy
    def signs(self) -> tuple[Values, Values]:
        if self.component.symmetric:
            return signs_from(self.wrong_sign, self.rows)
        return self._average(lambda part: part.signs[0]), self._average(lambda part: part.signs[1])

    @lazy
    def wrong_sign(self) -> Values:
        if self.component.symmetric:
            return self._average(lambda part: part.wrong_sign)
        return np.minimum(*self.signs)

    def tail(self, x: Values, side: Values) -> Values:
        return self._average(lambda part: part.tail(x, side))

    def density(self, x: Values) -> Values:
        return self._average(lambda part: part.density(x))

    def draw(self, rng: Generator) -> Values:
        pairs = zip(self._shares, self.parts, strict=True)
        draws = np.concatenate([np.broadcast_to(part.draw(rng), share.shape) for share, part in pairs])
        passed = np.concatenate(self._shares).cumsum(axis=0)
        member = (passed < (1 - rng.random(passed.shape[1:])) * passed[-1]).sum(axis=0)
        return np.take_along_axis(draws, member[None], axis=0)[0]


def _greatest(banks: Sequence[Array]) -> Values:
    return reduce(np.maximum, (bank.max(axis=0) for bank in banks))


def signs_from(wrong_sign: Array, rows: Rows) -> tuple[Values, Values]:
    """P(μ < 0) and P(μ > 0) under a symmetric prior, where z's own sign is the likelier."""
    right_sign, if_negative = 1 - wrong_sign, Choice(rows.z < 0)
    return if_negative(right_sign, wrong_sign), if_negative(wrong_sign, right_sign)


@dataclass(frozen=True, eq=False)
class Shifted(Component):
    inner: Component
    shift: Values

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def cost(self) -> int:
        return self.inner.cost

    def posterior(self, rows: Rows) -> Posterior:
        return ShiftedPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return self.inner.log_density(x - self.shift)

    def cdf(self, x: Array) -> Values:
        return self.inner.cdf(x - self.shift)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        mean, second, third, fourth = self.inner.moments()
        return mean + self.shift, second, third, fourth

    def sample(self, rng: Generator, count: int) -> Values:
        return self.shift + self.inner.sample(rng, count)

    def members(self, chosen: Indices) -> Self:
        return type(self)(self.inner.members(chosen), self.shift[chosen, 0])


class ShiftedPosterior(Posterior):
    def __init__(self, component: Shifted, rows: Rows) -> None:
        super().__init__(component, rows)
        self.shift = component.shift
        self.inner = rows.shifted(self.shift).posterior(component.inner)

    @lazy
    def log_evidence(self) -> Values:
        return self.inner.log_evidence

    @lazy
    def mean(self) -> Values:
        return self.shift + self.inner.mean

    @lazy
    def variance(self) -> Values:
        return self.inner.variance

    def tail(self, x: Values, side: Values) -> Values:
        return self.inner.tail(x - self.shift, side)

    def density(self, x: Values) -> Values:
        return self.inner.density(x - self.shift)

    def draw(self, rng: Generator) -> Values:
        return self.shift + self.inner.draw(rng)
