"""A column's cells as numbers."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import Remedy, remedy
from ebshrink.tables.arrays import any_holds, as_text, first_true, is_text, matches, only, to_floats
from ebshrink.tables.errors import TableError, listed
from ebshrink.tables.lists import as_list
from ebshrink.tables.notation import NotationError, decimal_mark, may_have_thousands, respelled, tidied
from ebshrink.tables.options import TableOptions, as_number
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import MISSING, NUMBER, WITHHELD

_DECIMALS = {None: None, "point": ".", "comma": ","}
# As in <5, or in the 250,000+ and 2,500- of a census.
_BOUND = r"[<>][+-]?[\d.,]+%?|[\d.,]+%?[+-]"
_YES, _NO = "yes|y|true", "no|n|false"
_ROWS_JUDGED, _MOST_MARKS, _LONGEST_MARK = 1000, 12, 40


class NoNumberError(TableError):
    """A cell holds other text."""


def read_numbers(source: Source, column: int, options: TableOptions, field: str | None = None) -> Array:
    """NaN stands for a missing mark. Any other text is an error that names its place."""
    cells = source.table.column(column)
    if _is_numeric(cells.type):
        return _without_codes(to_floats(cells), options)
    if (values := _plain_numbers(cells, options)) is not None:
        return values
    return parsed(number_text(source, column, options, field), source, column, options, field)


def _plain_numbers(cells: pa.ChunkedArray, options: TableOptions) -> Array | None:
    """If every cell is as a program writes it."""
    if is_text(cells.type) and options.decimal is None and not may_have_thousands(cells):
        with suppress(pa.ArrowInvalid):
            return _without_codes(to_floats(cells), options)
    return None


def number_text(
    source: Source, column: int, options: TableOptions, field: str | None = None
) -> pa.ChunkedArray:
    """The cells as Arrow spells numbers, but for % and bounds, with null for a missing mark."""
    if options.decimal not in _DECIMALS:
        raise TableError(f"{quoted(options.decimal)} is not point or comma", "decimal")
    text = _unmarked(source.table.column(column), options)
    if field in ("z", "events", "covariates") and _may_have_bounds(text):
        text = only(text, pc.invert(matches(text, _BOUND)))
    if field in ("weights", "events"):
        text = _with_answers(text)
    try:
        return respelled(text, source, column, field, _DECIMALS[options.decimal])
    except NotationError as error:
        raise source.error(
            error.reason.format(_cell(source, column, error.row)), error.row, column, field, error.remedies
        ) from None


def decimal_of(source: Source, fields: Mapping[int, str | None], options: TableOptions) -> str | None:
    """As `--decimal`, if these columns have commas or thousands marks, and one decimal mark."""
    marks = set()
    for column, field in fields.items():
        if is_text((cells := source.table.column(column)).type):
            with suppress(NotationError):
                marks.add(decimal_mark(_unmarked(cells, options), source, column, field, None))
    names = [name for name, mark in _DECIMALS.items() if mark and mark in marks]
    return names[0] if len(names) == 1 else None


def parsed(
    text: pa.ChunkedArray, source: Source, column: int, options: TableOptions, field: str | None = None
) -> Array:
    """The numbers that `number_text` spells. Percentages stay percentages: 6.9% is 6.9."""
    with suppress(pa.ArrowInvalid):
        return _without_codes(to_floats(text), options)
    if any_holds(text, "%") and pc.any(matches(text, ".+%")).as_py():
        if (bare := first_true(matches(text, r"[^%]*[1-9][^%]*"))) is not None:
            reason = f"{quoted(text[bare].as_py())} has no percent sign, but other cells have one"
            raise source.error(reason, bare, column, field)
        text = pc.replace_substring_regex(text, "%$", "")
    try:
        return _without_codes(to_floats(text), options)
    except pa.ArrowInvalid:
        row = first_true(pc.invert(matches(text, f"{NUMBER}|nan"))) or 0
        error = source.error(
            f"{_cell(source, column, row)} is neither a number nor a missing mark", row, column
        )
        raise NoNumberError(error.reason, field, row) from None


def advice_on_marks(source: Source, columns: Iterable[int], options: TableOptions) -> list[Remedy]:
    """Every text in these columns that could be a mark. To drop the likes of 0.85a would lose a number."""
    marks: dict[str, None] = {}
    for cells in map(source.table.column, columns):
        if is_text(cells.type):
            written = pa.chunked_array([pc.utf8_trim_whitespace(as_text(cells)).unique()])
            text = _unmarked(written, options)
            is_mark = pc.invert(matches(text, rf"{NUMBER}|.*\d[.,]\d.*|[\pN\pP]+\pN|[<>(]?[\d.,]+[%+)-]?"))
            marks |= dict.fromkeys(written.filter(is_mark)[: _MOST_MARKS + 1].to_pylist())
    if not 0 < len(marks) <= _MOST_MARKS or not all(
        it.isprintable() and len(it) < _LONGEST_MARK for it in marks
    ):
        return []
    given = as_list([*options.missing_marks(), *marks])
    return [remedy(f"read {listed(list(marks))} as missing", missing=given)]


def has_thousands_points(source: Source, column: int, values: Array) -> bool:
    """Whether a cell such as 10.125 became one of these `values`, of a thousand or more."""
    cells = source.table.column(column)[:_ROWS_JUDGED]
    row = first_true(matches(cells, r" *\d{1,3}\.\d{3} *")) if is_text(cells.type) else None
    return row is not None and bool(values[row] >= 1000)


def bounded_rows(cells: pa.ChunkedArray, options: TableOptions) -> int:
    """How many cells hold a bound in place of a number."""
    if not (is_text(cells.type) and _may_have_bounds(pc.utf8_trim_whitespace(as_text(cells)))):
        return 0
    return int(pc.sum(matches(_unmarked(cells, options), _BOUND), min_count=0).as_py())


def _may_have_bounds(text: pa.ChunkedArray) -> bool:
    """Far quicker than to match each cell."""
    has_sign = any(any_holds(text, mark) for mark in "<>≤≥")
    return has_sign or any(pc.any(pc.ends_with(text, mark)).as_py() for mark in "+-")


def numbers_or_nan(
    source: Source, column: int, options: TableOptions, some: pa.ChunkedArray | None = None
) -> Array:
    """For a look at any column, or at `some` of its cells, with no complaint. A bound such as <0.001 is 0."""
    cells = source.table.column(column) if some is None else some
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    if not _is_numeric(cells.type):
        if (values := _plain_numbers(cells, options)) is not None:
            return values
        text = _unmarked(cells, options)
        try:
            text = respelled(text, source, column, "s", _DECIMALS.get(options.decimal))
        except NotationError:
            text = pc.replace_substring(text, ",", ".")
        text = pc.utf8_rtrim(pc.replace_substring_regex(text, "^<.*", "0"), "%")
        cells = only(text, matches(text, NUMBER))
    return _without_codes(to_floats(cells), options)


def holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether any cell is a number."""
    if _is_numeric(cells.type):
        return bool(pc.any(pc.invert(pc.is_null(cells, nan_is_null=True))).as_py())
    parts = (tidied(pc.utf8_trim_whitespace(as_text(each))) for each in (cells[:_ROWS_JUDGED], cells))
    return any(
        pc.any(matches(text, rf"({NUMBER}|\(?[+-]?[\d.,]*\d(e[+-]?\d+)?\)?)%?")).as_py() for text in parts
    )


