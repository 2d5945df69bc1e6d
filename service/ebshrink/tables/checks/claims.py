"""Whether the estimates and errors, as they are read, claim far more than the table's own p-values do."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtr

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.checks.derived import is_adjusted
from ebshrink.tables.checks.readings import HONEST, Reading
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.checks.witnesses import SMALLEST_P, Witness, rank_correlation
from ebshrink.tables.columns import P_VALUES, ColumnRoles
from ebshrink.tables.errors import refusal

# A row is claimed if z/s is worth this normal deviate.
_CLAIMED, _FEWEST_CLAIMED = 3.0, 3
# The typical claimed row's own p-value is worth at least the first share of that. Under the second, no honest
# difference between two tests explains it.
_WEAKER, _FAR_WEAKER = 0.6, 0.5
# Rank correlations: of a test that is of these rows, at least, and of one that is a function of z/s.
_RELATED, _IN_STEP = 0.3, 0.995


def check_claims(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """Refuses the table, or warns if the p-values may be adjusted or of another hypothesis."""
    if columns.spread.kind in (*P_VALUES, "sd") or (columns.df and columns.df.t_and_p):
        return columns
    reading, df = Reading(sample, columns), columns.df
    freedom = np.inf if df is None else df.typical if df.column is None else sample[df.column]
    implied = -ndtri(np.maximum(stdtr(freedom, -reading.size[0]), SMALLEST_P))
    # A bare p may be a proportion.
    sure = [] if sample.has_rivals else [each for each in sample.named if sample.plain[each.column] != "p"]
    tests = [each for each in sample.p_values if each in sure or _is_related(reading, each)]
    shares = [_share(implied, each) for each in tests]
    if not tests or (share := max(shares)) >= _WEAKER:
        return columns
    test = tests[shares.index(share)]
    z, name = quoted(sample.names[columns.z]), quoted(sample.names[test.column])
    what = (
        f"where {z} is over three of its errors from 0, {name} typically allows it only {share:.0%} of them"
    )
    if share > _FAR_WEAKER or _may_be_honest(reading, test) or not _is_related(reading, test):
        message = (
            f"The p-values may be adjusted, or test something else, or the errors are too small: {what}."
        )
        return replace(columns, notices=(*columns.notices, Notice("weaker_p_values", message)))
    raise refusal(
        f"the errors are far too small for the p-values: {what}",
        remedy("derive the errors from those", p=None),
        remedy("give their degrees of freedom", df=None),
    )


def _is_related(reading: Reading, test: Witness) -> bool:
    """A test of another name must clearly follow z/s, as a frequency may follow z alone."""
    sample = reading.sample
    if test not in sample.named or sample.has_rivals:
        return rank_correlation(reading.size[0], test.size[0]) > 2 * _RELATED
    sizes = (reading.size[0], np.abs(sample[reading.columns.z]))
    return any(rank_correlation(each, test.size[0]) > _RELATED for each in sizes)


def _share(implied: Array, test: Witness) -> float:
    """The median, over the claimed rows, of the most that the test allows over what z/s implies."""
    is_claimed = (implied > _CLAIMED) & ~np.isnan(test.values)
    return (
        float(np.median((test.size[1] / implied)[is_claimed])) if is_claimed.sum() >= _FEWEST_CLAIMED else 1.0
    )


def _may_be_honest(reading: Reading, test: Witness) -> bool:
    sample, below_one = reading.sample, np.where(test.values < 1, test.size[0], np.nan)
    is_other_test = any(each.kind == "squared" for each in sample.named) or "shrunk" in sample.may_be
    ratios = (reading.size[0] / below_one)[below_one > 1]
    is_one_factor = len(ratios) > _FEWEST_CLAIMED and np.nanstd(np.log(ratios)) < HONEST / 3
    is_in_step = rank_correlation(reading.size[0], below_one) > _IN_STEP and not is_one_factor
    return bool(is_other_test or is_in_step or is_adjusted(sample, test))
