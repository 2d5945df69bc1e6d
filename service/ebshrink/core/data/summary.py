"""Pseudo-observations for many rows: a few thousand weighted points with nearly the same likelihood.

Rows fall into cells by log s and by their distance from a centre. A cell keeps its count and a few
moments, and up to four points that match them take its place. Summaries of shards add up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import Array, Floats, is_just
from ebshrink.core.parallel import map_blocks

# The sides of a cell's four pseudo-observations: across it, and up it.
_SIDEWAYS, _UPWARDS = np.array([[-1.0], [-1.0], [1.0], [1.0]]), np.array([[-1.0], [1.0], [-1.0], [1.0]])
# With the count.
_MOMENTS = 7
# A variance within a cell that rounding alone could give.
_NO_SPREAD = 1e-8
# A cell's depth in the noise's form, which matters less than the other two coordinates.
_FORM_STEPS = 2
# Up to so many cells, a full table is quicker than a sort.
_DENSE_CELLS_PER_ROW, _DENSE_CELLS = 4, 10_000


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
    # No cell straddles any of these |z/s|.
    steps: tuple[float, ...] = ()

    def nearest_edges(self, log_distance: Array) -> Array:
        """Past the knee, cells are wider than s and share their edges, whatever their s.

        A component that ends inside such a cell would fit the pseudo-observations better than the rows.
        """
        if np.isinf(self.knee):
            return log_distance
        origin, spacing = np.log(self.knee / 2), self.step / self.knee
        return np.asarray(origin + spacing * np.round((log_distance - origin) / spacing))

    def distance(self, across: Array) -> Array:
        """The t at this first coordinate."""
        t = across * self.step
        return t if np.isinf(self.knee) else self.knee * np.sinh(t / self.knee)


@dataclass(frozen=True, eq=False)
class Summary:
    """For each occupied cell, its corner and the sums of 1, u, v, u², uv, v² and v³ over offsets from it.

    Where the rows have a `form`, corners have a third coordinate, and the last sum is that of the forms.
    """

    layout: Layout
    # No rows, but their kind of noise.
    noise: Rows
    corners: Array
    sums: Array

    def folded(self) -> "Summary":
        """With each cell below the centre added to its mirror image."""
        across, *others = self.corners
        count, u, v, uu, uv, vv, *rest = self.sums
        mirrored = np.array([count, count - u, v, count - 2 * u + uu, v - uv, vv, *rest])
        sums = np.where(across < 0, mirrored, self.sums)
        totals = _totals([np.maximum(across, -1 - across), *others], sums)
        return Summary(replace(self.layout, folded=True), self.noise, *totals)

    def points(self) -> Points:
        across, up, weight = _pseudo_observations(self.corners[0], self.corners[1], self.sums[:_MOMENTS])
        used = np.flatnonzero(weight > 0)
        s = np.exp(up.take(used) * self.layout.step)
        unit = np.exp(self.corners[1] * self.layout.step).take(used, mode="wrap") if self.layout.level else s
        forms = [(each / self.sums[0]).take(used, mode="wrap") for each in self.sums[_MOMENTS:]]
        return Points(
            self.noise.at(self.layout.distance(across.take(used)) * unit, s, *forms), weight.take(used)
        )


def _pseudo_observations(left: Array, bottom: Array, sums: Array) -> tuple[Array, Array, Array]:
    """Places and weights, of shape (4, cells), that match each cell's moments.

    In v, Gauss's two-point rule: with variance σ² and third moment κ, its nodes are κ/2σ² ± √((κ/2σ²)² + σ²)
    from the mean. At each node, a pair lies one residual sd to either side of the regression line of u on v.
    """
    count = sums[0]
    u, v, uu, uv, vv, vvv = sums[1:] / count
    variance, covariance = vv - v * v, uv - u * v
    has_spread = variance > _NO_SPREAD
    inverse = np.where(has_spread, 1 / variance, 0.0)
    skew = 0.5 * (vvv - v * (3 * variance + v * v)) * inverse
    reach = np.sqrt(skew * skew + variance * has_spread)
    rise = skew + _UPWARDS * reach
    part = np.where(has_spread, 0.5 - _UPWARDS * (skew / (2 * reach)), _UPWARDS > 0)
    residual = uu - u * u - covariance * covariance * inverse
    has_residual = residual > _NO_SPREAD
    across = (left + u) + covariance * inverse * rise + _SIDEWAYS * np.sqrt(residual * has_residual)
    return across, bottom + v + rise, count * part * np.where(has_residual, 0.5, _SIDEWAYS > 0)


def summarise(layout: Layout, rows: Rows, weight: Array | None = None) -> Summary:
    """The summary of at least one usable row."""
    noise = rows[np.empty(0, np.intp)]

    def block_summary(block: slice) -> Summary:
        some, w = rows[block], 1.0 if weight is None else weight[block]
        corners, terms = _cells(layout, some, w)
        if (form := some.form) is not None:
            corners.append(np.floor(form / (_FORM_STEPS * layout.step)) + np.zeros(len(some)))
            terms.append(w * form)
        if layout.steps:
            corners.append(np.digitize(some.size, layout.steps).astype(float))
        return Summary(layout, noise, *_totals(corners, terms))

    return combine(map_blocks(block_summary, len(rows), 0.5))


def _cells(layout: Layout, rows: Rows, w: Floats) -> tuple[list[Array], list[Floats]]:
    """Each row's corner, in coordinates (u, v) where cells are unit squares, and its weighted terms."""
    step, knee = layout.step, layout.knee
    v = rows.log_s * (1 / step)
    height = np.floor(v)
    t = rows.shifted(layout.centre).z / (np.exp(height * step) if layout.level else rows.s)
    t = np.abs(t) if layout.folded else t
    u = t / step if math.isinf(knee) else np.arcsinh(t * (1 / knee)) * (knee / step)
    across = np.floor(u)
    u -= across
    v -= height
    wu, wv = (u, v) if is_just(w, 1) else (w * u, w * v)
    wvv = wv * v
    return [across, height], [w, wu, wv, wu * u, wu * v, wvv, wvv * v]


