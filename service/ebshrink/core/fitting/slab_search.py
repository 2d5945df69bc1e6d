"""The global maximum for a spike and slab, over whichever of π, scale, shape and mode are free."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.arrays import Array, Values
from ebshrink.core.fitting.climb import Bounded, climb
from ebshrink.core.fitting.dataset import Dataset, coarsened
from ebshrink.core.fitting.modes import (
    candidate_modes,
    local_maxima,
    nearby_modes,
    typical_spread,
    weighted_mean,
)
from ebshrink.core.fitting.profile import Profile, SlabForm, Trials
from ebshrink.core.fitting.scale_search import LOG_SCALE_LIMIT, Best, best_scales, scan_grid
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.likelihoods.base import Rows

# A slab must gain this much on the point mass alone, so that rounding cannot decide.
_LEAST_GAIN = 1e-8


@dataclass(frozen=True)
class SlabFit:
    """`scale` is None where no slab beats the point mass. `objective` includes the null's penalty."""

    pi: float
    scale: float | None
    shape: float
    mode: float
    objective: float
    converged: bool
    pi_range: float


@dataclass(frozen=True)
class SlabSearch:
    """A parameter that is None is free, as is a shape given as bounds."""

    form: SlabForm
    pi: float | None
    scale: float | None
    shape: float | Bounded
    null_weight: float

    @property
    def shapes(self) -> Array:
        if isinstance(self.shape, Bounded):
            return np.geomspace(self.shape.low, self.shape.high, 7)
        return np.array([self.shape])

    def layout(self, data: Dataset, centre: float, folded: bool) -> Layout:
        sharpness = float(self.form.sharpness(self.shapes[0]))
        if sharpness < 1:
            return Layout(centre, 0.6 * data.step, 1 / sharpness, level=True)
        step = data.step * (1.6 if self.form.costly else 1)
        return Layout(centre, step, folded=folded and self.form.symmetric)

    def profile(self, points: Points) -> Profile:
        return Profile(self.form, points.rows[None], points.weight[None], self.pi, self.null_weight)

    def rough_points(self, points: Points, layout: Layout) -> Points:
        return coarsened(points, layout, 1.0 if self.form.costly else 0.7)

    def at_mode(self, data: Dataset, mode: float, folded: bool = True) -> SlabFit:
        """The best fit with the mode held."""
        layout = self.layout(data, mode, folded)
        points = data.points(layout)
        profile, trials = self.profile(points), Trials(self.shapes)
        # With no π to solve for, scanning a small table costs less than summarising it.
        is_quick = self.pi == 0 and data.is_small and not self.form.costly
        rough_points = points if is_quick else self.rough_points(points, layout)
        rough = profile if rough_points is points else profile.on(rough_points)
        if len(trials) == 1:
            return self._fits(profile, trials, self._best(profile, trials, rough), mode)[0]
        starts = self._fits(rough, trials, self._best(rough, trials, precision=1e-3), mode, keep_scale=True)
        starts = [starts[index] for index in local_maxima(np.array([each.objective for each in starts]))[:2]]
        if rough is not profile:
            starts = [self._climbed(rough_points, start, False, 1e-2) for start in starts]
            starts = [
                start for start in starts if start.objective >= _top(starts).objective - 3 - 2e-5 * data.count
            ]
        return self._or_null(points, _top([self._climbed(points, start, False) for start in starts]), False)

    def in_batch(self, rows: Rows, weight: Array, mode: float) -> list[SlabFit]:
        """The best fit to each padded table of rows. The shape and the mode must be held."""
        profile = Profile(self.form, rows.shifted(mode), weight, self.pi, self.null_weight)
        trials = Trials(self.shapes.repeat(len(rows)), table=np.arange(len(rows)))
        return self._fits(profile, trials, self._best(profile, trials), mode)

    def over_modes(self, data: Dataset) -> SlabFit:
        """The best fit with the mode free: search a sample widely, then follow its best peaks."""
        sample = data.sample
        modes = candidate_modes(sample, self.form.symmetric)
        centre = float(np.median(sample.z))
        shapes = self.shapes[1::2] if isinstance(self.shape, Bounded) else self.shapes
        trials = Trials(np.tile(shapes, len(modes)), (modes - centre).repeat(len(shapes)))
        profile = self.profile(sample.shifted(centre))
        starts = self._fits(
            profile, trials, self._best(profile, trials, precision=1e-3), centre, keep_scale=True
        )
        starts.sort(key=lambda start: -start.objective)
        margin = 3 + math.sqrt(len(sample)) / 2
        starts = [
            start for start in starts[: 3 * len(shapes)] if start.objective >= starts[0].objective - margin
        ]
        peaks: list[SlabFit] = []
        for start in starts:
            if all(abs(start.mode - peak.mode) > 0.4 * sample.s.min() for peak in peaks):
                peak = self._climbed(sample.shifted(start.mode), start, True, 1e-3)
                if all(abs(peak.objective - other.objective) > 0.01 for other in peaks):
                    peaks.append(peak)
        peaks = [peak for peak in peaks if peak.objective >= _top(peaks).objective - margin]
        if data.is_small:
            peaks = [peak for peak in peaks if peak.objective >= _top(peaks).objective - 1]
        best = _top([self._followed(data, peak.mode) for peak in peaks])
        best = _top([best, *(self._followed(data, mode) for mode in self._rivals(data, best, peaks))])
        if not (self.form.symmetric or data.is_small):
            # One row far below a one-sided prior can pull its mode down, and the sample may not hold it.
            points = data.points(self.layout(data, peaks[0].mode, folded=False))
            lowest = peaks[0].mode + float(np.min(points.z + 6 * points.s))
            if lowest < best.mode:
                return _top([best, self._followed(data, lowest)])
        return best

    def _rivals(self, data: Dataset, best: SlabFit, peaks: Sequence[SlabFit]) -> list[float]:
        """Modes near the best one where a point mass on a few rows does about as well, or better."""
        spread = typical_spread(data.sample)
        reach = 5 * spread / math.sqrt(data.count)
        if self.pi == 0 or reach < 0.4 * data.sample.s.min():
            return []
        centre = min((peak.mode for peak in peaks), key=lambda mode: abs(mode - best.mode))
        points = data.points(self.layout(data, centre, folded=False)).shifted(best.mode - centre)
        shifts, profile = nearby_modes(points, reach), self.profile(points)
        # Beside a point mass the slab is wider.
        log_scale = math.log(best.scale or spread) + np.array([0.0, 0.3]) * (self.scale is None)
        trials = Trials(np.full(2 * len(shifts), best.shape), shifts.repeat(2))
        value, share = profile(trials, np.tile(log_scale, len(shifts)), tolerance=1e-3)
        value = np.where(share < 1, value + profile.constant(trials), -np.inf).reshape(-1, 2).max(axis=1)
        found = [index for index in local_maxima(value) if value[index] > best.objective - 0.7]
        return [best.mode + shifts[index] for index in found if abs(shifts[index]) > 0.2 * points.s.min()][:3]

    def _followed(self, data: Dataset, mode: float) -> SlabFit:
        """From a peak on the sample to the peak on all the rows, summarising afresh as the mode moves."""
        for _ in range(8):
            points = data.points(self.layout(data, mode, folded=False))
            fit = self.at_mode(data, mode, folded=False)
            if fit.scale is not None:
                fit = self._climbed(points, fit, True)
            elif not self.form.symmetric:
                # A narrow one-sided slab adds spread only if the mode steps back by the slab's mean.
                width = self.scale or 1.5 * float(points.weight @ points.s**-4.0) ** -0.25
                start = replace(fit, pi=0.0, scale=width, mode=mode - width)
                fit = self._climbed(points.shifted(-width), start, True)
            fit = self._or_null(points, fit, True, mode)
            moved, mode = abs(fit.mode - mode), fit.mode
            resolution = float(np.quantile(points.s, 0.02, weights=points.weight, method="inverted_cdf"))
            # A slab that did not help at the old mode may help at the new one.
            if moved < (1e-4 if fit.scale is None else 0.25) * resolution or (data.is_small and fit.scale):
                break
        return fit

    def _best(
        self, profile: Profile, trials: Trials, rough: Profile | None = None, precision: float = 1e-5
    ) -> Best:
        if self.scale is None:
            return best_scales(profile, trials, rough, precision)
        log_scale = np.full(len(trials), math.log(self.scale))
        value, share = profile(trials, log_scale)
        return Best(log_scale, share, value, np.ones(len(trials), bool), np.zeros(len(trials)))

    def _fits(
        self, profile: Profile, trials: Trials, best: Best, centre: float, keep_scale: bool = False
    ) -> list[SlabFit]:
        null = profile.null_value(trials)
        may_vanish = (self.scale is None or self.pi is None) and not keep_scale
        is_null = (best.value <= null + _LEAST_GAIN) & may_vanish
        columns: list[Values] = [
            np.where(is_null, 1.0, 1 - best.share),
            np.where(is_null, None, np.exp(best.log_scale)),  # type: ignore[call-overload]
            trials.shape,
            np.full(len(trials), centre) if trials.shift is None else centre + trials.shift,
            np.where(is_null, null, best.value) + profile.constant(trials),
            best.converged | is_null,
            best.pi_range,
        ]
        return [SlabFit(*fields) for fields in zip(*(column.tolist() for column in columns), strict=True)]

    def _climbed(self, points: Points, start: SlabFit, free_mode: bool, tolerance: float = 1e-6) -> SlabFit:
        """The local maximum from `start`, on points measured from its mode."""
        assert start.scale is not None
        profile, bounds = self.profile(points), self.shape if isinstance(self.shape, Bounded) else None
        unit = typical_spread(points) if free_mode else 1.0
        origin = np.array([math.log(start.scale), bounds.angle(start.shape) if bounds else 0.0, 0.0])
        free = np.array([self.scale is None, bounds is not None, free_mode])
        warm = np.array([np.clip(1 - start.pi, 1e-6, 0.99)])

        def unpacked(places: Array) -> tuple[Trials, Array]:
            full = np.tile(origin, (len(places), 1))
            full[:, free] = places
            shape = bounds.value(full[:, 1]) if bounds else np.full(len(full), start.shape)
            log_scale = np.clip(full[:, 0], -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
            return Trials(shape, unit * full[:, 2] if free_mode else None), log_scale

        def objective(places: Array) -> Array:
            return profile(*unpacked(places), warm.repeat(len(places)))[0]

        differences = np.array([2e-3, 2e-3, min(2e-3, 0.05 * points.s.min() / unit)])
        summit = climb(objective, origin[free], differences[free], tolerance)
        trials, log_scale = unpacked(summit.place[None])
        if bounds:
            trials = replace(trials, shape=np.array([bounds.snapped(trials.shape[0])]))
        value, share = profile(trials, log_scale, warm)
        best = Best(log_scale, share, value, np.array([summit.converged]), np.array([start.pi_range]))
        return self._fits(profile, trials, best, start.mode, keep_scale=True)[0]

    def _or_null(self, points: Points, fit: SlabFit, free_mode: bool, centre: float | None = None) -> SlabFit:
        """The fit, or the point mass alone if that is as good. `points` are measured from `centre`."""
        if self.scale is not None and self.pi is not None:
            return fit
        shift = weighted_mean(points) if free_mode else 0.0
        null = points.shifted(shift).null_log_likelihood()
        if fit.scale is not None and fit.pi < 1 and fit.objective > null + _LEAST_GAIN:
            return fit
        return SlabFit(
            1.0, None, fit.shape, (fit.mode if centre is None else centre) + shift, null, True, 1.0
        )

    def vanishing_scale(self, points: Points, shape: float) -> float:
        """A scale at which the slab cannot be told from the point mass."""
        lowest = scan_grid(self.profile(points), Trials(np.array([shape])))[0, 0]
        return math.exp(max(lowest - 12, -LOG_SCALE_LIMIT))


def _top(fits: Sequence[SlabFit]) -> SlabFit:
    return max(fits, key=lambda fit: fit.objective)
