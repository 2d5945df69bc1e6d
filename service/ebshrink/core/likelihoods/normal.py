"""Normal noise with known standard errors: z ~ N(μ, s²)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from ebshrink.core.arrays import LOG_ROOT_TWO_PI, Array, lazy
from ebshrink.core.likelihoods.base import Rows

if TYPE_CHECKING:
    from ebshrink.core.distributions.base import Component, Posterior


@dataclass(frozen=True, eq=False)
class NormalRows(Rows):
    """The evidence is the marginal density times s√(2π), so that it has no units."""

    def posterior(self, component: "Component") -> "Posterior":
        return component.posterior(self)

    @lazy
    def log_null(self) -> Array:
        return -0.5 * np.square(self.t)

    @property
    def p_value(self) -> Array:
        return np.multiply(2, ndtr(-self.size))

    def log_density(self, log_evidence: Array) -> Array:
        return log_evidence - self.log_s - LOG_ROOT_TWO_PI
