"""The horseshoe+: a horseshoe whose scale is itself half-Cauchy (Bhadra et al. 2017, Bayesian Anal. 12)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.family import SCALE
from ebshrink.core.priors.families.horseshoe import Horseshoe
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm


@dataclass(frozen=True, eq=False)
class HorseshoePlus(Horseshoe):
    def log_mixing(self, y: Array) -> Array:
        size = -np.abs(y) - np.finfo(float).tiny
        return 0.5 * size + np.log(size / np.expm1(size)) - 2 * math.log(math.pi)

    def decay(self) -> tuple[float, float]:
        return 0.45, 0.45

    def sample_mixing(self, rng: Generator, count: int) -> Array:
        return np.square(rng.standard_cauchy(count) * rng.standard_cauchy(count))


SLAB = Slab(
    "horseshoe_plus",
    "a horseshoe+, with a sharper pole and heavier tails than the horseshoe",
    SlabForm(lambda scale, shape: HorseshoePlus(scale), tail_power=lambda shape: 0.8, costly=True),
    SCALE,
)
