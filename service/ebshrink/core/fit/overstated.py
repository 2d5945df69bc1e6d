"""Standard errors that are too large, in a whole table or in a slice of it.

Real effects only add to the spread of z/s. So rows that vary less than their noise are evidence about their
errors, and none that effects are absent. Weighted by exp(−t²/4), scores t with an sd of κ have a mean square
of κ² / (1 + κ²/2), which is 2/3 for pure noise and hardly moved by a few large effects.
"""

from dataclasses import dataclass

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.points import Points
from ebshrink.core.data.tables import Tables
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.covariate_columns import Labels

# Of pure noise: that mean square, and its standard error times the root of the weights' sum.
_NOISE, _NOISE_ERROR = 2 / 3, 0.676
# Slices are this wide in log s, and there are so many to each side of its mean.
_WIDTH, _SIDE = 0.35, 6
_SLICES = 2 * _SIDE + 1
_FIRST, _LAST = np.triu_indices(_SLICES)
# Which slices make up each run of neighbouring ones, with shape (slices, runs).
_RUNS = 1.0 * ((np.arange(_SLICES)[:, None] >= _FIRST) & (np.arange(_SLICES)[:, None] <= _LAST))
# A slice's spread is drawn towards that of its run as if by so many rows, and is at least the second.
_RUN_ROWS, _LEAST_SPREAD = 20, 0.2


@dataclass(frozen=True, eq=False)
class Overstatement:
    """The `spread` κ of z/s at each `log_s`, or 1 where it is no less than that of noise."""

    log_s: Array
    spread: Array

    def at(self, rows: Rows) -> Array:
        return np.asarray(np.interp(rows.log_s, self.log_s, self.spread))


def _central(score: Array) -> tuple[Array, Array]:
    """Each row's weight, and its weighted square."""
    square = np.square(score)
    weight = np.exp(-0.25 * square)
    return weight, weight * square


def _excess(count: Array, squares: Array) -> Array:
    """Over the mean square of pure noise, in units of what is clear and matters."""
    clear = tuning.OVERSTATED_ERRORS * _NOISE_ERROR * np.sqrt(count + 1)
    return np.asarray((squares - _NOISE * count) / np.maximum(tuning.LEAST_EXCESS * count, clear))


def overstatements(samples: Tables) -> dict[int, Overstatement]:
    """By place, for the tables in which some run of slices by s plainly varies less than its noise."""
    log_s = np.log(samples.s)
    offset = log_s - samples.for_points(samples.sum(log_s) / samples.sizes)
    slices = (offset * (1 / _WIDTH) + (_SIDE + 0.5)).clip(0, 2 * _SIDE).astype(np.intp)
    weight, squared = _central(samples.score)
    counts, squares = (samples.binned(slices, _SLICES, each) for each in (weight, squared))
    excess, found = _excess(counts @ _RUNS, squares @ _RUNS), {}
    if excess.min() >= -1:
        return {}
    places = samples.binned(slices, _SLICES, log_s) / samples.binned(slices, _SLICES)
    for table in (excess.min(axis=1) < -1).nonzero()[0].tolist():
        count, square, worst = counts[table], squares[table], _RUNS[:, excess[table].argmin()]
        mean_square = (square + _RUN_ROWS * (square @ worst) / (count @ worst)) / (count + _RUN_ROWS)
        mean_square = np.where(_RUNS @ (excess[table] < -1), np.minimum(mean_square, _NOISE), _NOISE)
        spread, is_used = np.sqrt(mean_square / (1 - mean_square / 2)), np.isfinite(places[table])
        found[table] = Overstatement(places[table, is_used], spread[is_used].clip(_LEAST_SPREAD, 1))
    return found


def is_overstated_along(covariate: Array | Labels, rows: Rows) -> bool:
    """The same test for each label, or for runs of slices by a number."""
    central = _central(rows.score)
    if isinstance(covariate, Labels):
        counts, squares = (np.bincount(covariate.codes + 1, each).astype(float) for each in central)
    else:
        ordered = np.sort(covariate)
        slices = np.searchsorted(ordered[len(ordered) * np.arange(1, _SLICES) // _SLICES], covariate)
        counts, squares = (np.bincount(slices, each, _SLICES) @ _RUNS for each in central)
    return bool(_excess(counts, squares).min() < -1)


def is_overdispersed(points: Points) -> bool:
    """Whether the rows near the mode vary more than pure noise would. Real effects are one cause."""
    return bool(_excess(*(points.weight @ each for each in _central(points.rows.score))) > 1)
