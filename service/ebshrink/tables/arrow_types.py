"""Arrow's rarer types, for the formats that lack them."""

import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.request.errors import quoted
from ebshrink.tables.arrays import as_text, from_strings, text_scalar
from ebshrink.tables.errors import TableError

# pandas counts periods from 1970, as NumPy does. The capitals are its names before version 2.2.
_UNITS = {
    "Y": "Y",
    "A": "Y",
    "M": "M",
    "D": "D",
    "h": "m",
    "H": "m",
    "min": "m",
    "T": "m",
    "s": "s",
    "S": "s",
}
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


def without_views(table: pa.Table) -> pa.Table:
    """Many of Arrow's functions, and its Parquet writer, take neither runs nor the views of Polars."""
    for place, field in enumerate(table.schema):
        if pa.types.is_run_end_encoded(field.type):
            table = table.set_column(place, field.name, pc.run_end_decode(table.column(place)))
        elif (plain := _plain(field.type)) != field.type:
            table = table.set_column(place, field.with_type(plain), table.column(place).cast(plain))
    return table


def _plain(kind: pa.DataType) -> pa.DataType:
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(kind.value_field.with_type(_plain(kind.value_type)))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(_plain(kind.value_type)), kind.list_size)
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_plain(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    return kind


def for_parquet(table: pa.Table) -> pa.Table:
    """With text for the types that Parquet has not, such as unions."""
    import pyarrow.parquet as pq

    for place, field in enumerate(table.schema):
        if field.type not in (pa.float64(), pa.string(), pa.int64()):
            try:
                pq.write_table(table.select([place])[:1], io.BytesIO())
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
                table = table.set_column(place, field.name, as_text(table.column(place)))
    return table


def readable(table: pa.Table) -> pa.Table:
    """Without the types whose stored numbers would mislead, such as periods and durations."""
    for place, field in enumerate(table.schema):
        cells = table.column(place)
        if pa.types.is_duration(field.type):
            unit = (text_scalar(field.type.unit), text_scalar(" "))
            table = table.set_column(
                place, field.name, pc.binary_join_element_wise(cells.cast(pa.string()), *unit)
            )
        elif field.type == pa.float32():  # or 0.1 would become 0.10000000149
            table = table.set_column(place, field.name, cells.cast(pa.string()).cast(pa.float64()))
        elif (frequency := _frequency(field)) is not None:
            ordinals = cells.cast(pa.int64()).to_pylist()
            known = {each: _period(each, frequency, field.name) for each in set(ordinals) - {None}}
            table = table.set_column(place, field.name, from_strings([known.get(each) for each in ordinals]))
    return table


def _frequency(field: pa.Field) -> str | None:
    """Of a pandas period. Arrow knows the type only once pandas has used it, and else keeps its metadata."""
    if getattr(field.type, "extension_name", "") == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if metadata.get(b"ARROW:extension:name") != b"pandas.period" or stored != pa.int64():
        return None
    found = re.search(rb'"freq": ?"([\w-]+)"', metadata.get(b"ARROW:extension:metadata", b""))
    return found[1].decode() if found else ""


def _period(ordinal: int, frequency: str, name: str) -> str:
    """As pandas prints it."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if unit == "W" and anchor in _WEEKDAYS:
        last = np.datetime64("1969-12-29") + 7 * ordinal + (_WEEKDAYS.index(anchor) + 1) % 7 - 1
        return f"{last - 6}/{last}"
    if unit not in _UNITS:
        raise TableError(f"column {quoted(name)} holds periods of {quoted(frequency)}: save them as text")
    count = np.int64(ordinal * (60 if unit in "hH" else 1))
    return str(count.astype(f"datetime64[{_UNITS[unit]}]")).replace("T", " ")
