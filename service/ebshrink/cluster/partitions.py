"""Long files as the partitions of a Dask DataFrame, each of which must fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa

from ebshrink.cluster.runner import Runner, report_read
from ebshrink.cluster.shards import FileShard
from ebshrink.cluster.writing import attempt_at
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import MOST_CONDITIONS
from ebshrink.tables.errors import TableError
from ebshrink.tables.locations import Location
from ebshrink.tables.long import condition_names, long_cells

# Shards are packed into partitions of up to the first number of rows. One of more than the second is split.
PARTITION_ROWS, MOST_ROWS = 2**20, 2**22
_BLOCKS_A_COPY = 4


@dataclass(frozen=True)
class Span:
    """Consecutive rows that make one part of the output: a shard, or a `copy` of some of its blocks."""

    shard: FileShard
    rows: int
    size: int
    copy: Location | None = None

    def cells(self) -> Iterator[pa.Table]:
        """Of each block, as `long_cells` gives them."""
        if self.copy:
            yield from self._copied(self.copy.with_name(f"{self.copy.name}-cells"))
        else:
            yield from (cells for cells, _ in _checked(self.shard))

    def tables(self) -> Iterator[pa.Table]:
        """Each block with all of the input's columns."""
        return self._copied(self.copy) if self.copy else (table for table, _ in self.shard.tables())

    def changed(self) -> TableError:
        return TableError(f"{self.shard.name} changed during the run")

    def _copied(self, path: Location) -> Iterator[pa.Table]:
        with path.open("rb") as file:
            yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file))
        report_read(self.size)


@dataclass(frozen=True)
class Partition:
    """`start` is the place of its first row in the whole input, and `size` its share of the input's bytes."""

    spans: list[Span]
    start: int
    size: int

    @property
    def name(self) -> str:
        return f"the partition from row {self.start + 1:,}"


@dataclass(frozen=True)
class Contents:
    """What a shard holds."""

    rows: int
    conditions: list[str]
    warnings: list[Notice]


def _checked(shard: FileShard) -> Iterator[tuple[pa.Table, list[Notice]]]:
    for source, measured in shard.measurements(shard.reading.needed):
        with shard.file.blamed():
            cells = long_cells(source, measured, shard.reading.options)
        yield cells, [*source.warnings, *measured.warnings]


def check_shard(shard: FileShard, *_: object) -> Contents:
    rows, conditions, warnings = 0, list[str](), []
    for cells, own in _checked(shard):
        seen = cells["condition"].unique()[: MOST_CONDITIONS + 1].to_pylist()
        with shard.file.blamed():
            conditions = condition_names([*conditions, *seen])
        rows += len(cells)
        warnings += own
    return Contents(rows, conditions, warnings)


def split_shard(shard: FileShard, _: object, own: tuple[int, Location]) -> list[Span]:
    """Gzipped text and a row group can only be read from their start, so a long one is copied in pieces."""
    rows, stem = own
    spans: list[Span] = []
    blocks = shard.measurements(None)
    while some := list(islice(blocks, _BLOCKS_A_COPY)):
        copy = stem.with_name(f"{stem.name}-{len(spans)}")
        with shard.file.blamed():
            cells = pa.concat_tables(long_cells(*block, shard.reading.options) for block in some)
        _write(copy.with_name(f"{copy.name}-cells"), cells)
        _write(copy, pa.concat_tables(shard.typed(source) for source, _ in some))
        spans.append(Span(shard, len(cells), shard.size * len(cells) // rows, copy))
    return spans


def _write(path: Location, table: pa.Table) -> None:
    with attempt_at(path) as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def plan_partitions(
    runner: Runner, shards: Sequence[FileShard], contents: Sequence[Contents], folder: Location | None
) -> list[Partition]:
    """In the order of the input. `folder` is one that every worker can write in, if there is one."""
    spans = [[Span(shard, each.rows, shard.size)] for shard, each in zip(shards, contents, strict=True)]
    if long := [index for index, each in enumerate(contents) if each.rows > MOST_ROWS]:
        if folder is None:
            raise TableError(
                f"{shards[long[0]].name} has over {MOST_ROWS:,} rows that can only be read in one go. "
                "With --scheduler, --condition then needs -o FOLDER/, where the workers split it"
            )
        own = {index: (contents[index].rows, folder / f"copy-{index}") for index in long}
        for index, copies in zip(long, runner.run("Splitting", split_shard, shards, None, own), strict=True):
            spans[index] = copies
    partitions: list[Partition] = []
    start = 0
    for span in (span for each in spans for span in each if span.rows):
        if partitions and start + span.rows - (last := partitions[-1]).start <= PARTITION_ROWS:
            partitions[-1] = replace(last, spans=[*last.spans, span], size=last.size + span.size)
        else:
            partitions.append(Partition([span], start, span.size))
        start += span.rows
    return partitions
