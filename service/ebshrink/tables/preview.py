"""A first look at a table: what it holds, and the options that its columns suggest."""

from typing import Any

import pyarrow as pa

from ebshrink.core.request.options import MOST_CONDITIONS
from ebshrink.tables.arrays import as_text
from ebshrink.tables.arrow_types import readable
from ebshrink.tables.errors import TableError
from ebshrink.tables.kinds import as_the_table_shows, choose_reading
from ebshrink.tables.long import keys_used
from ebshrink.tables.numbers import holds_numbers
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.wide import WideColumns

_ROWS_SHOWN, _ROWS_JUDGED = 5, 5000
_CHARACTERS_SHOWN = 100
# The usual names of the columns behind an option.
_SUGGESTED = {
    "experiment": ("experiment", "experiment_id", "test", "test_id"),
    "arm": ("arm", "variant", "variation", "treatment"),
    "group_by": ("metric",),
    "total": ("shipped", "launched", "chosen", "selected", "weight"),
    "id": ("id", "gene", "gene_id", "protein", "snp", "rsid"),
    "condition": ("condition", "tissue", "cell_type", "metric"),
}


def preview(source: Source, options: TableOptions) -> dict[str, Any]:
    """The columns, the first rows, and either what would be `used` or the `problem`."""
    head = [as_text(column).to_pylist() for column in readable(source.table[:_ROWS_SHOWN]).columns]
    judged = readable(source.table[:_ROWS_JUDGED]).columns
    values = [as_text(column).unique() for column in judged]
    labels = list(map(_labels, values))
    seen = {
        "columns": source.names,
        "rows": [[cell[:_CHARACTERS_SHOWN] for cell in row] for row in zip(*head, strict=True)],
        "row_count": source.table.num_rows,
        "are_numbers": list(map(holds_numbers, judged)),
        "labels": labels,
        "repeats": [1 < len(own) <= len(cells) / 2 for own, cells in zip(values, judged, strict=True)],
        "suggested": _suggested(source, labels),
    }
    try:
        return seen | dict.fromkeys(("z", "s", "problem")) | _reading(source, options)
    except TableError as error:
        problem = {"problem": str(error), "cause": error.cause, "remedies": error.remedies}
        return seen | dict.fromkeys(("z", "s", "used")) | problem


def _reading(source: Source, options: TableOptions) -> dict[str, Any]:
    options = as_the_table_shows(source, options)
    columns = choose_reading(source, options)
    if isinstance(columns, WideColumns):
        return {"used": columns.describe(source) | keys_used(options, columns.names)}
    if columns.counts:
        return {"used": columns.describe(source)}
    is_stated = columns.spread.kind in ("s", "ratio_s") and not columns.packed
    s = source.names[columns.spread.columns[0]] if is_stated else None
    return {"z": source.names[columns.z], "s": s, "used": columns.describe(source)}


def _labels(values: pa.Array) -> list[str]:
    """Those of a column that has few."""
    if len(values) > MOST_CONDITIONS:
        return []
    return [each.strip() for each in values.to_pylist() if 0 < len(each.strip()) <= _CHARACTERS_SHOWN]


def _suggested(source: Source, labels: list[list[str]]) -> dict[str, str]:
    found = {
        option: source.typed(source.plain.index(name))
        for option, names in _SUGGESTED.items()
        for name in reversed(names)
        if name in source.plain
    }
    for column, own in enumerate(labels):
        if control := next((each for each in own if each.lower() == "control"), None):
            return found | {"arm": source.typed(column), "control": control}
    return found
