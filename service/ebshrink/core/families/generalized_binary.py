"""Effects that are either null or close to one positive value."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr, ndtr, ndtri

from ebshrink.core.arrays import LOG_ROOT_TWO_PI, Array, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.half_line import HalfLine, PositivePosterior
from ebshrink.core.families.family import Parameter
from ebshrink.core.families.spike_and_slab import Slab, SlabFamily
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class TruncatedNormal(Component):
    """N(centre, (ratio · centre)²), given that it is positive."""

    centre: Values
    ratio: Values

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def sd(self) -> Values:
        return self.ratio * self.centre

    def posterior(self, rows: Rows) -> Posterior:
        return TruncatedNormalPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        log_height = -np.log(self.sd) - LOG_ROOT_TWO_PI - log_ndtr(1 / self.ratio)
        return np.where(x < 0, -np.inf, log_height - 0.5 * np.square((x - self.centre) / self.sd))

    def cdf(self, x: Array) -> Values:
        below = ndtr((x - self.centre) / self.sd) - ndtr(-1 / self.ratio)
        return np.clip(below / ndtr(1 / self.ratio), 0, 1)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        start = -1 / self.ratio
        mean = HalfLine(np.atleast_1d(start)).excess.reshape(np.shape(start))
        # About the centre, each raw moment follows from the one two before it.
        second = 1 + start * mean
        third, fourth = (2 + start**2) * mean, 3 * second + start**3 * mean
        return (
            self.centre + self.sd * mean,
            self.sd**2 * (second - mean**2),
            self.sd**3 * (third - 3 * mean * second + 2 * mean**3),
            self.sd**4 * (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4),
        )

    def sample(self, rng: Generator, count: int) -> Values:
        return self.centre - self.sd * ndtri((1 - rng.random(count)) * ndtr(1 / self.ratio))


class TruncatedNormalPosterior(PositivePosterior):
    component: TruncatedNormal

    def __init__(self, component: TruncatedNormal, rows: Rows) -> None:
        self.total = 1 + np.square(component.sd / rows.s)
        sd = component.sd / np.sqrt(self.total)
        centre = component.centre / self.total + rows.z * np.square(sd / rows.s)
        super().__init__(component, rows, -centre / sd, sd)
        kept = log_ndtr(1 / component.ratio) + LOG_ROOT_TWO_PI
        self._log_height = np.log(self.line.mass) - 0.5 * np.log(self.total) - kept

    @lazy
    def log_evidence(self) -> Values:
        gap = np.square((self.rows.z - self.component.centre) / self.rows.s) / self.total
        return self._log_height - 0.5 * (gap + np.square(np.maximum(self.line.start, 0.0)))

    @lazy
    def log_ratio(self) -> Values:
        return self._log_height + self.line.log_lift - 0.5 / np.square(self.component.ratio)


_DESCRIPTION = "A point mass plus a narrow normal about a positive centre, cut off at the mode."
FAMILY = SlabFamily(
    "generalized_binary",
    _DESCRIPTION,
    Slab(
        "truncated_normal",
        _DESCRIPTION,
        SlabForm(TruncatedNormal, symmetric=False, spread=lambda ratio: ratio, sharpness=lambda ratio: ratio),
        Parameter("centre", "Where the non-null effects gather, measured from the mode.", "scale"),
        Parameter(
            "ratio", "The non-null effects' standard deviation over their centre.", "shape", 0.01, 10, 0.1
        ),
        peaks_at_mode=False,
    ),
    has_null=True,
)
