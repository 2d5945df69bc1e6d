"""Some rows together with their noise: all that a fit or an output may know of the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from ebshrink.core.arrays import Array, Index, Values, lazy

if TYPE_CHECKING:
    from ebshrink.core.distributions.base import Component, Posterior


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """`z` is each row's rough location, measured from the centre, and `s` its rough width.

    Grids and cells are laid out by those two. A subclass adds its own fields: one that is an array
    is a column, with a value for each row, and any other holds for all the rows.
    """

    z: Array
    s: Array

    @abstractmethod
    def posterior(self, component: "Component") -> "Posterior":
        """Of each row's effect, with this component as its prior."""

    @lazy
    def log_null(self) -> Array:
        """The log evidence of a point mass at the centre."""
        raise NotImplementedError

    @abstractmethod
    def log_density(self, log_evidence: Array) -> Array:
        """The log marginal density of each row, which differs from a log evidence by the row's constant."""

    @property
    @abstractmethod
    def p_value(self) -> Array:
        """Two-sided, against an effect at the centre."""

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
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Index) -> Self:
        return replace(self, **{name: column[index] for name, column in self.columns.items()})

    def shifted(self, centre: Values) -> Self:
        """The same rows, measured from this centre."""
        return self if isinstance(centre, float) and centre == 0 else replace(self, z=self.z - centre)

    def at(self, z: Array, s: Array) -> Self:
        """Rows with the same kind of noise, at other places."""
        return replace(self, z=z, s=s)


R = TypeVar("R", bound=Rows)


def concatenate(parts: Sequence[R]) -> R:
    """The rows of all these parts, which have one kind of noise."""
    first = parts[0]
    return replace(
        first, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in first.columns}
    )
