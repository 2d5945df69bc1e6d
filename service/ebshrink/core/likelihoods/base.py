"""Some rows together with their noise: all that a fit or an output may know of the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import ndtri

from ebshrink.core.arrays import Array, Broadcasting, Floats, Index, Indices, is_just, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.likelihoods.quadrature import NODES, QuadraturePosterior


@dataclass(frozen=True, eq=False)
class Rows(Broadcasting, ABC):
    """`z` is each row's rough location, measured from the centre, and `s` its rough width.

    Grids and cells are laid out by those two. A subclass adds its own fields: one that is an array
    is a column, with a value for each row, and any other holds for all the rows.
    """

    z: Array
    s: Array
    # The factor by which this noise multiplies a component's `cost`.
    cost = NODES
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

    def posterior(self, component: Component) -> Posterior:
        """Of each row's effect, with this component as its prior."""
        return (
            component.posterior(self)
            if isinstance(self, component.conjugate_to)
            else self.integrated(component)
        )

    def integrated(self, component: Component) -> Posterior:
        """The posterior where the component has no closed form for this noise."""
        return QuadraturePosterior(component, self)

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
        return self if is_just(centre, 0) else replace(self, z=self.z - centre)

    @property
    def form(self) -> Floats | None:
        """A third coordinate, like log s, for noise whose shape can differ by row."""
        return None

    def at(self, z: Array, s: Array, form: Array | None = None) -> Self:
        """Rows with the same kind of noise, at other places. Without `form`, each keeps its own."""
        return replace(self, z=z, s=s)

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
