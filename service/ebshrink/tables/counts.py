"""`--events`, with `--trials` or `--exposure`: a table of counts."""

from ebshrink.core.request.errors import quoted
from ebshrink.tables.columns import ColumnRoles, Spread, column_or_number, find_column
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source


def count_columns(source: Source, options: TableOptions) -> ColumnRoles:
    """Counts are taken as they are, so nothing here is recognised or checked against other columns."""
    given = {name: text for name in ("trials", "exposure") if (text := getattr(options, name)) is not None}
    if options.events is None or len(given) != 1:
        raise TableError("a table of counts needs --events COLUMN, and either --trials or --exposure")
    ((field, text),) = given.items()
    events, size = (
        find_column(source.names, options.events, "--events"),
        column_or_number(source.names, text, f"--{field}"),
    )
    if isinstance(size, float):
        return ColumnRoles(events, log=False, spread=Spread("constant", constant=size), counts=field)
    if size == events:
        raise TableError(f"column {quoted(source.names[size])} cannot be both the events and the {field}")
    return ColumnRoles(events, log=False, spread=Spread("s", (size,)), counts=field)
