"""Reading Parquet and Arrow, whose few bytes can stand for a great many."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.tables.arrow_types import without_views
from ebshrink.tables.errors import unreadable
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.source import Source

_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError, struct.error, EOFError)


def read_parquet(data: bytes, limits: Limits) -> Source:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if limits != NO_LIMITS:
            _check_parquet(data, file.metadata, limits)
        table = file.read()
        table.validate(full=True)
    except _DAMAGE as error:
        raise unreadable("Parquet file", error) from None
    return Source(without_views(table))


def read_arrow(data: bytes, limits: Limits) -> Source:
    is_file = data.startswith(b"ARROW1")
    try:
        if limits != NO_LIMITS:
            messages = _file_messages(data) if is_file else pa.ipc.MessageReader.open_stream(data)
            limits.check_bytes(sum(map(_decompressed_bytes, messages)))
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).read_all()
        limits.check_shape(table.num_rows, table.num_columns)
        table.validate(full=True)
        if limits != NO_LIMITS:
            limits.check_bytes(sum(_plain_bytes(part) for column in table.columns for part in column.chunks))
    except _DAMAGE as error:
        raise unreadable("Arrow file", error) from None
    return Source(without_views(table))


def _check_parquet(data: bytes, metadata: "pa.parquet.FileMetaData", limits: Limits) -> None:
    import pyarrow.parquet as pq

    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    limits.check_shape(sum(group.num_rows for group in groups), metadata.num_columns)
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    limits.check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks))
    limits.check_bytes(sum(chunk.num_values for chunk in chunks))
    # The footer does not say how long repeated strings are, so measure them without expanding them.
    strings = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    prefixed = {chunk.path_in_schema for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings}
    prefixed |= {chunk.path_in_schema for chunk in chunks if "DELTA_LENGTH_BYTE_ARRAY" in chunk.encodings}
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=sorted(strings - prefixed))
    size = 0
    for batch in file.iter_batches(batch_size=256 if prefixed else 2**18):
        size += sum(map(_plain_bytes, batch.columns))
        limits.check_bytes(size)


def _plain_bytes(array: pa.Array) -> int:
    """An array's size once every value that it shares between rows is written out."""
    kind = array.type
    if len(array) == 0:
        return 0
    if pa.types.is_dictionary(kind):
        if pa.types.is_string(kind.value_type) or pa.types.is_large_string(kind.value_type):
            return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
        return len(array) * _longest(array.dictionary)
    if kind in (pa.string_view(), pa.binary_view()):
        return int(_view_lengths(array).sum())
    if pa.types.is_run_end_encoded(kind):
        return len(array) * _longest(array.values)
    if pa.types.is_struct(kind):
        return sum(map(_plain_bytes, array.flatten()))
    if hasattr(array, "values"):  # lists and maps
        return _plain_bytes(array.values)
    return max(int(array.nbytes), len(array))


def _longest(values: pa.Array) -> int:
    if values.type in (pa.string_view(), pa.binary_view()):
        return int(_view_lengths(values).max(initial=0))
    if values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return int(pc.max(pc.binary_length(values)).as_py() or 0)
    return 8 if pa.types.is_primitive(values.type) else _plain_bytes(values)


def _view_lengths(array: pa.Array) -> "np.ndarray[tuple[int], np.dtype[np.uint32]]":
    return np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)[::4]


# Arrow decompresses a batch without saying first how large it will be. The sizes are in the format's
# flatbuffers (Message.fbs and File.fbs), of which these read the few fields needed.


def _field(buffer: bytes, table: int, index: int) -> int | None:
    """Where the table or vector in a flatbuffer table's field starts."""
    vtable = table - struct.unpack_from("<i", buffer, table)[0]
    slot = 4 + 2 * index
    if slot >= struct.unpack_from("<H", buffer, vtable)[0]:
        return None
    offset = struct.unpack_from("<H", buffer, vtable + slot)[0]
    return _follow(buffer, table + offset) if offset else None


def _follow(buffer: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", buffer, position)[0])


def _structs(buffer: bytes, vector: int | None, layout: str) -> Iterator[tuple[int, ...]]:
    if vector is not None:
        for index in range(struct.unpack_from("<I", buffer, vector)[0]):
            yield struct.unpack_from(layout, buffer, vector + 4 + index * struct.calcsize(layout))


def _file_messages(data: bytes) -> Iterator[pa.Message]:
    pa.ipc.open_file(data)  # verifies the footer
    footer = data[-10 - struct.unpack("<i", data[-10:-6])[0] : -10]
    for dictionaries_then_batches in (2, 3):
        blocks = _field(footer, _follow(footer, 0), dictionaries_then_batches)
        for offset, _, _ in _structs(footer, blocks, "<qqq"):
            yield pa.ipc.read_message(pa.py_buffer(data)[offset:])


def _decompressed_bytes(message: pa.Message) -> int:
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _field(metadata, _follow(metadata, 0), 2)
    if batch is not None and message.type == "dictionary":
        batch = _field(metadata, batch, 1)
    if batch is None or _field(metadata, batch, 3) is None:  # not compressed
        return int(message.body.size)
    buffers = _structs(metadata, _field(metadata, batch, 2), "<qq")
    return sum(max(struct.unpack_from("<q", message.body, start)[0], size) for start, size in buffers if size)
