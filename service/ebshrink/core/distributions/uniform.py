"""The uniform component, from which the unimodal families are built."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.arrays import Array, Values, lazy
from ebshrink.core.distributions import half_line
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.half_line import HalfLine, OuterHalfLine
from ebshrink.core.likelihoods.base import Rows

_LEGENDRE = np.polynomial.legendre.leggauss(4)
_NODES, _NODE_WEIGHTS = (_LEGENDRE[0][:, None] + 1) / 2, _LEGENDRE[1][:, None] / 2


@dataclass(frozen=True, eq=False)
class Uniform(Component):
    lower: Values
    upper: Values

    @property
    def symmetric(self) -> bool:
        return bool(np.all(self.lower == -self.upper))

    @property
    def cost(self) -> int:
        return 2

    def posterior(self, rows: Rows) -> Posterior:
        return UniformPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return np.where((x >= self.lower) & (x <= self.upper), -np.log(self.upper - self.lower), -np.inf)

    def cdf(self, x: Array) -> Values:
        return np.clip((x - self.lower) / (self.upper - self.lower), 0, 1)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        width = self.upper - self.lower
        return (self.lower + self.upper) / 2, width**2 / 12, 0.0, width**4 / 80

    def sample(self, rng: Generator, count: int) -> Values:
        return rng.uniform(self.lower, self.upper, count)


class UniformPosterior(Posterior):
    """A normal cut at both ends: the half-line from the end nearer to z, less that from the other end."""

    component: Uniform

    def __init__(self, component: Uniform, rows: Rows) -> None:
        super().__init__(component, rows)
        from_lower, from_upper = (component.lower - rows.z) / rows.s, (rows.z - component.upper) / rows.s
        self.lower_is_near = from_lower >= from_upper
        self.width = np.broadcast_to((component.upper - component.lower) / rows.s, from_lower.shape)
        self.near = HalfLine(np.maximum(from_lower, from_upper))
        self.far = OuterHalfLine(-np.minimum(from_lower, from_upper))
        self.outside = np.maximum(self.near.start, 0.0)
        # From the likeliest value in the interval to its far end.
        self.run = np.minimum(self.width, self.far.start)
        drop = self.run * (self.far.start + self.outside)
        self.lost = self.far.mass / self.near.mass * np.exp(-0.5 * drop)
        # Over a narrow interval the subtraction cancels, and a short Gauss rule is exact instead.
        self.narrow = self.lost > 0.95
        self.narrow_nodes = _NODES * self.width[self.narrow]
        start = self.near.start[self.narrow]
        self.narrow_shares = _NODE_WEIGHTS * half_line.density(start, np.ones(1), self.narrow_nodes)

    @lazy
    def mean_height(self) -> Values:
        height = self.near.mass * (1 - self.lost) / self.width
        height[self.narrow] = self.narrow_shares.sum(axis=0)
        return height

    @lazy
    def log_evidence(self) -> Values:
        return np.log(self.mean_height) - 0.5 * np.square(self.outside)

    @lazy
    def log_ratio(self) -> Values:
        likeliest = self.likeliest / self.rows.s
        return np.log(self.mean_height) + likeliest * (self.rows.t - 0.5 * likeliest)

    @lazy
    def likeliest(self) -> Values:
        return np.clip(self.rows.z, self.component.lower, self.component.upper)

    @lazy
    def inwards(self) -> Values:
        """One standard error, pointing from the near end to the far end."""
        return np.copysign(self.rows.s, self.lower_is_near - 0.5)

    @lazy
    def _moments(self) -> tuple[Values, Values]:
        lost, kept, lost_mean = self.lost, 1 - self.lost, self.run + self.far.excess
        mean = (self.near.excess - lost * lost_mean) / kept
        variance = (self.near.variance - lost * self.far.variance) / kept - lost * np.square(lost_mean - mean)
        shares = self.narrow_shares / self.narrow_shares.sum(axis=0)
        narrow_mean = (shares * self.narrow_nodes).sum(axis=0)
        mean[self.narrow] = narrow_mean - self.near.depth[self.narrow]
        variance[self.narrow] = (shares * np.square(self.narrow_nodes - narrow_mean)).sum(axis=0)
        return mean, variance

    @lazy
    def mean(self) -> Values:
        return self.likeliest + self.inwards * self._moments[0]

    @lazy
    def variance(self) -> Values:
        return np.square(self.rows.s) * self._moments[1]

    @lazy
    def signs(self) -> tuple[Values, Values]:
        negative, positive = self.component.upper <= 0, self.component.lower >= 0
        if np.all(negative | positive):
            return 1.0 * negative, 1.0 * positive
        return self.tail(0.0, -1), self.tail(0.0, 1)

    @lazy
    def wrong_sign(self) -> Values:
        if self.component.symmetric:
            return self.tail(0.0, np.where(self.rows.z < 0, 1, -1))
        return np.minimum(*self.signs)

    @lazy
    def near_end(self) -> Values:
        return np.where(self.lower_is_near, self.component.lower, self.component.upper)

    def tail(self, x: Values, side: Values) -> Values:
        distance = np.clip((x - self.near_end) / self.inwards, 0, self.width)
        survival = half_line.survival(self.near.start, self.near.mass, distance)
        further = np.where(distance < self.width, (survival - self.lost) / (1 - self.lost), 0.0)
        part, start = distance[self.narrow], self.near.start[self.narrow]
        nearer = part * (_NODE_WEIGHTS * half_line.density(start, np.ones(1), _NODES * part)).sum(axis=0)
        further[self.narrow] = 1 - nearer / (self.width * self.mean_height)[self.narrow]
        further = np.clip(further, 0, 1)
        return np.where(side * self.inwards > 0, further, 1 - further)

    def density(self, x: Values) -> Values:
        distance = (x - self.near_end) / self.inwards
        density = half_line.density(self.near.start, self.mean_height * self.width, distance) / self.rows.s
        return np.where((distance >= 0) & (distance <= self.width), density, 0.0)

    def draw(self, rng: Generator) -> Values:
        share = 1 - rng.random(self.lost.shape)
        level = self.lost + share * (1 - self.lost)
        distance = half_line.distance_with(self.near.start, self.near.mass, level)
        distance = np.where(self.lost > 1 - 1e-6, share * self.width, distance)
        return self.near_end + self.inwards * np.minimum(distance, self.width)
