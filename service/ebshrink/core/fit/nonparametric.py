"""The problem for a grid that the data lay out. θ is then the mode alone, or a spline's coefficients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.fit.free_mode import ModeProblem
from ebshrink.core.fit.grid_weights import GRID_TOLERANCE, NO_INCUMBENT, GridWeights, Incumbent
from ebshrink.core.fit.modes import best_null_log_likelihood
from ebshrink.core.fit.penalty import Penalty, faded_counts
from ebshrink.core.fit.problem import Solution, View
from ebshrink.core.fit.search import scalar_maximum
from ebshrink.core.fit.spline import best_spline
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.pruned import pruned
from ebshrink.core.priors.families.grid import NULL, GridFamily
from ebshrink.core.request.prior import Prior

# Tolerances of the fits that rank modes, that refine one, and that screen a grid.
_RANKING_TOLERANCE, _REFINING_TOLERANCE, _SCREENING_TOLERANCE = 0.3, 0.03, 0.02
_MOST_REFINED = 3
# Cells for refining a mode, over the dataset's own.
_MODE_CELLS = 2
# Its scan, in asinh units: the places to each side, the step past them, and the most places.
_SCAN_PLACES, _SCAN_STEP, _MOST_PLACES = 5, 0.7, 60
# The mode is then found to within this part of a standard error, or of the scan's step.
_MODE_TOLERANCE, _STEP_TOLERANCE = 0.05, 0.002


class GridProblem(ModeProblem):
    family: GridFamily
    mode_reach, mode_slack = 1 / 8, 4.0

    def __init__(self, family: GridFamily, asked: Prior, incumbent: Incumbent = NO_INCUMBENT) -> None:
        super().__init__(family, asked)
        self.incumbent, self.has_null = incumbent, family.has_point_mass(asked)
        self.is_pi_free = self.has_null and asked.get("pi") is None
        self.null_count = asked.get("null_weight", 1.0) - 1

    def view(self, data: Dataset, mode: float) -> View:
        layout = self.family.layout(data, mode)
        return View(data.points(layout), layout, mode)

    def solve(self, view: View) -> list[Solution]:
        return [self._solved(view, self.null_count, incumbent=self.incumbent)]

    def solve_under(self, guard: Penalty, view: View, plain: Sequence[Solution]) -> list[Solution]:
        null_count = float(guard.null[0])
        if view.points.selection:
            # The null can explain any few hits near the edge, so here the guard leans away from it.
            return [self._solved(view, self.null_count, effect_count=float(guard.effect[0]))]
        return (
            [self._solved(view, null_count)] if self.is_pi_free and null_count > self.null_count else [*plain]
        )

    def null_log_likelihood(self, view: View) -> Array:
        return super().null_log_likelihood(view) if self.has_null else best_null_log_likelihood(view.points)

    def _solved(
        self,
        view: View,
        null_count: float,
        tolerance: float = GRID_TOLERANCE,
        incumbent: Incumbent = NO_INCUMBENT,
        effect_count: float = 0.0,
    ) -> Solution:
        points, grids = view.points, self.family.grids(self.asked, view.points, view.layout)
        if screened := [each for each in grids if each.is_screened]:
            used = GridWeights(screened, points, null_count=0.0).refined(_SCREENING_TOLERANCE).grids
            grids = [*(each for each in grids if not each.is_screened), *used]
        table = GridWeights(
            grids,
            points,
            null_count=null_count if self.has_null else None,
            effect_count=effect_count,
            pi=self.asked.get("pi"),
            mode=view.mode - view.layout.centre,
        )
        if spline := grids[0].spline:
            found, dimension = table.fit_of(best_spline(table, spline)), float(spline.basis.shape[1])
        else:
            found = table.refined(tolerance, incumbent)
            dimension = len(found.components) * self.family.component_dimension(points) - (found.pi == 0)
        pairs = [(NULL, found.pi), *zip(found.components, found.weights.tolist(), strict=True)]
        components = [component.replace(weight=weight) for component, weight in pairs if weight > 0]
        prior = self.family.listing(self.asked.replace(mode=view.mode), components)
        return Solution(
            prior, found.objective, found.log_likelihood, found.converged, dimension, not found.components
        )

    def with_tails(self, view: View, solutions: Sequence[Solution], gain: Array) -> Sequence[Solution]:
        """The guard's effect count, as rows' worth of weight on components far wider than the rows."""
        (solution,) = solutions
        family, points, centre, prior = self.family, view.points, view.layout.centre, solution.prior
        _, effect_count, *_ = faded_counts(gain)[:, 0].tolist()
        if not (tail_count := max(effect_count, family.least_tail_count)):
            return solutions
        near = tuning.TAIL_NOISE_REACH * math.exp(points.log_typical_s)
        far = tuning.TAIL_WIDTH * (
            near + float(np.max(np.abs(points.z) - tuning.TAIL_NOISE_REACH * points.s, initial=0))
        )
        # Selected rows stand for all those that they were selected from.
        selected = np.exp(points.log_selected_under(family.model(prior).measured_from(centre))).mean()
        rows, held_pi = float((points.weight.sum() + 1) / selected), self.asked.get("pi") or 0.0
        first, kept = int(held_pi > 0), 1 - (tail_count + family.side_count) / rows
        components = [*prior.components[:first]]
        components += [each.replace(weight=kept * each.weight) for each in prior.components[first:]]
        for width, count in ((near, family.side_count), (far, tail_count)):
            tails = family.tails(width, centre) if count else []
            components += [each.replace(weight=(1 - held_pi) * count / rows / len(tails)) for each in tails]
        prior = family.listing(prior, components)
        model = family.model(prior).measured_from(centre)
        terms = points.log_marginals(replace(model, slab=pruned(model.slab, points.rows)))
        return [replace(solution, prior=prior, log_likelihood=float(points.weight @ terms), is_null=False)]

    def at_modes(self, sample: Points, modes: Array) -> list[Solution]:
        views = (View(sample.shifted(mode), Layout(mode, 1, np.inf), mode) for mode in modes.tolist())
        return [self._solved(each, self.null_count, _RANKING_TOLERANCE) for each in views]

    def on_all_rows(self, data: Dataset, modes: Sequence[float]) -> list[tuple[Solution, View]]:
        """The grid is laid out afresh at each mode, so the objective is too rough for derivatives."""

        @cache
        def objective(start: float, shift: float) -> float:
            layout = data.level_layout(start, _MODE_CELLS * data.step)
            view = View(data.points(layout).shifted(shift), layout, start)
            return self._solved(view, self.null_count, _REFINING_TOLERANCE).objective

        if len(modes) > _MOST_REFINED:
            modes = sorted(modes, key=lambda start: -objective(start, 0.0))[:_MOST_REFINED]
        # A start of exactly 0 stays there.
        modes = [start and start + _best_shift(partial(objective, start), data) for start in modes]
        return [(self.solve(view)[0], view) for view in map(partial(self.view, data), modes)]

    def rival_modes(self, data: Dataset, best: Solution, view: View) -> Iterator[float]:
        """A rough search must do no worse than the usual mode, where that is near."""
        if abs(best.mode) < data.sample.typical_spread:
            yield 0.0


def _best_shift(objective: "partial[float]", data: Dataset) -> float:
    """On an asinh scale, the search resolves a spike at the start as well as a broad hump beside it."""
    error = float(data.sample.s.min()) / math.sqrt(data.count)

    def at(place: float) -> float:
        return objective(error * math.sinh(place))

    reach = math.asinh(data.sample.typical_spread / error)
    count = min(_SCAN_PLACES, math.ceil(reach))
    places = [reach * place / count for place in range(-count, count + 1)]
    while (best := max(places, key=at)) in (places[0], places[-1]) and len(places) < _MOST_PLACES:
        places = sorted([*places, best + math.copysign(_SCAN_STEP, best)])
    low, *_, high = places[max(places.index(best) - 1, 0) : places.index(best) + 2]
    found = scalar_maximum(
        at, low, high, max(_MODE_TOLERANCE / math.cosh(best), _STEP_TOLERANCE * (high - low))
    )
    return error * math.sinh(max(best, found, key=at))
