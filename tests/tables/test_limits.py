"""Small files that stand for large tables are refused before they are expanded."""

import gzip
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from ebshrink.tables.limits import Limits, TableTooLargeError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.reading import read_table
from tests.tables.files import arrow, parquet, workbook
from tests.tables.test_forms import FORMS

MB = 2**20


def zeros():
    return {"beta": np.zeros(4 * MB)}


def repeated_text():
    return {"id": pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), ["x" * 10_000])}


EXPANDING = {
    "gzip": lambda: gzip.compress(b"0,0\n" * MB) * 100,
    "parquet": lambda: parquet(zeros(), compression="zstd", use_dictionary=False),
    "parquet dictionary": lambda: parquet(repeated_text(), store_schema=False),
    "parquet prefixes": lambda: parquet(
        {"id": ["x" * 10_000] * 4000}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "parquet list": lambda: parquet({"a": pa.ListArray.from_arrays([0, 4 * MB], np.zeros(4 * MB))}),
    "arrow file": lambda: arrow(zeros(), compression="zstd"),
    "arrow stream": lambda: arrow(zeros(), pa.ipc.new_stream, compression="lz4"),
    "arrow dictionary": lambda: arrow(repeated_text()),
    "xlsx": lambda: workbook(a=[["x" * 30_000 + str(row)] for row in range(300)]),
}


@pytest.mark.parametrize("kind", EXPANDING)
def test_expansion_is_refused_before_the_memory_is_spent(kind, arrow_pool):
    data = EXPANDING[kind]()
    assert len(data) < MB
    pool = arrow_pool()
    tracemalloc.start()
    try:
        with pytest.raises(TableTooLargeError, match="2,097,152 bytes"):
            read_table(data, TableOptions(), Limits(bytes=2 * MB))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak + pool.max_memory() < 24 * MB


@pytest.fixture
def arrow_pool():
    usual = pa.default_memory_pool()

    def start():
        POOLS.append(pa.proxy_memory_pool(usual))
        pa.set_memory_pool(POOLS[-1])
        return POOLS[-1]

    yield start
    pa.set_memory_pool(usual)


POOLS = []  # Arrow needs a pool to outlive whatever it allocated


@pytest.mark.parametrize(
    "form", ["clean", "gzip", "parquet", "arrow from Polars", "arrow stream", "xlsx", "JSON Lines"]
)
def test_row_and_cell_limits_are_exact(form):
    data = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    assert read_table(data, TableOptions(), Limits(bytes=MB, rows=3, cells=9)).table.shape == (3, 3)
    for limits, field in [(Limits(rows=2), "rows"), (Limits(cells=8), "cells")]:
        with pytest.raises(TableTooLargeError) as refusal:
            read_table(data, TableOptions(), limits)
        assert refusal.value.field == field


def test_far_too_many_lines_are_refused_before_they_are_decoded():
    undecodable = b"z,s\n" + b"0,1\n" * MB + b"\0"
    with pytest.raises(TableTooLargeError, match="1,000 rows"):
        read_table(undecodable, TableOptions(), Limits(rows=1000))
