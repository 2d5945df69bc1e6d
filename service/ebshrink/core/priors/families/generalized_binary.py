"""Effects that are either null or close to one positive value (Liu et al. 2025, Nature Genetics 57)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr, ndtr, ndtri

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics import half_line
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, Floats
from ebshrink.core.priors.components.positive import PositivePosterior
from ebshrink.core.priors.families.family import Parameter
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabFamily, SlabForm


@dataclass(frozen=True, eq=False)
class TruncatedNormal(Component):
    """N(centre, (ratio · centre)²), given that it is positive."""

    centre: Floats
    ratio: Floats
    conjugate_to = (NormalRows,)
    symmetric = False

    @property
    def sd(self) -> Floats:
        return self.ratio * self.centre

    @property
    def landmarks(self) -> tuple[Floats, ...]:
        return 0.0, self.centre, self.centre + self.sd

    def posterior(self, rows: Rows) -> Posterior:
        return TruncatedNormalPosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        log_height = -np.log(self.sd) - LOG_ROOT_TWO_PI - log_ndtr(1 / self.ratio)
        return np.where(x < 0, -np.inf, log_height - 0.5 * np.square((x - self.centre) / self.sd))

    def cdf(self, x: Array) -> Array:
        below = ndtr((x - self.centre) / self.sd) - ndtr(-1 / self.ratio)
        return np.asarray(np.clip(below / ndtr(1 / self.ratio), 0, 1))

    def moments(self) -> Moments:
        start = -1 / self.ratio
        mean = half_line.moments(half_line.half_line(np.atleast_1d(start)))[0].reshape(np.shape(start))
        # About the centre, each raw moment follows from the one two before it.
        second = 1 + start * mean
        third, fourth = (2 + start**2) * mean, 3 * second + start**3 * mean
        return (
            self.centre + self.sd * mean,
            self.sd**2 * (second - mean**2),
            self.sd**3 * (third - 3 * mean * second + 2 * mean**3),
            self.sd**4 * (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4),
        )

    def sample(self, rng: Generator, count: int) -> Array:
        return np.asarray(self.centre - self.sd * ndtri((1 - rng.random(count)) * ndtr(1 / self.ratio)))


class TruncatedNormalPosterior(PositivePosterior):
    def __init__(self, component: TruncatedNormal, rows: Rows) -> None:
        total = 1 + np.square(component.sd / rows.s)
        sd = component.sd / np.sqrt(total)
        centre = component.centre / total + rows.z * np.square(sd / rows.s)
        super().__init__(component, rows, -centre / sd, sd)
        kept = log_ndtr(1 / component.ratio) + LOG_ROOT_TWO_PI
        log_height = np.log(self.line.mass) - 0.5 * np.log(total) - kept
        gap = np.square((rows.z - component.centre) / rows.s) / total
        self.log_evidence = log_height - 0.5 * (gap + np.square(np.maximum(self.line.start, 0.0)))
        self.log_ratio = log_height + self.line.log_lift - 0.5 / np.square(component.ratio)


_DESCRIPTION = "A point mass plus a narrow normal about a positive centre, cut off at the mode."
FAMILY = SlabFamily(
    "generalized_binary",
    _DESCRIPTION,
    Slab(
        "truncated_normal",
        _DESCRIPTION,
        SlabForm(TruncatedNormal, symmetric=False, reach=lambda ratio: ratio, sharpness=lambda ratio: ratio),
        Parameter("centre", "Where the non-null effects gather, measured from the mode.", "scale"),
        Parameter(
            "ratio", "The non-null effects' standard deviation over their centre.", "shape", 0.01, 10, 0.1
        ),
        peaks_at_mode=False,
    ),
    has_null=True,
)
