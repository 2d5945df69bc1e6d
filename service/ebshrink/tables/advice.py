"""What to tell a user whose table's columns were not recognised."""

import re
from collections.abc import Callable
from itertools import chain

from ebshrink.core.request.remedies import Remedy, remedy
from ebshrink.tables import vocabulary
from ebshrink.tables.columns import Spread
from ebshrink.tables.errors import MOST_REMEDIES, TableError, curable, listed_columns
from ebshrink.tables.intervals import intervals_of, named_ends
from ebshrink.tables.numbers import holds_words
from ebshrink.tables.options import SPREADS, TableOptions
from ebshrink.tables.source import Source

NAMING_CONDITIONS = remedy(
    "name many conditions' columns, by lists or by patterns such as 'beta_*'",
    conditions="columns",
    z=None,
    s=None,
)
_NAMING_ERRORS = (
    remedy("name standard errors, or 1 for z-scores", s=None),
    remedy("derive them from t statistics", t=None),
    remedy("derive them from p-values", p=None),
    remedy("derive them from intervals", ci=None),
    remedy("derive them from margins", margin=None),
)
_MOST_TRIED, _SHORT = 20, 3
_SUGGESTED: dict[str, Callable[[str], object]] = {
    "s": vocabulary.LIKE_ERRORS.search,
    "margin": vocabulary.LIKE_MARGINS.search,
    "t": vocabulary.STATISTIC.fullmatch,
    "p": vocabulary.is_like_p_value,
}


def unrecognised(
    source: Source, estimates: list[int], pairs: list[tuple[int, Spread]], options: TableOptions
) -> TableError:
    """For no pair of an estimate and its errors, or for several."""
    names = source.names
    if pairs:
        cause, remedies = _rivals(source, pairs)
    elif estimates:
        cause = f"no standard errors were found for {listed_columns(names, estimates)}"
        remedies = [*_suggestion(source, estimates, options), *_NAMING_ERRORS]
    else:
        cause = "no estimates were recognised"
        remedies = [
            *_suggestion(source, estimates, options),
            remedy("name the estimates and their standard errors, or 1 for z-scores", z=None, s=None),
            remedy("name counts", events=None, trials=None),
            NAMING_CONDITIONS,
        ]
    return curable(f"{cause}. The columns are {listed_columns(names)}", *remedies)


def _rivals(source: Source, pairs: list[tuple[int, Spread]]) -> tuple[str, list[Remedy]]:
    rivals = sorted({z for z, _ in pairs})
    errors = sorted({column for _, spread in pairs for column in spread.columns})
    what, columns = ("estimates", rivals) if len(rivals) > 1 else ("standard errors", errors)
    remedies = [
        _using(source, z=[z], **{spread.kind: [_next_namesake(source, z, each) for each in spread.columns]})
        for z, spread in pairs
        if spread.kind in SPREADS
    ]
    remedies = list({each.purpose: each for each in remedies}.values())[:MOST_REMEDIES]
    cause = f"the {what} could be any of {listed_columns(source.names, columns)}"
    return cause, remedies or [remedy("choose", z=None, s=None)]


def _next_namesake(source: Source, z: int, column: int) -> int:
    """Where names repeat, an estimate's errors are those that follow it."""
    names = source.plain
    return next((at for at in range(z, len(names)) if names[at] == names[column]), column)


def _using(source: Source, **columns: list[int]) -> Remedy:
    named = " with ".join(listed_columns(source.names, each) for each in columns.values())
    return Remedy(
        f"use {named}", {option: ",".join(map(source.typed, own)) for option, own in columns.items()}
    )


def _suggestion(source: Source, estimates: list[int], options: TableOptions) -> list[Remedy]:
    """The first column that looks like errors, with the estimate or else the numbers before it."""
    names = source.plain
    found = [(flag, at) for flag, like in _SUGGESTED.items() for at, name in enumerate(names) if like(name)]
    ends = [at for pair in named_ends(names) for at in pair]
    ends += [at for at, name in enumerate(names) if vocabulary.LIKE_INTERVALS.search(name)]
    taken = {*ends, *(at for _, at in found)}
    if not any(flag == "s" for flag, _ in found):
        found[:0] = [("ci", at) for at in ends]
    named = [at for at, name in enumerate(names) if name in vocabulary.OTHER_ESTIMATES]
    for flag, column in [] if options.spreads else found[:_MOST_TRIED]:
        before = (
            at for at in reversed(range(column)) if at not in taken and names[at] not in ("", *vocabulary.IDS)
        )
        z = next(
            (at for at in chain(estimates, named, before) if not holds_words(source.table.column(at))), column
        )
        if (
            z != column
            and flag == "ci"
            and (holds_words(source.table.column(column)) or intervals_of(source, z, options))
        ):
            return [_using(source, z=[z])]
        if z != column and flag != "ci" and not holds_words(source.table.column(column)):
            return [_using(source, z=[z], **{flag: [column]})]
    for of_events, flag, of_sizes in () if estimates else vocabulary.COUNTS:
        stems = (
            "|".join(it.rstrip("s") for it in words if len(it) >= _SHORT) for words in (of_events, of_sizes)
        )
        events, sizes = (
            [at for at, name in enumerate(names) if re.search(f"(?<![a-z])({it})", name)] for it in stems
        )
        if events and sizes and events[0] != sizes[0]:
            return [_using(source, events=events[:1], **{flag: sizes[:1]})]
    return []
