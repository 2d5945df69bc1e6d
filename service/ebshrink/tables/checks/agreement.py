"""Choosing the reading of estimates and their stated errors that the rest of the table bears out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ebshrink.core.errors import quoted
from ebshrink.core.notices import Notice
from ebshrink.tables.checks.disagreement import refuse_disagreement
from ebshrink.tables.checks.readings import EXACT, HONEST, Interval, Reading
from ebshrink.tables.checks.rounded_errors import with_backup
from ebshrink.tables.checks.witnesses import Sample, Witness, could_be_ratios
from ebshrink.tables.columns import Columns

# The reading by name stands unless its mean gap is this many times the best one's, and more than nothing.
_CLEARLY_WORSE, _NOTHING = 3, 1e-3
_OTHER_LEVELS = (0.8, 0.9, 0.99)


def check_errors(sample: Sample, given: Columns, is_log_asked: bool) -> Columns:
    """The reading of stated errors or intervals that agrees with the rest of the table."""
    reading = _best(sample, given, is_log_asked)
    confirming = next((each for each in _tests(sample) if reading.agrees(each, any_df=True)), None)
    if given.spread.kind != "ci":
        refuse_disagreement(reading, confirming)
    return with_backup(reading, confirming)


def _tests(sample: Sample) -> Iterator[Witness]:
    yield from sample.named
    yield from sample.unnamed


def _readings(sample: Sample, given: Columns, is_log_asked: bool) -> list[Reading]:
    """The given one first."""
    spread, is_positive = given.spread, not (sample[given.z] < 0).any()
    choices = [(given.log, spread)]
    is_ratio = is_log_asked or (given.log and could_be_ratios(sample[given.z]))
    for log in [True] if is_ratio else [False, True] if is_positive else [False]:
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
        # Rates and proportions have lopsided intervals too, but 1 is nothing special to them.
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
