"""A fully specified prior, ready to compute with: a point mass at the mode, and a slab."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.numerics.arrays import Array, Broadcasting, Floats, Indices, choose, is_just, lazy
from ebshrink.core.numerics.slabs import mixed_moments, probabilities
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.gaussian import PointMass

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, eq=False)
class Model(Broadcasting):
    """`slab` is everything but the null, measured from `mode`. Any parameter may be given per row."""

    pi: Floats
    slab: Component
    mode: Floats = 0.0

    @classmethod
    def null(cls, mode: float) -> "Model":
        return cls(1.0, PointMass(), mode)

    def given(self, rows: Rows) -> "Shrinkage":
        """The posterior for these rows, which are measured from 0."""
        return Shrinkage(self, rows.shifted(self.mode))

    def measured_from(self, centre: float) -> "Model":
        return replace(self, mode=self.mode - centre)

    def log_evidences(self, size: int, rows: Rows) -> Array:
        """As `Component.log_evidences`, for parameters of shape (size, 1)."""
        rows = rows.shifted(self.mode)
        if is_just(self.pi, 1):
            return np.atleast_2d(rows.log_null)
        slab = self.slab.log_evidences(size, rows)
        if is_just(self.pi, 0):
            return slab
        return np.asarray(np.logaddexp(np.log(self.pi) + rows.log_null, np.log1p(-self.pi) + slab))

    def row_evidences(self, rows: Rows) -> Array:
        """The same for one prior, whose parameters may be given per row."""
        if self.is_shared:
            return np.asarray(self.log_evidences(1, rows)[0])
        return self.given(rows).log_marginal - rows.log_density(np.zeros(1))

    def members(self) -> Iterator[tuple[Array, "Model"]]:
        """The null, and each stack of the slab, with its weights."""
        slab = self.slab if isinstance(self.slab, Mixture) else Mixture([self.slab], [np.ones((1, 1))])
        yield np.reshape(self.pi, (1, 1)), replace(self, pi=1.0)
        for stack, weights in zip(slab.stacks, slab.weights, strict=True):
            yield (1 - self.pi) * weights, Model(0.0, stack, self.mode)

    def whole(self) -> Component:
        """The null and the slab as one distribution, measured from the mode."""
        parts = [(PointMass(), self.pi), (self.slab, 1 - self.pi)]
        present = [(part, np.atleast_2d(weight)) for part, weight in parts if np.any(weight)]
        return present[0][0] if len(present) == 1 else Mixture(*zip(*present, strict=True))

    def draws(self, rows: Rows, count: int, seed: tuple[int, ...]) -> Array:
        """Posterior draws, of shape (rows, count). A row's posterior is worked out once a block."""

        def draw(block: slice) -> Array:
            owner = np.arange(block.start, block.stop) // count
            span, rng = slice(owner[0], owner[-1] + 1), np.random.default_rng([*seed, block.start])
            return self.take(span).given(rows[span]).draw(rng, owner - owner[0]) + self.take(owner).mode

        cost = max(1, self.slab.cost_on(rows) / count)
        return np.concatenate(map_blocks(draw, len(rows) * count, cost)).reshape(-1, count)


def stacked_models(models: Sequence[Model], sizes: Indices) -> Model | None:
    """One for groups of these sizes, end to end. None unless they differ only in their numbers."""
    slabs = [each.slab for each in models if each.pi < 1]
    if len(set(map(type, slabs))) != 1 or not all(map(np.isscalar, slabs[0].parameters)):
        return None
    # A group that is all null borrows a slab, to which it gives no weight.
    numbers = [(each.pi, each.mode, *(each.slab if each.pi < 1 else slabs[0]).parameters) for each in models]
    pi, mode, *parameters = (per_row(each, sizes) for each in np.array(numbers).T)
    return Model(pi, type(slabs[0])(*parameters), mode)


def per_row(by_group: Array, sizes: Indices) -> Floats:
    """One number, where the groups agree."""
    is_shared = np.array_equal(by_group[1:], by_group[:-1], equal_nan=True)
    return float(by_group[0]) if is_shared else by_group.repeat(sizes)


class Shrinkage:
    """The posterior under a model, measured from its mode. `log_odds` are of the slab against the null."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.rows, self.slab = model, rows, rows.posterior(model.slab)
        self._slab_only = is_just(model.pi, 0)
        self._log_weights = np.log(model.pi), np.log1p(-model.pi)
        if self._slab_only:
            self.log_odds = np.full(rows.z.shape, np.inf)
            self.null_probability, self.slab_probability = np.zeros(rows.z.shape), np.ones(rows.z.shape)
        else:
            self.log_odds = self.slab.log_ratio + (self._log_weights[1] - self._log_weights[0])
            self.null_probability, self.slab_probability = probabilities(self.log_odds)

    @lazy
    def log_marginal(self) -> Array:
        if self._slab_only:
            return self.rows.log_density(self.slab.log_evidence)
        # Either part's joint density over its probability gives the marginal, unless that has underflowed.
        slab = self.slab.log_evidence + self._log_weights[1]
        if self.slab_probability.min(initial=1) > _LEAST_PROBABILITY:
            return self.rows.log_density(slab - np.log(self.slab_probability))
        return self.rows.log_density(np.logaddexp(self.rows.log_null + self._log_weights[0], slab))

    @lazy
    def _moments(self) -> tuple[Array, Array]:
        return mixed_moments(self.null_probability, self.slab_probability, self.slab.mean, self.slab.variance)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def variance(self) -> Array:
        return self._moments[1]

    def expected_loss(self, x: Floats) -> Array:
        """E[max(x − μ, 0)]."""
        return self.null_probability * np.maximum(x, 0.0) + self.slab_probability * self.slab.expected_loss(x)

    def quantile(self, level: Floats, side: int) -> Array:
        """The x whose tail on this side is `level`: the mode itself where the null covers that level."""
        if self._slab_only:
            return self.slab.quantile(np.full(self.rows.z.shape, level), side)
        is_within = level < self.slab_probability * self.slab.signs[side > 0]
        in_slab = is_within | (1 - level < self.slab_probability * self.slab.signs[side < 0])
        if not in_slab.any():
            return np.zeros(self.rows.z.shape)
        slab_level = np.where(in_slab, choose(is_within, level, 1 - level) / self.slab_probability, np.nan)
        return np.where(in_slab, self.slab.quantile(slab_level, choose(is_within, side, -side)), 0.0)

    def draw(self, rng: Generator, rows: Indices) -> Array:
        """One draw for each of these rows, which may repeat."""
        in_slab, draws = rng.random(len(rows)) >= self.null_probability[rows], np.zeros(len(rows))
        draws[in_slab] = self.slab.draw(rng, rows[in_slab])
        return draws
