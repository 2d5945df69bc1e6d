"""Warnings about rows that the model does not suit. Each stays quiet on data drawn from the model.

The checks take the rows of many groups at once, with `owner` giving each row's group.
"""

import numpy as np

from ebshrink.core.arrays import Array, Indices, Values
from ebshrink.core.notices import Notice, notice

FEW_ROWS = 30

# Of t² for a standard normal t, given |t| < 2. Any true effects can only raise the mean.
_CENTRAL_MEAN = 0.7737413035499232
_CENTRAL_SD = 0.9042
_EDGE_WIDTH = 0.3


def row_notices(missing: int, exact: int) -> list[Notice]:
    counts = {"missing_rows": missing, "exact_rows": exact}
    return [notice(code, f"{count:,} row{'s' * (count > 1)}.") for code, count in counts.items() if count]


class Groups:
    def __init__(self, owner: Indices | None, count: int) -> None:
        self.owner, self.count = owner, count

    def sum(self, values: Values) -> Values:
        return (
            values.sum(keepdims=True) if self.owner is None else np.bincount(self.owner, values, self.count)
        )

    def least(self, values: Array) -> Values:
        if self.owner is None:
            return values.min(keepdims=True)
        least = np.full(self.count, np.inf)
        np.minimum.at(least, self.owner, values)
        return least

    def per_row(self, values: Array) -> Values:
        return values if self.owner is None else values[self.owner]


def is_underdispersed(size: Array, weight: Array, groups: Groups) -> Values:
    """Whether the rows with |t| under 2 crowd the centre more than pure noise would."""
    central = weight * (size < 2)
    count = groups.sum(central)
    shortfall = _CENTRAL_MEAN - groups.sum(central * np.square(np.minimum(size, 2))) / count
    return (shortfall > 0.045) & (shortfall > 3.7 * _CENTRAL_SD / np.sqrt(count))


def looks_filtered(size: Array, weight: Array, groups: Groups) -> Values:
    """Whether |t| starts at an edge too sharp for the noise to have blurred."""
    edge = groups.least(size)
    if edge.max() < 1.2:
        return edge >= 1.2
    at_edge = groups.sum(weight * (size < groups.per_row(edge) + _EDGE_WIDTH))
    # Beside the least of n normal draws, the count in this width is about geometric.
    steepness = np.sqrt(2 * np.log(groups.sum(weight) + 1))
    return (edge >= 1.2) & (at_edge * np.log1p(-np.exp(-_EDGE_WIDTH * steepness)) < np.log(3e-4))


def is_off_centre(z: Array, groups: Groups, symmetric: bool) -> Values:
    """Whether the rows lie well to one side of the mode. An asymmetric prior expects some of that."""
    count, lean = groups.sum(np.ones(len(z))), groups.sum(np.sign(z))
    mean = groups.sum(z) / count
    spread = np.sqrt(groups.sum(np.square(z - groups.per_row(mean))) / count)
    is_lopsided = (np.abs(lean) > count / 3) & (np.abs(lean) > 4 * np.sqrt(count))
    return (is_lopsided & symmetric) | ((np.abs(mean) > 3 * spread) & (count >= 5))
