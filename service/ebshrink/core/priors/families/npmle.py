"""The nonparametric maximum: any distribution at all, which comes out as a few point masses.

See Kiefer and Wolfowitz (1956), Annals of Mathematical Statistics 27, and
Koenker and Mizera (2014), JASA 109.
"""

import math
from collections.abc import Sequence

import numpy as np

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.grid_search import NO_BAR, Bar, Grid, GridSearch
from ebshrink.core.fit.modes import typical_spread
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal, PointMass
from ebshrink.core.priors.families.family import MODE, Fitted, Parameter, null_weight_parameter
from ebshrink.core.priors.families.grid import EDGE_CELLS, GridFamily, weighted
from ebshrink.core.priors.families.unimodal import uniform_grids
from ebshrink.core.request.prior import Prior

_MOST_PLACES = 400
# A blur starts from this part of the distance, and grows by this factor.
_LEAST_BLUR, _BLUR_GROWTH = 1e-4, 1.5
# The narrowest normal that stands in for point masses, over the least s.
_FINEST = 0.01
# The fit of uniforms only chooses which of them to try.
_UNIFORM_TOLERANCE = 0.02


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


def located(places: Array, centre: float, *, least_width: float = 0.0, blur: float = 0.0) -> Grid:
    """Point masses at these distances from `centre`, or normals `least_width` + `blur` × distance wide."""

    def build(place: Array) -> Component:
        return Affine(Normal(least_width + blur * np.abs(place)), place) if least_width else PointMass(place)

    def describe(place: float) -> Prior:
        if least_width:
            return Prior("normal", sigma=least_width + blur * abs(place), mode=centre + place)
        return Prior("point_mass", mode=centre + place)

    return Grid(positions=places, build=build, describe=describe)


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

    def _grids(self, layout: Layout, points: Points) -> list[Grid]:
        places, blur = places_near(points.claiming(), blur=1 / layout.knee)
        if blur * np.max(np.abs(points.z) / points.s) < 0.5:
            return [located(places, layout.centre)]
        # Rows this precise would each need a point mass of their own. Narrow normals stand in for
        # those, and uniforms supply the sharp edges that normals cannot.
        normals = located(places, layout.centre, least_width=_FINEST * float(points.s.min()), blur=blur / 2)
        uniforms = GridSearch(uniform_grids(points, layout, mode=layout.centre), points, null_weight=1.0)
        return [normals, *uniforms.run(_UNIFORM_TOLERANCE).grids]

    def fit_grid(self, prior: Prior, data: Dataset, bar: Bar = NO_BAR) -> Fitted:
        layout = self.layout(data, prior.mode)
        points = data.points(layout)
        # The plain maximum has no reason to put anything exactly at the mode.
        null_weight = prior.null_weight if prior.null_weight > 1 else None
        grids = self._grids(layout, points)
        search = GridSearch(grids, points, null_weight=null_weight, mode=prior.mode - layout.centre)
        found = search.run(bar=bar)
        # A place costs more than other parameters, by as much as the rows pin it down more sharply.
        sharpness = math.log(typical_spread(data.sample) / data.typical_s(points))
        per_component = 2 + 2 * sharpness / math.log(data.count + 2)
        dimension = len(found.components) * per_component - (null_weight is None)
        return Fitted(
            prior.replace(components=weighted(found)), found.log_likelihood, found.converged, dimension
        )
