"""A quick test, resting on no family, of whether effects depend on their standard errors.

If they do not, a row with noise added up to a common level is distributed alike whatever its own s. The
density of such a row at the centre has an unbiased estimate, and so has its slope. Both are tested for a
trend in log s.
"""

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.gaussian import Normal

# A trend counts from this many of its standard errors, and from this correlation.
_CLEAR, _LEAST_CORRELATION = 4.0, 0.06
# Each test takes the rows up to one of these quantiles of s, as the noisiest would blur all the others.
_SHARES = (0.5, 0.92)
# Errors that differ by less than this share are one error.
_LEAST_SPREAD = 0.01
# Moderation may leave the log of an estimated s out by this many of its sds.
_MISJUDGED = 1.0


def depends_on_s(data: Dataset, mode: float) -> bool:
    sample = data.sample
    z, s = np.sort(sample.z), np.sort(sample.s)
    if s[-1] < s[0] * (1 + _LEAST_SPREAD):
        return False
    first, centre, third = (float(z[int(len(z) * level)]) for level in (0.25, 0.5, 0.75))
    points = sample.shifted(centre) if data.is_small else data.survey(mode).shifted(centre - mode)
    # The tests lie along the first axis.
    most = s[[int(len(s) * level) for level in _SHARES], None]
    weight = points.weight * (points.s <= most * (1 + _LEAST_SPREAD))
    density, slope, sensitivity = _at_centre(points.rows, most, third - first)
    columns = np.array([np.broadcast_to(points.rows.log_s, weight.shape), density, slope])
    columns -= (np.vecdot(columns, weight) / weight.sum(axis=1))[..., None]
    products, spreads = columns[0] * columns[1:], np.sqrt(np.vecdot(np.square(columns), weight))
    trend = np.abs(np.vecdot(products, weight))
    is_large = trend > _LEAST_CORRELATION * spreads[0] * spreads[1:]
    if isinstance(points.rows, StudentRows):
        misjudged = _MISJUDGED / np.sqrt(2 * points.rows.df)
        trend[0] -= np.vecdot(np.abs(columns[0]) * sensitivity * misjudged, weight)
    is_clear = trend > _CLEAR * np.sqrt(np.vecdot(np.square(products), weight))
    is_spread = spreads[0] > _LEAST_SPREAD * np.sqrt(weight.sum(axis=1))
    return bool((is_large & is_clear & is_spread).any())


def _at_centre(rows: Rows, most: Array, spread: float) -> tuple[Array, Array, Array]:
    """Each row's estimates of the density and its slope, with its noise made up to about `most`.

    Then how fast the density would fall with log s, were s misjudged.
    """
    width = np.hypot(most, spread / 2)
    # The variance of the normal noise that would blur as much as each row's own does.
    blurred = rows.at(0 * rows.s, rows.s).posterior(Normal(width)).log_evidence
    noise = np.exp(-2 * rows.log_density(blurred)) / (2 * np.pi) - width**2
    added = np.maximum(width**2 + most**2 - noise, width**2 / 4)
    density = np.exp(-0.5 * np.square(rows.z) / added) * width / np.sqrt(added)
    return density, density * rows.z * width / added, density * noise / (noise + added)
