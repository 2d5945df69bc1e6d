"""The first pass: each covariate's knots or labels, and a sample of the rows to search on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.covariates.axes import Axis, Knots, LabelSet
from ebshrink.core.covariates.leakage import is_leaking
from ebshrink.core.data.dataset import Dataset, sample_places
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.overstated import is_overstated_along
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.covariate_columns import OWN_ERROR, Labels, field_of
from ebshrink.core.request.errors import InputError

PILOT_ROWS = 20_000
MOST_LABELS, _MOST_SLICES = 10_000, 20
# Values that differ by less than this share of their size are one value, but for rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class CovariateCensus:
    """An axis for each covariate that tells rows apart. Some rows are unknown along the `incomplete` ones."""

    axes: Sequence[Axis]
    pilot: Batch
    incomplete: set[str]

    def leaking(self) -> list[str]:
        """The covariates that repeat the estimates."""
        columns = ((axis.name, self.pilot.covariates.get(axis.name)) for axis in self.axes)
        return [
            name
            for name, each in columns
            if isinstance(each, np.ndarray) and is_leaking(each, self.pilot.rows)
        ]

    def is_overstated(self, mode: float) -> bool:
        """Whether the rows of some labels, or some stretch of a number, vary less than their noise."""
        rows = self.pilot.rows.shifted(mode)
        return any(is_overstated_along(_column(self.pilot, axis.name), rows) for axis in self.axes)

    def slices(self) -> list[Rows]:
        """The rows of each quarter of a number, and of each of the commonest labels."""
        found: list[Rows] = []
        for column in (_column(self.pilot, axis.name) for axis in self.axes):
            if isinstance(column, Labels):
                codes = column.codes + 1
            else:
                codes = (np.nanquantile(column, [0.25, 0.5, 0.75]).searchsorted(column) + 1) * (
                    column == column
                )
            counts = np.bincount(codes)[1:]
            common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_SLICES)]
            found += [self.pilot.rows[np.flatnonzero(codes == each + 1)] for each in common]
        return found

    def without(self, names: Collection[str]) -> "CovariateCensus":
        return replace(self, axes=[each for each in self.axes if each.name not in names])


@dataclass(frozen=True, eq=False)
class _Tally:
    """By covariate: the least and greatest number, the rows with each label, and the rows with a number."""

    pilot: Batch
    ends: dict[str, Array]
    counts: dict[str, Counter[str]]
    known: Counter[str]


def take_census(data: Dataset, names: Sequence[str]) -> CovariateCensus:
    tally = data.scan(partial(_tally, names, sample_places(data.count, PILOT_ROWS)), _merged)
    for name in tally.ends.keys() & tally.counts.keys():
        raise InputError("has numbers in some parts of the input and labels in others", field_of(name))
    axes: list[Axis] = [_knots(name, tally.pilot, tally.ends[name]) for name in names if name in tally.ends]
    for name, counts in sorted(tally.counts.items()):
        axes.append(axis := _label_set(name, counts))
        tally.known[name] = sum(map(counts.__getitem__, axis.labels))
    axes = [each for each in axes if len(each) > 1]
    return CovariateCensus(
        axes, tally.pilot, {each.name for each in axes if tally.known[each.name] < data.count}
    )


def _column(batch: Batch, name: str) -> Array | Labels:
    return batch.covariates.get(name, batch.rows.s) if name == OWN_ERROR else batch.covariates[name]


def _tally(names: Sequence[str], chosen: Indices, batch: Batch) -> _Tally:
    tally = _Tally(batch.among(chosen), {}, {}, Counter())
    for name in names:
        column = _column(batch, name)
        if isinstance(column, Labels):
            if counts := column.counts():
                tally.counts[name] = Counter(counts)
        elif len(finite := column[np.isfinite(column)]):
            tally.ends[name] = np.array([finite.min(), finite.max()])
            tally.known[name] = int(np.count_nonzero(column == column))
    return tally


def _merged(parts: list[_Tally]) -> _Tally:
    tally = _Tally(Batch.joined([each.pilot for each in parts]), {}, {}, Counter())
    for part in parts:
        tally.known.update(part.known)
        for name, ends in part.ends.items():
            tally.ends[name] = np.sort(np.append(tally.ends.get(name, ends), ends))[[0, -1]]
        for name, counts in part.counts.items():
            tally.counts.setdefault(name, Counter()).update(counts)
    return tally


def _knots(name: str, pilot: Batch, ends: Array) -> Knots:
    values = np.append(np.asarray(_column(pilot, name)), ends)
    # Ties would otherwise take the knots that the other values need.
    distinct = np.unique(values[np.isfinite(values)])
    count = int(np.clip(len(values) // tuning.ROWS_PER_KNOT, *tuning.KNOTS))
    levels = np.append(np.linspace(0, 1, count), [tuning.TAIL_KNOT, 1 - tuning.TAIL_KNOT])
    knots = np.unique(distinct[np.rint(levels * (len(distinct) - 1)).astype(np.intp)])
    is_apart = np.diff(knots, prepend=-np.inf) > _ROUNDING * np.abs(knots)
    return Knots(name, knots[is_apart], name not in pilot.covariates)


def _label_set(name: str, counts: Counter[str]) -> LabelSet:
    """A label with one row says nothing of any other row, so where they abound they are left out."""
    shared = [label for label, count in counts.items() if count > 1]
    if len(shared) > MOST_LABELS:
        reason = f"has {len(shared):,} labels that several rows share, and the limit is {MOST_LABELS:,}"
        raise InputError(reason, field_of(name))
    has_few_alone = len(counts) <= MOST_LABELS and 2 * (len(counts) - len(shared)) < counts.total()
    return LabelSet(name, sorted(counts if has_few_alone else shared))
