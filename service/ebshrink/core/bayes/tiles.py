"""A shortcut for costly answers, where rows crowd together.

A posterior is smooth in (z/s, log s). On a tile of that plane with many rows, a Chebyshev series
through a few exact values is much cheaper than the rows themselves. It is used only where its last
terms show that it has converged (Trefethen 2013, Approximation Theory and Approximation Practice);
every other row is worked out exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.parallel import map_blocks

Answers: TypeAlias = Callable[[Rows], Array]

WORTHWHILE_ROWS, _ROWS_PER_NODE = 4000, 1.5
# A tile's size in z/s, in log s and in the noise's form, and the number of nodes along each.
_SIZES, _NODES = (0.5, 0.3, 0.35), (12, 10, 8)
# Where series have not converged, tiles this much narrower along the worst axis get so many more tries.
_NARROWER, _MORE_TRIES = 4, 4
# Forms that take no more than so many values, in a sample of this size, each get their own tiles.
_MOST_FORMS, _FORM_SAMPLE = 24, 1000
# Terms below this part of the tolerance are dropped.
_NEGLIGIBLE = 0.02
_FURTHEST_TILE = 127
_ROWS_AT_ONCE = 4096
# In log s.
_BAND_HEIGHT = 1.5


def tabulate(function: Answers, rows: Rows, *, symmetric: bool, tolerance: float, cost: float) -> Array:
    """`function(rows)`, of shape (answers, rows), to within an absolute `tolerance`.

    The function must have no parameters per row. With `symmetric`, each row gets the answers for |z|.
    `cost` is about how many values the function needs at once for one row.
    """

    def exactly(some: Rows) -> Array:
        order = neighbourly_order(some) if len(some) >= WORTHWHILE_ROWS else np.arange(len(some))
        blocks = map_blocks(lambda block: function(some[order[block]]), len(some), cost)
        answers = np.empty((len(blocks[0]), len(some)))
        answers[:, order] = np.concatenate(blocks, axis=1)
        return answers

    rows = rows.at(np.abs(rows.z), rows.s) if symmetric else rows
    return _refined(exactly, rows, tolerance, np.array(_SIZES), _MORE_TRIES)


def neighbourly_order(rows: Rows) -> Indices:
    """By z within bands of s, so that a block of rows is within reach of few of a prior's components."""
    return np.lexsort((rows.z, np.floor((rows.log_s - rows.log_s.min()) / _BAND_HEIGHT)))


class _Axis(NamedTuple):
    """Each row's `place`, in tiles; the `nodes` in a tile; and the coordinate at any place."""

    place: Array
    nodes: Array
    coordinate: Callable[[Array], Array]


def _axis(values: Array, origin: float, size: float, node_count: int) -> _Axis:
    place = (values - origin) / size
    # These nodes include a tile's edges, so that no kink can pass outside them.
    nodes = (chebpts2(node_count) + 1) / 2 if place.any() else np.zeros(1)
    return _Axis(place, nodes, lambda at: origin + size * at)


