"""A small table as a histogram, from which its uncertainty can be solved later.

Solving takes longer than a small fit, and most callers never ask for an interval. So their answer carries
this instead. Intervals that are asked for at once come from it too, so a prior that is sent back gives the
same ones. It places each of several rows only within its cell.

With t = (z − centre) / s, cells are equally wide in u = knee · asinh(t / knee) and in v = log(s / unit).
Moving a row to the middle of its cell adds 0.5% to the variance of t, which 1,500 rows know only to 4%.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np

from ebshrink.core.calibration.cautious import leading_p_values
from ebshrink.core.calibration.fitting import Evidence, fit_uncertainty, solved
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.dataset import SAMPLE_ROWS
from ebshrink.core.data.points import Points
from ebshrink.core.data.tables import Tables
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array

VERSION = 2
# u and v are counted in cells.
COLUMNS = ("u", "v", "count")
# Saved priors rest on these.
_KNEE, _CELL = 4.0, 0.25
# From so many rows to SAMPLE_ROWS, past which a fit does not see them, they move less and less. No answer
# then jumps with the number of rows, but the summary must be solved before it is shown.
MOST_ROWS = 1400


@dataclass(frozen=True, eq=False)
class CoarseSummary:
    """Each table has a line for each of `COLUMNS`. `leading` has the p-values of `leading_p_values`."""

    unit: float
    centre: float
    reference: float
    mode_is_fitted: bool
    points: Array
    # The same rows measured from the reference, unless that is the centre.
    referenced: Array | None
    leading: Array

    @property
    def rows(self) -> int:
        return round(float(self.points[2].sum()))

    def to_dict(self) -> dict[str, object]:
        assert self.rows <= MOST_ROWS
        saved: dict[str, object] = {"version": VERSION, **vars(self)}
        for name in ("points", "referenced"):
            if (table := saved.pop(name)) is not None:
                saved[name] = dict(zip(COLUMNS, np.asarray(table, int).tolist(), strict=True))
        return saved | {"leading": {"p_value": self.leading.tolist()}}

    def solved(self) -> Uncertainty:
        own = referenced = Sample(cell_points(self.points, self.unit), self.rows, self.unit)
        if self.referenced is not None:
            referenced = replace(own, points=cell_points(self.referenced, self.unit))
        evidence = Evidence(own.points, self.centre, self.reference, self.mode_is_fitted)
        return solved(evidence, own, referenced, self.leading, self.rows)


def cell_points(table: Array, unit: float) -> Points:
    u, v, count = table
    t, s = _KNEE * np.sinh(u * (_CELL / _KNEE)), unit * np.exp(v * _CELL)
    return Points(NormalRows(t * s, s), count)


def fit_or_defer(evidence: Sequence[Evidence], *, is_needed: bool) -> list[Uncertainty | CoarseSummary]:
    """Each fit's uncertainty, or its coarse summary if it has one and no column needs more."""
    is_coarse = list(map(_can_be_coarse, evidence))
    summaries = iter(_summaries(list(compress(evidence, is_coarse))) if any(is_coarse) else ())

    def found(each: Evidence, has_summary: bool) -> Uncertainty | CoarseSummary:
        if not has_summary:
            return fit_uncertainty([each])[0]
        summary = next(summaries)
        return summary.solved() if is_needed or len(each.points) > MOST_ROWS else summary

    return list(map(found, evidence, is_coarse))


def _can_be_coarse(evidence: Evidence) -> bool:
    """Other noise and selection would have to be saved too, and their fits take longer than the solving."""
    points = evidence.points
    is_plain = type(points.rows) is NormalRows and not (points.selection or evidence.narrowed)
    return bool(is_plain and points.weight.sum() < SAMPLE_ROWS + 0.5)


def _summaries(evidence: Sequence[Evidence]) -> list[CoarseSummary]:
    own = Tables([each.points for each in evidence])
    units = np.exp(own.sum(np.log(own.s)) / own.sizes)
    tables, others = _histograms(own, units), own
    referenced: Sequence[Array | None] = [None] * len(own)
    if any(each.reference != each.mode for each in evidence):
        others = Tables([each.from_reference for each in evidence])
        pairs = zip(evidence, _histograms(others, units), strict=True)
        referenced = [table if each.reference != each.mode else None for each, table in pairs]
    parts = zip(evidence, units.tolist(), tables, referenced, leading_p_values(others), strict=True)
    return [
        CoarseSummary(
            unit, float(each.mode), float(each.reference), each.mode_is_fitted, table, other, leading
        )
        for each, unit, table, other, leading in parts
    ]


def _histograms(tables: Tables, units: Array) -> list[Array]:
    exact = np.array([_KNEE * np.arcsinh(tables.score / _KNEE), np.log(tables.s / tables.for_points(units))])
    places = np.rint(exact / _CELL) + 0.0
    if tables.sizes.max() > MOST_ROWS:
        kept = tables.for_points(np.interp(tables.sizes, (MOST_ROWS, SAMPLE_ROWS), (0.0, 1.0)))
        places += kept * (exact / _CELL - places)
    # In order, so that nothing is left of the rows' own.
    cells = np.array([*places, tables.owner])
    cells = cells[:, np.lexsort(cells)]
    first = np.append(True, (cells[:, 1:] != cells[:, :-1]).any(axis=0)).nonzero()[0]
    merged = cells[:, first]
    ends = merged[2].searchsorted(np.arange(len(tables) + 1)).tolist()
    merged[2] = np.append(first[1:], cells.shape[1]) - first
    return [merged[:, start:end] for start, end in pairwise(ends)]
