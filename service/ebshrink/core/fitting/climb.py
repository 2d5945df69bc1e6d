"""A local maximum over several parameters, by SciPy's trust-region Newton method."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import minimize

from ebshrink.core.arrays import Array, Values

_LONGEST_DIFFERENCE = 0.02


@dataclass(frozen=True)
class Bounded:
    """A parameter between two positive bounds, as an angle: it can reach a bound and rest there."""

    low: float
    high: float

    def value(self, angle: Values) -> Values:
        part = (1 + np.sin(angle / 2)) / 2
        inside = self.low * (self.high / self.low) ** part
        return np.where(part < 1e-9, self.low, np.where(part > 1 - 1e-9, self.high, inside))

    def angle(self, value: float) -> float:
        part = np.log(value / self.low) / np.log(self.high / self.low)
        return float(2 * np.arcsin(2 * np.clip(part, 0.01, 0.99) - 1))

    def snapped(self, value: float) -> float:
        """The bound itself, where the climb has all but reached it."""
        return next((bound for bound in (self.low, self.high) if abs(value / bound - 1) < 1e-3), value)


@dataclass(frozen=True)
class Summit:
    place: Array
    value: float
    converged: bool


def climb(
    objective: Callable[[Array], Array], start: Array, differences: Array, tolerance: float = 1e-6
) -> Summit:
    """Climbs from `start` until under `tolerance` is left to gain.

    `objective` takes one place per row, in coordinates where 1 is a long step. `differences` are the
    first steps for numerical derivatives; later ones follow the curvature, so ridges do no harm.
    """
    local = _LocalModels(objective, differences, tolerance)
    result = minimize(
        lambda place: local.at(place)[:2],
        start,
        jac=True,
        hess=lambda place: local.at(place)[2],
        method="trust-exact",
        options={"gtol": 1e-300, "maxiter": 200, "initial_trust_radius": 0.5, "max_trust_radius": 50},
    )
    value, _, _, left = local.at(result.x)
    return Summit(result.x, -value, left < 500 * tolerance)


class _LocalModels:
    """The negated objective with its gradient and Hessian, from one batch of evaluations a place."""

    def __init__(self, objective: Callable[[Array], Array], differences: Array, tolerance: float) -> None:
        self.objective, self.tolerance = objective, tolerance
        self.basis = np.diag(differences)
        unit = np.eye(len(differences))
        self.pairs = list(combinations(range(len(unit)), 2))
        self.stencil = np.array([0 * unit[0], *unit, *-unit, *(unit[i] + unit[j] for i, j in self.pairs)])
        self.known: dict[bytes, tuple[float, Array, Array, float]] = {}

    def at(self, place: Array) -> tuple[float, Array, Array, float]:
        """Those three, and the gain that a Newton step promises."""
        if place.tobytes() not in self.known:
            self.known[place.tobytes()] = self._measure(place)
        return self.known[place.tobytes()]

    def _measure(self, place: Array) -> tuple[float, Array, Array, float]:
        size = len(place)
        values = -self.objective(place + self.stencil @ self.basis.T)
        if not np.isfinite(values).all():
            return np.inf, np.zeros(size), np.eye(size), np.inf
        rise = values[1:] - values[0]
        ahead, behind = rise[:size], rise[size : 2 * size]
        slope, bend = (ahead - behind) / 2, np.diag(ahead + behind)
        for (i, j), both in zip(self.pairs, rise[2 * size :], strict=True):
            bend[i, j] = bend[j, i] = both - ahead[i] - ahead[j]
        bends, axes = np.linalg.eigh(bend)
        along = axes.T @ slope
        left = float(np.sum(along**2 / (2 * np.maximum(bends, 0.01 * np.abs(along)) + 1e-300)))
        inverse = np.linalg.inv(self.basis)
        gradient, hessian = inverse.T @ slope, inverse.T @ bend @ inverse
        bends, axes = np.linalg.eigh(hessian)
        self.basis = axes * np.clip(0.05 / np.sqrt(np.abs(bends)), 1e-13, _LONGEST_DIFFERENCE)
        finished = left < self.tolerance and len(self.known) > 0
        if rise.min() >= 0 and self.known:
            # At a kink the quadratic model can promise a gain that no nearby place delivers.
            left = min(left, 100 * self.tolerance) if left < 0.01 else left
        return float(values[0]), np.zeros(size) if finished else gradient, hessian, left
