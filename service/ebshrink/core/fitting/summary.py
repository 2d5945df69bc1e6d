"""Stand-ins for many rows: a few thousand weighted points with nearly the same likelihood.

Rows fall into cells by log s and by their distance from a centre. A cell keeps its count and its
first and second moments, and up to three points that match them stand in for it. Summaries add.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array, Values
from ebshrink.core.components.base import Rows
from ebshrink.core.parallel import map_blocks

# Three equally weighted points with mean 0 and identity covariance.
_TRIANGLE = np.sqrt([[1.5], [0.5]]) * np.array([[-1.0, 0.0, 1.0], [-1.0, 2.0, -1.0]])
_NO_SPREAD = 1e-11


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted rows. `z` is measured from some centre."""

    z: Array
    s: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.z)

    def shifted(self, centre: float) -> "Points":
        return Points(self.z - centre, self.s, self.weight) if centre else self

    def null_log_likelihood(self) -> float:
        """Under a point mass at the centre."""
        rows = Rows(self.z, self.s)
        return float(self.weight @ rows.log_density(rows.log_null))

    def quantiles(self, levels: Values) -> Values:
        return np.quantile(self.z, levels, weights=self.weight, method="inverted_cdf")


@dataclass(frozen=True)
class Layout:
    """Cells `step` wide in log s and in t = (z − centre)/s, which widen in proportion past t = `knee`.

    `folded` merges the signs of t. `level` measures z in one s for the whole cell, which suits
    components away from the centre, whose edges lie at a fixed z.
    """

    centre: float
    step: float
    knee: float = 4.0
    folded: bool = False
    level: bool = False

    def place(self, z: Array, s: Array) -> tuple[Array, Array]:
        """Coordinates in which cells are unit squares."""
        height = np.log(s) * (1 / self.step)
        t = (z - self.centre if self.centre else z) / self._unit(height, s)
        if self.folded:
            t = np.abs(t, out=t)
        if np.isinf(self.knee):
            return t / self.step, height
        t *= 1 / self.knee
        return np.multiply(np.arcsinh(t, out=t), self.knee / self.step, out=t), height

    def _unit(self, height: Array, s: Array) -> Values:
        return np.exp(np.floor(height) * self.step) if self.level else s

    def nearest_edges(self, log_distance: Array) -> Values:
        """Past the knee, cells are wider than s and share their edges, whatever their s.

        A component that ends inside such a cell would fit the stand-ins better than it fits the rows.
        """
        if np.isinf(self.knee):
            return log_distance
        origin, spacing = np.log(self.knee / 2), self.step / self.knee
        return origin + spacing * np.round((log_distance - origin) / spacing)

    def distance(self, across: Array) -> Values:
        """The t at this first coordinate."""
        t = across * self.step
        return t if np.isinf(self.knee) else self.knee * np.sinh(t / self.knee)


@dataclass(frozen=True, eq=False)
class Summary:
    """For each occupied cell, its corner and the sums of 1, u, v, u², uv and v² over offsets from it."""

    layout: Layout
    corners: Array
    sums: Array

    def points(self) -> Points:
        count = self.sums[0]
        u, v, uu, uv, vv = self.sums[1:] / count
        uu, uv, vv = uu - u * u, uv - u * v, vv - v * v
        spread = np.sqrt(np.where(uu > _NO_SPREAD, uu, 0.0))
        lean = np.where(spread > 0, uv / spread, 0.0)
        rest = vv - lean * lean
        rest = np.sqrt(np.where(rest > _NO_SPREAD, rest, 0.0))
        # A triangle is lopsided, so neighbouring cells point opposite ways and their errors cancel.
        first, second = (
            _TRIANGLE[0][:, None],
            _TRIANGLE[1][:, None] * (2 * (self.corners.sum(axis=0) % 2) - 1),
        )
        kept = 1 + np.sign(spread) + np.sign(rest)
        pair = np.array([[-1.0], [1.0], [0.0]])
        first, second = np.where(kept == 3, first, pair), np.where(kept == 3, second, pair)
        used = np.arange(3)[:, None] < kept
        across = (self.corners[0] + u + spread * first)[used]
        height = self.corners[1] + v + lean * first + rest * second
        s = np.exp(height[used] * self.layout.step)
        unit = np.exp(np.broadcast_to(self.corners[1], used.shape)[used] * self.layout.step)
        z = self.layout.distance(across) * (unit if self.layout.level else s)
        return Points(z, s, np.broadcast_to(count / kept, used.shape)[used])


def summarise(layout: Layout, z: Array, s: Array, weight: Array | None = None) -> Summary:
    """The summary of at least one usable row."""

    def block_summary(block: slice) -> Summary:
        u, v = layout.place(z[block], s[block])
        across, height = np.floor(u), np.floor(v)
        u -= across
        v -= height
        if weight is None:
            return _totals(layout, across, height, (None, u, v, u * u, u * v, v * v))
        w = weight[block]
        return _totals(layout, across, height, (w, w * u, w * v, w * u * u, w * u * v, w * v * v))

    return combine(map_blocks(block_summary, len(z), 0.5))


def combine(summaries: list[Summary]) -> Summary:
    """The summary of all the rows behind these summaries, which share a layout."""
    if len(summaries) == 1:
        return summaries[0]
    across, height = np.concatenate([each.corners for each in summaries], axis=1)
    sums = np.concatenate([each.sums for each in summaries], axis=1)
    return _totals(summaries[0].layout, across, height, sums)


def _totals(layout: Layout, across: Array, height: Array, terms: Iterable[Array | None]) -> Summary:
    left, bottom = across.min(), height.min()
    depth = height.max() - bottom + 1
    columns = None
    if (across.max() - left + 1) * depth > 4 * len(across) + 10_000:
        columns, rank = np.unique(across, return_inverse=True)
        keys, cell = np.unique(rank * depth + (height - bottom), return_inverse=True)
        sums = np.array([np.bincount(cell, term) for term in terms], float)
    else:
        cell = ((across - left) * depth + (height - bottom)).astype(np.intp)
        table = [np.bincount(cell, term) for term in terms]
        keys = np.flatnonzero(table[0])
        sums = np.array([totals[keys] for totals in table], float)
    column, row = np.divmod(keys.astype(np.intp), int(depth))
    corners = np.array([column + left if columns is None else columns[column], row + bottom])
    return Summary(layout, corners, sums)
