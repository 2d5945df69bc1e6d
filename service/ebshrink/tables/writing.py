"""The one writer: a result's table in any of the formats."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import IO, Any

import orjson
import pyarrow as pa

from ebshrink.core.request.notices import Notice
from ebshrink.tables.arrays import as_text, to_floats
from ebshrink.tables.arrow_types import for_parquet, readable
from ebshrink.tables.metadata import FIELDS_KEY, summary_json
from ebshrink.tables.shrink import Shrunk
from ebshrink.tables.text_numbers import fractions_as_numbers
from ebshrink.tables.text_output import write_text

# Parquet holds a second copy in base64, and Arrow refuses a footer with a string of over 10⁸ bytes.
_LONGEST_PARQUET_SUMMARY = 70_000_000


def write_table(
    shrunk: Shrunk, format: str, sink: IO[bytes], progress: Callable[[int], object] = lambda rows: None
) -> dict[str, Any]:
    """Write in one of `FORMATS`. Returns the summary, with any warning that the writing adds."""
    summary = shrunk.summary()
    if format.startswith(("csv", "tsv")):
        separator = "," if format.startswith("csv") else "\t"
        guarded = write_text(
            readable(shrunk.table(typed=False)), sink, separator, format.endswith(".gz"), progress
        )
        if guarded:
            cells = "1 cell" if guarded == 1 else f"{guarded:,} cells"
            message = f"{cells} that a spreadsheet would run as a formula got a leading apostrophe."
            summary["warnings"].append(asdict(Notice("formulas_guarded", message)))
        return summary

    table = shrunk.table(typed=True)
    if format == "xlsx":
        from ebshrink.tables.workbook_output import write_workbook

        write_workbook(readable(table), shrunk.undecided, sink, progress)
        return summary

    for column in shrunk.undecided:
        table = table.set_column(column, table.field(column).name, fractions_as_numbers(table.column(column)))
    table = with_distinct_names(table)
    if format == "json":
        columns = dict(zip(table.schema.names, map(_json_column, readable(table).columns), strict=True))
        answer = summary | {"used": shrunk.used, "table": columns}
        sink.write(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    elif format == "parquet":
        import pyarrow.parquet as pq

        pq.write_table(_with_summary(for_parquet(table), summary, _LONGEST_PARQUET_SUMMARY), sink)
    elif format == "arrow":
        table = _with_summary(table.unify_dictionaries(), summary)
        with pa.ipc.new_file(sink, table.schema) as file:
            file.write_table(table)
    else:
        table = _with_summary(table, summary)
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
    progress(table.num_rows)
    return summary


def _with_summary(table: pa.Table, summary: dict[str, Any], longest: float = math.inf) -> pa.Table:
    """In place of any that the input had. Its other metadata, such as pandas' index, stay."""
    metadata = (table.schema.metadata or {}) | {FIELDS_KEY: summary_json(summary)}
    if len(metadata[FIELDS_KEY]) > longest:
        del metadata[FIELDS_KEY]
        message = "The summary is too long for Parquet's metadata, and was left out. Arrow and JSON hold it."
        summary["warnings"].append(asdict(Notice("summary_left_out", message)))
    return table.replace_schema_metadata(metadata)


def with_distinct_names(table: pa.Table) -> pa.Table:
    """Readers of JSON, Parquet and Arrow lose or refuse a repeated name, so the second `a` is `a.1`."""
    names: list[str] = table.schema.names
    taken = set(names)
    if len(taken) == len(names):
        return table
    repeats: dict[str, int] = {}
    for column, name in enumerate(names):
        if name in repeats:
            while names[column] in taken:
                repeats[name] += 1
                names[column] = f"{name}.{repeats[name]}"
            taken.add(names[column])
        repeats.setdefault(name, 0)
    return table.rename_columns(names)


def _json_column(column: pa.ChunkedArray) -> Any:
    kind = column.type
    if pa.types.is_floating(kind):
        return to_floats(column)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.to_pylist()
    text = as_text(column).to_pylist()
    if not column.null_count:
        return text
    return [None if null else cell for cell, null in zip(text, column.is_null().to_pylist(), strict=True)]
