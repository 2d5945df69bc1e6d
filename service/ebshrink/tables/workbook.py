"""Reading xlsx."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from itertools import islice
from typing import Any

import openpyxl
import pyarrow as pa

from ebshrink.core.errors import quoted
from ebshrink.tables.errors import TableError, listed, unreadable
from ebshrink.tables.header import LINES_SEARCHED, Header, find_header
from ebshrink.tables.limits import Limits
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source

MOST_ROWS = 1_048_576
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def read_workbook(data: bytes, options: TableOptions, limits: Limits) -> Source:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
            if "[Content_Types].xml" not in archive.namelist():
                raise TableError("the file is a zip archive but not an xlsx workbook: unpack it first")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheet, header = _choose_sheet(book.worksheets, options)
            source = _read_sheet(sheet, header, limits)
            _refuse_bare_formulas(sheet)
            return source
    except TableError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, XML or its own lookups raise
        raise unreadable("xlsx workbook", error) from None


def _rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some writers declare too small a range
    return islice(sheet.iter_rows(values_only=True), MOST_ROWS)


def _header(sheet: Any, options: TableOptions) -> Header | None:
    head = islice(_rows(sheet), LINES_SEARCHED + (options.header_line or 0))
    rows = [[_cell_text(cell) for cell in row] for row in head]
    filled = [index for index, row in enumerate(rows) if any(row)]
    width = max((column + 1 for row in rows for column, cell in enumerate(row) if cell), default=0)
    return find_header(filled, lambda index, _: (rows[index] + [""] * width)[:width], ["\t"], options)


def _choose_sheet(sheets: Sequence[Any], options: TableOptions) -> tuple[Any, Header]:
    titles = listed([sheet.title for sheet in sheets])
    if options.sheet is not None:
        sheets = [sheet for sheet in sheets if sheet.title.casefold() == options.sheet.casefold()]
        if not sheets:
            raise TableError(f"--sheet: there is no sheet {quoted(options.sheet)}. The sheets are {titles}")
    tables = [(sheet, header) for sheet in sheets if (header := _header(sheet, options))]
    tables = [(sheet, header) for sheet, header in tables if header.known] or tables
    if not tables:
        raise TableError("no header was found: a sheet needs a row of column names above rows of numbers")
    if len(tables) > 1:
        raise TableError(f"several sheets hold a table: choose one with --sheet. The sheets are {titles}")
    return tables[0]


def _read_sheet(sheet: Any, header: Header, limits: Limits) -> Source:
    columns: list[list[Any]] = [[] for _ in range(header.width)]
    lines: list[int] = []
    size = 0
    for line, row in islice(enumerate(_rows(sheet), 1), header.index + 1, None):
        filled = [column for column, cell in enumerate(row) if cell not in (None, "")]
        if not filled:
            continue
        size += sum(len(cell) for cell in row if isinstance(cell, str))  # a shared string is stored once
        limits.check_bytes(size)
        limits.check_shape(len(lines) + 1, max(len(columns), filled[-1] + 1))
        columns += [[None] * len(lines) for _ in range(len(columns), filled[-1] + 1)]
        for column, cells in enumerate(columns):
            cells.append(row[column] if column < len(row) else None)
        lines.append(line)

    names = [*header.cells, *[""] * (len(columns) - header.width)]
    kept = [pair for pair in zip(names, columns, strict=True) if pair[0] or _kinds(pair[1])]
    table = pa.Table.from_arrays([_column(cells) for _, cells in kept], [name for name, _ in kept])
    mixed = [column for column, (_, cells) in enumerate(kept) if _kinds(cells) > {str}]
    title = quoted(sheet.title)
    return Source(table, lambda row: f"sheet {title}, row {lines[row]}", mixed)


def _refuse_bare_formulas(sheet: Any) -> None:
    """A program may save formulas without their values, and openpyxl reads such cells as empty."""
    with sheet._get_source() as file:
        xml = file.read()
    for before in _NO_VALUE.split(xml)[:-1]:
        cell = before.rpartition(b"<c ")[2].partition(b">")[0]
        if b't="str"' not in cell:  # the value is empty text
            name = re.search(rb'\br="([A-Z]{1,3}\d{1,7})"', cell)
            place = f", cell {name[1].decode()}" if name else ""
            raise TableError(
                f"sheet {quoted(sheet.title)}{place}: a formula was saved without its value. "
                "Open the workbook in a spreadsheet program and save it again"
            )


def _kinds(cells: list[Any]) -> set[type]:
    return {type(cell) for cell in cells if cell is not None}


def _column(cells: list[Any]) -> pa.Array:
    kinds = _kinds(cells)
    if kinds == {bool}:
        return pa.array(cells, pa.bool_())
    if kinds == {int} and all(abs(cell or 0) < 2**63 for cell in cells):
        return pa.array(cells, pa.int64())
    if kinds in ({float}, {float, int}):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if kinds == {datetime}:
        if all(cell.time() == time() for cell in cells if cell):
            return pa.array([cell and cell.date() for cell in cells], pa.date32())
        return pa.array(cells, pa.timestamp("ms"))
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _cell_text(cell: Any) -> str:
    return "" if cell is None else str(cell)
