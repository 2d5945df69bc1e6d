"""Checks the model's local error rates against the rows, for s-values.

A centred normal puts many effects near 0. Where real effects keep clear of 0, the borderline cells are
therefore mostly nulls, although the model takes them for small effects. So in each band of rates, the errors
are counted as Storey (2002, JRSS B 64) does: those to expect, over the cells that the band really holds.
"""

import numpy as np

from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.likelihood import map_rows, stack_of
from ebshrink.core.joint.marginals import Marginals
from ebshrink.core.joint.model import JointModel
from ebshrink.core.joint.sparsity import with_hidden_nulls
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.tuning import BAND_PSEUDO_COUNT, NULL_LIKE_SHARE

# The model's rates at the middles of the bands. Saved priors hold a checked rate for each.
RATES = np.array([0.003, 0.01, 0.03, 0.07, 0.13, 0.22, 0.35, 0.5, 0.7])
_KNOTS = np.concatenate([[0.0], RATES, [1.0]])
_ROUNDING = 1e-9
_SEED = 0


def cautious_lfsr(model: JointModel, cells: Cells, marginals: Marginals) -> Array:
    """The local rates that s-values are the running means of."""
    lfsr = with_hidden_nulls(model, cells, marginals)
    if model.checked_rates is None:
        return lfsr
    return np.asarray(np.interp(lfsr, _KNOTS, [0.0, *model.checked_rates, 1.0]))


def cautious_contrast_lfsr(model: JointModel, contrasts: Array, marginals: Marginals) -> Array:
    """A difference that is too faint for the fit to have seen counts as none.

    A learnt pattern such as (1, 0.97) would otherwise make a difference as sure of its sign as the effect.
    """
    if model.unseen_variance is None or model.independent:
        return marginals.lfsr
    variances = np.einsum("kta,ta->kt", contrasts @ model.covariances, contrasts)
    is_faint = variances < np.square(contrasts) @ model.unseen_variance
    wrong = marginals.average(np.where(is_faint[..., None], 1.0, marginals.wrong_sign))
    return np.clip(wrong, marginals.lfsr, 1.0)


def fit_checked_rates(model: JointModel, cells: Cells, drawn_rows: int) -> Array:
    """For each of `RATES`, the share of such cells that may be wrong. It is never the smaller."""
    drawn = _drawn(model, cells, drawn_rows)
    rates, null, weight = _scored(model, cells)
    drawn_rates, drawn_null, drawn_weight = _scored(model, drawn)
    # `excess` is Storey's bound on the nulls, over the model's count of them: the cells whose null
    # probability is at least `cut`, over the nulls that the model expects there.
    nulls = drawn_weight * drawn_null
    excess = 1.0
    if nulls.any():
        cut = np.quantile(drawn_null, 1 - NULL_LIKE_SHARE, weights=nulls, method="inverted_cdf") * (
            1 - _ROUNDING
        )
        excess = min(weight @ (null >= cut) / (nulls @ (drawn_null >= cut)), weight.sum() / nulls.sum())
    errors = _by_band(drawn_rates, np.maximum(drawn_weight * drawn_rates, excess * nulls))
    pseudo_errors = BAND_PSEUDO_COUNT * RATES
    factors = (errors + pseudo_errors) / (_by_band(rates, weight * rates) + pseudo_errors)
    return np.maximum.accumulate(np.clip(factors * RATES, RATES, 1.0))


def _scored(model: JointModel, cells: Cells) -> Array:
    """Each cell's local error rate, null probability and weight, as (3, cells)."""

    def work(rows: slice) -> Array:
        block = cells.take(rows)
        marginals = model.given(block, np.eye(cells.conditions))[0]
        columns = with_hidden_nulls(model, block, marginals), marginals.null_probability, block.weight
        return np.reshape(np.broadcast_arrays(*columns), (3, -1))

    return np.hstack(map_rows(work, len(cells), stack_of(cells), model.values_held()))


def _by_band(rates: Array, values: Array) -> Array:
    """Sums of the values, each shared between the two bands that its rate lies between."""
    return np.array([np.interp(rates, _KNOTS, band) @ values for band in np.eye(len(_KNOTS))[1:-1]])


def _drawn(model: JointModel, cells: Cells, count: int) -> Cells:
    """Seeded rows from the model, with the errors and the total weight of these. Rare components get more."""
    generator, shape = np.random.default_rng(_SEED), (count, cells.conditions)
    s = cells.s[generator.choice(len(cells), count, p=cells.weight / cells.weight.sum())]
    if model.independent:
        components = generator.choice(len(model.weights), shape, p=model.weights)
        effects = np.sqrt(np.take_along_axis(model.variances, components, 0)) * generator.normal(size=shape)
        weight = np.ones(count)
    else:
        allocation = np.sqrt(model.weights) / np.sqrt(model.weights).sum()
        sizes = np.maximum(np.rint(count * allocation), 1).astype(np.intp)
        effects = np.vstack(
            [
                generator.normal(size=(size, each.shape[1])) @ each.T
                for size, each in zip(sizes, model.loadings, strict=True)
            ]
        )
        weight = (model.weights / sizes).repeat(sizes)
        s = np.resize(s, effects.shape)
    noise = generator.normal(size=s.shape) @ np.linalg.cholesky(model.correlation).T
    return Cells.of(effects + s * noise, s, weight * cells.weight.sum() / weight.sum())
