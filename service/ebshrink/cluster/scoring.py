"""The posterior columns of a block, under the fitted priors. This runs on the workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ebshrink.cluster.blocks import ReadBlock, Shard
from ebshrink.cluster.ranking import RateCurve, curve_of, merged
from ebshrink.cluster.runner import folded
from ebshrink.core.data.table import Table
from ebshrink.core.numerics.arrays import Array, Column
from ebshrink.core.outputs.block import Scorer
from ebshrink.core.outputs.scoring import RankedList, Scoring, running_means


@dataclass(frozen=True)
class Totals:
    """What scoring adds up: by label the log-likelihood, and for each list the curve of rates."""

    log_likelihoods: dict[str, float]
    curves: dict[RankedList, RateCurve] = field(default_factory=dict)


def merge_totals(parts: Sequence[Totals]) -> Totals:
    log_likelihoods: dict[str, float] = {}
    curves: dict[RankedList, list[RateCurve]] = {}
    for part in parts:
        for label, value in part.log_likelihoods.items():
            log_likelihoods[label] = log_likelihoods.get(label, 0.0) + value
        for key, curve in part.curves.items():
            curves.setdefault(key, []).append(curve)
    return Totals(log_likelihoods, {key: merged(each) for key, each in curves.items()})


@dataclass(frozen=True)
class ShardScoring:
    """`scattered` groups lie in several blocks, so their rates are ranked by `curves`."""

    scoring: Scoring
    scorers: Mapping[str, Scorer]
    scattered: frozenset[str]
    curves: Mapping[RankedList, RateCurve] = field(default_factory=dict)

    def rates_only(self) -> "ShardScoring":
        rates = [each for each in self.scoring.outputs if each.is_rate]
        return replace(self, scoring=replace(self.scoring, outputs=rates))

    def no_rows(self) -> dict[str, Column]:
        """The columns' names and types."""
        return self.posterior(Table(np.empty(0), np.empty(0)))[0]

    def unranked(self, table: Table) -> tuple[dict[str, Array], Totals]:
        columns, totals = self.scoring.score([self.scorers.get(label) for label in table.labels], table)
        return columns, Totals(dict(zip(table.labels, totals, strict=True)))

    def posterior(self, table: Table) -> tuple[dict[str, Column], Totals]:
        def ranker(key: RankedList) -> Callable[[Array], Array]:
            curve = self.curves.get(key)
            return curve.running_means if curve else running_means

        columns, totals = self.unranked(table)
        return self.scoring.finish(columns, table, ranker), totals


def total_shard(shard: Shard, scoring: ShardScoring, _: object) -> Totals:
    """`scoring` gives only rates."""

    def total(block: ReadBlock) -> Totals:
        columns, totals = scoring.unranked(block.table)
        for key, places in scoring.scoring.ranked_lists(columns, block.table):
            if key.label in scoring.scattered and (curve := curve_of(columns[key.column][places])):
                totals.curves[key] = curve
        return totals

    return folded(map(total, shard.blocks()), merge_totals)
