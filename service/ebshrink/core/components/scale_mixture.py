"""Heavy-tailed slabs as normals with a random variance, integrated by the trapezoid rule.

The integral runs over y = log(variance/scale²). Each row has its own nodes: evenly spaced across the
peaks and shoulders of its integrand, then spreading out exponentially to take in the tails. A row's
answer is good to about 1e-8, whatever the other rows are.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.arrays import LOG_ROOT_TWO_PI, Array, Values, lazy
from ebshrink.core.components.base import Component, Posterior, Rows
from ebshrink.core.components.gaussian import NormalPosterior
from ebshrink.core.components.half_line import outer_tail
from ebshrink.core.components.mixture import MixturePosterior

# A part of the integrand this far below its peak, in logs, is left out.
_NEGLIGIBLE = 21.0
# The k-th node past the even stretch lies k + _FLARE · exp(_GROWTH · k) steps out.
_FLARE = 0.12
_GROWTH = 0.5


def step_for(curvature: Values) -> Values:
    """A step that resolves a peak of this curvature in y."""
    return 1 / np.sqrt(4.6 + 1.25 * curvature)


@dataclass(frozen=True, eq=False)
class ScaleMixture(Component):
    """A subclass describes its variance v at scale 1."""

    scale: Values

    @abstractmethod
    def log_mixing(self, y: Array) -> Values:
        """The log density of y = log v."""

    @abstractmethod
    def peaks(self, z2: Array, s2: Array) -> tuple[Values, Values, Values]:
        """For z² and s² at scale 1: the lowest and highest y that may be a peak, and the step to use."""

    @abstractmethod
    def decay(self) -> tuple[float, float]:
        """The slowest rates at which the density of y falls, to the left and to the right."""

    @abstractmethod
    def mixing_moment(self, power: float) -> Values:
        """E[v^power], which may be infinite."""

    @abstractmethod
    def sample_mixing(self, rng: Generator, count: int) -> Values: ...

    @property
    def cost(self) -> int:
        return 32

    def nodes(self, rows: Rows, floor: Values = None) -> tuple[Array, Array]:
        """Each row's variances, as multiples of s², and their log weights, along a new first axis.

        With `floor`, variances down to floor² are resolved too, as a CDF near the mode needs.
        """
        s2 = np.square(rows.s / self.scale)
        z2, log_s2 = np.square(rows.z / self.scale), np.log(s2)
        lowest, highest, step = self.peaks(z2, s2)
        # The likelihood leaves its plateau at one shoulder, and starts its last decline at the other.
        marks = [lowest, highest, log_s2 - np.log1p(-2 * rows.log_null), np.log(s2 + z2)]
        y = np.stack(np.broadcast_arrays(*marks))
        at_marks = NormalPosterior(self, rows, np.exp(y - log_s2))
        height = self.log_mixing(y) + np.where(highest < log_s2, at_marks.log_ratio, at_marks.log_evidence)
        top = height.max(axis=0)
        summit = np.where(height == top, y, -np.inf).max(axis=0)
        # The posterior variance weights the integrand by v, so marks on the right count for more.
        matters = height + np.maximum(y - summit, 0) >= top - _NEGLIGIBLE
        first = np.where(matters, y, np.inf).min(axis=0)
        last = np.maximum(np.where(matters, y, -np.inf).max(axis=0), highest)
        left, right = self.decay()
        if floor is not None:
            depth = _NEGLIGIBLE / left - (top - np.where(y == first, height, -np.inf).max(axis=0)) / left
            first = np.minimum(first, np.maximum(2 * np.log(floor / self.scale), first - depth))

        span = (last - first) / step
        before, after = _tail_nodes(left), _tail_nodes(right)
        k = np.arange(-before, math.ceil(span.max(initial=0)) + after + 1.0).reshape(-1, *[1] * span.ndim)
        left_flare = _FLARE * np.exp(-_GROWTH * k)
        right_flare = np.exp(np.minimum((_GROWTH * k + math.log(_FLARE)) - _GROWTH * span, 12))
        y = right_flare + (k - left_flare)
        y *= step
        y += first
        right_flare += left_flare + 1 / _GROWTH
        right_flare *= _GROWTH * step
        log_weights = self.log_mixing(y)
        log_weights += np.log(right_flare, out=right_flare)
        y -= log_s2
        return np.exp(np.clip(y, -660, 660, out=y), out=y), log_weights

    def posterior(self, rows: Rows) -> Posterior:
        return ScaleMixturePosterior(self, rows)

    def _sharp_rows(self, x: Array) -> Rows:
        """Rows with so little noise that their marginal density is the prior's."""
        size = np.maximum(np.abs(x), 1e-120 * self.scale)
        return Rows(size, 1e-7 * np.minimum(size, self.scale))

    def log_density(self, x: Array) -> Values:
        rows = self._sharp_rows(x)
        at_mode = np.log(self.mixing_moment(-0.5) / self.scale) - LOG_ROOT_TWO_PI
        return np.where(x == 0, at_mode, rows.log_density(self.posterior(rows).log_evidence))

    def cdf(self, x: Array) -> Values:
        rows = self._sharp_rows(x)
        ratios, log_weights = self.nodes(rows)
        tail = (np.exp(log_weights) * outer_tail(rows.t / np.sqrt(ratios))).sum(axis=0)
        return np.where(x == 0, 0.5, np.where(x < 0, tail, 1 - tail))

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return 0.0, self.scale**2 * self.mixing_moment(1), 0.0, 3 * self.scale**4 * self.mixing_moment(2)

    def sample(self, rng: Generator, count: int) -> Values:
        return self.scale * np.sqrt(self.sample_mixing(rng, count)) * rng.standard_normal(count)


def _tail_nodes(decay: float) -> int:
    reach = (_NEGLIGIBLE / decay + math.sqrt(2 * _NEGLIGIBLE / decay)) / step_for(decay)
    return next(k for k in range(1, 99) if k + _FLARE * math.exp(_GROWTH * k) >= reach)


class ScaleMixturePosterior(MixturePosterior):
    component: ScaleMixture

    def __init__(self, component: ScaleMixture, rows: Rows, floor: Values = None) -> None:
        ratios, log_weights = component.nodes(rows, floor)
        super().__init__(component, rows, [NormalPosterior(component, rows, ratios)], [log_weights])

    @lazy
    def _detailed(self) -> MixturePosterior:
        return ScaleMixturePosterior(self.component, self.rows, 1e-4 * np.sqrt(self.variance))

    def tail(self, x: Values, side: Values) -> Values:
        return MixturePosterior.tail(self._detailed, x, side)

    def density(self, x: Values) -> Values:
        return MixturePosterior.density(self._detailed, x)

    def draw(self, rng: Generator) -> Values:
        return MixturePosterior.draw(self._detailed, rng)
