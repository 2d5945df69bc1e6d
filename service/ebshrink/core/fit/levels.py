"""Where the rows lie about 0."""

import numpy as np

from ebshrink.core.data.dataset import Dataset

# Levels need this many rows that could have shown a 0, and at most this share of them may reach it.
_LEAST_LEVEL_ROWS, _STRAY_SHARE = 5, 0.025
# With this share of the rows on each side of 0, no closer look is needed.
_BALANCED_SHARE = 0.3
# A row this many standard errors from 0 is clear of it.
_CLEAR = 3.0


def leans(data: Dataset) -> bool:
    """Whether the rows are clearly not symmetric about 0."""
    points = data.survey(0.0)
    votes = points.rows.t.clip(-_CLEAR, _CLEAR)
    return bool(abs(points.weight @ votes) > _CLEAR * np.sqrt(points.weight @ np.square(votes)))


def are_levels(data: Dataset) -> bool:
    """Whether 0 lies plainly outside the rows. Lopsided effects fail this, as some are near 0 or past it."""
    positive = np.count_nonzero(data.sample.z > 0) / len(data.sample)
    if min(positive, 1 - positive) > _BALANCED_SHARE:
        return False
    points = data.survey(0.0)
    z = points.z if positive > 0.5 else -points.z
    first, median, third = points.quantiles([0.25, 0.5, 0.75], of=z)
    # A row with a large error lands anywhere, whatever its level.
    informative = points.weight * (2 * points.s <= median)
    if informative.sum() < max(_LEAST_LEVEL_ROWS, data.count / 2):
        return False
    allowed = _STRAY_SHARE * informative.sum()
    is_apart = first > third - first and informative @ (z <= 0) <= allowed
    return bool(is_apart or informative @ (z < _CLEAR * points.s) <= allowed)
