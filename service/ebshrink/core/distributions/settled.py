"""Posteriors whose moments and signs are worked out at once, by a quicker way than their own."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ebshrink.core.arrays import Array, Floats, lazy
from ebshrink.core.distributions.affine import Affine
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.distributions.mixture import Mixture, MixturePosterior
from ebshrink.core.distributions.uniform import Uniform
from ebshrink.core.fusion import fused
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.parallel import FUSED_SAVING

_WORTH_PRUNING = 60
# Beside an evidence of at least this much, all that lies so many sds away is lost to underflow.
_LEAST_LOG_EVIDENCE, _REACH = -50.0, 39.0
_ROUNDING = 1e-12


class SettledPosterior(Posterior):
    """It leaves every other question to the posterior under its component's `inner`."""

    component: Affine

    @lazy
    def exact(self) -> Posterior:
        return self.rows.posterior(self.component.inner)

    def tail(self, x: Floats, side: Floats) -> Array:
        return self.exact.tail(x, side)

    def density(self, x: Floats) -> Floats:
        return self.exact.density(x)

    def expected_loss(self, x: Floats) -> Array:
        return self.exact.expected_loss(x)

    def quantile(self, level: Array, side: Floats) -> Array:
        return self.exact.quantile(level, side)


def quickened(slab: Component, rows: Rows) -> Component:
    """The same distribution. A shared mixture of normals and uniforms then gives its moments sooner."""
    if not (isinstance(slab, Mixture) and isinstance(rows, NormalRows)):
        return slab
    kinds = [each.inner if isinstance(each, Affine) else each for each in slab.stacks]
    stacks = [
        _Fused(stack) if isinstance(kind, Normal | Uniform) else stack
        for stack, kind in zip(slab.stacks, kinds, strict=True)
    ]
    pairs = zip(slab.stacks, slab.weights, strict=True)
    is_long = sum(len(weights) for stack, weights in pairs if isinstance(stack, Uniform)) >= _WORTH_PRUNING
    return (_PrunedMixture if is_long else Mixture)(stacks, slab.weights)


@dataclass(frozen=True, eq=False)
class _PrunedMixture(Mixture):
    """It leaves out the parts of its uniforms that no row can reach, which pays where rows lie together."""

    def posterior(self, rows: Rows) -> MixturePosterior:
        reach = _REACH * rows.s + _ROUNDING * np.abs(rows.z)
        low, high = np.min(rows.z - reach, initial=np.inf), np.max(rows.z + reach, initial=-np.inf)
        pairs = [_within(*each, low, high) for each in zip(self.stacks, self.weights, strict=True)]
        if pairs := [(stack, weights) for stack, weights in pairs if len(weights)]:
            near = Mixture(*zip(*pairs, strict=True)).posterior(rows)
            if near.log_evidence.min() > _LEAST_LOG_EVIDENCE:
                return near
        return super().posterior(rows)


def _within(stack: Component, weights: Array, low: float, high: float) -> tuple[Component, Array]:
    """Fewer members and their weights, with the same density between `low` and `high`."""
    if not (isinstance(stack, _Fused) and isinstance(uniform := stack.inner, Uniform)):
        return stack, weights
    # The uniforms that cover the whole stretch become one. As complex numbers, pairs of ends can be sorted.
    clipped = np.clip(uniform.lower, low, high) + 1j * np.clip(uniform.upper, low, high)
    ends, member = np.unique(clipped.ravel(), return_inverse=True)
    density = np.bincount(member, np.ravel(weights / (uniform.upper - uniform.lower)))
    kept = np.flatnonzero(ends.imag > ends.real)[:, None]
    lower, upper = ends.real[kept], ends.imag[kept]
    return _Fused(Uniform(lower, upper)), density[kept] * (upper - lower)


@dataclass(frozen=True, eq=False)
class _Fused(Affine):
    cost = 1 / FUSED_SAVING

    @lazy
    def known_signs(self) -> tuple[Floats, Floats] | None:
        return self.inner.known_signs if isinstance(self.inner, Uniform) else None

    def posterior(self, rows: Rows) -> Posterior:
        return _FusedPosterior(self, rows)


class _FusedPosterior(SettledPosterior):
    def __init__(self, component: _Fused, rows: Rows) -> None:
        super().__init__(component, rows)
        known = component.known_signs
        self.log_evidence, self._mean, self._variance, *signs = _answers(component.inner, rows, known is None)
        self.signs = known or (signs[0], signs[1])

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self._mean, self._variance

    @lazy
    def log_ratio(self) -> Array:
        return self.exact.log_ratio

    @lazy
    def wrong_sign(self) -> Array:
        return np.minimum(*self.signs)


@fused
def _answers(stack: Component, rows: Rows, with_signs: bool) -> list[Array]:
    posterior = rows.posterior(stack)
    answers = cast(list[Array], [posterior.log_evidence, posterior.mean, posterior.variance])
    if with_signs:
        # Under one peak, the side away from the mean is never so likely that the other loses digits.
        is_negative = posterior.mean < 0
        away = posterior.tail(0.0, np.where(is_negative, 1.0, -1.0))
        answers += [np.where(is_negative, 1 - away, away), np.where(is_negative, away, 1 - away)]
    return answers
