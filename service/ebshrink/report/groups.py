"""A grouped result in words: every group in a table, and the largest in full."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ebshrink.core.notices import MEANINGS, Notice
from ebshrink.estimation import estimate
from ebshrink.grouped import estimate_grouped
from ebshrink.report.account import Account, account, headline, prior_in_brief
from ebshrink.report.findings import DISCOVERY_LEVEL, Findings
from ebshrink.report.text import counted, shortened
from ebshrink.results import GroupedEstimate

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
    result: GroupedEstimate, rows: Mapping[str, Any], names: Sequence[object] | None
) -> GroupedAccount:
    groups, columns = result.groups, dict(result.posterior)
    given: dict[str, Any] = {name: rows.get(name) for name in ("z", "s", "df")}
    if "s_value" not in columns:
        columns |= estimate_grouped(
            **given, group=rows["group"], groups=groups, outputs=["s_value"]
        ).posterior
    index_of = {each.group: index for index, each in enumerate(groups)}
    owner = np.array([index_of[str(label)] for label in rows["group"]])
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
            own: dict[str, Any] = {
                name: np.asarray(value)[places] if np.ndim(value) else value for name, value in given.items()
            }
            posterior = {name: column[places] for name, column in columns.items()}
            alone = estimate(**own, prior=each.prior, outputs=[])
            alone = replace(alone, fit=each.fit, posterior=posterior, warnings=each.warnings)
            drawn.append(
                (shortened(each.group, 120), account(Findings(alone, names, rows.get("level"), places)))
            )
    return GroupedAccount(
        headline(int(found.sum()), len(owner)), len(groups), _warnings(result), table, drawn
    )


def _warnings(result: GroupedEstimate) -> list[Notice]:
    """The result's own, then each kind that its groups have, once."""
    kinds: dict[str, list[Notice]] = defaultdict(list)
    for group in result.groups:
        for warning in group.warnings:
            kinds[warning.code].append(warning)
    own = {warning.code for warning in result.warnings}
    return result.warnings + [
        Notice(code, f"In {counted(len(each), 'group')}. {MEANINGS.get(code, each[0].message)}")
        for code, each in kinds.items()
        if code not in own
    ]
