"""Cells that hold an estimate with its error, as `0.85 (0.63-1.15)` does, or both ends of an interval.

Such a column is read as several: the estimate in its own place, and the other numbers after the last column.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.arrays import as_text, is_text, matches, text_scalar
from ebshrink.tables.columns import find_column
from ebshrink.tables.errors import TableError, curable, listed_columns
from ebshrink.tables.options import TableOptions
from ebshrink.tables.recognition import has_pair
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import LIKE_INTERVALS, MISSING, NO_INTERVALS, PACKED, WITHHELD

_ROWS_JUDGED = 50
# What a name such as `HR (95% CI)` says of the other numbers.
_OF_THE_OTHERS = re.compile(r"\s*([(\[±].*|[\s,_]\d\d ?% ?C.*)$")
_NAMES_ERRORS = re.compile(r"(?<![a-z])(s\.?e\.?m?|st(an)?d(ard)?\.? ?err(or)?s?)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Packed:
    """`form` is a key of `PACKED`."""

    column: int
    form: str
    # The table's own columns.
    width: int

    @property
    def has_estimate(self) -> bool:
        return not self.form.startswith("interval")

    def unpacked(self, source: Source) -> Source:
        name, text = (
            source.names[self.column],
            pc.utf8_trim_whitespace(as_text(source.table.column(self.column))),
        )
        pattern = f"(?i)^{PACKED[self.form]}$"
        is_packed, table, blank = pc.match_substring_regex(text, pattern), source.table, text_scalar("")
        # Any other cell is the estimate alone, as a reference level's is, or is refused as no number.
        parts = [
            pc.if_else(
                is_packed,
                pc.replace_substring_regex(text, pattern, f"\\{group + 1}"),
                blank if group else text,
            )
            for group in range(re.compile(pattern).groups)
        ]
        if self.has_estimate:
            table = table.set_column(self.column, _OF_THE_OTHERS.sub("", name) or name, parts.pop(0))
        for part, cells in zip(("lower", "upper") if len(parts) > 1 else ("error",), parts, strict=True):
            table = table.append_column(f"{name} ({part})", cells)
        return replace(source, table=table)

    def named_in(self, options: TableOptions, source: Source) -> TableOptions:
        """The options as they name the columns of the unpacked table."""
        name, first = source.names[self.column], self.width + 1
        named: dict[str, Any] = {"z": f"@{self.column + 1}" if self.has_estimate else options.z}
        given = list(options.spreads)
        if given and _place(source, getattr(options, given[0])) != self.column:
            return replace(options, **named)
        if self.form != "error":
            named |= dict.fromkeys(given) | {"ci": f"@{first},@{first + 1}"}
        elif given or _NAMES_ERRORS.search(name):
            named[given[0] if given else "s"] = f"@{first}"
        else:
            column = source.typed(self.column)
            raise curable(
                f"the second number in each cell of {quoted(name)} could be a standard error, a margin of "
                "error or a standard deviation",
                remedy("read it as a standard error", s=column),
                remedy("read it as a margin", margin=column),
                remedy("read it as a standard deviation", sd=column),
            )
        return replace(options, **named)


def find_packed(source: Source, options: TableOptions) -> Packed | None:
    """The one that the options name, or else, unless the table has other errors, the one that could serve."""
    for given in (options.z, options.ci, options.s, options.margin, options.sd):
        if (column := _place(source, given)) is not None and (packed := _packed(source, column)):
            return packed
    if source.patterns is not None or has_pair(source, options):
        return None
    found = [packed for column in range(source.table.num_columns) if (packed := _packed(source, column))]
    # A range of ages looks like an interval too.
    found = [it for it in found if it.has_estimate or LIKE_INTERVALS.search(source.plain[it.column])]
    if (z := _place(source, options.z)) is not None:
        return next((each for each in found if not each.has_estimate and each.column > z), None)
    found = [
        each for each in found if each.form != "error" or _NAMES_ERRORS.search(source.names[each.column])
    ]
    # A column that is named as the estimate comes before one that only has an interval beside it.
    is_named = has_pair(source, replace(options, s="1"))
    found = [each for each in found if each.has_estimate != is_named]
    if len(found) > 1:
        rivals = listed_columns(source.names, [each.column for each in found])
        raise curable(f"the estimates could go with any of {rivals}", remedy("choose their column", z=None))
    return found[0] if found else None


def _place(source: Source, given: str | None) -> int | None:
    try:
        return None if given is None else find_column(source.names, given, "")
    except TableError:
        return None


def _packed(source: Source, column: int) -> Packed | None:
    cells = source.table.column(column)[:_ROWS_JUDGED]
    if not is_text(cells.type) or NO_INTERVALS.search(source.plain[column]):
        return None
    text = pc.utf8_trim_whitespace(as_text(cells))
    filled = len(text) - pc.sum(matches(text, f"{MISSING}|{WITHHELD}"), min_count=0).as_py()
    counts = {form: pc.sum(matches(text, pattern), min_count=0).as_py() for form, pattern in PACKED.items()}
    form = max(counts, key=counts.__getitem__)
    return Packed(column, form, source.table.num_columns) if 3 * counts[form] > filled else None
