"""Fits whatever a joint prior leaves free."""

from dataclasses import fields, replace

import numpy as np

from ebshrink.core.fit.weights import best_weights
from ebshrink.core.joint.calibration import fit_checked_rates
from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.independence import fit_alone, may_be_independent, uncertainty_alone
from ebshrink.core.joint.mixture import Pattern, PatternMixture, log_likelihoods, null_counts
from ebshrink.core.joint.model import JointModel
from ebshrink.core.joint.prior import AskedJointPrior
from ebshrink.core.joint.search import PatternSearch
from ebshrink.core.joint.sparsity import fit_null_shares
from ebshrink.core.numerics.arrays import Array, scaled
from ebshrink.core.request.errors import InputError
from ebshrink.core.tuning import LEAST_SPREAD, UNSEEN_ERRORS, WIDEST_PSEUDO_COUNT

# Longer tables are fitted on a sample of about this many cells, but never of fewer rows than the second.
_SAMPLE_CELLS, _FEWEST_SAMPLED = 500_000, 20_000
# The same for the samples that find hidden nulls and that check the error rates.
_SPARSITY_CELLS, _SPARSITY_ROWS = 100_000, 3_000
_CHECKED_CELLS, _CHECKED_ROWS = 30_000, 800
# The most likelihoods of given components to hold at once.
_MOST_LIKELIHOODS = 20_000_000
# The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455


def sample_size(conditions: int) -> int:
    return max(_SAMPLE_CELLS // conditions, _FEWEST_SAMPLED)


def fit_prior(asked: AskedJointPrior, cells: Cells, z: Array, s: Array) -> tuple[AskedJointPrior, bool]:
    """The prior with nothing left free, and whether its fit converged.

    `cells` are a weighted sample of the rows. `z` and `s` are all of them, or an even sample.
    """
    if not len(cells):
        raise InputError("no usable cell: a cell needs a number for z, and a finite s above 0", "z")
    units = cells.medians(cells.s)
    if asked.covariances is None:
        model, converged = _learnt(asked, cells, units, z, s)
        fitted = replace(asked, **{each.name: getattr(model, each.name) for each in fields(model)})
    else:
        correlation = asked.correlation
        if correlation is None:
            correlation = _learnt(asked, cells, units, z, s)[0].correlation
        if asked.weights is not None:
            return replace(asked, correlation=correlation), True
        weights, converged = _weights(cells, asked.covariances, correlation, asked.null_weight)
        fitted = replace(asked, correlation=correlation, weights=weights)
    rows = max(_CHECKED_CELLS // cells.conditions, _CHECKED_ROWS)
    rates = fit_checked_rates(fitted.model(), cells.sample(rows), rows)
    return replace(fitted, unseen_variance=_unseen_variance(cells, units), checked_rates=rates), converged


def _learnt(
    asked: AskedJointPrior, cells: Cells, units: Array, z: Array, s: Array
) -> tuple[JointModel, bool]:
    """The mixture, unless each condition alone does better by Akaike's criterion."""
    if cells.conditions == 1:
        alone, _, converged = fit_alone(z, s, units, asked.null_weight)
        return replace(alone, alone=uncertainty_alone(z, s)), converged
    mixture = PatternSearch(cells.in_units(units), units, asked.null_weight).run(asked.correlation)
    model = _as_model(mixture, units)
    is_uncorrelated = asked.correlation is None or np.count_nonzero(asked.correlation) == len(units)
    if is_uncorrelated and may_be_independent(cells):
        alone, parameters, converged = fit_alone(z, s, units, asked.null_weight)
        optimism = sum(each.optimism * each.weights.sum() for each in mixture.patterns) * cells.weight.sum()
        to_beat = model.log_likelihood(cells) - optimism - len(model.weights)
        if alone.log_likelihood(cells) - parameters > to_beat:
            return alone, converged
    shares = fit_null_shares(model, cells.sample(max(_SPARSITY_CELLS // len(units), _SPARSITY_ROWS)))
    return replace(model, null_shares=shares if shares.any() else None), mixture.converged


def _weights(cells: Cells, covariances: Array, correlation: Array, null_weight: float) -> tuple[Array, bool]:
    candidates = [Pattern.of(each) for each in covariances]
    if len(cells) * len(candidates) > _MOST_LIKELIHOODS:
        cells = cells.sample(_MOST_LIKELIHOODS // len(candidates))
    counts = null_counts(candidates, null_weight)
    counts[np.trace(covariances, axis1=1, axis2=2).argmax()] += WIDEST_PSEUDO_COUNT
    table = log_likelihoods(cells, candidates, correlation)
    solved = best_weights(scaled(table, table.max(axis=0)), cells.weight, counts)
    return solved.weights, solved.converged


def _as_model(mixture: PatternMixture, units: Array) -> JointModel:
    """With the heaviest component first."""
    weights = np.concatenate([each.weights for each in mixture.patterns])
    covariances = np.concatenate([_covariances(each, units) for each in mixture.patterns])
    order = np.argsort(-weights, kind="stable")
    return JointModel(weights[order] / weights.sum(), covariances[order], mixture.correlation)


def _covariances(pattern: Pattern, units: Array) -> Array:
    loadings = pattern.loadings * units[:, None]
    covariances: Array = pattern.scales[:, None, None] * (loadings @ loadings.T)
    return covariances


def _unseen_variance(cells: Cells, units: Array) -> Array:
    """For each condition, a variance that all of its effects could have without the fit noticing.

    It grows with the effects' own spread, which is taken to be no less than in the median condition.
    """
    spreads = cells.medians(np.square(cells.z / units))
    spreads = np.maximum(np.maximum(spreads, np.median(spreads)) / _MEDIAN_SQUARE - 1, LEAST_SPREAD)
    precision = 1 / (np.square(cells.s / units) + spreads)
    # The Fisher information about a variance is Σ precision² / 2. One typical cell keeps it above 0.
    information = np.square(precision).sum(axis=0) + np.square(1 / (1 + spreads))
    variance: Array = UNSEEN_ERRORS * np.square(units) * np.sqrt(2 / information)
    return variance
