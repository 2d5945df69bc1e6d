"""What every component of a prior, and its posterior, must answer.

Parameters broadcast against the rows: a number, one value per row, or a column of shape (K, 1) for
a bank of K components. A `side` is +1 for the upper tail and −1 for the lower.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ebshrink.core.arrays import Array, Indices, Values, lazy
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.roots import Equation, solve_increasing


@dataclass(frozen=True, eq=False)
class Component(ABC):
    """A distribution for the true effect."""

    @property
    def symmetric(self) -> bool:
        """Whether it is built only of parts that are each symmetric about 0."""
        return True

    @property
    def parameters(self) -> tuple[Values, ...]:
        """The arguments that would build it again."""
        return tuple(vars(self).values())

    @property
    def cost(self) -> int:
        """About how many values one row needs at once."""
        return 1

    @property
    def atoms(self) -> Array:
        """Where its point masses are."""
        return np.empty(0)

    @abstractmethod
    def posterior(self, rows: Rows) -> "Posterior": ...

    @abstractmethod
    def log_density(self, x: Array) -> Values:
        """Of the continuous part."""

    @abstractmethod
    def cdf(self, x: Array) -> Values: ...

    @abstractmethod
    def moments(self) -> tuple[Values, Values, Values, Values]:
        """The mean, and the second, third and fourth central moments."""

    @abstractmethod
    def sample(self, rng: Generator, count: int) -> Values: ...

    def take(self, chosen: Indices | slice) -> Self:
        """The component for these rows, where it has a parameter per row."""
        per_row = {name: value[chosen] for name, value in vars(self).items() if _is_vector(value)}
        return replace(self, **per_row) if per_row else self

    def members(self, chosen: Indices) -> Self:
        """A bank's chosen members, one per row."""
        banked = {name: value[chosen, 0] for name, value in vars(self).items() if _is_bank(value)}
        return replace(self, **banked)


def _is_vector(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1


def _is_bank(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


class Posterior(ABC):
    """A component's posterior for some rows. Each answer is worked out when first asked for."""

    def __init__(self, component: Component, rows: Rows) -> None:
        self.component = component
        self.rows = rows

    @lazy
    def log_evidence(self) -> Values:
        """log f(z) + log(s√(2π)), so that it has no units."""
        raise NotImplementedError

    @lazy
    def log_ratio(self) -> Values:
        """The log Bayes factor against the null. Override it where the subtraction would cancel."""
        return self.log_evidence - self.rows.log_null

    @lazy
    def mean(self) -> Values:
        raise NotImplementedError

    @lazy
    def variance(self) -> Values:
        raise NotImplementedError

    @lazy
    def signs(self) -> tuple[Values, Values]:
        """P(μ < 0) and P(μ > 0)."""
        return self.tail(0.0, -1), self.tail(0.0, 1)

    @lazy
    def wrong_sign(self) -> Values:
        """The smaller of the two signs' probabilities."""
        return np.minimum(*self.signs)

    @abstractmethod
    def tail(self, x: Values, side: Values) -> Values:
        """The probability that μ lies strictly beyond x on this side."""

    @abstractmethod
    def density(self, x: Values) -> Values:
        """Of the continuous part."""

    def draw(self, rng: Generator) -> Values:
        return self.quantile(1 - rng.random(np.shape(self.mean)), 1)

    def quantile(self, level: Array, side: Values) -> Values:
        """The x whose tail on this side is `level`, by inverting the CDF. A NaN level is skipped."""
        # The smaller tail is the one with digits to spare.
        side, level = np.where(level > 0.5, -side, side), np.minimum(level, 1 - level)
        sd = np.sqrt(self.variance)
        # No quantile lies further out than Chebyshev's inequality allows.
        reach = 1.01 * sd / np.sqrt(level.clip(1e-300))
        low, high = self.mean - reach, self.mean + reach
        on_atom, low, high = self._between_atoms(np.where(side < 0, level, 1 - level), low, high)
        start = np.clip(self.mean - side * sd * ndtri(level), low, high)

        def equations(chosen: Indices) -> Equation:
            whole = len(chosen) == len(level)
            posterior = self if whole else self.rows[chosen].posterior(self.component.take(chosen))
            wanted, towards = level[chosen], side[chosen]

            def equation(x: Array) -> tuple[Array, Array]:
                tail = posterior.tail(x, towards)
                return towards * np.log(wanted / tail), posterior.density(x) / tail

            return equation

        start[on_atom == on_atom] = np.nan
        if np.isnan(start).all():
            return on_atom
        return np.fmin(on_atom, solve_increasing(equations, start, low, high, 1e-6))

    def _between_atoms(self, below: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """The atom at which the CDF passes `below`, or else NaN and a bracket that holds no atom."""
        atoms = np.unique(self.component.atoms)
        if not len(atoms):
            return np.full(below.shape, np.nan), low, high
        edges = np.concatenate([[-np.inf], atoms, [np.inf]])
        before, after = np.zeros(below.shape, np.intp), np.full(below.shape, len(edges) - 1)
        while (after - before > 1).any():
            middle = (before + after + 1) // 2
            reached = self.tail(edges[middle], 1) <= 1 - below
            before, after = np.where(reached, before, middle), np.where(reached, middle, after)
        inside = self.tail(edges[after], -1) <= below + 1e-15
        on_atom = np.where(inside, edges[after], np.nan)
        return on_atom, np.maximum(low, edges[before]), np.minimum(high, edges[after])
