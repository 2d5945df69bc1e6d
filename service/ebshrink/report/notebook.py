"""How a result shows itself in a notebook."""

from ebshrink.core.request.results import CountsFit, JointResult, UngroupedEstimate
from ebshrink.report.account import account
from ebshrink.report.counts import findings_of
from ebshrink.report.joint import JointFindings
from ebshrink.report.joint_plots import joint_pictures
from ebshrink.report.rendering import render


def summary_html(result: UngroupedEstimate | CountsFit) -> str:
    """The report's findings as a fragment, whose styles reach nothing else on the page."""
    return render("notebook.html", account=account(findings_of(result)), columns=list(result.posterior))


def joint_summary_html(result: JointResult) -> str:
    findings = JointFindings(result)
    return render("joint_notebook.html", findings=findings, pictures=joint_pictures(findings))
