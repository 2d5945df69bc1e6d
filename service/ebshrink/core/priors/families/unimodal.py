"""Any density that falls away from the mode: a point mass plus uniforms that reach out from it.

Every such density is a mixture of these (Stephens 2017, Biostatistics 18).
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.priors.components.uniform import Uniform
from ebshrink.core.priors.families.family import Family
from ebshrink.core.priors.families.grid import EDGE_CELLS, CentredGridFamily
from ebshrink.core.priors.grids import Grid, log_widths
from ebshrink.core.request.prior import Prior

# A uniform's ends, as multiples of its reach.
_BELOW, _ABOVE, _BOTH = (-1.0, 0.0), (0.0, 1.0), (-1.0, 1.0)
# The first grid: its narrowest over the least s, its step in log width, and its widest over the largest z.
_FINEST, _STEP, _HEADROOM = 0.2, 0.35, 1.5


def uniform_grids(
    points: Points, layout: Layout, ends: Sequence[tuple[float, float]] = (_BELOW, _ABOVE), **placed: float
) -> list[Grid]:
    def grid(lower: float, upper: float) -> Grid:
        # A pseudo-observation may fall short of the outermost row in its cell, so the widest is stretched.
        reach = np.maximum(lower * points.z, upper * points.z)
        widest = _HEADROOM * (reach.max() + 2 * points.s[reach.argmax()])
        widths = log_widths(points, widest=widest, finest=_FINEST, step=_STEP)
        return Grid(
            positions=np.unique(layout.nearest_edges(widths)),
            build=lambda log_reach: Uniform(lower * np.exp(log_reach), upper * np.exp(log_reach)),
            describe=lambda log_reach: Prior(
                "uniform", lower=lower * math.exp(log_reach), upper=upper * math.exp(log_reach), **placed
            ),
            snap=layout.nearest_edges,
        )

    return [grid(lower, upper) for lower, upper in ends]


class Unimodal(CentredGridFamily):
    def __init__(
        self, kinds: Mapping[str, Family], name: str, description: str, ends: Sequence[tuple[float, float]]
    ) -> None:
        super().__init__(kinds)
        self.name, self.description, self.ends = name, description, ends
        self.symmetric = list(ends) == [_BOTH]
        self.side_count = tuning.SIDE_COUNT * (len(ends) > 1)
        self.side = int(sum(map(sum, ends)))

    def admits(self, component: Prior) -> bool:
        if "mode" in component or component.family != "uniform":
            return "mode" not in component and component.family == "point_mass"
        reach = max(-component.lower, component.upper)
        return (component.lower / reach, component.upper / reach) in self.ends

    def layout(self, data: Dataset, mode: float) -> Layout:
        return data.level_layout(mode, EDGE_CELLS * data.step)

    def tails(self, width: float, centre: float) -> list[Prior]:
        return [Prior("uniform", lower=lower * width, upper=upper * width) for lower, upper in self.ends]

    def grids(self, prior: Prior, points: Points, layout: Layout) -> list[Grid]:
        return uniform_grids(points, layout, self.ends)


def families(kinds: Mapping[str, Family]) -> list[Unimodal]:
    return [
        Unimodal(kinds, "unimodal", "Any prior with one peak, at the mode.", [_BELOW, _ABOVE]),
        Unimodal(kinds, "unimodal_symmetric", "Any symmetric prior with one peak, at the mode.", [_BOTH]),
        Unimodal(kinds, "unimodal_nonnegative", "Any prior that falls away above the mode.", [_ABOVE]),
        Unimodal(kinds, "unimodal_nonpositive", "Any prior that falls away below the mode.", [_BELOW]),
    ]
