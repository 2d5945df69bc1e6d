"""Many small groups scored as one, under a prior with parameters for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model
from ebshrink.core.outputs.block import FitUncertainty, Scorer

# Fewer groups are as quick one by one.
_LEAST_GROUPS = 8


@dataclass(frozen=True)
class _StackedUncertainty:
    parts: Sequence[FitUncertainty]
    sizes: Indices

    def _each(self, rows: Rows) -> Iterator[tuple[FitUncertainty, Rows]]:
        ends = self.sizes.cumsum().tolist()
        return zip(
            self.parts, (rows[start:end] for start, end in zip([0, *ends], ends, strict=False)), strict=True
        )

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        lower, upper = np.hstack([part.interval(own, level) for part, own in self._each(rows)])
        return lower, upper

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        at_most, at_least, at = np.hstack([part.tails(own) for part, own in self._each(rows)])
        return at_most, at_least, at


def stacked(scorers: Sequence[Scorer], sizes: Indices) -> Scorer | None:
    """For groups of these sizes, end to end. None unless their priors differ only in their numbers."""
    if len(scorers) < _LEAST_GROUPS or any(each.components for each in scorers):
        return None
    slabs = [each.model.slab for each in scorers if each.model.pi < 1]
    uncertainties = [each.uncertainty for each in scorers if each.uncertainty]
    is_one_kind = len(set(map(type, slabs))) == 1 and all(map(np.isscalar, slabs[0].parameters))
    if not is_one_kind or 0 < len(uncertainties) < len(scorers):
        return None
    # A group that is all null borrows a slab, to which it gives no weight.
    numbers = [
        (each.reference, model.pi, model.mode, *(model.slab if model.pi < 1 else slabs[0]).parameters)
        for each in scorers
        for model in [each.model]
    ]
    reference, pi, mode, *parameters = np.array(numbers).T.repeat(sizes, axis=1)
    model = Model(pi if pi.any() else 0.0, type(slabs[0])(*parameters), mode)
    return Scorer(model, reference, _StackedUncertainty(uncertainties, sizes) if uncertainties else None)
