"""The pipeline, for rows that are all in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from ebshrink.core.arrays import Column
from ebshrink.core.fitting.dataset import ArrayDataset
from ebshrink.core.notices import Notice
from ebshrink.core.parallel import announce_answer, computation
from ebshrink.core.pipeline import FittedModel, Plan, fit, summarise
from ebshrink.core.request import EstimateRequest, GroupedRequest
from ebshrink.core.results import GroupedEstimate, GroupFit, UngroupedEstimate
from ebshrink.core.table import Table, read_rows, require_usable


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows that are not grouped make one group."""

    groups: list[GroupFit]
    posterior: dict[str, Column]
    warnings: list[Notice]


def fit_table(plan: Plan, table: Table) -> list[FittedModel | None]:
    """For each label, its model, unless it has no prior to start from or no usable row."""
    require_usable(table.counts)
    priors = plan.priors(table.labels, table.owner)
    asked = {index: prior for index, prior in enumerate(priors) if prior and table.counts[index, 1]}
    datasets = [ArrayDataset.of(table.batch(table.usable_by_label[index])) for index in asked]
    models = dict(zip(asked, fit(plan, list(asked.values()), datasets, len(priors)), strict=True))
    return list(map(models.get, range(len(priors))))


def score_table(plan: Plan, models: Sequence[FittedModel | None], table: Table) -> Scored:
    scoring = plan.scoring(models)
    announce_answer(len(table) * len(scoring.outputs))
    columns, log_likelihoods = scoring.score([each.scorer if each else None for each in models], table)
    groups, warnings = summarise(plan, table.labels, models, table.counts, log_likelihoods)
    return Scored(groups, scoring.finish(columns, table), warnings)


@computation
def shrink(request: EstimateRequest) -> UngroupedEstimate:
    plan, table = Plan.of(request), read_rows(request)
    scored = score_table(plan, fit_table(plan, table), table)
    (whole,) = scored.groups
    assert whole.prior
    return UngroupedEstimate(whole.prior, whole.fit, scored.posterior, whole.warnings, request=request)


@computation
def shrink_groups(request: GroupedRequest) -> GroupedEstimate:
    plan, table = Plan.of(request, request.groups), read_rows(request, request.group)
    scored = score_table(plan, fit_table(plan, table), table)
    return GroupedEstimate(scored.groups, scored.posterior, scored.warnings, request=request)
