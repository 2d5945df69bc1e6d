"""Answers for many rows, by bilinear interpolation between exact answers on a fixed lattice in (z/s, log s).

A quantile turns sharply where it leaves a cluster of small effects, which defeats the Chebyshev tiles. The
lattice does not depend on the rows, so a row gets the same answer in any company, and on any shard.
"""

from collections.abc import Callable

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.parallel import map_blocks

_LOG_STEP, _FORM_STEP = 1 / 8, 1 / 6


def fits_lattice(rows: Rows) -> bool:
    """Whether there are rows, and they differ only in z and s."""
    return len(rows) > 0 and rows.columns.keys() == {"z", "s"}


def between_forms(function: Callable[[Rows], Array], rows: Rows) -> Array:
    """A function of rows that share a form, for rows that do not: linear in 1/df between fixed forms."""
    form = np.asarray(rows.form)
    level = np.floor(form / _FORM_STEP)
    parts, weights, places = [], [], []
    for node in np.union1d(level, level + 1):
        near = np.flatnonzero((level == node) | (level == node - 1))
        moved = rows.at(rows.z[near], rows.s[near], np.array([node * _FORM_STEP]))
        parts.append(function(moved))
        # Between two nodes, weights that fall with the distance are those of linear interpolation.
        weights.append(
            1 / (np.abs(np.exp(form[near]) - np.exp(np.asarray(moved.form))) + np.finfo(float).eps)
        )
        places.append(near)
    weight, place = np.concatenate(weights), np.concatenate(places)
    return np.array([np.bincount(place, weight * each) for each in np.hstack(parts)]) / np.bincount(
        place, weight
    )


class Lattice:
    """The `nodes` around these rows. They are `step` apart in z/s, and further in proportion past `knee`."""

    def __init__(self, rows: Rows, *, unit: float, step: float, knee: float) -> None:
        self._t, self._height, keys = np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), np.intp)
        lowest, highest = np.floor((np.log([rows.s.min(), rows.s.max()]) - np.log(unit)) / _LOG_STEP)
        # With a level to spare at each end, for rounding.
        bottom, depth = int(lowest) - 1, int(highest - lowest) + 4

        def place(block: slice) -> None:
            t = np.divide(rows.z[block], rows.s[block], out=self._t[block])
            height = (np.log(rows.s[block]) - np.log(unit)) / _LOG_STEP
            level = np.floor(height)
            np.subtract(height, level, out=self._height[block])
            keys[block] = np.floor(np.arcsinh(t / knee) * (knee / step)) * depth + (level - bottom)

        map_blocks(place, len(rows))
        left = keys.min() // depth
        keys -= left * depth
        cells, self.cell = _distinct(keys)
        nodes, self._corners = _distinct(cells + np.array([[0], [1], [depth], [depth + 1]]))
        t = knee * np.sinh((nodes // depth + left) * (step / knee))
        s = unit * np.exp((nodes % depth + bottom) * _LOG_STEP)
        self.nodes = rows.at(t * s, s)
        self._start, self._width = t[self._corners[0]], t[self._corners[2]] - t[self._corners[0]]

    def interpolate(self, values: Array) -> Array:
        """From values of shape (answers, nodes) to (answers, rows)."""
        # Linear in z/s itself, so that a limit which follows z is exact however wide the cell.
        near = values[:, self._corners[:2]]
        slope = (values[:, self._corners[2:]] - near) / self._width
        terms = np.array([near[:, 0], slope[:, 0], near[:, 1] - near[:, 0], slope[:, 1] - slope[:, 0]])
        terms = np.ascontiguousarray(terms.swapaxes(0, 1))
        answers = np.empty((len(values), len(self.cell)))

        def fill(block: slice) -> None:
            cell, height = self.cell[block], self._height[block]
            offset = self._t[block] - self._start.take(cell)
            for answer, (base, along, up, both) in zip(answers, terms, strict=True):
                slope = along.take(cell) + both.take(cell) * height
                answer[block] = base.take(cell) + up.take(cell) * height + slope * offset

        map_blocks(fill, len(self.cell))
        return answers

    def weights(self) -> Array:
        """The rows that each node stands for: with these, a sum over nodes is that over interpolated rows."""
        across, up = (self._t - self._start[self.cell]) / self._width[self.cell], self._height
        count, right, top, both = (np.bincount(self.cell, each) for each in (None, across, up, across * up))
        shares = [count - right - top + both, top - both, right - both, both]
        return np.bincount(self._corners.ravel(), np.concatenate(shares)).astype(float)


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """As `np.unique` with `return_inverse`, but without sorting where the keys are dense."""
    if keys.max() > 16 * keys.size:
        return np.unique(keys, return_inverse=True)
    is_present = np.bincount(keys.ravel()) > 0
    return np.flatnonzero(is_present), (is_present.cumsum() - 1).take(keys)
