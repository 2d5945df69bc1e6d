"""The best scale for a slab: scan the whole range, then refine every peak that could win."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.optimize.elementwise import find_root

from ebshrink.core.arrays import Array, Indices, Mask, Values
from ebshrink.core.fitting.profile import Profile, Trials

# Half the 95% point of χ² with one degree of freedom.
SUPPORT = 1.920729410347062
LOG_SCALE_LIMIT = math.log(1e75)

_SCAN_STEP = 0.6
_STENCIL = np.array([-1e-3, 0.0, 1e-3])


@dataclass(frozen=True)
class Best:
    """For each trial, its best slab and the value there."""

    log_scale: Array
    share: Array
    value: Array
    converged: Mask
    # Roughly how wide a range of π the data allow.
    pi_range: Array


def scan_grid(profile: Profile, trials: Trials) -> Values:
    """Log scales, a row for each trial, from too narrow to matter up to wider than any estimate."""
    form, shape = profile.form, trials.shape
    rows, weight = profile.view(trials)
    finest = rows.s.min(axis=1)
    closeness = finest[:, None] / rows.s
    # A narrower slab than this gains under 1e-4 on the null. A one-sided one acts through its mean.
    order = 2 if form.symmetric else 1
    lowest = np.log(0.003 / np.sqrt(np.vecdot(np.square(closeness) ** order, weight))) / order
    if form.costly:
        power = np.minimum(form.tail_power(shape), np.full(len(shape), 2.0))
        by_tail = np.log(0.003 / np.vecdot(closeness ** power[:, None], weight)) / power
        lowest = np.where(power < 2, np.minimum(lowest, by_tail), lowest)
    highest = np.log(np.abs(rows.z).max(axis=1) / finest + 1) + (2.5 if form.costly else 0.7)
    step = _SCAN_STEP * min(1.0, 1.5 * float(np.min(form.sharpness(shape))))
    # Below half the least s the likelihood has a single smooth hump at most, so the steps can grow.
    depth = np.arange(math.ceil(math.sqrt(-0.7 - lowest.min()) * 1.6), 0, -1) / 1.6
    offsets = np.concatenate([-np.square(depth), step * np.arange((highest.max() + 0.7) / step + 1)])
    anchor = np.log(0.5 * finest / np.maximum(form.spread(shape), np.ones(len(shape))))
    return np.clip(anchor[:, None] + offsets, -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)


def scan(profile: Profile, trials: Trials, grid: Array, tolerance: float = 1e-5) -> tuple[Array, Array]:
    each = np.arange(len(trials)).repeat(grid.shape[1])
    value, share = profile(trials[each], grid.ravel(), tolerance=tolerance)
    return value.reshape(grid.shape), share.reshape(grid.shape)


def best_scales(
    profile: Profile, trials: Trials, rough: Profile | None = None, precision: float = 1e-7
) -> Best:
    """The global maximum for each trial. `rough` is the same objective on fewer points, for the scan."""
    scanned = rough or profile
    grid = scan_grid(profile, trials)
    value, share = scan(scanned, trials, grid)
    floor = np.maximum(value.max(axis=1), scanned.null_value(trials))[:, None]
    hope = _hope(value)
    if scanned is not profile:
        slack = 3 + 2e-5 * profile.count[0]
        near = np.flatnonzero((hope >= floor - slack).any(axis=0) | (value == value.max()).any(axis=0))
        if len(near) > 1:
            # The rough points cannot tell these scales apart.
            grid = grid[:, max(near[0] - 1, 0) : near[-1] + 2]
            return _from_scan(profile, trials, grid, *scan(profile, trials, grid), True, precision)
    return _from_scan(profile, trials, grid, value, share, scanned is profile, precision)


def _hope(value: Array) -> Array:
    """The most that refining each scanned point could plausibly reach."""
    left, centre, right = value[:, :-2], value[:, 1:-1], value[:, 2:]
    hope = value.copy()
    hope[:, 1:-1] += np.where((centre > left) & (centre >= right), centre - np.minimum(left, right), 0.0)
    return hope


def _from_scan(
    profile: Profile,
    trials: Trials,
    grid: Array,
    value: Array,
    share: Array,
    same_points: bool,
    precision: float,
) -> Best:
    each = np.arange(len(trials))
    top = value.argmax(axis=1)
    log_scale, best_share, best = grid[each, top], share[each, top], value[each, top]
    null, hope = profile.null_value(trials), _hope(value)
    floor = np.maximum(best, null + 1e-7) if same_points else best
    trial, peak = np.nonzero((hope > value) & (hope >= floor[:, None]))
    converged = (top < grid.shape[1] - 1) | (best <= null)
    drop = best[:, None] - value
    if len(trial):
        around = trial[:, None], peak[:, None] + np.arange(-1, 2)
        climb = _Refinement(profile, trials[trial], grid[around], value[around], share[around], precision)
        found, found_share, found_value = climb.run()
        if not same_points:
            best = np.where(np.isin(each, trial), -np.inf, best)
        order = np.argsort(found_value)
        order = order[found_value[order] >= best[trial[order]] - 1e-9]
        winner = trial[order]
        log_scale[winner], best_share[winner], best[winner] = (
            found[order],
            found_share[order],
            found_value[order],
        )
        converged[winner] = climb.settled[order]
        if same_points:
            drop = best[:, None] - value
    elif not same_points:
        best, best_share = profile(trials, log_scale)
    allowed = (share - best_share[:, None]) * np.sqrt(SUPPORT / np.maximum(drop, SUPPORT))
    pi_range = np.where(best - null < SUPPORT, 1.0, np.ptp(allowed, axis=1))
    return Best(log_scale, best_share, best, converged, pi_range)


class _Refinement:
    """Finds where the Newton step in log scale is zero, between each peak's scanned neighbours."""

    def __init__(
        self, profile: Profile, trials: Trials, grid: Array, value: Array, share: Array, precision: float
    ) -> None:
        self.profile, self.trials, self.precision = profile, trials, precision
        self.low, self.high = grid[:, 0], grid[:, 2]
        slopes, middles = np.diff(value) / np.diff(grid), (grid[:, 1:] + grid[:, :-1]) / 2
        crossing = slopes[:, 0] / (slopes[:, 0] - slopes[:, 1])
        self.guess = middles[:, 0] + (middles[:, 1] - middles[:, 0]) * np.nan_to_num(crossing, nan=0.5)
        self.found = self.guess.copy()
        self.share = np.clip(share[:, 1], 1e-6, 0.99)
        self.settled = np.zeros(len(trials), bool)

    def newton_step(self, log_scale: Array, peaks: Indices) -> Values:
        thrice = peaks.repeat(3)
        value, share = self.profile(
            self.trials[thrice], (log_scale[:, None] + _STENCIL).ravel(), self.share[thrice]
        )
        before, here, after = value[0::3], value[1::3], value[2::3]
        slope, bend = (after - before) / 2, 2 * here - after - before
        step = _STENCIL[2] * slope / np.maximum(bend, _STENCIL[2] * np.abs(slope) + 1e-300)
        # Taking the step leaves an error of about step², and so this much of the gain.
        left_over = np.abs(slope * step**3) / _STENCIL[2]
        settled = (left_over < self.precision) & (np.abs(step) < 10 * self.precision**0.5) | (
            np.abs(slope) < 1e-15 * np.abs(here)
        )
        self.found[peaks] = np.where(settled & (np.abs(step) < 0.1), log_scale + step, log_scale)
        self.share[peaks] = np.clip(share[1::3], 1e-12, 0.999)
        self.settled[peaks] = settled
        return np.where(settled, 0.0, step)

    def run(self) -> tuple[Array, Array, Array]:
        # The scan has already shown which way the ends point, so they cost no evaluation.
        if len(self.trials) == 1:
            low, high, guess, only = self.low[0], self.high[0], self.guess[0], np.zeros(1, np.intp)

            def one_step(x: float) -> float:
                return float(guess - x if x in (low, high) else self.newton_step(np.array([x]), only)[0])

            brentq(one_step, low, high, xtol=1e-9, disp=False)
        else:

            def steps(x: Array, peaks: Indices) -> Values:
                if np.all((x == self.low[peaks]) | (x == self.high[peaks])):
                    return self.guess[peaks] - x
                return self.newton_step(x, peaks)

            find_root(
                steps, (self.low, self.high), args=(np.arange(len(self.trials)),), tolerances={"xatol": 1e-9}
            )
        self.settled |= (self.found > self.low + 1e-6) & (self.found < self.high - 1e-6)
        value, share = self.profile(self.trials, self.found, self.share)
        return self.found, share, value
