"""Works out a table's columns, each row under its own group's prior."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.rates import RateUncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.covariates.strata import StratifiedRows
from ebshrink.core.data.table import Table
from ebshrink.core.numerics.arrays import Array, Column, Floats, Indices
from ebshrink.core.outputs.block import BLANK_RATE, Block, ExactRows, Prepared, Scorer
from ebshrink.core.outputs.cutoff import Cutoffs
from ebshrink.core.outputs.ranks import Ranked, Ranks
from ebshrink.core.outputs.registry import Need, Output, all_needs
from ebshrink.core.outputs.stacking import is_plain, stacked
from ebshrink.core.outputs.tabulated import is_worthwhile, tabulated, tabulated_column
from ebshrink.core.parallel import map_blocks
from ebshrink.core.request.options import Options

# A column that lives from `score` to `finish`, where there are strata.
_STRATUM, _NO_STRATUM = "stratum", -1
_LEAST_LEVEL = 1e-6


class RankedList(NamedTuple):
    label: str
    stratum: int
    column: str


def running_means(rates: Array) -> Array:
    """For each row, the mean of the rates that are no larger than its own. NaN stays NaN."""
    order = np.argsort(rates)
    ascending = rates.take(order)
    means = ascending.cumsum()
    means /= np.arange(1.0, len(rates) + 1)
    np.minimum(means, ascending, out=means)
    # Tied rows all take the mean at the last of them.
    if len(tied := np.flatnonzero(ascending[1:] == ascending[:-1])):
        means[tied] = means[ascending.searchsorted(ascending[tied], side="right") - 1]
    ascending[order] = means
    return ascending


def _needing_cdf(scorer: Scorer) -> Need:
    """The needs that the posterior's moments and signs do not meet under this prior."""
    needs = Need.CDF | Need.QUANTILE | (Need.NOTHING if scorer.uncertainty else Need.INTERVAL | Need.BOUND)
    if np.count_nonzero(scorer.reference - scorer.model.mode):
        needs |= Need.SIGN | (Need.NOTHING if scorer.uncertainty else Need.RATES)
    return needs


