"""What a table holds: estimates, counts, or many conditions in a column, in its names or in files."""

from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.affixes import is_wide
from ebshrink.tables.arms import as_arms
from ebshrink.tables.arrays import as_text, is_text, text_scalar
from ebshrink.tables.choosing import choose_columns
from ebshrink.tables.columns import ColumnRoles
from ebshrink.tables.counts import with_counts
from ebshrink.tables.errors import TableError, curable, listed_columns
from ebshrink.tables.lists import as_list, items_of
from ebshrink.tables.options import COLUMNS, FILES, TableOptions
from ebshrink.tables.row_ids import id_columns, likely_ids
from ebshrink.tables.source import Source
from ebshrink.tables.wide import WideColumns, choose_wide


def as_the_table_shows(source: Source, options: TableOptions) -> TableOptions:
    """The options with what the table makes plain. Files are a long table, by the column naming them."""
    if options.missing and "," in options.missing:
        options = replace(options, missing=as_list(items_of(options.missing, partial(_is_a_cell, source))))
    if options.conditions is None:
        if options.are_arms or not is_wide(source, options):
            return with_counts(source, options)
        options = replace(options, conditions=COLUMNS)
    if options.conditions not in (COLUMNS, FILES):
        raise TableError(
            f"must be {COLUMNS} or {FILES}, and not {quoted(options.conditions)}",
            "conditions",
            remedies=[remedy("name a column that holds the conditions", condition=None)],
        )
    if options.condition is not None:
        raise TableError("give only one of `condition` and `conditions`")
    if not id_columns(source.names, options):
        options = replace(options, id=_obvious_id(source, options))
    return replace(options, condition=options.source_column) if options.conditions == FILES else options


def choose_reading(source: Source, options: TableOptions) -> ColumnRoles | WideColumns:
    """For options as `as_the_table_shows` leaves them."""
    if options.conditions == COLUMNS:
        return choose_wide(source, options)
    columns = choose_columns(source, options)
    return as_arms(columns, source, options) if options.are_arms else columns


def _is_a_cell(source: Source, text: str) -> bool:
    columns = (as_text(cells) for cells in source.table.columns if is_text(cells.type))
    return any(pc.any(pc.equal(cells, text_scalar(text))).as_py() for cells in columns)


def _obvious_id(source: Source, options: TableOptions) -> str | None:
    """A wide table can do without, as its rows are matched already."""
    likely = likely_ids(source, options)
    if len(likely) == 1:
        name = source.names[likely[0]]
        return name if name and source.names.count(name) == 1 else f"@{likely[0] + 1}"
    if options.conditions == COLUMNS:
        return None
    raise curable(
        "the files' rows are matched by an id, which could be any of "
        + listed_columns(source.names, likely or None),
        remedy("name its column, or several as in gene,variant", id=None),
    )
