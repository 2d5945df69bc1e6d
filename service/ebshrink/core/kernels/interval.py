"""A standard normal cut at both ends: the half-line from the nearer end, less that from the other."""

from typing import NamedTuple

import numpy as np

from ebshrink.core.arrays import Array, Mask
from ebshrink.core.kernels import half_line as line

_LEGENDRE = np.polynomial.legendre.leggauss(4)
_NODES, _NODE_WEIGHTS = (_LEGENDRE[0][:, None] + 1) / 2, _LEGENDRE[1][:, None] / 2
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
    narrow: Mask
    # The mean density over the interval, as a fraction of its greatest.
    height: Array


def _gauss_terms(start: Array, length: Array) -> Array:
    return _NODE_WEIGHTS * line.density(start, 1.0, _NODES * length)


def interval(near_start: Array, far_start: Array, width: Array) -> Interval:
    near, run = line.half_line(near_start), np.minimum(width, far_start)
    far_mass, far_excess, far_fraction = line.outer_half(far_start)
    lost = far_mass / near.mass * np.exp(-0.5 * run * (far_start + np.maximum(near_start, 0.0)))
    narrow, height = lost > _NARROW, near.mass * (1 - lost) / width
    height[narrow] = _gauss_terms(near_start[narrow], width[narrow]).sum(axis=0)
    return Interval(near, width, run, far_excess, far_fraction, lost, narrow, height)


def moments(cut: Interval) -> tuple[Array, Array]:
    """The mean, inwards from the likeliest value, and the variance."""
    near, width, run, far_excess, far_fraction, lost, narrow, height = cut
    near_excess, near_variance = line.moments(near)
    kept, lost_mean, lost_variance = 1 - lost, run + far_excess, far_excess * (far_fraction - far_excess)
    mean = (near_excess - lost * lost_mean) / kept
    variance = (near_variance - lost * lost_variance) / kept - lost * np.square(lost_mean - mean)
    nodes, weights = _NODES * width[narrow], _gauss_terms(near.start[narrow], width[narrow]) / height[narrow]
    narrow_mean = (weights * nodes).sum(axis=0)
    mean[narrow] = narrow_mean - near.depth[narrow]
    variance[narrow] = (weights * np.square(nodes - narrow_mean)).sum(axis=0)
    return mean, variance


def survival(cut: Interval, distance: Array) -> Array:
    """The probability of lying further than this from the near end."""
    distance = np.clip(distance, 0, cut.width)
    beyond = line.survival(cut.near.start, cut.near.mass, distance)
    further = np.where(distance < cut.width, (beyond - cut.lost) / (1 - cut.lost), 0.0)
    part = distance[cut.narrow]
    nearer = part * _gauss_terms(cut.near.start[cut.narrow], part).sum(axis=0)
    further[cut.narrow] = 1 - nearer / (cut.width * cut.height)[cut.narrow]
    return np.clip(further, 0, 1)
