"""The patterns that a fit of many conditions learnt, and how the conditions share their effects."""

import csv
import io
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.results import JointResult
from ebshrink.findings.words import FORMULA, counted, percent, plural, shortened, some

MOST_PATTERNS = 8
# Covariances are shown as one pattern if the cosine between them is above this.
_SAME_SHAPE = 0.995
# Effects count as equal if their leading direction has this share of the variance, and as independent if
# their correlations are below the second.
_ONE_DIRECTION, _UNCORRELATED = 0.99, 0.05


@dataclass(frozen=True, eq=False)
class Shape:
    """The components that differ only in size. `covariance` is the weighted mean of theirs."""

    weight: float
    covariance: Array

    def is_like(self, other: "Shape") -> bool:
        mine, theirs = (each.covariance / np.abs(each.covariance).max() for each in (self, other))
        cosine = np.vdot(mine, theirs) / (np.linalg.norm(mine) * np.linalg.norm(theirs))
        return bool(cosine > _SAME_SHAPE) and np.array_equal(np.diag(mine) > 0, np.diag(theirs) > 0)

    def __add__(self, other: "Shape") -> "Shape":
        weights = [self.weight, other.weight]
        return Shape(sum(weights), np.average([self.covariance, other.covariance], axis=0, weights=weights))

    @property
    def profile(self) -> Array:
        """Each condition's typical size against the largest, signed by the leading direction."""
        sd = np.sqrt(np.diag(self.covariance))
        leading = self.covariance[sd.argmax()] / sd.max()
        signed: Array = np.where(leading < -_UNCORRELATED * sd, -sd, sd) / sd.max()
        return signed

    def words(self, names: Sequence[str]) -> str:
        sd = np.sqrt(np.diag(self.covariance))
        present = np.flatnonzero(sd).tolist()
        if len(present) == 1:
            return f"Only in {names[present[0]]}"
        where = "all conditions" if len(present) == len(names) else some([names[each] for each in present])
        correlation = self.covariance[present][:, present] / np.outer(sd[present], sd[present])
        between = correlation[np.triu_indices(len(present), 1)]
        if np.abs(between).max() < _UNCORRELATED:
            return f"Independent in {where}"
        kind = "In step" if np.square(between).mean() > _ONE_DIRECTION else "Correlated"
        return f"{kind} in {where}" + ", some with opposite signs" * bool((self.profile < 0).any())


class JointView:
    """`unit` is the reader's word for a row of the result, which in a long table is spread over several."""

    def __init__(self, result: JointResult, unit: str = "row") -> None:
        self.result, self.unit = result, unit
        self.conditions = [shortened(name, 40) for name in result.conditions]

    @cached_property
    def order(self) -> Indices:
        """Conditions that share most stand side by side."""
        sharing = np.nan_to_num(self.result.sharing)
        if len(sharing) < 3:
            return np.arange(len(sharing))
        tree = linkage(1 - sharing[np.triu_indices(len(sharing), 1)], "average")
        return np.asarray(leaves_list(tree), np.intp)

    @cached_property
    def sharing(self) -> list[tuple[str, list[tuple[str, int]]]]:
        """For each condition, each cell's text and shade."""
        shares = (100 * self.result.sharing[self.order][:, self.order]).round().tolist()
        return [
            (
                self.conditions[at],
                [("–", 0) if np.isnan(each) else (f"{each:.0f}", int(each)) for each in row],
            )
            for at, row in zip(self.order, shares, strict=True)
        ]

    @property
    def sharing_csv(self) -> str:
        """As a link's address."""
        names = ["'" * bool(re.match(FORMULA, each)) + each for each in self.result.conditions]
        rows = (["" if np.isnan(it) else f"{it:.4f}" for it in row] for row in self.result.sharing)
        text = io.StringIO()
        csv.writer(text).writerows(
            [["condition", *names], *([it, *row] for it, row in zip(names, rows, strict=True))]
        )
        return f"data:text/csv;base64,{b64encode(text.getvalue().encode(errors='replace')).decode()}"

    @cached_property
    def _components(self) -> list[Shape]:
        listed = self.result.prior.components
        return [Shape(each["weight"], np.array(each["covariance"])) for each in listed if each["weight"]]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The heaviest that are expected to hold a row. Independent conditions have none."""
        if self.result.prior.get("independent"):
            return []
        shapes: list[Shape] = []
        for component in (each for each in self._components if each.covariance.any()):
            place = next((place for place, each in enumerate(shapes) if each.is_like(component)), None)
            shapes.append(component if place is None else shapes.pop(place) + component)
        shapes.sort(key=lambda each: -each.weight)
        return [each for each in shapes if each.weight * self.result.fit.n >= 1][:MOST_PATTERNS]

    @property
    def fit(self) -> list[str]:
        fit, prior, size = self.result.fit, self.result.prior, len(self.conditions)
        action = "fitted to" if fit.fitted else "held fixed for"
        said = [
            f"The prior, which says how true effects are spread and shared, was {action} "
            f"{counted(fit.n_used, self.unit)} in {counted(size, 'condition')}."
        ]
        if control := prior.get("control"):
            said.append(f"Effects are differences from {shortened(control, 40)}, whose error they share.")
        if dependent := prior.get("dependent"):
            names = some([shortened(each, 40) for each in dependent])
            said.append(f"As sums of the others, these add no evidence: {names}.")
        if has_centres := "mode" in prior:
            said.append("Each condition is shrunk towards its own centre.")
        if prior.get("independent"):
            return [*said, "The conditions look unrelated, so each has a prior of its own."]
        null = sum(each.weight for each in self._components if not each.covariance.any())
        where = "lie at the centre of every" if has_centres else "have no effect in any"
        said.append(f"Under it, {percent(null)} of {plural(self.unit)} {where} condition.")
        between = np.array(prior.correlation)[np.triu_indices(size, 1)]
        if between.any():
            ends = dict.fromkeys(f"{each:.2f}".replace("-", "−") for each in (between.min(), between.max()))
            said.append(f"The errors' correlations between conditions are {' to '.join(ends)}.")
        elif size > 1 and not control:
            said.append("The errors are taken as uncorrelated between conditions.")
        return said

    @property
    def patterns(self) -> list[list[str]]:
        rows = [
            [str(place), percent(each.weight), each.words(self.conditions)]
            for place, each in enumerate(self.shapes, 1)
        ]
        return [["Pattern", f"Share of {plural(self.unit)}", "Effects"], *rows]
