"""Weights on a grid of components, which is refined where that pays.

The slope of the likelihood towards a component says whether it is missed (Lindsay 1983, Annals of
Statistics 11).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.bayes.tiles import neighbourly_order
from ebshrink.core.data.points import Points
from ebshrink.core.fit.banded import LEAST_POINTS, Banded
from ebshrink.core.fit.weights import Weights, best_weights, floored, selection_table
from ebshrink.core.numerics.arrays import Array, Indices, scaled
from ebshrink.core.priors.grids import Grid
from ebshrink.core.request.prior import Prior

# The grid is refined until no component could gain this much by moving.
GRID_TOLERANCE = 2e-3
# The last solution for the weights is this much tighter.
_POLISH = 0.01
# Until then, a Newton step that promises less than this is the last.
_ROUGH_GAIN = 10.0
# Refining may add components until the table has this many values, within these limits.
_MOST_VALUES, _NEW_COMPONENT_LIMITS = 12_000_000, (250, 1000)
_MOST_ROUNDS = 30
# The weight that a component not yet in use is assumed to win.
_NEWCOMER_WEIGHT = 0.01
# Short steps leave dust on components that are on their way out: under this part of one row.
_DUST = 1e-7
# A round gains about half of what the last one did, or less. To be safe, all later ones are bounded by
# so many times the last gain, and this much more.
_BOUND_ROUNDS, _BOUND_GAIN = 4, 2.0


@dataclass(frozen=True)
class Incumbent:
    """The score that a fit must reach to be of use, once `parameter_penalty` is taken off for each number."""

    score: float = -math.inf
    parameter_penalty: float = 0.0

    def beats(self, log_likelihood: float, dimension: float) -> bool:
        return log_likelihood - dimension * self.parameter_penalty < self.score


NO_INCUMBENT = Incumbent()


@dataclass(frozen=True)
class GridFit:
    """Weights are parts of the whole prior, so they and `pi` sum to 1."""

    pi: float
    components: list[Prior]
    weights: Array
    log_likelihood: float
    objective: float
    converged: bool
    # The search's grids, with only the positions that are in use.
    grids: list[Grid]


class GridWeights:
    """The null is at `mode`. A `null_count` of None leaves it out, and a `pi` holds its weight.

    An `effect_count` goes to the component that best explains effects as large as the noise.
    """

    def __init__(
        self,
        grids: Sequence[Grid],
        points: Points,
        *,
        null_count: float | None,
        effect_count: float = 0.0,
        pi: float | None = None,
        mode: float = 0.0,
    ) -> None:
        if is_cut := len(points) >= LEAST_POINTS:
            points = points[neighbourly_order(points.rows)]
        self.grids, self.points, self.pi = grids, points, pi
        # A null whose weight is fitted is the first row of the likelihood.
        self.first = int(null_count is not None and pi is None)
        self.grid, self.position = np.empty(0, np.intp), np.empty(0)
        about_null = points.shifted(mode)
        self.log_null = about_null.rows.log_null
        # The greatest log evidence of each point under the first components, once `_add` has seen them.
        self.reference = self.log_null.copy() if self.first or pi else np.full(len(points), -np.inf)
        self.likelihood = Banded.empty(len(points), is_cut=is_cut)
        self.null_selected = floored(about_null.log_null_selected) + np.zeros(len(points))
        self.selected: Array | None = None
        grid = np.repeat(np.arange(len(grids)), [len(each.positions) for each in grids])
        self._add(grid, np.concatenate([each.positions for each in grids]))
        self.constant = float(points.weight @ about_null.rows.log_density(self.reference))
        self.counts = np.zeros(self.likelihood.size)
        if self.first and null_count:
            # The null's pseudo-observations have to be selected like any others.
            self.counts[0] = null_count * (self.null_selected @ points.weight / points.weight.sum())
        if effect_count:
            s = np.exp(points.log_typical_s).reshape(1)
            row = points.rows.typical(mode + math.sqrt(2) * s, s)
            stacks = (
                each.build(each.positions[:, None]).log_evidences(len(each.positions), row) for each in grids
            )
            self.counts[self.first + np.vstack([*stacks]).argmax()] = effect_count

    def _add(self, grid: Indices, position: Array) -> None:
        chosen = [(each, position[grid == index, None]) for index, each in enumerate(self.grids)]
        stacks = [(each.build(at), len(at)) for each, at in chosen if len(at)]
        is_first = not self.likelihood.size
        with_null = self.first * is_first
        self.grid, self.position = np.append(self.grid, grid), np.append(self.position, position)

        def with_held(null: Array, new: Array) -> Array:
            """A held null is mixed into every component."""
            return self.pi * null + (1 - self.pi) * new if self.pi else new

        def likelihood(block: slice) -> Array:
            rows, reference = self.points.rows[block], self.reference[block]
            table = np.vstack(
                [self.log_null[block], *(stack.log_evidences(size, rows) for stack, size in stacks)]
            )
            if is_first:
                np.maximum(reference, table[1:].max(axis=0), out=reference)
            table = scaled(table, reference)
            return table if with_null else with_held(table[0], table[1:])

        self.likelihood.extend(with_null + len(position), likelihood)
        tables = [table for each in stacks if (table := selection_table(self.points, *each)) is not None]
        if tables:
            before = np.tile(self.null_selected, (self.first, 1)) if self.selected is None else self.selected
            self.selected = np.vstack([before, with_held(self.null_selected, np.vstack(tables))])

    def _solve(self, start: Array | None, tolerance: float, *, is_rough: bool) -> Weights:
        return best_weights(
            self.likelihood,
            self.points.weight,
            np.append(self.counts, np.zeros(self.likelihood.size - len(self.counts))),
            start,
            _POLISH * tolerance,
            selected=self.selected,
            last_gain=_ROUGH_GAIN * is_rough,
        )

    def refined(self, tolerance: float = GRID_TOLERANCE, incumbent: Incumbent = NO_INCUMBENT) -> GridFit:
        """Rough weights guide the refining. Polished ones confirm its end, unless the incumbent has won."""
        solved, is_rough = self._solve(None, tolerance, is_rough=True), True
        most = len(self.position) + int(np.clip(_MOST_VALUES // len(self.points), *_NEW_COMPONENT_LIMITS))
        before = -math.inf
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            gained = self._objective(solved) - before
            upper_bound = solved.value + self.constant + _BOUND_ROUNDS * abs(gained) + _BOUND_GAIN
            if incumbent.beats(upper_bound, self._least_dimension(solved)):
                break
            grid, position, worth = self._midpoints(solved, is_improving=gained > tolerance)
            count = min(most - len(self.position), int(np.count_nonzero(worth > tolerance)))
            if count:
                new = np.sort(np.argsort(-worth)[:count])
                self._add(grid[new], position[new])
                before = self._objective(solved)
            elif not is_rough:
                break
            is_rough = bool(count and rounds_left)
            solved = self._solve(np.append(solved.shares, np.zeros(count)), tolerance, is_rough=is_rough)
        kept = solved.weights * (solved.shares > _DUST / self.points.weight.sum())
        return self.fit_of(replace(solved, weights=kept / kept.sum()))

    def _least_dimension(self, solved: Weights) -> int:
        """Neighbours that are in use may yet merge into one component, with a position and a weight."""
        is_used = solved.shares[self.first :][np.lexsort((self.position, self.grid))] > 0
        return 2 * int(np.count_nonzero(is_used[1:] & ~is_used[:-1]))

    def _midpoints(self, solved: Weights, is_improving: bool) -> tuple[Indices, Array, Array]:
        """The grid and position halfway between each two neighbours, and what a component there may gain."""
        order = np.lexsort((self.position, self.grid))
        grid, position = self.grid[order], self.position[order]
        slope, weight = solved.gain[self.first :][order], solved.shares[self.first :][order]
        joined = grid[1:] == grid[:-1]
        left = np.append(slope[0], np.where(joined, slope[:-1], slope[1:]))
        right = np.append(np.where(joined, slope[1:], slope[:-1]), slope[-1])
        # A parabola's top is above its highest node by at most a quarter of the fall to a neighbour.
        top_slope = slope + (slope - np.minimum(left, right)) / 4
        is_peak = slope >= np.maximum(left, right)
        gain = top_slope * np.where(weight > 0, weight, _NEWCOMER_WEIGHT * is_peak)
        worth = np.maximum(gain[1:], gain[:-1])
        if is_improving:
            # Between two components in use the slope is 0 at both ends, which says nothing of the middle.
            worth = np.maximum(worth, np.minimum(weight[1:], weight[:-1]) * self.points.weight.sum())
        middle = (position[1:] + position[:-1]) / 2
        for index, each in enumerate(self.grids):
            middle[grid[1:] == index] = each.snap(middle[grid[1:] == index])
        return (
            grid[1:],
            middle,
            np.where(joined & (middle > position[:-1]) & (middle < position[1:]), worth, 0.0),
        )

    def _objective(self, solved: Weights) -> float:
        (counted,) = self.counts.nonzero()
        penalty = float(self.counts[counted] @ np.log(solved.shares[counted]))
        return solved.value + self.constant + penalty

    def fit_of(self, solved: Weights) -> GridFit:
        pi = float(solved.weights[0]) if self.first else self.pi or 0.0
        weights = solved.weights[self.first :] * (1 - (self.pi or 0.0))
        order = np.lexsort((self.position, self.grid))
        kept = order[weights[order] > 0]
        return GridFit(
            pi=pi,
            components=[self.grids[self.grid[each]].describe(float(self.position[each])) for each in kept],
            weights=weights[kept],
            log_likelihood=solved.value + self.constant,
            objective=self._objective(solved),
            converged=solved.converged,
            grids=[
                replace(each, positions=self.position[kept[self.grid[kept] == index]])
                for index, each in enumerate(self.grids)
            ],
        )
