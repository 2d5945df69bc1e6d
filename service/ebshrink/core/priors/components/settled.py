"""Posteriors whose moments and signs are worked out at once, by a quicker way than their own."""

from ebshrink.core.bayes.base import Posterior
from ebshrink.core.numerics.arrays import Array, Floats, lazy
from ebshrink.core.priors.components.affine import Affine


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
