"""Posteriors under normal noise for a slab of rate `steepness`, and for any slab beside a point mass.

The formulas are those of Johnstone and Silverman (2004, Annals of Statistics 32), arranged so that no
term overflows or cancels however far out a row lies.
"""

from typing import NamedTuple

import numpy as np

from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.numerics.half_line import HalfLine, half_line, moments, outer_half


def exponential_exponent(steepness: Array, t: Array) -> Array:
    """The least value of steepness · u + (t − u)²/2 over u ≥ 0."""
    shrinkage = np.minimum(steepness, t)
    return shrinkage * (t - 0.5 * shrinkage)


class LaplaceHalves(NamedTuple):
    """A normal cut off at 0 on each side of 0. `near` is the side that z is on."""

    near: HalfLine
    far_start: Array
    far_mass: Array
    far_excess: Array
    far_fraction: Array
    far_probability: Array
    # The log evidence, but for `exponential_exponent`.
    log_height: Array


def laplace_halves(steepness: Array, size: Array) -> LaplaceHalves:
    near, far_start = half_line(steepness - size), steepness + size
    far_mass, far_excess, far_fraction = outer_half(far_start)
    far_part = far_mass * near.damping
    mass = near.mass + far_part
    far_part /= mass
    mass *= 0.5 * steepness
    return LaplaceHalves(near, far_start, far_mass, far_excess, far_fraction, far_part, np.log(mass))


def laplace_moments(halves: LaplaceHalves) -> tuple[Array, Array]:
    """The mean, towards z, and the variance of a mixture of the two halves, whose means are `gap` apart."""
    mean, variance = moments(halves.near)
    mean += halves.near.depth
    far, gap = halves.far_probability, mean + halves.far_excess
    shift = far * gap
    mean -= shift
    variance += shift * gap
    variance *= 1.0 - far
    variance += far * halves.far_excess * (halves.far_fraction - halves.far_excess)
    return mean, variance


def probabilities(log_odds: Array) -> tuple[Array, Array]:
    """Of the null and of the slab, from the log odds of the slab."""
    odds = np.exp(log_odds)
    null = 1.0 / (1.0 + odds)
    # Infinite odds give NaN, which `fmin` passes over.
    return null, np.fmin(odds * null, 1.0)


def mixed_moments(null: Array, slab: Array, slab_mean: Floats, slab_variance: Floats) -> tuple[Array, Array]:
    """The mean and variance, from the probabilities of the null and the slab."""
    mean = slab * slab_mean
    return mean, slab * slab_variance + null * mean * slab_mean
