"""One estimate over shards, from the plan to the summary, whatever holds the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ebshrink.cluster.census import Census
from ebshrink.cluster.fitting import Fitter
from ebshrink.cluster.runner import Runner
from ebshrink.cluster.scoring import ShardScoring, Totals, merge_totals, total_shard
from ebshrink.core.parallel import computation
from ebshrink.core.pipeline import Plan, summarise
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.results import Fit, GroupFit, Population, Summarised


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Summarised):
    """A result without its rows: `prior` and `fit`, or else `groups`."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    warnings: list[Notice]
    population: Population | None = None


def refuse_ranks(plan: Plan) -> None:
    for output in plan.choice.named:
        if output.ranked:
            reason = (
                f"{output.name} compares all of a group's rows, so it is not worked out on Dask. Fit here, "
                "and give the returned prior and the rows that you want ranked to an estimate in memory"
            )
            raise InputError(reason, "outputs")


class ShardedEstimate:
    """Making one fits the priors. `scoring` then gives any block its columns."""

    @computation
    def __init__(self, runner: Runner, shards: Sequence[Any], census: Census, plan: Plan) -> None:
        self.runner, self.shards, self.census, self.plan = runner, shards, census, plan
        self.models = Fitter(runner, shards, census, plan).fit()
        scorers = {label: each.scorer for label, each in zip(census.labels, self.models, strict=True) if each}
        scattered = frozenset(census.labels[index] for index in np.flatnonzero(census.blocks > 1).tolist())
        self.scoring = ShardScoring(plan.scoring(self.models), scorers, scattered)

    @property
    def needs_ranking(self) -> bool:
        return bool(self.scoring.rates_only().scoring.outputs and self.scoring.scattered)

    def total(self) -> Totals:
        """A pass for the log-likelihoods, which also readies `scoring` to rank over all the rows."""
        stage = "Ranking" if self.needs_ranking else "Scoring"
        (totals,) = self.runner.run(
            stage, total_shard, self.shards, self.scoring.rates_only(), None, merge_totals
        )
        self.scoring = replace(self.scoring, curves=totals.curves)
        return totals

    def outcome(self, totals: Totals, grouped: bool) -> Outcome:
        census = self.census
        log_likelihoods = [totals.log_likelihoods[label] for label in census.labels]
        groups, overall = summarise(self.plan, census.labels, self.models, census.counts, log_likelihoods)
        if grouped:
            return Outcome(groups=groups, warnings=[*overall, *census.warnings])
        (whole,) = groups
        return Outcome(**replace(whole, warnings=[*whole.warnings, *census.warnings]).fields())
