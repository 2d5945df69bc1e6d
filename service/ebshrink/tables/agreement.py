"""Checking estimates and their stated errors against the table's own statistics, p-values and intervals.

Each way to read the columns gives every row a range of |z/s|, as wide as rounding leaves it. So does each
witness. A reading is taken if its ranges meet a witness's, and those of the reading by name do not.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.errors import quoted
from ebshrink.core.notices import Notice
from ebshrink.tables.columns import P_VALUES, Columns
from ebshrink.tables.errors import refusal
from ebshrink.tables.formulas import on_scale, standard_errors
from ebshrink.tables.numbers import in_percent
from ebshrink.tables.rounding import FEW_UNITS, bounds, half_unit
from ebshrink.tables.witnesses import FEWEST_ROWS, Sample, Witness, gaps, rank_correlation

# Gaps are logarithms of ratios. A reading agrees with a witness if this share of the rows are that close.
_MOST = 0.8
_EXACT = 0.01
# Likelihood-ratio, score and saddlepoint tests, and profile intervals, are about this near to Wald's.
_HONEST = 0.15
_WIDEST = 0.5
# The reading by name stands unless its mean gap is this many times the best one's, and more than nothing.
_CLEARLY_WORSE, _NOTHING = 3, 1e-3
_OTHER_LEVELS = (0.8, 0.9, 0.99)
# The arms of a 95% interval, in standard errors: for the normal, and for 2 degrees of freedom.
_NORMAL_ARM, _LONGEST_ARM = 1.959964, 4.302653
ROWS_TO_REFUSE = 8
# Two columns tell of the same rows' effects from this rank correlation.
RELATED = 0.7


@dataclass(frozen=True)
class Reading:
    """One way to read a sample's columns."""

    sample: Sample
    columns: Columns

    def _range(self, function: Callable[..., Array], *others: int) -> Array:
        """The range of |function(z, s, *others)| over all that rounding allows."""
        columns, df = self.columns, self.columns.df
        freedom = None if df is None else df.typical if df.column is None else self.sample[df.column]
        own = len(self.sample.own)
        values = []
        for corner in product(*(bounds(self.sample[column]) for column in (*self.sample.own, *others))):
            s = standard_errors(columns.spread, corner[0], corner[1:own], columns.log, freedom)
            z, *rest = (on_scale(each, columns.log) for each in (corner[0], *corner[own:]))
            values.append(function(z, np.maximum(s, 1e-300), *rest))
        low, high = np.min(values, axis=0), np.max(values, axis=0)
        return np.array([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)])

    @cached_property
    def size(self) -> Array:
        return self._range(lambda z, s: z / s)

    def against(self, witness: Witness | tuple[int, ...], any_df: bool) -> Array:
        """The gap of each row that has all of its numbers."""
        if isinstance(witness, Witness):
            involved: tuple[int, ...] = (witness.column,)
            found = np.abs(gaps(self.size, witness.size_with_any_df if any_df else witness.size))
        else:
            involved = witness
            below, above = (self._range(lambda z, s, end: (z - end) / s, end) for end in witness)
            found = np.abs(gaps(below, above, floor=0))
            if self.columns.spread.kind != "ci":
                arm = np.array([[_NORMAL_ARM], [_LONGEST_ARM if any_df else _NORMAL_ARM]])
                found = np.maximum(found, np.abs(gaps((below + above) / 2, arm)))
        rows = ~np.isnan(sum(self.sample[column] for column in (*self.sample.own, *involved)))
        return np.fmin(found[rows], _WIDEST)

    def agrees(self, witness: Witness | tuple[int, ...], any_df: bool, tolerance: float = _EXACT) -> bool:
        found = self.against(witness, any_df)
        return len(found) >= FEWEST_ROWS and bool((found < tolerance).mean() >= _MOST)


def could_be_ratios(values: Array) -> bool:
    """Whether they lie around 1."""
    present = values[~np.isnan(values)]
    return len(present) > 0 and present.min() >= 0 and 0.2 < np.median(present) < 5 and present.max() > 1


