"""The distribution of each row's rank among independent rows, in n log n.

Given that a row's effect is x, its rank is 1 plus the number of other rows above x (Laird and Louis 1989).
That number's mean and variance are sums over the rows, which one sweep along the line gives for every x.
"""

import math

import numpy as np
from scipy.special import ndtr

from ebshrink.core.numerics.arrays import Array, Indices, lazy
from ebshrink.core.outputs.sketches import Sketches
from ebshrink.core.parallel import map_blocks

# Gaps between edges count as within these multiples of the median gap. Ranks depend only on order, and
# a sweep would lose its digits over ties and far outliers.
_GAPS = (1e-3, 1e4)
# The boundary of the top is looked for in so many steps, closest together at its likeliest place.
_STEPS = np.sinh(np.linspace(-2.5, 2.5, 97)) / math.sinh(2.5)
# A count lies within _SDS standard deviations and _SLACK of its mean.
_SDS, _SLACK = 5.5, 10.0
# Over a period that holds the count, its characteristic function is negligible past so many frequencies.
_FREQUENCIES = 14
_NEGLIGIBLE_ROWS = 1e-9
_LEAST_VARIANCE = 1e-6


class RankDistribution:
    """Sketch i stands for `weight[i]` rows. Each answer has a value for each sketch."""

    def __init__(self, sketches: Sketches, weight: Array) -> None:
        self.weight, self.count = weight, round(weight.sum())
        self._above, self._sizes = sketches.above, sketches.sizes
        self._owner = np.arange(len(weight)).repeat(sketches.sizes)
        self._first = sketches.sizes.cumsum() - sketches.sizes
        # Piece j runs from edge j to edge j + 1. The one from a row's last edge to the next row's is empty.
        self._is_piece = np.diff(self._owner, append=-1) == 0
        self._mass = -self._change(self._above)
        places, self._slot = np.unique(sketches.edges, return_inverse=True)
        gaps = np.diff(places)
        self._line = np.append(0.0, np.clip(gaps / np.median(gaps), *_GAPS).cumsum())

    def _change(self, at_edges: Array) -> Array:
        return np.where(self._is_piece, np.diff(at_edges, append=0.0), 0.0)

    def _swept(self, at_edges: Array) -> Array:
        """The weighted sum, at each place, of functions that are linear between edges and end at 0."""
        fall, length = (
            -self._change(at_edges) * self.weight[self._owner],
            self._change(self._line[self._slot]),
        )
        slope = np.where(length > 0, fall / length, 0.0)
        # From the top down, where ranks matter most.
        slopes = -np.bincount(self._slot, np.diff(slope, prepend=0.0))[:0:-1].cumsum()
        return np.append((slopes * np.diff(self._line)[::-1]).cumsum()[::-1], 0.0)

    @lazy
    def _rows_above(self) -> Array:
        return np.maximum.accumulate(self._swept(self._above)[::-1].clip(0, self.count))[::-1]

    @lazy
    def _variance(self) -> Array:
        return np.maximum(self._swept(self._above * (1 - self._above)), 0.0)

    @lazy
    def _pieces(self) -> tuple[Array, Array]:
        """The mean and the variance of the row's rank, given that its effect lies in each piece."""
        others = self._rows_above[self._slot] - self._above
        variance = self._variance[self._slot] - self._above * (1 - self._above)
        change = self._change(others)
        variance += self._change(variance) / 2 + np.square(change) / 12
        return 1 + others + change / 2, np.maximum(variance, _LEAST_VARIANCE)

    def _average(self, for_pieces: Array) -> Array:
        return np.add.reduceat(self._mass * for_pieces, self._first)

    def _summing_to(self, total: float, values: Array, variance: Array) -> Array:
        """The small error in the values' known total is shared out by how unsure each is."""
        scale = self.weight @ variance
        return (
            values + variance * np.clip((total - self.weight @ values) / scale, -1, 1)
            if scale > 0
            else values
        )

    def expected_rank(self) -> Array:
        mean, variance = self._pieces
        rank = self._average(mean)
        spread = self._average(variance - _LEAST_VARIANCE + np.square(mean - rank[self._owner]))
        return self._summing_to(self.count * (self.count + 1) / 2, rank, spread).clip(1, self.count)

    def rank_quantile(self, level: float) -> Array:
        """The least whole rank that is not passed with this probability, by bisection."""
        mean, variance = self._pieces
        precision = variance**-0.5

        def work(block: slice) -> Array:
            first, sizes = self._first[block], self._sizes[block]
            own = slice(first[0], first[-1] + sizes[-1])
            first = first - first[0]
            reach = _SDS / precision[own]
            low = np.floor(np.minimum.reduceat(mean[own] - reach, first)).clip(1, self.count) - 1
            high = np.ceil(np.maximum.reduceat(mean[own] + reach, first)).clip(1, self.count)
            while (high - low > 1).any():
                middle = np.ceil((low + high) / 2)
                within = ndtr(((middle + 0.5).repeat(sizes) - mean[own]) * precision[own])
                is_enough = (np.add.reduceat(self._mass[own] * within, first) >= level) | (middle == high)
                low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
            return np.asarray(high)

        return np.concatenate(map_blocks(work, len(self.weight), self._sizes.mean()))

    def probability_top(self, top: int) -> Array:
        if top >= self.count:
            return np.ones(len(self.weight))
        falling = -self._rows_above
        reach = _SLACK + _SDS * math.sqrt(np.interp(-top, falling, self._variance))
        counts = np.unique(np.clip(top + reach * _STEPS, 0, self.count))[::-1]
        steps = np.interp(-counts, falling, self._line)
        rows = np.arange(len(self.weight))
        at_start, probability = self._above_steps(rows, steps[[0, -1]]).T
        # The other rows are all but sure to be above every step, or below.
        is_open = at_start - probability > _NEGLIGIBLE_ROWS / self.count
        places_left = top - round(self.weight[~is_open] @ probability[~is_open])
        above = self._above_steps(rows[is_open], steps)
        is_top = _few_others((above[:, 1:] + above[:, :-1]) / 2, self.weight[is_open], places_left)
        probability[is_open] -= np.vecdot(np.diff(above), is_top)
        probability = probability.clip(0, 1)
        return self._summing_to(top, probability, probability * (1 - probability))

    def _above_steps(self, rows: Indices, steps: Array) -> Array:
        """The probability that each of these rows lies above each of these points of the line."""
        slots = self._line.searchsorted(steps, side="right")
        keys = self._owner * len(self._line) + self._slot
        first = self._first[rows, None]
        edge = keys.searchsorted(rows[:, None] * len(self._line) + slots) - 1
        edge = edge.clip(first, first + self._sizes[rows, None] - 2)
        start, end = self._line[self._slot[edge]], self._line[self._slot[edge + 1]]
        passed = np.where(steps >= end, 1.0, np.where(steps <= start, 0.0, (steps - start) / (end - start)))
        return np.asarray(self._above[edge] - passed * self._mass[edge])


def _few_others(probability: Array, weight: Array, limit: int) -> Array:
    """For probabilities of shape (rows, steps): P(fewer than `limit` of the other rows succeed).

    It inverts the characteristic function of the count, over a period centred on its mean.
    """

    def work(block: slice) -> Array:
        p = probability[:, block]
        half = np.ceil(np.maximum(_SDS * np.sqrt(weight @ (p * (1 - p))), _FREQUENCIES))
        least, period = np.rint(weight @ p) - half, 2 * half + 1
        wanted = np.clip(limit - least, 0, period)
        angle = 2j * np.pi * np.arange(1, _FREQUENCIES + 1)[:, None, None] / period
        factors = 1 + p * np.expm1(angle)
        is_single = weight == 1
        everyone = factors[:, is_single].prod(axis=1, keepdims=True)
        everyone *= np.exp(weight[None, ~is_single] @ np.log(factors[:, ~is_single]) - least * angle)
        terms = everyone * np.expm1(-wanted * angle) / np.expm1(-angle)
        return np.asarray((wanted + 2 * (terms / factors).real.sum(axis=0)) / period)

    return np.hstack(map_blocks(work, probability.shape[1], len(probability) * _FREQUENCIES / 4))
