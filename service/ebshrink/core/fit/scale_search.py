"""The best scale for a slab, for many trials at once.

`profile(trials, log_scale)` gives the log-likelihood at a scale, with π already at its best. That
curve can have several peaks, such as one for many small effects and one for a few large ones, and
it is flat wherever the null alone is best. A climb from one start is therefore not safe. Instead:

1. Scan a grid of log scales, from too narrow to matter up to wider than any estimate.
2. Keep each scanned peak that could overtake the best value, were its top between two grid points.
3. Refine those by Newton's method, bracketed by their neighbours on the grid. The derivatives come
   from a quartic through five close values, whose own top usually ends the search in one round.
4. Take the highest.
"""

import math
from dataclasses import dataclass

import numpy as np

from ebshrink.core.fit.profile import Profile, Trials
from ebshrink.core.numerics.arrays import TINY, Array, Indices, Mask
from ebshrink.core.numerics.roots import Equation, solve_increasing

LOG_SCALE_LIMIT = math.log(1e75)
# Tolerances in log-likelihood: for a scan, for a search that only ranks its trials, and for an answer.
_SCAN_TOLERANCE, RANKING_TOLERANCE, SCALE_TOLERANCE = 3e-3, 1e-3, 1e-5
# A slab must gain this much on the point mass alone, so that rounding cannot decide.
LEAST_GAIN = 1e-7

# The grid's step in log scale, and the most for a slab with a sharp feature, in widths of that feature.
SCAN_STEP, _SHARP_STEP = 0.6, 0.9
# Below half the least s the curve has one smooth hump at most. Point k down lies (k / this)² lower.
_THINNING = 1.6
# The narrowest slab departs from the null by this many standard errors, and gains under 1e-4 on it.
_NEGLIGIBLE = 0.003
# How far past the largest estimate the grid goes, in log scale. Slabs with a pole need more.
_HEADROOM, _COSTLY_HEADROOM = 0.7, 2.5
# A guard can draw the slab out to this many times the scale that it favours.
_GUARD_HEADROOM = 4
# How far a scan of coarsened points can be off: in all, and for each row.
_ROUGH_ERROR, _ROUGH_ERROR_PER_ROW = 0.5, 5e-5

_STENCIL = np.arange(-2.0, 3.0)
_POWERS = np.arange(5)
# From values on the stencil to the coefficients of the quartic through them.
_QUARTIC = np.linalg.inv(np.vander(_STENCIL, increasing=True)).T
# The stencil's spacing in log scale: its limits, and its part of the bracket and of the last step.
_NARROWEST, _WIDEST = 2e-5, 0.05
_PART_OF_BRACKET, _PART_OF_STEP = 1 / 24, 1 / 8
# A step in log scale, or a slope, that is as good as none.
_STILL = 1e-6


@dataclass(frozen=True)
class ScaleFits:
    """For each trial, its best slab and the profile's value there."""

    log_scale: Array
    slab_weight: Array
    value: Array
    converged: Mask


def best_scales(
    profile: Profile, trials: Trials, *, rough: Profile | None = None, tolerance: float = SCALE_TOLERANCE
) -> ScaleFits:
    """The global maximum for each trial.

    For a single trial, `rough` can be the same objective on fewer points, to scan with.
    """
    grid, origin, lengths = scan_grid(profile, trials)
    if trials.table is not None:
        return _best_of(_Scan.sparing(profile, trials, grid, origin, lengths), profile, trials, tolerance)
    scan = _Scan.of(rough or profile, trials, grid)
    if rough is not None:
        error = _ROUGH_ERROR + _ROUGH_ERROR_PER_ROW * profile.weight.sum()
        first, last = np.flatnonzero(scan.ceiling() >= scan.value.max() - error)[[0, -1]]
        if last - first < 2 and first > 0 and last < grid.shape[1] - 1:
            # One peak stands out. Its rough value says nothing about the true one, so it is replaced.
            around = scan.value.argmax() + np.arange(-1, 2)
            return _Refinement(profile, trials, scan[:, around], tolerance).run()
        # Otherwise the scales in doubt, and two to each side, are scanned on the points themselves.
        scan = _Scan.of(profile, trials, grid[:, max(first - 2, 0) : last + 3])
    return _best_of(scan, profile, trials, tolerance)


