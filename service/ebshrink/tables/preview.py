"""A first look at a table, for a person to confirm the columns."""

from typing import Any

from ebshrink.tables.arrays import as_text
from ebshrink.tables.arrow_types import readable
from ebshrink.tables.choosing import choose_columns
from ebshrink.tables.errors import TableError
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.options import TableOptions
from ebshrink.tables.reading import read_table

_ROWS_SHOWN = 5
_CHARACTERS_SHOWN = 100


def preview(data: bytes, options: TableOptions, limits: Limits = NO_LIMITS) -> dict[str, Any]:
    """The columns, the first rows, and either what would be `used` or the `problem`."""
    source = read_table(data, options, limits)
    head = [as_text(column).to_pylist() for column in readable(source.table[:_ROWS_SHOWN]).columns]
    seen = {
        "columns": source.names,
        "rows": [[cell[:_CHARACTERS_SHOWN] for cell in row] for row in zip(*head, strict=True)],
        "row_count": source.table.num_rows,
    }
    try:
        columns = choose_columns(source, options)
    except TableError as error:
        return seen | {"z": None, "s": None, "used": None, "problem": str(error)}
    s = source.names[columns.spread.columns[0]] if columns.spread.kind in ("s", "ratio_s") else None
    return seen | {
        "z": source.names[columns.z],
        "s": s,
        "used": columns.describe(source),
        "problem": None,
    }
