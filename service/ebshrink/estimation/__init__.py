"""The public functions that take rows, in a module for each job. Here are their results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ebshrink.core.request.results import (
    ArmsFit,
    CountsFit,
    GroupedFit,
    JointResult,
    Planned,
    UngroupedEstimate,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ebshrink.findings.finding import Finding


class _Told:
    """The ways in which a result shows itself."""

    def findings(self: Any) -> "list[Finding]":
        """The answers to what the request asked, each with a `question` and an `answer` in words."""
        from ebshrink.findings.questions import findings_of

        return findings_of(self)

    def plot(self: Any) -> "Figure":
        """The shrinkage, the fit, the prior and the rows of the answer, for a result without groups."""
        from ebshrink.report.plots import overview

        return overview(self)

    def _repr_html_(self: Any) -> str:
        from ebshrink.report.page import notebook_html

        return notebook_html(self)


@dataclass(frozen=True, eq=False)
class Estimate(_Told, UngroupedEstimate):
    """A prior, and the posterior columns under it."""


@dataclass(frozen=True, eq=False)
class GroupedEstimate(_Told, GroupedFit):
    """One prior per group, in order of first appearance, and the posterior columns in input order."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CountsEstimate(_Told, CountsFit):
    """A prior of rates, and the posterior columns. With groups, `groups` stands for `prior` and `fit`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimate(_Told, JointResult):
    """A prior, and each output as rows × conditions. `contrasts` has them as rows × `contrast_names`.

    `sharing[a][b]` is the share of the effects found in a or b that agree in sign and within a factor of 2.
    """

    def plot(self) -> "Figure":
        """Heat maps of the sharing between conditions, and of the commonest patterns."""
        from ebshrink.report.joint import JointView
        from ebshrink.report.joint_plots import joint_overview

        return joint_overview(JointView(self))


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmsEstimate(_Told, ArmsFit):
    """A prior of lifts, and each arm's columns. With groups, `groups` stands for the fields of one fit."""


@dataclass(frozen=True, eq=False)
class Plan(Planned):
    """`best` ships where the posterior mean passes the threshold, and `significance` where a test does."""

    def plot(self) -> "Figure":
        """What an experiment is worth against its size, under both rules."""
        from ebshrink.report.plan import value_figure

        return value_figure(self)
