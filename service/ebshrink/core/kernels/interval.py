"""A standard normal cut at both ends: the half-line from the nearer end, less that from the other."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ebshrink.core.arrays import Array, flushed_exp
from ebshrink.core.kernels import half_line as line

_LEGENDRE = np.polynomial.legendre.leggauss(4)
_NODES, _NODE_WEIGHTS = (_LEGENDRE[0] + 1) / 2, _LEGENDRE[1] / 2
# Where more of the half-line is lost, the subtraction cancels, and a short Gauss rule is exact instead.
_NARROW = 0.95


class Interval(NamedTuple):
    near: line.HalfLine
    width: Array
    # From the likeliest value in the interval to its far end.
    run: Array
    far_excess: Array
    far_fraction: Array
    # The part of `near` that lies beyond the far end.
    lost: Array
    gauss_terms: list[Array]
    # The mean density over the interval, as a fraction of its greatest.
    height: Array


def _gauss_terms(near: line.HalfLine, length: Array) -> list[Array]:
    """They sum to the mean density over this length from the near end, as a fraction of that at the end."""
    # Intervals that are not narrow have no use for these, and are only kept from underflowing.
    length = np.minimum(length, 1 / np.maximum(np.abs(near.start), 1.0))
    linear, square = near.start * length, np.square(length)
    return [
        w * np.exp(linear * -x - square * (x * x / 2)) for x, w in zip(_NODES, _NODE_WEIGHTS, strict=True)
    ]


def _dot(factors: Array, terms: list[Array]) -> Array:
    return reduce(np.add, map(np.multiply, factors, terms))


def interval(near_start: Array, far_start: Array, width: Array) -> Interval:
    near, run = line.half_line(near_start), np.minimum(width, far_start)
    far_mass, far_excess, far_fraction = line.outer_half(far_start)
    lost = far_mass / near.mass * flushed_exp(-0.5 * run * (far_start + np.maximum(near_start, 0.0)))
    terms = _gauss_terms(near, width)
    height = np.where(lost > _NARROW, near.damping * reduce(np.add, terms), near.mass * (1 - lost) / width)
    return Interval(near, width, run, far_excess, far_fraction, lost, terms, height)


def moments(cut: Interval) -> tuple[Array, Array]:
    """The mean, inwards from the likeliest value, and the variance."""
    near, width, run, far_excess, far_fraction, lost, terms, height = cut
    near_excess, near_variance = line.moments(near)
    kept, lost_mean, lost_variance = 1 - lost, run + far_excess, far_excess * (far_fraction - far_excess)
    mean = (near_excess - lost * lost_mean) / kept
    variance = (near_variance - lost * lost_variance) / kept - lost * np.square(lost_mean - mean)
    first, second = (_dot(_NODES**power, terms) * (near.damping / height) for power in (1, 2))
    return (
        np.where(lost > _NARROW, first * width - near.depth, mean),
        np.where(lost > _NARROW, (second - first * first) * np.square(width), variance),
    )


def survival(cut: Interval, distance: Array) -> Array:
    """The probability of lying further than this from the near end."""
    distance = np.minimum(np.maximum(distance, 0.0), cut.width)
    beyond = line.survival(cut.near.start, cut.near.mass, distance)
    nearer = distance * cut.near.damping * reduce(np.add, _gauss_terms(cut.near, distance))
    further = np.where(
        cut.lost > _NARROW, 1 - nearer / (cut.width * cut.height), (beyond - cut.lost) / (1 - cut.lost)
    )
    return np.where(distance < cut.width, np.minimum(np.maximum(further, 0.0), 1.0), 0.0)
