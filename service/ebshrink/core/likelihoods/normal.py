"""Normal noise with known standard errors: z ~ N(μ, s²)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ebshrink.core.likelihoods.quadrature import ContinuousRows
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, Floats


@dataclass(frozen=True, eq=False)
class NormalRows(ContinuousRows):
    """The evidence is the marginal density times s√(2π), so that it has no units."""

    nodes = 1

    def log_likelihood(self, effect: Floats) -> Array:
        return -0.5 * np.square(self.shifted(effect).t)

    def log_density(self, log_evidence: Array) -> Array:
        return log_evidence - self.log_s - LOG_ROOT_TWO_PI

    @property
    def p_value(self) -> Array:
        return np.asarray(2 * ndtr(-self.size))

    @property
    def score(self) -> Array:
        return self.t
