"""The three parties to Bayes' rule: rows with their likelihood, a component of a prior, and its posterior.

Parameters broadcast to (members, rows): a number, a value for each row, or a column of shape (K, 1) for a
stack of K components. A `side` is +1 for the upper tail and −1 for the lower.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from ebshrink.core.numerics.arrays import (
    WIDEST,
    Array,
    Broadcasting,
    Floats,
    Index,
    Indices,
    choose,
    is_just,
    lazy,
    take,
)
from ebshrink.core.numerics.roots import Tail, invert_tail
from ebshrink.core.parallel import BLOCK_VALUES, map_blocks

# The mean, and the second, third and fourth central moments.
Moments: TypeAlias = tuple[Floats, Floats, Floats, Floats]

_ROUNDING = 1e-15
# Ordinary estimates are within this of the least s, in logs.
_ORDINARY_LOG_SPAN = 6.0
# How many sds a distribution's body reaches.
_BODY = 3.0


@dataclass(frozen=True, eq=False)
class Rows(Broadcasting, ABC):
    """`z` is each row's rough location, measured from the centre, and `s` its rough width.

    Grids and cells are laid out by those two. A subclass adds its own fields: one that is an array
    is a column, with a value for each row, and any other holds for all the rows.
    """

    z: Array
    s: Array
    # The nodes of this noise's integral for an ordinary row, which is 1 if it needs none.
    nodes: ClassVar[int] = 1
    # Whether rows lie anywhere in (z, s), so that tiles of that plane can serve them.
    is_continuous = True

    @abstractmethod
    def log_likelihood(self, effect: Floats) -> Array:
        """The log evidence of a point mass at this distance from the centre."""

    @abstractmethod
    def log_density(self, log_evidence: Array) -> Array:
        """The log marginal density of each row, which differs from a log evidence by the row's constant."""

    @property
    @abstractmethod
    def p_value(self) -> Array:
        """Two-sided, against an effect at the centre."""

    @property
    def score(self) -> Array:
        """The z-score with this p-value and sign."""
        return np.asarray(np.copysign(ndtri(np.maximum(self.p_value / 2, np.finfo(float).tiny)), self.z))

    def size_with(self, p_value: Floats) -> Floats:
        """The |z/s| at which each row would have this p-value."""
        return np.asarray(-ndtri(p_value / 2))

    def posterior(self, component: "Component") -> "Posterior":
        """Of each row's effect, with this component as its prior."""
        return (
            component.posterior(self)
            if isinstance(self, component.conjugate_to)
            else self.integrated(component)
        )

    @abstractmethod
    def integrated(self, component: "Component") -> "Posterior":
        """The posterior where the component has no closed form for this noise."""

    @lazy
    def span(self) -> float:
        """For the worst row, an integral over a log variance needs this many times its ordinary nodes."""
        widest, least = np.max(np.abs(self.z) + self.s, initial=0), np.min(self.s, initial=np.inf)
        return max(float(np.log(widest / least)) / _ORDINARY_LOG_SPAN, 1.0) if widest else 1.0

    @property
    def cost(self) -> float:
        """The factor by which this noise multiplies a component's `cost`."""
        return self.nodes

    @lazy
    def log_null(self) -> Array:
        return self.log_likelihood(0.0)

    @lazy
    def t(self) -> Array:
        return self.z / self.s

    @lazy
    def size(self) -> Array:
        return np.abs(self.t)

    @lazy
    def log_s(self) -> Array:
        return np.log(self.s)

    @property
    def columns(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Index) -> Self:
        return type(self)(
            *[each[index] if isinstance(each, np.ndarray) else each for each in self.parameters]
        )

    def take(self, rows: Indices | slice, members: Indices | None = None) -> Self:
        return self[rows] if members is None else super().take(rows, members)

    def shifted(self, centre: Floats) -> Self:
        """The same rows, measured from this centre."""
        return self if is_just(centre, 0) else type(self)(self.z - centre, *self.parameters[1:])

    @property
    def form(self) -> Floats | None:
        """A third coordinate, like log s, for noise whose shape can differ by row."""
        return None

    def at(self, z: Array, s: Array, form: Array | None = None) -> Self:
        """Rows with the same kind of noise, at other places. Without `form`, each keeps its own."""
        return type(self)(z, s, *self.parameters[2:])

    def typical(self, z: Array, s: Array) -> Self:
        """Any number of rows whose noise has these rows' average form."""
        return self.at(z, s, None if self.form is None else np.full(len(z), np.mean(self.form)))


