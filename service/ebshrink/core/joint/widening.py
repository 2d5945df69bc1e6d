"""Standard errors that were estimated, widened so that each cell keeps its t-test p-value, as mashr does."""

import numpy as np
from scipy.special import ndtri, stdtr

from ebshrink.core.arrays import Array, quietly

# The factor is level near 0, where its two parts would lose their digits.
_LEAST_T = 1e-4
_LEAST_TAIL = 1e-280


@quietly
def widened(z: Array, s: Array, df: Array) -> Array:
    """A cell without a df becomes missing. Other cells that are missing or exact keep their s."""
    t = np.maximum(np.abs(z) / s, _LEAST_T)
    tail = stdtr(df, -t)
    # Where the tail underflows, this bound of Wallace (1959) is within 1% of the normal deviate.
    deviate = np.where(tail > _LEAST_TAIL, -ndtri(tail), np.sqrt(df * np.log1p(t * t / df)))
    return np.where(np.isnan(df) & (s > 0), np.nan, s * np.fmax(t / deviate, 1.0))
