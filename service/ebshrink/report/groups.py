"""A grouped result in words: the groups in a table, and then in full."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.data.count_table import CountTable, read_either
from ebshrink.core.data.table import Table
from ebshrink.core.in_memory import shrink_counts, shrink_groups
from ebshrink.core.numerics.arrays import Column, Indices
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import CountsRequest, EstimateRequest, GroupedRequest
from ebshrink.core.request.results import CountsFit, GroupedEstimate, GroupFit, UngroupedEstimate
from ebshrink.report.account import Account, account, heading, headline, prior_in_brief, promise
from ebshrink.report.counts import findings_of
from ebshrink.report.findings import discoveries, reference_of
from ebshrink.report.text import counted, number, shortened

MOST_GROUPS_LISTED = 200
# Up to the first number of groups, all are drawn. Of more, only the second number are.
MOST_GROUPS_DRAWN, LARGEST_GROUPS_DRAWN = 20, 4


@dataclass(frozen=True)
class GroupedAccount:
    """`listed` are the labels of the table's rows, in full."""

    headline: str
    discoveries: list[str]
    count: int
    warnings: list[Notice]
    table: list[list[str]]
    listed: list[str]
    drawn: dict[str, Account]


def grouped_account(
    result: GroupedEstimate | CountsFit,
    request: GroupedRequest | CountsRequest,
    names: Sequence[object] | None,
    shown: str | None,
) -> GroupedAccount:
    """The group with the label `shown` is drawn, whatever its size."""
    groups, columns = result.groups or [], result.posterior
    if "s_value" not in columns:
        # With very many groups, only a fit that is asked for this column keeps what it needs.
        is_lacking = any(each.prior and "uncertainty_omitted" in each.prior for each in groups)
        fixed = replace(request, outputs=["s_value"], parameter_intervals=False, population=False)
        fixed = fixed if is_lacking else replace(fixed, groups=groups)
        again: GroupedEstimate | CountsFit
        if isinstance(fixed, CountsRequest):
            again = shrink_counts(fixed)
        else:
            again = shrink_groups(fixed if is_lacking else replace(fixed, mode=None))
        groups = [
            replace(each, prior=new.prior) for each, new in zip(groups, again.groups or [], strict=True)
        ]
        columns = columns | again.posterior
    rows = read_either(request, request.group)
    assert rows.owner is not None
    found = np.bincount(rows.owner[discoveries(columns, request.level)], minlength=len(groups))

    table = [["Group", "Rows", "Discoveries", "Prior", "Warnings"]]
    listed = np.argsort(-found, kind="stable")[:MOST_GROUPS_LISTED].tolist()
    for index in listed:
        each = groups[index]
        prior = prior_in_brief(each.prior) if each.prior else "none"
        warnings = ". ".join(heading(warning.code) for warning in each.warnings)
        table.append([shortened(each.group, 120), f"{each.fit.n:,}", f"{found[index]:,}", prior, warnings])

    drawn = {}
    for index in _to_draw(groups, shown):
        places = np.flatnonzero(rows.owner == index)
        alone = _alone(groups[index], request, rows, columns, places)
        drawn[groups[index].group] = account(findings_of(alone, names, places))
    return GroupedAccount(
        headline=f"{headline(int(found.sum()), len(rows))} in {counted(len(groups), 'group')}",
        discoveries=_discoveries(groups, request.level),
        count=len(groups),
        warnings=result.warnings,
        table=table,
        listed=[groups[index].group for index in listed],
        drawn=drawn,
    )


def _discoveries(groups: Sequence[GroupFit], level: float) -> list[str]:
    priors = [each.prior for each in groups if each.prior]
    first, *others = {reference_of(each) for each in priors}
    reference = "its own group's reference" if others else number(first, 6)
    reference = "its own mode" if any(each.get("reference") == "mode" for each in priors) else reference
    is_known = any("uncertainty" not in each for each in priors)
    return ["Each group has its own prior, and is judged on its own.", promise(reference, level, is_known)]


def _to_draw(groups: Sequence[GroupFit], shown: str | None) -> list[int]:
    fitted = {each.group: index for index, each in enumerate(groups) if each.prior and each.fit.n_used}
    if shown is not None and shown not in fitted:
        raise InputError(f"no group with usable rows is named {quoted(shown)}")
    if len(groups) <= MOST_GROUPS_DRAWN:
        return list(fitted.values())
    first = sorted(fitted, key=lambda label: (label != shown, -groups[fitted[label]].fit.n_used))
    return [fitted[label] for label in first[:LARGEST_GROUPS_DRAWN]]


def _alone(
    group: GroupFit,
    request: GroupedRequest | CountsRequest,
    rows: Table,
    columns: dict[str, Column],
    places: Indices,
) -> UngroupedEstimate | CountsFit:
    """The result that this group's rows would have had without the others."""
    assert group.prior
    posterior = {name: column[places] for name, column in columns.items()}
    covariates = {name: column[places] for name, column in rows.covariates.items()}
    if isinstance(rows, CountTable):
        counts = {"events": rows.z[places], rows.kind.field: rows.s[places], "covariates": covariates}
        own_counts = restated(request, CountsRequest, group=None, **counts)
        return CountsFit(
            prior=group.prior, fit=group.fit, posterior=posterior, warnings=group.warnings, request=own_counts
        )
    given = {"z": rows.z, "s": rows.s, "df": rows.df, "best_of": rows.best_of}
    own = {name: column[places] for name, column in given.items() if column is not None}
    if getattr(request, "sample_size", None) is not None:
        own["sample_size"] = own.pop("df") + 1
    alone = restated(request, EstimateRequest, covariates=covariates, **own)
    return UngroupedEstimate(group.prior, group.fit, posterior, group.warnings, request=alone)
