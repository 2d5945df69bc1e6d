"""How a result shows itself in a notebook."""

from ebshrink.core.results import UngroupedEstimate
from ebshrink.report.account import account
from ebshrink.report.findings import Findings
from ebshrink.report.rendering import render


def summary_html(result: UngroupedEstimate) -> str:
    """The report's findings as a fragment, whose styles reach nothing else on the page."""
    return render("notebook.html", account=account(Findings(result)), columns=list(result.posterior))
