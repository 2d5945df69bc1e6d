"""The steps of `free_mode.py` for components that a family lists. The mode is one more coordinate of θ."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.fit.free_mode import ModeProblem
from ebshrink.core.fit.modes import best_place, least_spread, local_maxima_of, nearby_modes
from ebshrink.core.fit.parametric import LEAST_GAIN, ROUGH_TOLERANCE, ParametricProblem
from ebshrink.core.fit.problem import Solution, View
from ebshrink.core.fit.search import (
    SCAN_TOLERANCE,
    TOLERANCE,
    Peaks,
    local_maxima,
    scan,
)
from ebshrink.core.numerics.arrays import Array

# The lines of the scan at each candidate for the mode.
_LINES_AT_A_MODE = 4
# A summary serves while the mode moves less than this many of its least s; for a point mass, the second.
_SLAB_MOVE, _POINT_MOVE = 0.25, 1e-4
# The mode stays once a move gains less than this.
_FLAT, _MOST_MOVES = 2e-4, 8
# Beside a point mass at a rival mode the slab is wider, by up to this in log scale.
_WIDENING, _MOST_RIVALS = 0.3, 3
# No row lies more than so many of its s below a one-sided prior's mode.
_NOISE_REACH = 6


class ParametricModeProblem(ParametricProblem, ModeProblem):
    def at_modes(self, sample: Points, modes: Array) -> list[Solution]:
        centre = float(np.median(sample.z))
        profile = self._profile(sample.shifted(centre), centre, is_mode_free=True)
        owners, places = np.arange(len(modes)), profile.axes[-1].place(modes)[:, None]
        if self.kinds:
            widest = np.ptp(np.append(sample.z, modes), keepdims=True)
            _, lines = self._lattice(profile, widest, _LINES_AT_A_MODE)
            at_each = np.empty((len(modes), *lines.shape[1:3], len(self.kinds) + 1))
            at_each[..., :-1], at_each[..., -1] = lines, places[..., None]
            peaks = scan(profile, at_each).best()
            places = peaks.place
        peaks = Peaks(owners, places, *profile(places, owners, None, SCAN_TOLERANCE), owners >= 0)
        return self._solutions(profile, peaks)

    def on_sample(self, sample: Points, start: Solution) -> Solution:
        return self._moved(sample.shifted(start.mode), start, ROUGH_TOLERANCE)

    def _moved(self, points: Points, start: Solution, tolerance: float = TOLERANCE) -> Solution:
        """The local maximum with the mode free, on points that are measured from the start's."""
        profile = self._profile(points, start.mode, is_mode_free=True)
        place, weights = self._places(profile, [start]), np.array([start.weights])
        starts = Peaks(np.zeros(1, np.intp), place, np.zeros(1), weights, np.zeros(1, bool))
        peaks = local_maxima(profile, starts, self._differences(profile, starts), tolerance)
        return self._solutions(profile, peaks)[0]

    def on_all_rows(self, data: Dataset, modes: Sequence[float]) -> list[tuple[Solution, View]]:
        return [self._followed(data, mode) for mode in modes]

    def _followed(self, data: Dataset, mode: float) -> tuple[Solution, View]:
        """The rows are summarised afresh as the mode moves."""
        for _ in range(_MOST_MOVES):
            view = self.view(data, mode)
            (held,) = self.solve(view)
            best = self._with_free_mode(view, held)
            shift, mode = best.mode - mode, best.mode
            if not best.is_null and (data.is_small or best.objective < held.objective + _FLAT):
                break
            # A slab that did not help at the old mode may help at the new one.
            if abs(shift) < (_POINT_MOVE if best.is_null else _SLAB_MOVE) * view.points.resolution():
                break
        return best, View(view.points.shifted(shift), replace(view.layout, centre=mode), mode)

    def _with_free_mode(self, view: View, held: Solution) -> Solution:
        points, best = view.points, held
        if not (held.is_null and self.prior.point_mass):
            best = self._moved(points, held)
        elif self.family.side and not self.family.takes_components:
            # A narrow one-sided slab adds spread only if the mode steps back by the slab's mean.
            values = [least_spread(points), *held.values[1:]] if self.has_scale else held.values
            step = float(self.prior.components(values, 0.0)[-1].slab.moments()[0])
            start = replace(held, prior=held.prior.replace(mode=held.mode - step), values=values)
            best = self._moved(points.shifted(-step), start)
        if not self.prior.point_mass:
            return best
        shift = best_place(points)
        at_place = self._profile(points.shifted(shift), view.mode + shift)
        null = float(at_place.points.null_log_likelihood[0])
        if not best.is_null and best.objective > null + LEAST_GAIN:
            return best
        return self._vanished(best, at_place, 0, view.mode + shift, null - at_place.constant[0])

    def rival_modes(self, data: Dataset, best: Solution, view: View) -> Iterator[float]:
        points, null = view.points, self.prior.null
        if (
            self.family.side
            and not data.is_small
            and (lowest := np.min(points.z + _NOISE_REACH * points.s)) < 0
        ):
            yield best.mode + float(lowest)
        has_null = null is not None and self.prior.weights[null] != 0 and len(self.prior.weights) > 1
        if not (has_null and len(shifts := nearby_modes(points, data.sample.typical_spread))):
            return
        profile = self._profile(points, best.mode, is_mode_free=True)
        places = np.tile(self._places(profile, [best]), (len(shifts), 2, 1))
        places[..., -1] = shifts[:, None] / profile.axes[-1].unit
        if self.has_scale:
            places[..., 0] = math.log(data.sample.typical_spread) if best.is_null else places[..., 0]
            places[:, 1, 0] += _WIDENING
        places = places.reshape(-1, len(profile.axes))
        values, weights = profile(places, np.zeros(len(places), np.intp), None, ROUGH_TOLERANCE)
        values = np.where(weights[:, null] > 0, values + profile.constant, -np.inf).reshape(-1, 2).max(axis=1)
        peaks = local_maxima_of(values)
        peaks = peaks[(values[peaks] > best.objective - self.mode_slack) & (shifts[peaks] != 0)]
        yield from (best.mode + shifts[peaks[:_MOST_RIVALS]]).tolist()
