"""Fitted terms, and the prior that they give each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.covariates.axes import Axis, Knots, Placement, spans
from ebshrink.core.covariates.link import (
    MODE,
    PARAMETERS,
    PI,
    SCALE,
    SELECTION_COST,
    Link,
    log_selected_under,
)
from ebshrink.core.covariates.links import link_of
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask, lazy
from ebshrink.core.parallel import blocks_of, map_blocks
from ebshrink.core.priors.families.registry import model_of
from ebshrink.core.priors.model import Model
from ebshrink.core.priors.power import NO_POWER, Power
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True, eq=False)
class RowPriors:
    """The predictors of the rows at these `places` in a batch, and their variances, each (3, rows).

    `omitted` is the variance of the terms that a row's mode lacks, for want of their covariates.
    """

    terms: "Terms"
    batch: Batch
    places: Indices
    rows: Rows
    predictors: Array
    variances: Array
    omitted: Array

    @property
    def link(self) -> Link:
        return self.terms.link

    @property
    def mode_variance(self) -> Array:
        return np.asarray(self.variances[MODE] + self.omitted)

    @lazy
    def placement(self) -> Placement:
        return Placement.of(self.terms.axes, self.batch)[self.places]

    def variance_of_modes(self, weights: Array) -> float:
        """Of their weighted sum, less a shift that they all share.

        Labels err apart. The knots of a term are taken to err together, which is the worst case.
        """
        (loads,), variance = self.placement.totals(weights[None]), 0.0
        for axis, span in zip(self.terms.axes, spans(self.terms.axes), strict=True):
            errors = np.abs(loads[span] - loads[span].mean()) * np.sqrt(self.terms.variances[MODE, span])
            variance += errors.sum() ** 2 if isinstance(axis, Knots) else errors @ errors
        return float(variance)

    @lazy
    def leverage(self) -> Floats:
        """The share of the way to itself that each row, if it was fitted, has drawn its own mode."""
        if not self.link.is_moved[MODE]:
            return 0.0
        variance = self.variances[MODE]
        information = self.link.mode_information(self.rows, self.predictors, variance)
        return np.asarray(np.minimum(variance * information, tuning.MOST_LEVERAGE))

    def standardised(self, *, about: float | None = None, were_fitted: bool = False) -> Rows:
        """As `Link.standardised`, by default about the base's centre."""
        about, leverage = self.link.centre if about is None else about, self.leverage if were_fitted else 0.0
        return self.link.standardised(self.rows, self.predictors, about=about, leverage=leverage)


