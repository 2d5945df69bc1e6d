"""A quick test, resting on no family, of whether effects depend on their standard errors.

If they do not, a row with noise added up to a common level is distributed alike whatever its own s. The
density of such a row at the centre has an unbiased estimate, and so has its slope. Both are tested for a
trend in log s.
"""

import math

import numpy as np

from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.summary import Points

# A trend counts from this many of its standard errors, and from this correlation.
_CLEAR, _LEAST_CORRELATION = 4.0, 0.03
# Each test takes the rows up to one of these quantiles of s, as the noisiest would blur all the others.
_SHARES = (0.5, 0.92)
_LEAST_SPREAD = 0.01


def depends_on_s(data: Dataset, mode: float) -> bool:
    sample = data.sample
    if sample.rows.log_s.std() < _LEAST_SPREAD:
        return False
    places = (len(sample) * np.array([0.25, 0.5, 0.75, *_SHARES])).astype(np.intp)
    first, centre, third = np.sort(sample.z)[places[:3]]
    points = sample.shifted(centre) if data.is_small else data.survey(mode).shifted(centre - mode)
    return any(_has_trend(points, most, third - first) for most in np.sort(sample.s)[places[3:]])


def _has_trend(points: Points, most: float, spread: float) -> bool:
    chosen = np.flatnonzero(points.s <= most)
    rows, weight, width = points.rows[chosen], points.weight[chosen], math.hypot(most, spread / 2)
    # The variance of the normal noise that would blur as much as each row's own does.
    blurred = rows.at(np.zeros(len(rows)), rows.s).posterior(Normal(width)).log_evidence
    noise = np.exp(-2 * rows.log_density(blurred)) / (2 * np.pi) - width**2
    added = np.maximum(width**2 + most**2 - noise, width**2 / 4)
    density = np.exp(-0.5 * np.square(rows.z) / added) * width / np.sqrt(added)
    columns = np.array([rows.log_s, density, density * rows.z * width / added])
    columns -= (columns @ weight)[:, None] / weight.sum()
    products, (spread_of_s, *spreads) = columns[0] * columns[1:], np.sqrt(np.square(columns) @ weight)
    trend = np.abs(products @ weight)
    is_large = trend > _LEAST_CORRELATION * spread_of_s * np.array(spreads)
    return bool((is_large & (trend > _CLEAR * np.sqrt(np.square(products) @ weight))).any())
