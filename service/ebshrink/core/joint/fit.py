"""Fits whatever a joint prior leaves free."""

from dataclasses import replace

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.joint.cells import Cells, sample_of
from ebshrink.core.joint.independence import fit_alone, may_be_independent
from ebshrink.core.joint.mixture import Mixture, Pattern
from ebshrink.core.joint.model import JointModel
from ebshrink.core.joint.search import Search
from ebshrink.core.joint.sparsity import fit_null_shares

# Longer tables are fitted on a sample of about this many cells, but never of fewer rows than the second.
_SAMPLE_CELLS, _FEWEST_SAMPLED = 500_000, 10_000
_SPARSITY_ROWS = 10_000


def sample_size(conditions: int) -> int:
    return max(_SAMPLE_CELLS // conditions, _FEWEST_SAMPLED)


def fit_model(z: Array, s: Array, correlation: Array | None, null_weight: float) -> tuple[JointModel, bool]:
    """The model with learnt components, and whether its fit converged. A correlation of None is estimated."""
    cells = sample_of(z, s, sample_size(z.shape[1]))
    units = cells.units()
    if cells.conditions == 1:
        model, _, converged = fit_alone(z, s, units, null_weight)
        return replace(model, unseen_variance=_unseen_variance(cells, units)), converged
    mixture = Search(cells.in_units(units), units, null_weight).run(correlation)
    model, converged = _as_model(mixture, units), mixture.converged
    is_uncorrelated = correlation is None or np.count_nonzero(correlation) == len(correlation)
    if is_uncorrelated and may_be_independent(cells):
        alone, parameters, is_solved = fit_alone(z, s, units, null_weight)
        learnt = sum(each.optimism * each.weights.sum() for each in mixture.patterns) * cells.weight.sum()
        if alone.log_likelihood(cells) - parameters > model.log_likelihood(cells) - learnt - len(
            model.weights
        ):
            model, converged = alone, is_solved
    if not model.independent:
        model = replace(model, null_shares=fit_null_shares(model, cells.sample(_SPARSITY_ROWS)))
    return replace(model, unseen_variance=_unseen_variance(cells, units)), converged


def _as_model(mixture: Mixture, units: Array) -> JointModel:
    weights = np.concatenate([each.weights for each in mixture.patterns])
    covariances = np.concatenate([_covariances(each, units) for each in mixture.patterns])
    order = np.argsort(-weights, kind="stable")
    return JointModel(weights[order] / weights.sum(), covariances[order], mixture.correlation)


def _covariances(pattern: Pattern, units: Array) -> Array:
    loadings = pattern.loadings * units[:, None]
    covariances: Array = pattern.scales[:, None, None] * (loadings @ loadings.T)
    return covariances


def _unseen_variance(cells: Cells, units: Array) -> Array:
    """The standard error of a variance that all of a condition's effects share."""
    information = np.sum(np.minimum(units / cells.s, 10.0) ** 4, axis=0) + 1
    variance: Array = np.square(units) * np.sqrt(2 / information)
    return variance
