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
_NEIGHBOURS = np.arange(-1, 2)
_STENCIL = np.arange(-2.0, 3.0)
_POWERS = np.arange(5)
# From values on the stencil to the coefficients of the quartic through them.
_QUARTIC = np.linalg.inv(np.vander(_STENCIL, increasing=True)).T
_NARROWEST, _WIDEST = 2e-5, 0.05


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
    closeness = np.square(finest[:, None] / rows.s)
    # A narrower slab than this gains under 1e-4 on the null. A one-sided one acts through its mean.
    information = np.vecdot(np.square(closeness) if form.symmetric else closeness, weight).max()
    lowest = math.log(0.003 / math.sqrt(information)) / (2 if form.symmetric else 1)
    if form.costly and (power := float(np.min(form.tail_power(shape)))) < 2:
        lowest = min(lowest, math.log(0.003 / np.vecdot(closeness ** (power / 2), weight).max()) / power)
    highest = math.log((np.abs(rows.z).max(axis=1) / finest).max() + 1) + (2.5 if form.costly else 0.7)
    step = _SCAN_STEP * min(1.0, 1.5 * form.sharpness(shape[0]))
    # Below half the least s the likelihood has a single smooth hump at most, so the steps can grow.
    offsets = [-((depth / 1.6) ** 2) for depth in range(math.ceil(math.sqrt(-0.7 - lowest) * 1.6), 0, -1)]
    offsets += [step * rung for rung in range(int((highest + 0.7) / step) + 2)]
    anchor = np.log(0.5 * finest / np.maximum(form.spread(shape), np.ones(len(shape))))
    return (anchor[:, None] + offsets).clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)


def scan(profile: Profile, trials: Trials, grid: Array, tolerance: float = 3e-3) -> tuple[Array, Array]:
    each = np.arange(len(trials)).repeat(grid.shape[1])
    value, share = profile(trials[each], grid.ravel(), tolerance=tolerance)
    return value.reshape(grid.shape), share.reshape(grid.shape)


def best_scales(
    profile: Profile, trials: Trials, rough: Profile | None = None, precision: float = 1e-5
) -> Best:
    """The global maximum for each trial.

    For a single trial, `rough` can be the same objective on fewer points, to scan with.
    """
    grid, null = scan_grid(profile, trials), profile.null_value(trials)
    value, share = scan(rough or profile, trials, grid)
    if rough is not None and rough is not profile:
        slack = 0.5 + 5e-5 * profile.count[0]
        near = (_hope(value)[0] >= value.max() - slack).nonzero()[0]
        if near[-1] - near[0] < 2 and near[0] > 0 and near[-1] < grid.shape[1] - 1:
            return _from_scan(profile, trials, grid, value, share, null, precision, is_rough=True)
        # The rough points cannot tell these scales apart.
        grid = grid[:, max(near[0] - 2, 0) : near[-1] + 3]
        value, share = scan(profile, trials, grid)
    return _from_scan(profile, trials, grid, value, share, null, precision)


def _hope(value: Array) -> Array:
    """The most that refining each scanned point could plausibly reach."""
    left, centre, right = value[:, :-2], value[:, 1:-1], value[:, 2:]
    hope = value.copy()
    hope[:, 1:-1] += (centre - np.minimum(left, right)) * ((centre > left) & (centre >= right))
    return hope


def _from_scan(
    profile: Profile,
    trials: Trials,
    grid: Array,
    value: Array,
    share: Array,
    null: Array,
    precision: float,
    is_rough: bool = False,
) -> Best:
    top = np.arange(len(trials)), value.argmax(axis=1)
    log_scale, best_share, best = grid[top], share[top], value[top]
    hope, floor = _hope(value), best if is_rough else np.maximum(best, null + 1e-7)
    trial, peak = ((hope > value) & (hope >= floor[:, None])).nonzero()
    converged = (top[1] < grid.shape[1] - 1) | (best <= null)
    scanned_best = best.copy()
    if len(trial):
        around = trial[:, None], peak[:, None] + _NEIGHBOURS
        peaks = _Refinement(profile, trials[trial], grid[around], value[around], share[around], precision)
        peaks.run()
        order = peaks.value.argsort()
        if not is_rough:
            order = order[peaks.value[order] >= best[trial[order]] - precision]
        # Where a trial has several peaks, the last and highest is the one that stays.
        winner = trial[order]
        log_scale[winner], best_share[winner] = peaks.log_scale[order], peaks.share[order]
        best[winner], converged[winner] = peaks.value[order], peaks.settled[order]
    drop = (scanned_best if is_rough else best)[:, None] - value
    allowed = (share - best_share[:, None]) * np.sqrt(SUPPORT / np.maximum(drop, SUPPORT))
    pi_range = np.maximum(best - null < SUPPORT, allowed.max(axis=1) - allowed.min(axis=1))
    return Best(log_scale, best_share, best, converged, pi_range)


