"""Columns from cells that each have a type of their own, as in a sheet or in JSON."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from types import NoneType

import numpy as np
import pyarrow as pa

from ebshrink.tables.arrays import from_floats, from_strings

# A double holds every whole number up to here.
_LARGEST_WHOLE = 2**53


@contextmanager
def collector_paused() -> Iterator[None]:
    """Millions of new cells hold no cycles, but the search for them would take a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def as_table(names: Sequence[str], columns: Sequence[Sequence[object]]) -> tuple[pa.Table, list[int]]:
    """The table, and its columns that are text only because they mix text with other cells."""
    kinds = [set(map(type, cells)) - {NoneType} for cells in columns]
    arrays = [_column(cells, kind) for cells, kind in zip(columns, kinds, strict=True)]
    return pa.Table.from_arrays(arrays, list(names)), [
        place for place, kind in enumerate(kinds) if kind > {str}
    ]


def _column(cells: Sequence[object], kinds: set[type]) -> pa.Array:
    if kinds == {bool}:
        return pa.array(cells, pa.bool_())
    if kinds == {date}:
        return pa.array(cells, pa.date32())
    if kinds and kinds <= {date, datetime}:
        return pa.array(np.array(cells, "datetime64[ms]"))
    if kinds and kinds <= {int, float}:
        values = np.array(cells, np.float64)
        is_exact = not (np.abs(values) >= _LARGEST_WHOLE).any()
        if is_exact and not (np.modf(values)[0] != 0)[~np.isnan(values)].any():
            return from_floats(values).cast(pa.int64())
        if float in kinds:
            return from_floats(values)
    return from_strings([cell if cell is None or type(cell) is str else cell_text(cell) for cell in cells])


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    # A sheet's errors, such as #DIV/0!, hold their text as `value`.
    return "" if cell is None else str(getattr(cell, "value", cell))
