"""θ in the search's coordinates, and the places there that are worth a scan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ebshrink.core.data.points import Points
from ebshrink.core.fit.modes import candidate_modes
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.priors.families.family import Coordinate, Parametric
from ebshrink.core.request.declaration import LARGEST

LOG_SCALE_LIMIT = math.log(1e75)
_LOGIT_LIMIT = 30
# A shape starts this part of its range inside, and counts as at a bound within this ratio.
_START_INSIDE, _AT_BOUND = 0.01, 1e-3
# The scan's step in log scale, and the most for a slab with a sharp feature, in widths of that feature.
_STEP, _SHARP_STEP = 0.6, 0.9
# Below half the least s the objective has one smooth hump at most. Place k down lies (k / this)² lower.
_THINNING = 1.6
# The narrowest slab departs from the null by this many standard errors, and gains under 1e-4 on it.
_NEGLIGIBLE = 0.003
# How far past the largest estimate the scan goes, in log scale. Slabs with a pole need more.
_HEADROOM, _POLE_HEADROOM = 0.7, 2.5
_SHAPE_PARTS, _LOGITS, _LOCATION_LEVELS = (
    np.linspace(0, 1, 7),
    np.linspace(-2.8, 2.8, 5),
    np.linspace(0, 1, 13),
)
# Priors of rates go in these parts from so many times weaker than any row to as many stronger than all.
_STRENGTH_PARTS, _STRENGTH_HEADROOM = np.linspace(0, 1, 12), 30


@dataclass(frozen=True)
class Axis:
    """A scale as its logarithm, a probability as its logit, and a location in `unit`s from `centre`.

    A shape is an angle, whose sine runs between the logarithms of its bounds, so that it can rest at either.
    """

    coordinate: Coordinate
    centre: float = 0.0
    unit: float = 1.0

    def value(self, place: Array) -> Array:
        match self.coordinate.kind:
            case "scale":
                return np.exp(np.minimum(np.maximum(place, -LOG_SCALE_LIMIT), LOG_SCALE_LIMIT))
            case "probability":
                return np.asarray(expit(place.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)))
            case "shape":
                low, high = self.coordinate.bounds
                return np.asarray(low * (high / low) ** ((1 + np.sin(place / 2)) / 2))
            case "location":
                return (self.centre + self.unit * place).clip(-LARGEST, LARGEST)
        return place

    def place(self, value: Floats) -> Array:
        match self.coordinate.kind:
            case "scale":
                return np.asarray(np.log(value))
            case "probability":
                return np.asarray(logit(value))
            case "shape":
                low, high = self.coordinate.bounds
                return _angle(np.log(value / low) / math.log(high / low))
        return np.asarray((value - self.centre) / self.unit)

    def snapped(self, value: float) -> float:
        """A shape's bound itself, where the search has all but reached it."""
        near = (bound for bound in self.coordinate.bounds if abs(value / bound - 1) < _AT_BOUND)
        return next(near, value) if self.coordinate.kind == "shape" else value

    def choices(self, prior: Parametric, points: Points, widest: Array) -> Array:
        """Places of shape (tables, choices), with NaN after a table's last. No effect is beyond `widest`."""
        match self.coordinate.kind:
            case "scale":
                return _log_scales(prior, points, widest)
            case "probability":
                return _LOGITS[None]
            case "shape":
                return _angle(_SHAPE_PARTS)[None]
        table = points[0]
        return np.union1d(table.quantiles(_LOCATION_LEVELS), candidate_modes(table))[None] / self.unit


def _angle(part: Array) -> Array:
    return np.asarray(2 * np.arcsin(2 * np.clip(part, _START_INSIDE, 1 - _START_INSIDE) - 1))


def _log_scales(prior: Parametric, points: Points, widest: Array) -> Array:
    """From too narrow to matter up to wider than any estimate."""
    least_s = points.s.min(axis=1)
    # A narrow slab acts through its variance, or its mean if it is one-sided, or else a heavy tail.
    precision = np.square(least_s[:, None] / points.s)
    information = np.vecdot(precision * precision if prior.is_symmetric else precision, points.weight).max()
    lowest = math.log(_NEGLIGIBLE / math.sqrt(information)) / (2 if prior.is_symmetric else 1)
    if (power := prior.tail_power) < 2:
        exposure = np.vecdot(precision ** (power / 2), points.weight).max()
        lowest = min(lowest, math.log(_NEGLIGIBLE / exposure) / power)
    depth = math.ceil(_THINNING * math.sqrt(-lowest - math.log(2)))
    step = min(_STEP, _SHARP_STEP * prior.sharpness)
    highest = np.log(2 * (widest / least_s + 1)) + (_POLE_HEADROOM if prior.is_costly else _HEADROOM) + step
    k = np.arange(-depth, highest.max() / step)
    offsets = np.where(k < 0, -np.square(k / _THINNING), step * k)
    return np.where(offsets <= highest[:, None], np.log(least_s / 2)[:, None] + offsets, np.nan)


def lattice(choices: Sequence[Array], most_lines: int) -> Array:
    """Of shape (tables, lines, steps, θ). Each line has every choice of the first coordinate.

    The lines are spread over the choices of the others.
    """
    first, *others = choices
    lines = min(math.prod(each.shape[1] for each in others), most_lines)
    places = np.empty((len(first), lines, first.shape[1], len(choices)))
    places[..., 0] = first[:, None]
    for axis, own in enumerate(others, 1):
        # No two irrational strides fall into step.
        parts = np.linspace(0, 1, lines) if axis == 1 else np.arange(1, lines + 1) * math.sqrt(axis + 0.5) % 1
        places[..., axis] = own[:, np.rint(parts * (own.shape[1] - 1)).astype(np.intp), None]
    return places


def rate_lattice(points: Points, link: Callable[[Array], Array], size: int) -> Array:
    """One line for a prior of rates: each strength, about the mean that it would give the rows.

    With one parameter held, θ is that mean's location alone.
    """
    rows, weight = points.rows, points.weight
    assert isinstance(rows, CountRows)
    events, exposure = np.vecdot(rows.events, weight), np.vecdot(rows.exposure, weight)
    weakest = np.minimum(rows.exposure.min(axis=1), exposure / (events + 1)) / _STRENGTH_HEADROOM
    strength = weakest * (_STRENGTH_HEADROOM * exposure / weakest) ** _STRENGTH_PARTS[:, None]
    precision = weight / (strength[..., None] + rows.exposure)
    mean = np.vecdot(precision, rows.events) / np.vecdot(precision, rows.exposure)
    # Half an event, or half a failure, where there is none.
    mean = np.where(
        events == 0, 0.5 / exposure, np.where(rows.has_failures.any(axis=1), mean, 1 - 0.5 / exposure)
    )
    return np.array([-0.5 * np.log(strength), link(mean)])[-size:].T[:, None]
