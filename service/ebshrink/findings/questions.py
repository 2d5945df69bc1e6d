"""The questions that a request asks, by its options. Without any, it asks what changed."""

from typing import TypeAlias

from ebshrink.core.outputs.registry import RANK_OUTPUTS
from ebshrink.core.request.options import ArmsRequest
from ebshrink.core.request.results import JointResult
from ebshrink.findings.changes import Beats, Changed
from ebshrink.findings.finding import Finding, RowsFinding
from ebshrink.findings.groups import InGroups
from ebshrink.findings.races import Leads, Ship
from ebshrink.findings.scored import Origin, RowsResult, Scored
from ebshrink.findings.wholes import AddsUp, Varies

Result: TypeAlias = RowsResult | JointResult
# Every list of rows shows these.
_LISTED = ("mean", "lower", "upper")


def _asked_of(scored: Scored) -> list[type[RowsFinding]]:
    request, are_arms = scored.request, isinstance(scored.request, ArmsRequest)
    is_asked = {
        AddsUp: any(each.total for each in scored.groups),
        Leads: getattr(request, "top", None) is not None
        or not scored.result.posterior.keys().isdisjoint(RANK_OUTPUTS),
        Beats: request.threshold is not None and not are_arms,
        Varies: any(each.population for each in scored.groups),
        Ship: "ship" in scored.result.posterior,
    }
    return [kind for kind, holds in is_asked.items() if holds] or [Ship if are_arms else Changed]


def findings_of(result: Result, origin: Origin | None = None, *, at_hand: bool = False) -> list[Finding]:
    """With `at_hand`, only those whose answers need no column to be worked out."""
    if isinstance(result, JointResult):
        from ebshrink.findings.joint import ScoredJointly, joint_findings  # Its clustering is slow to load.

        return joint_findings(ScoredJointly(result, origin or Origin()), at_hand=at_hand)
    scored = Scored(result, origin or Origin())
    kinds = [each for each in _asked_of(scored) if not at_hand or result.posterior.keys() >= set(each.needs)]
    if not at_hand:
        scored.complete([*dict.fromkeys([*_LISTED, *(name for each in kinds for name in each.needs)])])
    return [InGroups(each, scored) if scored.is_grouped else each(scored.part(0)) for each in kinds]
