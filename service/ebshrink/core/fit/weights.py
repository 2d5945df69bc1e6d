"""The best weights x for given components: the one solver, by Newton steps through `nnls`.

See Wang (2007), JRSS B 69, and Kim, Carbonetto, Stephens and Anitescu (2020), JCGS 29.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy

from ebshrink.core.bayes.base import Component
from ebshrink.core.data.points import Points
from ebshrink.core.fit.banded import Banded
from ebshrink.core.fit.two_weights import best_two_weights
from ebshrink.core.numerics.arrays import TINY, Array, Floats, scaled

# In log-likelihood.
_TOLERANCE = 1e-5
# The relative error of a sum over the points.
_ROUNDING = 1e-11
_LEAST_CURVATURE = 1e-30
_EM_STEPS, _MOST_STEPS, _NNLS_STEPS_PER_WEIGHT = 8, 300, 50
# Rounding can stall the search. It has converged if at most this many tolerances are left to gain.
_STALL_TOLERANCES = 100
# A step must gain this part of what its slope promises (Armijo's rule).
_SUFFICIENT_GAIN, _SHORTEST_STEP = 0.1, 1e-10
# The quadratic model would let a light point's likelihood collapse, and it recovers only slowly.
_MOST_FALL = 0.95
# A component that is selected more rarely would need a weight whose distance from 1 has no digits left.
_LEAST_SELECTED = 1e-12


@dataclass(frozen=True)
class Weights:
    """`gain[k]` is the slope of the objective towards component k. Its maximum bounds what is left."""

    weights: Array
    # The part of the rows that each component accounts for. It differs from the weight only under selection.
    shares: Array
    gain: Array
    # Σ weight · log(mixture's likelihood), without the pseudo-counts.
    value: float
    converged: bool


def selection_table(points: Points, stack: Component, size: int) -> Array | None:
    """C for `best_weights`: a row for each of a stack of components, or None for a complete table."""
    return floored(points.log_selected(stack, size)) if points.selection else None


def floored(log_selected: Floats) -> Array:
    return np.maximum(np.exp(log_selected), _LEAST_SELECTED)


def best_weights(
    likelihood: Array | Banded,
    weight: Array,
    pseudo_counts: Array,
    start: Array | None = None,
    tolerance: float = _TOLERANCE,
    *,
    selected: Array | None = None,
    last_gain: float = 0.0,
) -> Weights:
    """Maximises Σᵢ weightᵢ log(Σₖ xₖ likelihoodₖᵢ) + Σₖ pseudo_countsₖ log xₖ over the simplex.

    Under selection, each point's sum is divided by Σₖ xₖ selectedₖᵢ. That is not concave, so the curvature is
    the scores' outer product (Berndt et al. 1974). `start` and pseudo-counts are then of shares.
    A rough search ends after a whole Newton step that promised less than `last_gain`.
    """
    count, total = weight.sum(), weight.sum() + pseudo_counts.sum()
    tolerance += _ROUNDING * total
    table = likelihood if isinstance(likelihood, Banded) else Banded.whole(likelihood)
    if selected is not None:
        mean_selected = selected @ weight / count
        table, selected = (
            Banded.whole(table.dense() / mean_selected[:, None]),
            selected / mean_selected[:, None],
        )
    x = _first_guess(table, weight, pseudo_counts) if start is None else start.copy()
    mixed, root_weight, promised = table.mixed(x), np.sqrt(weight), np.inf
    for _ in range(_MOST_STEPS):
        gain = table.summed(weight / mixed) + np.where(pseudo_counts > 0, pseudo_counts / x, 0.0) - total
        if selected is not None:
            # What each component's selection probability has over the mixture's.
            excess = selected / (x @ selected) - 1
            gain -= excess @ weight
        # The gain is NaN where no component explains some point, and then no weights can help.
        if not gain.max() > tolerance or promised < last_gain:
            break
        active = np.flatnonzero((x > 0) | (gain > 0))
        current, counts, in_play = x[active], pseudo_counts[active], table[active]
        scores = in_play if selected is None else Banded.whole(in_play.dense() - excess[active] * mixed)
        hessian = scores.gram(root_weight / mixed) + np.diag(np.where(counts > 0, counts / current**2, 0.0))
        direction = _newton_target(hessian, gain[active], current) - current
        # As relative changes, the gain of a step is exact even when it is tiny.
        changes, weights = (
            [in_play.mixed(direction) / mixed, (direction / current)[counts > 0]],
            [weight, counts[counts > 0]],
        )
        if selected is not None:
            # Each point also loses log(x · C). The ratio is free of Σx, so the points' cost is returned.
            changes += [direction @ (excess[active] + 1), direction.sum(keepdims=True)]
            weights += [-weight, np.array([count])]
        step = _step_length(np.concatenate(changes), np.concatenate(weights), total * direction.sum())
        if step == 0:
            break
        promised = gain[active] @ direction / 2 if step == 1 else np.inf
        x[active] = np.maximum(current + step * direction, 0.0)
        x /= x.sum()
        mixed = in_play.mixed(x[active])
    converged = bool(gain.max() <= _STALL_TOLERANCES * tolerance)
    if selected is None:
        return Weights(x, x, gain, float(weight @ np.log(mixed)), converged)
    value = float(weight @ np.log(mixed / (x @ selected)))
    return Weights(x / mean_selected / np.sum(x / mean_selected), x, gain, value, converged)


def best_weights_each(
    log_likelihood: Sequence[Array],
    log_selected: Sequence[Array] | None,
    weight: Array,
    size: int,
    least: Sequence[float],
    is_free: Sequence[bool],
    *,
    pseudo_counts: Mapping[int, Floats],
    start: Array | None,
    tolerance: float,
) -> tuple[Array, Array]:
    """For a batch of `size` problems: each one's objective, and its weights of shape (problems, components).

    There is a table of log L, and of log C, for each component. These and `weight` broadcast to
    (problems, points). A component has its `least` weight, and those that are free share what is left.
    """
    if pseudo_counts:
        # A pseudo-count is a row that one component alone explains, and that was sure to be selected.
        columns = np.log(np.equal.outer(range(len(least)), list(pseudo_counts)), dtype=float)
        log_likelihood = [_appended(*each) for each in zip(log_likelihood, columns, strict=True)]
        log_selected = log_selected and [_appended(each, [0.0] * len(pseudo_counts)) for each in log_selected]
        weight = _appended(weight, pseudo_counts.values())
    if list(is_free) == [True, True] and not any(least):
        first = None if start is None else start[:, 1]
        values, second = best_two_weights(log_likelihood, log_selected, weight, first, tolerance)
        weights = np.empty((size, 2))
        weights[:, 0], weights[:, 1] = 1 - second, second
        return values + np.zeros(size), weights
    room = max(1 - sum(least), 0.0)
    if sum(is_free) < 2 or not room:
        x = np.add(least, np.multiply(room, is_free))
        terms = _log_mixed(x, log_likelihood) - (_log_mixed(x, log_selected) if log_selected else 0.0)
        return np.vecdot(terms, weight) + np.zeros(size), np.tile(x, (size, 1))
    values, weights, free = np.empty(size), np.tile(least, (size, 1)), np.flatnonzero(is_free)

    def with_least(table: Array) -> Array:
        """The weights that are held are mixed into every free component."""
        return np.asarray(least @ table + room * table[free])

    for index in range(size):
        table, counts = (
            np.array([each[index % len(each)] for each in log_likelihood]),
            weight[index % len(weight)],
        )
        reference = table[np.logical_or(least, is_free)].max(axis=0)
        selected = log_selected and floored(np.array([each[index % len(each)] for each in log_selected]))
        solved = best_weights(
            with_least(scaled(table, reference)),
            counts,
            np.zeros(len(free)),
            tolerance=tolerance,
            selected=with_least(selected) if isinstance(selected, np.ndarray) else None,
        )
        values[index] = solved.value + counts @ reference
        weights[index, free] += room * solved.weights
    return values, weights


def _appended(table: Array, columns: Iterable[Floats]) -> Array:
    """Each column is one number, or one for each problem."""
    columns, width = list(columns), table.shape[1]
    longer = np.empty((max(len(table), *map(np.size, columns)), width + len(columns)))
    longer[:, :width] = table
    for place, column in enumerate(columns, width):
        longer[:, place] = column
    return longer


def _log_mixed(weights: Array, log_tables: Sequence[Array]) -> Array:
    terms = (math.log(x) + table for x, table in zip(weights.tolist(), log_tables, strict=True) if x)
    return np.asarray(reduce(np.logaddexp, terms))


def _first_guess(table: Banded, weight: Array, pseudo_counts: Array) -> Array:
    """Each point votes for its likeliest component, so that none starts out unexplained."""
    x: Array = np.bincount(table.likeliest(), weight, table.size) + pseudo_counts
    for _ in range(_EM_STEPS):
        x = x * table.summed(weight / table.mixed(x)) + pseudo_counts
    x /= x.sum()
    return x


def _newton_target(hessian: Array, gain: Array, current: Array) -> Array:
    """The non-negative maximum of the quadratic model."""
    unit = 1 / np.sqrt(np.diag(hessian) + _LEAST_CURVATURE)
    # Neighbouring components are nearly alike. A little damping keeps the system solvable.
    scaled_hessian = hessian * unit * unit[:, None]
    scaled_hessian.flat[:: len(unit) + 1] += _ROUNDING
    # With H = RᵀR, the model is −|R x − target|² / 2. LAPACK is called directly, as small problems abound.
    root, _ = scipy.linalg.lapack.dpotrf(scaled_hessian)
    newton, _ = scipy.linalg.lapack.dtrtrs(root, gain * unit, trans=1)
    best: Array = scipy.optimize.nnls(
        root, newton + root @ (current / unit), maxiter=_NNLS_STEPS_PER_WEIGHT * len(unit)
    )[0]
    return best * unit


def _step_length(changes: Array, weight: Array, cost: float) -> float:
    step = min(1.0, _MOST_FALL / max(-changes.min(), TINY))
    slope = weight @ changes - cost
    while slope > 0 and step > _SHORTEST_STEP:
        if weight @ np.log1p(step * changes) - step * cost >= _SUFFICIENT_GAIN * step * slope:
            return float(step)
        step /= 2
    return 0.0
