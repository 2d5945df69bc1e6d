"""The columns that say again how large each estimate is against its error: statistics and p-values."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from ebshrink.core.arrays import Array
from ebshrink.tables import vocabulary
from ebshrink.tables.arrays import evenly_spaced
from ebshrink.tables.columns import P_VALUES, TESTS, Columns, Kind, Spread
from ebshrink.tables.formulas import statistic_size
from ebshrink.tables.numbers import numbers_or_nan
from ebshrink.tables.options import TableOptions
from ebshrink.tables.producers import producers_of
from ebshrink.tables.rounding import bounds, half_unit
from ebshrink.tables.source import Source

SAMPLE_ROWS = 2000
FEWEST_ROWS = 3
# Of a wide table, only the columns this near to the estimates are looked at.
_REACH = 12
_FEWEST_DF = 2
_CLEAR = 0.4  # a rank correlation
SMALLEST_P = 1e-300
# Added to statistics before they are compared as ratios, since those near 0 say little.
_FLOOR = 0.1
_PATTERNS = {
    "t": vocabulary.STATISTIC,
    "squared": vocabulary.SQUARED_STATISTIC,
    "p": vocabulary.P_VALUE,
    "log_p": vocabulary.LOG_P_VALUE,
}


@dataclass(frozen=True, eq=False)
class Witness:
    """A column read as a test of each estimate against 0. Ranges have the shape (2, rows)."""

    kind: Kind
    column: int
    values: Array

    @property
    def spread(self) -> Spread:
        return Spread(self.kind, (self.column,), zero=half_unit(self.values) if self.kind == "p" else 0.0)

    @cached_property
    def p(self) -> Array:
        """The range of each p-value. Zeros, and a least value that repeats, are only bounds."""
        if self.kind == "log_p":
            high, low = 10 ** -bounds(np.abs(self.values))
            return np.array([low, np.maximum(high, SMALLEST_P)])
        low, high = bounds(self.values)
        is_least = self.values == np.nanmin(self.values)
        is_bound = (self.values < SMALLEST_P) | (is_least & (is_least.sum() > 1))
        ceiling = high[self.values >= SMALLEST_P].min(initial=1)
        return np.array([np.where(is_bound, 0, low), np.where(is_bound, ceiling, np.minimum(high, 1))])

    @cached_property
    def size(self) -> Array:
        """The range of |z/s|, if the noise is normal."""
        if self.kind in P_VALUES:
            return statistic_size("p", np.log10(self.p[::-1]))
        return statistic_size(self.kind, bounds(np.abs(self.values)))

    @cached_property
    def size_with_any_df(self) -> Array:
        if self.kind not in P_VALUES:
            return self.size
        return np.array([self.size[0], np.abs(stdtrit(_FEWEST_DF, np.maximum(self.p[0], 1e-50) / 2))])

    def tests_against_one(self, z: Array) -> bool:
        """Whether evidence grows as the estimates fall from 1 towards 0, as it does for ratios."""
        if not could_be_ratios(z):
            return False
        if self.kind == "t" and (self.values < 0).any():
            return not (np.sign(z - 1) * self.values < 0).any()
        below, above = (z < 1) & ~np.isnan(self.values), z > 1
        falling, rising = (rank_correlation(z[side], self.size[0, side]) for side in (below, above))
        # At least two of the correlation's own standard errors.
        return bool(falling < -max(_CLEAR, 2 / np.sqrt(below.sum())) and not rising < _CLEAR / 2)


class Sample:
    """Rows from all over a table, with the columns near its estimates as numbers."""

    def __init__(self, source: Source, columns: Columns, options: TableOptions) -> None:
        self.names, self.plain = source.names, vocabulary.plain_names(source.names)
        self.own = (columns.z, *columns.spread.columns)
        self.producers = producers_of(self.plain[columns.z], self.plain)
        self.is_moderated = any(each.moderated for each in self.producers)
        self._source, self._options = source, options
        self._values: dict[int, Array] = {}
        self.near = [each for each in range(len(self.names)) if abs(each - columns.z) <= _REACH]

    def cells(self, column: int) -> pa.ChunkedArray:
        return evenly_spaced(self._source.table.select([column]), SAMPLE_ROWS).column(0)

    def __getitem__(self, column: int) -> Array:
        """Infinite values count as missing."""
        if column not in self._values:
            values = numbers_or_nan(self.cells(column), self._options)
            self._values[column] = np.where(np.isfinite(values), values, np.nan)
        return self._values[column]

    def witness(self, kind: Kind, column: int) -> Witness | None:
        """None if the column's values rule that out."""
        values = self[column][~np.isnan(self[column])]
        if not len(values) or (kind == "p" and not 0 <= values.min() <= values.max() <= 1):
            return None
        return Witness(kind, column, self[column])

    @cached_property
    def named(self) -> list[Witness]:
        """The other columns whose names say that they are tests, statistics first."""
        found = (
            self.witness(self._unsigned(column) if kind == "t" else kind, column)
            for kind in TESTS
            for column, name in enumerate(self.plain)
            if column not in self.own and _PATTERNS[kind].fullmatch(name)
        )
        return [each for each in found if each and (len(each.values) == 1 or _varies(each.values))]

    def _unsigned(self, column: int) -> Kind:
        """A `stat` that is never negative, beside estimates that are, is a chi-square, as in DESeq2's LRT."""
        is_squared = self.plain[column].startswith("stat") and not (self[column] < 0).any()
        return "squared" if is_squared and (self[self.own[0]] < 0).any() else "t"

    @cached_property
    def unnamed(self) -> list[Witness]:
        """Whatever else could be a test, in any language. Only a close match with one means anything."""
        taken = {*self.own, *(each.column for each in self.named)}
        columns = [column for column in self.near if column not in taken and _is_measured(self[column])]
        kinds: tuple[Kind, ...] = ("t", "squared", "p")
        return [each for kind in kinds for column in columns if (each := self.witness(kind, column))]

    @cached_property
    def intervals(self) -> list[tuple[int, ...]]:
        """Neighbouring columns that hold the estimate between them."""
        z = self[self.own[0]]
        pairs = [pair for pair in pairwise(self.near) if set(pair).isdisjoint(self.own)]
        return [
            (lower, upper)
            for lower, upper in pairs
            if (self[lower] < self[upper]).any() and not ((self[lower] > z) | (z > self[upper])).any()
        ]

    @cached_property
    def has_rivals(self) -> bool:
        """Whether the table's tests could belong to another estimate, or to another standard error."""
        return any(
            name in vocabulary.ESTIMATES or not set(vocabulary.STANDARD_ERRORS[1:]).isdisjoint(_parts(name))
            for column, name in enumerate(self.plain)
            if column not in self.own and not np.isnan(self[column]).all()
        )


