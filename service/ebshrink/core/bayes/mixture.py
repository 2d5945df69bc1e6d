"""Weighted lists of components."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, flushed_exp, lazy

# Log evidences below this differ in their last digits only, where Bayes factors may not.
_FAINT_LOG_EVIDENCE = -1e5
# For a row this many standard errors out, the rounding of its mean would pass for spread.
_FAR_OUT = 1e6


@dataclass(frozen=True, eq=False)
class Mixture(Component):
    """Stacks of components, each with weights of shape (members, rows). A row's weights sum to 1."""

    stacks: Sequence[Component]
    weights: Sequence[Array]
    conjugate_to = (Rows,)

    @lazy
    def symmetric(self) -> bool:
        return all(stack.symmetric for stack in self.stacks)

    @lazy
    def cost(self) -> float:
        return sum(stack.cost * len(weights) for stack, weights in self._pairs())

    def cost_on(self, rows: Rows) -> float:
        return sum(stack.cost_on(rows) * len(weights) for stack, weights in self._pairs())

    @property
    def atoms(self) -> Array:
        each = [stack.atoms for stack in self.stacks]
        across = np.zeros(max(atoms.shape[1] for atoms in each))
        return np.concatenate([atoms + across for atoms in each])

    def _pairs(self) -> Iterator[tuple[Component, Array]]:
        return zip(self.stacks, self.weights, strict=True)

    def take(self, rows: Indices | slice, members: Indices | None = None) -> Self:
        # Within another mixture it is a single member, and keeps all of its own.
        return super().take(rows)

    def posterior(self, rows: Rows) -> "MixturePosterior":
        parts = [rows.posterior(stack) for stack in self.stacks]
        return MixturePosterior(self, rows, parts, [np.log(weights) for weights in self.weights])

    def log_density(self, x: Array) -> Array:
        terms = [np.log(weights) + stack.log_density(x) for stack, weights in self._pairs()]
        return np.asarray(logsumexp(np.concatenate(terms), axis=0))

    def cdf(self, x: Array) -> Array:
        return np.asarray(
            reduce(np.add, ((weights * stack.cdf(x)).sum(axis=0) for stack, weights in self._pairs()))
        )

    def moments(self) -> Moments:
        table = [
            np.hstack(np.broadcast_arrays(weights, *stack.moments())) for stack, weights in self._pairs()
        ]
        weight, centre, second, third, fourth = np.concatenate(table).T
        mean = weight @ centre
        gap = centre - mean
        return (
            mean,
            weight @ (second + gap**2),
            weight @ (third + 3 * gap * second + gap**3),
            weight @ (fourth + 4 * gap * third + 6 * gap**2 * second + gap**4),
        )

    def sample(self, rng: Generator, count: int) -> Array:
        samples = np.empty(count)
        chosen = _chosen_members(rng, self.weights, np.zeros(count, np.intp))
        for stack, (here, members) in zip(self.stacks, chosen, strict=True):
            samples[here] = stack.take(here, members).sample(rng, len(here))
        return samples


def _chosen_members(
    rng: Generator, weights: Sequence[Array], rows: Indices
) -> Iterator[tuple[Indices, Indices]]:
    """Draws a member for each of these rows. For each stack: the draws that fell to it, and their members."""
    passed = np.concatenate(weights).cumsum(axis=0)
    # Row i's CDF runs from i to i + 1, so that one search serves all the rows.
    cdfs = (passed / passed[-1] + np.arange(passed.shape[1])).ravel("F")
    members = cdfs.searchsorted(rows + rng.random(len(rows)), side="right") - rows * len(passed)
    members = np.minimum(members, len(passed) - 1)
    for each in weights:
        here = np.flatnonzero((members >= 0) & (members < len(each)))
        yield here, members[here]
        members -= len(each)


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
        self._offset: Floats = 0.0
        if peak.min(initial=0) < _FAINT_LOG_EVIDENCE:
            ratios = [
                log_weight + part.log_ratio + (part.rows.log_null - rows.log_null)
                for part, log_weight in pairs
            ]
            by_ratio = np.abs(_greatest(ratios)) < np.abs(peak)
            joint = [np.where(by_ratio, *both) for both in zip(ratios, joint, strict=True)]
            peak, self._offset = _greatest(joint), np.where(by_ratio, rows.log_null, 0.0)
        self._weights = [flushed_exp(np.subtract(each, peak, out=each)) for each in joint]
        self._total = sum(weights.sum(axis=0) for weights in self._weights)
        self._log_total = peak + np.log(self._total)
        self.log_evidence = self._log_total + self._offset

    @lazy
    def shares(self) -> list[Array]:
        """For each stack, its members' posterior probabilities."""
        return [each / self._total for each in self._weights]

    def _average(self, answer: Callable[[Posterior], Floats]) -> Array:
        sums = (
            np.einsum("k...,k...->...", weights, np.broadcast_to(answer(part), weights.shape))
            for weights, part in zip(self._weights, self.parts, strict=True)
        )
        return np.asarray(reduce(np.add, sums) / self._total)

    @lazy
    def log_ratio(self) -> Array:
        return np.asarray(self._log_total + (self._offset - self.rows.log_null))

    def mean_and_variance(self) -> tuple[Array, Array]:
        centre = mean = self._average(lambda part: part.mean)
        if self.rows.size.max(initial=0) > _FAR_OUT:
            centre = mean + self._average(lambda part: part.mean - mean)
        return mean, self._average(lambda part: np.square(part.mean - centre) + part.variance)

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        if self.component.symmetric:
            return super().signs
        return self._average(lambda part: part.signs[0]), self._average(lambda part: part.signs[1])

    @lazy
    def wrong_sign(self) -> Array:
        return self._average(lambda part: part.wrong_sign) if self.component.symmetric else super().wrong_sign

    def tail(self, x: Floats, side: Floats) -> Array:
        return self._average(lambda part: part.tail(x, side))

    def density(self, x: Floats) -> Array:
        return self._average(lambda part: part.density(x))

    def expected_loss(self, x: Floats) -> Array:
        return self._average(lambda part: part.expected_loss(x))

    def draw(self, rng: Generator, rows: Indices) -> Array:
        draws = np.empty(len(rows))
        for part, (here, members) in zip(self.parts, _chosen_members(rng, self._weights, rows), strict=True):
            if len(here):
                draws[here] = part.take(rows[here], members).draw(rng, np.arange(len(here)))
        return draws


def _greatest(stacks: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.maximum, (stack.max(axis=0) for stack in stacks)))
