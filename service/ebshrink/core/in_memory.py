"""The pipeline, for rows that are all in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ebshrink.core.data.count_table import kind_of_counts, read_counts
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.table import Table, optional_columns, read_rows
from ebshrink.core.numerics.arrays import Column
from ebshrink.core.parallel import announce_answer, computation
from ebshrink.core.pipeline import FittedModel, Plan, fit, summarise
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import (
    ArmsRequest,
    Columns,
    CountModel,
    CountsRequest,
    DrawsRequest,
    EstimateRequest,
    GroupedRequest,
    Options,
)
from ebshrink.core.request.results import CountsFit, GroupedFit, GroupFit, UngroupedEstimate


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows that are not grouped make one group."""

    groups: list[GroupFit]
    posterior: dict[str, Column]
    warnings: list[Notice]

    def summary(self, is_grouped: bool) -> dict[str, Any]:
        """The fields of a result that has either `groups`, or `prior` and `fit`."""
        if is_grouped:
            return {"groups": self.groups, "warnings": self.warnings}
        (whole,) = self.groups
        return whole.fields()


def plan_for(request: Columns, groups: object = None, **changes: object) -> Plan:
    options = request if isinstance(request, Options) else restated(request, Options, **changes)
    plan = Plan.of(options, groups, covariates=request.covariates, columns=optional_columns(request))
    if any(each and each.arms.get("rate_power") for each in (plan.asked, *(plan.saved or {}).values())):
        raise InputError("follows each experiment's rate, so it needs a row for each arm", "prior")
    return plan


def fit_table(plan: Plan, table: Table) -> list[FittedModel | None]:
    """For each label, its model, unless it has no prior to start from or no usable row."""
    asked = plan.priors(table.labels, table.counts, table.owner)
    datasets = [ArrayDataset.of(table.batch(table.usable_by_label[index])) for index in asked]
    models = dict(zip(asked, fit(plan, list(asked.values()), datasets, len(table.labels)), strict=True))
    return list(map(models.get, range(len(table.labels))))


def score_table(plan: Plan, models: Sequence[FittedModel | None], table: Table) -> Scored:
    scoring = plan.scoring(models)
    announce_answer(len(table) * len(scoring.outputs))
    columns, log_likelihoods = scoring.score([each.scorer if each else None for each in models], table)
    groups, warnings = summarise(plan, table.labels, models, table.counts, log_likelihoods)
    return Scored(groups, scoring.finish(columns, table), warnings)


@computation
def shrink(request: EstimateRequest) -> UngroupedEstimate:
    plan, table = plan_for(request), read_rows(request)
    scored = score_table(plan, fit_table(plan, table), table)
    return UngroupedEstimate(**scored.summary(is_grouped=False), posterior=scored.posterior, request=request)


@computation
def shrink_groups(request: GroupedRequest) -> GroupedFit:
    plan = plan_for(request, request.groups)
    table = read_rows(request, request.group)
    scored = score_table(plan, fit_table(plan, table), table)
    return GroupedFit(scored.groups, scored.posterior, scored.warnings, request=request)


def read_count_request(request: CountModel, **options: object) -> tuple[Plan, Table]:
    require_labels(request)
    kind = kind_of_counts(request.trials, request.exposure)
    plan = Plan.of(restated(request, Options, **options), request.groups, kind, request.covariates)
    return plan, read_counts(request, request.group)


def require_labels(request: CountModel | DrawsRequest | ArmsRequest) -> None:
    if request.groups is not None and request.group is None:
        raise InputError("holds one prior for each group: give each row's label in group", "groups")


@computation
def shrink_counts(request: CountsRequest) -> CountsFit:
    plan, table = read_count_request(request)
    scored = score_table(plan, fit_table(plan, table), table)
    return CountsFit(**scored.summary(request.group is not None), posterior=scored.posterior, request=request)
