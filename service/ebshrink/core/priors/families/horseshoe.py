"""The horseshoe: a normal whose standard deviation is half-Cauchy (Carvalho et al. 2010, Biometrika 97)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.numerics.trapezoid import step_for
from ebshrink.core.priors.components.scale_mixture import ScaleMixture
from ebshrink.core.priors.families.family import SCALE
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm


@dataclass(frozen=True, eq=False)
class Horseshoe(ScaleMixture):
    def log_mixing(self, y: Array) -> Array:
        size = -np.abs(y)
        return 0.5 * size - np.log1p(np.exp(size)) - math.log(math.pi)

    def peaks(self, z2: Array, s2: Array) -> tuple[Floats, Floats, Floats]:
        return 0.0, np.log(np.maximum(z2 / 2, 1.0)), step_for(0.0)

    def decay(self) -> tuple[float, float]:
        return 0.5, 0.5

    def mixing_moment(self, power: float) -> Floats:
        return math.inf

    def sample_mixing(self, rng: Generator, count: int) -> Array:
        return np.square(rng.standard_cauchy(count))


@dataclass(frozen=True, eq=False)
class LogHorseshoe(Horseshoe):
    """The horseshoe with its density replaced by the approximation ∝ log(1 + 2/μ²), for display."""

    def log_density(self, x: Array) -> Array:
        height = np.logaddexp(0, math.log(2) - 2 * np.log(np.abs(x) / self.scale))
        return np.asarray(np.log(height / (2 * math.pi * math.sqrt(2) * self.scale)))

    def cdf(self, x: Array) -> Array:
        size = np.abs(x) / (self.scale * math.sqrt(2))
        area = np.where(size > 0, size * np.logaddexp(0, -2 * np.log(size)), 0.0)
        tail = (2 * np.arctan2(1, size) - area) / (2 * math.pi)
        return np.asarray(np.where(x < 0, tail, 1 - tail))


SLAB = Slab(
    "horseshoe",
    "a horseshoe, with a pole at the mode and Cauchy tails",
    SlabForm(lambda scale, shape: Horseshoe(scale), tail_power=lambda shape: 1.0, costly=True),
    SCALE,
)
