"""Relative lifts, as shares of the control's true level.

The control's own estimate is a poor divisor: its noise is in the lift too, so winners would look larger and
noisier than losers. The pooled level is free of that. It is the control's times 1 + Σ wⱼ rⱼ, where wⱼ are the
arms' weights in it and rⱼ their lifts, for which the posterior means stand.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ebshrink.core.arms.table import Arms
from ebshrink.core.choice.asked import AskedPrior, parse_asked
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.fit.fitting import fit_prior
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.priors.families.registry import model_of
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior


def first_prior(asked: AskedPrior, arms: Arms, usable: Indices) -> Prior:
    """A quick one, to rebase the lifts that the real fit will see."""
    if not asked.needs_fit:
        return asked.prior
    data = ArrayDataset(arms.lifts.rows(usable))
    return fit_prior(parse_asked(None, mode=ESTIMATE).prior, data, guarded=True).prior


def rebased(arms: Arms, groups: Iterable[tuple[Prior, Indices]]) -> Arms:
    """Under each group's prior, for its usable arms."""
    pooling = arms.pooling
    assert pooling
    shrunken, typical = np.zeros((2, len(arms.s)))
    for prior, usable in groups:
        model = model_of(prior)
        shrunken[usable], typical[usable] = model.mode + model.given(arms.lifts.rows(usable)).mean, model.mode

    def pooled_over_control(lifts: Array) -> Array:
        sums = np.bincount(arms.control, pooling.weight * np.maximum(lifts, -1.0))
        return np.asarray(1 + sums[arms.control], float)

    # The errors follow only what is typical of all experiments, and so stay free of their own noise.
    return replace(
        arms,
        lift=arms.lift * pooling.divisor * pooled_over_control(shrunken),
        s=arms.s * pooled_over_control(typical * (1 - pooling.kept)),
    )
