"""The summary that an output carries with it, for `--prior` to read back."""

from collections.abc import Mapping
from io import BufferedReader

import orjson
import pyarrow as pa

from ebshrink.tables.errors import unreadable

# In a schema's metadata: whatever goes with the columns, as one JSON object.
FIELDS_KEY = b"ebshrink"
# The file that marks a folder of parts as finished. It holds their summary.
FINISHED = "_SUCCESS"


def summary_json(summary: Mapping[str, object]) -> bytes:
    return orjson.dumps(summary, option=orjson.OPT_SERIALIZE_NUMPY)


def stored_fields(file: BufferedReader) -> bytes | None:
    """None unless it is Parquet or Arrow, and empty if it has none. The rows are not read."""
    start = file.peek(6)
    if not start.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        return None
    import pyarrow.parquet as pq

    source = file if file.seekable() else pa.BufferReader(file.read())
    try:
        if start.startswith(b"PAR1"):
            schema = pq.read_schema(source)
        else:
            schema = (pa.ipc.open_file if start.startswith(b"ARROW1") else pa.ipc.open_stream)(source).schema
    except (pa.ArrowException, OSError) as error:
        raise unreadable("--prior file", error) from None
    return bytes((schema.metadata or {}).get(FIELDS_KEY, b""))
