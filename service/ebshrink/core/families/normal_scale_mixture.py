"""A point mass plus centred normals of any widths."""

import math

import numpy as np

from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.families.grid import CentredGridFamily
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import Ladder, log_widths
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.prior import Prior


class NormalScaleMixture(CentredGridFamily):
    name = "normal_scale_mixture"
    description = "A point mass plus centred normals of any widths."
    symmetric = True

    def admits(self, component: Prior) -> bool:
        return component.family in ("point_mass", "normal") and "mode" not in component

    def layout(self, data: Dataset, mode: float) -> Layout:
        return Layout(mode, data.step, folded=True)

    def ladders(self, points: Points, layout: Layout) -> list[Ladder]:
        return [
            Ladder(
                log_widths(points, 1.2 * np.abs(points.z).max()),
                lambda log_width: Normal(np.exp(log_width)),
                lambda log_width: Prior("normal", sigma=math.exp(log_width)),
            )
        ]
