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
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.gaussian import NormalPosterior
from ebshrink.core.distributions.half_line import outer_tail
from ebshrink.core.distributions.mixture import MixturePosterior
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.normal import NormalRows

# Parts of the integrand this far below its peak, in logs, are left out. The left side goes deeper,
# as small probabilities of the wrong sign come from there.
_LEFT_DEPTH, _RIGHT_DEPTH = 29.0, 19.0
# Distances from a peak, in steps, at which to look for the integrand's edge.
_PROBES = np.array([6.0, 8.0, 10.0, 13.0, 18.0, 27.0])
# Where the density falls slowly, node k past the even stretch is k + _FLARE · exp(_GROWTH · k) steps out.
_FLARE, _GROWTH = 0.1, 0.5
_MOST_NODES = 4000


def step_for(curvature: Values) -> Values:
    """A step that resolves a peak of this curvature in y."""
    return 1 / np.sqrt(4.0 + 1.25 * curvature)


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
        """The slowest rates at which the density of y falls to the left and right; infinite for a cliff."""

    @abstractmethod
    def mixing_moment(self, power: float) -> Values:
        """E[v^power], which may be infinite."""

    @abstractmethod
    def sample_mixing(self, rng: Generator, count: int) -> Values: ...

    @property
    def cost(self) -> int:
        return 32

    def _stretch(self, rows: Rows, log_s2: Array) -> tuple[Values, Values, Values]:
        """The first and last y of each row's evenly spaced nodes, and their step."""
        s2, z2 = np.square(rows.s / self.scale), np.square(rows.z / self.scale)
        lowest, highest, step = self.peaks(z2, s2)
        # The likelihood leaves its plateau at one shoulder, and starts its last decline at the other.
        shoulder = np.log(s2 + z2)
        marks = np.stack(
            np.broadcast_arrays(lowest, highest, log_s2 - np.log1p(-2 * rows.log_null), shoulder, 0.0)
        )
        is_faint = highest < log_s2

        def height(y: Array) -> Values:
            at = NormalPosterior(self, rows, np.exp(y - log_s2))
            return self.log_mixing(y) + np.where(is_faint, at.log_ratio, at.log_evidence)

        heights = height(marks)
        top = heights.max(axis=0)
        summit = np.where(heights == top, marks, -np.inf).max(axis=0)

        def matters(y: Array, heights: Array) -> Values:
            # The posterior variance weights the integrand by v, so the right counts for more.
            lift = np.maximum(np.minimum(y, shoulder) - summit, 0)
            return heights + lift >= top - np.where(y < summit, _LEFT_DEPTH, _RIGHT_DEPTH)

        kept = matters(marks, heights)
        ends = []
        for side, decay in zip((-1, 1), self.decay(), strict=True):
            outermost = np.where(kept, side * marks, -np.inf).max(axis=0)
            probes = outermost + _PROBES.reshape(-1, *[1] * top.ndim) * step
            edge = np.where(matters(side * probes, height(side * probes)), np.inf, probes).min(axis=0)
            ends.append(
                side * np.minimum(edge, (side * marks).max(axis=0) + (5.5 if math.isinf(decay) else 0.3))
            )
        return ends[0], ends[1], step

    def nodes(self, rows: Rows, floor: Values = None) -> tuple[Array, Array]:
        """Each row's variances, as multiples of s², and their log weights, along a new first axis.

        A posterior CDF needs more of them: with `floor`, they resolve it down to that distance from the mode.
        """
        log_s2 = 2 * np.log(rows.s / self.scale) + np.zeros_like(rows.t)
        first, last, step = self._stretch(rows, log_s2)
        left, right = self.decay()
        if floor is not None:
            deeper = np.maximum(2 * np.log(floor / self.scale), first - _RIGHT_DEPTH / left)
            reaches_plateau = first < log_s2 - np.log1p(-2 * rows.log_null) + 3
            first = np.where(reaches_plateau, np.minimum(first, deeper), first)
            # Each normal's CDF turns over faster in y than the integrand does, most of all where v = s²/2.
            ratio = np.exp(np.clip(-math.log(2), first - log_s2, last - log_s2))
            turning = np.square(rows.t / (1 + ratio)) * ratio / (1 + ratio)
            step = 1 / np.sqrt(1 / np.square(step) + turning)
        step = np.maximum(step, (last - first) / _MOST_NODES)
        span = (last - first) / step
        finest = max(float(np.min(step, initial=1)), 0.005)
        before, after = _flare_nodes(left, finest), _flare_nodes(right, finest)
        k = np.arange(-before, math.ceil(span.max(initial=0)) + after + 1.0)
        k = k.reshape(-1, *[1] * span.ndim)
        flare = _FLARE * np.exp(-_GROWTH * k) * math.isfinite(left)
        place, spacing = k - flare, 1 + _GROWTH * flare
        if math.isfinite(right):
            flare = np.exp(np.minimum((_GROWTH * k + math.log(_FLARE)) - _GROWTH * span, 12))
            place, spacing = place + flare, spacing + _GROWTH * flare
        y = place * step
        y += first
        log_weights = self.log_mixing(y)
        log_weights += np.log(spacing * step)
        y -= log_s2
        return np.exp(np.clip(y, -660, 660, out=y), out=y), log_weights

    def posterior(self, rows: Rows) -> Posterior:
        return ScaleMixturePosterior(self, rows)

    def _sharp_rows(self, x: Array) -> Rows:
        """Rows with so little noise that their marginal density is the prior's."""
        size = np.maximum(np.abs(x), 1e-120 * self.scale)
        return NormalRows(size, 1e-7 * np.minimum(size, self.scale))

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


def _flare_nodes(decay: float, step: float) -> int:
    """How many it takes to reach where a tail with this rate no longer matters."""
    if math.isinf(decay):
        return 0
    reach = (22 / decay + math.sqrt(44 / decay)) / step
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
