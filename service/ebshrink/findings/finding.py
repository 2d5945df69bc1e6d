"""What every answer has: a sentence to quote, its small print, and the rows behind it."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from ebshrink.core.data.count_table import CountTable
from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.findings.scored import Part, Scored
from ebshrink.findings.words import interval_name, number, plural

# A list shows its first rows, and keeps the others in a fold. Where no row answers, the closest few stand in.
SHOWN_ROWS, MOST_ROWS, CLOSEST_ROWS = 15, 300, 10


@dataclass(frozen=True)
class Listing:
    """Columns of finished text, by heading. A narrow screen does without the `minor` ones."""

    title: str
    columns: dict[str, list[str]]
    minor: Collection[str] = ()
    shown: int = SHOWN_ROWS
    note: str = ""
    # For a list of groups: their labels in full.
    groups: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


class Finding(ABC):
    """`answer` is one or two sentences that hold on their own, and `notes` say how to read them."""

    question: str

    @property
    @abstractmethod
    def answer(self) -> str: ...

    @property
    def notes(self) -> list[str]:
        return []

    @property
    def listings(self) -> list[Listing]:
        return []

    def __repr__(self) -> str:
        return f"{self.question} {self.answer}"


class RowsFinding(Finding):
    """Of one group. `needs` are the columns behind its answer, and `mark` the one that marks its rows."""

    needs: ClassVar[tuple[str, ...]]
    mark: ClassVar[str | None] = None
    # What a plot's legend calls the marked rows.
    marked_as: ClassVar[str] = ""

    def __init__(self, part: Part) -> None:
        self.part, self.scored, self.units = part, part.scored, part.scored.units
        self.options = part.scored.request

    @classmethod
    @abstractmethod
    def strengths(cls, scored: Scored) -> Array:
        """For each group, a figure that is at least 1 where it has something to show."""

    @classmethod
    @abstractmethod
    def overall(cls, scored: Scored, where: str) -> str:
        """The answer for all the groups. `where` counts and names those that have something to show."""

    @cached_property
    def marked(self) -> Mask:
        return np.asarray(self.part[self.mark], bool) if self.mark else np.zeros(len(self.part.places), bool)

    @property
    @abstractmethod
    def rows(self) -> Indices:
        """Those to list, in order."""

    @property
    def line(self) -> float | None:
        """The value that the rows are compared with."""
        return self.part.reference

    def _leading(self, *keys: Array) -> Indices:
        """The marked rows, or else the closest few, from the least of the first key."""
        rows, most = (
            (np.flatnonzero(self.marked), MOST_ROWS) if self.marked.any() else (self.part.known, CLOSEST_ROWS)
        )
        first = np.nan_to_num(keys[0][rows], nan=np.inf)
        rows = rows[first <= np.partition(first, most)[most]] if len(rows) > most else rows
        return rows[np.lexsort([key[rows] for key in reversed(keys)])[:most]]

    def _listing(
        self, title: str, own: dict[str, list[str]], shown: int = SHOWN_ROWS, own_first: bool = False
    ) -> list[Listing]:
        """Each row's name and estimates, with the question's `own` columns."""
        part, rows, units = self.part, self.rows, self.units
        if not len(rows):
            return []
        mean, lower, upper = (part[name][rows].tolist() for name in ("mean", "lower", "upper"))
        # All get the digits of a fairly precise row. Where the prior has pinched that, its shrinkage tells.
        widths = np.fmax(np.subtract(upper, lower), np.abs(part.raw[rows] - mean) / 10)
        errors = [float(np.quantile(widths[widths > 0], 0.25)) if widths.any() else 0.0] * len(rows)
        interval = interval_name(self.options.level)
        estimates = {
            "Best estimate": list(map(units.about, mean, errors)),
            interval: list(map(units.span, lower, upper, errors)),
        }
        measured = {
            "As measured": list(map(units.about, part.raw[rows].tolist(), errors)),
            **self._counts(rows),
        }
        columns = (own | estimates if own_first else estimates | own) | measured
        minor = [*measured, *([interval] if own_first else own)]
        names = {self.scored.noun.capitalize(): part.names_of(rows)}
        return [Listing(title, names | columns, minor, shown, self._where_marked())]

    def _counts(self, rows: Indices) -> dict[str, list[str]]:
        if not isinstance(table := self.scored.table, CountTable):
            return {}
        # Trials are whole, and shown so.
        digits = 15 if table.kind.field == "trials" else 4
        cells = [f"{table.z[row]:,.0f} / {number(table.s[row], digits)}" for row in self.part.places[rows]]
        return {f"Events / {table.kind.field}": cells}

    def _where_marked(self) -> str:
        count = int(self.marked.sum())
        if not (self.mark and count):
            return ""
        listed = f"These are the first {MOST_ROWS} of {count:,}. " * (count > MOST_ROWS)
        return listed + self._rule(plural(self.scored.noun))

    def _rule(self, nouns: str) -> str:
        if self.mark in self.scored.result.posterior:
            return (
                f"In the table of results, {self.scored.origin.prefix}{self.mark} is true for these {nouns}."
            )
        return f"To mark these {nouns} in the table of results, ask for the output {self.mark}."
