"""Parsing rows of delimited text under a known layout. Every cell stays the text that it was."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ebshrink.core.request.remedies import remedy
from ebshrink.tables.arrays import any_holds, first_true, text_scalar
from ebshrink.tables.decoding import decode
from ebshrink.tables.dialects import as_plain, quotes_close
from ebshrink.tables.errors import TableError, curable
from ebshrink.tables.header import is_comment
from ebshrink.tables.layout import HEAD_BYTES, TextLayout, find_layout
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.notes import MOST_NOTES, count_notes
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import is_value

_BLOCK_BYTES = 2**22
_NOTE_BYTES = 2**17


def read_text(data: bytes, options: TableOptions, limits: Limits) -> Source:
    """Delimited text, or JSON Lines."""
    _check_lines(data, 1, limits)
    text, warnings = decode(data, options.encoding)
    if b"\0" in text:
        raise curable(
            "the file is binary, and is not Parquet, Arrow, xlsx or gzipped text",
            remedy("read it as UTF-16 without a byte-order mark", encoding="utf-16-le"),
        )
    if is_json(text):
        from ebshrink.tables.json_lines import read_json_lines

        return replace(read_json_lines(text, limits), warnings=warnings)
    layout = find_layout(text, options)
    rows = without_notes(text[layout.offset :], layout)
    return replace(parse_rows(rows, layout, layout.header_line + 1, limits), warnings=warnings)


def is_json(text: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*"', text[:100]) is not None


def without_notes(block: bytes, layout: TextLayout) -> bytes:
    """The last lines of a table, up to the notes below it."""
    lines = block[-_NOTE_BYTES:].splitlines(keepends=True)[len(block) > _NOTE_BYTES :][-MOST_NOTES:]
    count = count_notes([layout.cells(line) for line in lines], layout.width)
    notes = b"".join(lines[len(lines) - count :])
    # With an odd quotation mark, they may be the end of a cell.
    return block if notes.count(b'"') % 2 else block[: len(block) - len(notes)]


def parse_rows(block: bytes, layout: TextLayout, first_line: int, limits: Limits = NO_LIMITS) -> Source:
    """The rows in whole lines of UTF-8 text from below the header, the first of which is `first_line`."""
    width = layout.width
    _check_lines(block, width, limits)
    body = _prepare(block, layout, width, first_line)
    table = body.parse()
    if not layout.quoted_header and (row := body.first_swallowing_row(table)) is not None:
        if layout.separator != "\t":
            raise TableError(
                f"line {body.line_of(row)}: a quotation mark opens a cell that takes in the rows below it. "
                'Write a mark that is text as "" inside a quoted cell'
            )
        body = replace(body, quoting=False)
        table = body.parse()
    kept = _filled_rows(table)
    if kept is not None:
        table = table.take(kept)
    limits.check_shape(table.num_rows, len(layout.names))

    def place(row: int) -> str:
        return f"line {body.line_of(row if kept is None else kept[row].as_py())}"

    if layout.trailing_separator:
        row = first_true(pc.match_substring_regex(table.column(width - 1), r"\S"))
        if row is not None:
            raise TableError(f"{place(row)} has {width} fields, but the header has {width - 1}")
        table = table.remove_column(width - 1)
    return Source(table.rename_columns(layout.names), place, range(len(layout.names)), layout.separator)


def _check_lines(text: bytes, width: int, limits: Limits) -> None:
    """Refuse early what is far too long. Lenient, as titles, blank lines and breaks in cells are not rows."""
    if limits != NO_LIMITS:
        for line_end in (b"\n", b"\r"):
            limits.check_shape(text.count(line_end, HEAD_BYTES) // 3, width)


@dataclass(frozen=True)
class _Body:
    """Arrow parses the rows. It counts no lines, so an error's line comes from the csv module."""

    text: bytes
    separator: str
    width: int
    first_line: int
    quoting: bool

    def parse(self) -> pa.Table:
        schema = pa.schema([(str(column), pa.string()) for column in range(self.width)])
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char='"' if self.quoting else False,
            newlines_in_values=self.quoting,
            invalid_row_handler=lambda row: "skip" if self._is_no_row(row.text) else "error",
        )
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(self.text or b"\n"),
                pyarrow.csv.ReadOptions(column_names=schema.names, block_size=_BLOCK_BYTES),
                parsing,
                pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            self.check()
            raise TableError(f"a row is longer than {_BLOCK_BYTES:,} bytes") from None

    def first_swallowing_row(self, table: pa.Table) -> int | None:
        """Two stray quotation marks, such as ditto marks, make one cell of the rows between them."""
        if not self.quoting:
            return None
        rows: list[int] = []
        for column, cells in enumerate(table.columns):
            if not any(any_holds(cells, end) for end in "\r\n"):
                continue
            broken = pc.indices_nonzero(pc.match_substring_regex(cells, r"[\r\n]"))
            found = zip(broken.to_pylist(), cells.take(broken).to_pylist(), strict=True)
            rows += islice((row for row, cell in found if self._joins_rows(cell, column)), 1)
        return min(rows, default=None)

    def _joins_rows(self, cell: str, column: int) -> bool:
        """Whether the cell starts with the rest of a row of numbers, and ends with the start of one."""
        lines = re.split(r"[\r\n]", cell)
        separator = "[ \t]+" if self.separator == " " else re.escape(self.separator)
        first, last = re.split(separator, lines[0]), re.split(separator, lines[-1])
        fits = len(first) == self.width - column and len(last) == column + 1
        return fits and any(map(is_value, first[1:] + last[:-1]))

    def _is_no_row(self, line: str) -> bool:
        return is_comment(line) or not line.replace(self.separator, "").strip()

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        lines = io.TextIOWrapper(io.BytesIO(self.text), "utf-8", newline="")
        quote = '"' if self.quoting else None
        reader = csv.reader(lines, delimiter=self.separator, quotechar=quote, strict=True)
        line = self.first_line
        try:
            for cells in reader:
                yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error:
            raise TableError(f"line {line}: a quotation mark does not close at the end of its cell") from None

    def line_of(self, row: int) -> int:
        lines = (line for line, cells in self._records() if len(cells) == self.width)
        return next(islice(lines, row, None))

    def check(self) -> None:
        """Raise the first fault in the quoting or the field counts."""
        for line, cells in self._records():
            if len(cells) != self.width and not self._is_no_row(self.separator.join(cells)):
                fields = "1 field" if len(cells) == 1 else f"{len(cells):,} fields"
                raise TableError(f"line {line} has {fields}, but the table has {self.width} columns")


def _prepare(block: bytes, layout: TextLayout, width: int, first_line: int) -> _Body:
    separator = layout.separator
    block = as_plain(block, separator, layout.quoted_header)
    body = _Body(block, separator, width, first_line, quoting=b'"' in block)
    # Arrow lets a stray quotation mark swallow the rows after it without a word.
    if body.quoting and not quotes_close(block, separator):
        if separator == "\t" and not layout.quoted_header:
            return replace(body, quoting=False)
        body.check()
    return body


def _filled_rows(table: pa.Table) -> pa.Array | None:
    """The rows that are not bare separators, as spreadsheets save an empty row. None if all are filled."""
    if table.num_columns <= 2:  # with no room for an id, a row's position is all that identifies it
        return None
    empty = None
    for column in table.columns:
        blank = pc.or_(pc.equal(column, text_scalar("")), pc.ascii_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return None
    return pc.indices_nonzero(pc.invert(empty))
