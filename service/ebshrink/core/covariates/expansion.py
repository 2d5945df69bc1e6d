"""One pass over the rows: the log-likelihood to second order in the entries of the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ebshrink.core.arrays import Array, Mask
from ebshrink.core.covariates.axes import Axis, Placement
from ebshrink.core.covariates.fisher import Fisher
from ebshrink.core.covariates.link import MODE, PI, SCALE, Link
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.parallel import BLOCK_VALUES, map_blocks
from ebshrink.core.table import Batch

# Expected information is scaled to the squares of the observed slopes, but by no less than this.
_LEAST_CALIBRATION = 0.5


@dataclass(frozen=True, eq=False)
class Expansion:
    """Sums over `count` rows. `information` has a matrix for each pair of predictors that has any."""

    count: int
    log_likelihood: float
    credit: float
    gradient: Array
    information: dict[tuple[int, int], csr_array]
    # For each predictor, the sum of its squared slopes, and what the information expects of that.
    squares: Array

    @property
    def value(self) -> float:
        return self.log_likelihood + self.credit

    @property
    def calibration(self) -> Array:
        """Factors on the information, so that rows which the family fits badly do not pass for a trend."""
        observed, expected = self.squares + 1
        return np.asarray(np.maximum(observed / expected, _LEAST_CALIBRATION))


def added(parts: Sequence[Expansion]) -> Expansion:
    first, *rest = parts
    return Expansion(
        count=sum(each.count for each in parts),
        log_likelihood=sum(each.log_likelihood for each in parts),
        credit=sum(each.credit for each in parts),
        gradient=sum((each.gradient for each in rest), first.gradient),
        information={
            pair: sum((each.information[pair] for each in rest), own)
            for pair, own in first.information.items()
        },
        squares=sum((each.squares for each in rest), first.squares),
    )


@dataclass(frozen=True, eq=False)
class Objective:
    """Tables are measured from the intercepts in `origin`.

    Rows count only if they are known along the `needed` axes. Each adds `null_credit` times log π.
    """

    link: Link
    fisher: Fisher
    axes: Sequence[Axis]
    origin: Array
    needed: Mask
    null_credit: float

    def tables(self, changes: Array) -> Array:
        return np.hstack([changes[:, :1] + np.nan_to_num(self.origin)[:, None], changes[:, 1:]])

    def placed(self, batch: Batch) -> tuple[Rows, Placement]:
        placement = Placement.of(self.axes, batch)
        is_placed = placement.is_placed(self.needed)
        if is_placed.all():
            return batch.rows, placement
        return batch.rows[is_placed], placement[np.flatnonzero(is_placed)]

    def of_batch(self, tables: Array, mode_variances: Array, batch: Batch) -> Expansion:
        def work(block: slice) -> Expansion:
            return self._expand(*self.placed(batch[block]), tables, mode_variances)

        return added(map_blocks(work, len(batch), self._cost(batch.rows)))

    def on(self, batch: Batch) -> "partial[Expansion]":
        """`of_batch`, with the rows placed once for many tables."""
        blocks = map_blocks(lambda block: self.placed(batch[block]), len(batch), self._cost(batch.rows))
        return partial(self._of_placed, blocks)

    def _cost(self, rows: Rows) -> int:
        return max(2, self.link.base.slab.cost * rows.cost)

    def _of_placed(
        self, blocks: Sequence[tuple[Rows, Placement]], tables: Array, variances: Array
    ) -> Expansion:
        def work(some: slice) -> Expansion:
            return added([self._expand(*each, tables, variances) for each in blocks[some]])

        return added(map_blocks(work, len(blocks), BLOCK_VALUES))

    def _expand(self, rows: Rows, placement: Placement, tables: Array, mode_variances: Array) -> Expansion:
        link, predictors = self.link, placement.sums(self.tables(tables))
        (mode_variance,) = placement.sums(mode_variances[None])
        values, gradient = link.slopes(rows, predictors, mode_variance)
        value, credit = float(values.sum()), 0.0
        weights, squares = {}, np.zeros((2, 3))
        if link.is_moved[:MODE].any():
            expected = self.fisher.at(predictors[PI], predictors[SCALE], link.working(rows, predictors))
            pairs = zip([(PI, PI), (PI, SCALE), (SCALE, SCALE)], expected, strict=True)
            weights = {pair: weight for pair, weight in pairs if link.is_moved[list(pair)].all()}
            squares[:, :MODE] = np.square(gradient[:MODE]).sum(axis=1), expected[::2].sum(axis=1)
        if link.is_moved[MODE]:
            weight = weights[MODE, MODE] = link.mode_information(rows, predictors, mode_variance)
            left = np.maximum(1 - weight * mode_variance, 0.0)
            squares[:, MODE] = np.square(gradient[MODE]) @ (1 / weight), left.sum()
        if self.null_credit and link.is_moved[PI]:
            pi = link.pi(predictors)
            credit = self.null_credit * float(np.log(pi).sum())
            gradient[PI] += self.null_credit * (1 - pi)
        information = {pair: placement.gram(weight) for pair, weight in weights.items()}
        return Expansion(len(rows), value, credit, placement.totals(gradient), information, squares)
