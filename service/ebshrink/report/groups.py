"""A grouped result in words: every group in a table, and the largest in full."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.in_memory import shrink_groups
from ebshrink.core.notices import Notice
from ebshrink.core.request import Columns, EstimateRequest, GroupedRequest, declared, restated
from ebshrink.core.results import GroupedEstimate, UngroupedEstimate
from ebshrink.core.table import read_rows
from ebshrink.report.account import Account, account, headline, prior_in_brief
from ebshrink.report.findings import DISCOVERY_LEVEL, Findings
from ebshrink.report.text import shortened

MOST_GROUPS_LISTED = 200
MOST_GROUPS_DRAWN = 4


@dataclass(frozen=True)
class GroupedAccount:
    headline: str
    count: int
    warnings: list[Notice]
    table: list[list[str]]
    drawn: list[tuple[str, Account]]


def grouped_account(
    result: GroupedEstimate, request: GroupedRequest, names: Sequence[object] | None
) -> GroupedAccount:
    groups, columns = result.groups, result.posterior
    if "s_value" not in columns:
        again = replace(request, groups=groups, mode=None, outputs=["s_value"], parameter_intervals=False)
        columns = columns | shrink_groups(again).posterior
    rows = read_rows(request, request.group)
    owner = rows.owner
    assert owner is not None
    found = np.bincount(owner[columns["s_value"] <= DISCOVERY_LEVEL], minlength=len(groups))

    table = [["Group", "Rows", "Discoveries", "Prior", "Warnings"]]
    for index in np.argsort(-found, kind="stable")[:MOST_GROUPS_LISTED]:
        each = groups[index]
        prior = prior_in_brief(each.prior) if each.prior else "none"
        codes = ", ".join(warning.code for warning in each.warnings)
        table.append([shortened(each.group, 120), f"{each.fit.n:,}", f"{found[index]:,}", prior, codes])

    drawn = []
    for place in sorted(range(len(groups)), key=lambda place: -groups[place].fit.n_used)[:MOST_GROUPS_DRAWN]:
        each, places = groups[place], np.flatnonzero(owner == place)
        if each.prior and each.fit.n_used:
            given = {name: getattr(rows, name) for name in declared(Columns)}
            own = {name: column[places] for name, column in given.items() if column is not None}
            posterior = {name: column[places] for name, column in columns.items()}
            alone = UngroupedEstimate(
                each.prior,
                each.fit,
                posterior,
                each.warnings,
                request=restated(request, EstimateRequest, **own),
            )
            drawn.append((shortened(each.group, 120), account(Findings(alone, names, places))))
    return GroupedAccount(headline(int(found.sum()), len(owner)), len(groups), result.warnings, table, drawn)
