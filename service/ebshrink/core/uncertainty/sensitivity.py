"""How far a total of posterior means could move with the prior, given how many rows it was fitted to.

Errors in the prior are shared by all the rows, so in a total they do not average out. This is the delta
method. Each saved normal may gain or lose weight, and so may copies of it that are moved or resized.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ebshrink.core.arrays import Array
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.parallel import map_blocks
from ebshrink.core.uncertainty.normals import normal_mixture
from ebshrink.core.uncertainty.scoring import Uncertainty

# The copies: (a shift in sds, a factor on the sd).
_COPIES = np.array([(0.0, 1.0), (-1.0, 0.7), (1.0, 0.7), (0.0, 0.5)])
# Before any row is seen, a copy's weight has this times its normal's weight as its variance.
_PRIOR_VARIANCE = 0.5
_NODES, _NODE_WEIGHTS = hermegauss(16)


def total_variance_from_fit(uncertainty: Uncertainty, rows: Rows, weights: Array) -> float:
    weight, mean, sd = table = uncertainty.middle_table()
    copies = np.hstack([[weight, mean + shift * sd, factor * sd] for shift, factor in _COPIES])
    prior, (stack,) = normal_mixture(table), normal_mixture(copies).stacks
    rows = rows.shifted(uncertainty.reference)

    def gradient(block: slice) -> Array:
        whole, parts = rows[block].posterior(prior), rows[block].posterior(stack)
        ratios = np.exp(parts.log_evidence - whole.log_evidence)
        return np.asarray((ratios * (parts.mean - whole.mean)) @ weights[block])

    # The Fisher information is an average over typical rows, by quadrature under each normal.
    z = (mean + np.hypot(sd, uncertainty.unit) * _NODES).ravel()
    typical = rows[np.zeros(len(z), np.intp)].at(z, np.full(len(z), uncertainty.unit))
    scores = np.expm1(typical.posterior(stack).log_evidence - typical.posterior(prior).log_evidence)
    counts = uncertainty.rows * (weight * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()).ravel()
    # In units of each weight's prior sd.
    scale = np.sqrt(_PRIOR_VARIANCE * copies[0])
    scores *= scale
    slope = scale[:, 0] * sum(map_blocks(gradient, len(rows), len(scale) * rows.cost))
    return float(slope @ np.linalg.solve((scores * counts) @ scores.T + np.eye(len(slope)), slope))
