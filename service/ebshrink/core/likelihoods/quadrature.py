"""The posterior for any likelihood and any continuous component, by integration over the effect.

The line is cut at the landmarks of both, and each piece gets the tanh-sinh rule (Takahasi and Mori 1974,
Publ. RIMS 9), which resolves a feature of any width at either end. It is slow, and good to about 1e-6.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.numerics.arrays import Array, Floats

_STEP = 1 / 32
_U = np.arange(-100, 101) * _STEP
# Each node's distance from the nearer end of a piece of length 1, and its weight.
_INSET = expit(-np.pi * np.sinh(np.abs(_U)))
_WEIGHTS = _STEP * np.pi * np.cosh(_U) * _INSET * (1 - _INSET)
# The likelihood's body, in standard errors; and the whole line, in distances to the furthest landmark.
_BODY, _LINE = 8.0, 1e4


@dataclass(frozen=True, eq=False)
class ContinuousRows(Rows):
    """Estimates on the whole line. A likelihood that subclasses this works with every family."""

    nodes = 9 * len(_U)

    def integrated(self, component: Component) -> Posterior:
        return QuadraturePosterior(component, self)


class QuadraturePosterior(Posterior):
    def __init__(self, component: Component, rows: Rows) -> None:
        super().__init__(component, rows)
        z, s = rows.z, rows.s
        cuts = np.array(np.broadcast_arrays(z, z - _BODY * s, z + _BODY * s, *component.landmarks))
        reach = _LINE * np.abs(cuts - z).max(axis=0)
        self._cuts = [*cuts, z - reach, z + reach]
        # Between a narrow prior and a far row, the posterior peaks away from every landmark.
        x, log_mass = self._nodes(z)
        self._peak = np.take_along_axis(x, log_mass.argmax(axis=0)[None], axis=0)[0]
        self._cuts.append(self._peak)
        self._x, self._log_mass = self._nodes(z)
        self._log_total = logsumexp(self._log_mass, axis=0)
        self.log_evidence = self._log_total + (np.nan if component.is_flat else 0.0)

    def _log_joint(self, x: Array) -> Array:
        return self.component.log_density(x) + self.rows.log_likelihood(x)

    def _nodes(self, cut: Floats) -> tuple[Array, Array]:
        """Effects and their log masses, along a new first axis, with the line cut at one more place."""
        cuts = np.sort(np.broadcast_arrays(*self._cuts, cut), axis=0)
        low, high, column = cuts[:-1], cuts[1:], (-1, *[1] * cuts.ndim)
        inset = (high - low) * _INSET.reshape(column)
        x = np.concatenate(np.where(_U.reshape(column) < 0, low + inset, high - inset))
        log_mass = np.concatenate(np.log((high - low) * _WEIGHTS.reshape(column))) + self._log_joint(x)
        # A node that rounds onto a pole stands for no length at all.
        return x, np.where(log_mass < np.inf, log_mass, -np.inf)

    def mean_and_variance(self) -> tuple[Array, Array]:
        weights = np.exp(self._log_mass - self._log_total)
        mean = self._peak + (weights * (self._x - self._peak)).sum(axis=0)
        return mean, (weights * np.square(self._x - mean)).sum(axis=0)

    def tail(self, x: Floats, side: Floats) -> Array:
        nodes, log_mass = self._nodes(x)
        return np.asarray((np.exp(log_mass - self._log_total) * (side * (nodes - x) > 0)).sum(axis=0))

    def expected_loss(self, x: Floats) -> Array:
        nodes, log_mass = self._nodes(x)
        return np.asarray((np.exp(log_mass - self._log_total) * np.maximum(x - nodes, 0.0)).sum(axis=0))

    def density(self, x: Floats) -> Array:
        return np.asarray(np.exp(self._log_joint(x + np.zeros_like(self._peak)) - self._log_total))
