"""Quadratic expansions of an objective by finite differences, about many places at once.

The differences lie along the axes of the last Hessian, so that a ridge does no harm. See Nocedal and Wright
(2006), Numerical Optimization, chapter 8.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ebshrink.core.numerics.arrays import TINY, Array, Indices

# A difference is about this many standard errors long, within these limits.
DIFFERENCE_IN_ERRORS, _SHORTEST_DIFFERENCE, _LONGEST_DIFFERENCE = 0.05, 1e-13, 0.02
# Where there is no curvature, a slope is taken to last for so many differences.
_FURTHEST = 500


@dataclass(frozen=True, eq=False)
class Expansion:
    """Each field has a line for each place. The value is −∞ where any of its evaluations was not finite."""

    value: Array
    weights: Array
    # Newton's step, what it promises, and the weights where it ends.
    step: Array
    gain: Array
    weights_ahead: Array
    # The Hessian's axes as columns, one difference long, and the slope and minus the curvature along each.
    axes: Array
    slopes: Array
    curvatures: Array

    def derivatives(self) -> tuple[Array, Array]:
        """The gradients and the Hessians."""
        inverse = np.linalg.inv(self.axes)
        return np.matvec(inverse.mT, self.slopes), -(inverse.mT * self.curvatures[:, None]) @ inverse

    def next_basis(self, longest: float = _LONGEST_DIFFERENCE) -> Array:
        curvatures, axes = np.linalg.eigh(self.derivatives()[1])
        lengths = np.clip(DIFFERENCE_IN_ERRORS / np.sqrt(np.abs(curvatures)), _SHORTEST_DIFFERENCE, longest)
        return np.asarray(axes * lengths[:, None])


def expansion(
    objective: Callable[[Array, Indices], tuple[Array, Array]], place: Array, basis: Array
) -> Expansion:
    """`basis` has the differences as columns. `objective` is also told which of the places each is about."""
    count, size = place.shape
    stencil, to_slope, to_curvature = _stencil(size)
    places = place[:, None] + stencil @ basis.mT
    values, weights = objective(places.reshape(-1, size), np.arange(count).repeat(len(stencil)))
    values, weights = values.reshape(count, -1), weights.reshape(count, len(stencil), -1)
    is_finite = np.isfinite(values.sum(axis=1))
    rise = np.where(is_finite[:, None], values - values[:, :1], 0.0)
    hessian = (rise @ to_curvature).reshape(count, size, size)
    curvatures, axes = np.linalg.eigh(hessian) if size > 1 else (hessian[:, 0], np.ones((count, 1, 1)))
    slopes = np.vecmat(rise @ to_slope, axes)
    # Uphill, even where the objective is convex.
    lengths = slopes / (np.maximum(np.abs(curvatures), np.abs(slopes) * (1 / _FURTHEST)) + TINY)
    in_differences = np.matvec(axes, lengths)
    return Expansion(
        value=np.where(is_finite, values[:, 0], -np.inf),
        weights=weights[:, 0],
        step=np.matvec(basis, in_differences),
        gain=np.where(is_finite, np.vecdot(slopes, lengths) / 2, np.inf),
        weights_ahead=weights[:, 0] + np.vecmat(in_differences @ to_slope.T, weights),
        axes=basis @ axes,
        slopes=slopes,
        curvatures=curvatures,
    )


@cache
def _stencil(size: int) -> tuple[Array, Array, Array]:
    """The centre, ± each difference, and the sum of each pair; then the maps from the rises there.

    A quadratic rises by g · d − dᵀ H d / 2, and the stencil has just enough places to determine g and H.
    """
    unit, (first, second) = np.eye(size), np.triu_indices(size)
    pairs = (unit[first] + unit[second])[first < second]
    stencil = np.vstack([np.zeros(size), unit, -unit, pairs])
    squares = -stencil[:, first] * stencil[:, second] * np.where(first == second, 0.5, 1.0)
    # Its entries are whole numbers and halves.
    solved = np.linalg.inv(np.column_stack([np.ones(len(stencil)), stencil, squares])).round(1)
    to_curvature = np.zeros((len(stencil), size, size))
    to_curvature[:, first, second] = to_curvature[:, second, first] = solved[1 + size :].T
    return stencil, solved[1 : 1 + size].T, to_curvature.reshape(len(stencil), -1)
