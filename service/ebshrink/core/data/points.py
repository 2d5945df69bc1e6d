"""Weighted rows with their selection: the data as a likelihood sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.likelihoods.selection import Selection
from ebshrink.core.numerics.arrays import Array, Floats, Indices, lazy

# The part of the rows, at either end, that may be set aside as strays.
FRINGE = 0.02
# A batch has at most so many points, and no table in it is padded to more than this times its size.
_BATCH_POINTS, _MOST_PADDING = 400_000, 1.5


class Priors(Protocol):
    def log_evidences(self, size: int, rows: Rows) -> Array: ...


class WholePrior(Priors, Protocol):
    def members(self) -> Iterator[tuple[Array, Priors]]: ...


@dataclass(frozen=True, eq=False)
class Points:
    """Rows or pseudo-observations, measured from some centre. A batch has a line of them for each table."""

    rows: Rows
    weight: Array
    # None for a complete table.
    selection: Selection | None = None

    @property
    def z(self) -> Array:
        return self.rows.z

    @property
    def s(self) -> Array:
        return self.rows.s

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Indices | slice | int | None) -> "Points":
        return Points(self.rows[index], self.weight[index], self.selection)

    @lazy
    def batch(self) -> "Points":
        """One table is a batch of one."""
        return self if self.weight.ndim > 1 else self[None]

    def shifted(self, centre: float) -> "Points":
        if not centre:
            return self
        return Points(
            self.rows.shifted(centre), self.weight, self.selection and self.selection.shifted(centre)
        )

    def selected_by(self, rule: SelectionRule, centre: float = 0.0) -> "Points":
        """As the rows that this rule kept. They are measured from `centre`."""
        return replace(self, selection=Selection.of(rule, self.rows.shifted(-centre)).shifted(centre))

    def log_selected(self, priors: Priors, size: int = 1) -> Array:
        """log C: each point's selection probability under each of a stack of priors."""
        if not self.selection:
            return np.zeros((1, 1))
        return self.selection.log_probability(partial(priors.log_evidences, size), self.rows)

    def log_selected_under(self, prior: WholePrior) -> Array:
        """log C under one prior. It is summed by member, as no one rule suits a spike and a wide slab."""
        if not self.selection:
            return np.zeros((1, 1))
        terms = [
            np.log(weights) + self.log_selected(stack, len(weights)) for weights, stack in prior.members()
        ]
        return np.asarray(np.logaddexp.reduce(np.vstack(terms), keepdims=True))

    def log_marginals(self, prior: WholePrior) -> Array:
        """Each point's term in the log-likelihood."""
        return np.asarray(
            self.rows.log_density(prior.log_evidences(1, self.rows) - self.log_selected_under(prior))[0]
        )

    @lazy
    def log_null_selected(self) -> Floats:
        """log C under a point mass at the centre."""
        return (
            self.selection.log_probability(lambda nodes: nodes.log_null, self.rows) if self.selection else 0.0
        )

    @lazy
    def null_log_likelihood(self) -> Array:
        """Of each table, under a point mass at the centre."""
        return np.asarray(
            np.vecdot(self.rows.log_density(self.rows.log_null - self.log_null_selected), self.weight)
        )

    @lazy
    def log_typical_s(self) -> Array:
        """Of each table: the mean of log s, which a summary keeps exactly."""
        return np.asarray(np.vecdot(self.weight, self.rows.log_s) / self.weight.sum(axis=-1))

    @property
    def support(self) -> Rows:
        """Where the effects may lie, which is what a grid is laid out by."""
        return self.selection.support(self.rows) if self.selection else self.rows

    @property
    def is_one_sided(self) -> bool:
        """Whether the rows were selected for their sign, which is then no evidence against the null."""
        return self.selection is not None and self.selection.rule.two_sided is not self.selection.rule

    def on_both_sides(self) -> "Points":
        """With such rows shared between both signs."""
        if not (self.selection and self.is_one_sided):
            return self
        mirrored = replace(self.rows, z=2 * self.selection.origin - self.z)
        points = Points(concatenate([self.rows, mirrored]), np.tile(self.weight / 2, 2))
        rule = self.selection.rule.two_sided
        return points.selected_by(rule, -self.selection.origin) if rule else points

    @lazy
    def typical_spread(self) -> float:
        """A length on which the bulk of the rows vary."""
        return float(np.ptp(self.quantiles([0.25, 0.75])) / 2 + self.quantiles(0.5, of=self.s))

    def resolution(self) -> float:
        """A standard error that few rows go below."""
        return float(self.quantiles(FRINGE, of=self.s))

    def quantiles(self, levels: Sequence[float] | Floats, of: Array | None = None) -> Array:
        """Of z, or of these values. NumPy's weighted quantile takes five times as long."""
        values = self.z if of is None else of
        order = values.argsort()
        passed = self.weight[order].cumsum()
        return np.asarray(values[order[passed.searchsorted(np.multiply(levels, passed[-1]))]])


def padded_batches(tables: Sequence[Points]) -> Iterator[tuple[list[int], Points]]:
    """Complete tables of similar size, by their places, as points of shape (tables, points)."""
    waiting = sorted(range(len(tables)), key=lambda index: len(tables[index]))
    while waiting:
        width = len(tables[waiting[-1]])
        longest = waiting[-max(_BATCH_POINTS // width, 1) :]
        batch = [index for index in longest if _MOST_PADDING * len(tables[index]) > width]
        del waiting[-len(batch) :]
        sizes = np.array([len(tables[index]) for index in batch])[:, None]
        # Padding repeats a table's last point, with no weight.
        cells = sizes.cumsum(axis=0) - sizes + np.minimum(np.arange(width), sizes - 1)
        rows = concatenate([tables[index].rows for index in batch])[cells]
        weight = np.concatenate([tables[index].weight for index in batch])[cells]
        yield batch, Points(rows, weight * (np.arange(width) < sizes))
