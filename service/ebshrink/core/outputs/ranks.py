"""The rank columns of one group, where rank 1 is the largest effect, or the least if lower is better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import Array, lazy
from ebshrink.core.outputs.crowds import crowds
from ebshrink.core.outputs.rank_distribution import RankDistribution
from ebshrink.core.outputs.rate_sketches import sketch_rates
from ebshrink.core.outputs.sketches import Sketches, sketch_exact, sketch_posteriors
from ebshrink.core.priors.model import Model


class Ranked(NamedTuple):
    """Intervals are taken under `interval_model`, which allows for the fit, and all else under `model`."""

    model: Model
    interval_model: Model
    rows: Rows


def _sketch(model: Model, rows: Rows) -> Sketches:
    return sketch_rates(model, rows) if isinstance(rows, CountRows) else sketch_posteriors(model, rows)


class Ranks:
    """Each column lists the usable rows, part after part, and then the exact ones."""

    def __init__(self, parts: Sequence[Ranked], exact: Array, lower_is_better: bool) -> None:
        self._parts, self._exact, self._lower_is_better = parts, exact, lower_is_better
        self._chances: dict[int, Array] = {}
        self._is_single = np.ones(sum(len(each.rows) for each in parts) + len(exact), bool)
        is_shared = len(parts) == 1 and parts[0].model.is_shared and parts[0].interval_model.is_shared
        self._crowds = (
            list(crowds(parts[0].rows, float(np.ravel(parts[0].model.mode)[0]))) if is_shared else []
        )
        for each in self._crowds:
            self._is_single[each.places] = False

    def _distribution_under(self, models: Sequence[Model]) -> RankDistribution:
        singles = [each.rows for each in self._parts]
        if self._crowds:
            singles = [singles[0][np.flatnonzero(self._is_single[: len(singles[0])])]]
        parts = [_sketch(*pair) for pair in zip(models, singles, strict=True) if len(pair[1])]
        parts += [sketch_exact(self._exact, next(iter(models), None))] if len(self._exact) else []
        parts += [_sketch(models[0], each.nodes) for each in self._crowds]
        weights = [np.ones(np.count_nonzero(self._is_single)), *(it.lattice.weights() for it in self._crowds)]
        sketches = Sketches.joined(parts)
        sketches = sketches.mirrored() if self._lower_is_better else sketches
        return RankDistribution(sketches, np.concatenate(weights))

    @lazy
    def _distribution(self) -> RankDistribution:
        return self._distribution_under([each.model for each in self._parts])

    @lazy
    def _for_intervals(self) -> RankDistribution:
        if all(each.interval_model is each.model for each in self._parts):
            return self._distribution
        return self._distribution_under([each.interval_model for each in self._parts])

    def _for_rows(self, values: Array) -> Array:
        if not self._crowds:
            return values
        sizes = [int(self._is_single.sum()), *(len(each.nodes) for each in self._crowds)]
        column, (singles, *at_nodes) = np.empty(len(self._is_single)), np.split(values, np.cumsum(sizes)[:-1])
        column[self._is_single] = singles
        for crowd, own in zip(self._crowds, at_nodes, strict=True):
            column[crowd.places] = crowd.lattice.interpolate(own[None])[0]
        return column

    @lazy
    def expected(self) -> Array:
        return self._for_rows(self._distribution.expected_rank())

    def limit(self, level: float, side: int) -> Array:
        """An end of the interval at this level, in whole ranks. The interval holds the nearest whole rank."""
        outermost = np.maximum if side > 0 else np.minimum
        quantile = self._for_intervals.rank_quantile((1 + side * level) / 2)
        return np.asarray(np.rint(outermost(self._for_rows(quantile), self.expected)))

    def probability_top(self, top: int) -> Array:
        if top not in self._chances:
            self._chances[top] = self._for_rows(self._distribution.probability_top(top)).clip(0, 1)
        return self._chances[top]
