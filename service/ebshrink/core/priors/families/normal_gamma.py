"""The normal-gamma: a normal whose variance is gamma (Griffin and Brown 2010, Bayesian Analysis 5)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.numerics.trapezoid import step_for
from ebshrink.core.priors.components.scale_mixture import ScaleMixture
from ebshrink.core.priors.families.family import SCALE, Parameter
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm

_PEAK_PASSES = 5


@dataclass(frozen=True, eq=False)
class NormalGamma(ScaleMixture):
    shape: Floats

    def log_mixing(self, y: Array) -> Array:
        return np.asarray(self.shape * y - 0.5 * np.exp(y) - (self.shape * math.log(2) + gammaln(self.shape)))

    def peaks(self, z2: Array, s2: Array) -> tuple[Floats, Floats, Floats]:
        # The peak solves power/v + z²/(s² + v)² = 1. Each pass solves it with the second term
        # replaced by its tangent, which closes in from below.
        power = 2 * self.shape + 1
        variance = np.maximum(np.sqrt(z2) - s2, power)
        for _ in range(_PEAK_PASSES):
            total = s2 + variance
            data_term = z2 / total / total
            slope = 2 * data_term / total
            rest = 1 - data_term - slope * variance
            root = np.sqrt(np.square(rest) + 4 * slope * power)
            variance = np.where(rest > 0, 2 * power / (rest + root), (root - rest) / (2 * slope))
        from_data = slope * np.square(variance) / 2
        peak = np.log(variance)
        return peak, peak, step_for(power / 2 + from_data + 14 * from_data / (1 + from_data))

    def decay(self) -> tuple[float, float]:
        shape = float(np.min(self.shape))
        return shape, math.inf

    def mixing_moment(self, power: float) -> Floats:
        moment = 2.0**power * np.exp(gammaln(self.shape + power) - gammaln(self.shape))
        return np.where(self.shape + power > 0, moment, np.inf)

    def sample_mixing(self, rng: Generator, count: int) -> Array:
        return 2 * rng.standard_gamma(self.shape, count)


SLAB = Slab(
    "normal_gamma",
    "a normal-gamma distribution, with exponential tails and an adjustable peak",
    SlabForm(NormalGamma, reach=lambda shape: np.sqrt(2 * shape), costly=True),
    SCALE,
    Parameter(
        "shape",
        "Smaller is sparser: 1 is the Laplace, and large values approach the normal.",
        "shape",
        0.01,
        100,
    ),
)
