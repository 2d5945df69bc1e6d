"""Where a row lies along each covariate: between two knots, or at a label.

A term is a table with a value for each knot or label, so the terms of all the covariates are one table,
and a row's sum of terms is a sparse weighted sum of its entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy

from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import Array, Indices, Mask, lazy
from ebshrink.core.request.covariate_columns import Labels, as_labels, field_of
from ebshrink.core.request.errors import InputError

_FEW_KNOTS = 64


@dataclass(frozen=True, eq=False)
class Knots:
    """A term is linear between knots and level beyond them. The rows' own error is measured in logs."""

    name: str
    knots: Array
    is_own_error: bool = False

    def __len__(self) -> int:
        return len(self.knots)

    @property
    def coordinates(self) -> Array:
        return np.log(self.knots) if self.is_own_error else self.knots

    def place(self, batch: Batch) -> Array:
        """The number of the knot before each row, plus its share of the way to the next. NaN is unknown."""
        column = batch.rows.log_s if self.is_own_error else batch.covariates.get(self.name)
        if isinstance(column, Labels) and (column.codes >= 0).any():
            reason = "has labels, but the prior depends on it as a number"
            raise InputError(reason, field_of(self.name))
        if not isinstance(column, np.ndarray):
            return np.full(len(batch), np.nan)
        knots = self.coordinates
        # With so few knots, comparing with them all is quicker than the searches of `np.interp`.
        if len(knots) > _FEW_KNOTS:
            return np.interp(column, knots, np.arange(len(knots)))
        before = (column >= knots[1:-1, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)
        return np.asarray(before + ((column - knots[before]) / np.diff(knots)[before]).clip(0, 1))


@dataclass(frozen=True, eq=False)
class LabelSet:
    name: str
    labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.labels)

    @lazy
    def _numbers(self) -> dict[str, int]:
        numbers = {label: number for number, label in enumerate(self.labels)}
        # Python, R and JSON each spell a boolean their own way.
        booleans = (
            (label, number) for label, number in numbers.items() if label.lower() in ("true", "false")
        )
        return {
            spell(label): number for label, number in booleans for spell in (str.lower, str.title, str.upper)
        } | numbers

    def place(self, batch: Batch) -> Array:
        """The number of each row's label. NaN is unknown."""
        if self.name not in batch.covariates:
            return np.full(len(batch), np.nan)
        column = as_labels(batch.covariates[self.name])
        return np.array([*(self._numbers.get(name, np.nan) for name in column.names), np.nan])[column.codes]


Axis: TypeAlias = Knots | LabelSet


def spans(axes: Sequence[Axis]) -> list[slice]:
    """Each axis's entries in the table. Entry 0 is the intercept."""
    ends = np.cumsum([1, *map(len, axes)]).tolist()
    return list(map(slice, ends, ends[1:]))


@dataclass(frozen=True, eq=False)
class Placement:
    """Row i takes `shares[i]` of the table's `entries[i]`. `is_known` is of shape (axes, rows).

    The intercept and then each axis has `lengths` entries in the table, of which a row takes `widths`.
    """

    entries: Indices
    shares: Array
    is_known: Mask
    lengths: Indices
    widths: Indices

    @classmethod
    def of(cls, axes: Sequence[Axis], batch: Batch) -> "Placement":
        entries, shares, is_known = [np.zeros(len(batch), np.intp)], [np.ones(len(batch))], []
        for axis, span in zip(axes, spans(axes), strict=True):
            place = axis.place(batch)
            is_known.append(known := ~np.isnan(place))
            place[~known] = 0
            before = np.minimum(place.astype(np.intp), len(axis) - 1 - isinstance(axis, Knots))
            entries.append(span.start + before)
            shares.append(known - (place - before))
            if isinstance(axis, Knots):
                entries.append(entries[-1] + 1)
                shares.append(place - before)
        lengths = np.array([1, *map(len, axes)])
        widths = np.array([1, *(1 + isinstance(each, Knots) for each in axes)])
        return cls(np.stack(entries, axis=1), np.stack(shares, axis=1), np.array(is_known), lengths, widths)

    @staticmethod
    def joined(parts: Sequence["Placement"]) -> "Placement":
        if len(parts) == 1:
            return parts[0]
        return replace(
            parts[0],
            entries=np.vstack([each.entries for each in parts]),
            shares=np.vstack([each.shares for each in parts]),
            is_known=np.hstack([each.is_known for each in parts]),
        )

    def __getitem__(self, rows: Indices | slice) -> "Placement":
        return replace(
            self, entries=self.entries[rows], shares=self.shares[rows], is_known=self.is_known[:, rows]
        )

    def up_to(self, size: int) -> "Placement":
        """Along the axes that make up the first so many entries."""
        count = np.count_nonzero(self.lengths.cumsum() <= size)
        lengths, widths = self.lengths[:count], self.widths[:count]
        columns = np.s_[:, : widths.sum()]
        return Placement(
            self.entries[columns], self.shares[columns], self.is_known[: count - 1], lengths, widths
        )

    @lazy
    def size(self) -> int:
        return int(self.lengths.sum())

    @property
    def most_cells(self) -> int:
        """A bound on the cells of `gram` that pair one axis with another."""
        reached = len(self.shares) * np.outer(self.widths, self.widths)
        cells = np.minimum(reached, np.outer(self.lengths, self.lengths))
        return int(cells.sum() - cells.trace())

    def is_placed(self, needed: Mask) -> Mask:
        """Whether each row is known along some axis, and along all those that are needed."""
        return np.asarray(self.is_known.any(axis=0) & self.is_known[needed].all(axis=0))

    @lazy
    def _matrix(self) -> "scipy.sparse.csr_array":
        count, width = self.shares.shape
        cells = self.shares.ravel(), self.entries.ravel(), np.arange(0, count * width + 1, width)
        return scipy.sparse.csr_array(cells, shape=(count, self.size))

    @lazy
    def _transpose(self) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array(self._matrix.T)

    def sums(self, tables: Array) -> Array:
        """From values of shape (tables, entries), each row's sums, of shape (tables, rows)."""
        return np.array(
            [self._matrix @ each if each.any() else np.zeros(len(self.shares)) for each in tables]
        )

    def totals(self, values: Array) -> Array:
        """The transpose of `sums`."""
        return np.array([each @ self._matrix if each.any() else np.zeros(self.size) for each in values])

    def gram(self, weight: Array) -> "scipy.sparse.csr_array":
        """The sum over the rows of the weight times the products of their shares."""
        left = self._transpose
        return (
            scipy.sparse.csr_array((left.data * weight[left.indices], left.indices, left.indptr), left.shape)
            @ self._matrix
        )
