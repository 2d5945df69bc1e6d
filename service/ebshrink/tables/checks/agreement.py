"""Choosing the reading of estimates and their stated errors that the rest of the table bears out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import AS_GIVEN, advised
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.checks.disagreement import refuse_disagreement
from ebshrink.tables.checks.readings import EXACT, HONEST, Interval, Reading
from ebshrink.tables.checks.rounded_errors import with_backup
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.checks.witnesses import Witness, could_be_ratios
from ebshrink.tables.columns import INTERVALS, TESTS, ColumnRoles
from ebshrink.tables.errors import refusal

# One reading is clearly worse if its mean gap is this many times the other's, and more than nothing.
_CLEARLY_WORSE, _NOTHING = 3, 1e-3
# The first is that of error bars, one standard error to each side.
_LEVELS = (0.682689, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class _Trial:
    """Rival readings, the given one first, and the evidence that may decide between them."""

    rivals: Sequence[Reading]
    evidence: Iterable[Witness | Interval]
    any_df: bool = False
    tolerance: float = EXACT


def check_errors(sample: SampledRows, given: ColumnRoles) -> ColumnRoles:
    """The reading of stated errors or intervals that agrees with the rest of the table."""
    if given.spread.kind in (*TESTS, "constant", "sd"):
        return given
    options = sample.options
    readings = _readings(sample, given, is_log_asked=options.log)
    if (test := _test_against_one(readings)) is not None:
        if options.mode is not None:
            return given
        name, z = (quoted(sample.names[column]) for column in (test.column, given.z))
        raise refusal(f"{name} tests {z} against 1, with no logarithm", remedy("shrink towards 1", mode="1"))
    reading = _best(readings)
    confirming = next((each for each in sample.tests() if reading.agrees(each, any_df=True)), None)
    refuse_disagreement(reading, is_confirmed=confirming is not None)
    return with_backup(reading, confirming)


def _readings(sample: SampledRows, given: ColumnRoles, *, is_log_asked: bool) -> list[Reading]:
    """The given one first."""
    spread, is_positive = given.spread, not (sample[given.z] < 0).any()
    choices = [(given.log, spread)]
    is_ratio = is_log_asked or (given.log and could_be_ratios(sample[given.z]))
    for log in [True] if is_ratio else [False, True] if is_positive else [False]:
        choices.append((log, spread))
        if spread.kind == "s":
            choices.append((log, replace(spread, kind="ratio_s" if log else "variance")))
        elif spread.kind in INTERVALS:
            choices += [(log, replace(spread, constant=level)) for level in _LEVELS]
    return [Reading(sample, replace(given, log=log, spread=each)) for log, each in dict.fromkeys(choices)]


def _is_clearly_worse(misfit: float, other: float) -> bool:
    return bool(misfit > _CLEARLY_WORSE * other + _NOTHING)


def _test_against_one(readings: Sequence[Reading]) -> Witness | None:
    """A test of (z − 1) / s, as of a share's beta, which looks much like that of a ratio's logarithm."""
    sample, given = readings[0].sample, readings[0].columns
    if given.log or not could_be_ratios(sample[given.z]):
        return None
    shifted = Reading(sample, given, null=1)
    for test in sample.named:
        if shifted.agrees(test, any_df=False):
            own, *others = (each.against(test, any_df=False).mean() for each in (shifted, *readings))
            return test if _is_clearly_worse(min(others), own) else None
    return None


def _trials(readings: Sequence[Reading]) -> Iterator[_Trial]:
    """From the surest evidence down. Most tables are settled by the first, before other columns are read."""
    sample, given = readings[0].sample, readings[0].columns
    spread = given.spread
    scales = [each for each in readings if each.columns.spread in (spread, replace(spread, kind="ratio_s"))]
    # Rates and proportions have lopsided intervals too, but 1 is nothing special to them.
    is_near_one = given.log or could_be_ratios(sample[given.z])
    intervals = [] if not is_near_one else [spread.columns] if spread.kind == "ci" else sample.intervals
    yield _Trial(readings, [*sample.named, *intervals])
    yield _Trial(readings, sample.unnamed)
    # With any df, a tiny p-value allows almost any statistic. So the values must look like ratios too.
    loose = [
        each for each in (readings if spread.kind == "s" else scales) if is_near_one or not each.columns.log
    ]
    yield _Trial(loose, sample.tests(), any_df=True)
    if is_near_one:
        yield _Trial(scales, [*sample.named, *intervals], any_df=True, tolerance=HONEST)


def _best(readings: Sequence[Reading]) -> Reading:
    first = readings[0]
    for trial in _trials(readings):
        rivals, any_df, near = trial.rivals, trial.any_df, trial.tolerance
        heard = [each for each in trial.evidence if any(one.agrees(each, any_df, near) for one in rivals)]
        if not heard:
            continue
        misfits = np.array([[one.against(each, any_df).mean() for each in heard] for one in rivals])
        best = int(misfits.sum(axis=1).round(9).argmin())  # the first of those that tie
        if not _is_clearly_worse(misfits[0].sum(), misfits[best].sum()):
            return first
        decisive = heard[int((misfits[0] - misfits[best]).argmax())]
        column = decisive.column if isinstance(decisive, Witness) else decisive[0]
        return Reading(first.sample, reinterpreted(first.sample, first.columns, rivals[best].columns, column))
    return first


def reinterpreted(sample: SampledRows, given: ColumnRoles, found: ColumnRoles, witness: int) -> ColumnRoles:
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
        changes.append(f"the intervals have the level {spread.constant:.2g}")
    message = f"Column {quoted(sample.names[witness])} shows that {', and that '.join(changes)}."
    notice = advised("reinterpreted", message, AS_GIVEN)
    return replace(found, notices=(*found.notices, notice))
