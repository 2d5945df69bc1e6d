"""Each arm's chance of being the best of its experiment.

Given the baseline the arms are independent, so P(j is best) = ∫ Πₖ≠ⱼ Fₖ dFⱼ. The line is cut into cells. The
chance that the best lies in a cell is exactly the rise of Π F across it, and the arms share that as if each F
were straight there. A point mass is a cell of no width, so arms that tie share it evenly.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from ebshrink.core.arms.baseline import Baseline, Nodes
from ebshrink.core.numerics.arrays import TINY, Array, Floats, Mask, lazy
from ebshrink.core.priors.model import Shrinkage

# A node with less than this part of the greatest weight is left out.
_LIGHT_NODE = 0.02
# A null or a slab with a smaller chance has no say in where the cells lie.
_UNLIKELY = 4e-3
# Cells are at most this many sds of any contender wide, which leaves an error of about 0.01.
_WIDTH = 0.8
_CELL_COUNTS = np.array([4, 6, 8, 12, 16, 24, 32, 64, 128])
# They begin this many sds below the arm that is surest to be high, and end where this many arms lie beyond.
_LOW, _BEYOND = 1.5, 0.25
# A tie is crossed in so many steps.
_TIE_STEPS = 3


def probability_best(baseline: Baseline, better: int) -> Array:
    """Of shape (arms, experiments), with the controls first. `better` is the sign of a gain."""
    nodes, weights = baseline.nodes, baseline.weights
    is_kept = weights >= _LIGHT_NODE * np.maximum.reduceat(weights, baseline.starts)[nodes.owner]
    low, high, width = _Race(nodes, better).stretch()
    needed = np.maximum.reduceat(np.where(is_kept, (high - low) / width, 0.0), baseline.starts)
    cells = _CELL_COUNTS[_CELL_COUNTS[:-1].searchsorted(needed)]
    wins = np.zeros((1 + nodes.shape[0], len(weights)))
    for count in np.unique(cells).tolist():
        some = np.flatnonzero(is_kept & (cells == count)[nodes.owner])
        wins[:, some] = _Race(nodes[some], better).wins(low[some], high[some], count)
    chances = baseline.summed(wins * weights)
    return np.asarray(chances / chances.sum(axis=0))


class _Race:
    """Arrays have the shape (arms, nodes). An arm's merit is its `place` ± its departure."""

    def __init__(self, nodes: Nodes, better: int) -> None:
        self._nodes, self._better = nodes, better
        self.place = np.append(0.0, np.full(nodes.shape[0], better * nodes.prior.lift.mode))[:, None]

    def _of_arms(self, values: Callable[[Shrinkage, float, int], Floats]) -> Array:
        """`values` is given the posterior, the place and the sign of the control, and then of the others."""
        nodes, (control, other) = self._nodes, self.place[:2, 0].tolist()
        table = np.empty((len(self.place), len(nodes.b)))
        table[0] = values(nodes.control, control, -self._better)
        table[1:].reshape(-1)[:] = values(nodes.arms, other, self._better)
        return table

    @lazy
    def null(self) -> Array:
        return self._of_arms(lambda posterior, place, sign: posterior.null_probability)

    def slabs_below(self, x: Floats) -> Array:
        """The chance of not being null, and of a merit below x."""

        def below(posterior: Shrinkage, place: float, sign: int) -> Floats:
            gap, slab = sign * (x - place), posterior.slab
            if posterior.model.pi == 1:
                return 0.0
            if isinstance(gap, np.ndarray):
                return posterior.slab_probability * slab.tail(np.resize(gap, len(posterior.rows)), -sign)
            return posterior.slab_probability * (slab.tail(gap, -sign) if gap else slab.signs[sign < 0])

        return self._of_arms(below)

    def stretch(self) -> tuple[Array, Array, Array]:
        """At each node, the ends of where the best merit may lie, and how wide a cell may be there."""
        mean = self._of_arms(lambda posterior, place, sign: place + sign * posterior.slab.mean)
        sd = np.sqrt(self._of_arms(lambda posterior, place, sign: posterior.slab.variance))
        has_slab, has_null = self.null < 1 - _UNLIKELY, self.null > _UNLIKELY
        lows = np.where(has_slab, mean - _LOW * sd, np.inf)
        highs = np.where(has_slab, mean - ndtri(_BEYOND / len(mean)) * sd, -np.inf)
        low = np.where(has_null, np.minimum(lows, self.place), lows).max(axis=0)
        high = np.where(has_null, np.maximum(highs, self.place), highs).max(axis=0)
        return low, high, _WIDTH * np.where(highs > low, sd, np.inf).min(axis=0)

    def wins(self, low: Array, high: Array, cells: int) -> Array:
        null, place, nodes = self.null, self.place, self._nodes
        sides = zip(place[:2, 0].tolist(), (nodes.control, nodes.arms), strict=True)
        atoms = sorted({each for each, posterior in sides if posterior.model.pi})
        edges = low + (high - low) * np.linspace(0, 1, cells + 1)[:, None]
        # A point mass below them all still wins whenever the others fall short of it.
        edges = np.sort(np.vstack([edges, *(np.full_like(low, each) for each in atoms)]), axis=0)
        slabs = self.slabs_below(edges[0])
        wins = _shared(np.zeros(null.shape), slabs + null * (place < edges[0]), is_wide=np.ones(1, bool))
        for left, right in pairwise(edges):
            passed = null * (place <= left)
            start, slabs = slabs + passed, self.slabs_below(right)
            wins += _shared(start, slabs + passed, is_wide=left < low)
        wins += _shared(slabs + null * (place <= edges[-1]), np.ones(null.shape))
        for atom in atoms:
            start = self.slabs_below(atom) + null * (place < atom)
            step = null * (place == atom) / _TIE_STEPS
            wins += sum(_shared(start + at * step, start + (at + 1) * step) for at in range(_TIE_STEPS))
        return wins


def _shared(start: Array, end: Array, *, is_wide: Mask | None = None) -> Array:
    """The rise of Π F from `start` to `end`, shared in proportion to each F's rise over its mean.

    In a wide cell below the others, the F are taken to be powers of one function, and share it by log F.
    """
    rates = np.maximum(end - start, 0.0) / (end + start + TINY)
    if is_wide is not None and is_wide.any():
        rates = np.where(is_wide, -np.log(end.clip(TINY, 1)) * (end > start), rates)
    return np.asarray(
        rates * (np.maximum(end.prod(axis=0) - start.prod(axis=0), 0.0) / (rates.sum(axis=0) + TINY))
    )
