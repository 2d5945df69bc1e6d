"""Keeps a fit off the boundaries that the data cannot rule out.

Near the null the likelihood is almost flat along a ridge, from a few large effects to many tiny ones.
Its maximum then falls by chance on π = 0, which keeps every row, or on π = 1 or a scale of 0, which
no later evidence can move. The guard adds

    null_count · log π + effect_count · log(1 − π) + scale_count · log(2x / (1 + x²))

with x the slab's scale over twice the typical s. The first two terms are rows known to be null and
real. The third is Chung et al.'s (2013, Psychometrika 78) log of the scale, turned down past x = 1.
Every count fades to exactly 0 as the data come to determine the prior.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from ebshrink.core.data.summary import Points
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask
from ebshrink.core.request.notices import Notice, notice

# Half the 95% point of χ² with one degree of freedom: the data allow what costs less than this.
ALLOWED_DROP = 1.920729410347062
# Noise passes this gain on the null about once in 400 tables.
CLEAR_GAIN = 4.0

# The counts at full strength. benchmarks/guard.py shows what they buy and cost. The scale's is the
# larger of the last two, so that on noise the slab comes out wide and rare.
_NULL_COUNT, _EFFECT_COUNT, _SCALE_COUNT = 1.25, 0.1, 0.6
# They fade between these gains on the null.
_GAIN_FADE = 3.0, 6.0
# Where effects are clear but π is not, this null count alone grows in between these slacks in π.
_RIDGE_COUNT, SLACK_FADE = 0.3, (0.2, 0.4)
# Hits never determine π, so these three never fade. They lean away from the null: it can explain any excess
# of hits near the edge, even where it would take a million nulls to pass it.
_HITS_COUNTS = 0.05, 0.2, 1.2
_WEAK_SLACK = 0.35
_FAVOURED_SCALE = 2.0
# A guard that costs more log-likelihood than the first is weakened, until it costs less than the second.
# The tails of a grid cost up to 0.8 more.
_TARGET_COST, _MOST_COST = 1.15, 1.2
_MOST_REFITS = 12


@dataclass(frozen=True, kw_only=True)
class Guard:
    """The penalty for each of several tables."""

    null_count: Array
    effect_count: Array
    scale_count: Array
    log_favoured_scale: Array

    def __getitem__(self, tables: Indices) -> "Guard":
        return Guard(**{name: column[tables] for name, column in vars(self).items()})

    @property
    def is_active(self) -> Mask:
        return self.null_count + self.scale_count > 0

    def weakened(self, factor: Array) -> "Guard":
        counts = ("null_count", "effect_count", "scale_count")
        return replace(self, **{name: factor * getattr(self, name) for name in counts})

    def scale_penalty(self, log_scale: Floats) -> Array:
        return -self.scale_count * np.log(np.cosh(log_scale - self.log_favoured_scale))


@dataclass(frozen=True, kw_only=True)
class Determination:
    """How well each table determines its plain maximum."""

    # In log-likelihood, over the point mass alone.
    gain: Array
    # How much larger π could be. It is infinite for hits, whose own warning says so.
    pi_slack: Array
    pi_is_free: bool
    scale_is_free: bool

    @classmethod
    def by_gain(cls, gain: float, *, pi_is_free: bool, scale_is_free: bool = False) -> "Determination":
        """For one table, under a prior so flexible that the data never bound its π from below."""
        return cls(
            gain=np.array([gain]), pi_slack=np.zeros(1), pi_is_free=pi_is_free, scale_is_free=scale_is_free
        )

    @property
    def needs_guard(self) -> bool:
        return bool(self.gain.min() < _GAIN_FADE[1] or self.pi_slack.max() > SLACK_FADE[0])

    @property
    def strength(self) -> Array:
        return np.interp(self.gain, _GAIN_FADE, (1.0, 0.0))

    @property
    def effect_count(self) -> Array:
        return _EFFECT_COUNT * self.strength

    def guard(self, points: Points) -> Guard:
        on_ridge = np.interp(self.pi_slack, SLACK_FADE, (0.0, _RIDGE_COUNT))
        log_typical_s = np.vecdot(points.weight, points.rows.log_s) / points.weight.sum(axis=-1)
        null, effect, scale = (
            np.outer(_HITS_COUNTS, np.ones_like(self.gain))
            if points.selection
            else (
                np.maximum(_NULL_COUNT * self.strength, on_ridge),
                self.effect_count,
                _SCALE_COUNT * self.strength,
            )
        )
        return Guard(
            null_count=null * self.pi_is_free,
            effect_count=effect * self.pi_is_free,
            scale_count=scale * self.scale_is_free,
            log_favoured_scale=np.atleast_1d(log_typical_s + np.log(_FAVOURED_SCALE)),
        )

    def notices(self, table: int, *, is_null: bool, guarded: bool) -> list[Notice]:
        """`is_null` is of the plain maximum. A prior that is returned as null gets its warning elsewhere."""
        if is_null:
            return [notice("all_null")] if guarded else []
        is_weak = self.gain[table] < ALLOWED_DROP or _WEAK_SLACK < self.pi_slack[table] < np.inf
        return [notice("weak_signal")] if is_weak and self.pi_is_free else []


class _HasLikelihood(Protocol):
    @property
    def log_likelihood(self) -> float: ...


F = TypeVar("F", bound=_HasLikelihood)


def refitted(plain: Sequence[F], guard: Guard, refit: Callable[[Indices, Guard], Sequence[F]]) -> list[F]:
    """Each table's fit under its guard, at a bounded cost. `refit` takes some tables and their guards."""
    fits, tables = list(plain), np.flatnonzero(guard.is_active)
    guard = guard[tables]
    for _ in range(_MOST_REFITS):
        if not len(tables):
            break
        for table, fit in zip(tables.tolist(), refit(tables, guard), strict=True):
            fits[table] = fit
        cost = np.array(
            [plain[table].log_likelihood - fits[table].log_likelihood for table in tables.tolist()]
        )
        dear = np.flatnonzero(cost > _MOST_COST)
        tables, guard = tables[dear], guard[dear].weakened(np.square(_TARGET_COST / cost[dear]))
    return fits
