"""Long mixtures of uniforms, without the members that a block of rows cannot reach."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.bayes.mixture import Mixture, MixturePosterior
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.uniform import Uniform

_WORTH_PRUNING = 60
# Beside an evidence of at least this much, all that lies so many sds away is lost to underflow.
_LEAST_LOG_EVIDENCE, _REACH = -50.0, 39.0
_ROUNDING = 1e-12


def pruned(slab: Component, rows: Rows) -> Component:
    """The same distribution. A long mixture of uniforms then skips those that are out of the rows' reach."""
    if not (isinstance(slab, Mixture) and isinstance(rows, NormalRows)):
        return slab
    pairs = zip(slab.stacks, slab.weights, strict=True)
    is_long = sum(len(weights) for stack, weights in pairs if isinstance(stack, Uniform)) >= _WORTH_PRUNING
    return _PrunedMixture(slab.stacks, slab.weights) if is_long else slab


@dataclass(frozen=True, eq=False)
class _PrunedMixture(Mixture):
    """It leaves out the parts of its uniforms that no row can reach, which pays where rows lie together."""

    def posterior(self, rows: Rows) -> MixturePosterior:
        reach = _REACH * rows.s + _ROUNDING * np.abs(rows.z)
        low, high = np.min(rows.z - reach, initial=np.inf), np.max(rows.z + reach, initial=-np.inf)
        pairs = [_within(*each, low, high) for each in zip(self.stacks, self.weights, strict=True)]
        if pairs := [(stack, weights) for stack, weights in pairs if len(weights)]:
            near = Mixture(*zip(*pairs, strict=True)).posterior(rows)
            if near.log_evidence.min() > _LEAST_LOG_EVIDENCE:
                return near
        return super().posterior(rows)


def _within(stack: Component, weights: Array, low: float, high: float) -> tuple[Component, Array]:
    """Fewer members and their weights, with the same density between `low` and `high`."""
    if not isinstance(uniform := stack, Uniform):
        return stack, weights
    # The uniforms that cover the whole stretch become one. As complex numbers, pairs of ends can be sorted.
    clipped = np.clip(uniform.lower, low, high) + 1j * np.clip(uniform.upper, low, high)
    ends, member = np.unique(clipped.ravel(), return_inverse=True)
    density = np.bincount(member, np.ravel(weights / (uniform.upper - uniform.lower)))
    kept = np.flatnonzero(ends.imag > ends.real)[:, None]
    lower, upper = ends.real[kept], ends.imag[kept]
    return Uniform(lower, upper), density[kept] * (upper - lower)
