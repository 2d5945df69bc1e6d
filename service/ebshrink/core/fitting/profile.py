"""The likelihood of a spike and slab at given slab parameters, with the best π put in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array, Indices, Values, lazy
from ebshrink.core.components.base import Component, Rows
from ebshrink.core.fitting.summary import Points
from ebshrink.core.parallel import map_blocks


@dataclass(frozen=True)
class SlabForm:
    """What a search must know of a slab. `build(scale, shape)` broadcasts, like any component."""

    build: Callable[[Values, Values], Component]
    symmetric: bool = True
    # The density falls like |μ|^-(1 + power).
    tail_power: Callable[[Values], Values] = lambda shape: math.inf
    # How far its body reaches at scale 1, and the width of its sharpest feature over that reach.
    spread: Callable[[Values], Values] = lambda shape: 1.0
    sharpness: Callable[[Values], Values] = lambda shape: 1.0
    # Whether it is integrated numerically, at dozens of times the cost.
    costly: bool = False


@dataclass(frozen=True)
class Trials:
    """Slab parameters to try, each on one `table` of points moved by `shift`. None means the same for all."""

    shape: Array
    shift: Array | None = None
    table: Indices | None = None

    def __len__(self) -> int:
        return len(self.shape)

    def __getitem__(self, chosen: Indices | slice) -> "Trials":
        shift, table = (each if each is None else each[chosen] for each in (self.shift, self.table))
        return Trials(self.shape[chosen], shift, table)  # type: ignore[arg-type]


class Profile:
    """Log-likelihoods, less a constant, on tables of points of shape (tables, points)."""

    def __init__(
        self, form: SlabForm, z: Array, s: Array, weight: Array, pi: float | None, null_weight: float
    ) -> None:
        self.form = form
        self.rows = Rows(z, s)
        self.weight = weight
        self.pi = pi
        self.pull = null_weight - 1 if pi is None else 0.0

    def on(self, points: Points) -> "Profile":
        """The same objective on other points."""
        return Profile(self.form, points.z[None], points.s[None], points.weight[None], self.pi, self.pull + 1)

    @lazy
    def count(self) -> Values:
        return self.weight.sum(axis=1)

    def view(self, trials: Trials) -> tuple[Rows, Array]:
        """The rows and weights that these trials see."""
        rows, weight = self.rows, self.weight
        if trials.table is not None:
            rows, weight = rows[trials.table], weight[trials.table]
        if trials.shift is not None:
            rows = Rows(rows.z - trials.shift[:, None], rows.s)
        return rows, weight

    def _unreachable(self, rows: Rows, trials: Trials) -> Values:
        """Rows so far on the side with no slab that their constant would swamp every difference."""
        return None if self.form.symmetric or trials.shift is not None else rows.t < -1e3

    def null_value(self, trials: Trials) -> Values:
        """The value of the point mass alone."""
        rows, weight = self.view(trials)
        left_out = self._unreachable(rows, trials)
        terms = rows.log_null if left_out is None else np.where(left_out, 0.0, rows.log_null)
        return np.broadcast_to(np.vecdot(terms, weight), len(trials))

    def constant(self, trials: Trials) -> Values:
        """What to add to a value to get a log-likelihood."""
        rows, weight = self.view(trials)
        left_out = self._unreachable(rows, trials)
        terms = np.zeros(1) if left_out is None else np.where(left_out, rows.log_null, 0.0)
        return np.broadcast_to(np.vecdot(rows.log_density(terms), weight), len(trials))

    def evidence(self, trials: Trials, log_scale: Array) -> tuple[Array, Array, Array]:
        """Per trial and point: the greater of the null's and the slab's log evidence, the log Bayes
        factor, and the weight."""
        rows, weight = self.view(trials)
        slab = self.form.build(np.exp(log_scale)[:, None], trials.shape[:, None]).posterior(rows)
        greater = slab.log_evidence if self.pi == 0 else np.maximum(slab.log_evidence, rows.log_null)
        left_out = self._unreachable(rows, trials)
        if left_out is not None and left_out.any():
            greater = np.where(left_out, slab.log_ratio if self.pi == 0 else 0.0, greater)
        return greater, slab.log_ratio, weight

    def __call__(
        self, trials: Trials, log_scale: Array, start: Array | None = None, tolerance: float = 1e-9
    ) -> tuple[Array, Array]:
        """Each trial's value and slab weight 1 − π.

        Where the null alone is best, the value is a little below the null's, by as much as the slab
        falls short, so that a search can still find its way uphill.
        """

        def evaluate(block: slice) -> tuple[Array, Array]:
            greater, log_ratio, weight = self.evidence(trials[block], log_scale[block])
            value = np.vecdot(greater, weight)
            if self.pi == 0:
                return value, np.ones(len(value))
            if self.pi is not None:
                share = np.full(len(value), 1 - self.pi)
                return value + mixing_gain(log_ratio, weight, share), share
            first = np.full(len(value), 0.3) if start is None else start[block]
            share, shortfall = _best_share(log_ratio, weight, self.pull, first, tolerance)
            value += mixing_gain(log_ratio, weight, share) - shortfall
            return (value + self.pull * np.log1p(-share) if self.pull else value), share

        blocks = map_blocks(evaluate, len(trials), self.weight.shape[1] * (16 if self.form.costly else 1))
        if len(blocks) == 1:
            return blocks[0]
        values, shares = zip(*blocks, strict=True)
        return np.concatenate(values), np.concatenate(shares)


def mixing_gain(log_ratio: Array, weight: Array, share: Array) -> Values:
    """The log-likelihood at this slab weight, less that of taking each point's likelier component."""
    share = share[..., None]
    mixed = share * np.exp(np.minimum(log_ratio, 0.0)) + (1 - share) * np.exp(-np.maximum(log_ratio, 0.0))
    return np.vecdot(np.log(np.maximum(mixed, 1e-320)), weight)


def _best_share(
    log_ratio: Array, weight: Array, pull: float, start: Array, tolerance: float
) -> tuple[Array, Array]:
    """The slab weight in [0, 1] that is best, and how far the slab falls short where that is 0."""
    excess = np.expm1(np.clip(log_ratio, -700, 300))
    slope_at_none = np.vecdot(excess, weight) - pull
    none = slope_at_none <= 0
    pole = 1 / excess
    whole = (np.vecdot(1 / (1 + pole), weight) >= 0) & (log_ratio.min(axis=1) > -35) & (pull == 0) & ~none
    inside = ~(none | whole)
    share = np.clip(start, 1e-15, 1 - 1e-15)
    for _ in range(200 if inside.any() else 0):
        terms = np.reciprocal(pole + share[:, None])
        slope = np.vecdot(terms, weight)
        curvature = np.vecdot(np.square(terms, out=terms), weight)
        if pull:
            slope -= pull / (1 - share)
            curvature += pull / np.square(1 - share)
        # Newton's method on slope × distance to the end ahead, which is concave: it cannot overshoot.
        step = slope / (curvature + slope / ((slope > 0) - share))
        share += step
        if not (inside & (slope * slope > tolerance * curvature)).any():
            break
    shortfall = np.zeros(len(share))
    if none.any():
        curvature = np.vecdot(np.square(excess), weight) + pull + 1e-300
        shortfall = np.where(none, 0.5 * np.square(slope_at_none) / curvature, 0.0)
    return np.where(inside, share, whole), shortfall
