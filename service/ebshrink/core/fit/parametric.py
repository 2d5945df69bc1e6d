"""The problem for components that a family lists: a slab, a null and a slab, rates, or a mixture."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.dataset import Dataset, coarsened
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.fit.axes import LOG_SCALE_LIMIT, Axis, lattice, rate_lattice
from ebshrink.core.fit.expansion import DIFFERENCE_IN_ERRORS
from ebshrink.core.fit.penalty import Penalty
from ebshrink.core.fit.pi_slack import most_nulls, pi_slack
from ebshrink.core.fit.problem import Problem, Solution, View
from ebshrink.core.fit.profile import Profile
from ebshrink.core.fit.search import (
    FIRST_DIFFERENCE,
    WEIGHT_TOLERANCE,
    Peaks,
    local_maxima,
    scan,
    swept,
)
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.priors.families.family import Coordinate, Family
from ebshrink.core.request.notices import notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

# A slab must gain this much on the point mass alone, so that rounding cannot decide.
LEAST_GAIN = 1e-7
# The lines of a scan, and the peaks of several lines that are climbed.
_LINES, _STARTS = 7, 3
_PEAK_SLACK, _VANISHED_GAIN = 5.0, 1e-4
# Cell sizes, over the dataset's own: a sharp slab needs finer cells, and a costly one is smooth.
_SHARP_CELLS, _COSTLY_CELLS = 0.6, 1.6
# The cells that a scan uses; how far it can then be off, in all and for each row; and its tolerance.
_ROUGH_STEP, _COSTLY_ROUGH_STEP = 0.7, 1.0
_ROUGH_ERROR, _ROUGH_ERROR_PER_ROW, ROUGH_TOLERANCE = 0.5, 5e-5, 1e-3
# The guard can draw a slab out to this many times the scale that it favours.
_GUARD_HEADROOM = 4
# Behind a one-sided slab a row counts as one null, however far. Beyond this its −t²/2 would take every digit.
_FAR_BEHIND = 1e4
# A slab this far under the scanned log scales is the point mass, to every digit that matters.
_VANISHING = 12
_MODE = Coordinate("mode", "location")


class ParametricProblem(Problem):
    def __init__(self, family: Family, asked: Prior) -> None:
        super().__init__(family, asked)
        self.prior = prior = family.parametric(asked)
        self.kinds = kinds = [each.kind for each in prior.coordinates]
        self.is_pi_free = prior.null is not None and prior.weights[prior.null] is None
        self.has_scale = kinds[:1] == ["scale"]
        self.is_batched = len(prior.weights) <= 2 and (bool(family.counts) or kinds in ([], ["scale"]))

    def view(self, data: Dataset, mode: float) -> View:
        prior, is_mode_held = self.prior, self.asked.mode != ESTIMATE
        if self.family.counts:
            return View(count_points(data), Layout(0.0, math.inf), 0.0)
        if prior.has_edges:
            layout = data.level_layout(mode, data.step)
        elif prior.sharpness < 1:
            layout = Layout(mode, _SHARP_CELLS * data.step, knee=1 / prior.sharpness, level=True)
        else:
            step = data.step * (_COSTLY_CELLS if prior.is_costly else 1)
            layout = Layout(mode, step, folded=is_mode_held and prior.is_symmetric)
        points = data.points(layout)
        if self.family.side and is_mode_held and not self.family.takes_components:
            points = replace(
                points, rows=replace(points.rows, z=np.maximum(points.z, -_FAR_BEHIND * points.s))
            )
        return View(points, layout, mode)

    def solve(self, view: View, guard: Penalty | None = None) -> list[Solution]:
        profile = self._profile(view.points, view.mode, guard)
        null = np.full(len(profile.points), -np.inf)
        if self.prior.point_mass and not guard:
            null = view.points.null_log_likelihood - profile.constant
        if self.kinds:
            starts = self._starts(view, profile, null + LEAST_GAIN)
            peaks = local_maxima(
                profile, starts, self._differences(profile, starts), is_batched=self.is_batched
            )
        else:
            owners, places = np.arange(len(null)), np.empty((len(null), 0))
            peaks = Peaks(owners, places, *profile(places, owners, None, WEIGHT_TOLERANCE), owners >= 0)
        return self._solutions(profile, peaks.best(), null)

    def solve_under(self, guard: Penalty, view: View, plain: Sequence[Solution]) -> list[Solution]:
        is_bound = self.prior.weights.count(None) > 1 or set(self.kinds) - {"shape", "location"}
        return self.solve(view, guard) if is_bound else list(plain)

    def null_log_likelihood(self, view: View) -> Array:
        rows, weight = view.points.rows, view.points.weight
        if not isinstance(rows, CountRows):
            return super().null_log_likelihood(view)
        pooled = np.vecdot(rows.events, weight) / np.vecdot(rows.exposure, weight)
        return np.atleast_1d(np.vecdot(rows.log_density(rows.log_likelihood(pooled[..., None])), weight))

    def pi_slack(self, view: View, plain: Sequence[Solution]) -> Array:
        if list(self.prior.weights) != [None, None] or self.prior.null != 0 or view.points.selection:
            return super().pi_slack(view, plain)
        pi = np.array([each.weights[0] for each in plain])
        room = most_nulls(view.points) - pi
        if room.max() <= tuning.SLACK_FADE[0]:
            return np.zeros(len(plain))
        profile = self._profile(view.points, view.mode)
        return np.clip(
            pi_slack(profile, self._places(profile, plain), pi, self.has_scale), 0, np.maximum(room, 0)
        )

    def _profile(
        self, points: Points, centre: float, guard: Penalty | None = None, *, is_mode_free: bool = False
    ) -> Profile:
        coordinates = [*self.prior.coordinates, *[_MODE] * is_mode_free]
        unit = points.typical_spread if is_mode_free or "location" in self.kinds else 1.0
        if points.selection and self.prior.is_symmetric and not is_mode_free:
            points = replace(points, selection=points.selection.folded())
        axes = [Axis(each, centre, unit) for each in coordinates]
        return Profile(self.prior, axes, points.batch, centre, guard)

    def _starts(self, view: View, profile: Profile, floor: Array) -> Peaks:
        """A scan of fewer points serves where it leaves no doubt."""
        points = rough = view.points
        if len(profile.points) == 1 and points.weight.ndim == 1 and not self.family.counts:
            rough = coarsened(
                points, view.layout, _COSTLY_ROUGH_STEP if self.prior.is_costly else _ROUGH_STEP
            )
        if rough is not points:
            first = self._profile(rough, view.mode, profile.guard)
            first = replace(first, axes=profile.axes)
            error = _ROUGH_ERROR + _ROUGH_ERROR_PER_ROW * float(points.weight.sum())
            starts = self._scan(first, margin=error)
            if len(self.kinds) > 1:
                starts = local_maxima(first, starts, self._differences(first, starts), ROUGH_TOLERANCE)
                starts = _distinct(starts[starts.value > starts.value.max() - error])
                return replace(starts, is_final=np.zeros(len(starts), bool))
            null = rough.null_log_likelihood - first.constant[0] if floor[0] > -np.inf else -np.inf
            if len(starts) == 1 and starts.value[0] > null + error:
                return starts
        return self._scan(profile, floor=floor)

    def _scan(self, profile: Profile, margin: float = 0.0, floor: Floats = -np.inf) -> Peaks:
        if link := self.prior.link:
            return scan(profile, rate_lattice(profile.points, link, len(self.kinds))).best()
        widest = np.abs(profile.points.z).max(axis=1)
        if profile.guard:
            widest = np.maximum(widest, _GUARD_HEADROOM * np.exp(profile.guard.log_unit))
        choices, places = self._lattice(profile, widest, _LINES)
        if len(choices) == 1:
            return scan(profile, places, margin=margin, floor=floor)
        peaks = scan(profile, places, margin=np.inf)
        # Between the lines a peak may rise by much, but not double its gain, and a vanished slab cannot rise.
        gain = peaks.value - (profile.points.null_log_likelihood - profile.constant)
        peaks.is_final[:] = (
            (np.abs(gain) < _VANISHED_GAIN) & bool(self.prior.point_mass) & (not profile.guard)
        )
        peaks = peaks[peaks.value >= peaks.value.max() - max(gain.max(), 0) / 2 - _PEAK_SLACK]
        if places.shape[1] == math.prod(each.size for each in choices[1:]):
            return _apart(peaks, places).best(_STARTS)
        return swept(profile, peaks.best(_LINES), [each[0] for each in choices]).best(_STARTS + 1)

    def _lattice(self, profile: Profile, widest: Array, lines: int) -> tuple[list[Array], Array]:
        choices = [
            axis.choices(self.prior, profile.points, widest) for axis in profile.axes[: len(self.kinds)]
        ]
        places = lattice(choices, lines)
        if self.has_scale and self.prior.reach:
            places[..., 0] -= replace(profile, axes=profile.axes[: len(choices)]).log_reach(places)
        return choices, places

    def _differences(self, profile: Profile, starts: Peaks) -> Floats:
        """A location may be known to within the least s, and that of a rate as if all rows shared it."""
        rows, kinds = profile.points.rows, np.array([each.coordinate.kind for each in profile.axes])
        if isinstance(rows, CountRows):
            error = (np.vecdot(rows.events, profile.points.weight)[starts.owner, None] + 1) ** -0.5
            return np.where(kinds == "scale", FIRST_DIFFERENCE, np.minimum(error, FIRST_DIFFERENCE))
        if "location" not in kinds.tolist():
            return FIRST_DIFFERENCE
        finest = DIFFERENCE_IN_ERRORS * rows.s.min() / profile.axes[0].unit
        return np.where(kinds == "location", min(finest, FIRST_DIFFERENCE), FIRST_DIFFERENCE)

    def _places(self, profile: Profile, solutions: Sequence[Solution]) -> Array:
        values = np.array([[*each.values, each.mode] for each in solutions])
        places = np.empty((len(solutions), len(profile.axes)))
        for index, axis in enumerate(profile.axes):
            places[:, index] = axis.place(values[:, index])
        return places

    def _solutions(self, profile: Profile, peaks: Peaks, null: Array | None = None) -> list[Solution]:
        """`null` is the value of the point mass at the centre, where that is among the priors searched."""
        tables = peaks.owner if len(profile.points) > 1 else 0 * peaks.owner
        objective = peaks.value + profile.constant[tables]
        log_likelihood = objective - profile.penalty(peaks.place, peaks.owner, peaks.weights)
        values = [axis.value(peaks.place[:, index]).tolist() for index, axis in enumerate(profile.axes)]
        values += [[profile.centre] * len(peaks)] * (len(values) == len(self.kinds))
        columns = objective.tolist(), log_likelihood.tolist(), peaks.is_final.tolist(), peaks.weights.tolist()
        solutions = [
            self._solution(profile.axes, *each)
            for each in zip(zip(*values, strict=True), *columns, strict=True)
        ]
        for table in () if null is None else (peaks.value <= null + LEAST_GAIN).nonzero()[0].tolist():
            assert null is not None
            solutions[table] = self._vanished(solutions[table], profile, table, profile.centre, null[table])
        return solutions

    def _solution(
        self,
        axes: Sequence[Axis],
        found: Sequence[float],
        objective: float,
        log_likelihood: float,
        converged: bool,
        weights: Sequence[float],
    ) -> Solution:
        *values, mode = found
        values = [axis.snapped(value) for axis, value in zip(axes, values, strict=False)]
        notices = [
            notice("at_bound", f"{each.label} is {value:g}.")
            for each, value in zip(self.prior.coordinates, values, strict=True)
            if each.kind == "shape" and value in each.bounds
        ]
        free = [weight for weight, held in zip(weights, self.prior.weights, strict=True) if held is None]
        # Of a longer list, the components that go unused cost nothing.
        dimension = len(values) + (1 if len(free) == 2 else max(sum(each > 0 for each in free) - 1, 0))
        is_null = self.prior.null is not None and weights[self.prior.null] == 1
        prior = self.prior.written(values, mode, weights)
        return Solution(
            prior, objective, log_likelihood, converged, dimension, is_null, values, weights, notices
        )

    def _vanished(self, best: Solution, profile: Profile, table: int, mode: float, value: float) -> Solution:
        """The point mass at this mode, in place of a slab that does no better."""
        assert self.prior.point_mass
        values, notices = best.values, []
        if not self.is_pi_free and len(self.prior.weights) > 1:
            # With π held, only the scale can vanish.
            points = profile.points[np.array([table])]
            narrowest = profile.axes[0].choices(self.prior, points, np.zeros(1))[0, 0] - _VANISHING
            values = [math.exp(max(narrowest, -LOG_SCALE_LIMIT)), *values[1:]]
            notices = [notice("all_null", "With pi held, the slab shrank onto the mode.")]
        prior = self.prior.point_mass(values, mode)
        log_likelihood = float(value + profile.constant[table])
        weights = np.eye(2)[self.prior.null].tolist() if self.is_pi_free else best.weights
        return Solution(
            prior, log_likelihood, log_likelihood, True, best.dimension, True, best.values, weights, notices
        )


def _apart(peaks: Peaks, places: Array) -> Peaks:
    """Without those that have a higher one beside them on the next line."""
    gaps = np.diff(places[0, ..., 0]), np.diff(places[0, :, 0, 1])
    spacing = [np.nanmax(np.abs(each), initial=0) for each in gaps]
    is_beside = (np.abs(peaks.place[:, None, :2] - peaks.place[:, :2]) < 1.1 * np.array(spacing)).all(axis=2)
    return peaks[~(is_beside & (peaks.value > peaks.value[:, None])).any(axis=1)]


def _distinct(peaks: Peaks) -> Peaks:
    """Searches that end this close in value have found the same peak."""
    peaks = peaks.best(len(peaks))
    return peaks[np.append(True, -np.diff(peaks.value) > 10 * ROUGH_TOLERANCE)]
