"""A column's cells as numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.tables.arrays import any_holds, as_text, first_true, is_text, to_floats
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions, as_number
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import MISSING, NUMBER, WITHHELD

_SPACE = r"[\s\p{Zs}]"
_TYPESETTING = (
    ("−", "−", "-"),
    ("–", "^–", "-"),
    ("∞", "∞$", "inf"),
    ("*", rf"{_SPACE}*\*+$", ""),
    ("%", f"{_SPACE}+%$", "%"),
    ("<", f"^([pP]{_SPACE}*)?<=?{_SPACE}*", "<"),
    ("≤", f"^≤{_SPACE}*", "<"),
    (">", f"^>{_SPACE}*", ">"),
)
_LIKE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def read_numbers(source: Source, column: int, options: TableOptions, field: str | None = None) -> Array:
    """NaN stands for a missing mark. Any other text is an error that names its place."""
    cells = source.table.column(column)
    if _is_numeric(cells.type):
        return _without_codes(to_floats(cells), options)
    if is_text(cells.type) and options.decimal is None:
        with suppress(pa.ArrowInvalid):
            return _without_codes(to_floats(cells), options)
    return parsed(number_text(source, column, options, field), source, column, options, field)


def parsed(
    text: pa.ChunkedArray, source: Source, column: int, options: TableOptions, field: str | None = None
) -> Array:
    """The numbers that `number_text` spells. Percentages stay percentages: 6.9% is 6.9."""
    if any_holds(text, "%") and pc.any(matches(text, ".+%")).as_py():
        bare = first_true(matches(text, r"[^%]*[1-9][^%]*"))
        if bare is not None:
            reason = f"{quoted(text[bare].as_py())} has no percent sign, but other cells have one"
            raise source.error(reason, bare, column, field)
        text = pc.replace_substring_regex(text, "%$", "")
    try:
        return _without_codes(to_floats(text), options)
    except pa.ArrowInvalid:
        row = first_true(pc.invert(matches(text, f"{NUMBER}|nan"))) or 0
        cell = quoted(as_text(source.table.column(column)[row : row + 1])[0].as_py())
        reason = f"{cell} is neither a number nor a missing mark"
        # Dropping the likes of (0.85) would lose every negative row.
        reason += "" if re.search(r"\d[.,]\d", cell) else ". --missing adds such marks"
        raise source.error(reason, row, column, field) from None


def numbers_or_nan(cells: pa.ChunkedArray, options: TableOptions) -> Array:
    """For a look at any column, with no complaint. A bound such as <0.001 is 0."""
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    if not _is_numeric(cells.type):
        text = pc.replace_substring_regex(_loosely(cells), "^<.*", "0")
        cells = only(text, matches(text, NUMBER))
    return _without_codes(to_floats(cells), options)


def number_text(
    source: Source, column: int, options: TableOptions, field: str | None = None
) -> pa.ChunkedArray:
    """The cells as Arrow spells numbers, but for % and <, with null for a missing mark."""
    decimal = options.decimal
    if decimal not in (None, "point", "comma"):
        raise TableError(f"--decimal: {quoted(decimal)} is not point or comma")
    text = pc.utf8_trim_whitespace(as_text(source.table.column(column)))
    marks = "|".join([MISSING, WITHHELD, *map(re.escape, options.missing_marks())])
    text = _tidied(only(text, pc.invert(matches(text, marks))))
    row = first_true(matches(text, r"[<>+-]?\d*,\d+(e[+-]?\d+)?%?"))
    if decimal == "point" or (decimal is None and row is None):
        return text
    point = first_true(pc.match_substring(text, "."))
    if point is not None:
        if decimal is None and row is not None:
            reason = f"{quoted(text[row].as_py())} has a comma, but other cells have a decimal point"
            raise source.error(reason, row, column, field)
        raise source.error(f"{quoted(text[point].as_py())} is not written with a comma", point, column, field)
    if decimal is None and row is not None and source.separator != ";" and _could_mark_thousands(text, ","):
        reason = (
            f"the comma in {quoted(text[row].as_py())} could mark decimals or thousands. "
            "Pass --decimal comma, or save the numbers without thousands marks"
        )
        raise source.error(reason, row, column, field)
    return pc.replace_substring(text, ",", ".")


def refuse_mixed_marks(source: Source, columns: Sequence[int]) -> None:
    """Beside a column of 120,5, the 1.234 of another is more likely a thousand than a fraction."""
    cells = {column: source.table.column(column) for column in columns}
    texts = {column: as_text(each) for column, each in cells.items() if is_text(each.type)}
    if not any(any_holds(text, ",") for text in texts.values()):
        return
    for (column, text), (other, beside) in permutations(texts.items(), 2):
        text = _without_missing(pc.utf8_trim_whitespace(text))
        for mark, rival in (".,", ",."):
            if _could_mark_thousands(text, mark) and pc.any(matches(beside, rf".*[{rival}]\d.*")).as_py():
                row = first_true(pc.match_substring(text, mark)) or 0
                reason = (
                    f"{quoted(text[row].as_py())} and the numbers in {quoted(source.names[other])} have "
                    "different marks. Save them without thousands marks, and with one decimal mark"
                )
                raise source.error(reason, row, column)


def _could_mark_thousands(text: pa.ChunkedArray, mark: str) -> bool:
    marked = text.filter(pc.match_substring(text, mark))
    return bool(pc.all(pc.match_substring_regex(marked, _LIKE_THOUSANDS)).as_py())


def holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether any cell is a number."""
    if _is_numeric(cells.type):
        return bool(pc.any(pc.invert(pc.is_null(cells, nan_is_null=True))).as_py())
    return bool(pc.any(matches(_loosely(cells), NUMBER)).as_py())


def in_percent(cells: pa.ChunkedArray) -> bool:
    return is_text(cells.type) and any_holds(as_text(cells), "%")


def _tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without a typesetter's minus, stars for significance, and spaces beside % and <."""
    for mark, pattern, replacement in _TYPESETTING:
        if any_holds(text, mark):
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _loosely(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    text = _tidied(pc.utf8_trim_whitespace(as_text(cells)))
    return pc.utf8_rtrim(pc.replace_substring(text, ",", "."), "%")


def _without_codes(values: Array, options: TableOptions) -> Array:
    """A mark such as -999 is matched by its value, however it is written."""
    codes = [code for code in map(as_number, options.missing_marks()) if code is not None]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return only(text, pc.invert(matches(text, MISSING)))


def only(text: pa.ChunkedArray, kept: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(kept, text, pa.nulls(1, text.type)[0])


def matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
