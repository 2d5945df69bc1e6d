"""The prior under which the conditions have nothing to do with each other.

If each of R conditions is null or not by a toss of its own, a mixture of normals needs 2ᴿ components to say
so, and with fewer it does worse than fitting each condition alone. So that fit competes with the mixture.
"""

import numpy as np

from ebshrink.core.calibration.coarse import fit_or_defer
from ebshrink.core.calibration.fitting import Evidence
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.fit.fitting import fit_prior
from ebshrink.core.joint.cells import Cells, observed
from ebshrink.core.joint.covariance import Covariance
from ebshrink.core.joint.model import JointModel
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.tuning import ALONE_PSEUDO_COUNT, ALONE_SCALE, PLAINLY_DEPENDENT, SCORE_CLIP


def may_be_independent(cells: Cells) -> bool:
    seen = cells.s < np.inf
    scores = np.clip(cells.z / cells.s, -SCORE_CLIP, SCORE_CLIP)
    sizes = (np.abs(scores) - cells.weight @ np.abs(scores) / (cells.weight @ seen)) * seen
    pairs = np.triu_indices(cells.conditions, 1)
    for values in (scores, sizes):
        products = (values.T * cells.weight) @ values
        # Under independence a product Σ w a b has mean 0 and this variance, so its square is that too large.
        # Taking off twice as much errs towards trying the fit.
        variance = (np.square(values).T * np.square(cells.weight)) @ np.square(values)
        excess = (np.square(products) - 2 * variance) / np.outer(np.diag(products), np.diag(products))
        if np.nan_to_num(excess[pairs]).mean() > PLAINLY_DEPENDENT**2:
            return False
    return True


def fit_alone(cells: Cells, units: Array, null_weight: float) -> tuple[JointModel, float, bool]:
    """For unweighted, centred rows: a normal_scale_mixture for each condition; the number of parameters; and
    whether all converged."""
    asked = parse_prior({"family": "normal_scale_mixture", "null_weight": null_weight})
    priors, parameters, converged = [], 0.0, True
    for estimates, errors, unit in zip(cells.z.T, cells.s.T, units, strict=True):
        seen = observed(estimates, errors)
        components = [(ALONE_SCALE * unit**2, ALONE_PSEUDO_COUNT)]
        if count := np.count_nonzero(seen):
            fitted = fit_prior(asked, ArrayDataset(NormalRows(estimates[seen], errors[seen])))
            components += [
                (each.get("sigma", 0.0) ** 2, each.weight * count) for each in fitted.prior.components
            ]
            parameters, converged = parameters + fitted.dimension, converged and fitted.converged
        priors.append(np.array(sorted(components)).T)
    return _with_common_weights(priors), parameters, converged


def uncertainty_alone(cells: Cells) -> Uncertainty:
    """Of unweighted rows in one condition."""
    seen = cells.s < np.inf
    points = ArrayDataset(NormalRows(cells.z[seen], cells.s[seen])).survey(0.0)
    (found,) = fit_or_defer([Evidence(points, mode=0.0, reference=0.0, mode_is_fitted=False)], is_needed=True)
    assert isinstance(found, Uncertainty)
    return found


def _with_common_weights(priors: list[Array]) -> JointModel:
    """One list of diagonal components that gives each condition its own (variances, weights)."""
    ends = [weights.cumsum() / weights.cumsum()[-1] for _, weights in priors]
    cuts = np.unique(np.concatenate(ends))
    variances = np.stack(
        [own[np.searchsorted(end, cuts)] for (own, _), end in zip(priors, ends, strict=True)], 1
    )
    components, size = [Covariance(np.diag(each)) for each in variances], len(priors)
    return JointModel(
        np.diff(cuts, prepend=0.0), components, Covariance(np.eye(size)), np.zeros(size), size > 1
    )
