"""Mixtures of normals as small tables: the form in which both priors are fitted, saved and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.data.dataset import SAMPLE_ROWS
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout, summarised
from ebshrink.core.fit.weights import best_weights, selection_table
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats, scaled
from ebshrink.core.numerics.normal_quantiles import equal_tails
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal

# A fit's own noise is far larger than this rounding, which keeps a saved prior short.
_DIGITS = 3
# In log-likelihood. Neighbouring normals fit almost alike but give other limits, so this must be small.
_TOLERANCE = 1e-3
# A normal that has less than this share of every point's posterior is left out of a table.
_NEGLIGIBLE = 0.01
# More pseudo-observations than this, unlike rows, are summarised again, in cells of this size.
_MOST_POINTS, _COARSE_STEP = 600, 0.5
# How far out the normals lie that are kept for effects unlike any that the fit saw.
_FAR_UNITS = 30.0
_FAR_REACHES = (30.0, 1e8)


@dataclass(frozen=True, eq=False)
class Sample:
    """Pseudo-observations for `count` rows whose typical standard error is `unit`."""

    points: Points
    count: int
    unit: float

    @classmethod
    def of(cls, points: Points) -> Self:
        count = float(points.weight.sum())
        unit = float(np.exp(points.log_typical_s))
        if len(points) > _MOST_POINTS and round(count) > SAMPLE_ROWS:
            points = summarised(points, Layout(0.0, _COARSE_STEP))
        return cls(points, max(round(count), 1), unit)

    def shifted(self, centre: float) -> Self:
        return replace(self, points=self.points.shifted(centre))

    def best_weights(
        self,
        mean: Array,
        sd: Array,
        pseudo_counts: Array,
        penalty: Floats = 0.0,
        negligible: float = _NEGLIGIBLE,
        rival: Array | None = None,
    ) -> Array:
        """For these normals, which are given in units. An sd of 0 is a point mass.

        They maximise the log-likelihood plus Σₖ pseudo_countsₖ log xₖ − Σₖ penaltyₖ xₖ. To first order, the
        last term divides a normal's likelihood by 1 + penalty / rows. Under selection they do not sum to 1:
        each is that normal's rows in the complete table, for each row that was kept.

        `rival` has the points' log evidences under one more prior, whose weight comes last.
        """
        points = self.points
        stack = Affine(Normal(self.unit * sd[:, None]), shift=self.unit * mean[:, None])
        log_evidence, selected = (
            stack.log_evidences(len(sd), points.rows),
            selection_table(points, stack, len(sd)),
        )
        if rival is not None:
            log_evidence = np.vstack([log_evidence, rival])
        likelihood = scaled(log_evidence, log_evidence.max(axis=0))
        factor = np.ones(len(likelihood)) + penalty / (points.weight.sum() + pseudo_counts.sum())
        solved = best_weights(
            likelihood / factor[:, None],
            points.weight,
            pseudo_counts,
            tolerance=_TOLERANCE,
            selected=selected,
        )
        x = solved.weights / factor
        x[x * (likelihood / (x @ likelihood)).max(axis=1) < negligible] = 0.0
        return np.asarray(
            x / (x.sum() if selected is None else np.average(x @ selected, weights=points.weight))
        )

    def table(self, weight: Array, mean: Array, sd: Array) -> Array:
        """A row (weight, mean, sd) for each fitted normal that matters, and for a few far ones."""
        reach = np.hypot(self.points.z, self.points.s).max() / self.unit
        widths = [_FAR_UNITS, *(reach * each for each in _FAR_REACHES)]
        far = [[tuning.FAR_ROWS / len(widths) / self.count, 0.0, width] for width in widths]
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


def normal_mixture(table: Array) -> Mixture:
    """From weights, means and sds, each of shape (normals, 1), or (normals, rows) for a prior per row."""
    weight, mean, sd = table
    return Mixture([Affine(Normal(sd), shift=mean)], [weight])


def equal_tailed(rows: Rows, prior: Mixture, level: float, tolerance: float) -> Array:
    """Each row's lower and upper limit under a `normal_mixture`."""
    posterior, tail = prior.posterior(rows), (1 - level) / 2
    if not isinstance(rows, NormalRows):
        return np.array([posterior.quantile(np.full(len(rows), tail), side) for side in (-1, 1)])
    (members,), (weight,) = posterior.parts, posterior.shares
    return equal_tails(weight, np.asarray(members.mean), np.sqrt(members.variance), tail, tolerance)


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
