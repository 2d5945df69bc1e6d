"""Mixtures of normals as small tables: the form in which both priors are fitted, saved and scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.weights import chances, log_evidences
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal

# A fit's own noise is far larger than this rounding, which keeps a saved prior short.
_DIGITS = 3
# More stand-ins than this are summarised again, in cells of this size.
_MOST_POINTS, _COARSE_STEP = 3000, 0.5
# What is kept back for effects unlike any that the fit saw, in rows, and how far out it lies.
FAR_ROWS = 0.15
_FAR_UNITS = 30.0
_FAR_REACHES = (30.0, 1e8)


@dataclass(frozen=True, eq=False)
class Sample:
    """Stand-ins for `count` rows whose typical standard error is `unit`."""

    points: Points
    count: int
    unit: float

    @classmethod
    def of(cls, points: Points) -> Self:
        count = float(points.weight.sum())
        unit = float(np.exp(points.weight @ points.rows.log_s / count))
        if len(points) > _MOST_POINTS:
            points = points.summarised(Layout(0.0, _COARSE_STEP))
        return cls(points, max(round(count), 1), unit)

    def shifted(self, centre: float) -> Self:
        return replace(self, points=self.points.shifted(centre))

    def log_evidence(self, mean: Array, sd: Array) -> Array:
        """A row for each of these normals, which are given in units, and a column for each point."""
        stack = Affine(Normal(self.unit * sd[:, None]), shift=self.unit * mean[:, None])
        return log_evidences(stack, len(sd), self.points.rows)

    def chance(self, mean: Array, sd: Array) -> Array | None:
        """For hits, each of these normals' chance of being selected at each point."""
        if not self.points.selection:
            return None
        normals = Affine(Normal(self.unit * sd[:, None]), shift=self.unit * mean[:, None])
        return chances(normals, len(sd), self.points)

    def table(self, weight: Array, mean: Array, sd: Array) -> Array:
        """A row (weight, mean, sd) for each fitted normal that matters, and for a few far ones."""
        reach = np.hypot(self.points.z, self.points.s).max() / self.unit
        widths = [_FAR_UNITS, *(reach * each for each in _FAR_REACHES)]
        far = [[FAR_ROWS / len(widths) / self.count, 0.0, width] for width in widths]
        fitted = np.array([weight, mean, sd]).T
        table = np.concatenate([fitted[weight > 0], far])
        if self.points.selection:
            table[:, 0] /= table[:, 0].sum()
        return rounded(table)


def rounded(values: Array) -> Array:
    """To a few significant digits, as numbers that JSON writes no longer than that."""
    return np.array([float(f"{value:.{_DIGITS}g}") for value in values.ravel().tolist()]).reshape(
        values.shape
    )


def finest_lattice(claimed: Callable[[float], Array], step: float, most: int) -> tuple[Array, float]:
    """The nodes that the rows claim on a lattice, and its step, which grows until they are few enough."""
    while len(nodes := claimed(step)) > most:
        step *= max(1.15, len(nodes) / most * 0.8)
    return nodes, step


def normal_mixture(table: Array) -> Mixture:
    """From weights, means and sds, each of shape (normals, 1), or (normals, rows) for a prior per row."""
    weight, mean, sd = table
    return Mixture([Affine(Normal(sd), shift=mean)], [weight])


def stacked(tables: Sequence[Array], padding: Sequence[float]) -> Array:
    """Tables of any lengths as one array, of shape (columns, longest, tables)."""
    stack = np.tile(np.reshape(padding, (-1, 1, 1)), (1, max(map(len, tables)), len(tables)))
    for index, table in enumerate(tables):
        stack[:, : len(table), index] = table.T
    return stack


def in_units(tables: Sequence[Array], units: Sequence[float]) -> Array:
    """Tables of normals, stacked, in the caller's units and with weights that sum to 1."""
    stack = stacked(tables, padding=(0.0, 0.0, 1.0))
    stack[0] /= stack[0].sum(axis=0)
    stack[1:] *= units
    return stack
