"""A local maximum over several parameters, by SciPy's trust-region Newton method.

Derivatives are finite differences along the axes of the last Hessian, so that a ridge does no harm.
See Nocedal and Wright (2006), Numerical Optimization, chapters 4 and 8.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from ebshrink.core.numerics.arrays import TINY, Array, Floats

# Steps for finite differences: the first, the limits of later ones, and their size in standard errors.
FIRST_DIFFERENCE = 2e-3
_DIFFERENCE_LIMITS = 1e-13, 0.02
DIFFERENCE_IN_ERRORS = 0.05
# Where there is no curvature, a slope is taken to last for this distance.
_LONGEST_STEP = 100
# Rounding can stall a climb. It has converged if at most this many tolerances are left to gain.
_STALL_TOLERANCES = 100
_SIMPLEX_DIFFERENCES = 5
# The size of the gradient says little about what is left to gain, so SciPy's own test is off.
_OPTIONS = {"gtol": TINY, "maxiter": 200, "initial_trust_radius": 0.5, "max_trust_radius": 50}
# A bounded parameter starts this part of its range inside, and counts as at a bound within this ratio.
_START_INSIDE, _AT_BOUND = 0.01, 1e-3


@dataclass(frozen=True)
class Bounded:
    """A parameter between two positive bounds, as an angle: it can reach a bound and rest there."""

    low: float
    high: float

    def value(self, angle: Floats) -> Array:
        part = (1 + np.sin(angle / 2)) / 2
        return np.asarray(self.low * (self.high / self.low) ** part)

    def angle(self, value: float) -> float:
        part = np.log(value / self.low) / np.log(self.high / self.low)
        return float(2 * np.arcsin(2 * np.clip(part, _START_INSIDE, 1 - _START_INSIDE) - 1))

    def snapped(self, value: float) -> float:
        """The bound itself, where the climb has all but reached it."""
        return next((bound for bound in (self.low, self.high) if abs(value / bound - 1) < _AT_BOUND), value)


@dataclass(frozen=True)
class LocalMaximum:
    place: Array
    value: float
    converged: bool


def climb(
    objective: Callable[[Array], Array],
    start: Array,
    *,
    tolerance: float,
    differences: Floats = FIRST_DIFFERENCE,
) -> LocalMaximum:
    """Climbs from `start` until under `tolerance` is left to gain.

    `objective` takes one place per row, in coordinates where 1 is a long step. `differences` are the
    first steps for numerical derivatives.
    """
    expansions = _Expansions(objective, differences * np.ones(len(start)))
    at = expansions.at

    def stop_at_the_top(intermediate_result: "scipy.optimize.OptimizeResult") -> None:
        if at(intermediate_result.x).left_to_gain < tolerance:
            raise StopIteration

    place = scipy.optimize.minimize(
        lambda place: at(place).loss,
        start,
        jac=lambda place: at(place).gradient,
        hess=lambda place: at(place).hessian,
        method="trust-exact",
        callback=stop_at_the_top,
        options=_OPTIONS,
    ).x
    if at(place).left_to_gain < _STALL_TOLERANCES * tolerance:
        return LocalMaximum(place, -at(place).loss, converged=True)
    # At a kink or a wall no quadratic fits, so the simplex method, which needs none, takes over.
    simplex = place + np.vstack([np.zeros(len(place)), _SIMPLEX_DIFFERENCES * expansions.basis.T])
    options = {"initial_simplex": simplex, "fatol": tolerance, "xatol": np.inf}
    found = scipy.optimize.minimize(
        lambda place: -objective(place[None])[0], place, method="Nelder-Mead", options=options
    )
    return LocalMaximum(found.x, -found.fun, converged=bool(found.success))


class _Quadratic(NamedTuple):
    """The negated objective about one place, and what a Newton step from there promises."""

    loss: float
    gradient: Array
    hessian: Array
    left_to_gain: float


class _Expansions:
    """Quadratic expansions of the objective, each from one batch of evaluations."""

    def __init__(self, objective: Callable[[Array], Array], differences: Array) -> None:
        self.objective = objective
        self.basis = np.diag(differences)
        unit = np.eye(len(differences))
        self.pairs = list(combinations(range(len(unit)), 2))
        self.stencil = np.array([0 * unit[0], *unit, *-unit, *(unit[i] + unit[j] for i, j in self.pairs)])
        self.known: dict[bytes, _Quadratic] = {}

    def at(self, place: Array) -> _Quadratic:
        if place.tobytes() not in self.known:
            self.known[place.tobytes()] = self._measure(place)
        return self.known[place.tobytes()]

    def _measure(self, place: Array) -> _Quadratic:
        size = len(place)
        losses = -self.objective(place + self.stencil @ self.basis.T)
        if not np.isfinite(losses).all():
            return _Quadratic(np.inf, np.zeros(size), np.eye(size), np.inf)
        rise = losses[1:] - losses[0]
        ahead, behind = rise[:size], rise[size : 2 * size]
        slope, curvature = (ahead - behind) / 2, np.diag(ahead + behind)
        for (i, j), both in zip(self.pairs, rise[2 * size :], strict=True):
            curvature[i, j] = curvature[j, i] = both - ahead[i] - ahead[j]
        curvatures, axes = np.linalg.eigh(curvature)
        along = np.abs(axes.T @ slope)
        left_to_gain = np.sum(along**2 / (2 * np.maximum(curvatures, along / _LONGEST_STEP) + TINY))
        inverse = np.linalg.inv(self.basis)
        gradient, hessian = inverse.T @ slope, inverse.T @ curvature @ inverse
        curvatures, axes = np.linalg.eigh(hessian)
        self.basis = axes * np.clip(DIFFERENCE_IN_ERRORS / np.sqrt(np.abs(curvatures)), *_DIFFERENCE_LIMITS)
        return _Quadratic(float(losses[0]), gradient, hessian, float(left_to_gain))
