"""Cutting a file into pieces that tasks read apart, each as a stream of tables of bounded size."""

import gzip
import math
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BufferedIOBase, BufferedReader
from itertools import islice, pairwise
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from ebshrink.tables.arrow_types import without_views
from ebshrink.tables.decoding import decode
from ebshrink.tables.delimited import is_json, parse_rows, without_notes
from ebshrink.tables.errors import TableError, unreadable
from ebshrink.tables.layout import HEAD_BYTES, TextLayout, find_layout
from ebshrink.tables.locations import Location
from ebshrink.tables.notes import MOST_NOTES, is_row
from ebshrink.tables.options import TableOptions
from ebshrink.tables.reading import read_table, refuse_other_formats
from ebshrink.tables.source import Source

_LINES_SEARCHED = 1000
_ROWS_A_SAMPLED_ROW, _BYTES_A_SAMPLED_ROW = 50, 4000


@dataclass(frozen=True)
class Sizes:
    """A block of Parquet has at most `rows` rows and `cells` cells, and one of text about `text` bytes."""

    rows: int = 2**19
    cells: int = 2**22
    text: int = 2**23
    blocks_in_a_piece: int = 4


class Piece(Protocol):
    @property
    def size(self) -> int:
        """Its share of the file's bytes."""

    def head(self, rows: int) -> Source:
        """A block from its start, large enough to sample this many rows from."""

    def sources(self, names: Collection[str] | None) -> Iterator[tuple[Source, int]]:
        """The rows in order, each table with its part of `size`. Columns not in `names` may be absent."""


