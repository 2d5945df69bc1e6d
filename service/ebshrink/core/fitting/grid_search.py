"""Weights on a grid of components that is chosen from the data and refined where that pays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.arrays import Array, Values
from ebshrink.core.distributions.base import Component
from ebshrink.core.fitting.summary import Points
from ebshrink.core.fitting.weights import Weights, best_weights, log_evidences, scaled
from ebshrink.core.prior import Prior

_MOST_VALUES = 12_000_000
_MOST_ROUNDS = 24


@dataclass(frozen=True)
class Ladder:
    """Components that differ in one number. `bank` builds them from a column of those positions."""

    positions: Array
    bank: Callable[[Array], Component]
    describe: Callable[[float], Prior]
    # The nearest positions that the points can judge fairly.
    snap: Callable[[Array], Array] = lambda positions: positions


@dataclass(frozen=True)
class GridFit:
    """Weights are shares of the whole prior, so they and `pi` sum to 1."""

    pi: float
    components: list[Prior]
    weights: Array
    log_likelihood: float
    objective: float
    converged: bool
    # The search's ladders, with only the rungs that are in use.
    ladders: list[Ladder]


def log_widths(points: Points, reach: float, finest: float = 0.1, step: float = 0.45) -> Values:
    """Widths from well under the noise up to `reach`, leaving out those that suit no row."""
    low = max(math.log(finest * points.s.min()), -170)
    high = max(math.log(max(reach, points.s.min())), low + 1)
    count = math.ceil((high - low) / step)
    grid = high - step * np.arange(count, -1, -1)
    # Between the bulk and a far outlier nothing is needed, so there the grid thins out.
    sizes = np.unique(np.round((high - np.log(np.maximum(np.abs(points.z), points.s))) / step))
    rung = np.arange(count, -1, -1)
    above = np.abs(rung[:, None] - sizes).min(axis=1)
    return grid[(above <= 6) | (rung % 6 == 0) | (rung == count)]


class GridSearch:
    """The null is at `mode`. A `null_weight` of None leaves it out, and a `pi` holds its weight."""

    def __init__(
        self,
        ladders: Sequence[Ladder],
        points: Points,
        null_weight: float | None,
        pi: float | None = None,
        mode: float = 0.0,
    ) -> None:
        self.ladders, self.points, self.pi = ladders, points, pi
        self.null_column = null_weight is not None and pi is None
        self.pull = null_weight - 1 if null_weight is not None and pi is None else 0.0
        self.ladder = np.concatenate(
            [np.full(len(each.positions), index) for index, each in enumerate(ladders)]
        )
        self.position = np.concatenate([each.positions for each in ladders])
        rows = points.rows.shifted(mode)
        table = self._log_evidences(self.ladder, self.position)
        self.reference = table.max(axis=0)
        if self.null_column or pi:
            self.reference = np.maximum(self.reference, rows.log_null)
        self.constant = float(points.weight @ rows.log_density(self.reference))
        self.null = scaled(rows.log_null, self.reference)
        self.likelihood = self._likelihood(table)
        if self.null_column:
            self.likelihood = np.vstack([self.null, self.likelihood])

    def _log_evidences(self, ladder: Values, position: Array) -> Array:
        chosen = [(each, position[ladder == index]) for index, each in enumerate(self.ladders)]
        tables = [
            log_evidences(each.bank(at[:, None]), len(at), self.points) for each, at in chosen if len(at)
        ]
        return np.concatenate(tables)

    def _likelihood(self, table: Array) -> Array:
        likelihood = scaled(table, self.reference)
        return self.pi * self.null + (1 - self.pi) * likelihood if self.pi else likelihood

    def _solve(self, start: Array | None, tolerance: float) -> Weights:
        pseudo_counts = np.zeros(len(self.likelihood))
        pseudo_counts[0] = self.pull
        return best_weights(self.likelihood, self.points.weight, pseudo_counts, start, tolerance)

    def run(self, precision: float = 2e-3) -> GridFit:
        """Refines until no component could gain `precision` by moving."""
        solved = self._solve(None, precision)
        most = len(self.position) + min(1000, max(250, _MOST_VALUES // len(self.points)))
        before = -math.inf
        for _ in range(_MOST_ROUNDS):
            is_paying, before = self._objective(solved) > before + precision, self._objective(solved)
            ladder, position = self._new_rungs(solved, precision, is_paying, most - len(self.position))
            if not len(position):
                break
            self.likelihood = np.vstack(
                [self.likelihood, self._likelihood(self._log_evidences(ladder, position))]
            )
            self.ladder, self.position = np.append(self.ladder, ladder), np.append(self.position, position)
            solved = self._solve(np.append(solved.weights, np.zeros(len(position))), precision)
        solved = self._solve(solved.weights, precision / 100)
        # Short steps leave dust on components that are on their way out.
        kept = solved.weights * (solved.weights > 1e-7 / self.points.weight.sum())
        return self.fit_of(replace(solved, weights=kept / kept.sum()))

    def _new_rungs(
        self, solved: Weights, precision: float, is_paying: bool, room: int
    ) -> tuple[Values, Array]:
        """Midpoints on both sides of each peak of the gain that could hide a better component."""
        order = np.lexsort((self.position, self.ladder))
        ladder, position = self.ladder[order], self.position[order]
        gain, weight = (each[int(self.null_column) :][order] for each in (solved.gain, solved.weights))
        joined = ladder[1:] == ladder[:-1]
        left = np.append(gain[0], np.where(joined, gain[:-1], gain[1:]))
        right = np.append(np.where(joined, gain[1:], gain[:-1]), gain[-1])
        is_peak = (weight > 0) | (gain >= np.maximum(left, right))
        hope = (gain + (gain - np.minimum(left, right)) / 4) * np.where(weight > 0, weight, 0.01) * is_peak
        worth = np.where(joined, np.maximum(hope[1:], hope[:-1]), 0.0)
        if is_paying:
            # Between two components in use the gain is 0 at both ends, which says nothing of the middle.
            worth = np.maximum(worth, joined * np.minimum(weight[1:], weight[:-1]) * self.points.weight.sum())
        middle = (position[1:] + position[:-1]) / 2
        for index, each in enumerate(self.ladders):
            middle[ladder[1:] == index] = each.snap(middle[ladder[1:] == index])
        worth *= (middle > position[:-1]) & (middle < position[1:])
        split = np.sort(np.argsort(-worth)[: min(max(room, 0), np.count_nonzero(worth > precision))])
        return ladder[split], middle[split]

    def _objective(self, solved: Weights) -> float:
        return solved.value + (self.pull * math.log(solved.weights[0]) if self.pull else 0.0) + self.constant

    def fit_of(self, solved: Weights) -> GridFit:
        x = solved.weights
        pi = float(x[0]) if self.null_column else self.pi or 0.0
        weights = x[1:] if self.null_column else x * (1 - pi)
        order = np.lexsort((self.position, self.ladder))
        kept = order[weights[order] > 0]
        components = [self.ladders[self.ladder[each]].describe(float(self.position[each])) for each in kept]
        value = solved.value + self.constant
        in_use = [
            replace(each, positions=self.position[kept[self.ladder[kept] == index]])
            for index, each in enumerate(self.ladders)
        ]
        return GridFit(
            pi, components, weights[kept], value, self._objective(solved), solved.converged, in_use
        )
