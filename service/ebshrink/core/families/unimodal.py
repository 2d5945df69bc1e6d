"""Any density that falls away from the mode: a point mass plus uniforms that reach out from it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ebshrink.core.distributions.uniform import Uniform
from ebshrink.core.families.family import Family
from ebshrink.core.families.grid import CentredGridFamily
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import Ladder, log_widths
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.prior import Prior

# A uniform's ends, as multiples of its reach.
_BELOW, _ABOVE, _BOTH = (-1.0, 0.0), (0.0, 1.0), (-1.0, 1.0)


def uniform_ladders(
    points: Points, layout: Layout, ends: Sequence[tuple[float, float]] = (_BELOW, _ABOVE), **placed: float
) -> list[Ladder]:
    def ladder(lower: float, upper: float) -> Ladder:
        # A stand-in may fall short of the outermost row in its cell, so the widest has room to spare.
        reach = np.maximum(lower * points.z, upper * points.z)
        widths = log_widths(points, 1.5 * reach.max() + 3 * points.s[reach.argmax()], 0.2, 0.35)
        return Ladder(
            np.unique(layout.nearest_edges(widths)),
            lambda log_reach: Uniform(lower * np.exp(log_reach), upper * np.exp(log_reach)),
            lambda log_reach: Prior(
                "uniform", lower=lower * math.exp(log_reach), upper=upper * math.exp(log_reach), **placed
            ),
            layout.nearest_edges,
        )

    return [ladder(lower, upper) for lower, upper in ends]


class Unimodal(CentredGridFamily):
    def __init__(
        self, kinds: Mapping[str, Family], name: str, description: str, ends: Sequence[tuple[float, float]]
    ) -> None:
        super().__init__(kinds)
        self.name, self.description, self.ends = name, description, ends
        self.symmetric = list(ends) == [_BOTH]
        self.side = int(sum(map(sum, ends)))

    def _ladder_of(self, component: Prior) -> int | None:
        if component.family != "uniform":
            return None
        reach = max(-component.lower, component.upper)
        ends = (component.lower / reach, component.upper / reach)
        return self.ends.index(ends) if ends in self.ends else None

    def admits(self, component: Prior) -> bool:
        return "mode" not in component and (
            component.family == "point_mass" or self._ladder_of(component) is not None
        )

    def layout(self, data: Dataset, mode: float) -> Layout:
        return data.level_layout(mode, 1.5 * data.step)

    def ladders(self, points: Points, layout: Layout) -> list[Ladder]:
        return uniform_ladders(points, layout, self.ends)


def families(kinds: Mapping[str, Family]) -> list[Unimodal]:
    return [
        Unimodal(kinds, "unimodal", "Any prior with one peak, at the mode.", [_BELOW, _ABOVE]),
        Unimodal(kinds, "unimodal_symmetric", "Any symmetric prior with one peak, at the mode.", [_BOTH]),
        Unimodal(kinds, "unimodal_nonnegative", "Any prior that falls away above the mode.", [_ABOVE]),
        Unimodal(kinds, "unimodal_nonpositive", "Any prior that falls away below the mode.", [_BELOW]),
    ]
