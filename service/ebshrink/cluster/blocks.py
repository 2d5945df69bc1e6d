"""A shard is what one task reads, and a block is what it holds in memory at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ebshrink.core.arrays import Indices
from ebshrink.core.inputs import Table, read_labels, read_rows
from ebshrink.core.notices import Notice
from ebshrink.core.outputs.groups import rows_by_group

# The one label of rows that are not grouped.
EVERYONE = ""


@dataclass(frozen=True, eq=False)
class Block:
    """Checked rows. `owner` is each row's place among `labels`."""

    table: Table
    labels: list[str]
    owner: Indices
    warnings: Sequence[Notice] = ()

    def tally(self, rows: Indices | None = None) -> Indices:
        """How many of these rows, or of all, each label has."""
        if len(self.labels) == 1:
            return np.array([len(self.owner if rows is None else rows)])
        return np.bincount(self.owner if rows is None else self.owner[rows], minlength=len(self.labels))

    def rows_by_label(self, rows: Indices | None = None) -> list[Indices | slice]:
        """These rows, or all, in order under each label."""
        if len(self.labels) == 1:
            return [slice(None) if rows is None else rows]
        order, spans = rows_by_group(self.owner, rows, len(self.labels))
        return [order[span] for span in spans]


def checked_block(z: Any, s: Any, df: Any, group: Any) -> Block:
    table = read_rows(z, s, df)
    if group is None:
        return Block(table, [EVERYONE], np.broadcast_to(np.intp(0), len(table.z)))
    return Block(table, *read_labels(group, len(table.z)))


class Shard(Protocol):
    def blocks(self) -> Iterator[Block]:
        """The same blocks, none of them empty, each time that it is called."""
