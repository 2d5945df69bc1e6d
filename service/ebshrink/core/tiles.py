"""A shortcut for costly answers, where rows crowd together.

A posterior is smooth in (z/s, log s). On a tile of that plane with many rows, a Chebyshev series
through a few exact values is much cheaper than the rows themselves. It is used only where its last
terms show that it has converged (Trefethen 2013, Approximation Theory and Approximation Practice,
chapter 8); every other row is worked out exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from ebshrink.core.arrays import Array, Indices, Mask
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.parallel import map_blocks

Answers: TypeAlias = Callable[[Rows], Array]

WORTHWHILE_ROWS, _ROWS_PER_NODE = 4000, 1.5
# A tile's size in z/s, in log s and in the noise's form, and the number of nodes along each.
_SIZES, _NODES = (0.5, 0.3, 0.7), (12, 10, 8)
# Where a series has not converged, tiles this much narrower in z/s get a second try.
_NARROWER = 4
_FURTHEST_TILE = 127
_ROWS_AT_ONCE = 4096


def tabulate(function: Answers, rows: Rows, *, symmetric: bool, tolerance: float, cost: float = 32) -> Array:
    """`function(rows)`, of shape (answers, rows), to within an absolute `tolerance`.

    The function must have no parameters per row. With `symmetric`, each row gets the answers for |z|.
    `cost` is about how many values the function needs at once for one row with normal noise.
    """

    def exactly(some: Rows) -> Array:
        return np.concatenate(
            map_blocks(lambda block: function(some[block]), len(some), cost * rows.cost), axis=1
        )

    return _refined(exactly, rows.at(np.abs(rows.z), rows.s) if symmetric else rows, tolerance, _SIZES[0])


def _refined(exactly: Answers, rows: Rows, tolerance: float, width: float) -> Array:
    if len(rows) * rows.cost < WORTHWHILE_ROWS or width < _SIZES[0] / _NARROWER:
        return exactly(rows)
    coordinates = [rows.t, rows.log_s, *([rows.form] if isinstance(rows.form, np.ndarray) else [])]
    origin = np.array([0.0, *(each.min() for each in coordinates[1:])])
    sizes = np.array([width, *_SIZES[1 : len(origin)]])
    places = [(each - start) / size for each, start, size in zip(coordinates, origin, sizes, strict=True)]
    # These nodes include a tile's edges, so that no kink can pass outside them.
    nodes = [chebpts2(n) if each.any() else np.array([-1.0]) for each, n in zip(places, _NODES, strict=False)]
    corners, members = _crowded_tiles(places, _ROWS_PER_NODE * math.prod(map(len, nodes)))
    if not members:
        return exactly(rows)
    offsets = np.array(np.meshgrid(*nodes, indexing="ij")).reshape(len(nodes), 1, -1)
    at_nodes = (corners[..., None] + (offsets + 1) / 2).reshape(len(nodes), -1)
    t, log_s, *form = origin[:, None] + sizes[:, None] * at_nodes
    values = exactly(rows.at(t * np.exp(log_s), np.exp(log_s), *form))
    series, has_converged = _series(values.reshape(-1, len(members), *map(len, nodes)), nodes, tolerance)
    answers, is_left = np.empty((len(rows), len(values))), np.ones(len(rows), bool)

    def interpolate(block: slice) -> None:
        for tile in has_converged[block].nonzero()[0] + block.start:
            for chosen in np.array_split(members[tile], len(members[tile]) // _ROWS_AT_ONCE + 1):
                inside = [each[chosen] - start for each, start in zip(places, corners[:, tile], strict=True)]
                answers[chosen], is_left[chosen] = _sum_of(series[:, tile], inside), False

    map_blocks(interpolate, len(members), len(rows) / len(members))
    rest = is_left.nonzero()[0]
    answers[rest] = _refined(exactly, rows[rest], tolerance, width / _NARROWER).T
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


def _series(values: Array, nodes: Sequence[Array], tolerance: float) -> tuple[Array, Mask]:
    """From values of shape (answers, tiles, *nodes), the coefficients, and whether each tile's converge."""
    for each in nodes:
        values = np.tensordot(values, np.linalg.inv(chebvander(each, len(each) - 1)), axes=(2, 1))
    error = np.zeros(values.shape[:2])
    for axis, each in enumerate(nodes, start=2):
        error += (len(each) > 1) * np.abs(values.take(-1, axis)).reshape(*error.shape, -1).sum(axis=2)
    return values, error.max(axis=0) < tolerance


def _sum_of(series: Array, places: Sequence[Array]) -> Array:
    """A series of shape (answers, *degrees) at places in the unit tile, with shape (rows, answers)."""
    *others, last = (chebvander(2 * x - 1, n - 1).T for x, n in zip(places, series.shape[1:], strict=True))
    terms = (series.reshape(-1, len(last)) @ last).reshape(*series.shape[:-1], -1)
    return reduce(lambda terms, basis: np.einsum("...kn,kn->...n", terms, basis), others[::-1], terms).T
