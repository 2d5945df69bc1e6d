"""A shard's rows, with their new columns, as a Parquet part."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ebshrink.cluster.shards import FileShard
from ebshrink.core.numerics.arrays import Column
from ebshrink.tables.errors import TableError
from ebshrink.tables.locations import Location, move
from ebshrink.tables.shrink import new_columns, with_posterior
from ebshrink.tables.source import Source


@contextmanager
def attempt_at(path: Location) -> Iterator[BinaryIO]:
    """Each attempt writes a file of its own and then renames it, so a task may safely run twice."""
    attempt = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    with attempt.open("xb") as file:
        yield file
    move(attempt, path)


def write_part(
    shard: FileShard,
    part: tuple[Location, int],
    no_rows: Mapping[str, Column],
    blocks: Iterable[tuple[pa.Table, Mapping[str, Column]]],
) -> None:
    """`part` is its path and its number of rows, and each block is input rows with their new columns.

    `no_rows` gives those columns' names and types.
    """
    (path, expected), reading = part, shard.reading

    def joined(table: pa.Table, posterior: Mapping[str, Column]) -> pa.Table:
        new = new_columns(Source(table), posterior, reading.columns, reading.options)
        return with_posterior(table, new, reading.options.prefix)

    schema = joined(reading.schema.empty_table(), no_rows).schema
    # Doubles seldom repeat, and Arrow is slow to find that out.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    rows = 0
    with attempt_at(path) as file, pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        for table, posterior in blocks:
            writer.write_table(joined(table, posterior))
            rows += table.num_rows
        if rows != expected:
            raise TableError(
                f"{shard.name} changed during the run: it had {expected:,} rows, and now {rows:,}"
            )
