"""The posterior of a weighted total of the effects."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.calibration.sensitivity import TotalPrior
from ebshrink.core.covariates.strata import StratifiedRows
from ebshrink.core.data.table import Table
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.outputs.block import Scorer
from ebshrink.core.outputs.sketches import moments, sketch_posteriors
from ebshrink.core.priors.model import Model
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.inputs import numbers, refuse_first

# The terms with the largest variances are convolved, and the sum of the others is taken as normal.
_EXACT_TERMS = 48
# The convolution's cells: so many, which together reach this many sds of the total to either side.
_CELLS, _REACH = 2048, 20.0
_FURTHEST_PROBIT = 8.0


class TotalFigures(NamedTuple):
    mean: float
    sd: float
    lower: float
    upper: float


def read_weights(given: object, z: Array) -> Array:
    weights = numbers(given, "weights", len(z))
    is_bad = ~(np.abs(weights) <= LARGEST) & np.isfinite(z)
    refuse_first(is_bad, f"must be a number of at most {LARGEST:g} in size; 0 leaves a row out", "weights")
    return weights


def total_under(
    whole: Scorer, table: Table, usable: Indices | slice, weights: Array, level: float
) -> TotalFigures:
    """Over these rows, which are all the usable ones of their group."""
    everyone = np.arange(len(table))[usable]
    counted, totals = everyone[weights[everyone] != 0], []
    for scorer, places in whole.parts(table, counted) if len(counted) else ():
        rule = scorer.noise.rule
        if isinstance(uncertainty := scorer.uncertainty, StratifiedRows):
            totals.append(_stratified_total(scorer.model, uncertainty, weights[places], level, rule))
        else:
            seen = table.seen(scorer.noise, usable)
            free = TotalPrior(uncertainty, seen, rule) if isinstance(uncertainty, Uncertainty) else None
            rows = table.seen(scorer.noise, places)
            totals.append(weighted_total(scorer.model, free, rows, weights[places], level))
    return added(totals)


def added(parts: Sequence[TotalFigures]) -> TotalFigures:
    """Of independent totals. Each side's reach adds in squares, as the sds do."""
    mean, sd, lower, upper = np.reshape(parts, (-1, 4)).T
    centre = float(mean.sum())
    return TotalFigures(
        centre, math.hypot(*sd), centre - math.hypot(*mean - lower), centre + math.hypot(*upper - mean)
    )


def _stratified_total(
    model: Model, strata: StratifiedRows, weights: Array, level: float, rule: SelectionRule | None
) -> TotalFigures:
    """As `weighted_total`, for rows with priors of their own. The errors of their modes are shared too."""
    priors, link = strata.priors, strata.priors.link
    own_mean, variance = moments(model, priors.rows)
    standardised, stretched = priors.standardised(), weights * link.stretch(priors.predictors)
    parts = [
        _free_total(TotalPrior(member.broad_only(), rule=rule), standardised[own], stretched[own], level)
        for member, own in strata.parts()
        if isinstance(member, Uncertainty)
    ]
    shift = float(weights @ link.restored(np.zeros(len(weights)), priors.predictors))
    leaning = np.maximum(1 - variance / np.square(priors.rows.s), 0.0)
    sd = math.sqrt(priors.variance_of_modes(weights * leaning))
    reach = sd * ndtri((1 + level) / 2)
    free = added([*parts, TotalFigures(shift, sd, shift - reach, shift + reach)])
    return _holding(float(weights @ (model.mode + own_mean)), free)


def weighted_total(
    model: Model, free: TotalPrior | None, rows: Rows, weights: Array, level: float
) -> TotalFigures:
    """Of Σ weight · effect over usable rows. The mean is `model`'s, and the rest allows for its fit."""
    if free is None:
        return _around(_total(model, rows, weights, 0.0, level))
    mean = float(weights @ (model.mode + moments(model, rows)[0]))
    return _holding(mean, _free_total(free, rows, weights, level))


def _free_total(prior: TotalPrior, rows: Rows, weights: Array, level: float) -> TotalFigures:
    rows, stretched = prior.power.unstretched(rows, prior.centre), weights * prior.power.stretch(rows.s)
    mean, sd, lower, upper = _total(
        prior.model(), rows, stretched, prior.variance_from_fit(rows, stretched), level
    )
    shift = prior.centre * float((weights - stretched).sum())
    return TotalFigures(mean + shift, sd, lower + shift, upper + shift)


def _holding(mean: float, free: TotalFigures) -> TotalFigures:
    """Either the family or the saved priors may be the nearer, so the interval reaches as far about both."""
    gap = mean - free.mean
    lower, upper = free.lower + min(gap, 0.0), free.upper + max(gap, 0.0)
    return _around(TotalFigures(mean, math.hypot(free.sd, gap), lower, upper))


def _around(total: TotalFigures) -> TotalFigures:
    """A rare large effect can put the mean outside the quantiles. That end then lies one sd past the mean."""
    mean, sd, lower, upper = total
    return TotalFigures(mean, sd, lower if lower < mean else mean - sd, upper if upper > mean else mean + sd)


def _total(model: Model, rows: Rows, weights: Array, extra_variance: float, level: float) -> TotalFigures:
    mean, variance = moments(model, rows)
    centre, variances = float(weights @ (model.mode + mean)), np.square(weights) * variance
    sd = math.sqrt(variances.sum() + extra_variance)
    if not sd:
        return TotalFigures(centre, 0.0, centre, centre)
    largest = np.argsort(variances)[-_EXACT_TERMS:]
    step = 2 * _REACH * sd / _CELLS
    sketches = sketch_posteriors(model.take(largest), rows[largest])
    modes = np.broadcast_to(model.mode, len(rows))[largest]
    # Each term has a cell centred on the mode, so that a null is exact, and is measured from its mean's cell.
    own_means = weights[largest] * mean[largest]
    middles = np.rint(own_means / step)
    edges = np.arange(-_CELLS // 2, _CELLS // 2 - 1) + 0.5
    below = []
    for (x, above), weight, mode, middle in zip(
        sketches.each(), weights[largest], modes, middles, strict=True
    ):
        # On the probit scale a normal term is a straight line, so the sketch adds no spread of its own.
        probits = ndtri(above).clip(-_FURTHEST_PROBIT, _FURTHEST_PROBIT)
        beyond = ndtr(np.interp(mode + (middle + edges) * (step / weight), x, probits))
        below.append(1 - beyond if weight > 0 else beyond)
    masses = np.diff(below, prepend=0.0, append=1.0)
    offset = float((middles * step - own_means).sum())

    others = max(sd**2 - variances[largest].sum(), 0.0)
    spectrum = np.fft.rfft(np.fft.ifftshift(masses, axes=1)).prod(axis=0)
    spectrum *= np.exp(-0.5 * others * np.square(2 * np.pi * np.fft.rfftfreq(_CELLS, step)))
    cdf = np.fft.fftshift(np.fft.irfft(spectrum)).clip(0).cumsum()
    cells = np.interp([(1 - level) / 2, (1 + level) / 2], cdf / cdf[-1], np.arange(_CELLS) + 0.5)
    lower, upper = (centre + offset + step * (cells - _CELLS // 2)).tolist()
    return TotalFigures(centre, sd, lower, upper)
