"""The report: one HTML file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

from ebshrink.core.errors import InputError
from ebshrink.report.account import account
from ebshrink.report.findings import Findings
from ebshrink.report.groups import grouped_account
from ebshrink.report.rendering import render
from ebshrink.results import Estimate, GroupedEstimate


def report_html(
    result: Estimate | GroupedEstimate,
    *,
    names: Sequence[object] | None = None,
    title: str = "Shrinkage report",
    used: Mapping[str, str] | None = None,
    rows: Mapping[str, Any] | None = None,
) -> str:
    """What was fitted, the discoveries, the warnings and the plots.

    Args:
        result: With any outputs. Columns that the report needs and the result lacks are worked out.
        names: A label for each row. Without them, rows are numbered from 1.
        title: The heading.
        used: Where `z` and `s` came from, in words.
        rows: The keywords that gave the result. A grouped result needs their `z`, `s`, `group` and
            any `df`, which it does not hold. Their `level` labels the result's own intervals.
    """
    count = result.fit.n if isinstance(result, Estimate) else sum(each.fit.n for each in result.groups)
    if names is not None and len(names) != count:
        raise InputError(f"has {len(names):,} labels but the result has {count:,} rows", "names")
    # By position, which indexing a pandas column is not.
    names = None if names is None else list(names)
    if isinstance(result, Estimate):
        findings = Findings(result, names, rows.get("level") if rows else None)
        return render("single.html", title=title, used=used, account=account(findings))
    if rows is None:
        raise InputError("a grouped result's report needs its z, s and group", "rows")
    return render("grouped.html", title=title, used=used, grouped=grouped_account(result, rows, names))
