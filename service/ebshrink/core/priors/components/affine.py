"""A component that is stretched and then moved, by the same amounts for all rows or by each row's own."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, is_just, lazy, take


@dataclass(frozen=True, eq=False)
class Affine(Component):
    """The distribution of shift + stretch · x, where x follows `inner`."""

    inner: Component
    shift: Floats = 0.0
    stretch: Floats = 1.0
    conjugate_to = (Rows,)

    @lazy
    def symmetric(self) -> bool:
        return is_just(self.shift, 0) and self.inner.symmetric

    @lazy
    def cost(self) -> float:
        return self.inner.cost

    def cost_on(self, rows: Rows) -> float:
        return self.inner.cost_on(rows)

    @property
    def atoms(self) -> Array:
        atoms = self.inner.atoms
        return self.shift + self.stretch * atoms if len(atoms) else atoms

    def stretched(self, values: Floats, power: int = 1) -> Floats:
        """Most are only moved, and are spared this pass."""
        return values if is_just(self.stretch, 1) else values * self.stretch**power

    def inner_rows(self, rows: Rows) -> Rows:
        """The rows as `inner` sees them. An evidence has no units, so it needs no Jacobian."""
        rows = rows.shifted(self.shift)
        return rows if is_just(self.stretch, 1) else rows.at(rows.z / self.stretch, rows.s / self.stretch)

    def posterior(self, rows: Rows) -> Posterior:
        return AffinePosterior(self, rows)

    def log_density(self, x: Array) -> Array:
        return self.inner.log_density((x - self.shift) / self.stretch) - np.log(self.stretch)

    def cdf(self, x: Array) -> Array:
        return self.inner.cdf((x - self.shift) / self.stretch)

    def moments(self) -> Moments:
        mean, second, third, fourth = map(self.stretched, self.inner.moments(), (1, 2, 3, 4))
        return self.shift + mean, second, third, fourth

    def sample(self, rng: Generator, count: int) -> Array:
        return self.shift + self.stretch * self.inner.sample(rng, count)


class AffinePosterior(Posterior):
    def __init__(self, component: Affine, rows: Rows) -> None:
        super().__init__(component, rows)
        self.shift, self.stretch, self.stretched = component.shift, component.stretch, component.stretched
        self.inner = component.inner_rows(rows).posterior(component.inner)
        self.log_evidence, self.is_log_concave = self.inner.log_evidence, self.inner.is_log_concave

    @lazy
    def log_ratio(self) -> Array:
        return self.inner.log_ratio if is_just(self.shift, 0) else super().log_ratio

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        return self.inner.signs if is_just(self.shift, 0) else super().signs

    @lazy
    def wrong_sign(self) -> Array:
        return self.inner.wrong_sign if is_just(self.shift, 0) else super().wrong_sign

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.shift + self.stretched(self.inner.mean), self.stretched(self.inner.variance, 2)

    def tail(self, x: Floats, side: Floats) -> Array:
        return self.inner.tail(self.stretched(x - self.shift, -1), side)

    def density(self, x: Floats) -> Floats:
        return self.stretched(self.inner.density(self.stretched(x - self.shift, -1)), -1)

    def expected_loss(self, x: Floats) -> Array:
        return self.stretch * self.inner.expected_loss(self.stretched(x - self.shift, -1))

    def quantile(self, level: Array, side: Floats) -> Array:
        return self.shift + self.stretch * self.inner.quantile(level, side)

    def draw(self, rng: Generator, rows: Indices) -> Floats:
        return np.asarray(take(self.shift, rows) + take(self.stretch, rows) * self.inner.draw(rng, rows))
