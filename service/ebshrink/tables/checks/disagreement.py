"""Refusing estimates and stated errors that the table's own tests contradict."""

from dataclasses import replace

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.errors import quoted
from ebshrink.tables.checks.readings import EXACT, HONEST, MOST, Reading
from ebshrink.tables.checks.witnesses import Witness, gaps, rank_correlation
from ebshrink.tables.errors import refusal
from ebshrink.tables.numbers import in_percent

ROWS_TO_REFUSE = 8
# Two columns tell of the same rows' effects from this rank correlation.
RELATED = 0.7
# Below this statistic, rounding hides any difference.
_TOO_WEAK = 0.2
# Factors are one if their outer deciles are this close. A correction for inflation stays under the second.
_ONE_FACTOR, _OTHER_UNITS = 1.15, 1.5
# A gap that the shrinking of strong effects reaches, and the rank correlation of gaps that fade with size.
_SLIGHT, _FADING = 0.03, 0.3


def refuse_disagreement(reading: Reading, confirming: Witness | None) -> None:
    """Tests may be weaker than z/s for many good reasons, but only shrinkage leaves all of them stronger."""
    sample = reading.sample
    z, s = (quoted(sample.names[column]) for column in sample.own)
    if confirming is None and len({in_percent(sample.cells(column)) for column in sample.own}) > 1:
        raise refusal(f"only one of {z} and {s} has percent signs, so their units may differ")
    if sample.has_rivals:
        return
    for witness in sample.named if confirming is None and not reading.columns.log else ():
        if witness.tests_against_one(sample[reading.columns.z]):
            raise refusal(
                f"{quoted(sample.names[witness.column])} shows that {z} holds ratios, but {s} is the error "
                "neither of them nor of their natural logarithm. Derive the errors with --t or --p"
            )
    if any(each.kind == "squared" for each in sample.named):  # its p-value may test many effects at once
        return
    may_have_shrunk = any(each.shrinks for each in sample.producers)
    for witness in sample.named if confirming is None or may_have_shrunk else ():
        found, name = gaps(reading.size, witness.size), quoted(sample.names[witness.column])
        rows = ~np.isnan(found) & (witness.size[0] > _TOO_WEAK) & np.isfinite(witness.size[1])
        found, implied, stated = found[rows], reading.size[:, rows].mean(0), witness.size[:, rows].mean(0)
        if len(found) < ROWS_TO_REFUSE or _is_one_sided(reading, witness):
            continue
        if not rank_correlation(implied, stated) > RELATED:
            continue
        low, factor, high = np.quantile(implied / stated, [0.1, 0.5, 0.9])
        if high < _ONE_FACTOR * low and not 1 / _OTHER_UNITS < factor < _OTHER_UNITS:
            raise refusal(
                f"{z} over {s} is {factor:.3g} times the statistic that {name} gives, so {s} is in other "
                "units or is not the standard error. Derive the errors with --t or --p"
            )
        if _looks_shrunk(found, stated) or (may_have_shrunk and _was_replaced(found, witness)):
            raise refusal(
                f"{z} over {s} is not the statistic that {name} gives. The estimates were already shrunk, "
                f"as by DESeq2's lfcShrink, or {s} is not their standard error. Use the table from before "
                "the shrinking"
            )


def _looks_shrunk(found: Array, sizes: Array) -> bool:
    """Shrinkage weakens every row that rounding lets it show in, and the weak ones most."""
    weaker, stronger = (found < -EXACT).mean(), (found > EXACT).mean()
    if weaker < 0.5 or stronger > weaker / 10 or (found > HONEST).mean() > 0.02:
        return False
    return bool(np.quantile(found, 0.1) < -(_SLIGHT if rank_correlation(found, sizes) > _FADING else HONEST))


def _was_replaced(found: Array, witness: Witness) -> bool:
    """DESeq2's Wald statistic is z/s to the last digit. Its normal prior changes both almost in step."""
    if witness.kind == "t":
        return bool((found != 0).mean() > 0.5 and np.median(np.abs(found)) < _SLIGHT)
    return bool((found < 0).mean() > (1 + MOST) / 2 and np.quantile(found, 0.1) < -_SLIGHT)


def _is_one_sided(reading: Reading, witness: Witness) -> bool:
    doubled = 2 * np.minimum(witness.values, 1 - witness.values)
    return witness.kind == "p" and reading.agrees(replace(witness, values=doubled), any_df=True)
