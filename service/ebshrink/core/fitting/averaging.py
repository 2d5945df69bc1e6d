"""A spike and slab's posterior, averaged over the parameters that the data allow.

Parameters are weighted by their likelihood, times a flat prior on π and the mode, and a prior that
is flat in the scale up to about the size of the estimates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ebshrink.core.arrays import Array, Values, lazy
from ebshrink.core.distributions.base import Posterior
from ebshrink.core.distributions.gaussian import Flat, Normal
from ebshrink.core.distributions.mixture import Mixture, MixturePosterior, Shifted
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.profile import Profile, Trials, mixing_gain
from ebshrink.core.fitting.scale_search import scan, scan_grid
from ebshrink.core.fitting.slab_search import SlabSearch
from ebshrink.core.fitting.summary import Points
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.model import Model
from ebshrink.core.parallel import map_blocks

# Parameters known to this relative accuracy change an interval by a fraction of a percent.
_KNOWN = 0.04
_MODE_NODES = np.linspace(-3, 3, 9)


@dataclass(frozen=True, eq=False)
class Averaged(Mixture):
    """Members (π, slab) whose posteriors are averaged with fixed weights, not reweighted by each row.

    The first bank holds the slabs; a second, if any, holds each member's own null. `shares[j]` are
    the slab weights tried with slab j, and `chances[j]` their weights.
    """

    shares: Array
    chances: Array

    @property
    def cost(self) -> int:
        return super().cost * 2

    def posterior(self, rows: Rows) -> MixturePosterior:
        return _AveragedPosterior(self, rows)


class _AveragedPosterior(MixturePosterior):
    def __init__(self, component: Averaged, rows: Rows) -> None:
        Posterior.__init__(self, component, rows)
        self.parts = [rows.posterior(bank) for bank in component.banks]
        slabs, *nulls = self.parts
        log_ratio = slabs.log_evidence - nulls[0].log_evidence if nulls else slabs.log_ratio
        against = np.exp(np.clip(-log_ratio, -600, 600))
        in_slab, in_null = np.zeros_like(against), np.zeros_like(against)
        for share, chance in zip(component.shares.T[..., None], component.chances.T[..., None], strict=True):
            odds = against * ((1 - share) / share)
            part = chance / (1 + odds)
            in_slab += part
            in_null += part * odds
        self._shares = [in_slab, in_null] if nulls else [in_slab]
        self._total = sum(each.sum(axis=0) for each in self._shares)
        self._in_null = in_null.sum(axis=0)

    @lazy
    def log_ratio(self) -> Values:
        return np.log(self._total / self._in_null)


def averaged_model(
    search: SlabSearch, data: Dataset, mode: float, free_mode: bool, shape: float
) -> Model | None:
    """The model to take intervals from, or None where the fitted prior is as good. `shape` is the fit's."""
    layout = search.layout(data, mode, folded=not free_mode)
    points = search.rough_points(data.points(layout), layout)
    profile = search.profile(points)
    trials, log_scale, log_volume = _candidates(search, profile, points, shape, free_mode)
    shares, log_chances = _over_pi(profile, trials, log_scale)
    log_chances += log_volume[:, None]
    chances = softmax(log_chances)
    weight = chances.sum(axis=1)

    def spread(values: Array, weights: Array) -> float:
        return float(np.sqrt(np.sum(weights * np.square(values - np.sum(weights * values)))))

    has_null = search.pi != 0
    is_known = max(spread(log_scale, weight), spread(np.log(shares), chances)) < _KNOWN
    mode_error = 0.0 if trials.shift is None else float(np.sqrt(weight @ np.square(trials.shift)))
    # However well the mode is known, its error is all the width that a null row's interval has.
    if is_known and mode_error <= (0.0 if has_null else _KNOWN * np.exp(weight @ log_scale)):
        return None
    # Equally likely members stand for the whole, fewer as the rows grow and they differ less.
    count = int(np.clip(200 / np.sqrt(data.count), 3, 8 if search.form.costly else 24))
    count = 1 if is_known else count * (2 if free_mode else 1)
    order = np.argsort(log_scale, kind="stable")
    picks = order[np.searchsorted(weight[order].cumsum(), (np.arange(count) + 0.5) / count)]
    chosen, repeats = np.unique(picks, return_counts=True)
    member_weights = repeats[:, None] / count
    slabs = search.form.build(np.exp(log_scale[chosen])[:, None], trials.shape[chosen, None])
    banks = [slabs]
    if trials.shift is not None:
        # A few members cannot show the mode's tails, so each null is blurred and drawn in to match.
        shift, blur = trials.shift[chosen, None] * (count > 1), min(1.0, 8 / count)
        null = Shifted(Normal(mode_error * np.sqrt(blur)), shift * np.sqrt(1 - blur))
        banks = [Shifted(slabs, shift), *[null] * has_null]
    member_chances = member_weights * softmax(log_chances[chosen], axis=1)
    slab = Averaged(banks, [member_weights / len(banks)] * len(banks), shares[chosen], member_chances)
    # At even odds, the slab's `log_ratio` alone decides each row's null probability.
    return Model(0.5 if has_null and not free_mode else 0.0, slab, mode)


@dataclass(frozen=True, eq=False)
class _UncertainMode(Normal):
    """Every effect is at the mode, so each row's posterior is the mode's own."""

    def posterior(self, rows: Rows) -> Posterior:
        return NormalRows(np.zeros_like(rows.z), self.sigma).posterior(Flat())