class _Refinement:
    """Between each peak's scanned neighbours, SciPy finds where the step to the local maximum is zero.

    That step comes from a quartic through five nearby values, so one or two rounds are usually enough.
    """

    def __init__(
        self, profile: Profile, trials: Trials, grid: Array, value: Array, share: Array, precision: float
    ) -> None:
        self.profile, self.trials, self.precision = profile, trials, precision
        self.low, middle, self.high = grid.T
        left, centre, right = value.T
        rise, fall = (centre - left) / (middle - self.low), (centre - right) / (self.high - middle)
        self.guess = (self.low + middle + (self.high - self.low) * np.fmin(rise / (rise + fall), 1)) / 2
        self.log_scale, self.value, self.share = middle.copy(), centre.copy(), share[:, 1].copy()
        self.width = np.minimum((self.high - self.low) / 24, _WIDEST)
        self.settled = np.zeros(len(trials), bool)

    def _around(self, log_scale: Array, peaks: Indices) -> Array:
        """Values and slab weights on each peak's stencil."""
        each, places = peaks.repeat(5), log_scale[:, None] + self.width[peaks, None] * _STENCIL
        found = np.array(self.profile(self.trials[each], places.ravel(), self.share[each].clip(1e-9, 0.99)))
        found = found.reshape(2, -1, 5)
        # The curve bends sharply where π reaches 0 or 1, and a stencil across that can point the wrong way.
        at_end = np.count_nonzero(found[1] % 1 == 0, axis=1)
        kinked = (at_end % 5 * (self.width[peaks] > _NARROWEST)).nonzero()[0]
        if len(kinked):
            self.width[peaks[kinked]] = _NARROWEST
            found[:, kinked] = self._around(log_scale[kinked], peaks[kinked])
        return found

    def step(self, log_scale: Array, peaks: Indices) -> Values:
        found = self._around(log_scale, peaks)
        width, here = self.width[peaks], found[:, :, 2]
        quartics = (found - here[..., None]) @ _QUARTIC
        _, slope, bend, third, fourth = quartics[0].T
        newton = slope / np.maximum(-2 * bend, np.abs(slope) * width + 1e-300)
        k = newton
        for _ in range(2):
            rise = slope + k * (2 * bend + k * (3 * third + 4 * fourth * k))
            k = k - rise / (2 * bend + k * (6 * third + 12 * fourth * k))
        # The term after the quartic's last is smaller again by about the width.
        error = fourth * (2 + k * k * np.abs(k)) * width
        share = here[1] + np.vecdot(quartics[1], k[:, None] ** _POWERS)
        is_exact = (
            (np.abs(k - newton) < 0.5) & (np.abs(k) < 2.5) & (4 * error * error < -bend * self.precision)
        )
        is_exact &= (share >= 0) & (share <= 1)
        k = np.where(is_exact, k, 0.0)
        self.value[peaks], self.share[peaks] = here + np.vecdot(quartics, k[:, None] ** _POWERS)
        self.log_scale[peaks] = log_scale + k * width
        self.settled[peaks] = settled = is_exact | (np.abs(slope) < 1e-6 * width + 1e-16 * np.abs(here[0]))
        self.width[peaks] = (np.abs(newton) * width / 8).clip(_NARROWEST, _WIDEST)
        return newton * width * ~settled

    def run(self) -> None:
        # The scan has already shown which way the ends point, so they cost no evaluation.
        if len(self.trials) == 1:
            low, high, guess, only = self.low[0], self.high[0], self.guess[0], np.zeros(1, np.intp)

            def one_step(x: float) -> float:
                return float(guess - x if x in (low, high) else self.step(np.array([x]), only)[0])

            closed: Values = brentq(one_step, low, high, xtol=1e-7, disp=False, full_output=True)[1].converged
        else:

            def steps(x: Array, peaks: Indices) -> Values:
                if np.all((x == self.low[peaks]) | (x == self.high[peaks])):
                    return self.guess[peaks] - x
                return self.step(x, peaks)

            every = np.arange(len(self.trials))
            closed = find_root(
                steps, (self.low, self.high), args=(every,), tolerances={"xatol": 1e-7}
            ).success
        self.settled |= closed & (self.log_scale > self.low + 1e-6) & (self.log_scale < self.high - 1e-6)