def cut(path: Location, options: TableOptions, sizes: Sizes) -> list[Piece]:
    """As when a file is read whole, its bytes say which format it is."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _cut_parquet(path, sizes)
    is_gzipped, size = start.startswith(b"\x1f\x8b"), path.stat().st_size
    with _opened(path, is_gzipped) as (file, _):
        head = file.read(HEAD_BYTES)
        is_all = not head or (len(head) < min(HEAD_BYTES, sizes.text))
        head += file.readline(HEAD_BYTES)
    refuse_other_formats(head)
    # Arrow, workbooks and UTF-16 cannot be cut at a byte that looks like the end of a line. Any line of
    # JSON may bring a new column.
    if is_all or b"\0" in head or b"\n" not in head or is_json(head.removeprefix(BOM_UTF8)):
        return [_Whole(path, size, options)]
    layout = find_layout(decode(head, options.encoding)[0], options)
    body = sum(map(len, head.splitlines(keepends=True)[: layout.header_line]))
    whole = _Text(path, size, options.encoding, layout, sizes.text, is_gzipped, body, None)
    return [whole] if is_gzipped else whole.split(sizes.text * sizes.blocks_in_a_piece)


@dataclass(frozen=True)
class _Whole:
    path: Location
    size: int
    options: TableOptions

    def head(self, rows: int) -> Source:
        return read_table(self.path.read_bytes(), self.options)

    def sources(self, names: Collection[str] | None) -> Iterator[tuple[Source, int]]:
        yield read_table(self.path.read_bytes(), self.options), self.size


@contextmanager
def _parquet(path: Location) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(bytes(path)) if isinstance(path, Path) else path.open("rb") as raw:
        try:
            # With a buffer, Arrow reads a large row group a little at a time.
            yield pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, OSError) and error.filename:  # the store failed, and the file may be sound
                raise
            raise unreadable("Parquet file", error) from None


def _cut_parquet(path: Location, sizes: Sizes) -> list[Piece]:
    with _parquet(path) as file:
        counts = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        block = max(1, min(sizes.rows, sizes.cells // max(1, file.metadata.num_columns)))
    row_bytes = path.stat().st_size / max(1, sum(counts))
    pieces: list[Piece] = []
    first = start = end = 0
    for index, count in enumerate(counts, 1):
        end += count
        if end > start and (end - start >= block * sizes.blocks_in_a_piece or index == len(counts)):
            size = int((end - start) * row_bytes)
            pieces.append(_RowGroups(path, size, range(first, index), range(start, end), block))
            first, start = index, end
    return pieces


@dataclass(frozen=True)
class _RowGroups:
    path: Location
    size: int
    groups: range
    rows: range
    block: int

    def head(self, rows: int) -> Source:
        return next(replace(self, block=min(self.block, rows * _ROWS_A_SAMPLED_ROW)).sources(None))[0]

    def sources(self, names: Collection[str] | None) -> Iterator[tuple[Source, int]]:
        start = self.rows.start
        with _parquet(self.path) as file:
            present = file.schema_arrow.names
            columns = None if names is None else [name for name in present if name in names]
            for batch in file.iter_batches(self.block, self.groups, columns, use_threads=False):
                source = Source(
                    without_views(pa.Table.from_batches([batch])), _RowsFrom(start), is_block=True
                )
                yield source, self.size * len(batch) // len(self.rows)
                start += len(batch)


@dataclass(frozen=True)
class _RowsFrom:
    start: int

    def __call__(self, row: int) -> str:
        return f"row {self.start + row + 1}"


@contextmanager
def _opened(
    path: Location, is_gzipped: bool
) -> Iterator[tuple[gzip.GzipFile | BufferedReader, BufferedReader]]:
    """The text, and the file under it."""
    with path.open("rb") as raw:
        try:
            yield (gzip.GzipFile(fileobj=raw) if is_gzipped else raw), raw
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise unreadable("gzip file", error) from None


@dataclass(frozen=True)
class _Text:
    """The rows from byte `start` of the text to byte `stop`, or to its end."""

    path: Location
    size: int
    encoding: str | None
    layout: TextLayout
    block: int
    is_gzipped: bool
    start: int
    stop: int | None

    def split(self, length: int) -> list[Piece]:
        ends = {self.start, self.size}
        with self.path.open("rb") as file:
            for index in range(1, math.ceil(self.size / length)):
                file.seek(max(self.start, index * length))
                file.readline()
                if any(map(self._is_whole_row, islice(file, _LINES_SEARCHED))):
                    ends.add(file.tell())
        return [
            replace(self, size=stop - start, start=start, stop=stop) for start, stop in pairwise(sorted(ends))
        ]

    def _is_whole_row(self, line: bytes) -> bool:
        """Other lines may end inside a quoted cell, or among the notes below the table."""
        cells, width = self.layout.cells(line), self.layout.width
        return len(cells) == width and line.count(b'"') % 2 == 0 and is_row(cells, width)

    def _whole_rows(self, file: BufferedIOBase) -> bytes:
        """A block from the start of a row. A quotation mark that never closes is taken for plain text."""
        lines = [file.read(self.block), file.readline(), file.readline()]
        quotes = sum(line.count(b'"') for line in lines)
        while lines[-1] and len(lines) < _LINES_SEARCHED:
            # The notes below the table stay together in its last block.
            is_clear = len(lines) > MOST_NOTES or is_row(self.layout.cells(lines[-1]), self.layout.width)
            if is_clear and quotes % 2 == 0:
                break
            lines.append(file.readline())
            quotes += lines[-1].count(b'"')
        return b"".join(lines)

    def head(self, rows: int) -> Source:
        return next(replace(self, block=min(self.block, rows * _BYTES_A_SAMPLED_ROW)).sources(None))[0]

    def sources(self, names: Collection[str] | None) -> Iterator[tuple[Source, int]]:
        stop = self.stop or sys.maxsize
        with _opened(self.path, self.is_gzipped) as (file, raw):
            file.seek(self.start)
            while (offset := file.tell()) < stop:
                before = raw.tell()
                data = self._whole_rows(file)
                is_last = not file.peek(1) and offset + len(data) <= stop
                source = self._parsed(data[: min(len(data), stop - offset)], offset, is_last)
                yield source, min(raw.tell(), stop) - before
                if not data:
                    return

    def _parsed(self, data: bytes, offset: int, is_last: bool) -> Source:
        """Lines are counted only for an error, as that means reading all that comes before."""
        text, warnings = decode(data, self.encoding) if data else (b"", [])
        text = without_notes(text, self.layout) if is_last else text

        def numbered() -> Source:
            return parse_rows(text, self.layout, self._lines_before(offset) + 1)

        try:
            source = parse_rows(text, self.layout, 1)
        except TableError:
            source = numbered()
        return replace(source, place=lambda row: numbered().place(row), warnings=warnings, is_block=True)

    def _lines_before(self, offset: int) -> int:
        with _opened(self.path, self.is_gzipped) as (file, _):
            lengths = (min(self.block, offset - start) for start in range(0, offset, self.block))
            return sum(file.read(length).count(b"\n") for length in lengths)
