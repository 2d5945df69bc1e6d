"""Heavy-tailed slabs as normals with a random variance (Andrews and Mallows 1974, JRSS B 36).

The trapezoid rule runs over y = log(variance/scale²). A row's nodes cover the peaks and shoulders of its
integrand. A row's answer is good to about 1e-8, whatever the other rows are.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.bayes.mixture import MixturePosterior
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics import trapezoid
from ebshrink.core.numerics.arrays import (
    LOG_FLOOR,
    LOG_ROOT_TWO_PI,
    Array,
    Floats,
    Indices,
    Mask,
    lazy,
    scaled,
)
from ebshrink.core.numerics.half_line import outer_tail
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.gaussian import Normal, NormalPosterior

# Parts of the integrand this far below its peak, in logs, are left out. The left side goes deeper,
# as small probabilities of the wrong sign come from there.
_LEFT_DEPTH, _RIGHT_DEPTH = 29.0, 19.0
# Distances from a peak, in steps, at which to look for the integrand's edge.
_PROBES = np.array([6.0, 8.0, 10.0, 13.0, 18.0, 27.0])
# How far the even nodes may go past the last peak or shoulder: down a cliff, and before a slow tail.
_PAST_CLIFF, _PAST_SLOPE = 5.5, 0.3
# Nodes that start this close to the likelihood's plateau are taken to reach it.
_NEAR_PLATEAU = 3.0
_LARGEST_LOG_RATIO = 660
# Finding a row its own nodes costs as much as working with this many.
_MOST_SHARED_STEPS = 64
# Limits on the nodes that a stack shares: their step in log variance, and their number.
_FINEST_SHARED_STEP, _MOST_NODES_OF_A_STACK = 0.08, 1500
# Terms under the floor are dropped, so a sum must be well above it.
_LEAST_SHARED_EVIDENCE = LOG_FLOOR + 30
# A posterior CDF is resolved down to this many of its sds from the mode.
_CDF_RESOLUTION = 1e-4
# The noise, relative to the effect, that leaves no trace on a density; and the least effect, in scales.
_NO_NOISE, _LEAST_EFFECT = 1e-7, 1e-120


def _past(decay: float) -> float:
    return _PAST_CLIFF if math.isinf(decay) else _PAST_SLOPE


@dataclass(frozen=True, eq=False)
class ScaleMixture(Component):
    """A subclass describes its variance v at scale 1."""

    scale: Floats
    conjugate_to: ClassVar[tuple[type[Rows], ...]] = (NormalRows,)
    cost = 32

    @abstractmethod
    def log_mixing(self, y: Array) -> Array:
        """The log density of y = log v."""

    @abstractmethod
    def peaks(self, z2: Array, s2: Array) -> tuple[Floats, Floats, Floats]:
        """For z² and s² at scale 1: the lowest and highest y that may be a peak, and the step to use."""

    def step(self, z2: Array, s2: Array) -> Floats:
        """That of `peaks`, for a subclass that knows it sooner."""
        return self.peaks(z2, s2)[2]

    @abstractmethod
    def decay(self) -> tuple[float, float]:
        """The slowest rates at which the density of y falls to the left and right; infinite for a cliff."""

    @abstractmethod
    def mixing_moment(self, power: float) -> Floats:
        """E[v^power], which may be infinite."""

    @abstractmethod
    def sample_mixing(self, rng: Generator, count: int) -> Array: ...

    def cost_on(self, rows: Rows) -> float:
        return self.cost * rows.cost * rows.span

    @property
    def landmarks(self) -> tuple[Floats, ...]:
        return 0.0, -self.scale, self.scale

    def common_stretch(self, rows: Rows) -> tuple[float, float]:
        """The first and last log variance of even nodes that would suit every row, under every member."""
        own_peaks = np.broadcast_arrays(
            *self.peaks(np.zeros_like(self.scale), np.ones_like(self.scale))[:2], 0.0
        )
        centres = [each + 2 * np.log(self.scale) for each in own_peaks]
        lift, (left, right) = np.log1p(np.square(rows.t)), self.decay()
        # No row can draw its integrand over a cliff on the left.
        plateaus = [] if math.isinf(left) else [2 * rows.log_s - lift]
        marks = np.concatenate([*centres, *plateaus], axis=None), np.append(centres, 2 * rows.log_s + lift)
        return float(marks[0].min() - _past(left)), float(marks[1].max() + _past(right))

    def _shared_stretch(self, rows: Rows) -> tuple[Array, Array, Floats] | None:
        """As `_even_stretch`, if the same few nodes serve all the rows."""
        if any(np.ndim(each) for each in self.parameters):
            return None
        first, last = np.reshape(self.common_stretch(rows), (2, *[1] * rows.t.ndim)) - 2 * np.log(self.scale)
        step = np.min(self.step(np.square(rows.z / self.scale), np.square(rows.s / self.scale)), initial=1)
        return (first, last, step) if last - first < _MOST_SHARED_STEPS * step else None

    def _even_stretch(self, rows: Rows, log_s2: Array, plateau: Array) -> tuple[Array, Array, Floats]:
        """The first and last y of each row's evenly spaced nodes, and their step."""
        s2, z2 = np.square(rows.s / self.scale), np.square(rows.z / self.scale)
        lowest, highest, step = self.peaks(z2, s2)
        # The likelihood leaves its plateau at one shoulder, and starts its last decline at the other.
        shoulder = np.log(s2 + z2)
        marks = np.stack(np.broadcast_arrays(lowest, highest, plateau, shoulder, 0.0))
        is_faint = highest < log_s2

        def height(y: Array) -> Array:
            at = NormalPosterior(self, rows, np.exp(y - log_s2))
            return self.log_mixing(y) + np.where(is_faint, at.log_ratio, at.log_evidence)

        heights = height(marks)
        top = heights.max(axis=0)
        peak = np.where(heights == top, marks, -np.inf).max(axis=0)

        def matters(y: Array, heights: Array) -> Mask:
            # The posterior variance weights the integrand by v, so the right counts for more.
            lift = np.maximum(np.minimum(y, shoulder) - peak, 0)
            return np.asarray(heights + lift >= top - np.where(y < peak, _LEFT_DEPTH, _RIGHT_DEPTH))

        kept = matters(marks, heights)
        ends = []
        for side, decay in zip((-1, 1), self.decay(), strict=True):
            outermost = np.where(kept, side * marks, -np.inf).max(axis=0)
            probes = outermost + _PROBES.reshape(-1, *[1] * top.ndim) * step
            edge = np.where(matters(side * probes, height(side * probes)), np.inf, probes).min(axis=0)
            furthest = (side * marks).max(axis=0) + _past(decay)
            ends.append(side * np.minimum(edge, furthest))
        return ends[0], ends[1], step

    def nodes(self, rows: Rows, floor: Array | None = None) -> tuple[Array, Array]:
        """Each row's variances, as multiples of s², and their log weights, along a new first axis.

        A posterior CDF needs more of them: with `floor`, they resolve it down to that distance from the mode.
        """
        log_s2 = 2 * np.log(rows.s / self.scale) + np.zeros_like(rows.t)
        plateau = log_s2 - np.log1p(np.square(rows.t))
        shared = self._shared_stretch(rows) if floor is None else None
        first, last, step = shared or self._even_stretch(rows, log_s2, plateau)
        if floor is not None:
            deeper = np.maximum(2 * np.log(floor / self.scale), first - _RIGHT_DEPTH / self.decay()[0])
            first = np.where(first < plateau + _NEAR_PLATEAU, np.minimum(first, deeper), first)
            # Each normal's CDF turns over faster in y than the integrand does, most of all where v = s²/2.
            ratio = np.exp(np.clip(-math.log(2), first - log_s2, last - log_s2))
            turning = np.square(rows.t / (1 + ratio)) * ratio / (1 + ratio)
            step = 1 / np.sqrt(1 / np.square(step) + turning)
        y, spacing = trapezoid.nodes(first, last, step, self.decay())
        log_weights = self.log_mixing(y) + np.log(spacing)
        y = y - log_s2
        return np.exp(np.clip(y, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO, out=y), out=y), log_weights

    def posterior(self, rows: Rows) -> Posterior:
        return ScaleMixturePosterior(self, rows)

    def log_evidences(self, size: int, rows: Rows) -> Array:
        """Members that see the same rows share their nodes. A row that those cannot serve gets its own."""
        if isinstance(rows, self.conjugate_to) and not isinstance(rows, NormalRows):
            return super().log_evidences(size, rows)
        stack = type(self)(*(np.broadcast_to(each, (size, 1)) for each in self.parameters))
        z, s = np.broadcast_arrays(*np.atleast_2d(rows.z, rows.s))
        starts = 1 + np.flatnonzero(((z[1:] != z[:-1]) | (s[1:] != s[:-1])).any(axis=1))
        table, everyone = np.empty((size, z.shape[1])), np.arange(z.shape[1])
        for first, last in pairwise([0, *starts, size]):
            alike = type(self)(*(each[first:last] for each in stack.parameters))
            table[first:last] = alike._on_shared_nodes(rows.take(everyone, np.full_like(everyone, first)))
        members, points = np.nonzero(~(table > _LEAST_SHARED_EVIDENCE))

        def fill(block: slice) -> None:
            pairs = points[block], members[block]
            table[pairs[::-1]] = rows.take(*pairs).posterior(stack.take(*pairs)).log_evidence

        if len(members):
            map_blocks(fill, len(members), self.cost_on(rows))
        return table

    def _on_shared_nodes(self, rows: Rows) -> Array:
        """The log evidences, or NaN where the nodes are too far apart.

        A scale and a shape only change the weights of the nodes, so this is one matrix product.
        """
        first, last = self.common_stretch(rows)
        needed = self.step(np.square(rows.z / self.scale), np.square(rows.s / self.scale))
        step = max(float(np.min(needed)), _FINEST_SHARED_STEP, (last - first) / _MOST_NODES_OF_A_STACK)
        if not math.isfinite(step):
            return np.full(1, np.nan)
        log_variance, spacing = trapezoid.nodes(np.array(first), np.array(last), step, self.decay())
        weights = scaled(self.log_mixing(log_variance - 2 * np.log(self.scale)), -np.log(spacing))
        used = weights.any(axis=0)
        weights, normals = weights[:, used], Normal(np.exp(log_variance[used, None] / 2))

        def sums(block: slice) -> Array:
            return np.asarray(weights @ scaled(rows[block].posterior(normals).log_evidence, 0.0))

        return np.where(
            needed >= step, np.log(np.hstack(map_blocks(sums, len(rows), used.sum() * rows.cost))), np.nan
        )

    def _sharp_rows(self, x: Array) -> Rows:
        """Rows with so little noise that their marginal density is the prior's."""
        size = np.maximum(np.abs(x), _LEAST_EFFECT * self.scale)
        return NormalRows(size, _NO_NOISE * np.minimum(size, self.scale))

    def log_density(self, x: Array) -> Array:
        rows = self._sharp_rows(x)
        at_mode = np.log(self.mixing_moment(-0.5) / self.scale) - LOG_ROOT_TWO_PI
        return np.where(x == 0, at_mode, rows.log_density(self.posterior(rows).log_evidence))

    def cdf(self, x: Array) -> Array:
        rows = self._sharp_rows(x)
        ratios, log_weights = self.nodes(rows)
        tail = (np.exp(log_weights) * outer_tail(rows.t / np.sqrt(ratios))).sum(axis=0)
        return np.where(x == 0, 0.5, np.where(x < 0, tail, 1 - tail))

    def moments(self) -> Moments:
        return 0.0, self.scale**2 * self.mixing_moment(1), 0.0, 3 * self.scale**4 * self.mixing_moment(2)

    def sample(self, rng: Generator, count: int) -> Array:
        return self.scale * np.sqrt(self.sample_mixing(rng, count)) * rng.standard_normal(count)


class ScaleMixturePosterior(MixturePosterior):
    component: ScaleMixture

    def __init__(self, component: ScaleMixture, rows: Rows, floor: Array | None = None) -> None:
        ratios, log_weights = component.nodes(rows, floor)
        super().__init__(component, rows, [NormalPosterior(component, rows, ratios)], [log_weights])

    @lazy
    def _detailed(self) -> MixturePosterior:
        return ScaleMixturePosterior(self.component, self.rows, _CDF_RESOLUTION * np.sqrt(self.variance))

    def tail(self, x: Floats, side: Floats) -> Array:
        return MixturePosterior.tail(self._detailed, x, side)

    def density(self, x: Floats) -> Array:
        return MixturePosterior.density(self._detailed, x)

    def expected_loss(self, x: Floats) -> Array:
        return MixturePosterior.expected_loss(self._detailed, x)

    def draw(self, rng: Generator, rows: Indices) -> Array:
        return MixturePosterior.draw(self._detailed, rng, rows)