R = TypeVar("R", bound=Rows)


def concatenate(parts: Sequence[R]) -> R:
    """The rows of all these parts, which have one kind of noise. A number that differs becomes a column."""
    sizes = [len(part) for part in parts]

    def joined(values: Sequence[Any]) -> Any:
        if not isinstance(values[0], np.ndarray) and all(is_just(each, values[0]) for each in values):
            return values[0]
        return np.concatenate(
            [each if np.ndim(each) else np.full(size, each) for each, size in zip(values, sizes, strict=True)]
        )

    names = [field.name for field in fields(parts[0])]
    return replace(parts[0], **{name: joined([getattr(part, name) for part in parts]) for name in names})


@dataclass(frozen=True, eq=False)
class Component(Broadcasting, ABC):
    """A distribution for the true effect. Ask for its posterior with `rows.posterior(component)`."""

    # The kinds of rows for which `posterior` is written. All others are integrated numerically.
    conjugate_to: ClassVar[tuple[type[Rows], ...]] = ()
    # A flat prior has no marginal likelihood.
    is_flat: ClassVar[bool] = False

    @property
    def symmetric(self) -> bool:
        """Whether it is built only of parts that are each symmetric about 0."""
        return True

    @property
    def cost(self) -> float:
        """About how many values an ordinary row needs at once, under normal noise."""
        return 1

    def cost_on(self, rows: Rows) -> float:
        """The same for these rows and their noise. Work is cut into blocks by this."""
        return self.cost * rows.cost

    @property
    def atoms(self) -> Array:
        """Where its point masses are, with shape (atoms, rows)."""
        return np.empty((0, 1))

    @property
    def landmarks(self) -> tuple[Floats, ...]:
        """Its density's edges, poles and peaks, and the ends of its body: where a quadrature must look."""
        mean, variance, _, _ = self.moments()
        return 0.0, mean - _BODY * np.sqrt(variance), mean + _BODY * np.sqrt(variance)

    def posterior(self, rows: Rows) -> "Posterior":
        return rows.integrated(self)

    def log_evidences(self, size: int, rows: Rows) -> Array:
        """log L, of shape (size, rows), for a stack of `size` members. Each may have rows of its own."""
        count = rows.z.shape[-1]
        if (cost := size * self.cost_on(rows)) * count <= BLOCK_VALUES:
            return rows.posterior(self).log_evidence.reshape(-1, count)
        table = np.empty((size, count))

        def fill(block: slice) -> None:
            table[:, block] = rows[..., block].posterior(self).log_evidence

        map_blocks(fill, count, cost)
        return table

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """Of the continuous part."""

    @abstractmethod
    def cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def moments(self) -> Moments: ...

    @abstractmethod
    def sample(self, rng: Generator, count: int) -> Array: ...


