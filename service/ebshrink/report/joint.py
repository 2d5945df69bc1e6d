"""What a fit of many conditions found, in words and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ebshrink.core.arrays import Array, Mask
from ebshrink.core.joint.pipeline import shrink_jointly
from ebshrink.core.parallel import computation
from ebshrink.core.results import JointResult
from ebshrink.report.text import counted, measured, percent, shortened

MOST_PATTERNS, TOP_ROWS = 8, 10
_NAMES_LISTED = 3
# Covariances of the same shape, each divided by its trace, differ by less than this.
_SAME_SHAPE = 1e-6
# Effects count as equal if their leading direction has this share of the variance, and as independent if
# their correlations are below the second.
_ONE_DIRECTION, _UNCORRELATED = 0.99, 0.05


@dataclass(frozen=True, eq=False)
class Shape:
    """The components that differ only in size. `covariance` is the weighted mean of theirs."""

    weight: float
    covariance: Array

    @property
    def profile(self) -> Array:
        """Each condition's typical size against the largest, signed by the leading direction."""
        sd = np.sqrt(np.diag(self.covariance))
        leading = self.covariance[sd.argmax()] / sd.max()
        signed: Array = np.where(leading < -_UNCORRELATED * sd, -sd, sd) / sd.max()
        return signed

    def words(self, names: Sequence[str]) -> str:
        sd = np.sqrt(np.diag(self.covariance))
        present = np.flatnonzero(sd)
        if len(present) == 1:
            return f"Only in {names[present[0]]}"
        where = "all conditions" if len(present) == len(names) else _some([names[each] for each in present])
        correlation = (self.covariance / sd / sd[:, None])[present][:, present]
        between = correlation[np.triu_indices(len(present), 1)]
        if np.abs(between).max() < _UNCORRELATED:
            return f"Independent in {where}"
        kind = "In step" if np.square(between).mean() > _ONE_DIRECTION else "Correlated"
        return f"{kind} in {where}" + ", some with opposite signs" * bool((self.profile < 0).any())


def _some(names: list[str]) -> str:
    if len(names) > _NAMES_LISTED + 1:
        return f"{', '.join(names[:_NAMES_LISTED])} and {len(names) - _NAMES_LISTED} more"
    return f"{', '.join(names[:-1])} and {names[-1]}"


class JointFindings:
    """`names` label the rows. Outputs that the result lacks are worked out."""

    def __init__(self, result: JointResult, names: Sequence[object] | None = None) -> None:
        self.result, self.names = result, names
        self.conditions = [shortened(name, 40) for name in result.conditions]
        self.level = result.request.level
        self.scored = result
        if not {"mean", "sd", "s_value"} <= result.posterior.keys():
            request = replace(result.request, prior=result.prior, correlation=None, outputs=None)
            self.scored = computation(shrink_jointly)(request)
        self.is_found: Mask = self.scored.posterior["s_value"] <= 1 - self.level

    @cached_property
    def _all_shapes(self) -> tuple[float, list[Shape]]:
        null, groups = 0.0, []
        for component in self.result.prior.components:
            weight, covariance = component["weight"], np.array(component["covariance"])
            if not (size := np.trace(covariance)):
                null += weight
            elif weight:
                groups.append(Shape(weight, covariance))
                for index, other in enumerate(groups[:-1]):
                    if (
                        np.abs(other.covariance / np.trace(other.covariance) - covariance / size).max()
                        < _SAME_SHAPE
                    ):
                        total = other.weight + weight
                        groups[index] = Shape(
                            total, (other.weight * other.covariance + weight * covariance) / total
                        )
                        groups.pop()
                        break
        return null, sorted(groups, key=lambda each: -each.weight)

    @property
    def shapes(self) -> list[Shape]:
        """The heaviest that are expected to hold a row. Independent conditions have none."""
        shapes = [] if self.result.prior.get("independent") else self._all_shapes[1]
        return [each for each in shapes if each.weight * self.result.fit.n >= 1][:MOST_PATTERNS]

    @property
    def headline(self) -> str:
        cells, rows = np.count_nonzero(self.is_found), np.count_nonzero(self.is_found.any(axis=1))
        if not cells:
            return "No discoveries"
        return f"{counted(int(cells), 'discovery', 'discoveries')}, in {rows:,} of {counted(self.result.fit.n, 'row')}"

    @property
    def sentences(self) -> list[str]:
        return [
            f"A discovery is one row in one condition, with an s_value of at most {1 - self.level:.3g}.",
            f"In each condition, at most {percent(1 - self.level)} of them are expected to be null or to have "
            "the wrong sign.",
        ]

    @property
    def fit(self) -> list[str]:
        fit, prior = self.result.fit, self.result.prior
        action = "fitted to" if fit.fitted else "held fixed for"
        said = [
            f"The prior was {action} {counted(fit.n_used, 'row')} in {counted(len(self.conditions), 'condition')}."
        ]
        if prior.get("independent"):
            return [*said, "The conditions look unrelated, so each has a prior of its own."]
        said.append(f"Under it, {percent(self._all_shapes[0])} of rows have no effect in any condition.")
        between = np.array(prior.correlation)[np.triu_indices(len(self.conditions), 1)]
        if between.any():
            low, high = (f"{each:.2f}".replace("-", "−") for each in (between.min(), between.max()))
            said.append(
                f"The errors' correlations between conditions are {low}{f' to {high}' * (low != high)}."
            )
        elif len(between):
            said.append("The errors are taken as uncorrelated between conditions.")
        return said

    @property
    def patterns(self) -> list[list[str]]:
        rows = [
            [str(place), percent(each.weight), each.words(self.conditions)]
            for place, each in enumerate(self.shapes, 1)
        ]
        return [["Pattern", "Share of rows", "Effects"], *rows]

    def counts(self, heading: str, names: Sequence[str], columns: dict[str, Array]) -> list[list[str]]:
        found, is_positive = columns["s_value"] <= 1 - self.level, columns["mean"] > 0
        tallies = np.stack([found, found & is_positive, found & ~is_positive]).sum(axis=1).T
        rows = [
            [shortened(name, 60), *(f"{each:,}" for each in own)]
            for name, own in zip(names, tallies, strict=True)
        ]
        return [[heading, "Discoveries", "Above 0", "Below 0"], *rows]

    @property
    def top(self) -> list[list[str]]:
        """The rows with the largest shrunken z-score in any condition."""
        mean, sd = (self.scored.posterior[name] for name in ("mean", "sd"))
        scores = np.abs(mean) / np.where(sd > 0, sd, np.inf)
        table = [["Row", "Discoveries", "Surest in", "Shrunken estimate there"]]
        for row in np.argsort(-scores.max(axis=1), kind="stable")[:TOP_ROWS]:
            best = scores[row].argmax()
            if scores[row, best]:
                name = f"Row {row + 1:,}" if self.names is None else shortened(str(self.names[row]), 60)
                value = (
                    f"{measured(mean[row, best], sd[row, best])} ± {measured(sd[row, best], sd[row, best])}"
                )
                table.append([name, f"{self.is_found[row].sum()}", self.conditions[best], value])
        return table