def holds_words(cells: pa.ChunkedArray) -> bool:
    """Whether its first cells hold text, and no number."""
    head = cells[:_ROWS_JUDGED]
    return not holds_numbers(head) and not pc.all(matches(as_text(head), f"{MISSING}|{WITHHELD}")).as_py()


def in_percent(cells: pa.ChunkedArray) -> bool:
    return is_text(cells.type) and any_holds(as_text(cells), "%")


def _unmarked(cells: pa.ChunkedArray, options: TableOptions) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(as_text(cells))
    marks = "|".join([MISSING, WITHHELD, *map(re.escape, options.missing_marks())])
    text = tidied(only(text, pc.invert(matches(text, marks))))
    if not pc.any(pc.ends_with(text, "-")).as_py():
        return text
    # Ledgers put a minus last. A census does so for one lowest bound, or beside its highest.
    is_ledger = len(text.filter(matches(text, r"[\d.,]+%?-")).unique()) > 1
    if is_ledger and not pc.any(pc.ends_with(text, "+")).as_py():
        return pc.replace_substring_regex(text, r"^([\d.,]+%?)-$", r"-\1")
    return text


def _with_answers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Yes and no as 1 and 0. Beside other numbers, an N may be a missing mark."""
    if not pc.all(matches(text, f"{_YES}|{_NO}|0|1")).as_py():
        return text
    return pc.replace_substring_regex(
        pc.replace_substring_regex(text, f"(?i)^({_YES})$", "1"), f"(?i)^({_NO})$", "0"
    )


def _cell(source: Source, column: int, row: int) -> str:
    return quoted(as_text(source.table.column(column)[row : row + 1])[0].as_py())


def _without_codes(values: Array, options: TableOptions) -> Array:
    """A mark such as -999 is matched by its value, however it is written."""
    codes = [code for code in map(as_number, options.missing_marks()) if code is not None]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
