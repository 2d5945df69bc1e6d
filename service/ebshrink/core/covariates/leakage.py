"""Finds covariates that were worked out from the estimates themselves, as a p-value is.

Rows that are neighbours along a sound covariate still differ by their noise. Along such a one they do not.
"""

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array


def is_leaking(column: Array, rows: Rows) -> bool:
    if isinstance(rows, CountRows):
        return _repeats_counts(column, rows)
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    # Tied rows may be in the table's own order, which is often that of the p-values.
    pairs = np.array([order[:-1], order[1:]])[:, column[order[:-1]] < column[order[1:]]]
    size, score = np.abs(rows.z), np.abs(rows.t)
    for values, noise in ((score, np.ones(len(rows))), (size, rows.s)):
        # Estimates that are equal, as many zeros may be, have no noise to show.
        one, other = pairs[:, values[pairs[0]] != values[pairs[1]]]
        if len(one) >= tuning.LEAST_LEAK_PAIRS:
            near, far = (
                np.quantile(
                    np.abs(values[one] - values[each]) / np.maximum(noise[one], noise[each]),
                    tuning.LEAK_QUANTILE,
                )
                for each in (other, np.roll(other, len(other) // 3))
            )
            if near < tuning.LEAK_SHARE * min(far, 1.0):
                return True
    return False


def _repeats_counts(column: Array, rows: CountRows) -> bool:
    """Counts have too few values for neighbours to tell. So a column must not just rise or fall with them."""
    is_known = ~np.isnan(column) & (rows.exposure > 0)
    column, rows = column[is_known], rows[np.flatnonzero(is_known)]
    failures = [rows.exposure - rows.events] if rows.greatest == 1 else []
    for values in (rows.events, *failures, rows.z) if len(rows) >= tuning.LEAST_LEAK_COUNTS else ():
        # Rates that are equal but for rounding tie.
        values = values.astype(np.float32)
        for side in 1, -1:
            order = np.lexsort((side * column, values))
            steps, is_tie = np.diff(side * column[order]), np.diff(values[order]) == 0
            if (
                (steps >= 0).all()
                and steps[~is_tie].any()
                and np.allclose(steps[is_tie], 0, atol=1e-6 * np.ptp(column))
            ):
                return True
    return is_leaking(column, NormalRows(np.sqrt(rows.z), rows.s / 2))
