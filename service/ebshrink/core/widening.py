"""Standard errors that were estimated, widened so that each row keeps its t-test p-value."""

import numpy as np
from scipy.special import betaln, ndtri_exp, stdtr

from ebshrink.core.arrays import Array, Values
from ebshrink.core.parallel import map_blocks


def widened(z: Array, s: Array, df: Array, mode: Values) -> Values:
    """A row without a df gets NaN. Other rows that are missing or exact keep their s."""
    size = np.abs(z - mode) / s

    def factors(block: slice) -> Values:
        # The ratio is level near 0, where its two parts would lose their digits.
        t, freedom = np.maximum(size[block], 1e-4), df[block]
        log_tail = np.log(stdtr(freedom, -t))
        far = log_tail < -650
        log_tail[far] = _log_far_tail(t[far], freedom[far])
        factor = np.maximum(-t / ndtri_exp(log_tail), 1.0)
        return np.where(
            np.isnan(freedom) & (s[block] > 0), np.nan, np.where(np.isfinite(factor), factor, 1.0)
        )

    return s * np.concatenate(map_blocks(factors, len(z), 4))


def _log_far_tail(t: Array, df: Array) -> Values:
    """The leading terms of the tail's series in 1/t², for where the tail itself underflows."""
    series = 1 - df / (df + 2) / t**2 * (1 - 3 * df / (df + 4) / t**2)
    log_density = -(df + 1) / 2 * np.log1p(t * t / df) - 0.5 * np.log(df) - betaln(df / 2, 0.5)
    return log_density + np.log((1 / t + t / df) * series)
