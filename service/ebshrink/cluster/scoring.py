"""The posterior columns of a block, under the fitted priors. This runs on the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ebshrink.cluster.blocks import Block, Shard
from ebshrink.cluster.ranking import RateCurve, curve_of, merged
from ebshrink.cluster.runner import folded
from ebshrink.core.arrays import Array, Values
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.outputs.columns import RANKED, Scorer, running_means, score
from ebshrink.core.outputs.groups import score_groups


@dataclass(frozen=True)
class Totals:
    """What scoring adds up: by label the log-likelihood, and by label and column the curve of rates."""

    log_likelihoods: dict[str, float]
    curves: dict[tuple[str, str], RateCurve] = field(default_factory=dict)


def merge_totals(parts: Sequence[Totals]) -> Totals:
    log_likelihoods: dict[str, float] = {}
    curves: dict[tuple[str, str], list[RateCurve]] = {}
    for part in parts:
        for label, value in part.log_likelihoods.items():
            log_likelihoods[label] = log_likelihoods.get(label, 0.0) + value
        for key, curve in part.curves.items():
            curves.setdefault(key, []).append(curve)
    return Totals(log_likelihoods, {key: merged(each) for key, each in curves.items()})


@dataclass(frozen=True)
class Scoring:
    """`scattered` groups lie in several blocks, so their rates are ranked by `curves`."""

    scorers: Mapping[str, Scorer]
    columns: Sequence[str]
    scattered: frozenset[str]
    curves: Mapping[tuple[str, str], RateCurve] = field(default_factory=dict)

    @property
    def ranked(self) -> list[str]:
        return [name for name in RANKED if name in self.columns]

    def rates_only(self) -> "Scoring":
        scorers = {
            label: replace(each, wanted=replace(each.wanted, quantiles=()), names=self.ranked, components=())
            for label, each in self.scorers.items()
        }
        return replace(self, scorers=scorers, columns=self.ranked)

    def unranked(self, block: Block) -> tuple[dict[str, Array], Totals]:
        table, scorers = block.table, [self.scorers.get(label) for label in block.labels]
        if table.df is not None:
            modes: Values = np.array([each.model.mode if each else 0.0 for each in scorers])
            table = table.widened(modes[block.owner])
        if len(scorers) == 1 and scorers[0]:
            columns, total = score(scorers[0], table, NormalRows(table.used(table.z), table.used(table.s)))
            return columns, Totals({block.labels[0]: total})
        columns, totals = score_groups(scorers, table, block.owner, self.columns)
        return columns, Totals(dict(zip(block.labels, totals.tolist(), strict=True)))

    def posterior(self, block: Block) -> tuple[dict[str, Array], Totals]:
        columns, totals = self.unranked(block)
        for label, rows in zip(block.labels, block.rows_by_label(), strict=True) if self.ranked else ():
            for name in self.ranked:
                curve = self.curves.get((label, name))
                columns[name][rows] = (curve.running_means if curve else running_means)(columns[name][rows])
        return columns, totals


def total_shard(shard: Shard, scoring: Scoring, _: object) -> Totals:
    def total(block: Block) -> Totals:
        columns, totals = scoring.unranked(block)
        for label, rows in zip(block.labels, block.rows_by_label(), strict=True):
            for name in scoring.ranked if label in scoring.scattered else ():
                if curve := curve_of(columns[name][rows]):
                    totals.curves[label, name] = curve
        return totals

    return folded(map(total, shard.blocks()), merge_totals)
