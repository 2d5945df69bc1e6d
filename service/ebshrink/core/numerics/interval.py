"""A standard normal cut at both ends: the half-line from the nearer end, less that from the other."""

from typing import NamedTuple

import numpy as np

from ebshrink.core.numerics import half_line as line
from ebshrink.core.numerics.arrays import Array, Mask, flushed_exp

# Where more of the half-line is lost, the subtraction cancels, and a short series takes over.
_NARROW = 0.95


class _Narrow:
    """On a narrow interval, as u runs from −1 to 1, the density goes like exp(b(1 − u²) − au).

    The means of that, and of its products with u and u², are Taylor series in a² and b, good to 1e-11.
    """

    def __init__(self, start: Array, width: Array) -> None:
        self.half = 0.5 * width
        self.a, self.b = (start + self.half) * self.half, 0.5 * np.square(self.half)
        self.aa = np.square(self.a)
        self.mass = (
            1
            + self.aa * (1 / 6 + self.aa * (1 / 120) + self.b * (1 / 15))
            + self.b * (2 / 3 + self.b * (4 / 15))
        )

    def moments(self) -> tuple[Array, Array]:
        """The mean distance from the start, and the variance."""
        aa, b = self.aa, self.b
        first = self.a * (1 / 3 + aa * (1 / 30) + b * (2 / 15)) / self.mass
        second = 1 / 3 + aa * (1 / 10 + aa * (1 / 168) + b * (1 / 35)) + b * (2 / 15 + b * (4 / 105))
        return self.half * (1 - first), 2 * b * (second / self.mass - np.square(first))


class Interval(NamedTuple):
    near: line.HalfLine
    width: Array
    # From the likeliest value in the interval to its far end.
    run: Array
    far_excess: Array
    far_fraction: Array
    # The density at the far end, as a fraction of its greatest.
    far_density: Array
    # The part of `near` that lies beyond the far end.
    lost: Array
    # The series, for just the intervals that need it.
    is_narrow: Mask
    narrow: _Narrow
    # The mean density over the interval, as a fraction of its greatest.
    height: Array


def interval(near_start: Array, far_start: Array, width: Array) -> Interval:
    near, run = line.half_line(near_start), np.minimum(width, far_start)
    far_mass, far_excess, far_fraction = line.outer_half(far_start)
    far_density = flushed_exp(-0.5 * run * (far_start + np.maximum(near_start, 0.0)))
    lost = far_mass / near.mass * far_density
    height = near.mass * (1 - lost) / width
    is_narrow = lost > _NARROW
    narrow = _Narrow(near_start[is_narrow], np.broadcast_to(width, lost.shape)[is_narrow])
    height[is_narrow] = np.sqrt(near.damping[is_narrow] * far_density[is_narrow]) * narrow.mass
    return Interval(near, width, run, far_excess, far_fraction, far_density, lost, is_narrow, narrow, height)


def moments(cut: Interval) -> tuple[Array, Array]:
    """The mean, inwards from the likeliest value, and the variance.

    The half-line is a mixture of the interval and of what is lost, which is solved for the former.
    """
    near_excess, near_variance = line.moments(cut.near)
    lost, kept, lost_mean = cut.lost, 1 - cut.lost, cut.run + cut.far_excess
    lost_variance = cut.far_excess * (cut.far_fraction - cut.far_excess)
    mean = (near_excess - lost * lost_mean) / kept
    variance = (near_variance - lost * lost_variance) / kept - lost * np.square(lost_mean - mean)
    distance, variance[cut.is_narrow] = cut.narrow.moments()
    mean[cut.is_narrow] = distance - cut.near.depth[cut.is_narrow]
    return mean, variance


def survival(cut: Interval, distance: Array) -> Array:
    """The probability of lying further than this from the near end."""
    start, distance = cut.near.start, np.minimum(np.maximum(distance, 0.0), cut.width)
    wide = (line.survival(start, cut.near.mass, distance) - cut.lost) / (1 - cut.lost)
    rest, ends = cut.width - distance, line.density(start, 1.0, distance) * cut.far_density
    narrow = rest * np.sqrt(ends) * _Narrow(start + distance, rest).mass / (cut.width * cut.height)
    further = np.where(cut.is_narrow, narrow, wide)
    return np.where(rest > 0, np.minimum(np.maximum(further, 0.0), 1.0), 0.0)
