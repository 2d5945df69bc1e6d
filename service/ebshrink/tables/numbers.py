"""A column's cells as numbers."""

from collections.abc import Sequence
from itertools import permutations

import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.arrays import Array
from ebshrink.core.errors import quoted
from ebshrink.tables.arrays import any_holds, as_text, first_true, is_text, to_floats
from ebshrink.tables.errors import TableError
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import MISSING, NUMBER

_LIKE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# A number that a double gives back as it was written: not 007, 1.10, 1e5 or 1e-400.
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.(0|\d{0,20}[1-9]))?|-?[1-9](\.\d{1,17})?[eE][+-]([0-2]?\d?\d|30[0-7])"


def read_numbers(source: Source, column: int, decimal: str | None = None, field: str | None = None) -> Array:
    """NaN stands for a missing mark. Any other text is an error that names its place."""
    cells = source.table.column(column)
    if _is_numeric(cells.type):
        return to_floats(cells)
    if is_text(cells.type) and decimal is None:
        try:
            return to_floats(cells)
        except pa.ArrowInvalid:
            pass
    text = number_text(source, column, decimal, field)
    try:
        return to_floats(text)
    except pa.ArrowInvalid:
        row = first_true(pc.invert(_matches(text, f"{NUMBER}|nan"))) or 0
        reason = f"{quoted(as_text(cells[row : row + 1])[0].as_py())} is neither a number nor a missing mark"
        raise source.error(reason, row, column, field) from None


def number_text(
    source: Source, column: int, decimal: str | None, field: str | None = None
) -> pa.ChunkedArray:
    """The cells as Arrow spells numbers, with null for a missing mark."""
    if decimal not in (None, "point", "comma"):
        raise TableError(f"--decimal: {quoted(decimal)} is not point or comma")
    text = pc.utf8_trim_whitespace(as_text(source.table.column(column)))
    text = pc.replace_substring(_without_missing(text), "−", "-")
    row = first_true(_matches(text, r"[+-]?\d*,\d+(e[+-]?\d+)?"))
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
            if _could_mark_thousands(text, mark) and pc.any(_matches(beside, rf".*[{rival}]\d.*")).as_py():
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
    text = pc.replace_substring(pc.utf8_trim_whitespace(as_text(cells)), ",", ".")
    return bool(pc.any(_matches(text, NUMBER)).as_py())


def fractions_as_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of plain fractions as doubles. Whatever could be an id, or would change, stays text."""
    present = _without_missing(text)
    plain = pc.all(pc.match_substring_regex(present, f"^({_PLAIN_NUMBER})$")).as_py()
    return present.cast(pa.float64()) if plain and not pc.all(_matches(present, r"-?\d+")).as_py() else text


def _without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(_matches(text, MISSING), pa.nulls(1, text.type)[0], text)


def _matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
