"""The nonparametric maximum: any distribution at all, which comes out as a few point masses.

See Kiefer and Wolfowitz (1956), Annals of Mathematical Statistics 27, and
Koenker and Mizera (2014), JASA 109.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.family import MODE, Parameter, null_weight_parameter
from ebshrink.core.priors.families.grid import EDGE_CELLS, GridFamily
from ebshrink.core.priors.families.unimodal import uniform_grids
from ebshrink.core.priors.grids import Grid, located
from ebshrink.core.request.prior import Prior

_MOST_PLACES = 400
# A blur starts from this part of the distance, and grows by this factor.
_LEAST_BLUR, _BLUR_GROWTH = 1e-4, 1.5
# The narrowest normal that stands in for point masses, over the least s.
_FINEST = 0.01


def places_near(rows: Rows, blur: float) -> tuple[Array, float]:
    """Lattice points on both sides of every z, within its own s or `blur` × its size.

    Returns them with the blur, which is raised until they are few enough.
    """
    z, unit = rows.z, rows.s.min()
    while True:
        step = unit * np.exp2(np.floor(np.log2(np.maximum(rows.s, blur * np.abs(z)) / unit)))
        below = np.floor(z / step)
        places = np.unique(np.concatenate([below * step, (below + 1) * step]))
        if len(places) <= _MOST_PLACES or blur > 1:
            return places, blur
        blur = max(_BLUR_GROWTH * blur, _LEAST_BLUR)


class Npmle(GridFamily):
    name = "npmle"
    description = "Any distribution at all: the nonparametric maximum, as point masses."
    parameters: Sequence[Parameter] = (MODE, null_weight_parameter(1.0))
    can_estimate_mode = False
    peaks_at_mode = False

    def admits(self, component: Prior) -> bool:
        return component.family in ("point_mass", "normal", "uniform")

    def has_point_mass(self, prior: Prior) -> bool:
        return bool(prior.get("null_weight", 1) > 1)

    def layout(self, data: Dataset, mode: float) -> Layout:
        return data.level_layout(data.middle(mode), EDGE_CELLS * data.step)

    def tails(self, width: float, centre: float) -> list[Prior]:
        return [Prior("normal", sigma=width, mode=centre)]

    def grids(self, prior: Prior, points: Points, layout: Layout) -> list[Grid]:
        places, blur = places_near(points.support, blur=1 / layout.knee)
        if blur * np.max(np.abs(points.z) / points.s) < 0.5:
            return [located(places, layout.centre)]
        # Rows this precise would each need a point mass of their own. Narrow normals stand in for
        # those, and uniforms supply the sharp edges that normals cannot.
        normals = located(places, layout.centre, least_width=_FINEST * float(points.s.min()), blur=blur / 2)
        uniforms = uniform_grids(points, layout, mode=layout.centre)
        return [normals, *(replace(each, is_screened=True) for each in uniforms)]

    def component_dimension(self, points: Points) -> float:
        """A place counts for more, by as much as the rows pin it down more sharply.

        Its Occam factor has log(spread / s) beside the usual log(n) / 2, which is the unit of a dimension.
        """
        sharpness = math.log(points.typical_spread) - float(points.log_typical_s)
        return 2 + 2 * sharpness / math.log(points.weight.sum() + 2)
