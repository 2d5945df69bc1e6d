"""Many small groups scored as one, under a prior with parameters for each row."""

from collections.abc import Sequence

import numpy as np

from ebshrink.core.calibration.scoring import Uncertainties, Uncertainty
from ebshrink.core.numerics.arrays import Indices
from ebshrink.core.outputs.block import Scorer
from ebshrink.core.priors.model import per_row, stacked_models

# Fewer groups are as quick one by one.
_LEAST_GROUPS = 8


def is_plain(scorer: Scorer) -> bool:
    """Whether it may be stacked. A few groups whose fits freed more must not slow all the others."""
    is_freed = scorer.power or scorer.mode_se or scorer.noise.rule or scorer.noise.unequal_tests
    return not (scorer.components or scorer.varied or is_freed)


def stacked(scorers: Sequence[Scorer], sizes: Indices) -> Scorer | None:
    """For plain groups of these sizes, end to end. None unless their priors differ only in their numbers."""
    if len(scorers) < _LEAST_GROUPS or any(each.noise.models != scorers[0].noise.models for each in scorers):
        return None
    model = stacked_models([each.model for each in scorers], sizes)
    uncertainties = [each.uncertainty for each in scorers if isinstance(each.uncertainty, Uncertainty)]
    if not model or (any(each.uncertainty for each in scorers) and len(uncertainties) < len(scorers)):
        return None
    numbers = np.array([(each.reference, each.scale, each.centre) for each in scorers])
    reference, scale, centre = (per_row(each, sizes) for each in numbers.T)
    group = np.arange(len(sizes)).repeat(sizes)
    uncertainty = Uncertainties(uncertainties, group) if uncertainties else None
    return Scorer(model, reference, uncertainty, noise=scorers[0].noise, scale=scale, centre=centre)
