"""Checking a test that standard errors are to be derived from: it must test each estimate against 0."""

from dataclasses import replace

import numpy as np

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables import vocabulary
from ebshrink.tables.checks.agreement import reinterpreted
from ebshrink.tables.checks.disagreement import RELATED, ROWS_TO_REFUSE
from ebshrink.tables.checks.freedom import misfit_of_one_df
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.checks.witnesses import Witness, could_be_ratios, gaps, rank_correlation
from ebshrink.tables.columns import P_VALUES, TESTS, ColumnRoles
from ebshrink.tables.errors import refusal
from ebshrink.tables.rounding import bounds

# A median gap that is no more than the error of fitting a df.
_NOTHING = 0.002
# With this share of statistics that are 0 against their p-values, a threshold was tested.
_ZEROED = 0.05
# treat's p-value adds a far tail to a near one, so that these factors bring it close to two near ones.
_TAIL_FACTORS = (1.2, 1.5, 2)
# A run has this many times the ties that chance gives, above the p-value where floors cause ties too.
_RUN, _ABOVE_FLOORS = 5, 0.05
_SHARE_IN_RUNS = 0.2
# The median gap between a p-value and its statistic, past which they are of different tests.
_DIFFERENT = 0.15
# Rows with a statistic above the first may lack their estimate in this share.
_STRONG, _LACKING = 4, 0.25


def check_test(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    spread = columns.spread
    test = sample.witness(spread.kind, spread.columns[0]) if spread.kind in TESTS else None
    if test is None:
        return columns
    if test.kind in P_VALUES and is_adjusted(sample, test):
        raw = [each for each in sample.named if each.kind in P_VALUES]
        unadjusted = sample.source.typed(raw[0].column) if raw else None
        raise refusal(
            f"{quoted(sample.names[test.column])} holds p-values that were adjusted for multiple testing, "
            "which make every error far too large",
            remedy("use the unadjusted p-values", p=unadjusted),
        )
    _refuse_other_tests(sample, test)
    _refuse_other_estimates(sample, test)
    z = sample[columns.z]
    is_fold_change = sample.plain[columns.z] in vocabulary.FOLD_CHANGES and could_be_ratios(z)
    if not columns.log and (is_fold_change or test.tests_against_one(z)):
        return reinterpreted(sample, columns, replace(columns, log=True), test.column)
    return columns


def is_adjusted(sample: SampledRows, test: Witness) -> bool:
    """For multiple testing. An adjusted odds ratio and its adjusted p-value allow for covariates instead."""
    name, estimate = sample.plain[test.column], sample.plain[sample.own[0]]
    has_covariates = vocabulary.COVARIATE.search(name) or vocabulary.ADJUSTED.search(estimate)
    if vocabulary.MULTIPLE_TESTING.search(name) or (vocabulary.ADJUSTED.search(name) and not has_covariates):
        return True
    is_raw = any(name in each.errors for each in sample.producers)
    return test.kind == "p" and not is_raw and _has_plateaus(test.values, sample[sample.own[0]])


def _has_plateaus(p: Array, z: Array) -> bool:
    """Bonferroni's method sends most rows to 1, and Benjamini and Hochberg's gives runs of rows one value."""
    rows = ~np.isnan(p + z) & (z != 0)
    p = np.unique(np.array([p[rows], z[rows]]), axis=1)[0]
    if len(p) < 2 * ROWS_TO_REFUSE:
        return False
    if (p == 1).any():  # as the p-values of exact tests may be, which repeat too
        return bool((p == 1).mean() > 0.5)
    values, counts = np.unique(p, return_counts=True)
    # Rounding and permutations put p-values on a lattice, where some ties are expected.
    step = np.maximum(np.diff(values).min(initial=1), np.ptp(bounds(values), axis=0))
    is_plateau = (counts > 2 + _RUN * len(p) * step) & (values > _ABOVE_FLOORS)
    return bool(counts[is_plateau].sum() > _SHARE_IN_RUNS * len(p))


def _refuse_other_tests(sample: SampledRows, test: Witness) -> None:
    tests = [test, *([] if sample.has_rivals else sample.named)]
    t = next((each for each in tests if each.kind == "t"), None)
    p = next((each for each in tests if each.kind == "p"), None)
    name = quoted(sample.names[(p or test).column])
    if t and p and _tests_a_threshold(sample, t, p):
        raise refusal(vocabulary.THRESHOLDED)
    if t is None or test is not p:
        return
    found = np.abs(gaps(t.size, test.size_with_any_df))
    is_related = (~np.isnan(found)).sum() >= ROWS_TO_REFUSE and rank_correlation(
        t.size[0], test.size[0]
    ) > RELATED
    if is_related and np.nanmedian(found) > _DIFFERENT:
        raise refusal(
            f"the p-values in {name} are not the two-sided ones of {quoted(sample.names[t.column])}: they "
            "were adjusted, or test something else",
            remedy("derive the errors from the statistics", t=sample.source.typed(t.column)),
        )


def _refuse_other_estimates(sample: SampledRows, test: Witness) -> None:
    """On scaled data, scanpy's fold changes are missing where its scores are strongest."""
    z, is_strong = sample[sample.own[0]], test.size[0] > _STRONG
    if test.kind == "t" and is_strong.sum() >= ROWS_TO_REFUSE and np.isnan(z[is_strong]).mean() > _LACKING:
        estimates, name = (quoted(sample.names[column]) for column in (sample.own[0], test.column))
        raise refusal(
            f"{estimates} is missing in many of the rows where {name} is strongest, as when scanpy is run on "
            "scaled data. Work the estimates out again",
            remedy("shrink the statistics instead", z=None, s="1"),
        )


def _tests_a_threshold(sample: SampledRows, t: Witness, p: Witness) -> bool:
    """treat sets the statistic to 0 inside its threshold, and outside it the p-value is nearly one tail."""
    if ((t.values == 0) & (t.size[1] < p.size[0])).mean() > _ZEROED:
        return True
    if "thresholded" not in sample.may_be or not (misfit := misfit_of_one_df(t.size, p.p)) > _NOTHING:
        return False
    return any(2 * misfit_of_one_df(t.size, factor * p.p) + _NOTHING < misfit for factor in _TAIL_FACTORS)
