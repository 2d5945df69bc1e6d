"""The posterior of a slab that allows only positive effects."""

import numpy as np

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.numerics import half_line
from ebshrink.core.numerics.arrays import Array, Floats


class PositivePosterior(Posterior):
    """A normal with this `sd`, cut off at 0, which is `start` sds above its centre."""

    signs = (0.0, 1.0)

    def __init__(self, component: Component, rows: Rows, start: Array, sd: Array) -> None:
        super().__init__(component, rows)
        self.line, self.sd = half_line.half_line(start), sd

    def mean_and_variance(self) -> tuple[Array, Array]:
        excess, variance = half_line.moments(self.line)
        return self.sd * (self.line.depth + excess), np.square(self.sd) * variance

    def tail(self, x: Floats, side: Floats) -> Array:
        above = half_line.survival(self.line.start, self.line.mass, np.maximum(x, 0.0) / self.sd)
        return np.where(side > 0, above, 1 - above)

    def density(self, x: Floats) -> Array:
        return np.where(x < 0, 0.0, half_line.density(self.line.start, self.line.mass, x / self.sd) / self.sd)

    def expected_loss(self, x: Floats) -> Array:
        gain = self.sd * half_line.overshoot(self.line.start, self.line.mass, np.maximum(x, 0.0) / self.sd)
        return np.where(x > 0, np.maximum(x - self.mean + gain, 0.0), 0.0)

    def quantile(self, level: Array, side: Floats) -> Array:
        above = np.where(side > 0, level, 1 - level)
        return self.sd * half_line.distance_with(self.line.start, self.line.mass, above)
