"""Telling the notes below a table from its last rows."""

import re
from collections.abc import Sequence

from ebshrink.tables.vocabulary import is_value

MOST_NOTES = 100

# A footnote's sign, a rule, a database's count of rows, a heading of notes, a label with a colon, a sentence.
_PROSE = re.compile(
    r"[*†‡§©※]|[-=`]{3}|\(\d+ rows|(notes?|sources?|abbreviations)\b"
    r"|[^\d:]*[^\d\s:] ?(:\s|:$|：)|(\S+\s+){4}.*\.$",
    re.IGNORECASE,
)


def count_notes(lines: Sequence[Sequence[str]], width: int) -> int:
    """How many of a table's last `MOST_NOTES` lines are notes. A row that is cut short or empty is none."""
    start = len(lines)
    while start and not is_row(lines[start - 1], width):
        start -= 1
    if start == 0 and len(lines) >= MOST_NOTES:
        return 0
    rows_are_prose = any(_is_prose(cells, width) for cells in lines[:start])
    rows_are_apart = start > 1 and not _text(lines[start - 2])
    for index, cells in enumerate(lines[start:], start):
        is_apart = index > 0 and not _text(lines[index - 1]) and not rows_are_apart
        is_prose = _is_prose(cells, width) and not (rows_are_prose and len(cells) == width)
        if _text(cells) and (is_apart or is_prose):
            return len(lines) - index
    return 0


def is_row(cells: Sequence[str], width: int) -> bool:
    """Whether a line holds numbers, other than in a note such as `Source: census, 2020`."""
    return any(map(is_value, cells)) and (len(cells) == width or not _is_prose(cells, width))


def _is_prose(cells: Sequence[str], width: int) -> bool:
    first = next((cell.strip() for cell in cells if cell.strip()), "")
    is_short_of_cells = len(cells) != width and len(first.split()) > 2
    has_label = len(cells) != width and any(cell.endswith(":") for cell in cells[:2])  # split at spaces
    return bool(is_short_of_cells or has_label or _PROSE.match(first[:1000]))


def _text(cells: Sequence[str]) -> str:
    return "".join(cells).strip()
