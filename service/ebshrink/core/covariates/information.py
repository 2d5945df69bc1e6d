"""The rows' expected information on the tables' entries: Aᵀ W A for each pair of predictors.

A is the rows' `Placement`, and the diagonal W has each row's own information on that pair. A row with k
covariates has about k values in A, but adds to k² cells of the product. So the product is formed only where
the rows share those cells. Otherwise the factors are kept, and memory stays in step with the input's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from ebshrink.core.covariates.axes import Placement
from ebshrink.core.numerics.arrays import Array

Pair: TypeAlias = tuple[int, int]

# The product is formed if it can have no more cells than this for each value in A.
_CELLS_PER_VALUE = 4


@dataclass(frozen=True, eq=False)
class Information:
    """The sum of the `products` of some rows, and of those of the rows in `placement`, if there are any."""

    products: dict[Pair, csr_array] = field(default_factory=dict)
    placement: Placement | None = None
    weights: dict[Pair, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, placement: Placement, weights: dict[Pair, Array]) -> "Information":
        if placement.most_cells > _CELLS_PER_VALUE * placement.shares.size:
            return cls({}, placement, weights)
        return cls({pair: placement.gram(each) for pair, each in weights.items()})

    @classmethod
    def added(cls, parts: Sequence["Information"]) -> "Information":
        rest = cls()
        if placements := [each.placement for each in parts if each.placement]:
            lists = [each.weights for each in parts if each.placement]
            weights = {pair: np.concatenate([each[pair] for each in lists]) for pair in lists[0]}
            rest = cls.of(Placement.joined(placements), weights)
        products: dict[Pair, csr_array] = {}
        for part in (*parts, rest):
            for pair, each in part.products.items():
                products[pair] = products[pair] + each if pair in products else each
        return cls(products, rest.placement, rest.weights)

    def times(self, tables: Array) -> Array:
        """The product with values of shape (predictors, entries)."""
        found = np.zeros_like(tables)
        for (one, other), matrix in self.products.items():
            for row, column in {(one, other), (other, one)}:
                found[row] += matrix @ tables[column]
        if self.placement:
            sums = self.placement.sums(tables)
            weighted = np.zeros_like(sums)
            for (one, other), weight in self.weights.items():
                for row, column in {(one, other), (other, one)}:
                    weighted[row] += weight * sums[column]
            found += self.placement.totals(weighted)
        return found

    def diagonal(self, size: int) -> Array:
        """Of shape (predictors, entries), and right only at labels, where a row's share is its own square."""
        found = np.zeros((3, size))
        for predictor, line in enumerate(found):
            if (pair := (predictor, predictor)) in self.products:
                line += self.products[pair].diagonal()
            if self.placement and pair in self.weights:
                line += self.placement.totals(self.weights[pair][None])[0]
        return found

    def corner(self, size: int) -> dict[Pair, Array]:
        """Among the first so many entries, in full."""
        found = {pair: each[:size, :size].toarray() for pair, each in self.products.items()}
        if self.placement:
            first = self.placement.up_to(size)
            for pair, weight in self.weights.items():
                found[pair] = found.get(pair, 0.0) + first.gram(weight).toarray()
        return found
