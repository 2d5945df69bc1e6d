"""The profile likelihood of a spike and slab: its value at a given slab, with the best π put in.

With Bᵢ a row's Bayes factor for the slab against the null and w = 1 − π the slab's weight, the
log-likelihood is the null's plus Σ log(1 − w + w Bᵢ). That is concave in w.
See Johnstone and Silverman (2004), Annals of Statistics 32.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.fit.guard import Guard
from ebshrink.core.fit.shared_nodes import stack_evidences
from ebshrink.core.fit.slab_weight import best_signed_slab_weight, best_slab_weight
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.selection import Selection
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.scale_mixture import ScaleMixture

# The largest log Bayes factor whose square is still finite, with room for sums.
LOG_CAP = 300.0
# Past this z/s, a row's −t²/2 takes digits that the comparison of two slabs needs.
_FAR = 1e3
_FIRST_WEIGHT, _TOLERANCE = 0.3, 1e-7
# Newton's method must start strictly inside (0, 1).
_START_LIMITS = 1e-9, 0.99
# What a slab that is integrated numerically counts for, when work is cut into blocks.
_QUADRATURE_COST = 8


@dataclass(frozen=True)
class SlabForm:
    """What a search must know of a slab. `build(scale, shape)` broadcasts, like any component."""

    build: Callable[[Floats, Floats], Component]
    symmetric: bool = True
    # The density falls like |μ|^-(1 + power).
    tail_power: Callable[[Floats], Floats] = lambda shape: math.inf
    # How far its body reaches at scale 1, and the width of its sharpest feature over that reach.
    spread: Callable[[Floats], Floats] = lambda shape: 1.0
    sharpness: Callable[[Floats], Floats] = lambda shape: 1.0
    # Whether it is integrated numerically, at dozens of times the cost.
    costly: bool = False

    def log_reach(self, shape: Array) -> Array:
        """What to add to a log scale to get the log of a typical effect."""
        return np.log(np.maximum(self.spread(shape), np.ones(len(shape))))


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


@dataclass(frozen=True, eq=False)
class Profile:
    """The objective, less a constant, on rows and weights of shape (tables, points).

    A `pi` of None is free, and then `null_count` · log π is added. A `guard` adds its own terms.
    """

    form: SlabForm
    rows: Rows
    weight: Array
    pi: float | None
    null_count: float
    guard: Guard | None
    # Only a single table can be one of hits.
    selection: Selection | None

    @property
    def cost(self) -> int:
        """About how many values one trial needs at once."""
        own_nodes = self.form.costly and not isinstance(self.rows, NormalRows)
        return int(self.weight.shape[1]) * self.rows.cost * (_QUADRATURE_COST if own_nodes else 1)

    def _guard_of(self, trials: Trials) -> Guard | None:
        return self.guard if self.guard is None or trials.table is None else self.guard[trials.table]

    def _selection_of(self, trials: Trials) -> Selection | None:
        if self.selection and trials.shift is not None:
            return self.selection.shifted(trials.shift[:, None])
        return self.selection.folded() if self.selection and self.form.symmetric else self.selection

    def penalty(self, trials: Trials, log_scale: Array, slab_weight: Array) -> Array:
        """The part of a value that is no likelihood."""
        penalty: Array = xlogy(self.null_count, 1 - slab_weight)
        if guard := self._guard_of(trials):
            penalty += xlogy(guard.null_count, 1 - slab_weight) + xlogy(guard.effect_count, slab_weight)
            penalty += guard.scale_penalty(log_scale + self.form.log_reach(trials.shape))
        return penalty

    def view(self, trials: Trials) -> tuple[Rows, Array]:
        """The rows and weights that these trials see."""
        rows, weight = self.rows, self.weight
        if trials.table is not None:
            rows, weight = rows[trials.table], weight[trials.table]
        if trials.shift is not None:
            rows = rows.shifted(trials.shift[:, None])
        return rows, weight

    def _far_behind(self, rows: Rows, trials: Trials) -> Mask | None:
        """Any rows far on the side with no slab. Their null likelihood is moved into the constant."""
        if self.form.symmetric or trials.shift is not None or rows.t.min() > -_FAR:
            return None
        return rows.t < -_FAR

    def null_value(self, trials: Trials) -> Array:
        """The value of the point mass alone, which a guard rules out."""
        if self.guard:
            return np.full(len(trials), -np.inf)
        rows, weight = self.view(trials)
        behind = self._far_behind(rows, trials)
        terms = rows.log_null if behind is None else np.where(behind, 0.0, rows.log_null)
        if selection := self._selection_of(trials):
            terms = terms - selection.log_null_chance(rows)
        return np.full(len(trials), np.vecdot(terms, weight))

    def constant(self, trials: Trials) -> Array:
        """What to add to a value to get a penalised log-likelihood."""
        rows, weight = self.view(trials)
        behind = self._far_behind(rows, trials)
        terms = np.zeros(1) if behind is None else np.where(behind, rows.log_null, 0.0)
        return np.asarray(np.vecdot(rows.log_density(terms), weight))

    def _bayes_factors(self, trials: Trials, log_scale: Array) -> tuple[Array, Array, Array]:
        """For each trial the part of its value that is free of π, then each point's factor and weight."""
        rows, weight = self.view(trials)
        slab = self.form.build(np.exp(log_scale)[:, None], trials.shape[:, None])
        if isinstance(slab, ScaleMixture) and isinstance(rows, NormalRows):
            base, factor = _split(*stack_evidences(slab, rows), rows, self.pi != 0)
        else:
            base, factor = _base_and_factor(slab, rows, self.pi != 0)
        if (behind := self._far_behind(rows, trials)) is not None:
            base = np.where(behind, rows.posterior(slab).log_ratio if self.pi == 0 else 0.0, base)
        if not (selection := self._selection_of(trials)):
            return np.vecdot(base, weight), factor, weight
        # Dividing by a point's chance of selection is as good as one more point, of negative weight.
        divisor = log_chance = selection.log_chance(selection.nodes.posterior(slab).log_evidence, rows)
        if self.pi != 0:
            divisor = np.maximum(log_chance - LOG_CAP, selection.log_null_chance(rows))
            factor, weight = np.hstack([factor, np.exp(log_chance - divisor)]), np.hstack([weight, -weight])
        return np.vecdot(base - divisor, self.weight), factor, weight

    def __call__(
        self, trials: Trials, log_scale: Array, *, start: Array | None = None, tolerance: float = _TOLERANCE
    ) -> tuple[Array, Array]:
        """Each trial's value and slab weight, which is sought from `start` to within `tolerance` in value."""

        def evaluate(block: slice) -> tuple[Array, Array]:
            size = block.stop - block.start
            base, factor, weight = self._bayes_factors(trials[block], log_scale[block])
            if guard := self._guard_of(trials[block]):
                base = base + guard.scale_penalty(log_scale[block] + self.form.log_reach(trials.shape[block]))
            if self.pi is not None:
                gain = np.vecdot(np.log(self.pi + (1 - self.pi) * factor), weight) if self.pi else 0.0
                return base + gain, np.full(size, 1 - self.pi)
            # Pseudo-counts are rows whose Bayes factor is 0, or as large as any can be.
            if guard:
                factor = _appended(factor, 0.0, math.exp(LOG_CAP))
                weight = _appended(weight, self.null_count + guard.null_count, guard.effect_count)
                base = base - LOG_CAP * guard.effect_count
            elif self.null_count:
                factor, weight = _appended(factor, 0.0), _appended(weight, self.null_count)
            first = np.full(size, _FIRST_WEIGHT) if start is None else start[block].clip(*_START_LIMITS)
            if self.selection:
                gain, slab_weight = best_signed_slab_weight(factor, weight, tolerance)
            else:
                gain, slab_weight = best_slab_weight(factor, weight, first, tolerance)
            return base + gain, slab_weight

        blocks = map_blocks(evaluate, len(trials), self.cost)
        if len(blocks) == 1:
            return blocks[0]
        values, slab_weights = zip(*blocks, strict=True)
        return np.concatenate(values), np.concatenate(slab_weights)


def _base_and_factor(slab: Component, rows: Rows, has_null: bool) -> tuple[Array, Array]:
    posterior = rows.posterior(slab)
    return _split(posterior.log_evidence, posterior.log_ratio, rows, has_null)


def _split(log_evidence: Array, log_ratio: Array, rows: Rows, has_null: bool) -> tuple[Array, Array]:
    if not has_null:
        return log_evidence, np.ones(1)
    # What a Bayes factor has beyond the cap moves into the base.
    return np.maximum(log_evidence - LOG_CAP, rows.log_null), np.exp(np.minimum(log_ratio, LOG_CAP))


def _appended(table: Array, *columns: Floats) -> Array:
    return np.column_stack([table, *(np.full(len(table), column) for column in columns)])
