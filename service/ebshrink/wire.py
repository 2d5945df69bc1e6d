"""Requests and results as Arrow IPC streams, for the service and its client.

Columns of numbers travel as the stream's columns, uncopied. All else is one JSON object in the schema's
metadata, in which infinite and undefined numbers are spelled Infinity and NaN.
"""

import io
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from ebshrink.core.numerics.arrays import Column
from ebshrink.core.request.covariate_columns import Labels, named_columns, read_covariates
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.inputs import matrix, numbers
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.record import Record, answer_fields
from ebshrink.tables.arrays import from_mask
from ebshrink.tables.metadata import FIELDS_KEY

ARROW = "application/vnd.apache.arrow.stream"
CONTRAST_PREFIX, COVARIATE_PREFIX = "contrasts.", "covariates."


class Pieces(io.RawIOBase):
    """A file that keeps what is written to it as it is. Arrow hands it whole columns without a copy."""

    def __init__(self) -> None:
        self.written: list[Any] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written.append(data if isinstance(data, bytes | pa.Buffer) else bytes(data))
        return len(self.written[-1])


def arrow_pieces(columns: Mapping[str, Column], fields: bytes) -> list[Any]:
    """A stream, in pieces, of columns that have one length. A matrix becomes a column of lists."""
    arrays = [_arrow_column(values) for values in columns.values()]
    schema = pa.schema(zip(columns, (array.type for array in arrays), strict=True), {FIELDS_KEY: fields})
    sink = Pieces()
    with pa.ipc.new_stream(sink, schema) as stream:
        stream.write_batch(pa.record_batch(arrays, schema=schema))
    return sink.written


def request_pieces(request: object) -> list[Any]:
    """A request as a stream. The first column sets the length, and one number may stand for any other."""
    columns: dict[str, Column] = {}
    fields: dict[str, Any] = {}
    for name, entry in declared(type(request)).items():
        value = getattr(request, name)
        if entry.kind is Kind.COLUMN and value is not entry.default:
            column = numbers(value, name, next(map(len, columns.values()), None))
            if columns and len(column) and not column.strides[0]:
                fields[name] = column[0]
            else:
                columns[name] = column
        elif entry.kind is Kind.CELLS and value is not entry.default:
            cells = matrix(value, name, next((each.shape for each in columns.values()), None))
            if columns and cells.size and not any(cells.strides):
                fields[name] = cells[0, 0]
            elif cells.size:
                columns[name] = cells
            else:  # Arrow has no lists of size 0
                fields[name] = cells
        elif entry.kind is Kind.COVARIATES and value is not None:
            read = read_covariates(value, len(next(iter(columns.values()))))
            # Labels go as JSON, and the null that keeps each other column's place is filled from the stream.
            fields[name] = dict.fromkeys(named_columns(value))
            for covariate, each in read.items():
                if isinstance(each, Labels):
                    fields[name][covariate] = each.tolist()
                else:
                    columns[COVARIATE_PREFIX + covariate] = each
        elif value is not entry.default:
            fields[name] = value
    return arrow_pieces(columns, _json(fields))


def result_pieces(result: Mapping[str, Any]) -> list[Any]:
    """A result's `to_dict()` as a stream."""
    if "best" in result:
        # A plan is small, and its columns are nested.
        return arrow_pieces({"s": result["s"]}, _json(result))
    if "posterior" not in result:
        columns = {name: value for name, value in result.items() if isinstance(value, np.ndarray)}
        return arrow_pieces(columns, _json({name: result[name] for name in result if name not in columns}))
    contrasts = {CONTRAST_PREFIX + name: values for name, values in result.get("contrasts", {}).items()}
    fields = {name: value for name, value in result.items() if name not in ("posterior", "contrasts")}
    return arrow_pieces(result["posterior"] | contrasts, _json(fields))


def read_result(stream: memoryview, result_type: type) -> dict[str, Any]:
    """A result's `to_dict()`, with its columns of numbers as views of the stream."""
    batch = pa.ipc.open_stream(pa.py_buffer(stream)).read_next_batch()
    columns = {name: _view(batch[name], stream) for name in batch.schema.names}
    fields: dict[str, Any] = json.loads(batch.schema.metadata[FIELDS_KEY])
    if "contrast_names" in fields:
        own = [name for name in columns if name.startswith(CONTRAST_PREFIX)]
        fields["contrasts"] = {name.removeprefix(CONTRAST_PREFIX): columns.pop(name) for name in own}
    return fields | ({"posterior": columns} if "posterior" in answer_fields(result_type) else columns)


def _json(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Prior | Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Real | Decimal):
        return float(value)
    # What no field takes goes as an empty object, for the service to refuse by name.
    return list(value) if isinstance(value, Iterable) else {}


def _view(column: pa.Array, stream: memoryview) -> Column:
    if pa.types.is_fixed_size_list(column.type):
        items = _view(column.values, stream)
        return items.reshape(len(column), column.type.list_size, *items.shape[1:])
    if pa.types.is_boolean(column.type):
        return np.array(column.to_numpy(zero_copy_only=False))
    # Arrow's own view of the same memory would be read-only.
    start = column.buffers()[1].address - pa.py_buffer(stream).address if len(column) else 0
    return np.frombuffer(stream, np.float64, len(column), start)


def _arrow_column(values: Column) -> pa.Array:
    # pa.array would import pandas.
    if values.dtype == bool:
        return from_mask(values)
    buffer = pa.py_buffer(np.ascontiguousarray(values, np.float64))
    column = pa.Array.from_buffers(pa.float64(), values.size, [None, buffer])
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
