"""The report: one HTML file that needs no network and runs no script."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ebshrink.core.request.errors import InputError
from ebshrink.core.request.results import ArmsFit, CountsFit, GroupedEstimate, JointResult, UngroupedEstimate
from ebshrink.report.account import account
from ebshrink.report.arms import as_lifts
from ebshrink.report.counts import findings_of
from ebshrink.report.groups import grouped_account
from ebshrink.report.joint import JointFindings
from ebshrink.report.joint_plots import joint_pictures
from ebshrink.report.rendering import render


def report_html(
    result: UngroupedEstimate | GroupedEstimate | CountsFit | ArmsFit | JointResult,
    *,
    names: Sequence[object] | None = None,
    title: str = "Shrinkage report",
    used: Mapping[str, str] | None = None,
    rows: Mapping[str, Any] | None = None,
    show_group: str | None = None,
    wording: Callable[[str], str] = str,
) -> str:
    """What was fitted, the discoveries, the warnings and the plots.

    Args:
        result: With any outputs. Columns that the report needs and the result lacks are worked out.
        names: A label for each row. Without them, rows are numbered from 1.
        title: The heading.
        used: Where `z` and `s` came from, in words.
        rows: Keywords of `estimate_grouped`, in place of those that a grouped result remembers.
        show_group: The label of a group to draw, among too many for all to be drawn.
        wording: Rewrites each warning's message, to name options as its reader sets them.
    """
    result = as_lifts(result) if isinstance(result, ArmsFit) else result
    groups = getattr(result, "groups", None)
    count = sum(each.fit.n for each in groups or [result])
    if names is not None and len(names) != count:
        raise InputError(f"has {len(names):,} labels but the result has {count:,} rows", "names")
    # By position, which indexing a pandas column is not.
    names = None if names is None else list(names)
    if isinstance(result, JointResult):
        joint = JointFindings(result, names, unit="id" if used and "id" in used else "row")
        return render(
            "joint.html",
            title=title,
            used=used,
            wording=wording,
            findings=joint,
            pictures=joint_pictures(joint),
        )
    if isinstance(result, UngroupedEstimate) or (isinstance(result, CountsFit) and not groups):
        findings = findings_of(result, names)
        return render("single.html", title=title, used=used, wording=wording, account=account(findings))
    grouped = grouped_account(result, replace(result.request, **rows or {}), names, show_group)
    return render("grouped.html", title=title, used=used, wording=wording, grouped=grouped)
