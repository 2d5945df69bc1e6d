"""The likelihood of a spike and slab at given slab parameters, with the best π put in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array, Indices, Values, lazy
from ebshrink.core.distributions.base import Component
from ebshrink.core.fitting.summary import Points
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.parallel import map_blocks

_LOG_CAP = 300.0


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
        shift, table = self.shift, self.table
        return Trials(
            self.shape[chosen],
            None if shift is None else shift[chosen],
            None if table is None else table[chosen],
        )


class Profile:
    """Log-likelihoods, less a constant, on tables of points of shape (tables, points)."""

    def __init__(
        self, form: SlabForm, rows: Rows, weight: Array, pi: float | None, null_weight: float
    ) -> None:
        self.form = form
        self.rows = rows
        self.weight = weight
        self.pi = pi
        self.pull = null_weight - 1 if pi is None else 0.0

    def on(self, points: Points) -> "Profile":
        """The same objective on other points."""
        return Profile(self.form, points.rows[None], points.weight[None], self.pi, self.pull + 1)

    @lazy
    def count(self) -> Values:
        return self.weight.sum(axis=1)

    def view(self, trials: Trials) -> tuple[Rows, Array]:
        """The rows and weights that these trials see."""
        rows, weight = self.rows, self.weight
        if trials.table is not None:
            rows, weight = rows[trials.table], weight[trials.table]
        if trials.shift is not None:
            rows = rows.shifted(trials.shift[:, None])
        return rows, weight

    def _unreachable(self, rows: Rows, trials: Trials) -> Values:
        """Rows so far on the side with no slab that their constant would swamp every difference."""
        if self.form.symmetric or trials.shift is not None or rows.t.min() > -1e3:
            return None
        return rows.t < -1e3

    def null_value(self, trials: Trials) -> Values:
        """The value of the point mass alone."""
        rows, weight = self.view(trials)
        left_out = self._unreachable(rows, trials)
        terms = rows.log_null if left_out is None else np.where(left_out, 0.0, rows.log_null)
        return np.vecdot(terms, weight) + np.zeros(len(trials))

    def constant(self, trials: Trials) -> Values:
        """What to add to a value to get a log-likelihood."""
        rows, weight = self.view(trials)
        left_out = self._unreachable(rows, trials)
        terms = np.zeros(1) if left_out is None else np.where(left_out, rows.log_null, 0.0)
        return np.vecdot(rows.log_density(terms), weight)

    def evidence(self, trials: Trials, log_scale: Array) -> tuple[Array, Array, Array]:
        """A base value for each trial, and each point's Bayes factor and weight.

        A trial's value at any π is its base plus `mixing_gain`. With π held at 0 it is the base alone.
        """
        rows, weight = self.view(trials)
        slab = rows.posterior(self.form.build(np.exp(log_scale)[:, None], trials.shape[:, None]))
        left_out = self._unreachable(rows, trials)
        if self.pi == 0:
            base, factor = slab.log_evidence, np.ones(1)
        else:
            # What a Bayes factor has beyond the cap moves into the base.
            is_capped = slab.log_ratio.max() > _LOG_CAP
            base = np.maximum(slab.log_evidence - _LOG_CAP, rows.log_null) if is_capped else rows.log_null
            factor = np.exp(np.minimum(slab.log_ratio, _LOG_CAP))
        if left_out is not None:
            base = np.where(left_out, slab.log_ratio if self.pi == 0 else 0.0, base)
        return np.vecdot(base, weight), factor, weight

    def __call__(
        self, trials: Trials, log_scale: Array, start: Array | None = None, tolerance: float = 1e-7
    ) -> tuple[Array, Array]:
        """Each trial's value and slab weight 1 − π.

        Where the null alone is best, the value is a little below the null's, by as much as the slab
        falls short, so that a search can still find its way uphill.
        """

        def evaluate(block: slice) -> tuple[Array, Array]:
            base, factor, weight = self.evidence(trials[block], log_scale[block])
            if self.pi is not None:
                gain = np.vecdot(np.log(self.pi + (1 - self.pi) * factor), weight) if self.pi else 0.0
                return base + gain, np.full(block.stop - block.start, 1 - self.pi)
            first = np.full(len(factor), 0.3) if start is None else start[block].copy()
            share, shortfall = _best_share(factor - 1, weight, self.pull, first, tolerance)
            return base + mixing_gain(factor, weight, share, self.pull) - shortfall, share

        blocks = map_blocks(evaluate, len(trials), self.weight.shape[1] * (8 if self.form.costly else 1))
        if len(blocks) == 1:
            return blocks[0]
        values, shares = zip(*blocks, strict=True)
        return np.concatenate(values), np.concatenate(shares)


def mixing_gain(factor: Array, weight: Array, share: Array, pull: float) -> Values:
    """The objective at this slab weight, less that of the null alone."""
    mixed = share[..., None] * factor
    mixed += 1 - share[..., None]
    gain = np.vecdot(np.log(mixed, out=mixed), weight)
    return gain + pull * np.log1p(-share) if pull else gain


def _best_share(
    excess: Array, weight: Array, pull: float, share: Array, tolerance: float
) -> tuple[Array, Values]:
    """The best slab weight, from a start inside (0, 1), and how far the slab falls short where that is 0.

    `excess` is each Bayes factor less 1.
    """
    slope_at_none = np.vecdot(excess, weight) - pull
    pole = np.reciprocal(excess)
    none = slope_at_none <= 0
    whole = (np.vecdot(excess / (excess + 1), weight) >= 0) > (none | (pull > 0))
    inside = ~(none | whole)
    allowed = np.where(inside, tolerance, np.inf)
    for _ in range(200 if inside.any() else 0):
        terms = np.reciprocal(pole + share[:, None])
        slope = np.vecdot(terms, weight)
        curvature = np.vecdot(np.square(terms, out=terms), weight)
        if pull:
            slope -= pull / (1 - share)
            curvature += pull / np.square(1 - share)
        # Newton's method on slope × distance to the end ahead, which is concave: it cannot overshoot.
        share += slope / (curvature + slope / ((slope > 0) - share))
        if not np.count_nonzero(slope * slope > allowed * curvature):
            break
    share = np.where(inside, share, whole)
    if not none.any():
        return share, 0.0
    curvature = np.vecdot(np.square(excess), weight) + pull + 1e-300
    return share, np.where(none, 0.5 * np.square(slope_at_none) / curvature, 0.0)
