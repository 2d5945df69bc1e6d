"""Grids of components, laid out where the rows are: ladders of widths, and lattices of locations."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Component
from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import WIDEST, Array, Mask
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal, PointMass
from ebshrink.core.request.prior import Prior

# Further than this many steps from any row's size, a ladder of widths keeps one step in so many.
_SPARSE_STEPS = 6
# A lattice with too many nodes widens its step by at least this factor, and aims at this part of the most.
_LEAST_GROWTH, _AIM = 1.15, 0.8


@dataclass(frozen=True, eq=False)
class Spline:
    """The log weights of a grid's near places are `basis` · θ, and the objective loses `penalty` · |θ|."""

    basis: Array
    is_near: Mask
    penalty: float


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Components that differ in one number. `build` stacks them from a column of those positions."""

    positions: Array
    build: Callable[[Array], Component]
    describe: Callable[[float], Prior]
    # The nearest positions that the points can judge fairly.
    snap: Callable[[Array], Array] = lambda positions: positions
    # Whether it is first fitted apart from the other grids, and only the positions in use go on.
    is_screened: bool = False
    spline: Spline | None = None


def log_widths(points: Points, *, widest: float, finest: float, step: float) -> Array:
    """From `finest` times the least s up to `widest` (Stephens 2017, Biostatistics 18)."""
    low = math.log(max(finest * points.s.min(), 1 / WIDEST))
    high = max(math.log(max(widest, points.s.min())), low + 1)
    steps_down = np.arange(math.ceil((high - low) / step), -1, -1)
    # Between the bulk and a far outlier nothing is needed, so there the ladder thins out.
    sizes = (high - np.log(np.maximum(np.abs(points.z), points.s))) / step
    is_near = np.isin(steps_down, nodes_near(sizes, -_SPARSE_STEPS, _SPARSE_STEPS))
    kept = steps_down[is_near | (steps_down % _SPARSE_STEPS == 0) | (steps_down == steps_down[0])]
    return np.asarray(high - step * kept)


def located(places: Array, centre: float, *, least_width: float = 0.0, blur: float = 0.0) -> Grid:
    """Point masses at these distances from `centre`, or normals `least_width` + `blur` × distance wide."""

    def build(place: Array) -> Component:
        return Affine(Normal(least_width + blur * np.abs(place)), place) if least_width else PointMass(place)

    def describe(place: float) -> Prior:
        if least_width:
            return Prior("normal", sigma=least_width + blur * abs(place), mode=centre + place)
        return Prior("point_mass", mode=centre + place)

    return Grid(positions=places, build=build, describe=describe)


def nodes_near(places: Array, first: int, last: int) -> Array:
    """The whole numbers from `first` to `last` steps beyond the one that is nearest to each place."""
    return np.unique(np.unique(np.rint(places))[:, None] + np.arange(first, last + 1))


def finest_lattice(nodes_at: Callable[[float], Array], step: float, most: int) -> tuple[Array, float]:
    """The nodes that the rows need on a lattice, and its step, which grows until they are few enough."""
    while len(nodes := nodes_at(step)) > most:
        step *= max(_LEAST_GROWTH, _AIM * len(nodes) / most)
    return nodes, step
