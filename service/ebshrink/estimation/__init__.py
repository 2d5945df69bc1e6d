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
        """Answer in words the questions that the request's options ask. Without any, say what changed.

        Returns
        -------
        list of Finding
            Each has a `question`, an `answer`, and `notes` on how to read it.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.estimate([0.3, -0.5, 0.1, 9, -8], 1).findings()
        [What changed? 2 of 5 rows clearly differ from 0: 1 above and 1 below.]
        """
        from ebshrink.findings.questions import findings_of

        return findings_of(self)

    def plot(self: Any) -> "Figure":
        """Draw the shrinkage, the fit, the prior and the rows of the answer, for a result without groups.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it to a file.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.estimate([0.3, -0.5, 0.1, 9, -8], 1).plot()
        <...Figure size ...>
        """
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
        """Draw heat maps of the sharing between conditions, and of the commonest patterns.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it to a file.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.estimate_joint([[0.3, -0.5], [0.1, 0.8], [9, 8], [-6, -7]], 1).plot()
        <...Figure size ...>
        """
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
        """Draw what an experiment is worth against its size, under both rules.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it to a file.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.plan({"family": "normal", "sigma": 0.1}, sd=4, sample_size=[1e3, 1e4, 1e5]).plot()
        <...Figure size ...>
        """
        from ebshrink.report.plan import value_figure

        return value_figure(self)
