"""Finding the header among the titles, comments and data at the top of a table."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TypeAlias

from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.vocabulary import KNOWN_NAMES, is_value, plain_name

LINES_SEARCHED = 200
_ROWS_COMPARED = 20

Splitter: TypeAlias = Callable[[int, str], Sequence[str]]
"""The cells of the line with this index, under this separator."""


@dataclass(frozen=True)
class Header:
    """A line that may be the header. `support` is the share of the rows below that fit it."""

    index: int
    separator: str
    cells: Sequence[str]
    width: int
    known: list[int]
    support: float

    @property
    def rank(self) -> tuple[float, ...]:
        # Names and titles hold spaces, so any other separator that also fits is the real one.
        firmly_separated = self.separator != " " and len(self.cells) > 1 and self.support > 0.5
        filled = sum(bool(cell.strip()) for cell in self.cells)
        recognised = min(len(self.known), 2)
        return self.support > 0, recognised, firmly_separated, self.support, filled

    def fits(self, cells: Sequence[str]) -> list[bool]:
        """For a row as wide as the table, which of the recognised columns hold a value."""
        if len(cells) != self.width or is_comment(cells[0]):
            return []
        return [is_value(cells[column]) for column in self.known if column < len(cells)]


def is_comment(line: str) -> bool:
    """A lone `#` starts a comment, but `#CHROM` is a name and `#12` may be an id."""
    return line.startswith(("# ", "##")) or line == "#"


def find_header(
    lines: Sequence[int], split: Splitter, separators: Iterable[str], options: TableOptions
) -> Header | None:
    """The line, among the indices of those that are not blank, that best heads the rows below it."""
    split = cache(split)
    given = {plain_name(name) for name in options.column_names()}
    forced = options.header_line is not None
    best: Header | None = None
    for position, index in enumerate(lines[:LINES_SEARCHED] if not forced else lines):
        if forced and index + 1 != options.header_line:
            continue
        if best and best.support and any(best.fits(split(index, best.separator))):
            break
        for separator in separators:
            below = (split(later, separator) for later in lines[position + 1 : position + LINES_SEARCHED])
            header = _candidate(index, separator, split(index, separator), below, given, forced)
            if header and (best is None or header.rank > best.rank):
                best = header
            if header and len(header.cells) > 1 and header.support == 1:
                break
    if best and len(best.known) > 1 and not forced:
        _refuse_data_above(best, lines, split)
    return best


def _candidate(
    index: int,
    separator: str,
    cells: Sequence[str],
    below: Iterable[Sequence[str]],
    given: set[str],
    forced: bool,
) -> Header | None:
    names = [plain_name(cell) for cell in cells]
    known = [column for column, name in enumerate(names) if name in KNOWN_NAMES or name in given]
    certain = forced or len(known) > 1 or not given.isdisjoint(names)
    if not any(names) or (not certain and any(map(is_value, cells))):
        return None
    rows = list(islice((row for row in below if any(row) and not is_comment(row[0])), _ROWS_COMPARED))
    widths = Counter(len(row) for row in rows if any(map(is_value, row)))
    # R leaves its row names out of the header, and NumPy starts the header with "# ".
    allowed = [len(cells), len(cells) + 1, *([len(cells) - 1] if cells[0] == "#" else [])]
    width = max(allowed, key=widths.__getitem__)
    if not (widths[width] or certain):
        return None
    if width < len(cells):
        cells, known = cells[1:], [column - 1 for column in known]
    elif width > len(cells) and any(row[-1].strip() for row in rows if len(row) == width):
        known = [column + 1 for column in known]
    return Header(index, separator, cells, width, known, widths[width] / max(len(rows), 1))


def _refuse_data_above(header: Header, lines: Sequence[int], split: Splitter) -> None:
    for index in lines[: lines.index(header.index)]:
        if sum(header.fits(split(index, header.separator))) > 1:
            raise TableError(
                f"line {index + 1} looks like data, but the header is on line {header.index + 1}. "
                f"Pass --header-line {header.index + 1} to leave out what is above it"
            )
