"""The layout of delimited text, found from the head of the file alone."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.dialects import as_plain
from ebshrink.tables.errors import TableError, curable
from ebshrink.tables.header import Header, find_header, is_comment
from ebshrink.tables.limits import NO_LIMITS
from ebshrink.tables.options import TableOptions
from ebshrink.tables.vocabulary import IDS, is_value, plain_name

HEAD_BYTES = 2**20
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_MOST_LINES_IN_A_ROW = 10

# Arrow has no limit on a cell's length, and both tokenisers must see the same rows.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class TextLayout:
    """The rows start after `header_line` lines, at byte `offset` of the UTF-8 text."""

    names: list[str]
    separator: str
    header_line: int
    offset: int
    quoted_header: bool
    trailing_separator: bool

    @property
    def width(self) -> int:
        return len(self.names) + self.trailing_separator

    def cells(self, line: bytes) -> list[str]:
        """One line on its own, for a look at it."""
        text = as_plain(line.rstrip(b"\r\n"), self.separator, self.quoted_header).decode(errors="replace")
        return next(csv.reader(io.StringIO(text, newline=""), delimiter=self.separator), [])


def find_layout(head: bytes, options: TableOptions) -> TextLayout:
    """The separator and the header, from the first `HEAD_BYTES` of UTF-8 text."""
    lines = head[:HEAD_BYTES].splitlines(keepends=True)
    if len(lines) == 1 and not lines[0].endswith((b"\n", b"\r")) and re.search(rb"\d[.,]\d", lines[0]):
        raise TableError(
            "the whole table is on one line. If curl sent it, use --data-binary, as -d drops the line ends"
        )
    if len(head) >= HEAD_BYTES:
        lines.pop()

    def rows_from(index: int, separator: str, count: int = _MOST_LINES_IN_A_ROW) -> Any:
        text = as_plain(b"".join(lines[index : index + count]), separator, quoted=True)
        return csv.reader(io.StringIO(text.decode(), newline=""), delimiter=separator)

    filled = [index for index, line in enumerate(lines) if line.strip() and not line.startswith(b"##")]
    header = find_header(filled, lambda *where: next(rows_from(*where), []), _separators(options), options)
    if header is None:
        raise curable(
            "no header was found: the table needs a line of column names above rows that hold numbers",
            remedy("say where it is and what parts it", header_line=None, separator=None),
        )
    NO_LIMITS.check_shape(0, header.width)
    reader = rows_from(header.index, header.separator)
    next(reader)
    header_line = header.index + reader.line_num
    quoted_header = lines[header.index].lstrip().startswith(b'"')
    names, trailing = list(header.cells), False
    if header.width > len(names):
        below = rows_from(header_line, header.separator, len(lines))
        rows = [row for row in below if len(row) == header.width and any(row) and not is_comment(row[0])]
        trailing = _ends_in_separator(header, rows, quoted_header)
        names = names if trailing else ["", *names]
    offset = sum(map(len, lines[:header_line]))
    return TextLayout(names, header.separator, header_line, offset, quoted_header, trailing)


def _separators(options: TableOptions) -> list[str]:
    if options.separator is None:
        return list(SEPARATORS.values())
    separator = SEPARATORS.get(options.separator, options.separator)
    if separator not in SEPARATORS.values():
        raise TableError(f"{quoted(separator)} is not one of {', '.join(SEPARATORS)}", "separator")
    return [separator]


def _ends_in_separator(header: Header, rows: list[list[str]], quoted_header: bool) -> bool:
    """Whether rows one field wider than the header end in a separator, or start with R's row names.

    The wrong answer would shift every name by one column, so anything else is refused.
    """
    if not any(row[-1].strip() for row in rows):
        if not (quoted_header and header.separator == "\t"):
            return True
    elif len({row[0] for row in rows}) == len(rows):  # row names never repeat
        numbers_as_ids = plain_name(header.cells[0]) in IDS and all(is_value(row[1]) for row in rows)
        fractions = sum(is_value(row[0]) and not row[0].strip().isdecimal() for row in rows)
        if quoted_header or not (header.separator == "," or numbers_as_ids or fractions > len(rows) / 2):
            return False
    raise TableError(
        f"the header on line {header.index + 1} has {len(header.cells)} fields but the rows have "
        f"{header.width}, and it is not clear which one has no name. Name every column in the header"
    )
