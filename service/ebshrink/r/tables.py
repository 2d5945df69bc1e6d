"""A data frame, read as the command reads a file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import suggestion
from ebshrink.r.calls import as_json, column, for_r, worded
from ebshrink.tables.arrays import from_floats
from ebshrink.tables.lists import as_list
from ebshrink.tables.options import TYPED_OPTIONS, TableOptions
from ebshrink.tables.shrink import new_columns, refuse_taken, shrink_table
from ebshrink.tables.source import Source


@for_r
def shrink(names: Sequence[str], columns: Sequence[Any], options: str) -> dict[str, Any]:
    """Only the new columns go back, so that the user's keep their types."""
    source = Source(pa.Table.from_arrays(list(map(_cells, columns)), list(names)))
    shrunk = shrink_table(source, TableOptions(**dict(map(_typed, orjson.loads(options).items()))))
    new = new_columns(source, shrunk.result.posterior, shrunk.columns, shrunk.options)
    new = {shrunk.options.prefix + name: values for name, values in new.items()}
    refuse_taken(source.table, list(new))
    told = {"used": shrunk.used, "answers": shrunk.answers(), "prefix": shrunk.options.prefix}
    return {
        "posterior": new,
        "summary": as_json(shrunk.summary() | told),
        "warnings": worded(shrunk.result.warnings),
    }


def _cells(given: Any) -> pa.Array | pa.ChunkedArray:
    return (
        from_floats(column(given)) if isinstance(given, np.ndarray) else pa.array(column(given), pa.string())
    )


def _typed(option: tuple[str, Any]) -> tuple[str, Any]:
    """As it would be typed after its flag."""
    name, value = option
    if name not in TYPED_OPTIONS:
        raise InputError(f"is not an argument; {suggestion(name, TYPED_OPTIONS)}", name)
    if TYPED_OPTIONS[name].type is bool and not isinstance(value, bool):
        raise InputError("must be TRUE or FALSE", name)
    if TYPED_OPTIONS[name].type is not str or isinstance(value, str):
        return name, value
    is_flat = isinstance(value, list) and not any(isinstance(each, list | Mapping) for each in value)
    return name, as_list(map(str, value)) if is_flat else as_json(value)
