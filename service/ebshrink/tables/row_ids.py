"""Which columns say what a row measures, so that it can be found in other conditions."""

from ebshrink.tables.columns import find_column, listed_names
from ebshrink.tables.numbers import holds_words
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import IDS


def id_columns(names: list[str], options: TableOptions) -> list[int]:
    return [find_column(names, name, "id") for name in listed_names(names, options.id)]


def likely_ids(source: Source, options: TableOptions) -> list[int]:
    """The columns that are named like ids, or else those of words. Row numbers would match by position."""
    words = [
        column
        for column, name in enumerate(source.names)
        if name != options.source_column and holds_words(source.table.column(column))
    ]
    # R and pandas leave the column of row names without a name.
    named = [
        column for column, name in enumerate(source.plain) if name in IDS or (not name and column in words)
    ]
    return named or words
