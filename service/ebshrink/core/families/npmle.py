"""The nonparametric maximum: any distribution at all, which comes out as a few point masses."""

import math
from collections.abc import Sequence

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.distributions.base import Component
from ebshrink.core.distributions.gaussian import Normal, PointMass
from ebshrink.core.distributions.mixture import Shifted
from ebshrink.core.families.family import MODE, Fitted, Parameter, null_weight_parameter
from ebshrink.core.families.grid import GridFamily, weighted
from ebshrink.core.families.unimodal import uniform_ladders
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import GridSearch, Ladder
from ebshrink.core.fitting.modes import typical_spread
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.prior import Prior

_MOST_PLACES = 400


def centred_layout(data: Dataset, mode: float) -> Layout:
    return data.level_layout(data.middle(mode), 1.5 * data.step)


def places_near(z: Array, resolution: Array, unit: float, blur: float) -> tuple[Array, float]:
    """Lattice points on both sides of every z, within its own resolution or `blur` × its size.

    Returns them with the blur, which is raised until they are few enough.
    """
    while True:
        step = unit * np.exp2(np.floor(np.log2(np.maximum(resolution, blur * np.abs(z)) / unit)))
        below = np.floor(z / step)
        places = np.unique(np.concatenate([below * step, (below + 1) * step]))
        if len(places) <= _MOST_PLACES or blur > 1:
            return places, blur
        blur = max(1.5 * blur, 1e-4)


def located(places: Array, centre: float, least_width: float = 0.0, blur: float = 0.0) -> Ladder:
    """Point masses at these distances from `centre`, or normals `least_width` + `blur` × distance wide."""

    def bank(place: Array) -> Component:
        return Shifted(Normal(least_width + blur * np.abs(place)), place) if least_width else PointMass(place)

    def describe(place: float) -> Prior:
        if least_width:
            return Prior("normal", sigma=least_width + blur * abs(place), mode=centre + place)
        return Prior("point_mass", mode=centre + place)

    return Ladder(places, bank, describe)


class Npmle(GridFamily):
    name = "npmle"
    description = "Any distribution at all: the nonparametric maximum, as point masses."
    parameters: Sequence[Parameter] = (MODE, null_weight_parameter(1.0))
    can_estimate_mode = False

    def admits(self, component: Prior) -> bool:
        return component.family in ("point_mass", "normal", "uniform")

    def has_point_mass(self, prior: Prior) -> bool:
        return bool(prior.get("null_weight", 1) > 1)

    def _ladders(self, layout: Layout, points: Points) -> list[Ladder]:
        unit = float(points.s.min())
        places, blur = places_near(points.z, points.s, unit, 1 / layout.knee)
        if blur * np.max(np.abs(points.z) / points.s) < 0.5:
            return [located(places, layout.centre)]
        # Rows this precise would each need a point mass of their own. Narrow normals stand in for
        # those, and uniforms supply the sharp edges that normals cannot.
        normals = located(places, layout.centre, unit / 100, blur / 2)
        uniforms = GridSearch(uniform_ladders(points, layout, mode=layout.centre), points, 1.0).run(0.02)
        return [normals, *uniforms.ladders]

    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted:
        layout = centred_layout(data, prior.mode)
        points = data.points(layout)
        # The plain maximum has no reason to put anything exactly at the mode.
        null_weight = prior.null_weight if prior.null_weight > 1 else None
        ladders = self._ladders(layout, points)
        found = GridSearch(ladders, points, null_weight, None, prior.mode - layout.centre).run()
        typical_s = data.typical_s(points)
        # A place costs more than other parameters, by as much as the rows pin it down more sharply.
        sharpness = math.log(typical_spread(data.sample) / typical_s)
        dimension = len(found.components) * (2 + 2 * sharpness / math.log(data.count + 2)) - (
            null_weight is None
        )
        return Fitted(
            prior.replace(components=weighted(found)),
            found.log_likelihood,
            found.converged,
            dimension,
        )
