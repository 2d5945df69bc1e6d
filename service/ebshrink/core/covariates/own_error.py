"""A quick test, resting on no family, of whether effects depend on their standard errors.

If they do not, a row with noise added up to a common level is distributed alike whatever its own s. The
density of such a row at the centre has an unbiased estimate, and so has its slope. Both are tested for a
trend in log s.

A row z ~ N(μ, s²), blurred by a further variance a = v − s², is N(μ, v) whatever its s. So its density at the
centre is estimated by φ(z / √a) / √a, and the slope there by z / a times that.
"""

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.dataset import Dataset

# Errors that differ by less than this share are one error.
_LEAST_SPREAD = 0.01


def depends_on_s(data: Dataset, mode: float) -> bool:
    sample = data.sample
    z, s = np.sort(sample.z), np.sort(sample.s)
    if s[-1] < s[0] * (1 + _LEAST_SPREAD):
        return False
    first, centre, third = (float(z[int(len(z) * level)]) for level in (0.25, 0.5, 0.75))
    points = sample.shifted(centre) if data.is_small else data.survey(mode).shifted(centre - mode)
    # The tests lie along the first axis, and the rows along the last.
    rows, most = points.rows, s[[int(len(s) * level) for level in tuning.TREND_QUANTILES], None]
    weight = points.weight * (rows.s <= most * (1 + _LEAST_SPREAD))
    count = weight.sum(axis=1)
    # All is in units of a kernel's width, and v = 1 + most².
    width = np.hypot(most, (third - first) / 2)
    noise, place = np.square(rows.s / width), rows.z / width
    inverse = 1 / np.maximum(1 + np.square(most / width) - noise, 0.25)
    columns = np.empty((3, *weight.shape))
    columns[0] = rows.log_s
    columns[1] = density = np.exp(-0.5 * place * place * inverse) * np.sqrt(inverse)
    columns[2] = density * place * inverse
    columns -= (np.vecdot(columns, weight) / count)[..., None]
    squares = np.square(columns)
    spreads = np.sqrt(np.vecdot(squares, weight))
    trend = np.abs(np.vecdot(columns[1:], columns[0] * weight))
    is_large = trend > tuning.LEAST_TREND_CORRELATION * spreads[0] * spreads[1:]
    if not is_large.any():
        return False
    is_clear = trend > tuning.CLEAR_TREND * np.sqrt(np.vecdot(squares[1:], squares[0] * weight))
    is_spread = spreads[0] > _LEAST_SPREAD * np.sqrt(count)
    return bool((is_large & is_clear & is_spread).any())
