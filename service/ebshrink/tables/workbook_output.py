"""Writing xlsx, all in memory: no row may be left in a temporary file."""

import io
import math
import re
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from ebshrink.core.request.errors import quoted
from ebshrink.tables.arrays import as_text
from ebshrink.tables.cells import collector_paused
from ebshrink.tables.errors import TableError
from ebshrink.tables.limits import MAX_COLUMNS
from ebshrink.tables.text_numbers import spreadsheet_numbers

_MOST_ROWS = 1_048_576
_ROWS_AT_A_TIME = 10_000
_LARGEST_EXACT_INTEGER = 10**15
# A spreadsheet counts days from 1900, which it takes for a leap year.
_YEARS = range(1901, 10_000)
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@collector_paused()
def write_workbook(
    table: pa.Table, untyped: Collection[int], sink: IO[bytes], progress: Callable[[int], object]
) -> None:
    """The `untyped` columns are text that may be numbers."""
    if table.num_rows >= _MOST_ROWS or table.num_columns > MAX_COLUMNS:
        raise TableError(
            f"a sheet holds {_MOST_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns at most: write another format"
        )
    file = io.BytesIO()
    book = Workbook(file, {"in_memory": True, "use_zip64": True})
    sheet = book.add_worksheet("ebshrink")
    styles = {
        date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    columns = [_values(cells, column in untyped) for column, cells in enumerate(table.columns)]
    for column, name in enumerate(table.schema.names):
        _write_text(sheet, 0, column, name)
    for start in range(0, table.num_rows, _ROWS_AT_A_TIME):
        for column, values in enumerate(columns):
            for row, value in enumerate(values[start : start + _ROWS_AT_A_TIME], start + 1):
                if type(value) is float and math.isfinite(value):
                    sheet.write_number(row, column, value)
                elif isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif isinstance(value, int) and abs(value) < _LARGEST_EXACT_INTEGER:
                    sheet.write_number(row, column, value)
                elif isinstance(value, date):
                    sheet.write_datetime(row, column, value, styles[type(value)])
                elif value and value == value:  # neither empty nor NaN
                    _write_text(sheet, row, column, str(value))
        progress(min(_ROWS_AT_A_TIME, table.num_rows - start))
    book.close()
    sheet.table.clear()  # the workbook is a cycle, and would keep its cells until it is collected
    sink.write(file.getbuffer())


def _values(column: pa.ChunkedArray, is_untyped: bool) -> Sequence[object]:
    kind = column.type
    if is_untyped:
        return spreadsheet_numbers(column)
    is_native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if pa.types.is_decimal(kind) and kind.precision <= 15:
        return list(column.cast(pa.string()).cast(pa.float64()).to_pylist())
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        is_native = all(year in _YEARS for year in pc.min_max(pc.year(column)).as_py().values())
        column = (
            column.cast(pa.timestamp("us"), safe=False)
            if is_native and pa.types.is_timestamp(kind)
            else column
        )
    return list((column if is_native else as_text(column)).to_pylist())


def _write_text(sheet: Worksheet, row: int, column: int, text: str) -> None:
    """Never as a formula or a link. The library's code is not 0 if it had to cut the text."""
    if _NOT_IN_XML.search(text) or (text and sheet.write_string(row, column, text)):
        raise TableError(
            f"xlsx cannot hold {quoted(text)}, which is too long or has a control character: "
            "write another format"
        )
