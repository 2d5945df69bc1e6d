"""A few estimates that dwarf the others, and so stretch a slab whose tails are light."""

import numpy as np

from ebshrink.core.data.tables import Tables
from ebshrink.core.numerics.arrays import Indices

# An outlier lies at least so many standard errors out, and a clear effect so many.
_FAR_SCORE, _CLEAR_SCORE = 100, 4.5


def with_outliers(tables: Tables) -> Indices:
    """The tables whose clear effects have a root mean square far above their geometric mean.

    Under a normal or Laplace slab it is two or three times that.
    """
    size = np.abs(tables.score)
    if size.max() <= _FAR_SCORE:
        return np.empty(0, np.intp)
    clear, effects = tables.weight * (size > _CLEAR_SCORE), np.abs(tables.z) + 1e-300
    count = tables.sum(clear)
    geometric_mean = np.exp(tables.sum(clear * np.log(effects)) / count)
    ratio = np.sqrt(tables.sum(clear * np.square(effects)) / count) / geometric_mean
    return np.flatnonzero((-tables.least(-size) > _FAR_SCORE) & (count > 2.5) & (ratio > 4.5 + 100 / count))
