"""Reading JSON Lines: one object a row."""

import io
import json
import math
import sys

from ebshrink.tables.cells import as_table
from ebshrink.tables.errors import TableError
from ebshrink.tables.limits import Limits
from ebshrink.tables.source import Source

_LONGEST_LINE = 2**22
_ROWS_BETWEEN_CHECKS = 1000
_NOT_LINES = "JSON is read only as JSON Lines, with one object on each line"


def _fraction(text: str) -> float | str:
    """A p-value such as 1e-400 stays as it was written."""
    value = float(text)
    return text if abs(value) < sys.float_info.min and text.lower().partition("e")[0].strip("-0.") else value


def _whole(text: str) -> int | str:
    return int(text) if math.isfinite(float(text)) else text


# Unlike the faster parsers, this one takes the NaN that Python writes, and a column of mixed types.
_parse = json.JSONDecoder(parse_float=_fraction, parse_int=_whole).decode


def read_json_lines(text: bytes, limits: Limits) -> Source:
    limits.check_shape(text.count(b"}\n") + text.count(b"}\r\n"), 1)
    columns: dict[str, list[object]] = {}
    lines: list[int] = []
    for number, line in enumerate(io.BytesIO(text), 1):
        if line.isspace():
            continue
        row = _row(line, number)
        added = [name for name in row if name not in columns]
        if added or not len(lines) % _ROWS_BETWEEN_CHECKS:
            limits.check_shape(len(lines) + 1, len(columns) + len(added))
            columns |= {name: [None] * len(lines) for name in added}
        for name, cells in columns.items():
            cell = row.get(name)
            cells.append(json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell)
        lines.append(number)
    limits.check_shape(len(lines), len(columns))
    if len(lines) == 1 and all(isinstance(cell, list | dict) for cell in row.values()):
        raise TableError(f"the file holds whole columns. {_NOT_LINES}")
    try:
        table, mixed = as_table(list(columns), list(columns.values()))
    except UnicodeEncodeError:
        raise TableError("the file holds half of a surrogate pair, which is no character") from None
    return Source(table, lambda row: f"line {lines[row]}", mixed)


def _row(line: bytes, number: int) -> dict[str, object]:
    if len(line) > _LONGEST_LINE:
        raise TableError(f"line {number} is longer than {_LONGEST_LINE:,} bytes. {_NOT_LINES}")
    try:
        row = _parse(line.decode())
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise TableError(f"line {number} is not a whole JSON object. {_NOT_LINES}")
    return row