def scan_grid(profile: Profile, trials: Trials) -> tuple[Array, int, Indices]:
    """Log scales, a row for each trial; the column at half the least s; and how many each trial needs."""
    form = profile.form
    rows, weight = profile.view(trials)
    least_s = rows.s.min(axis=1)

    # A narrow slab acts through its variance, or its mean if it is one-sided, or else a heavy tail.
    precision = np.square(least_s[:, None] / rows.s)
    order = 2 if form.symmetric else 1
    lowest = math.log(_NEGLIGIBLE / math.sqrt(np.vecdot(precision**order, weight).max())) / order
    if form.costly and (power := float(np.min(form.tail_power(trials.shape)))) < 2:
        exposure = np.vecdot(precision ** (power / 2), weight).max()
        lowest = min(lowest, math.log(_NEGLIGIBLE / exposure) / power)
    depth = math.ceil(_THINNING * math.sqrt(-lowest - math.log(2)))
    below = -np.square(np.arange(depth, 0, -1) / _THINNING)

    widest = np.abs(rows.z).max(axis=1)
    if profile.guard:
        widest = np.maximum(widest, _GUARD_HEADROOM * np.exp(profile.guard.log_favoured_scale))
    highest = np.log(2 * (widest / least_s + 1)) + (_COSTLY_HEADROOM if form.costly else _HEADROOM)
    step = min(SCAN_STEP, _SHARP_STEP * float(form.sharpness(trials.shape[0])))
    heights = (highest / step).astype(np.intp) + 2
    above = step * np.arange(heights.max())

    origin = np.log(least_s / 2) - form.log_reach(trials.shape)
    grid: Array = origin[:, None] + np.concatenate([below, above])
    return grid.clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT), depth, depth + heights


@dataclass(frozen=True)
class _Scan:
    """The profile on a grid. Each array has a row for each trial."""

    log_scale: Array
    value: Array
    slab_weight: Array

    @classmethod
    def of(cls, profile: Profile, trials: Trials, grid: Array) -> "_Scan":
        each = np.arange(len(trials)).repeat(grid.shape[1])
        value, slab_weight = profile(trials[each], grid.ravel(), tolerance=_SCAN_TOLERANCE)
        return cls(grid, value.reshape(grid.shape), slab_weight.reshape(grid.shape))

    @classmethod
    def sparing(cls, profile: Profile, trials: Trials, grid: Array, origin: int, lengths: Indices) -> "_Scan":
        """For many tables, with −∞ at the scales that cannot win."""
        scan, column = cls(grid, np.full(grid.shape, -np.inf), np.zeros(grid.shape)), np.arange(grid.shape[1])

        def fill(wanted: Mask) -> None:
            if len(each := wanted.nonzero()[0]):
                found = profile(trials[each], grid[wanted], tolerance=_SCAN_TOLERANCE)
                scan.value[wanted], scan.slab_weight[wanted] = found

        is_narrow = column < origin - 1
        fill(~is_narrow & (column < lengths[:, None]))
        # The narrow scales have one hump at most, so it is not there if the curve rises out of them.
        before, after = scan.value[:, origin - 1 : origin + 1].T
        is_rising = (scan.slab_weight[:, origin - 1] > 0) & (before + _SCAN_TOLERANCE < after)
        fill(is_narrow & ~is_rising[:, None])
        return scan

    def __getitem__(self, index: tuple[Indices | slice, Indices]) -> "_Scan":
        return _Scan(self.log_scale[index], self.value[index], self.slab_weight[index])

    def ceiling(self) -> Array:
        """The most that refining could reach: a peak may rise again by its lead on its lower neighbour."""
        left, centre, right = self.value[:, :-2], self.value[:, 1:-1], self.value[:, 2:]
        ceiling = self.value.copy()
        ceiling[:, 1:-1] += np.where((centre > left) & (centre >= right), centre - np.minimum(left, right), 0)
        return ceiling


def _best_of(scan: _Scan, profile: Profile, trials: Trials, tolerance: float) -> ScaleFits:
    """Each trial's highest scanned point, unless a refined peak is as high."""
    null, top = profile.null_value(trials), scan.value.argmax(axis=1)
    best = scan[np.arange(len(trials)), top]
    converged = (top < scan.value.shape[1] - 1) | (best.value <= null)
    ceiling, to_beat = scan.ceiling(), np.maximum(best.value, null + LEAST_GAIN)
    trial, column = ((ceiling > scan.value) & (ceiling >= to_beat[:, None])).nonzero()
    if len(trial):
        brackets = scan[trial[:, None], column[:, None] + np.arange(-1, 2)]
        peaks = _Refinement(profile, trials[trial], brackets, tolerance).run()
        # In rising order, so that of a trial's several peaks the highest is written last.
        order = peaks.value.argsort()
        order = order[peaks.value[order] >= best.value[trial[order]] - tolerance]
        owner = trial[order]
        best.log_scale[owner], best.slab_weight[owner] = peaks.log_scale[order], peaks.slab_weight[order]
        best.value[owner], converged[owner] = peaks.value[order], peaks.converged[order]
    return ScaleFits(best.log_scale, best.slab_weight, best.value, converged)


