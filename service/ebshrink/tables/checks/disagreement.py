"""Refusing estimates and stated errors that the table's own tests contradict."""

from dataclasses import replace

import numpy as np

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.checks.readings import EXACT, HONEST, MOST, Reading
from ebshrink.tables.checks.witnesses import Witness, gaps, rank_correlation
from ebshrink.tables.columns import INTERVALS
from ebshrink.tables.errors import refusal
from ebshrink.tables.numbers import in_percent
from ebshrink.tables.producers import UNSHRINK

ROWS_TO_REFUSE = 8
# Two columns tell of the same rows' effects from this rank correlation.
RELATED = 0.7
# Below this statistic, rounding hides any difference.
_TOO_WEAK = 0.2
# Factors are one if their outer deciles are this close. A correction for inflation stays under the second.
_ONE_FACTOR, _OTHER_UNITS = 1.15, 1.5
# A gap that the shrinking of strong effects reaches, and the rank correlation of gaps that fade with size.
_SLIGHT, _FADING = 0.03, 0.3
# Shrinkage leaves at most these shares of rows stronger: of those it weakens, and much stronger of all.
_STRONGER, _MUCH_STRONGER = 0.1, 0.02
# A typical shrunken row keeps less than the first share of what the strongest keep, or else the second.
_WEAKENED, _GONE = 0.72, 0.4
_DECILES = (0.1, 0.5, 0.9)

_FROM_TESTS = (
    remedy("derive the errors from t statistics", t=None),
    remedy("derive them from p-values", p=None),
)


def refuse_disagreement(reading: Reading, *, is_confirmed: bool) -> None:
    """Tests may be weaker than z/s for many good reasons, but only shrinkage leaves all of them stronger."""
    sample = reading.sample
    if not is_confirmed:
        _refuse_unconfirmed(reading)
    # Beside a squared statistic, a p-value may test many effects at once.
    if sample.has_rivals or any(each.kind == "squared" for each in sample.named):
        return
    if not is_confirmed or "shrunk" in sample.may_be:
        for witness in sample.named:
            _refuse_against(reading, witness)


def _names(reading: Reading) -> tuple[str, str]:
    z, *spread = (quoted(reading.sample.names[column]) for column in reading.sample.own)
    return z, spread[0] if len(spread) == 1 else f"the error that {' and '.join(spread)} give"


def _refuse_unconfirmed(reading: Reading) -> None:
    """Signs of a fault that a test which agrees would overrule."""
    sample, (z, s) = reading.sample, _names(reading)
    is_mixed = len({in_percent(sample.cells(column)) for column in sample.own}) > 1
    if is_mixed and reading.columns.spread.kind != "ci":  # which must hold its estimate anyway
        raise refusal(f"only one of {z} and {s} has percent signs, so their units may differ")
    for witness in () if reading.columns.log or sample.has_rivals else sample.named:
        if witness.tests_against_one(sample[reading.columns.z]):
            raise refusal(
                f"{quoted(sample.names[witness.column])} shows that {z} holds ratios, but {s} is the error "
                "neither of them nor of their natural logarithm",
                *_FROM_TESTS,
            )


def _refuse_against(reading: Reading, witness: Witness) -> None:
    found = gaps(reading.size, witness.size)
    rows = ~np.isnan(found) & (witness.size[0] > _TOO_WEAK) & np.isfinite(witness.size[1])
    found, implied, stated = found[rows], reading.size[:, rows].mean(0), witness.size[:, rows].mean(0)
    if len(found) < ROWS_TO_REFUSE:
        return
    # A one-sided p-value agrees once it is doubled.
    if witness.kind == "p" and reading.agrees(replace(witness, values=2 * witness.values), any_df=True):
        return
    # A known program's test is surely of these rows, though shrinking most of them to 0 hides that.
    may_be_shrunk = "shrunk" in reading.sample.may_be
    if not (may_be_shrunk or rank_correlation(implied, stated) > RELATED):
        return
    (z, s), name = _names(reading), quoted(reading.sample.names[witness.column])
    low, factor, high = np.quantile(implied / stated, _DECILES)
    if high < _ONE_FACTOR * low and not 1 / _OTHER_UNITS < factor < _OTHER_UNITS:
        raise refusal(
            f"{z} over {s} is {factor:.3g} times the statistic that {name} gives, so {s} is in other "
            "units or is not the standard error",
            *_FROM_TESTS,
        )
    # Exact and simultaneous intervals are wider than their tests.
    if reading.columns.spread.kind in INTERVALS:
        return
    if _looks_shrunk(found, implied / stated, stated, is_known=may_be_shrunk) or (
        may_be_shrunk and _was_replaced(found, witness)
    ):
        raise refusal(
            f"{z} over {s} is not the statistic that {name} gives. The estimates were already shrunk, "
            f"as by DESeq2's lfcShrink, or {s} is not their standard error. {UNSHRINK}"
        )


def _looks_shrunk(found: Array, ratios: Array, sizes: Array, *, is_known: bool) -> bool:
    """Shrinkage weakens every row that rounding lets it show in, and the weak ones most.

    Robust errors may weaken every row too, but not by its size. So that must show, unless the producer
    is known to shrink.
    """
    weaker, stronger = (found < -EXACT).mean(), (found > EXACT).mean()
    if weaker < 0.5 or stronger > _STRONGER * weaker or (found > HONEST).mean() > _MUCH_STRONGER:
        return False
    typical, strongest = np.median(ratios), np.median(ratios[np.argsort(sizes)[-max(len(sizes) // 20, 2) :]])
    if not (is_known or typical < _GONE or typical < min(_WEAKENED, _WEAKENED * strongest)):
        return False
    allowed = _SLIGHT if rank_correlation(found, sizes) > _FADING else HONEST
    return bool(np.quantile(found, _DECILES[0]) < -allowed)


def _was_replaced(found: Array, witness: Witness) -> bool:
    """DESeq2's Wald statistic is z/s to the last digit. Its normal prior changes both almost in step."""
    if witness.kind == "t":
        return bool(0 < np.median(np.abs(found)) < _SLIGHT)
    is_mostly_weaker = (found < 0).mean() > 0.5 and (found > 0).mean() < 1 - MOST
    return bool(is_mostly_weaker and np.quantile(found, _DECILES[0]) < -_SLIGHT)