def could_be_ratios(values: Array) -> bool:
    """Whether they lie around 1."""
    present = values[~np.isnan(values)]
    return bool(len(present) and present.min() >= 0 and present.max() > 1 and 0.2 < np.median(present) < 5)


def _parts(name: str) -> list[str]:
    return [name, *name.split("_"), name.removeprefix("lfc")]


def _varies(values: Array) -> bool:
    return bool(np.nanmin(values) < np.nanmax(values))


def _is_measured(values: Array) -> bool:
    """Not counts, codes or a few repeated values, which could match anything within their rounding."""
    distinct = np.unique(values[~np.isnan(values)])
    return bool((distinct % 1 != 0).sum() >= max(FEWEST_ROWS, min(len(values), 20) // 2))


def gaps(size: Array, other: Array, floor: float = _FLOOR) -> Array:
    """By what logarithm each range lies above the other's, or below if negative; 0 where they overlap."""
    above = np.log((size[0] + floor) / (other[1] + floor))
    below = np.log((size[1] + floor) / (other[0] + floor))
    return np.asarray(np.maximum(above, 0) + np.minimum(below, 0))


def rank_correlation(first: Array, second: Array) -> float:
    """Over the rows that have both. NaN for too few."""
    rows = ~np.isnan(first) & ~np.isnan(second)
    if rows.sum() < FEWEST_ROWS:
        return np.nan
    ranks = [np.searchsorted(np.sort(each[rows]), each[rows]) for each in (first, second)]
    return float(np.asarray(np.corrcoef(ranks))[0, 1])
