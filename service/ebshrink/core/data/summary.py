"""Stand-ins for many rows: a few thousand weighted points with nearly the same likelihood.

Rows fall into cells by log s and by their distance from a centre. A cell keeps its count and a few
moments, and up to four points that match them stand in for it. Summaries of shards add up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.numerics.arrays import Array, Floats, is_just
from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.likelihoods.selection import Selection
from ebshrink.core.priors.model import Model
from ebshrink.core.parallel import map_blocks

# The part of the rows, at either end, that may be set aside as strays.
FRINGE = 0.02
# The sides of a cell's four stand-ins: across it, and up it.
_SIDES = np.array([[-1.0], [-1.0], [1.0], [1.0]]), np.array([[-1.0], [1.0], [-1.0], [1.0]])
# With the count.
_MOMENTS = 7
# A variance within a cell that rounding alone could give.
_NO_SPREAD = 1e-8
# A cell's depth in the noise's form, which matters less than the other two coordinates.
_FORM_STEPS = 2
# Up to so many cells, a full table is quicker than a sort.
_DENSE_CELLS_PER_ROW, _DENSE_CELLS = 4, 10_000


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted rows. They are measured from some centre."""

    rows: Rows
    weight: Array
    # How the rows were chosen, if they are a list of hits.
    selection: Selection | None = None

    @property
    def z(self) -> Array:
        return self.rows.z

    @property
    def s(self) -> Array:
        return self.rows.s

    def __len__(self) -> int:
        return len(self.z)

    def shifted(self, centre: float) -> "Points":
        if not centre:
            return self
        return Points(
            self.rows.shifted(centre), self.weight, self.selection and self.selection.shifted(centre)
        )

    def log_chance(self, model: Model) -> Array:
        """Of each point's being selected, under a prior whose mode is measured from the centre."""
        if not self.selection:
            return np.zeros(len(self))
        # Apart, as the null's chance can be far too small to show beside the slab's.
        selection = self.selection.shifted(model.mode)
        slab = selection.log_chance(selection.nodes.posterior(model.slab).log_evidence, self.rows)
        null = selection.log_null_chance(self.rows)
        return np.asarray(np.logaddexp(np.log(model.pi) + null, np.log1p(-model.pi) + slab))

    def claiming(self) -> Rows:
        """The rows that a grid is laid out by. The effects behind hits may lie anywhere below their edge."""
        if not self.selection:
            return self.rows
        parts = np.linspace(1, 0, math.ceil(self.selection.edge) + 1)
        origin = self.selection.origin
        return concatenate([replace(self.rows, z=origin + part * (self.z - origin)) for part in parts])

    def selected_above(self, edge: float, centre: float = 0.0) -> "Points":
        """As hits. They are measured from `centre`."""
        return replace(self, selection=Selection.of(edge, self.rows.shifted(-centre)).shifted(centre))

    @property
    def are_one_sided_hits(self) -> bool:
        """Their sign may have been selected too, so it is no evidence against the null."""
        return self.selection is not None and not np.ptp(np.sign(self.z - self.selection.origin))

    def on_both_sides(self) -> "Points":
        """With one-sided hits shared between both signs."""
        if not (self.selection and self.are_one_sided_hits):
            return self
        mirrored = replace(self.rows, z=2 * self.selection.origin - self.z)
        return Points(concatenate([self.rows, mirrored]), np.tile(self.weight / 2, 2), self.selection)

    def null_log_likelihood(self) -> float:
        """Under a point mass at the centre."""
        log_chance = self.selection.log_null_chance(self.rows) if self.selection else 0.0
        return float(self.weight @ self.rows.log_density(self.rows.log_null - log_chance))

    def summarised(self, layout: "Layout") -> "Points":
        """Fewer stand-ins. The layout's centre must be 0."""
        return replace(summarise(layout, self.rows, self.weight).points(), selection=self.selection)

    def resolution(self) -> float:
        """A standard error that few rows go below."""
        return float(self.quantiles(FRINGE, of=self.s))

    def quantiles(self, levels: Sequence[float] | Floats, of: Array | None = None) -> Array:
        """Of z, or of these values. NumPy's weighted quantile takes five times as long."""
        values = self.z if of is None else of
        order = values.argsort()
        passed = self.weight[order].cumsum()
        return np.asarray(values[order[passed.searchsorted(np.multiply(levels, passed[-1]))]])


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

    def nearest_edges(self, log_distance: Array) -> Array:
        """Past the knee, cells are wider than s and share their edges, whatever their s.

        A component that ends inside such a cell would fit the stand-ins better than it fits the rows.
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
        across, up, weight = _stand_ins(
            self.corners[0], self.corners[1], tuple(self.sums[:_MOMENTS]), *_SIDES
        )
        used = np.flatnonzero(weight > 0)
        s = np.exp(up.take(used) * self.layout.step)
        unit = np.exp(self.corners[1] * self.layout.step).take(used, mode="wrap") if self.layout.level else s
        forms = [(each / self.sums[0]).take(used, mode="wrap") for each in self.sums[_MOMENTS:]]
        return Points(
            self.noise.at(self.layout.distance(across.take(used)) * unit, s, *forms), weight.take(used)
        )


def _stand_ins(
    left: Array, bottom: Array, sums: Sequence[Array], sideways: Array, upwards: Array
) -> tuple[Array, Array, Array]:
    """Per cell, Gauss's two-point rule in log s, and at each node a pair about the regression line."""
    count = sums[0]
    u, v, uu, uv, vv, vvv = (each / count for each in sums[1:])
    variance, covariance = vv - v * v, uv - u * v
    has_spread = variance > _NO_SPREAD
    inverse = np.where(has_spread, 1 / variance, 0.0)
    lean = 0.5 * (vvv - v * (3 * variance + v * v)) * inverse
    reach = np.sqrt(lean * lean + variance * has_spread)
    rise = lean + upwards * reach
    part = np.where(has_spread, 0.5 - upwards * (lean / (2 * reach)), upwards > 0)
    rest = uu - u * u - covariance * covariance * inverse
    has_rest = rest > _NO_SPREAD
    across = (left + u) + covariance * inverse * rise + sideways * np.sqrt(rest * has_rest)
    return across, bottom + v + rise, count * part * np.where(has_rest, 0.5, sideways > 0)


