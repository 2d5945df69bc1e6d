"""A table as it was read, with what is needed to speak of it in the file's terms."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.remedies import Remedy
from ebshrink.tables.errors import TableError
from ebshrink.tables.vocabulary import plain_name, plain_names

_LONGEST_TYPED = 60


def _row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Source:
    """`place` says where a row stands in the file. `untyped` columns are text only for want of a type."""

    table: pa.Table
    place: Callable[[int], str] = _row_number
    untyped: Collection[int] = ()
    separator: str | None = None
    warnings: Sequence[Notice] = ()
    # Whether it was cut from a longer table, so that its last row is like any other.
    is_block: bool = False
    # The first row of each file that was pooled.
    starts: Sequence[int] = (0,)
    sheet: str | None = None
    # To read one condition of a wide table: its own columns, with names such as `beta_*`.
    patterns: Mapping[int, str] | None = None

    @property
    def names(self) -> list[str]:
        return list(self.table.schema.names)

    @property
    def plain(self) -> list[str]:
        """The names by which columns are recognised. A condition knows only its own, and without its name."""
        if self.patterns is None:
            return plain_names(self.names)
        plain = [""] * self.table.num_columns
        for column, pattern in self.patterns.items():
            plain[column] = plain_name(pattern.replace("*", " ")).strip("_:/|-")
        return plain

    def error(
        self, reason: str, row: int, column: int, field: str | None = None, remedies: Sequence[Remedy] = ()
    ) -> TableError:
        place = f"{self.place(row)}, column {quoted(self.names[column])}"
        return TableError(f"{place}: {reason}", field, row, remedies)

    def typed(self, column: int) -> str:
        """As an option takes it."""
        name = self.names[column]
        is_clear = name[:1].isalpha() and name.isprintable() and self.names.count(name) == 1
        return name if is_clear and len(name) < _LONGEST_TYPED else f"@{column + 1}"
