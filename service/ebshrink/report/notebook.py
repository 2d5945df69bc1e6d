"""How a result shows itself in a notebook."""

from ebshrink.report.account import account
from ebshrink.report.findings import Findings
from ebshrink.report.rendering import render
from ebshrink.results import Estimate


def summary_html(result: Estimate) -> str:
    """The report's findings as a fragment, whose styles reach nothing else on the page."""
    return render("notebook.html", account=account(Findings(result)), columns=list(result.posterior))
