"""A shuffle through a scratch folder, which brings together the rows of an id from all the files.

Each shard deals its cells into buckets by their id. Each bucket, once scored, deals its results back to the
blocks that they came from. Both are Arrow files with a batch for each reader.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from ebshrink.cluster.runner import report_read
from ebshrink.cluster.shards import FileShard
from ebshrink.cluster.writing import attempt_at
from ebshrink.core.numerics.arrays import Indices
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import MOST_CONDITIONS
from ebshrink.tables.long import Pivot, condition_names, long_cells

_CELLS = pa.schema(
    {
        "id": pa.string(),
        "condition": pa.string(),
        "z": pa.float64(),
        "s": pa.float64(),
        "df": pa.float64(),
        "place": pa.int64(),
    }
)


@dataclass(frozen=True)
class Dealt:
    """What a shard held."""

    name: str
    block_rows: list[int]
    conditions: list[str]
    warnings: list[Notice]


def deal_shard(shard: FileShard, how: tuple[Path, int], index: int) -> Dealt:
    """Writes a batch for each block and bucket. `place` is a cell's row in its block."""
    folder, buckets = how
    dealt = Dealt(shard.name, [], [], [])

    def batches() -> Iterator[pa.Table]:
        for source, measured in shard.measurements():
            with shard.file.blamed():
                cells = long_cells(source, measured, shard.reading.options)
                seen = cells["condition"].unique()[: MOST_CONDITIONS + 1].to_pylist()
                dealt.conditions[:] = condition_names([*dealt.conditions, *seen])
            dealt.block_rows.append(len(cells))
            dealt.warnings.extend((*source.warnings, *measured.warnings))
            bucket = (hash_array(cells["id"].to_numpy()) % np.uint64(buckets)).astype(np.intp)
            order = np.argsort(bucket, kind="stable")
            cells = cells.take(order).append_column("place", pa.array(order, pa.int64()))
            yield from _slices(cells, np.bincount(bucket, minlength=buckets))

    _write(folder / f"cells-{index}", _CELLS, batches())
    return dealt


@dataclass(frozen=True)
class Buckets:
    folder: Path
    count: int
    shards: Sequence[Dealt]

    @property
    def conditions(self) -> list[str]:
        return condition_names([name for each in self.shards for name in each.conditions])

    def first_block(self, shard: int) -> int:
        return sum(len(each.block_rows) for each in self.shards[:shard])

    def gathered(self, bucket: "Bucket") -> tuple[Pivot, Indices]:
        """A bucket's cells in the order of the input, and how many came from each block."""
        batches, origins = [], []
        for index, shard in enumerate(self.shards):
            places = range(bucket.index, len(shard.block_rows) * self.count, self.count)
            batches += _read(self.folder / f"cells-{index}", places)
            origins += [(shard.name, block) for block in range(len(places))]
        sizes = np.array([len(each) for each in batches], np.intp)
        report_read(bucket.size)

        def place(row: int) -> str:
            return f"a row of {origins[int(np.searchsorted(sizes.cumsum(), row, 'right'))][0]}"

        return Pivot(pa.Table.from_batches(batches, _CELLS), self.conditions, place), sizes

    def deal_back(self, bucket: "Bucket", results: pa.Table, sizes: Indices) -> None:
        _write(self.folder / f"results-{bucket.index}", results.schema, _slices(results, sizes))

    def results(self, block: int) -> pa.Table:
        """Of one block, in the order of its rows."""
        paths = (self.folder / f"results-{bucket}" for bucket in range(self.count))
        return pa.Table.from_batches([_read(path, [block])[0] for path in paths]).sort_by("place")


@dataclass(frozen=True)
class Bucket:
    """What a runner needs of a shard. `size` is its share of the input's bytes."""

    index: int
    size: int

    @property
    def name(self) -> str:
        return f"bucket {self.index} of ids"


def _slices(table: pa.Table, sizes: Indices) -> Iterator[pa.Table]:
    return (table[start:end] for start, end in pairwise([0, *sizes.cumsum().tolist()]))


def _write(path: Path, schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    with attempt_at(path) as file, pa.ipc.new_file(file, schema) as writer:
        for each in batches:
            # Written as a table, an empty one would leave no batch.
            writer.write_batch(
                pa.record_batch([column.combine_chunks() for column in each.columns], schema=schema)
            )


def _read(path: Path, places: Iterable[int]) -> list[pa.RecordBatch]:
    with pa.OSFile(bytes(path)) as file:
        reader = pa.ipc.open_file(file)
        return [reader.get_batch(place) for place in places]