def _axes(rows: Rows, sizes: Array) -> list[_Axis]:
    axes = [_axis(rows.t, 0.0, sizes[0], _NODES[0]), _axis(rows.log_s, rows.log_s.min(), sizes[1], _NODES[1])]
    if not isinstance(form := rows.form, np.ndarray):
        return axes
    forms = np.unique(form[:: len(form) // _FORM_SAMPLE + 1])
    if len(forms) > _MOST_FORMS:
        return [*axes, _axis(form, form.min(), sizes[2], _NODES[2])]
    rank = forms[:-1].searchsorted(form)
    place = np.where(forms[rank] == form, 1.0 * rank, _FURTHEST_TILE)
    return [*axes, _Axis(place, np.zeros(1), lambda at: forms[at.astype(np.intp)])]


def _refined(exactly: Answers, rows: Rows, tolerance: float, sizes: Array, tries: int) -> Array:
    if len(rows) * rows.nodes < WORTHWHILE_ROWS or tries < 0:
        return exactly(rows)
    axes = _axes(rows, sizes)
    places, nodes = [axis.place for axis in axes], [axis.nodes for axis in axes]
    # A tile that has failed once is likelier to fail again, so it must promise more.
    least_count = _ROWS_PER_NODE * (1 + _MORE_TRIES - tries) * math.prod(map(len, nodes))
    corners, members = _crowded_tiles(places, least_count)
    if not members:
        return exactly(rows)
    at_nodes = corners[..., None] + np.reshape(np.meshgrid(*nodes, indexing="ij"), (len(axes), 1, -1))
    t, log_s, *form = (axis.coordinate(at.ravel()) for axis, at in zip(axes, at_nodes, strict=True))
    values = exactly(rows.at(t * np.exp(log_s), np.exp(log_s), *form))
    series, errors = _series(values.reshape(-1, len(members), *map(len, nodes)), nodes)
    has_converged = errors.sum(axis=0) < tolerance
    answers, is_left = np.empty((len(rows), len(values))), np.ones(len(rows), bool)

    def interpolate(block: slice) -> None:
        for tile in has_converged[block].nonzero()[0] + block.start:
            terms, varying = _trimmed(series[:, tile], _NEGLIGIBLE * tolerance)
            for chosen in np.array_split(members[tile], len(members[tile]) // _ROWS_AT_ONCE + 1):
                inside = [places[axis][chosen] - corners[axis, tile] for axis in varying]
                answers[chosen], is_left[chosen] = _sum_of(terms, inside), False

    map_blocks(interpolate, len(members), len(rows) / len(members))
    rest = is_left.nonzero()[0]
    worst = np.bincount(
        errors.argmax(axis=0), ~has_converged * np.array([len(each) for each in members])
    ).argmax()
    sizes = np.where(np.arange(len(sizes)) == worst, sizes / _NARROWER, sizes)
    answers[rest] = _refined(
        exactly, rows[rest], tolerance, sizes, -1 if has_converged.all() else tries - 1
    ).T
    return answers.T


def _crowded_tiles(places: Sequence[Array], least_count: float) -> tuple[Array, list[Indices]]:
    """The corners, of shape (axes, tiles), of the unit tiles that hold enough rows, and each one's rows."""
    cells = [np.floor(each.clip(-_FURTHEST_TILE, _FURTHEST_TILE)).astype(np.intp) for each in places]
    lowest = np.array([each.min() for each in cells])
    shape = [each.max() - low + 1 for each, low in zip(cells, lowest, strict=True)]
    tile = np.ravel_multi_index([each - low for each, low in zip(cells, lowest, strict=True)], shape)
    counts = np.bincount(tile)
    crowded = (counts > least_count).nonzero()[0]
    corners = np.array(np.unravel_index(crowded, shape)) + lowest[:, None]
    is_inside = np.abs(corners).max(axis=0) < _FURTHEST_TILE
    # Small integers are sorted by radix, in linear time.
    order, ends = np.argsort(tile.astype(np.min_scalar_type(len(counts))), kind="stable"), counts.cumsum()
    return 1.0 * corners[:, is_inside], [order[ends[k] - counts[k] : ends[k]] for k in crowded[is_inside]]


def _series(values: Array, nodes: Sequence[Array]) -> tuple[Array, Array]:
    """From values of shape (answers, tiles, *nodes), the coefficients, and the errors by axis and tile."""
    for each in nodes:
        values = np.tensordot(values, np.linalg.inv(chebvander(2 * each - 1, len(each) - 1)), axes=(2, 1))
    last_terms = [np.abs(values.take(-1, axis)) * (len(each) > 1) for axis, each in enumerate(nodes, start=2)]
    return values, np.array(
        [each.reshape(*values.shape[:2], -1).sum(axis=2).max(axis=0) for each in last_terms]
    )


def _trimmed(series: Array, negligible: float) -> tuple[Array, list[int]]:
    """A series of shape (answers, *degrees) without its negligible last terms, and the axes that are left."""
    sizes = np.argwhere(np.abs(series).max(axis=0) > negligible).max(axis=0, initial=0) + 1
    kept = series[:, *map(slice, sizes)]
    return kept.reshape(len(series), *sizes[sizes > 1]), np.flatnonzero(sizes > 1).tolist()


def _sum_of(series: Array, places: Sequence[Array]) -> Array:
    """A series of shape (answers, *degrees) at places in the unit tile, with shape (rows, answers)."""
    if not places:
        return series
    *others, last = (chebvander(2 * x - 1, n - 1).T for x, n in zip(places, series.shape[1:], strict=True))
    terms = (series.reshape(-1, len(last)) @ last).reshape(*series.shape[:-1], -1)
    return reduce(lambda terms, basis: np.einsum("...kn,kn->...n", terms, basis), others[::-1], terms).T