def averaged_point_mass(points: Points, mode: float) -> Model:
    """The model for a point mass whose place was estimated."""
    return Model(0.0, _UncertainMode(np.sum(points.weight / np.square(points.s)) ** -0.5), mode)


def _candidates(
    search: SlabSearch, profile: Profile, points: Points, shape: float, free_mode: bool
) -> tuple[Trials, Array, Array]:
    """A grid over the plausible slabs and modes, with the log prior mass that each stands for."""
    shapes = search.shapes
    shapes[np.abs(np.log(shapes / shape)).argmin()] = shape
    trials = Trials(shapes)
    if search.scale is None:
        log_scale, log_volume = _plausible_scales(profile, trials, points)
    else:
        log_scale, log_volume = np.full((len(shapes), 1), np.log(search.scale)), np.zeros((len(shapes), 1))
    trials = Trials(shapes.repeat(log_scale.shape[1]))
    log_scale, log_volume = log_scale.ravel(), log_volume.ravel()
    if not free_mode:
        return trials, log_scale, log_volume
    error = _mode_errors(profile, trials, log_scale, points)
    # Staggered from one scale to the next, so that the members between them cover the modes evenly.
    stagger = (np.arange(len(error)) * 0.618 % 1 - 0.5) * (_MODE_NODES[1] - _MODE_NODES[0])
    shift = error[:, None] * (_MODE_NODES + stagger[:, None])
    each = np.arange(len(error)).repeat(len(_MODE_NODES))
    return Trials(trials.shape[each], shift.ravel()), log_scale[each], (log_volume + np.log(error))[each]


def _plausible_scales(profile: Profile, trials: Trials, points: Points) -> tuple[Array, Array]:
    size = np.sqrt(points.weight @ np.square(points.z) / points.weight.sum()) + np.median(points.s)
    # Beside a point mass, a very wide slab with no weight fits any data, so there the prior ends sooner.
    size = (
        size
        * (3 if profile.pi == 0 else 0.7)
        / np.maximum(profile.form.spread(trials.shape), np.ones(len(trials)))[:, None]
    )

    def log_prior(log_scale: Array) -> Values:
        return log_scale - np.log(size) - np.log1p(np.square(np.exp(log_scale) / size))

    grid = scan_grid(profile, trials)
    grid = np.hstack([grid, grid[:, -1:] + np.array([1.0, 2.0])])
    count, each = 12 if profile.form.costly else 32, np.arange(len(trials))
    for _ in range(6):
        height = scan(profile, trials, grid, 1e-3)[0] + log_prior(grid)
        plausible = height > height.max(axis=1, keepdims=True) - 6
        low = grid[each, np.maximum(plausible.argmax(axis=1) - 1, 0)]
        high = grid[each, np.minimum(grid.shape[1] - plausible[:, ::-1].argmax(axis=1), grid.shape[1] - 1)]
        grid = np.linspace(low, high, count, axis=1)
        if plausible[height.max(axis=1).argmax()].sum() >= 3 or np.max(high - low) < _KNOWN:
            break
    return grid, log_prior(grid) + np.log(high - low)[:, None]


def _mode_errors(profile: Profile, trials: Trials, log_scale: Array, points: Points) -> Values:
    """The mode's standard error at each slab, from the likelihood's fall to either side."""
    variance = np.exp(2 * log_scale)[:, None] + np.square(points.s)
    error = (points.weight / variance).sum(axis=1) ** -0.5
    each = np.arange(len(error)).repeat(3)
    shifted = Trials(trials.shape[each], (error[:, None] * np.array([-1.0, 0.0, 1.0])).ravel())
    before, here, after = profile(shifted, log_scale[each], tolerance=1e-3)[0].reshape(-1, 3).T
    return error / np.sqrt(np.maximum(2 * here - before - after, 0.5))


def _over_pi(profile: Profile, trials: Trials, log_scale: Array) -> tuple[Array, Array]:
    """For each trial, slab weights that span the plausible ones, and the log of their posterior mass."""
    value, best = profile(trials, log_scale, tolerance=1e-3)
    if profile.pi is not None:
        return best[:, None], value[:, None]
    places = (np.arange(9) + 0.5) / 9

    def integrate(block: slice) -> tuple[Array, Array]:
        base, factor, weight = profile.evidence(trials[block], log_scale[block])
        centre = best[block]
        excess = np.maximum(factor, 1e-13) - 1
        terms = excess / (1 + centre[:, None] * excess)
        error = np.vecdot(np.square(terms), weight) ** -0.5
        # At either end the likelihood falls away at its slope, not its curvature.
        reach = np.minimum(3 * error, 5 / np.abs(np.vecdot(terms, weight)))
        low, high = np.maximum(centre - reach, 0), np.minimum(centre + 1.5 * reach + 3 / profile.count[0], 1)
        shares = low[:, None] + (high - low)[:, None] * places
        log_mass = mixing_gain(factor[:, None], weight[:, None], shares, profile.pull)
        return shares, log_mass + (base + np.log(high - low))[:, None]

    shares, log_mass = zip(*map_blocks(integrate, len(trials), 4 * profile.weight.shape[1]), strict=True)
    return np.concatenate(shares), np.nan_to_num(np.concatenate(log_mass), nan=-np.inf)
