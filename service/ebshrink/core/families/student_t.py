"""Student's t: a normal whose variance is inverse gamma."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from ebshrink.core.arrays import Array, Floats
from ebshrink.core.distributions.scale_mixture import ScaleMixture
from ebshrink.core.families.family import SCALE, Parameter
from ebshrink.core.families.spike_and_slab import Slab
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.kernels.trapezoid import step_for

# EM stops when it moves the log variance by less than this part of a squared step.
_SETTLED, _MOST_EM_STEPS = 0.3, 60


@dataclass(frozen=True, eq=False)
class StudentT(ScaleMixture):
    nu: Floats

    def log_mixing(self, y: Array) -> Array:
        half = self.nu / 2
        return np.asarray((half * np.log(half) - gammaln(half)) - half * (y + np.exp(-y)))

    def peaks(self, z2: Array, s2: Array) -> tuple[Floats, Floats, Floats]:
        # From below and from above, EM steps close in on the outermost peaks.
        variance = np.stack([np.zeros_like(z2), z2 + s2]) + self.nu / (self.nu + 1)
        step = step_for((self.nu + 1) / 2)
        for _ in range(_MOST_EM_STEPS):
            kept = variance / (variance + s2)
            variance, before = (self.nu + kept * (z2 * kept + s2)) / (self.nu + 1), variance
            if np.all(np.abs(variance - before) <= _SETTLED * np.square(step) * variance):
                break
        return np.log(variance[0]), np.log(variance[1]), step

    def decay(self) -> tuple[float, float]:
        half = float(np.min(self.nu)) / 2
        return np.inf, half

    def mixing_moment(self, power: float) -> Floats:
        half = self.nu / 2
        return np.where(half > power, half**power * np.exp(gammaln(half - power) - gammaln(half)), np.inf)

    def sample_mixing(self, rng: Generator, count: int) -> Array:
        return self.nu / 2 / rng.standard_gamma(self.nu / 2, count)


SLAB = Slab(
    "student_t",
    "a scaled Student's t distribution",
    SlabForm(StudentT, tail_power=lambda nu: nu, costly=True),
    SCALE,
    Parameter(
        "nu", "Degrees of freedom: 1 is the Cauchy, and large values approach the normal.", "shape", 0.5, 200
    ),
)
