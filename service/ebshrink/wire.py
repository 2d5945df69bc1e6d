"""Requests and results as Arrow IPC streams, for the service and its client.

Columns of numbers travel as the stream's columns, uncopied. All else is one JSON object in the schema's
metadata, in which infinite and undefined numbers are spelled Infinity and NaN.
"""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from ebshrink import results
from ebshrink.core.arrays import Array
from ebshrink.core.notices import Notice
from ebshrink.core.prior import Prior

ARROW = "application/vnd.apache.arrow.stream"
FIELDS_KEY = b"ebshrink"
_COLUMNS = ("z", "s", "df", "u", "x")
# The type of each field of a result that holds an object, or a list of them.
_TYPES: dict[str, Callable[..., object]] = {
    "prior": Prior,
    "components": Prior,
    "fit": results.Fit,
    "parameter_intervals": results.ParameterInterval,
    "warnings": Notice,
    "groups": results.GroupFit,
    "ranking": results.RankedPrior,
    "families": results.FamilyInfo,
    "parameters": results.ParameterInfo,
}


class Pieces(io.RawIOBase):
    """A file that keeps what is written to it as it is. Arrow hands it whole columns without a copy."""

    def __init__(self) -> None:
        self.written: list[Any] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written.append(data if isinstance(data, bytes | pa.Buffer) else bytes(data))
        return len(self.written[-1])


def arrow_pieces(columns: Mapping[str, Array], fields: bytes) -> list[Any]:
    """A stream, in pieces, of columns that have one length. A matrix becomes a column of lists."""
    arrays = [_arrow_column(values) for values in columns.values()]
    schema = pa.schema(zip(columns, (array.type for array in arrays), strict=True), {FIELDS_KEY: fields})
    sink = Pieces()
    with pa.ipc.new_stream(sink, schema) as stream:
        stream.write_batch(pa.record_batch(arrays, schema=schema))
    return sink.written


def request_pieces(request: Mapping[str, Any]) -> list[Any]:
    """A function's keywords as a stream."""
    columns = {
        name: value
        for name, value in request.items()
        if name in _COLUMNS and isinstance(value, np.ndarray) and value.ndim
    }
    fields = {name: value for name, value in request.items() if name not in columns}
    return arrow_pieces(columns, _json(fields))


def result_pieces(result: Mapping[str, Any]) -> list[Any]:
    """A result's `to_dict()` as a stream."""
    columns = {name: value for name, value in result.items() if isinstance(value, np.ndarray)}
    fields = {name: value for name, value in result.items() if name not in (*columns, "posterior")}
    return arrow_pieces(result.get("posterior", columns), _json(fields))


def read_result(stream: memoryview) -> tuple[dict[str, Any], dict[str, Array]]:
    """A result's typed fields, and its columns as views of the stream."""
    batch = pa.ipc.open_stream(pa.py_buffer(stream)).read_next_batch()
    columns = {name: _view(batch[name], stream) for name in batch.schema.names}
    return _typed_fields(json.loads(batch.schema.metadata[FIELDS_KEY])), columns


def _json(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Prior | results.Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Real | Decimal):
        return float(value)
    # What no field takes goes as an empty object, for the service to refuse by name.
    return list(value) if isinstance(value, Iterable) else {}


def _typed_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _typed(_TYPES[name], value) if name in _TYPES else value for name, value in fields.items()}


def _typed(kind: Callable[..., object], value: Any) -> object:
    if isinstance(value, list):
        return [_typed(kind, item) for item in value]
    return None if value is None else kind(**_typed_fields(value))


def _view(column: pa.Array, stream: memoryview) -> Array:
    if pa.types.is_fixed_size_list(column.type):
        return _view(column.values, stream).reshape(len(column), column.type.list_size)
    # Arrow's own view of the same memory would be read-only.
    start = column.buffers()[1].address - pa.py_buffer(stream).address if len(column) else 0
    return np.frombuffer(stream, np.float64, len(column), start)


def _arrow_column(values: Array) -> pa.Array:
    # pa.array would import pandas.
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.float64))
    flat = pa.Array.from_buffers(pa.float64(), values.size, [None, buffer])
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
