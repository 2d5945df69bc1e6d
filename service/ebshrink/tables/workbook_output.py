"""Writing xlsx."""

import math
from collections.abc import Callable
from typing import IO, Any

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from ebshrink.core.errors import quoted
from ebshrink.tables.arrays import as_text
from ebshrink.tables.errors import TableError
from ebshrink.tables.limits import MAX_COLUMNS
from ebshrink.tables.workbook import MOST_ROWS

_MOST_CHARACTERS = 32_767
_LARGEST_EXACT_INTEGER = 10**15


def write_workbook(table: pa.Table, sink: IO[bytes], progress: Callable[[int], object]) -> None:
    if table.num_rows >= MOST_ROWS or table.num_columns > MAX_COLUMNS:
        raise TableError(
            f"a sheet holds {MOST_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns at most: write another format"
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("ebshrink")
    try:
        sheet.append([_cell(sheet, name) for name in table.schema.names])
        for start in range(0, table.num_rows, 1000):
            part = table.slice(start, 1000)
            for row in zip(*map(_values, part.columns), strict=True):
                sheet.append([_cell(sheet, value) for value in row])
            progress(part.num_rows)
    finally:
        book.save(sink)  # only saving removes the sheet's temporary file


def _values(column: pa.ChunkedArray) -> list[Any]:
    kind = column.type
    local_time = pa.types.is_timestamp(kind) and kind.tz is None and kind.unit != "ns"
    native = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
    return list((column if local_time or any(test(kind) for test in native) else as_text(column)).to_pylist())


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, int) and abs(value) >= _LARGEST_EXACT_INTEGER:
        return str(value)
    if not isinstance(value, str):
        return value
    if len(value) > _MOST_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
        raise TableError(
            f"xlsx cannot hold {quoted(value)}, which is too long or has a control character: "
            "write another format"
        )
    if not value:
        return None
    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"  # or openpyxl takes "=…" for a formula and "#N/A" for an error
    return cell