def check_errors(sample: Sample, given: Columns, is_log_asked: bool) -> Columns:
    """The reading of stated errors or intervals that agrees with the rest of the table."""
    reading = _best(sample, given, is_log_asked)
    if reading.columns.spread.kind == "ci":
        return reading.columns
    confirming = next((each for each in _tests(sample) if reading.agrees(each, any_df=True)), None)
    if confirming is None:
        _refuse_disagreement(reading)
    return _with_backup(reading, confirming or next(iter(sample.named), None))


def _tests(sample: Sample) -> Iterator[Witness]:
    yield from sample.named
    yield from sample.unnamed


def _readings(sample: Sample, given: Columns, is_log_asked: bool) -> list[Reading]:
    """The given one first."""
    spread, is_positive = given.spread, not (sample[given.z] < 0).any()
    choices = [(given.log, spread)]
    for log in [True] if is_log_asked else [False, True] if is_positive else [False]:
        choices.append((log, spread))
        if spread.kind == "s":
            choices.append((log, replace(spread, kind="ratio_s" if log else "variance")))
        elif spread.kind == "ci":
            choices += [(log, replace(spread, constant=level)) for level in _OTHER_LEVELS]
    return [Reading(sample, replace(given, log=log, spread=each)) for log, each in dict.fromkeys(choices)]


def _best(sample: Sample, given: Columns, is_log_asked: bool) -> Reading:
    readings = _readings(sample, given, is_log_asked)
    first = readings[0]
    scales = [
        each
        for each in readings
        if each.columns.spread in (given.spread, replace(given.spread, kind="ratio_s"))
    ]

    def intervals() -> list[tuple[int, ...]]:
        # Rates and proportions have lopsided intervals too, but no effect is not 1 for them.
        if not (given.log or could_be_ratios(sample[given.z])):
            return []
        return [given.spread.columns] if given.spread.kind == "ci" else sample.intervals

    # From the surest evidence down. Most tables are settled by the first, before other columns are read.
    trials: list[tuple[list[Reading], Callable[[], list[Witness | tuple[int, ...]]], bool, float]] = [
        (readings, lambda: [*sample.named, *intervals()], False, _EXACT),
        (readings, lambda: [*sample.unnamed], False, _EXACT),
        (readings if given.spread.kind == "s" else scales, lambda: [*_tests(sample)], True, _EXACT),
        (scales, lambda: [*sample.named, *intervals()], True, _HONEST),
    ]
    for rivals, witnesses, any_df, tolerance in trials:
        heard = [each for each in witnesses() if any(one.agrees(each, any_df, tolerance) for one in rivals)]
        if heard:
            misfits = np.array([[one.against(each, any_df).mean() for each in heard] for one in rivals])
            best = int(misfits.sum(axis=1).round(9).argmin())  # the first of those that tie
            if misfits[0].sum() <= _CLEARLY_WORSE * misfits[best].sum() + _NOTHING:
                return first
            decisive = heard[int((misfits[0] - misfits[best]).argmax())]
            column = decisive.column if isinstance(decisive, Witness) else decisive[0]
            return Reading(sample, reinterpreted(sample, given, rivals[best].columns, column))
    return first


def reinterpreted(sample: Sample, given: Columns, found: Columns, witness: int) -> Columns:
    """`found`, with a notice of how it differs."""
    z, spread = quoted(sample.names[found.z]), found.spread
    error = quoted(sample.names[spread.columns[0]])
    changes = []
    if found.log != given.log:
        holds = "ratios, so their logarithm was shrunk" if found.log else "logarithms already"
        changes.append(f"{z} holds {holds}")
    if spread.kind == "ratio_s":
        changes.append(f"{error} is the error of the ratio itself, so it was divided by the ratio")
    elif spread.kind != given.spread.kind:
        changes.append(f"{error} holds variances")
    elif spread.constant != given.spread.constant:
        changes.append(f"the intervals have the level {spread.constant:g}")
    message = f"Column {quoted(sample.names[witness])} shows that {', and that '.join(changes)}."
    notice = Notice("reinterpreted", f"{message} --as-given takes the columns as they stand.")
    return replace(found, notices=(*found.notices, notice))


