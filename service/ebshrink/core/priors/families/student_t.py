"""Student's t: a normal whose variance is inverse gamma."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, expit, gammaln

from ebshrink.core.bayes.base import Posterior, Rows
from ebshrink.core.bayes.mixture import MixturePosterior
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import StudentPosterior, StudentRows
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.numerics.trapezoid import FURTHEST_NODE, nodes, step_for, variance_reach
from ebshrink.core.priors.components.scale_mixture import ScaleMixture
from ebshrink.core.priors.families.family import SCALE, Parameter
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm

# EM stops when it moves the log variance by less than this part of a squared step.
_SETTLED, _MOST_EM_STEPS = 0.3, 60
# Under t noise, the even steps beyond the outer peaks.
_MARGIN = 3


@dataclass(frozen=True, eq=False)
class StudentT(ScaleMixture):
    nu: Floats
    conjugate_to = (NormalRows, StudentRows)

    def posterior(self, rows: Rows) -> Posterior:
        return self._under_t_noise(rows) if isinstance(rows, StudentRows) else super().posterior(rows)

    def cost_on(self, rows: Rows) -> float:
        return 2 * rows.cost if isinstance(rows, StudentRows) else super().cost_on(rows)

    def _under_t_noise(self, rows: StudentRows) -> Posterior:
        """One integral, over the log ratio x of the slab's variance to the noise's. Given x, μ is a t."""
        nu, df, square = self.nu, rows.df, np.square(rows.t)
        width, slab_shape, noise_shape = nu * np.square(self.scale / rows.s), (nu + 1) / 2, (df + 1) / 2
        curvature = 1 / (1 / slab_shape + 1 / noise_shape)
        step, decay, tilt = step_for(curvature), float(np.min(curvature)), np.log(noise_shape / slab_shape)
        # From where the noise explains all of z, to where the effect does.
        first, last = np.log(width) - np.log(df + square) + tilt, np.log((width + square) / df) + tilt
        # The posterior variance is greatest where the two variances are equal.
        first, last = (
            np.clip(0, first - variance_reach(df), first),
            np.clip(0, last, last + variance_reach(nu)),
        )
        x, spacing = nodes(first - _MARGIN * step, last + _MARGIN * step, step, (decay, decay))
        x = x.clip(first - FURTHEST_NODE, last + FURTHEST_NODE)
        log_q, kept = np.log(width / df) - x, expit(x)
        misfit = np.exp(log_q) + square / df * expit(-x)
        log_evidence = nu / 2 * log_q - 0.5 * np.logaddexp(0, x) - (nu / 2 + noise_shape) * np.log1p(misfit)
        given = StudentRows(
            rows.z * kept, rows.s * np.sqrt(kept * (1 + misfit) * df / (nu + df + 1)), nu + df + 1
        )
        log_weights = np.log(spacing) - betaln(nu / 2, noise_shape)
        return MixturePosterior(self, rows, [StudentPosterior(self, given, log_evidence)], [log_weights])

    def log_mixing(self, y: Array) -> Array:
        half = self.nu / 2
        return np.asarray((half * np.log(half) - gammaln(half)) - half * (y + np.exp(-y)))

    def peaks(self, z2: Array, s2: Array) -> tuple[Floats, Floats, Floats]:
        # From below and from above, EM steps close in on the outermost peaks.
        variance = np.stack([np.zeros_like(z2), z2 + s2]) + self.nu / (self.nu + 1)
        step = self.step(z2, s2)
        for _ in range(_MOST_EM_STEPS):
            kept = variance / (variance + s2)
            variance, before = (self.nu + kept * (z2 * kept + s2)) / (self.nu + 1), variance
            if np.all(np.abs(variance - before) <= _SETTLED * np.square(step) * variance):
                break
        return np.log(variance[0]), np.log(variance[1]), step

    def step(self, z2: Array, s2: Array) -> Floats:
        return step_for((self.nu + 1) / 2)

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
