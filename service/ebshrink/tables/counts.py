"""`--events`, with `--trials` or `--exposure`: a table of counts."""

from dataclasses import replace

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables import vocabulary
from ebshrink.tables.columns import ColumnRoles, Spread, column_or_number, find_column
from ebshrink.tables.errors import MOST_REMEDIES, TableError, curable, listed
from ebshrink.tables.numbers import holds_words
from ebshrink.tables.options import TableOptions
from ebshrink.tables.recognition import has_pair
from ebshrink.tables.source import Source


def count_columns(source: Source, options: TableOptions) -> ColumnRoles:
    """Counts are taken as they are, so nothing here is checked against other columns."""
    given = {name: text for name in ("trials", "exposure") if (text := getattr(options, name)) is not None}
    if options.events is None or len(given) != 1:
        raise TableError("a table of counts needs `events`, and either `trials` or `exposure`")
    ((field, text),) = given.items()
    events, size = (
        find_column(source.names, options.events, "events"),
        column_or_number(source.names, text, field),
    )
    if isinstance(size, float):
        return ColumnRoles(events, log=False, spread=Spread("constant", constant=size), counts=field)
    if size == events:
        raise TableError(f"column {quoted(source.names[size])} cannot be both the events and the {field}")
    return ColumnRoles(events, log=False, spread=Spread("s", (size,)), counts=field)


def with_counts(source: Source, options: TableOptions) -> TableOptions:
    """For a table that names one pair of counts, and nothing like an estimate, an error or a test."""
    names = source.plain
    if options.are_counts or options.is_joint or options.z is not None or options.spreads:
        return options
    pairs = [
        (events, field, size)
        for of_events, field, of_sizes in vocabulary.COUNTS
        for events in range(len(names))
        if names[events] in of_events
        for size in range(len(names))
        if names[size] in of_sizes and not any(holds_words(source.table.column(at)) for at in (events, size))
    ]
    known = (*vocabulary.ESTIMATES, *vocabulary.RATIOS, *vocabulary.STANDARD_ERRORS)
    # Beside arms' counts, an estimate or a test is that of their lift.
    has_estimates = any(name in known or vocabulary.is_test(name) for name in names)
    if not pairs or (not options.are_arms and (has_estimates or has_pair(source, options))):
        return options
    if len(pairs) > 1:
        rivals = [f"{source.names[it].strip()} of {source.names[of].strip()}" for it, _, of in pairs]
        remedies = [
            remedy(f"use {quoted(rival)}", events=source.typed(it), **{field: source.typed(of)})
            for rival, (it, field, of) in zip(rivals, pairs, strict=True)
        ]
        raise curable(f"the counts could be any of {listed(rivals)}", *remedies[:MOST_REMEDIES])
    ((events, field, size),) = pairs
    trials, exposure = (f"@{size + 1}" if field == each else None for each in ("trials", "exposure"))
    return replace(options, events=f"@{events + 1}", trials=trials, exposure=exposure)