class Posterior(ABC):
    """A component's posterior for some rows. A fit needs only the evidence, so the rest waits until asked."""

    is_log_concave = False

    def __init__(self, component: Component, rows: Rows) -> None:
        self.component = component
        self.rows = rows

    @abstractmethod
    def mean_and_variance(self) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def tail(self, x: Floats, side: Floats) -> Array:
        """The probability that μ lies strictly beyond x on this side."""

    @abstractmethod
    def density(self, x: Floats) -> Floats:
        """Of the continuous part."""

    @abstractmethod
    def expected_loss(self, x: Floats) -> Array:
        """E[max(x − μ, 0)]."""

    @lazy
    def log_evidence(self) -> Array:
        """The log marginal density of each row, less the constant that `Rows.log_density` adds."""
        raise NotImplementedError

    @lazy
    def log_ratio(self) -> Array:
        """The log Bayes factor against the null. Override it where the subtraction would cancel."""
        return self.log_evidence - self.rows.log_null

    @lazy
    def _moments(self) -> tuple[Floats, Floats]:
        return self.mean_and_variance()

    @property
    def mean(self) -> Floats:
        return self._moments[0]

    @property
    def variance(self) -> Floats:
        return self._moments[1]

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        """P(μ < 0) and P(μ > 0). Under a symmetric prior, z's own sign is the likelier."""
        if self.component.symmetric:
            wrong, is_negative = self.wrong_sign, self.rows.z < 0
        elif self.is_log_concave:
            # The mean's own side has a probability of at least 1/e, so it loses no digits as the complement.
            is_negative = np.less(self.mean, 0)
            wrong = self.tail(0.0, 2.0 * is_negative - 1)
        else:
            return self.tail(0.0, -1), self.tail(0.0, 1)
        return choose(is_negative, 1 - wrong, wrong), choose(is_negative, wrong, 1 - wrong)

    @lazy
    def wrong_sign(self) -> Array:
        """The smaller of the two signs' probabilities."""
        if self.component.symmetric:
            return self.tail(0.0, np.where(self.rows.z < 0, 1.0, -1.0))
        return np.minimum(*self.signs)

    def take(self, rows: Indices, members: Indices | None = None) -> "Posterior":
        """The posterior of these rows alone, as in `Broadcasting.take`."""
        if members is None and np.array_equal(rows, np.arange(len(self.rows))):
            return self
        return self.rows.take(rows, members).posterior(self.component.take(rows, members))

    def draw(self, rng: Generator, rows: Indices) -> Floats:
        """One draw for each of these rows, which may repeat."""
        return self.take(rows).quantile(1 - rng.random(len(rows)), 1)

    def quantile(self, level: Array, side: Floats) -> Array:
        """The x whose tail on this side is `level`, by inverting the CDF. A NaN level is skipped."""
        # The smaller tail is the one with digits to spare.
        sides, level = np.where(level > 0.5, -side, side), np.minimum(level, 1 - level)
        sd = np.minimum(np.sqrt(self.variance), WIDEST)
        # No quantile lies further out than Chebyshev's inequality allows.
        reach = 1.01 * sd / np.sqrt(level.clip(np.finfo(float).tiny))
        low, high = self.mean - reach, self.mean + reach
        on_atom, low, high = self._between_atoms(np.where(sides < 0, level, 1 - level), low, high)
        start = np.clip(self.mean - sides * sd * ndtri(level), low, high)

        def tails(chosen: Indices) -> Tail:
            posterior, towards = self.take(chosen), sides[chosen]
            return lambda x: (posterior.tail(x, towards), posterior.density(x))

        start[on_atom == on_atom] = np.nan
        return np.fmin(on_atom, invert_tail(tails, level, sides, start, low, high))

    def _between_atoms(self, below: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """The atom at which the CDF passes `below`, or else NaN and a bracket that holds no atom."""
        if not len(atoms := self.component.atoms):
            return np.full(below.shape, np.nan), low, high
        edges = np.pad(np.sort(atoms, axis=0), [(1, 1), (0, 0)], constant_values=(-np.inf, np.inf))
        rows = np.arange(len(below))
        before, after = np.zeros_like(rows), np.full_like(rows, len(edges) - 1)
        while (after - before > 1).any():
            middle = (before + after + 1) // 2
            reached = self.tail(take(edges, rows, middle), 1) <= 1 - below
            before, after = np.where(reached, before, middle), np.where(reached, middle, after)
        left, right = take(edges, rows, before), take(edges, rows, after)
        on_atom = np.where(self.tail(right, -1) <= below + _ROUNDING, right, np.nan)
        return on_atom, np.maximum(low, left), np.minimum(high, right)
