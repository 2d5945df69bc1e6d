"""The two things that can stand between an effect and its row: noise, and selection.

Each kind is a record whose fields are those that it adds to a prior's `noise`. It is in force where the
prior has any of them. `registry` lists the kinds.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeAlias

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array, Floats

# A prior's `noise`, by field.
NoiseFields: TypeAlias = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class NoiseModel(ABC):
    @abstractmethod
    def applied(self, rows: Rows) -> Rows:
        """The same rows, with this likelihood."""

    @classmethod
    def checked(cls, fields: NoiseFields, place: str) -> NoiseFields:
        """For what a range of numbers cannot check."""
        return fields


@dataclass(frozen=True, kw_only=True)
class SelectionRule(ABC):
    @property
    def is_scale_free(self) -> bool:
        """Whether it depends on z/s alone, so that a row's units do not matter."""
        return False

    @property
    def steps(self) -> tuple[float, ...]:
        """Each |z/s| at which w jumps by an unknown factor. A row is then taken given the step it is on."""
        return ()

    @property
    def two_sided(self) -> "SelectionRule | None":
        """What is left of it if the sign plays no part."""
        return self

    @abstractmethod
    def probability(self, rows: Rows) -> Array:
        """w(z, s): that each of these rows, which are measured from 0, was kept."""

    @abstractmethod
    def edges(self, rows: Rows) -> list[Floats]:
        """For each row's s, the |z/s| at which w jumps. Where it is smooth, give some that span its rise."""
