"""Choosing the reading of estimates and their stated errors that the rest of the table bears out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.errors import quoted
from ebshrink.core.notices import Notice
from ebshrink.tables.columns import Columns
from ebshrink.tables.disagreement import refuse_disagreement
from ebshrink.tables.formulas import on_scale
from ebshrink.tables.readings import EXACT, HONEST, MOST, Interval, Reading
from ebshrink.tables.rounding import FEW_UNITS, bounds, half_unit
from ebshrink.tables.witnesses import Sample, Witness, gaps

# The reading by name stands unless its mean gap is this many times the best one's, and more than nothing.
_CLEARLY_WORSE, _NOTHING = 3, 1e-3
_OTHER_LEVELS = (0.8, 0.9, 0.99)
_NEAR_ZERO = 3.5


def could_be_ratios(values: Array) -> bool:
    """Whether they lie around 1."""
    present = values[~np.isnan(values)]
    return bool(len(present) and present.min() >= 0 and present.max() > 1 and 0.2 < np.median(present) < 5)


def check_errors(sample: Sample, given: Columns, is_log_asked: bool) -> Columns:
    """The reading of stated errors or intervals that agrees with the rest of the table."""
    reading = _best(sample, given, is_log_asked)
    if reading.columns.spread.kind == "ci":
        return reading.columns
    confirming = next((each for each in _tests(sample) if reading.agrees(each, any_df=True)), None)
    refuse_disagreement(reading, confirming)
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
    first, is_near_one = readings[0], given.log or could_be_ratios(sample[given.z])
    scales = [
        each
        for each in readings
        if each.columns.spread in (given.spread, replace(given.spread, kind="ratio_s"))
    ]

    def intervals() -> list[Interval]:
        # Rates and proportions have lopsided intervals too, but no effect is not 1 for them.
        if not is_near_one:
            return []
        return [given.spread.columns] if given.spread.kind == "ci" else sample.intervals

    # From the surest evidence down. Most tables are settled by the first, before other columns are read.
    trials: list[tuple[list[Reading], Callable[[], list[Witness | Interval]], bool, float]] = [
        (readings, lambda: [*sample.named, *intervals()], False, EXACT),
        (readings, lambda: [*sample.unnamed], False, EXACT),
        (readings if given.spread.kind == "s" else scales, lambda: [*_tests(sample)], True, EXACT),
        (scales if is_near_one else [], lambda: [*sample.named, *intervals()], True, HONEST),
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


def _with_backup(reading: Reading, witness: Witness | None) -> Columns:
    """Ready for errors that were rounded to 0, or to so few digits that the witness knows them better."""
    columns, s = reading.columns, reading.sample[reading.sample.own[1]]
    if columns.spread.kind != "s":
        return columns
    half = half_unit(s)
    # A bare 0 means an exact row, unless other errors come down to the last decimal place too.
    spread = replace(columns.spread, zero=half if (s[s > 0] < _NEAR_ZERO * 2 * half).any() else 0.0)
    if witness is None:
        return replace(columns, spread=spread)
    size = np.abs(on_scale(bounds(reading.sample[columns.z]), columns.log) / s)
    is_off = (np.abs(gaps(np.sort(size, axis=0), witness.size_with_any_df)) > HONEST) & (
        s < 2 * half * FEW_UNITS
    )
    is_coarse = (s == 0).any() or (is_off.mean() > 1 - MOST and reading.agrees(witness, any_df=True))
    return replace(columns, spread=spread, backup=witness.spread, coarse=2 * half * FEW_UNITS * is_coarse)
