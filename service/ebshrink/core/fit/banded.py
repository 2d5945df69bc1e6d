"""A table of likelihoods that keeps, for each block of points, only the components that matter there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.parallel import map_blocks

T = TypeVar("T")

_BLOCK_POINTS = 512
# A smaller table is not worth cutting up.
LEAST_POINTS = 8 * _BLOCK_POINTS
# Near the best weights, a point's mixture is at least its likeliest component over the number of rows.
_NEGLIGIBLE = 1e-24
# What a value counts for, when a product with the table is shared among threads.
_PRODUCT_COST = 0.05


@dataclass
class _Block:
    points: slice
    members: Indices
    values: Array


@dataclass
class Banded:
    """`size` components along the first axis, and points along the second."""

    size: int
    blocks: Sequence[_Block]

    @classmethod
    def whole(cls, table: Array) -> "Banded":
        return cls(len(table), [_Block(slice(0, table.shape[1]), np.arange(len(table)), table)])

    @classmethod
    def empty(cls, points: int, *, is_cut: bool) -> "Banded":
        """Cutting pays where neighbouring points are alike."""
        parts = max(points // _BLOCK_POINTS, 1) if is_cut else 1
        spans = [slice(points * part // parts, points * (part + 1) // parts) for part in range(parts)]
        return cls(0, [_Block(each, np.arange(0), np.empty((0, each.stop - each.start))) for each in spans])

    @property
    def _table(self) -> Array | None:
        """All of it, if it is not cut."""
        return self.blocks[0].values if len(self.blocks) == 1 else None

    def _each(self, work: Callable[[_Block], T], cost: float = _PRODUCT_COST) -> list[T]:
        if len(self.blocks) == 1:
            return [work(self.blocks[0])]
        width = cost * self.size * _BLOCK_POINTS
        done = map_blocks(lambda some: [work(each) for each in self.blocks[some]], len(self.blocks), width)
        return [each for some in done for each in some]

    def extend(self, count: int, likelihood: Callable[[slice], Array]) -> None:
        """Adds `count` components. A point's likeliest must have a likelihood of about 1."""

        def extend(block: _Block) -> None:
            new = likelihood(block.points)
            kept = np.flatnonzero(new.max(axis=1) > _NEGLIGIBLE) if len(self.blocks) > 1 else np.arange(count)
            block.members = np.concatenate([block.members, self.size + kept])
            block.values = np.concatenate([block.values, new[kept]])

        Banded(count, self.blocks)._each(extend, cost=1)
        self.size += count

    def __getitem__(self, chosen: Indices) -> "Banded":
        """Only these components, which are in rising order."""
        if (table := self._table) is not None:
            return Banded.whole(table[chosen])
        place = np.full(self.size, -1)
        place[chosen] = np.arange(len(chosen))

        def select(block: _Block) -> _Block:
            members = place[block.members]
            kept = (members >= 0).nonzero()[0]
            return _Block(block.points, members[kept], block.values[kept])

        return self if len(chosen) == self.size else Banded(len(chosen), self._each(select))

    def dense(self) -> Array:
        table = np.zeros((self.size, self.blocks[-1].points.stop))
        for block in self.blocks:
            table[block.members, block.points] = block.values
        return table

    def mixed(self, weights: Array) -> Array:
        """For each point, the weighted sum over the components."""
        if (table := self._table) is not None:
            return weights @ table
        return np.concatenate(self._each(lambda block: weights[block.members] @ block.values))

    def summed(self, weights: Array) -> Array:
        """For each component, the weighted sum over the points."""
        if (table := self._table) is not None:
            return table @ weights
        total, sums = np.zeros(self.size), self._each(lambda block: block.values @ weights[block.points])
        for block, each in zip(self.blocks, sums, strict=True):
            total[block.members] += each
        return total

    def likeliest(self) -> Indices:
        """Each point's component."""
        return np.concatenate(self._each(lambda block: block.members[block.values.argmax(axis=0)]))

    def gram(self, scale: Array) -> Array:
        """The components' products with one another, after each point has been scaled."""

        def product(block: _Block) -> Array:
            scaled = block.values * scale[block.points]
            return scaled @ scaled.T

        if self._table is not None:
            return product(self.blocks[0])
        total = np.zeros((self.size, self.size))
        for block, each in zip(self.blocks, self._each(product, cost=1), strict=True):
            total[... if len(each) == self.size else np.ix_(block.members, block.members)] += each
        return total
