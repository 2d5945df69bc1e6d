"""Effects that grow with their errors: μ = mode + (s / unit)^power · x, where x follows the prior.

The power is ashr's alpha (Stephens 2017, Biostatistics 18). At 1, the prior is that of μ/s.
"""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Moments, Posterior, Rows
from ebshrink.core.numerics.arrays import Array, Floats, is_just
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.model import Model


class Power(NamedTuple):
    power: float = 0.0
    unit: float = 1.0

    def __bool__(self) -> bool:
        return bool(self.power)

    def stretch(self, s: Array) -> Floats:
        return (s / self.unit) ** self.power if self else 1.0

    def unstretched(self, rows: Rows, mode: Floats = 0.0) -> Rows:
        """The rows whose effects follow the prior itself."""
        if not self:
            return rows
        stretch = self.stretch(rows.s)
        return rows.at(mode + (rows.z - mode) / stretch, rows.s / stretch)

    def model(self, model: Model, mode: Floats | None = None) -> Model:
        """Stretched for each row about its own mode, or for one component of a list, about the list's."""
        if not self:
            return model
        if mode is None or is_just(model.mode - mode, 0):
            return Model(model.pi, PowerOfS(model.slab, *self), model.mode)
        return Model(0.0, PowerOfS(Affine(model.whole(), model.mode - mode), *self), mode)


NO_POWER = Power()


@dataclass(frozen=True, eq=False)
class PowerOfS(Component):
    """`inner`, stretched for each row by its own s. Without rows, it is that of an s of `unit`."""

    inner: Component
    power: float
    unit: float
    conjugate_to = (Rows,)

    @property
    def symmetric(self) -> bool:
        return self.inner.symmetric

    @property
    def cost(self) -> float:
        return self.inner.cost

    def cost_on(self, rows: Rows) -> float:
        return self.inner.cost_on(rows)

    def for_rows(self, rows: Rows) -> Affine:
        return Affine(self.inner, stretch=Power(self.power, self.unit).stretch(rows.s))

    def posterior(self, rows: Rows) -> Posterior:
        return self.for_rows(rows).posterior(rows)

    def log_density(self, x: Array) -> Array:
        return self.inner.log_density(x)

    def cdf(self, x: Array) -> Array:
        return self.inner.cdf(x)

    def moments(self) -> Moments:
        return self.inner.moments()

    def sample(self, rng: Generator, count: int) -> Array:
        return self.inner.sample(rng, count)
