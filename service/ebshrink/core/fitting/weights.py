"""The best weights for fixed components: a concave problem, solved by Newton steps through `nnls`."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from ebshrink.core.arrays import Array, Values
from ebshrink.core.distributions.base import Component
from ebshrink.core.fitting.summary import Points
from ebshrink.core.parallel import map_blocks


@dataclass(frozen=True)
class Weights:
    """`gain[k]` is the slope of the objective towards component k. Its maximum bounds what is left."""

    weights: Array
    gain: Array
    # Σ weight · log(mixture's likelihood), without the pseudo-counts.
    value: float
    converged: bool


def log_evidences(bank: Component, size: int, points: Points) -> Array:
    """A row for each of the bank's `size` members, and a column for each point."""
    table = np.empty((size, len(points)))

    def fill(block: slice) -> None:
        table[:, block] = points.rows[block].posterior(bank).log_evidence

    map_blocks(fill, len(points), size * bank.cost)
    return table


def scaled(log_evidence: Array, reference: Array) -> Array:
    """Likelihoods relative to each point's reference. Negligible ones become 0, as subnormals are slow."""
    relative = np.minimum(log_evidence - reference, 100.0)
    relative[relative < -300] = -np.inf
    return np.exp(relative, out=relative)


def best_weights(
    likelihood: Array,
    weight: Array,
    pseudo_counts: Array,
    start: Array | None = None,
    tolerance: float = 1e-5,
) -> Weights:
    """Maximises Σᵢ weightᵢ log(Σₖ xₖ likelihoodₖᵢ) + Σₖ pseudo_countsₖ log xₖ over the simplex."""
    total = weight.sum() + pseudo_counts.sum()
    tolerance += 1e-11 * total
    x = _first_guess(likelihood, weight, pseudo_counts) if start is None else start.copy()
    for _ in range(300):
        support = np.flatnonzero(x)
        mixed = x[support] @ likelihood[support]
        prior_slope = np.where(pseudo_counts > 0, pseudo_counts / x, 0.0)
        gain = likelihood @ (weight / mixed) + prior_slope - total
        if gain.max() <= tolerance:
            break
        active = np.flatnonzero((x > 0) | (gain > 0))
        current, counts = x[active], pseudo_counts[active]
        ratios = likelihood[active] * (np.sqrt(weight) / mixed)
        hessian = ratios @ ratios.T + np.diag(np.where(counts > 0, counts / np.square(current), 0.0))
        direction = _newton_target(hessian, gain[active], current) - current
        # As relative changes, the gain of a step is exact even when it is tiny.
        changes = np.concatenate([direction @ likelihood[active] / mixed, (direction / current)[counts > 0]])
        step = _step_length(changes, np.concatenate([weight, counts[counts > 0]]), total * direction.sum())
        if step == 0:
            break
        x[active] = np.maximum(current + step * direction, 0.0)
        x /= x.sum()
    return Weights(x, gain, float(weight @ np.log(mixed)), bool(gain.max() <= 100 * tolerance))


def _first_guess(likelihood: Array, weight: Array, pseudo_counts: Array) -> Values:
    """Each point votes for its likeliest component, so that none starts out unexplained."""
    x = np.bincount(likelihood.argmax(axis=0), weight, len(likelihood)) + pseudo_counts
    for _ in range(3):
        x = x * (likelihood @ (weight / (x @ likelihood))) + pseudo_counts
    return x / x.sum()


def _newton_target(hessian: Array, gain: Array, current: Array) -> Values:
    """The non-negative maximum of the quadratic model."""
    unit = 1 / np.sqrt(np.diag(hessian) + 1e-30)
    # Neighbouring components are nearly alike. A little damping keeps the system solvable.
    factor = np.linalg.cholesky(hessian * unit * unit[:, None] + 1e-11 * np.eye(len(unit)))
    target = solve_triangular(factor, gain * unit, lower=True, check_finite=False) + factor.T @ (
        current / unit
    )
    return nnls(factor.T, target, maxiter=50 * len(unit))[0] * unit


def _step_length(changes: Array, weight: Array, cost: float) -> float:
    # The quadratic model would let a light point's likelihood collapse, and it recovers only slowly.
    step = min(1.0, 0.95 / max(-changes.min(), 1e-9))
    slope = weight @ changes - cost
    while slope > 0 and step > 1e-10:
        if weight @ np.log1p(step * changes) - step * cost >= 0.1 * step * slope:
            return float(step)
        step /= 2
    return 0.0
