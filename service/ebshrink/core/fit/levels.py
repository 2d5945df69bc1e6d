"""Where the rows lie about 0."""

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.dataset import Dataset


def leans(data: Dataset) -> bool:
    """Whether the rows are clearly not symmetric about 0."""
    points = data.survey(0.0)
    votes = points.rows.t.clip(-tuning.CLEAR_SIZE, tuning.CLEAR_SIZE)
    return bool(abs(points.weight @ votes) > tuning.CLEAR_SIZE * np.sqrt(points.weight @ np.square(votes)))


def are_levels(data: Dataset) -> bool:
    """Whether 0 lies plainly outside the rows. Lopsided effects fail this, as some are near 0 or past it."""
    positive = np.count_nonzero(data.sample.z > 0) / len(data.sample)
    if min(positive, 1 - positive) > tuning.BALANCED_SHARE:
        return False
    points = data.survey(0.0)
    z = points.z if positive > 0.5 else -points.z
    first, median, third = points.quantiles([0.25, 0.5, 0.75], of=z)
    # A row with a large error lands anywhere, whatever its level.
    informative = points.weight * (2 * points.s <= median)
    if informative.sum() < max(tuning.LEAST_LEVEL_ROWS, data.count / 2):
        return False
    allowed = tuning.LEVEL_STRAY_SHARE * informative.sum()
    is_apart = first > third - first and informative @ (z <= 0) <= allowed
    return bool(is_apart or informative @ (z < tuning.CLEAR_SIZE * points.s) <= allowed)
