"""From files to shards that share their columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ebshrink.cluster.blocks import Block
from ebshrink.cluster.pieces import Piece, Sizes, cut
from ebshrink.cluster.runner import Runner, report_read
from ebshrink.core import request
from ebshrink.core.errors import InputError
from ebshrink.core.table import read_rows
from ebshrink.tables.arrays import from_floats, is_text
from ebshrink.tables.columns import Columns, choose_columns, column_or_number, find_column
from ebshrink.tables.errors import TableError
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.joining import arranged, common_schema, completed
from ebshrink.tables.measurements import measure, refuse_mixed_tests
from ebshrink.tables.numbers import read_numbers
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

# Columns are recognised from about this many rows, taken from the starts of all the files.
_HEAD_ROWS = 20_000


@dataclass(frozen=True)
class Reading:
    """How every shard is read. `schema` holds the input's columns with the types of the output."""

    options: TableOptions
    columns: Columns
    schema: pa.Schema
    needed: frozenset[str]


@dataclass(frozen=True)
class FileShard:
    file: InputFile
    piece: Piece
    reading: Reading = field(repr=False)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.piece.size

    def blocks(self) -> Iterator[Block]:
        return (block for _, block in self._read(self.reading.needed))

    def tables(self) -> Iterator[tuple[pa.Table, Block]]:
        """Each block with all of its columns."""
        for source, block in self._read(None):
            with self.file.blamed():
                cells = [self._typed(source, column) for column in range(len(source.names))]
            yield pa.Table.from_arrays(cells, schema=self.reading.schema), block

    def _typed(self, source: Source, column: int) -> pa.ChunkedArray:
        cells, kind = source.table.column(column), self.reading.schema.field(column).type
        if is_text(cells.type) and pa.types.is_floating(kind):
            return from_floats(read_numbers(source, column, self.reading.options.decimal))
        try:
            return cells.cast(kind)
        except pa.ArrowException as error:
            raise TableError(
                f"column {source.names[column]} does not fit the other files' type: {error}"
            ) from None

    def _read(self, names: frozenset[str] | None) -> Iterator[tuple[Source, Block]]:
        reading = self.reading
        with self.file.blamed():
            for source, size in self.piece.sources(names):
                if source.table.num_rows:
                    source = arranged(completed(source, self.file), reading.schema.names)
                    rows = measure(source, reading.columns, reading.options)
                    try:
                        table = read_rows(request.Columns(rows.z, rows.s, df=rows.df), rows.group)
                    except InputError as error:
                        raise rows.located(error, source) from None
                    yield source, Block(table, warnings=(*source.warnings, *rows.warnings))
                report_read(size)


@dataclass(frozen=True)
class _Survey:
    file: InputFile
    pieces: list[Piece]
    head: pa.Table
    untyped: bool
    separator: str | None


def survey_file(file: InputFile, how: tuple[TableOptions, Sizes, int], _: object) -> _Survey | None:
    """None for a file without rows."""
    options, sizes, rows = how
    with file.blamed():
        pieces = cut(file.path, options, sizes)
        report_read(file.size)
        head = next((head for piece in pieces if (head := piece.head(rows)).table.num_rows), None)
    if head is None:
        return None
    file = replace(file, keys={key: value for key, value in file.keys.items() if key not in head.names})
    # A slice would keep all of its table alive.
    table = completed(head, file).table.replace_schema_metadata()
    table = pa.Table.from_arrays(
        [pa.concat_arrays(each.chunks) for each in table.columns], table.schema.names
    )
    return _Survey(file, pieces, table, bool(head.untyped), head.separator)


def plan_shards(
    runner: Runner, files: Sequence[InputFile], options: TableOptions, sizes: Sizes
) -> list[FileShard]:
    how = options, sizes, max(10, _HEAD_ROWS // len(files))
    surveys = [each for each in runner.run("Opening", survey_file, files, how) if each]
    heads = _joined_heads(surveys)
    with surveys[0].file.blamed():
        reading = _reading(Source(heads, separator=surveys[0].separator), options, surveys)
    return [FileShard(each.file, piece, reading) for each in surveys for piece in each.pieces]


def _joined_heads(surveys: Sequence[_Survey]) -> pa.Table:
    schema = common_schema([(each.file, each.head.schema) for each in surveys])
    heads = (arranged(Source(each.head), schema.names).table for each in surveys)
    return pa.concat_tables(head.cast(schema, safe=False) for head in heads)


def _reading(heads: Source, options: TableOptions, surveys: Sequence[_Survey]) -> Reading:
    columns, names, schema = choose_columns(heads, options), heads.names, heads.table.schema
    used = [columns.z, *columns.spread.columns]
    if all(each.untyped for each in surveys):
        # A p-value may be too small for a double. The types of other columns could differ between parts.
        for column in used[:1] if columns.spread.kind == "p" else used:
            schema = schema.set(column, pa.field(names[column], pa.float64()))
    if options.df is not None and isinstance(df := column_or_number(names, options.df, "--df"), int):
        used.append(df)
    group = None if options.group_by is None else find_column(names, options.group_by, "--group-by")
    used += [] if group is None else [group]
    refuse_mixed_tests(heads, group)  # each file may hold one
    tests = [name for name in names if plain_name(name) == "test"]
    return Reading(options, columns, schema, frozenset([*tests, *(names[column] for column in used)]))