class _Refinement:
    """Newton's method on several peaks, each given as three scanned points with the highest in the middle."""

    def __init__(self, profile: Profile, trials: Trials, brackets: _Scan, tolerance: float) -> None:
        self.profile, self.trials, self.tolerance = profile, trials, tolerance
        self.low, middle, self.high = brackets.log_scale.T
        left, centre, right = brackets.value.T
        rise, fall = (centre - left) / (middle - self.low), (centre - right) / (self.high - middle)
        self.brackets = brackets
        # The first guess is the top of the parabola through the three.
        self.log_scale = (self.low + middle + (self.high - self.low) * np.fmin(rise / (rise + fall), 1)) / 2
        self.value, self.slab_weight = centre.copy(), brackets.slab_weight[:, 1].copy()
        self.spacing = np.minimum((self.high - self.low) * _PART_OF_BRACKET, _WIDEST)
        self.is_done = np.zeros(len(trials), bool)

    def run(self) -> ScaleFits:
        def equations(peaks: Indices) -> Equation:
            def overshoot(above_low: Array) -> tuple[Array, Array]:
                is_open, step = ~self.is_done[peaks], np.zeros(len(peaks))
                step[is_open] = self._step(peaks[is_open], (self.low[peaks] + above_low)[is_open])
                return -step, np.ones(len(peaks))

            return overshoot

        first_step = self._step(np.arange(len(self.trials)), self.log_scale.copy())
        if len(self.value) > 1 and self.trials.table is None and self.trials.shift is None:
            # These peaks compete on the same points, and most can be left at once.
            self.is_done |= self.brackets.ceiling()[:, 1] < self.value.max()
        if not self.is_done.all():
            width = self.high - self.low
            start = np.where(self.is_done, np.nan, (self.log_scale + first_step - self.low).clip(0, width))
            solve_increasing(equations, start, 0.0, width, _STILL)
        is_inside = (self.log_scale > self.low + _STILL) & (self.log_scale < self.high - _STILL)
        return ScaleFits(self.log_scale, self.slab_weight, self.value, self.is_done | is_inside)

    def _on_stencil(self, peaks: Indices, log_scale: Array) -> Array:
        """Values and slab weights, of shape (2, peaks, 5)."""
        each, places = peaks.repeat(len(_STENCIL)), log_scale[:, None] + self.spacing[peaks, None] * _STENCIL
        found = self.profile(self.trials[each], places.ravel(), start=self.slab_weight[each])
        table = np.reshape(found, (2, -1, len(_STENCIL)))
        # The curve bends sharply where π reaches 0 or 1, and a stencil across that can point the wrong way.
        at_bound = (table[1] == np.rint(table[1])).sum(axis=1)
        straddles = (at_bound % len(_STENCIL) > 0) & (self.spacing[peaks] > _NARROWEST)
        if straddles.any():
            self.spacing[peaks[straddles]] = _NARROWEST
            table[:, straddles] = self._on_stencil(peaks[straddles], log_scale[straddles])
        return table

    def _step(self, peaks: Indices, log_scale: Array) -> Array:
        """Records the best that is known of these peaks, and returns Newton's step, or 0 for one done."""
        table = self._on_stencil(peaks, log_scale)
        spacing, here = self.spacing[peaks], table[:, :, 2]
        # Quartics for the value and for the slab weight, in k, the distance in spacings.
        quartics = (table - here[..., None]) @ _QUARTIC
        _, c1, c2, c3, c4 = quartics[0].T
        # Where the curve is not concave, the step is 1 in log scale, uphill.
        k = newton = c1 / np.maximum(-2 * c2, np.abs(c1) * spacing + TINY)
        for _ in range(2):
            k = k - (c1 + k * (2 * c2 + k * (3 * c3 + 4 * c4 * k))) / (2 * c2 + k * (6 * c3 + 12 * c4 * k))
        # The quartic's top is trusted if it is on the stencil, near Newton's, and accurate. The first
        # term left out is smaller than the last one kept by about the spacing.
        slope_error = c4 * (2 + np.abs(k) ** 3) * spacing
        slab_weight = here[1] + np.vecdot(quartics[1], k[:, None] ** _POWERS)
        is_top = (np.abs(k) < len(_STENCIL) / 2) & (np.abs(k - newton) < 1 / 2)
        is_top &= (4 * slope_error**2 < -c2 * self.tolerance) & (slab_weight >= 0) & (slab_weight <= 1)
        k = np.where(is_top, k, 0.0)
        self.value[peaks], self.slab_weight[peaks] = here + np.vecdot(quartics, k[:, None] ** _POWERS)
        self.log_scale[peaks] = log_scale + k * spacing
        self.is_done[peaks] = is_top | (np.abs(c1) < _STILL * spacing + np.spacing(np.abs(here[0])))
        self.spacing[peaks] = (np.abs(newton) * spacing * _PART_OF_STEP).clip(_NARROWEST, _WIDEST)
        return np.where(self.is_done[peaks], 0.0, newton * spacing)