@dataclass(frozen=True)
class Scoring:
    outputs: Sequence[Output]
    options: Options

    def score(self, scorers: Sequence[Scorer | None], table: Table) -> tuple[dict[str, Array], list[float]]:
        """The columns before `finish`, and each label's log-likelihood.

        A label without a scorer gets NaN, but for its exact rows' estimates.
        """
        present = [index for index, scorer in enumerate(scorers) if scorer and table.counts[index, 1]]
        is_whole = table.usable is None and len(present) == len(scorers)
        columns = {
            each.name: np.empty(len(table)) if is_whole else np.full(len(table), np.nan)
            for each in self.outputs
        }
        totals = np.zeros(len(scorers))
        own = {index: scorer for index in present if (scorer := scorers[index])}
        plain = [index for index, scorer in own.items() if is_plain(scorer)]
        if shared := stacked([own[index] for index in plain], sizes := table.counts[plain, 1]):
            places = np.concatenate([table.usable_by_label[index] for index in plain])
            log_marginal = np.concatenate(self._fill(columns, shared, table, places, lambda each: each))
            totals[plain] = np.add.reduceat(log_marginal, sizes.cumsum() - sizes)
        for index in own.keys() - set(plain if shared else ()):
            parts = own[index].parts(table, table.usable_by_label[index])
            totals[index] = sum(sum(self._fill(columns, part, table, some, np.sum)) for part, some in parts)
        if len(table.exact):
            self._fill_exact(columns, scorers, table)
        if any(each.ranked for each in self.outputs):
            self._fill_ranks(columns, scorers, table)
        return columns, totals.tolist()

    def finish(
        self,
        columns: dict[str, Array],
        table: Table,
        ranker: Callable[[RankedList], Callable[[Array], Array]] = lambda key: running_means,
    ) -> dict[str, Column]:
        """What `ranker` gives turns some rows' own error rates into those of their lists."""
        for key, places in self.ranked_lists(columns, table):
            rates = columns[key.column][places]
            columns[key.column][places] = np.where(rates == BLANK_RATE, 1.0, ranker(key)(rates))
        columns.pop(_STRATUM, None)
        return columns | {
            each.name: each.holds(columns[each.name], self.options) for each in self.outputs if each.holds
        }

    def ranked_lists(
        self, columns: dict[str, Array], table: Table
    ) -> Iterator[tuple[RankedList, Indices | slice]]:
        """The rows that are ranked together, for each column of rates."""
        rates = [each.name for each in self.outputs if each.is_rate]
        for label, places in zip(table.labels, table.by_label(), strict=True) if rates else ():
            lists = {_NO_STRATUM: places}
            if _STRATUM in columns:
                strata, rows = columns[_STRATUM][places], np.arange(len(table))[places]
                lists = {int(each): rows[strata == each] for each in np.unique(strata)}
            yield from ((RankedList(label, each, name), own) for each, own in lists.items() for name in rates)

    def _fill(
        self,
        columns: dict[str, Array],
        scorer: Scorer,
        table: Table,
        places: Indices | slice,
        keep: Callable[[Array], Array],
    ) -> list[Array]:
        """Scores these usable rows, and returns what `keep` makes of each block's log marginals."""
        rows = table.seen(scorer.noise, places)
        needs = all_needs(tuple(self.outputs))
        cutoffs = Cutoffs(scorer.model, rows) if Need.CUTOFF in needs else None
        prepared = self.prepared(scorer, rows, needs)
        model = tabulated(scorer.model, rows)
        quicker = scorer if model is scorer.model else replace(scorer, model=model)
        if scorer.strata is not None:
            columns.setdefault(_STRATUM, np.full(len(table), float(_NO_STRATUM)))[places] = scorer.strata
        needing_cdf = _needing_cdf(scorer)
        costly = [each for each in self.outputs if each.needs & needing_cdf] if needs & needing_cdf else []
        ready = {each.name: self._tabulated(each, scorer, rows) for each in costly}
        is_exact = quicker.model.slab is scorer.model.slab or any(each is None for each in ready.values())
        cost = max(scorer.model.slab.cost_on(rows) if is_exact else 1, len(scorer.components) * rows.cost)

        in_blocks = [each for each in self.outputs if ready.get(each.name) is None]
        for name, column in ready.items():
            if column is not None:
                columns[name][places] = column

        def fill(span: slice) -> Array:
            is_all = span.stop - span.start == len(rows)
            some, own, apart = (
                (rows, quicker, prepared) if is_all else (rows[span], quicker.take(span), prepared.take(span))
            )
            block = Block(own, self.options, some, apart, cutoffs(span, some) if cutoffs else None)
            target = span if isinstance(places, slice) else places[span]
            for output in in_blocks:
                columns[output.name][target] = output.formula(block)
            return keep(block.posterior.log_marginal)

        return map_blocks(fill, len(rows), cost)

    def _tabulated(self, output: Output, scorer: Scorer, rows: Rows) -> Array | None:
        """The column for all the rows, if tiles can give it sooner than blocks."""
        model, is_quantile = scorer.model, bool(output.needs & (Need.QUANTILE | Need.INTERVAL))
        if not (model.is_shared and is_worthwhile(model.slab, rows)) or (
            is_quantile and len(model.slab.atoms)
        ):
            return None

        def formula(some: Rows) -> Floats:
            return output.formula(Block(scorer, self.options, some, Prepared()))

        return tabulated_column(formula, model, rows, is_quantile=is_quantile)

    def prepared(self, scorer: Scorer, rows: Rows, needs: Need) -> Prepared:
        uncertainty, level = scorer.uncertainty, self.options.level
        one_sided = max(2 * level - 1, _LEAST_LEVEL)
        return Prepared(
            interval=uncertainty.interval(rows, level) if uncertainty and Need.INTERVAL in needs else None,
            tails=uncertainty.tails(rows) if uncertainty and Need.RATES in needs else None,
            bounds=uncertainty.interval(rows, one_sided) if uncertainty and Need.BOUND in needs else None,
        )

    def _fill_exact(self, columns: dict[str, Array], scorers: Sequence[Scorer | None], table: Table) -> None:
        priors = np.full((4, len(table.exact)), np.nan)
        for scorer, places in zip(scorers, table.by_label(table.exact), strict=True):
            for part, some in scorer.parts(table, places) if scorer and len(table.z[places]) else ():
                values = np.broadcast_arrays(part.model.pi, part.scale, part.model.mode, part.reference)
                priors[:, table.exact.searchsorted(np.r_[some])] = np.reshape(values, (4, -1))
        pi, scale, mode, reference = priors
        exact = ExactRows(table.z[table.exact], pi, scale, mode, reference, self.options)
        for output in self.outputs:
            columns[output.name][table.exact] = output.exact(exact)

    def _fill_ranks(self, columns: dict[str, Array], scorers: Sequence[Scorer | None], table: Table) -> None:
        everyone = np.arange(len(table))
        for scorer, usable, exact in zip(
            scorers, table.usable_by_label, table.by_label(table.exact), strict=True
        ):
            parts = scorer.parts(table, usable) if scorer and len(everyone[usable]) else []
            ranked = [each for part, some in parts for each in _to_rank(part, table, everyone[some])]
            if len(places := np.concatenate([*(some for _, some in ranked), everyone[exact]])):
                ranks = Ranks([each for each, _ in ranked], table.z[exact], self.options.lower_is_better)
                for output in self.outputs:
                    if output.ranked:
                        columns[output.name][places] = output.ranked(ranks, self.options)


def _to_rank(scorer: Scorer, table: Table, places: Indices) -> list[tuple[Ranked, Indices]]:
    model, uncertainty, rows = scorer.model, scorer.uncertainty, table.seen(scorer.noise, places)
    if isinstance(uncertainty, StratifiedRows):
        return [
            (Ranked(model.take(own), uncertainty.middle_model(member, own), rows[own]), places[own])
            for member, own in uncertainty.parts()
        ]
    middle = uncertainty.middle_model() if isinstance(uncertainty, Uncertainty | RateUncertainty) else model
    return [(Ranked(model, middle, rows), places)]
