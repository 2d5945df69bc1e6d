"""The normal-gamma: a normal whose variance is gamma. Shape 1 is the Laplace."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from ebshrink.core.arrays import Array, Values
from ebshrink.core.distributions.scale_mixture import ScaleMixture, step_for
from ebshrink.core.families.family import SCALE, Parameter
from ebshrink.core.families.spike_and_slab import Slab
from ebshrink.core.fitting.profile import SlabForm


@dataclass(frozen=True, eq=False)
class NormalGamma(ScaleMixture):
    shape: Values

    def log_mixing(self, y: Array) -> Values:
        return self.shape * y - 0.5 * np.exp(y) - (self.shape * math.log(2) + gammaln(self.shape))

    def peaks(self, z2: Array, s2: Array) -> tuple[Values, Values, Values]:
        # The peak solves power/v + z²/(s² + v)² = 1. Each pass solves it with the second term
        # replaced by its tangent, which closes in from below.
        power = 2 * self.shape + 1
        variance = np.maximum(np.sqrt(z2) - s2, power)
        for _ in range(5):
            total = s2 + variance
            pull = z2 / total / total
            slope = 2 * pull / total
            rest = 1 - pull - slope * variance
            root = np.sqrt(np.square(rest) + 4 * slope * power)
            variance = np.where(rest > 0, 2 * power / (rest + root), (root - rest) / (2 * slope))
        from_data = slope * np.square(variance) / 2
        peak = np.log(variance)
        return peak, peak, step_for(power / 2 + from_data + 14 * from_data / (1 + from_data))

    def decay(self) -> tuple[float, float]:
        shape = float(np.min(self.shape))
        return shape, math.inf

    def mixing_moment(self, power: float) -> Values:
        moment = 2.0**power * np.exp(gammaln(self.shape + power) - gammaln(self.shape))
        return np.where(self.shape + power > 0, moment, np.inf)

    def sample_mixing(self, rng: Generator, count: int) -> Values:
        return 2 * rng.standard_gamma(self.shape, count)


SLAB = Slab(
    "normal_gamma",
    "a normal-gamma distribution, with exponential tails and an adjustable peak",
    SlabForm(NormalGamma, spread=lambda shape: np.sqrt(2 * shape), costly=True),
    SCALE,
    Parameter(
        "shape",
        "Smaller is sparser: 1 is the Laplace, and large values approach the normal.",
        "shape",
        0.01,
        100,
    ),
)
