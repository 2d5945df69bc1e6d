"""Tables of ratios: their threshold, their new columns, and ratios that are not named so."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ebshrink.core.numerics.arrays import Array, Column
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import AS_GIVEN, AS_RATIOS, advised
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.checks.readings import Reading
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.columns import TESTS, ColumnRoles
from ebshrink.tables.errors import TableError, curable
from ebshrink.tables.vocabulary import NO_RATIOS

_ON_BOTH_SCALES = {"mean": "ratio", "lower": "ratio_lower", "upper": "ratio_upper"}
# Ratios have their median within this factor of 1, and this share of them within two errors of it.
_NEAR_ONE, _SOME = 1.25, 0.1
_FEWEST_ROWS = 5


def with_ratios(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    options = sample.options
    ratio, threshold = options.ratio_threshold, options.threshold
    if ratio is not None:
        if not columns.log:
            name = quoted(sample.names[columns.z])
            raise TableError(
                f"is for ratios, but {name} is not read so",
                "ratio_threshold",
                remedies=[AS_RATIOS, remedy("compare the estimates as they are", threshold=None)],
            )
        if threshold is not None or not 0 < ratio < math.inf:
            raise TableError("must be above 0, and takes the place of `threshold`", "ratio_threshold")
        threshold = math.log(ratio)
        columns = replace(columns, implied={**columns.implied, "threshold": threshold})
    if columns.log and threshold is not None:
        words = f"{threshold:.4g} on the log scale, which is a ratio of {np.exp(threshold):.4g}"
        columns = replace(columns, said={**columns.said, "threshold": words})
        if ratio is None and threshold:
            message = f"The threshold is {words}."
            columns = replace(columns, notices=(*columns.notices, advised("log_threshold", message)))
    is_open = not (
        options.as_given
        or options.mode is not None
        or options.reference is not None
        or "{" in str(options.prior)
        or "prior" in columns.implied
    )
    if columns.log or not (is_open and _lie_around_one(sample, columns)):
        return columns
    what = f"The estimates in {quoted(sample.names[columns.z])} look like ratios around 1"
    if options.is_joint:
        raise curable(what, AS_RATIOS, AS_GIVEN)
    message = f"{what}, so signs and discoveries are measured from 1, and not from 0."
    notices = (*columns.notices, advised("reinterpreted", message))
    return replace(columns, implied={**columns.implied, "prior": {"reference": 1.0}}, notices=notices)


def _lie_around_one(sample: SampledRows, columns: ColumnRoles) -> bool:
    """Many rows may be 1 and hardly any could be 0, and the table does not test them against 0."""
    z = sample[columns.z][~np.isnan(sample[columns.z])]
    if columns.spread.kind in (*TESTS, "sd") or len(z) < _FEWEST_ROWS or z.min() <= 0:
        return False
    if NO_RATIOS.search(sample.plain[columns.z]) or not 1 / _NEAR_ONE < np.median(z) < _NEAR_ONE:
        return False
    reading = Reading(sample, columns)
    from_zero, from_one = reading.size[0], replace(reading, null=1).size[1]
    from_zero, from_one = from_zero[~np.isnan(from_zero)], from_one[~np.isnan(from_one)]
    is_tested = any(reading.agrees(each, any_df=True) for each in sample.named)
    return bool(np.mean(from_one < 2) >= _SOME and np.mean(from_zero < 2) < 2 * _SOME and not is_tested)


def ratio_columns(posterior: Mapping[str, Column]) -> dict[str, Array]:
    """Also for a condition's or a contrast's, as `mean_liver` is."""
    found = (re.fullmatch(f"({'|'.join(_ON_BOTH_SCALES)})(_.*)?", name, re.DOTALL) for name in posterior)
    with np.errstate(over="ignore"):
        return {
            _ON_BOTH_SCALES[it[1]] + (it[2] or ""): np.exp(posterior[it[0]], dtype=float)
            for it in found
            if it
        }
