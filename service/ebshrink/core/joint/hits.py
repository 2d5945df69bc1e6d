"""Whether a table holds only its top hits."""

import numpy as np
from scipy.special import ndtr, ndtri

from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.edge import may_have_edge, plain_selection
from ebshrink.core.joint.cells import strength_of
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array

# A larger |z/s| has a p-value that underflows.
_LARGEST_SIZE = 37.0
_MOST_ROWS = 20_000


def is_list_of_hits(z: Array, s: Array) -> bool:
    """Each row's least p-value, with Šidák's correction, is tested for an edge as for one condition."""
    step = len(z) // _MOST_ROWS + 1
    squares = strength_of(z[::step], s[::step])
    if not (squares >= 0).any():
        return False
    largest = np.minimum(np.sqrt(squares[squares >= 0]), _LARGEST_SIZE)
    # The |z| whose two-sided p-value is 1 − (1 − p)^conditions.
    sizes = -ndtri(-np.expm1(z.shape[1] * np.log1p(-2 * ndtr(-largest))) / 2)
    # Sizes have no sign, so they are given both.
    sample = ArrayDataset(NormalRows(sizes * np.resize([1, -1], len(sizes)), np.ones(len(sizes)))).sample
    return bool(may_have_edge(Tables([sample]))[0] and plain_selection(sample.rows))
