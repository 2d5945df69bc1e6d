"""A list of hits: rows that were kept only where |z/s| passed an edge (Yekutieli 2012, JRSS B 74)."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.declaration import Kind, option
from ebshrink.core.request.options import MOST_EDGE


@dataclass(frozen=True, kw_only=True)
class Edge(SelectionRule):
    selected_above: float = option(
        Kind.NUMBER, "The |z/s| that the fit's rows were selected above.", within=(0, MOST_EDGE)
    )

    @property
    def is_scale_free(self) -> bool:
        return True

    def probability(self, z: Array, s: Array) -> Array:
        return np.where(np.abs(z) >= self.selected_above * s, 1.0, 0.0)

    def edges(self, s: Array) -> list[Array]:
        return [np.full(s.shape, self.selected_above)]
