"""Writing CSV and TSV.

Arrow's own writer quotes every string or none, and works on one core. This one quotes only where it
must, so that a plain cell comes back as the same bytes.
"""

import gzip
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import IO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.findings.words import FORMULA
from ebshrink.tables.arrays import as_text, characters, one_value, text_scalar, to_floats

_CELLS_IN_A_BLOCK = 2**18


def write_text(
    table: pa.Table, sink: IO[bytes], separator: str, gzipped: bool, progress: Callable[[int], object]
) -> int:
    """Write the table, and count the cells that were kept from running as formulas."""
    names = [one_value(name.encode(), pa.large_string()) for name in table.schema.names]
    step = max(1, _CELLS_IN_A_BLOCK // table.num_columns)
    blocks = [table.slice(start, step) for start in range(0, table.num_rows, step)]
    render = partial(_render, separator=separator, gzipped=gzipped)
    text, guarded = render(pa.Table.from_arrays(names, table.schema.names))
    sink.write(text)
    threads = pa.cpu_count()
    with ThreadPoolExecutor(threads) as pool:
        # A few blocks at a time, so that a slow reader of a pipe does not fill the memory.
        for first in range(0, len(blocks), 4 * threads):
            some = blocks[first : first + 4 * threads]
            for block, (text, count) in zip(some, pool.map(render, some), strict=True):
                sink.write(text)
                guarded += count
                progress(block.num_rows)
    return guarded


def _render(block: pa.Table, separator: str, gzipped: bool) -> tuple[bytes, int]:
    fields, guarded = [], 0
    for finite, columns in groupby(block.columns, _is_finite_double):
        if finite:
            fields.append(_doubles(list(columns), separator))
            continue
        for column in columns:
            text, count = _safe(as_text(column).combine_chunks(), separator)
            fields.append(text)
            guarded += count
    fields[-1] = _joined(fields[-1], text_scalar("\n"))
    lines = characters(pc.binary_join_element_wise(*fields, text_scalar(separator)))
    # A gzip file may hold many members, so blocks compress in parallel.
    return gzip.compress(lines, compresslevel=4, mtime=0) if gzipped else lines, guarded


def _is_finite_double(column: pa.ChunkedArray) -> bool:
    return column.type == pa.float64() and not pc.any(pc.is_inf(column)).as_py()


def _doubles(columns: list[pa.ChunkedArray], separator: str) -> pa.Array:
    """Each row's part for neighbouring columns. orjson prints doubles three times as fast as Arrow."""
    rows = orjson.dumps(
        np.column_stack([to_floats(each) for each in columns]), option=orjson.OPT_SERIALIZE_NUMPY
    )
    rows = rows[2:-2]
    if b"n" in rows:
        rows = rows.replace(b"null", b"")
    text = one_value(rows.replace(b",", separator.encode()), pa.large_string()).cast(pa.string())
    return pc.split_pattern(text, f"]{separator}[").flatten()


def _safe(text: pa.Array, separator: str) -> tuple[pa.Array, int]:
    present, guarded = characters(text), 0
    if any(mark in present for mark in b"=(|"):
        formulas = pc.match_substring_regex(text, FORMULA)
        guarded = formulas.true_count
        text = pc.if_else(formulas, _joined(text_scalar("'"), text), text)
    special = f'{separator}"\r\n'
    if any(mark in present for mark in special.encode()):
        quote = text_scalar('"')
        in_quotes = _joined(quote, pc.replace_substring(text, '"', '""'), quote)
        text = pc.if_else(pc.match_substring_regex(text, f"[{special}]"), in_quotes, text)
    return text, guarded


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, text_scalar(""))
