"""A point mass plus centred normals of any widths (Stephens 2017, Biostatistics 18)."""

import math

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.families.grid import CentredGridFamily
from ebshrink.core.priors.grids import Grid, log_widths
from ebshrink.core.request.prior import Prior

# The first grid: its narrowest over the least s, its step in log width, and its widest over the largest z.
_FINEST, _STEP, _HEADROOM = 0.1, 0.45, 1.2


class NormalScaleMixture(CentredGridFamily):
    name = "normal_scale_mixture"
    description = "A point mass plus centred normals of any widths."
    symmetric = True
    least_tail_count = 0.0

    def admits(self, component: Prior) -> bool:
        return component.family in ("point_mass", "normal") and "mode" not in component

    def layout(self, data: Dataset, mode: float) -> Layout:
        return Layout(mode, data.step, folded=True)

    def tails(self, width: float, centre: float) -> list[Prior]:
        return [Prior("normal", sigma=width)]

    def grids(self, prior: Prior, points: Points, layout: Layout) -> list[Grid]:
        return [
            Grid(
                positions=log_widths(
                    points, widest=_HEADROOM * np.abs(points.z).max(), finest=_FINEST, step=_STEP
                ),
                build=lambda log_width: Normal(np.exp(log_width)),
                describe=lambda log_width: Prior("normal", sigma=math.exp(log_width)),
            )
        ]