@dataclass(frozen=True, eq=False)
class Terms:
    """`base` is the prior that is moved and stretched.

    `tables` and their `variances` are of shape (3, entries). `moves`, of shape (3, 1 + axes), says which
    parameters have an intercept, and which have a term in each axis.
    """

    base: Prior
    axes: Sequence[Axis]
    tables: Array
    variances: Array
    moves: Mask
    # Whether a row that lacks a term of the mode may have a wider prior in its place.
    widens: bool = True
    # An offset of the log stretch.
    power: Power = NO_POWER
    # Where errors are overstated, no row's π may be above the base's, nor its stretch below 1.
    only_widens: bool = False

    @lazy
    def link(self) -> Link:
        return link_of(model_of(self.base), self.moves[:, 0] | moved_by(self.power))

    @property
    def needed(self) -> Mask:
        """The axes without which a row gets the overall prior."""
        return np.asarray(self.moves[MODE, 1:] & (not (self.widens and self.moves[SCALE, 0])))

    @property
    def scale_follows_s(self) -> bool:
        pairs = zip(self.axes, self.moves[SCALE, 1:], strict=True)
        return bool(self.power) or any(
            is_used and isinstance(axis, Knots) and axis.is_own_error for axis, is_used in pairs
        )

    @lazy
    def _mode_spreads(self) -> Array:
        """The mean square of each term of the mode. The outermost knots stand for few rows."""
        squares = np.square(self.tables[MODE]) + self.variances[MODE]
        pairs = zip(self.axes, (squares[span] for span in spans(self.axes)), strict=True)
        return np.array(
            [(own[1:-1] if isinstance(axis, Knots) and len(own) > 3 else own).mean() for axis, own in pairs]
        )

    @lazy
    def label_variances(self) -> Array:
        is_label = [False, *(not isinstance(each, Knots) for each in self.axes)]
        return np.where(np.repeat(is_label, [1, *map(len, self.axes)]), self.variances, 0.0)

    @property
    def depends_on(self) -> dict[str, list[str]]:
        return {
            name: [axis.name for axis, is_used in zip(self.axes, moves, strict=True) if is_used]
            for name, moves in zip(PARAMETERS, self.moves[:, 1:], strict=True)
            if moves.any()
        }

    def trimmed(self) -> "Terms":
        """Without the axes that move nothing."""
        kept = np.flatnonzero(self.moves[:, 1:].any(axis=0)).tolist()
        entries = np.r_[0, *(spans(self.axes)[each] for each in kept)]
        return replace(
            self,
            axes=[self.axes[each] for each in kept],
            tables=self.tables[:, entries],
            variances=self.variances[:, entries],
            moves=self.moves[:, [0, *(each + 1 for each in kept)]],
        )

    def at(self, batch: Batch, *, with_variances: bool = True) -> RowPriors:
        """For those of the rows that have a prior of their own."""
        tables = np.vstack([self.tables, self.variances]) if with_variances else self.tables
        is_placed, sums = np.empty(len(batch), bool), np.empty((len(tables), len(batch)))
        omitted = np.empty(len(batch))

        def work(block: slice) -> None:
            placement = Placement.of(self.axes, batch[block])
            is_placed[block], sums[:, block] = placement.is_placed(self.needed), placement.sums(tables)
            omitted[block] = self._mode_spreads @ ~placement.is_known

        map_blocks(work, len(batch))
        places = np.flatnonzero(is_placed)
        rows, sums = (batch.rows, sums) if is_placed.all() else (batch.rows[places], sums[:, places])
        omitted = omitted[places]
        if self.only_widens:
            sums[PI], sums[SCALE] = (
                np.minimum(sums[PI], logit(self.link.base.pi)),
                np.maximum(sums[SCALE], 0.0),
            )
        if self.power and rows.s.all():
            sums[SCALE] += np.log(self.power.stretch(rows.s))
        if len(lacking := np.flatnonzero(omitted)):
            sums[:3, lacking] = _widened(self.link, rows[lacking], sums[:3, lacking], omitted[lacking])
        return RowPriors(self, batch, places, rows, sums[:3], sums[3:], omitted)

    def log_likelihood(self, overall: Model, batch: Batch) -> float:
        def work(block: slice) -> float:
            own = self.at(some := batch[block], with_variances=False)
            others = some.rows[np.delete(np.arange(len(some)), own.places)]
            parts = (self.link.model(own.predictors), own.rows), (overall, others)
            return sum(float(model.given(rows).log_marginal.sum()) for model, rows in parts if len(rows))

        return sum(map_blocks(work, len(batch), self.link.base.slab.cost * batch.rows.cost))

    def log_selected(self, overall: Model, rule: SelectionRule, batch: Batch) -> float:
        """Σ log C, with each row under its own prior."""
        own = self.at(batch, with_variances=False)
        others = batch.rows[np.delete(np.arange(len(batch)), own.places)]
        total = 0.0
        for model, rows in (self.link.model(own.predictors), own.rows), (overall, others):
            for block in blocks_of(len(rows), SELECTION_COST * model.slab.cost_on(rows)) if len(rows) else ():
                total += float(log_selected_under(rule, rows[block])(model.take(block)).sum())
        return total

    def unknown(self, data: Dataset) -> list[int]:
        """How many rows have no prior of their own, and then how many are unknown along each axis."""
        return data.scan(self._unknown, _added)

    def _unknown(self, batch: Batch) -> list[int]:
        def work(block: slice) -> list[int]:
            placement = Placement.of(self.axes, batch[block])
            return [int((~each).sum()) for each in (placement.is_placed(self.needed), *placement.is_known)]

        return _added(map_blocks(work, len(batch)))


def moved_by(power: Power) -> Mask:
    return np.asarray((np.arange(len(PARAMETERS)) == SCALE) & bool(power))


def _widened(link: Link, rows: Rows, predictors: Array, variance: Array) -> Array:
    """With so much more variance. The point mass fades as the doubt on its place outgrows the noise.

    π′ = π s² / (s² + variance), and the stretch c′ solves (1 − π′) (c′ size)² = (1 − π) (c size)² + variance.
    """
    pi, noise = link.pi(predictors), np.square(link.working(rows, predictors).s)
    left = pi * noise / (noise + variance) if link.is_moved[PI] else pi
    stretch = np.sqrt(((1 - pi) * np.square(link.stretch(predictors)) + variance / link.size**2) / (1 - left))
    return np.array(np.broadcast_arrays(logit(left), np.log(stretch), predictors[MODE]))


def _added(counts: list[list[int]]) -> list[int]:
    return list(map(sum, zip(*counts, strict=True)))
