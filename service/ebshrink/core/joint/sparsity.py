"""Nulls that hide inside a component, which s-values must allow for.

A normal component gives an effect to every condition that it covers. If some of its rows have none in some
condition, their signs there look surer than they are. So for each component and condition, the share of such
rows is estimated by maximum likelihood, with the other rows' effects enlarged to keep the variance.
"""

from collections.abc import Callable

import numpy as np

from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.likelihood import Precisions, stack_of, sum_rows
from ebshrink.core.joint.marginals import Marginals
from ebshrink.core.joint.model import JointModel
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.tuning import FAINT_VARIANCE, NULL_SHARE_GAIN, NULL_SHARE_ROWS

_SHARES = np.array([0.0, 0.1, 0.3, 0.5, 0.7, 0.9])
_LEAST_DETERMINANT = 1e-16
_LARGEST_LOG_RATIO = 50.0


def _stretching(block: Precisions, loadings: Array) -> Callable[[Array], Array]:
    """The likelihood ratio of a component with one condition's effects multiplied by a factor.

    For each condition's axis e, that adds d(ewᵀ + weᵀ) to the covariance T of z, where d = factor − 1 and
    w = Ue + ½d(eᵀUe)e. Being of rank 2, the change has a closed form. Arrays are (conditions, rows).
    """
    posteriors = block.under(loadings, np.ones(1))
    residuals = posteriors.residuals(0, np.arange(len(block.weight)))
    root = posteriors.root(0, np.eye(len(loadings)))
    explained, score = residuals.explained, residuals.score
    prior_variance = np.square(loadings).sum(axis=1, keepdims=True)
    mean = loadings @ (loadings.T @ score)
    # eᵀT⁻¹e, eᵀT⁻¹Ue and eᵀUT⁻¹Ue
    precision = np.einsum("aan->an", block.precision) - np.einsum("kan,kan->an", explained, explained)
    gain = np.einsum("kan,kan->an", root, explained)
    learnt = prior_variance - np.einsum("kan,kan->an", root, root)

    # The determinant is that of the 2 × 2 matrix in Woodbury's identity, and the quadratic is the fall in
    # zᵀT⁻¹z, times the determinant over d.
    def ratio(factor: Array) -> Array:
        d = factor - 1
        half = d * prior_variance / 2
        cross = 1 + d * (gain + half * precision)
        own = learnt + half * (2 * gain + half * precision)
        determinant = np.maximum(np.square(cross) - np.square(d) * precision * own, _LEAST_DETERMINANT)
        along = mean + half * score
        quadratic = score * (2 * cross * along - d * own * score) - d * precision * np.square(along)
        exponent = np.clip(quadratic * (d / 2 / determinant), -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        ratios: Array = np.exp(exponent) / np.sqrt(determinant)
        return ratios

    return ratio


def _with_effect(ratio: Callable[[Array], Array], share: Array) -> Array:
    return (1 - share) * ratio(1 / np.sqrt(1 - share))


def fit_null_shares(model: JointModel, cells: Cells) -> Array:
    """As (components, conditions)."""
    is_large = model.weights * len(cells) >= NULL_SHARE_ROWS
    tried = np.flatnonzero(is_large & (np.count_nonzero(model.variances, axis=1) > 1))

    def gains(rows: slice) -> Array:
        block = Precisions(cells.take(rows), model.correlation)
        responsibility = model.given(cells.take(rows), np.empty((0, cells.conditions)))[0].weights
        total = np.zeros((len(_SHARES), *model.variances.shape))
        for index in tried:
            ratio = _stretching(block, model.loadings[index])
            without = ratio(np.zeros(1))
            for place, share in enumerate(_SHARES[1:], 1):
                change = responsibility[index] * (share * without + _with_effect(ratio, share) - 1)
                total[place, index] = np.log1p(change) @ block.weight
        return total

    total = sum_rows(gains, len(cells), stack_of(cells), model.values_held())
    # The data cannot tell faint effects from none, so for those the most nulls that they allow are taken.
    is_faint = model.variances < FAINT_VARIANCE * np.square(cells.medians(cells.s))
    is_allowed = total[-1] > total.max(axis=0) - NULL_SHARE_GAIN
    is_tried = np.isin(np.arange(len(model.weights)), tried)[:, None] & (model.variances > 0)
    # A share of 0 wins unless another gains this much.
    total[0] = NULL_SHARE_GAIN
    shares: Array = np.where(is_tried & is_faint & is_allowed, _SHARES[-1], _SHARES[total.argmax(axis=0)])
    return shares


def with_hidden_nulls(model: JointModel, cells: Cells, marginals: Marginals) -> Array:
    """The cells' lfsr when the hidden nulls are counted. It is never the smaller."""
    if model.null_shares is None or not model.null_shares.any():
        return marginals.lfsr
    block = Precisions(cells, model.correlation)
    weights = np.broadcast_to(marginals.weights, marginals.means.shape).copy()
    null = np.zeros(marginals.mean.shape)
    for index in np.flatnonzero(model.null_shares.any(axis=1)):
        ratio, share = _stretching(block, model.loadings[index]), model.null_shares[index, :, None]
        null += weights[index] * share * ratio(np.zeros(1))
        weights[index] *= _with_effect(ratio, share)
    wrong = (null + np.einsum("ktn,ktn->tn", weights, marginals.wrong_sign)) / (null + weights.sum(axis=0))
    cautious: Array = np.clip(wrong, marginals.lfsr, 1.0)
    return cautious
