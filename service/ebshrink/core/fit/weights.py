"""The best weights for fixed components: a concave problem, solved by Newton steps through `nnls`.

See Wang (2007), JRSS B 69, and Kim, Carbonetto, Stephens and Anitescu (2020), JCGS 29.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.data.summary import Points
from ebshrink.core.fit.banded import Banded
from ebshrink.core.numerics.arrays import TINY, Array, Floats, flushed_exp
from ebshrink.core.parallel import map_blocks

# Relative log-likelihoods are kept in this range, as subnormals are slow and squares must be finite.
LOG_FLOOR, _LOG_CEILING = -300.0, 100.0
# In log-likelihood.
_TOLERANCE = 1e-5
# The relative error of a sum over the points.
_ROUNDING = 1e-11
_LEAST_CURVATURE = 1e-30
_EM_STEPS, _MOST_STEPS, _NNLS_STEPS_PER_WEIGHT = 3, 300, 50
# Rounding can stall the search. It has converged if at most this many tolerances are left to gain.
_STALL_TOLERANCES = 100
# A step must gain this part of what its slope promises (Armijo's rule).
_SUFFICIENT_GAIN, _SHORTEST_STEP = 0.1, 1e-10
# The quadratic model would let a light point's likelihood collapse, and it recovers only slowly.
_MOST_FALL = 0.95
# A component that is selected more rarely would need a weight whose distance from 1 has no digits left.
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Weights:
    """`gain[k]` is the slope of the objective towards component k. Its maximum bounds what is left."""

    weights: Array
    # The part of the rows that each component accounts for. It differs from the weight only for hits.
    shares: Array
    gain: Array
    # Σ weight · log(mixture's likelihood), without the pseudo-counts.
    value: float
    converged: bool


def log_evidences(components: Component, size: int, rows: Rows) -> Array:
    """A row for each of a stack of `size` components, and a column for each of these rows."""
    table = np.empty((size, len(rows)))

    def fill(block: slice) -> None:
        [table[:, block]] = _log_evidence(components, rows[block])

    map_blocks(fill, len(rows), size * components.cost * rows.cost)
    return table


def _log_evidence(components: Component, rows: Rows) -> tuple[Array]:
    return (rows.posterior(components).log_evidence,)


def chances(components: Component, size: int, points: Points) -> Array:
    """Of being selected: a row for each of a stack of `size` components, and a column for each point."""
    assert points.selection
    at_nodes = log_evidences(components, size, points.selection.nodes)
    return floored(points.selection.log_chance(at_nodes, points.rows))


def floored(log_chance: Array) -> Array:
    return np.exp(log_chance).clip(_LEAST_CHANCE)


def scaled(log_evidence: Array, reference: Floats) -> Array:
    """Likelihoods relative to each point's reference. Negligible ones become 0."""
    return flushed_exp(np.minimum(log_evidence - reference, _LOG_CEILING), LOG_FLOOR)


def best_weights(
    likelihood: Array | Banded,
    weight: Array,
    pseudo_counts: Array,
    start: Array | None = None,
    tolerance: float = _TOLERANCE,
    *,
    chance: Array | None = None,
    last_gain: float = 0.0,
) -> Weights:
    """Maximises Σᵢ weightᵢ log(Σₖ xₖ likelihoodₖᵢ) + Σₖ pseudo_countsₖ log xₖ over the simplex.

    For hits, each point's sum is divided by Σₖ xₖ chanceₖᵢ. That is not concave, so the curvature is the
    scores' outer product (Berndt, Hall, Hall and Hausman 1974). `start` and pseudo-counts are then of shares.
    A rough search ends after a whole Newton step that promised less than `last_gain`.
    """
    count, total = weight.sum(), weight.sum() + pseudo_counts.sum()
    tolerance += _ROUNDING * total
    table = likelihood if isinstance(likelihood, Banded) else Banded.whole(likelihood)
    if chance is not None:
        mean_chance = chance @ weight / count
        table, chance = Banded.whole(table.dense() / mean_chance[:, None]), chance / mean_chance[:, None]
    x = _first_guess(table, weight, pseudo_counts) if start is None else start.copy()
    mixed, root_weight, promised = table.mixed(x), np.sqrt(weight), np.inf
    for _ in range(_MOST_STEPS):
        gain = table.summed(weight / mixed) + np.where(pseudo_counts > 0, pseudo_counts / x, 0.0) - total
        if chance is not None:
            # What each component's chance of selection has over the mixture's.
            excess = chance / (x @ chance) - 1
            gain -= excess @ weight
        if gain.max() <= tolerance or promised < last_gain:
            break
        active = np.flatnonzero((x > 0) | (gain > 0))
        current, counts, in_play = x[active], pseudo_counts[active], table[active]
        scores = in_play if chance is None else Banded.whole(in_play.dense() - excess[active] * mixed)
        hessian = scores.gram(root_weight / mixed) + np.diag(np.where(counts > 0, counts / current**2, 0.0))
        direction = _newton_target(hessian, gain[active], current) - current
        # As relative changes, the gain of a step is exact even when it is tiny.
        changes, weights = (
            [in_play.mixed(direction) / mixed, (direction / current)[counts > 0]],
            [weight, counts[counts > 0]],
        )
        if chance is not None:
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
    if chance is None:
        return Weights(x, x, gain, float(weight @ np.log(mixed)), converged)
    value = float(weight @ np.log(mixed / (x @ chance)))
    return Weights(x / mean_chance / np.sum(x / mean_chance), x, gain, value, converged)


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
    factor = np.linalg.cholesky(hessian * unit * unit[:, None] + _ROUNDING * np.eye(len(unit)))
    newton = scipy.linalg.solve_triangular(factor, gain * unit, lower=True, check_finite=False)
    target = newton + factor.T @ (current / unit)
    best: Array = scipy.optimize.nnls(factor.T, target, maxiter=_NNLS_STEPS_PER_WEIGHT * len(unit))[0]
    return best * unit


def _step_length(changes: Array, weight: Array, cost: float) -> float:
    step = min(1.0, _MOST_FALL / max(-changes.min(), TINY))
    slope = weight @ changes - cost
    while slope > 0 and step > _SHORTEST_STEP:
        if weight @ np.log1p(step * changes) - step * cost >= _SUFFICIENT_GAIN * step * slope:
            return float(step)
        step /= 2
    return 0.0
