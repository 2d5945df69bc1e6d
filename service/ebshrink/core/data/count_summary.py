"""Counts as a fit sees them: the rows that have any exposure, or pseudo-observations if they are many."""

import math
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout, Summary, combine, summarise
from ebshrink.core.likelihoods.counts import CountRows, Plane
from ebshrink.core.numerics.arrays import Array, lazy
from ebshrink.core.parallel import map_blocks

# A cell's size in log exposure, and its greatest size in log odds. Together they keep counts of 0 apart.
_STEP, _WIDEST_CELL = 0.35, 0.25
_CELLS_PER_SD, _NARROWEST_CELL = 4, 1e-8


@dataclass(frozen=True, eq=False, kw_only=True)
class CountPoints(Points):
    """Nothing can be learnt from them about log odds closer together than `cell`."""

    rows: CountRows
    cell: float = 0.0

    @lazy
    def count(self) -> float:
        return float(self.weight.sum())


def count_points(data: Dataset) -> CountPoints:
    """They share no memory with the rows, so they may be kept."""
    return data.remembered(_count_points)


def _count_points(data: Dataset) -> CountPoints:
    if data.is_small:
        rows = _informative(data.sample.rows)
        pairs, ties = np.unique(rows.events + 1j * rows.exposure, return_counts=True)
        return CountPoints(rows=rows.of(pairs.real.copy(), pairs.imag.copy()), weight=ties.astype(float))
    count, total, squares = data.total(_log_odds_moments)
    sd = math.sqrt(max(squares / count - (total / count) ** 2, 0.0))
    # Rounded, so that the order of those sums does not matter.
    cell = min(2.0 ** round(math.log2(max(sd / _CELLS_PER_SD, _NARROWEST_CELL))), _WIDEST_CELL)
    plane = Plane(type(_informative(data.sample.rows)), centre=0.0, unit=cell / _STEP)
    (summary,) = data.reduce(partial(_summaries, plane), _merged)
    points = summary.points()
    return CountPoints(rows=plane.rows(points.rows), weight=points.weight, cell=cell)


def _informative(rows: Rows) -> CountRows:
    assert isinstance(rows, CountRows)
    return rows if rows.exposure.all() else rows[rows.exposure > 0]


def _log_odds_moments(rows: Rows) -> Array:
    def moments(block: slice) -> Array:
        log_odds = _informative(rows[block]).log_odds
        return np.array([len(log_odds), log_odds.sum(), log_odds @ log_odds])

    return reduce(np.add, map_blocks(moments, len(rows)))


def _summaries(plane: Plane, rows: Rows) -> list[Summary]:
    """One, or none where no row has any exposure."""

    def summaries(block: slice) -> list[Summary]:
        points = plane.points(_informative(rows[block]))
        return [summarise(Layout(0.0, _STEP, knee=np.inf), points)] if len(points) else []

    return _merged(map_blocks(summaries, len(rows)))


def _merged(parts: list[list[Summary]]) -> list[Summary]:
    summaries = [each for part in parts for each in part]
    return [combine(summaries)] if summaries else []