def summarise(layout: Layout, rows: Rows, weight: Array | None = None) -> Summary:
    """The summary of at least one usable row."""
    noise = rows[np.empty(0, np.intp)]

    def block_summary(block: slice) -> Summary:
        some, w = rows[block], 1.0 if weight is None else weight[block]
        knee = None if math.isinf(layout.knee) else float(layout.knee)
        across, height, *moments = _cells(
            some.z, some.s, w, layout.centre, layout.step, knee, layout.level, layout.folded
        )
        corners, terms = [across, height], [w, *moments]
        if (form := some.form) is not None:
            corners.append(np.floor(form / (_FORM_STEPS * layout.step)) + np.zeros(len(some)))
            terms.append(w * form)
        return Summary(layout, noise, *_totals(corners, terms))

    return combine(map_blocks(block_summary, len(rows), 0.5))


def _cells(
    z: Array, s: Array, w: Floats, centre: float, step: float, knee: float | None, level: bool, folded: bool
) -> list[Array]:
    """Each row's corner, in coordinates where cells are unit squares, and then its weighted terms."""
    v = np.log(s) * (1 / step)
    height = np.floor(v)
    t = (z if is_just(centre, 0) else z - centre) / (np.exp(height * step) if level else s)
    t = np.abs(t) if folded else t
    u = t / step if knee is None else np.arcsinh(t * (1 / knee)) * (knee / step)
    across = np.floor(u)
    u, v = u - across, v - height
    wu, wv = (u, v) if is_just(w, 1) else (w * u, w * v)
    wvv = wv * v
    return [across, height, wu, wv, wu * u, wu * v, wvv, wvv * v]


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
