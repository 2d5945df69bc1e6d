"""The report: one HTML file that needs no network and runs no script. A notebook shows the same."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.remedies import Remedy
from ebshrink.core.request.results import JointResult
from ebshrink.findings.finding import RowsFinding
from ebshrink.findings.groups import InGroups
from ebshrink.findings.questions import Result, findings_of
from ebshrink.findings.scored import Origin
from ebshrink.report.account import Account, account
from ebshrink.report.joint import JointView
from ebshrink.report.joint_plots import joint_pictures
from ebshrink.report.rendering import render

# Up to this many groups are all drawn. Of more, only those with findings are.
MOST_GROUPS_DRAWN = 20


def report_html(
    result: Result,
    *,
    names: Sequence[object] | None = None,
    title: str = "Shrinkage report",
    used: Mapping[str, str] | None = None,
    show_group: str | None = None,
    origin: Origin | None = None,
    wording: Callable[[Remedy], str] = Remedy.sentence,
) -> str:
    """The answer to what the request asked, the rows behind it, the warnings, and then the fit.

    Args:
        result: With any outputs. Columns that the report needs and the result lacks are worked out.
        names: A label for each row. Without them, rows are numbered from 1.
        title: The heading.
        used: Where `z` and `s` came from, in words.
        show_group: The label of a group to draw, among too many for all to be drawn.
        origin: What a table knows of the rows.
        wording: Words a warning's remedy as its reader would carry it out.
    """
    origin = origin or Origin()
    origin = origin if names is None else replace(origin, names=lambda: names)
    content = _content(result, origin, show_group, MOST_GROUPS_DRAWN)
    return render("report.html", title=title, used=used, wording=wording, **content)


def notebook_html(result: Result) -> str:
    """A fragment, whose styles reach nothing else on the page. It draws no groups."""
    content = _content(result, Origin(), None, 0)
    return render("notebook.html", columns=list(result.posterior), wording=Remedy.sentence, **content)


def _content(result: Result, origin: Origin, shown: str | None, most_groups: int) -> dict[str, Any]:
    findings = findings_of(result, origin)
    content = {
        "findings": findings,
        "warnings": result.warnings,
        "account": None,
        "groups": {},
        "joint": None,
    }
    if isinstance(result, JointResult):
        view = JointView(result, origin.noun)
        return content | {"joint": view, "pictures": joint_pictures(view)}
    if own := [each for each in findings if isinstance(each, RowsFinding)]:
        return content | {"account": account(own)}
    questions = [each for each in findings if isinstance(each, InGroups)]
    groups = _drawn_groups(questions, shown, most_groups) if most_groups else {}
    # Where every group tells its own warnings, their counts would only repeat them.
    is_whole = len(groups) == len(questions[0].scored.groups)
    told = {each.code for group in groups.values() for each in group.warnings} if is_whole else set()
    return content | {"groups": groups, "warnings": [it for it in result.warnings if it.code not in told]}


def _drawn_groups(questions: list[InGroups], shown: str | None, most: int) -> dict[str, Account]:
    """The group with the label `shown` is drawn, whatever it has."""
    first, scored = questions[0], questions[0].scored
    groups = scored.groups
    fitted = {groups[at].group: at for at in first.order if groups[at].prior and groups[at].fit.n_used}
    if shown is not None and shown not in fitted:
        raise InputError(f"no group with usable rows is named {quoted(shown)}")
    labels = list(fitted)[: len(groups) if len(groups) <= most else min(max(first.count, 1), most)]
    labels += [shown] if shown is not None and shown not in labels else []
    parts = {label: scored.part(fitted[label]) for label in labels}
    return {label: account([each.kind(part) for each in questions]) for label, part in parts.items()}
