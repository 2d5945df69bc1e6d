"""Posteriors whose moments and signs are worked out at once, by a quicker way than their own."""

from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.arrays import Array, Floats, lazy
from ebshrink.core.distributions.affine import Affine
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.distributions.mixture import Mixture
from ebshrink.core.distributions.uniform import Uniform
from ebshrink.core.fusion import fused
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.parallel import FUSED_SAVING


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


def with_fused_stacks(slab: Component, rows: Rows) -> Component:
    """The same distribution. If it is a mixture, its normals and uniforms give their moments sooner."""
    if not (isinstance(slab, Mixture) and isinstance(rows, NormalRows)):
        return slab
    kinds = [each.inner if isinstance(each, Affine) else each for each in slab.stacks]
    pairs = zip(slab.stacks, kinds, strict=True)
    return replace(
        slab, stacks=[_Fused(each) if isinstance(kind, Normal | Uniform) else each for each, kind in pairs]
    )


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
    answers = [posterior.log_evidence, posterior.mean, posterior.variance]
    if with_signs:
        # Under one peak, the side away from the mean is never so likely that the other loses digits.
        is_negative = posterior.mean < 0
        away = posterior.tail(0.0, np.where(is_negative, 1.0, -1.0))
        answers += [np.where(is_negative, 1 - away, away), np.where(is_negative, away, 1 - away)]
    return answers
