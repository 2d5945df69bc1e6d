"""Several tables of points end to end, so that one quick look serves the thousands of a grouped call."""

from collections.abc import Callable, Sequence

import numpy as np

from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import Array, Indices, Mask, lazy


class Tables:
    def __init__(self, tables: Sequence[Points]) -> None:
        self._tables, self.sizes = tables, np.array([len(each.weight) for each in tables])
        self.starts = self.sizes.cumsum() - self.sizes

    def _joined(self, column: Callable[[Points], Array]) -> Array:
        return column(self._tables[0]) if len(self) == 1 else np.concatenate(list(map(column, self._tables)))

    def __len__(self) -> int:
        return len(self._tables)

    @lazy
    def z(self) -> Array:
        return self._joined(lambda each: each.z)

    @lazy
    def s(self) -> Array:
        return self._joined(lambda each: each.s)

    @lazy
    def weight(self) -> Array:
        return self._joined(lambda each: each.weight)

    @lazy
    def score(self) -> Array:
        """Standard normal under the null, whatever the noise."""
        return self._joined(lambda each: each.rows.score)

    @lazy
    def owner(self) -> Indices:
        """Each point's table."""
        return np.arange(len(self)).repeat(self.sizes)

    def sum(self, values: Array | Mask) -> Array:
        return np.add.reduceat(values, self.starts, dtype=float)

    def least(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.starts)

    def for_points(self, by_table: Array) -> Array:
        return by_table if len(self) == 1 else by_table.repeat(self.sizes)

    def binned(self, bins: Indices, count: int, values: Array | None = None) -> Array:
        """The sums of the values, or the numbers of points, with shape (tables, bins)."""
        cells = bins if len(self) == 1 else bins + count * self.owner
        return np.asarray(np.bincount(cells, values, count * len(self)).reshape(-1, count), float)
