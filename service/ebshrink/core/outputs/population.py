"""The true effects as a whole: their mean and spread, one more of them, and I².

A row's effect is μ = c + k x. Its centre c and stretch k come from the prior's terms and power of s. The
mean m and variance v of x come from the rows, by `random_effects`, and not from the family. Over the rows,

    E μ = E c + m E k        Var μ = v E k² + Var(c + m k)
"""

import math
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri

from ebshrink.core.bayes.base import Rows
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.covariates.axes import Knots
from ebshrink.core.covariates.link import MODE
from ebshrink.core.data.dataset import RebatchedDataset
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.random_effects import RandomEffects, of_complete_rows, of_selected_rows
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.outputs.effects import Effects
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.declaration import SMALLEST
from ebshrink.core.request.results import Estimated, Interval, Population

# Noise with fewer df has no variance, and is given the variance of this.
_LEAST_DF = 3.0
_UNKNOWN = Estimated(math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class _Places:
    """What gives each row its c and k. Terms that `were_fitted` to these rows have drawn towards them."""

    prior: AskedPrior
    were_fitted: bool

    def of(self, batch: Batch) -> tuple[Array, Array, Array, Array]:
        """Each row's c, k, leverage, and the variance of its c."""
        prior, zeros = self.prior, np.zeros(len(batch))
        centre = zeros + FAMILIES[prior.prior.family].centre(prior.prior)
        stretch, leverage, doubt = zeros + prior.power.stretch(batch.rows.s), zeros.copy(), zeros.copy()
        if prior.terms:
            own = prior.terms.at(batch)
            link, predictors = own.link, own.predictors
            centre[own.places] = link.from_scale(link.mode(predictors))
            leverage[own.places] = own.leverage if self.were_fitted else 0.0
            if not prior.counts:
                stretch[own.places] = link.stretch(predictors) * np.sqrt(1 - link.pi(predictors))
                doubt[own.places] = own.variances[MODE]
        return centre, np.maximum(stretch, SMALLEST), leverage, doubt

    def standardised(self, batch: Batch) -> Rows:
        """The rows of x, with normal noise of the right variance."""
        centre, stretch, leverage, _ = self.of(batch)
        s = np.sqrt(_noise_variance(batch.rows, centre))
        return NormalRows((batch.rows.z - centre) / np.sqrt(1 - leverage) / stretch, s / stretch)

    def sums(self, origin: float, batch: Batch) -> Array:
        centre, k, _, doubt = self.of(batch)
        c, noise = centre - origin, _noise_variance(batch.rows, centre)
        return np.array(
            [it.sum() for it in (c, c * c, c * k, k, k * k, doubt**0.5, noise, 1 / noise, noise**-2)]
        )


def _noise_variance(rows: Rows, centre: Array) -> Array:
    if isinstance(rows, CountRows):
        rate = centre.clip(SMALLEST, rows.greatest * (1 - 1e-12))
        return np.asarray(rate * (1 - rate / rows.greatest) * np.square(rows.s))
    df = np.maximum(rows.df, _LEAST_DF) if isinstance(rows, StudentRows) else np.inf
    return np.asarray(np.square(rows.s) / (1 - 2 / df))


def population_of(fit: Candidate, prior: AskedPrior, level: float) -> Population:
    """`prior` has the fit's numbers."""
    data, n = fit.data, fit.data.count
    if n < 2:
        return Population(_UNKNOWN, _UNKNOWN, Interval(math.nan, math.nan), math.nan)
    # Linear terms are left as maximum likelihood leaves them, as in a meta-regression.
    places = _Places(
        prior, were_fitted="terms" in fit.free and bool(prior.dependence and prior.dependence.smooth)
    )
    origin = FAMILIES[prior.prior.family].centre(prior.prior)
    sums = data.scan(partial(places.sums, origin), partial(np.sum, axis=0))
    c, cc, ck, k, kk, doubt, noise, w, ww = (sums / n).tolist()
    effects = None if prior.counts or prior.prior.family == "flat" else Effects.of(prior)
    if prior.arms.get("rate_power"):
        # The lifts have been divided by a power of their rates, so c is a multiple of k too.
        stretches = np.array(prior.stretches)
        gained = float(np.mean(stretches**2)) / kk
        k, kk, w, ww = float(stretches.mean()), kk * gained, w / gained, ww / gained**2
        c, cc, ck, origin = origin * k, origin**2 * kk, origin * kk, 0.0
    between = max(cc - c * c, 0.0)
    if data.selection:
        mean, total = _of_selected(fit, prior, level)
        within = Estimated(*(max(each - between, 0.0) for each in astuple(total)))
    else:
        points = RebatchedDataset(data, places.standardised).survey(0.0)
        x = of_complete_rows(replace(points, weight=points.weight / min(fit.design_effect, n / 2)), level)
        m = x.mean.estimate
        own = max(m * m * (kk - k * k) + 2 * m * (ck - c * k), -between)
        within = Estimated(*(max(kk * each + own, 0.0) for each in astuple(x.variance)))
        # The centres are a sample too, and their own errors can be no worse than a plain mean's.
        unsure = between / n + min(doubt**2, (noise + within.estimate) / n)
        middle, extra = origin + c + m * k, ndtri((1 + level) / 2) * math.sqrt(unsure)
        below, above = (math.hypot(k * (end - m), extra) for end in (x.mean.lower, x.mean.upper))
        mean = Estimated(middle, middle - below, middle + above)
    total = Estimated(*(each + between for each in astuple(within)))
    is_explained = _follows_covariates(prior)
    variance = within if is_explained else total
    # Higgins and Thompson (2002, Statistics in Medicine 21).
    typical_noise = (n - 1) / max(n * w - ww / w, w * 1e-12)
    found = Population(
        mean=Estimated(*map(float, astuple(mean))),
        sd=Estimated(*map(math.sqrt, astuple(variance))),
        new_effect=_new_effect(mean, total, effects, level),
        i_squared=variance.estimate / (variance.estimate + typical_noise),
        explained_sd=math.sqrt(between) if is_explained else None,
    )
    return _of_rates(found, prior.counts.greatest, level) if prior.counts else found


def _follows_covariates(prior: AskedPrior) -> bool:
    """A centre that follows only s explains nothing to the caller."""
    if not prior.terms:
        return False
    pairs = zip(prior.terms.axes, prior.terms.moves[MODE, 1:], strict=True)
    return any(moves and not (isinstance(axis, Knots) and axis.is_own_error) for axis, moves in pairs)


def _of_selected(fit: Candidate, prior: AskedPrior, level: float) -> RandomEffects:
    x = of_selected_rows(fit.seen.survey(0.0), fit.data.noise, level, prior.prior.family == "normal")
    stretch = np.array(prior.stretches)
    from_mean = x.mean.estimate**2 * stretch.var()
    return RandomEffects(
        Estimated(*(float(stretch.mean() * each) for each in astuple(x.mean))),
        Estimated(*(float(np.square(stretch).mean() * each + from_mean) for each in astuple(x.variance))),
    )


def _new_effect(mean: Estimated, variance: Estimated, effects: Effects | None, level: float) -> Interval:
    """That of a normal whose mean and variance are in doubt, or the fitted prior's where that is wider."""
    reach = float(ndtri((1 + level) / 2))
    # The longer side of an interval is the one that a prediction must fear.
    doubt = (math.sqrt(variance.upper) - math.sqrt(variance.estimate)) / reach
    sd = math.sqrt(variance.estimate + doubt**2)
    lower = mean.estimate - math.hypot(reach * sd, mean.estimate - mean.lower)
    upper = mean.estimate + math.hypot(reach * sd, mean.upper - mean.estimate)
    if effects is None or not mean.lower <= effects.mean <= mean.upper:
        return Interval(lower, upper)
    low, high = effects.quantiles(np.array([1 - level, 1 + level]) / 2).tolist()
    return Interval(min(lower, low), max(upper, high))


def _of_rates(found: Population, greatest: float, level: float) -> Population:
    """Rates are bounded and skewed, so a new one's normal gives way to a beta or a gamma of its variance."""
    mean, tails = np.float64(found.mean.estimate), np.array([1 - level, 1 + level]) / 2
    variance = ((found.new_effect.upper - found.new_effect.lower) / (2 * ndtri(tails[1]))) ** 2
    if greatest == 1:
        size = max(mean * (1 - mean) / variance - 1, 1.0)
        ends = betaincinv(mean * size, (1 - mean) * size, tails)
    else:
        ends = gammaincinv(mean**2 / variance, tails) * variance / mean
    # Rows without any event leave no shape to match.
    ends = np.where(np.isnan(ends), np.clip(astuple(found.new_effect), 0, greatest), ends)
    within = Estimated(*np.clip(astuple(found.mean), 0, greatest).tolist())
    return replace(found, mean=within, new_effect=Interval(*ends.tolist()))
