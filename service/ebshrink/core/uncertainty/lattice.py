"""Answers for many rows, by bilinear interpolation between exact answers on a fixed lattice in (z/s, log s).

A quantile turns sharply where it leaves a cluster of small effects, which defeats the Chebyshev tiles. The
lattice does not depend on the rows, so a row gets the same answer in any company, and on any shard.
"""

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.outputs.tiles import Answers
from ebshrink.core.parallel import map_blocks

# Steps in z/s, which widen in proportion past the knee, and in log s.
_STEP, _KNEE, _LOG_STEP = 1 / 16, 4.0, 1 / 8


def interpolate(function: Answers, rows: Rows, *, unit: float, cost: float) -> Array:
    """`function(rows)`, of shape (answers, rows), for rows that differ only in z and s."""
    height = (rows.log_s - np.log(unit)) / _LOG_STEP
    level = np.floor(height)
    height -= level
    column = np.floor(np.arcsinh(rows.t / _KNEE) * (_KNEE / _STEP))
    left, bottom = column.min(), level.min()
    depth = int(level.max() - bottom) + 2
    cells, cell = _distinct(((column - left) * depth + (level - bottom)).astype(np.intp))
    nodes, corner = _distinct(cells + np.array([[0], [1], [depth], [depth + 1]]))
    t = _KNEE * np.sinh((nodes // depth + left) * (_STEP / _KNEE))
    s = unit * np.exp((nodes % depth + bottom) * _LOG_STEP)
    at_nodes = rows.at(t * s, s)
    values = np.hstack(map_blocks(lambda block: function(at_nodes[block]), len(nodes), cost))
    # Linear in z/s itself, so that a limit which follows z is exact however wide the cell.
    start, near = t[corner[0]], values[:, corner[:2]]
    slope = (values[:, corner[2:]] - near) / (t[corner[2]] - start)
    terms = np.array([near[:, 0], slope[:, 0], near[:, 1] - near[:, 0], slope[:, 1] - slope[:, 0]])
    answers = np.empty((len(values), len(rows)))

    def fill(block: slice) -> None:
        base, along, up, both = terms.take(cell[block], axis=2)
        offset = rows.t[block] - start.take(cell[block])
        answers[:, block] = base + along * offset + (up + both * offset) * height[block]

    map_blocks(fill, len(rows), len(values))
    return answers


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """As `np.unique` with `return_inverse`, but without sorting where the keys are dense."""
    if keys.max() > 16 * keys.size:
        return np.unique(keys, return_inverse=True)
    is_present = np.bincount(keys.ravel()) > 0
    return np.flatnonzero(is_present), (is_present.cumsum() - 1)[keys]
