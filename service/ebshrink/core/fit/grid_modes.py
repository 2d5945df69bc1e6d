"""Modes worth a full fit, for a grid family, whose likelihood is costly and rough in the mode."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import scipy

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.grid_search import GridFit
from ebshrink.core.fit.modes import candidate_modes, contenders, typical_spread

# Tolerances of the fits that rank candidates, and of those that refine one.
_RANKING_TOLERANCE, _REFINING_TOLERANCE = 0.3, 0.03
# What refining can add to a candidate, and how far behind 0 may be and still get its own full fit.
_SLACK, _ZERO_SLACK = 4, 30
_MOST_REFINED = 3
# Refining covers this part of the spread finely, so nearer candidates are as one.
_COVERED = 1 / 8
# Cells for the search, over the dataset's own.
_CELLS = 2
# The refining scan, in asinh units: its points to each side, its step past them, and the most points.
_SCAN_POINTS, _SCAN_STEP, _MOST_POINTS = 5, 0.7, 60
# Brent's method then has so many steps to come within this part of a standard error.
_BRENT_STEPS, _BRENT_TOLERANCE = 14, 0.05


def promising_modes(
    fit: Callable[[Points, Layout, float], GridFit], data: Dataset, *, symmetric: bool
) -> list[float]:
    """`fit(points, layout, tolerance)` is the best prior about the centre of the points."""
    sample = data.sample
    modes = candidate_modes(sample, symmetric=symmetric)
    fits = [fit(sample.shifted(mode), Layout(mode, 1, np.inf), _RANKING_TOLERANCE) for mode in modes]
    values = np.array([each.objective for each in fits])
    apart = _COVERED * min(typical_spread(sample), math.sqrt(len(sample)) * np.median(sample.s))
    starts: list[float] = []
    for index in contenders(values, lambda index: fits[index].log_marginal, data, slack=_SLACK):
        if all(abs(modes[index] - each) > apart for each in starts):
            starts.append(float(modes[index]))

    @cache
    def loss(start: float, shift: float) -> float:
        layout = data.level_layout(start, _CELLS * data.step)
        return -fit(data.points(layout).shifted(shift), layout, _REFINING_TOLERANCE).objective

    if len(starts) > _MOST_REFINED:
        starts.sort(key=lambda start: loss(start, 0.0))
    refined = [start + _best_shift(partial(loss, start), data) for start in starts[:_MOST_REFINED]]
    return [*refined, 0.0] if np.any(values[np.abs(modes) < apart] > values.max() - _ZERO_SLACK) else refined


def _best_shift(loss: Callable[[float], float], data: Dataset) -> float:
    """On an asinh scale, the search resolves a spike at the start as well as a broad hump beside it."""
    error = float(data.sample.s.min()) / math.sqrt(data.count)

    def loss_at(place: float) -> float:
        return loss(error * math.sinh(place))

    reach = math.asinh(typical_spread(data.sample) / error)
    count = min(_SCAN_POINTS, math.ceil(reach))
    grid = [reach * place / count for place in range(-count, count + 1)]
    while (best := min(grid, key=loss_at)) in (grid[0], grid[-1]) and len(grid) < _MOST_POINTS:
        grid = sorted([*grid, best + math.copysign(_SCAN_STEP, best)])
    near = grid[max(grid.index(best) - 1, 0) : grid.index(best) + 2]
    options = {"xatol": _BRENT_TOLERANCE / math.cosh(best), "maxiter": _BRENT_STEPS}
    found = scipy.optimize.minimize_scalar(
        loss_at, bounds=(near[0], near[-1]), method="bounded", options=options
    ).x
    return error * math.sinh(min(best, found, key=loss_at))
