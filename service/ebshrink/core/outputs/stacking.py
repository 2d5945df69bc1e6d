"""Many small groups scored as one, under a prior with parameters for each row."""

from collections.abc import Sequence

import numpy as np

from ebshrink.core.calibration.scoring import Uncertainties, Uncertainty
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.outputs.block import Scorer
from ebshrink.core.priors.model import Model

# Fewer groups are as quick one by one.
_LEAST_GROUPS = 8


def stacked(scorers: Sequence[Scorer], sizes: Indices) -> Scorer | None:
    """For groups of these sizes, end to end. None unless their priors differ only in their numbers."""
    if len(scorers) < _LEAST_GROUPS or any(
        each.components or each.varied or each.noise.models != scorers[0].noise.models for each in scorers
    ):
        return None
    slabs = [each.model.slab for each in scorers if each.model.pi < 1]
    uncertainties = [each.uncertainty for each in scorers if isinstance(each.uncertainty, Uncertainty)]
    is_one_kind = len(set(map(type, slabs))) == 1 and all(map(np.isscalar, slabs[0].parameters))
    if not is_one_kind or (any(each.uncertainty for each in scorers) and len(uncertainties) < len(scorers)):
        return None
    # A group that is all null borrows a slab, to which it gives no weight.
    numbers = [
        (
            each.reference,
            each.scale,
            each.centre,
            model.pi,
            model.mode,
            *(model.slab if model.pi < 1 else slabs[0]).parameters,
        )
        for each in scorers
        for model in [each.model]
    ]
    reference, scale, centre, pi, mode, *parameters = (_per_row(each, sizes) for each in np.array(numbers).T)
    model = Model(pi, type(slabs[0])(*parameters), mode)
    group = np.arange(len(sizes)).repeat(sizes)
    uncertainty = Uncertainties(uncertainties, group) if uncertainties else None
    return Scorer(model, reference, uncertainty, noise=scorers[0].noise, scale=scale, centre=centre)


def _per_row(by_group: Array, sizes: Indices) -> Floats:
    """One number, where the groups agree."""
    is_shared = np.array_equal(by_group[1:], by_group[:-1], equal_nan=True)
    return float(by_group[0]) if is_shared else by_group.repeat(sizes)
