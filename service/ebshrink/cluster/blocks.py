"""A shard is what one task reads, and a block is what it holds in memory at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ebshrink.core.data.table import Table
from ebshrink.core.request.notices import Notice


@dataclass(frozen=True, eq=False)
class ReadBlock:
    """Checked rows, and what their reader had to say of them."""

    table: Table
    warnings: Sequence[Notice] = ()


class Shard(Protocol):
    def blocks(self) -> Iterator[ReadBlock]:
        """The same blocks, none of them empty, each time that it is called."""
