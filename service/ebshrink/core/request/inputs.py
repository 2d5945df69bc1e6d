"""Checks on the values that callers give."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.errors import InputError


def suggestion(name: object, known: Collection[str]) -> str:
    close = get_close_matches(str(name)[:60].lower(), known, 1, 0.7)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def is_missing(value: object) -> bool:
    """None, NaN, and pandas's NA and NaT."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def number_in(value: object, field: str, minimum: float, maximum: float, also: str = "") -> float:
    if not (_is_number(value) and minimum <= _as_float(value) <= maximum):
        raise InputError(f"must be a number from {minimum:g} to {maximum:g}{also}", field)
    return _as_float(value)


def whole_number_in(value: object, field: str, minimum: int, maximum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"must be a whole number from {minimum:,} to {maximum:,}", field)
    return int(value)


def numbers(values: object, field: str, count: int | None = None) -> Array:
    """A column of floats, with NaN for what is missing. With `count`, one number stands for every row."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    column = _from_list(values) if isinstance(values, list | tuple) else np.asarray(values)
    if column.ndim == 0 and count is not None and _is_number(column.item()):
        return np.broadcast_to(_as_float(column.item()), count)
    if column.ndim != 1:
        raise InputError(f"must be {'a number or ' * (count is not None)}a flat list of numbers", field)
    if count is not None:
        require_length(len(column), count, field)
    if column.dtype.kind in "mM":
        raise InputError("must be numbers, not dates or times", field)
    if column.dtype.kind in "fiu":
        return column.astype(float, copy=False)
    return np.array([_cell(value, field, row) for row, value in enumerate(column.tolist())], float)


def matrix(values: object, field: str, shape: tuple[int, ...] | None = None) -> Array:
    """Rows of floats, with NaN for what is missing. With `shape`, one number stands for every cell."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    table = _from_rows(values, field) if isinstance(values, list | tuple) else np.asarray(values)
    if table.ndim == 0 and shape is not None and _is_number(table.item()):
        return np.broadcast_to(_as_float(table.item()), shape)
    if table.ndim != 2:
        raise InputError(f"must be {'a number or ' * (shape is not None)}a list of rows of numbers", field)
    if shape is not None and table.shape != shape:
        raise InputError("is {:,} × {:,} but z is {:,} × {:,}".format(*table.shape, *shape), field)
    if table.dtype.kind in "fiu":
        return table.astype(float, copy=False)
    try:
        return numbers(table.ravel(), field).reshape(table.shape)
    except InputError as error:
        raise in_matrix(error, table.shape[1]) from None


def in_matrix(error: InputError, width: int, first_row: int = 0) -> InputError:
    """An error about a place in a flattened matrix, told by row and column."""
    row, column = divmod(error.row or 0, width)
    return InputError(f"in column {column}: {error.reason}", error.field, first_row + row)


def _from_rows(rows: Sequence[Any], field: str) -> Any:
    for place, row in enumerate(rows):
        if not (isinstance(row, list | tuple) or np.ndim(row) == 1):
            raise InputError("must be a row: a list with a number for each condition", field, place)
        if len(row) != len(rows[0]):
            reason = (
                f"has {len(row):,} values but the first row has {len(rows[0]):,}; use null for a missing one"
            )
            raise InputError(reason, field, place)
    return _from_list(list(chain.from_iterable(rows))).reshape(len(rows), len(rows[0]) if rows else 0)


def _from_list(values: Sequence[Any]) -> Any:
    """Floats, if NumPy cannot mistake any of the values for a number, and otherwise objects."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(values, float)
    return np.fromiter(values, object, len(values))


def require_length(length: int, count: int, field: str) -> None:
    if length != count:
        reason = f"has {length:,} values but there are {count:,} rows; the lengths must match"
        raise InputError(reason, field, min(length, count))


def _cell(value: object, field: str, row: int) -> float:
    if _is_number(value):
        return _as_float(value)
    if is_missing(value):
        return math.nan
    if isinstance(value, str) and value in ("NA", "NaN", "Inf", "-Inf"):
        advice = 'In R, write the JSON with jsonlite::toJSON(…, na = "null", digits = NA)'
        raise InputError(f"must be a number or null, not the text {value!r}. {advice}", field, row)
    kind = "a boolean" if isinstance(value, bool | np.bool_) else "text" if isinstance(value, str) else "this"
    raise InputError(f"must be a number or null, and {kind} is neither", field, row)


def refuse_first(bad: Mask, reason: str, field: str) -> None:
    if bad.any():
        raise InputError(reason, field, int(bad.argmax()))


def finite_numbers(values: object, field: str) -> Array:
    column = numbers(values, field)
    refuse_first(~(np.abs(column) <= LARGEST), f"must be a number from {-LARGEST:g} to {LARGEST:g}", field)
    return column


def read_labels(group: Any, count: int, field: str = "group") -> tuple[list[str], Indices]:
    """The labels in order of first appearance, and each row's place among them."""
    if not isinstance(group, list | tuple):
        group = np.asarray(group)
        if group.ndim != 1:
            raise InputError("must be a flat list with a label for each row", field)
        if group.dtype.kind in "iu" and len(group) == count:
            labels, first, inverse = np.unique(group, return_index=True, return_inverse=True)
            order = first.argsort()
            return list(map(str, labels[order].tolist())), order.argsort()[inverse]
        # Nanoseconds would come out as whole numbers.
        group = (group.astype("datetime64[us]") if group.dtype.kind == "M" else group).tolist()
    require_length(len(group), count, field)
    if not set(map(type, group)) <= {str, int}:
        group = [read_label(label, field, row) for row, label in enumerate(group)]
    places: dict[str, int] = {}
    place_of = {label: places.setdefault(str(label), len(places)) for label in dict.fromkeys(group)}
    return list(places), np.fromiter(map(place_of.__getitem__, group), np.intp, count)


def label_text(label: Any) -> str | None:
    """Text, a boolean, a date or a whole number as a label. Anything else is None."""
    if isinstance(label, str):
        return label
    if isinstance(label, bool | np.bool_):
        return "true" if label else "false"
    if isinstance(label, date) and not is_missing(label):
        return label.isoformat().removesuffix("T00:00:00")
    return str(int(label)) if _is_number(label) and _as_float(label).is_integer() else None


def read_label(label: object, field: str, row: int) -> str:
    if (text := label_text(label)) is None:
        reason = "a label must be text, a whole number, a boolean or a date, and cannot be missing"
        raise InputError(reason, field, row)
    return text