def _refuse_disagreement(reading: Reading) -> None:
    """Tests may be weaker than z/s for many good reasons, but only shrinkage leaves all of them stronger."""
    sample = reading.sample
    z, s = (quoted(sample.names[column]) for column in sample.own)
    if len({in_percent(sample.cells(column)) for column in sample.own}) > 1:
        raise refusal(f"only one of {z} and {s} has percent signs, so their units may differ")
    # The p-value of a chi-square may test many effects at once.
    if sample.has_rivals or any(each.kind == "squared" for each in sample.named):
        return
    for witness in sample.named:
        found = gaps(reading.size, witness.size)
        rows = ~np.isnan(found) & (witness.size[0] > 0.2) & np.isfinite(witness.size[1])
        found, name = found[rows], quoted(sample.names[witness.column])
        if rows.sum() < ROWS_TO_REFUSE or _is_one_sided(reading, witness):
            continue
        if not rank_correlation(reading.size[1, rows], witness.size[1, rows]) > RELATED:
            continue
        factors = np.quantile(
            reading.size[:, rows].mean(0) / witness.size[:, rows].mean(0), [0.25, 0.5, 0.75]
        )
        if factors[2] < 1.1 * factors[0] and not 2 / 3 < factors[1] < 3 / 2:
            raise refusal(
                f"{z} over {s} is {factors[1]:.3g} times the statistic that {name} gives, so {s} is in other "
                "units or is not the standard error. Derive the errors with --t or --p"
            )
        if _looks_shrunk(found, witness.size[1, rows]):
            raise refusal(
                f"{z} over {s} is weaker than {name} says in nearly every row. The estimates were already "
                f"shrunk, as by DESeq2's lfcShrink, or {s} is not their standard error. Use the table from "
                "before the shrinking"
            )


def _looks_shrunk(found: Array, sizes: Array) -> bool:
    """Shrinkage weakens every row that rounding lets it show in, and the weak ones most."""
    weaker, stronger = (found < -_EXACT).mean(), (found > _EXACT).mean()
    if weaker < 0.5 or stronger > weaker / 10 or (found > _HONEST).mean() > 0.02:
        return False
    is_graded = rank_correlation(found, sizes) > 0.3
    return bool(np.quantile(found, 0.1) < -(3 * _EXACT if is_graded else _HONEST))


def _is_one_sided(reading: Reading, witness: Witness) -> bool:
    doubled = 2 * np.minimum(witness.values, 1 - witness.values)
    return witness.kind == "p" and reading.agrees(replace(witness, values=doubled), True, _HONEST)


def _with_backup(reading: Reading, witness: Witness | None) -> Columns:
    """Ready for errors that were rounded to 0, or to so few digits that the witness knows them better."""
    columns, s = reading.columns, reading.sample[reading.sample.own[1]]
    if columns.spread.kind != "s":
        return columns
    half = half_unit(s)
    # Far below all the other errors, a bare 0 means an exact row.
    spread = replace(columns.spread, zero=half if (s[s > 0] < 7 * half).any() else 0.0)
    if witness is None:
        return replace(columns, spread=spread)
    size = np.abs(on_scale(bounds(reading.sample[columns.z]), columns.log) / s)
    stated = witness.size_with_any_df if witness.kind in P_VALUES else witness.size
    is_off = (np.abs(gaps(np.sort(size, axis=0), stated)) > _HONEST) & (s < 2 * half * FEW_UNITS)
    is_coarse = (s == 0).any() or (is_off.mean() > 1 - _MOST and reading.agrees(witness, any_df=True))
    return replace(columns, spread=spread, backup=witness.spread, coarse=2 * half * FEW_UNITS * is_coarse)
