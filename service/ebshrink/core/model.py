"""A fully specified prior, ready to compute with: a point mass at the mode, and a slab."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ebshrink.core.arrays import Choice, Indices, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.gaussian import PointMass
from ebshrink.core.distributions.mixture import Mixture
from ebshrink.core.likelihoods.base import Rows


@dataclass(frozen=True, eq=False)
class Model:
    """`slab` is everything but the null, measured from `mode`. Parameters may be given per row."""

    pi: Values
    slab: Component
    mode: Values = 0.0

    @classmethod
    def null(cls, mode: float) -> "Model":
        return cls(1.0, PointMass(), mode)

    def take(self, chosen: Indices | slice) -> "Model":
        pi, mode = (each[chosen] if isinstance(each, np.ndarray) else each for each in (self.pi, self.mode))
        return Model(pi, self.slab.take(chosen), mode)

    def given(self, rows: Rows) -> "Shrinkage":
        """The posterior for these rows, which are measured from 0."""
        return Shrinkage(self, rows.shifted(self.mode))

    def whole(self) -> Component:
        """The null and the slab as one distribution, measured from the mode."""
        parts = [(PointMass(), self.pi), (self.slab, 1 - self.pi)]
        present = [(part, np.array([[weight]])) for part, weight in parts if weight > 0]
        return present[0][0] if len(present) == 1 else Mixture(*zip(*present, strict=True))


class Shrinkage:
    """The posterior under a model, measured from its mode."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model = model
        self.rows = rows
        self.slab: Posterior = rows.posterior(model.slab)
        self._slab_only = isinstance(model.pi, float) and model.pi == 0

    @lazy
    def _prior_log_odds(self) -> Values:
        return np.log1p(-self.model.pi) - np.log(self.model.pi)

    @lazy
    def log_odds(self) -> Values:
        """Of the slab against the null."""
        if self._slab_only:
            return np.full(self.rows.z.shape, np.inf)
        return self.slab.log_ratio + self._prior_log_odds

    @lazy
    def _odds(self) -> Values:
        return np.exp(self.log_odds)

    @lazy
    def null_probability(self) -> Values:
        return 1 / (1 + self._odds)

    @lazy
    def slab_probability(self) -> Values:
        # Infinite odds give NaN, which `fmin` passes over.
        return np.fmin(self._odds * self.null_probability, 1.0)

    @lazy
    def log_marginal(self) -> Values:
        if self._slab_only:
            return self.rows.log_density(self.slab.log_evidence)
        null = self.rows.log_null + np.log(self.model.pi)
        slab = self.slab.log_evidence + np.log1p(-self.model.pi)
        likelier = np.maximum(self.null_probability, self.slab_probability)
        return self.rows.log_density(np.maximum(null, slab) - np.log(likelier))

    @lazy
    def mean(self) -> Values:
        return self.slab_probability * self.slab.mean

    @lazy
    def variance(self) -> Values:
        between = self.null_probability * self.mean * self.slab.mean
        return self.slab_probability * self.slab.variance + between

    def tail(self, x: Values, side: int) -> Values:
        """P(μ beyond x on this side), for an x on that side of the mode."""
        return self.slab_probability * self.slab.tail(x, side)

    def quantile(self, level: float, side: int) -> Values:
        """The x whose tail on this side is `level`: the mode itself where the null covers that level."""
        if self._slab_only:
            return self.slab.quantile(np.full(self.rows.z.shape, level), side)
        negative, positive = self.slab.signs
        this_side, other_side = (positive, negative) if side > 0 else (negative, positive)
        is_within = level < self.slab_probability * this_side
        in_slab = is_within | (1 - level < self.slab_probability * other_side)
        if not in_slab.any():
            return np.zeros(self.rows.z.shape)
        if_within = Choice(is_within)
        slab_level = np.where(in_slab, if_within(level, 1 - level) / self.slab_probability, np.nan)
        return np.where(in_slab, self.slab.quantile(slab_level, if_within(side, -side)), 0.0)

    def draw(self, rng: Generator) -> Values:
        return np.where(rng.random(self.rows.z.shape) < self.null_probability, 0.0, self.slab.draw(rng))
