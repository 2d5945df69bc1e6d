"""The evidences of many scale mixtures for the same rows, as one matrix product.

On a lattice of variances that all of them share, a scale and a shape only change the weights of one
table of normal evidences. Where the lattice cannot serve a row, it gets nodes of its own.
"""

import math
from itertools import pairwise

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.fit.weights import LOG_FLOOR, scaled
from ebshrink.core.numerics import trapezoid
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.components.scale_mixture import ScaleMixture

# Limits on the lattice: its step in log variance, and its number of even steps.
_FINEST_STEP, _MOST_STEPS = 0.08, 1500
# Terms under the floor are dropped, so a sum must be well above it.
_LEAST_LOG_EVIDENCE = LOG_FLOOR + 30


def stack_evidences(slabs: ScaleMixture, rows: Rows) -> tuple[Array, Array]:
    """Log evidences and log Bayes factors, of shape (slabs, points). `rows` has one table, or one a slab."""
    z, s = np.broadcast_arrays(rows.z, rows.s)
    starts = 1 + np.flatnonzero(((z[1:] != z[:-1]) | (s[1:] != s[:-1])).any(axis=1))
    log_evidence = np.empty((np.size(slabs.scale), z.shape[1]))
    for first, last in pairwise([0, *starts, len(log_evidence)]):
        alike = type(slabs)(*(each[first:last] for each in slabs.parameters))
        log_evidence[first:last] = _on_lattice(alike, rows.at(z[first], s[first]))
    log_ratio = log_evidence - rows.log_null
    members, points = np.nonzero(~(log_evidence > _LEAST_LOG_EVIDENCE))

    def fill(block: slice) -> None:
        pairs = members[block], points[block]
        own = rows.take(*pairs[::-1]).posterior(slabs.take(*pairs[::-1]))
        log_evidence[pairs], log_ratio[pairs] = own.log_evidence, own.log_ratio

    if len(members):
        map_blocks(fill, len(members), slabs.cost)
    return log_evidence, log_ratio


def _on_lattice(slabs: ScaleMixture, rows: Rows) -> Array:
    """The log evidences, or NaN where the lattice is too coarse."""
    first, last = slabs.common_stretch(rows)
    needed = slabs.step(np.square(rows.z / slabs.scale), np.square(rows.s / slabs.scale))
    step = max(float(np.min(needed)), _FINEST_STEP, (last - first) / _MOST_STEPS)
    if not math.isfinite(step):
        return np.full(1, np.nan)
    log_variance, spacing = trapezoid.nodes(np.array(first), np.array(last), step, slabs.decay())
    weights = scaled(slabs.log_mixing(log_variance - 2 * np.log(slabs.scale)), -np.log(spacing))
    used = weights.any(axis=0)
    weights, normals = weights[:, used], Normal(np.exp(log_variance[used, None] / 2))
    sums = map_blocks(lambda block: weights @ _evidences(normals, rows[block])[0], len(rows), used.sum())
    return np.where(needed >= step, np.log(np.hstack(sums)), np.nan)


def _evidences(normals: Normal, rows: Rows) -> tuple[Array]:
    return (scaled(rows.posterior(normals).log_evidence, 0.0),)
