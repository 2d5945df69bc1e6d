"""One estimate over shards, from the request to the summary, whatever holds the rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ebshrink.cluster.census import Census
from ebshrink.cluster.fitting import Fitter
from ebshrink.cluster.runner import Runner
from ebshrink.cluster.scoring import Scoring, Totals, merge_totals, total_shard
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.registry import DEFAULT_FAMILY
from ebshrink.core.inputs import read_rows
from ebshrink.core.notices import Notice
from ebshrink.core.outputs.outputs import parse_wanted
from ebshrink.core.parallel import computation
from ebshrink.core.prior import Prior, PriorLike
from ebshrink.estimation import checked_prior
from ebshrink.grouped import check_listed, group_fits, overall_warnings, saved_priors
from ebshrink.results import Fit, GroupFit, ScoredRows


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(ScoredRows):
    """A result without its rows: `prior` and `fit`, or else `groups`."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    warnings: list[Notice]


class Request:
    """The keywords of `estimate` and `estimate_grouped`, checked before any row is read."""

    def __init__(
        self,
        *,
        prior: PriorLike = DEFAULT_FAMILY,
        groups: Sequence[GroupFit | Mapping[str, Any]] | None = None,
        outputs: Iterable[str] | None = None,
        level: float = 0.95,
        threshold: float | None = None,
        quantiles: Sequence[float] | None = None,
        parameter_intervals: bool = False,
    ) -> None:
        self.wanted = parse_wanted(outputs, level, threshold, quantiles)
        self.asked = checked_prior(prior, self.wanted)
        self.saved = None if groups is None else saved_priors(groups, self.wanted)
        self.parameter_intervals = parameter_intervals

    def priors(self, labels: Sequence[str]) -> list[Prior | None]:
        if self.saved is not None and (unknown := [label for label in labels if label not in self.saved]):
            raise InputError(f"the label {quoted(unknown[0])} is not in groups", "group")
        priors = [self.asked if self.saved is None else self.saved[label] for label in labels]
        if len(labels) > 1:
            check_listed(priors, self.wanted)
        return priors


class Job:
    """Making one fits the priors. `scoring` then gives any block its columns."""

    @computation
    def __init__(self, runner: Runner, shards: Sequence[Any], census: Census, request: Request) -> None:
        self.runner, self.shards, self.census, self.request = runner, shards, census, request
        if not census.used.any():
            read_rows([], []).require_usable()
        priors = request.priors(census.labels)
        self.fits = Fitter(runner, shards, census, request.wanted, request.parameter_intervals).fit(priors)
        self.scoring = self._scoring()

    def _scoring(self) -> Scoring:
        labels, wanted = self.census.labels, self.request.wanted
        names = wanted.names(prior for each in self.fits.values() for prior in each.priors)
        scorers = {labels[index]: replace(each.scorer, names=names) for index, each in self.fits.items()}
        columns = next((each.columns for each in scorers.values()), wanted.columns(names, 0))
        scattered = frozenset(labels[index] for index in np.flatnonzero(self.census.blocks > 1))
        return Scoring(scorers, columns, scattered)

    @property
    def needs_ranking(self) -> bool:
        return bool(self.scoring.ranked and self.scoring.scattered)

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
        fits = [self._summary(index, totals) for index in range(len(census.labels))]
        if grouped:
            overall = overall_warnings(fits, *census.counts.sum(axis=0).tolist())
            return Outcome(groups=fits, warnings=[*overall, *census.warnings])
        return Outcome(prior=fits[0].prior, fit=fits[0].fit, warnings=[*fits[0].warnings, *census.warnings])

    def _summary(self, index: int, totals: Totals) -> GroupFit:
        label = self.census.labels[index]
        if index not in self.fits:
            counts = self.census.counts[[index]]
            (empty,), _ = group_fits([label], [None], [0.0], counts, self.request.saved, None)
            return empty
        summary, total = self.fits[index].summary, totals.log_likelihoods[label]
        return replace(summary, fit=replace(summary.fit, log_likelihood=None if math.isnan(total) else total))