def summarised(points: Points, layout: Layout) -> Points:
    """Fewer pseudo-observations. The layout's centre must be 0."""
    layout = replace(layout, steps=points.selection.rule.steps if points.selection else ())
    return replace(summarise(layout, points.rows, points.weight).points(), selection=points.selection)


def combine(summaries: list[Summary]) -> Summary:
    """The summary of all the rows behind these summaries, which share a layout."""
    if len(summaries) == 1:
        return summaries[0]
    corners = np.concatenate([each.corners for each in summaries], axis=1)
    sums = np.concatenate([each.sums for each in summaries], axis=1)
    return Summary(summaries[0].layout, summaries[0].noise, *_totals(corners, sums))


def _totals(corners: Sequence[Array] | Array, terms: Sequence[Floats] | Array) -> tuple[Array, Array]:
    """The corners of the occupied cells, and the sums of the terms in each."""
    lowest = np.array([each.min() for each in corners])
    shape = [int(each.max() - low) + 1 for each, low in zip(corners, lowest, strict=True)]
    is_dense = math.prod(shape) <= _DENSE_CELLS_PER_ROW * len(corners[0]) + _DENSE_CELLS
    key = corners[0] - lowest[0] if is_dense else 1.0 * np.unique(corners[0], return_inverse=True)[1]
    for each, low, size in zip(corners[1:], lowest[1:], shape[1:], strict=True):
        key = key * size + (each - low)
    cell = key.astype(np.intp)
    if not is_dense:
        _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    table = np.zeros((len(terms), math.prod(shape) if is_dense else len(first)))
    for totals, term in zip(table, terms, strict=True):
        np.add.at(totals, cell, term)
    if not is_dense:
        return np.array([each[first] for each in corners]), table
    occupied = table[0].nonzero()[0]
    return np.array(np.unravel_index(occupied, shape)) + lowest[:, None], table.take(occupied, axis=1)
