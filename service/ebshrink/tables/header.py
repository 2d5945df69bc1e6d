"""Finding the header among the titles, comments and data at the top of a table."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TypeAlias

from ebshrink.core.request.remedies import remedy
from ebshrink.tables.errors import curable
from ebshrink.tables.options import TableOptions
from ebshrink.tables.producers import KNOWN_NAMES
from ebshrink.tables.vocabulary import is_value, plain_name

LINES_SEARCHED = 200
_ROWS_COMPARED = 20
# As emmeans and R's confint name their columns.
_NAMES_LIKE_VALUES = ("null", "0.5 %", "2.5 %", "5 %", "95 %", "97.5 %", "99.5 %")

Splitter: TypeAlias = Callable[[int, str], Sequence[str]]
"""The cells of the line with this index, under this separator."""


@dataclass(frozen=True)
class Header:
    """A line that may be the header.

    `support` is the share of the rows below that fit it. `known` are its columns with recognised names,
    and `numeric` those with mostly values below. It `is_certain` if the names or the user say that it is.
    """

    index: int
    separator: str
    cells: Sequence[str]
    width: int
    known: list[int]
    numeric: list[int]
    support: float
    is_certain: bool

    @property
    def rank(self) -> tuple[float, ...]:
        # Names and titles hold spaces, so any other separator that also fits is the real one.
        firmly_separated = self.separator != " " and len(self.cells) > 1 and self.support > 0.5
        # R and pandas leave the first column without a name.
        filled = sum(bool(cell.strip()) for cell in self.cells[1:])
        recognised = min(len(self.known), 2) * self.is_certain
        return self.support > 0, recognised, firmly_separated, self.support, filled

    @property
    def is_full(self) -> bool:
        """Whether it names every column of numbers, but for row numbers. A title does not."""
        shift = self.width - len(self.cells)
        return all(self.cells[column - shift].strip() for column in self.numeric if column)

    def values_in(self, cells: Sequence[str], columns: Iterable[int]) -> int:
        """For a row as wide as the table, how many of these columns hold a value."""
        if len(cells) != self.width or is_comment(cells[0]):
            return 0
        return sum(is_value(cells[column]) for column in columns if column < len(cells))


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
    is_past_data = False
    for position, index in enumerate(lines[:LINES_SEARCHED] if not forced else lines):
        if forced and index + 1 != options.header_line:
            continue
        if best and best.support:
            cells = split(index, best.separator)
            if best.is_certain and best.values_in(cells, best.known):
                break
            # From here on a line of text is a row with gaps, unless its names are known.
            is_row = best.is_full and best.values_in(cells, best.numeric) > len(best.numeric) / 2
            is_past_data |= is_row
            # Split at its spaces, a row of prose could hold known names, as `estimate or` does.
            if is_row and best.separator != " ":
                continue
        for separator in separators:
            cells = split(index, separator)
            below = (split(later, separator) for later in lines[position + 1 : position + LINES_SEARCHED])
            header = _candidate(index, separator, cells, below, given, forced)
            if (
                header
                and (header.is_certain or not is_past_data)
                and (best is None or header.rank > best.rank)
            ):
                best = header
            if header and len(header.cells) > 1 and header.support == 1:
                break
    if best and not forced:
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
    known, certain = _known(cells, given)
    certain |= forced
    has_values = any(is_value(cell) for cell in cells if cell not in _NAMES_LIKE_VALUES)
    if not any(map(plain_name, cells)) or (has_values and not certain):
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
    # A row with no number fits too, unless it is a header itself. Otherwise it would outrank the real one.
    filled = [row for row in rows if len(row) == width and any(map(is_value, row))]
    fitting = [
        row for row in rows if filled and len(row) == width and (row in filled or not _known(row, given)[1])
    ]
    counts = [sum(map(is_value, column)) for column in zip(*filled, strict=True)]
    numeric = [column for column, count in enumerate(counts) if count > len(filled) / 2]
    return Header(index, separator, cells, width, known, numeric, len(fitting) / max(len(rows), 1), certain)


def _known(cells: Sequence[str], given: set[str]) -> tuple[list[int], bool]:
    """The cells that are recognised names, and whether they are enough to make a header."""
    names = [plain_name(cell) for cell in cells]
    known = [column for column, name in enumerate(names) if name in KNOWN_NAMES or name in given]
    return known, len(known) > 1 or not given.isdisjoint(names)


def _refuse_data_above(header: Header, lines: Sequence[int], split: Splitter) -> None:
    """A title may hold one number, as `Samples,120` does. Names that are years hide a header, though."""
    columns = header.known if len(header.known) > 1 else header.numeric
    above = lines[: lines.index(header.index)]
    counts = [header.values_in(split(index, header.separator), columns) for index in above]
    is_unsure = not header.is_certain and sum(count == len(columns) > 0 for count in counts) > 2
    for index, count in zip(above, counts, strict=True):
        if count > max(1, len(columns) / 2) or (count and is_unsure):
            raise curable(
                f"line {index + 1} looks like data, but the header seems to be on line {header.index + 1}",
                remedy("leave out what is above that line", header_line=str(header.index + 1)),
                remedy("say where the header is", header_line=None),
            )
