"""A coarse summary of a fit's rows, from which its uncertainty can be solved later. It gives no row away.

Most callers never ask for an interval, so their answer carries this and skips the solving. Intervals that
are asked for at once come from it too, so a prior that is sent back gives the same ones.

With t = (z − centre) / s, the coordinates are u = knee · asinh(t / knee) and v = log(s / unit). The rows of a
large table first become pseudo-observations for unit cells. A point that then stands for very few rows is
moved to the middle of a cell that is 1/2 wide, which adds 2% to its variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ebshrink.core.calibration.cautious import leading_p_values
from ebshrink.core.calibration.fitting import Evidence, solved
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout, summarised
from ebshrink.core.data.tables import Tables
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array

VERSION = 2
COLUMNS = ("u", "v", "weight")
MOST_POINTS = 2000
_LAYOUT = Layout(0.0, 1.0)
_MOST_SINGLE_ROWS, _FEW_ROWS, _CELL = 200, 3.0, 0.5
# Each table's s lies in the middle of a cell, and not on an edge, if all are equal.
_MIDDLE = np.exp(_LAYOUT.step / 2)


@dataclass(frozen=True, eq=False)
class CoarseSummary:
    """Each table has a line for each of `COLUMNS`. `leading` has the p-values of `leading_p_values`."""

    rows: int
    unit: float
    centre: float
    reference: float
    mode_is_fitted: bool
    points: Array
    # The same rows measured from the reference, unless that is the centre.
    referenced: Array | None
    leading: Array

    def to_dict(self) -> dict[str, object]:
        saved: dict[str, object] = {
            "version": VERSION,
            **vars(self),
            "leading": {"p_value": self.leading.tolist()},
        }
        for name in ("points", "referenced"):
            if (table := saved.pop(name)) is not None:
                saved[name] = dict(zip(COLUMNS, np.asarray(table).tolist(), strict=True))
        return saved

    def solved(self) -> Uncertainty:
        def sample(table: Array) -> Sample:
            u, v, weight = table
            s = self.unit * np.exp(v)
            return Sample(Points(NormalRows(_LAYOUT.distance(u) * s, s), weight), self.rows, self.unit)

        own = sample(self.points)
        referenced = own if self.referenced is None else sample(self.referenced)
        evidence = Evidence(own.points, self.centre, self.reference, self.mode_is_fitted)
        return solved(evidence, own, referenced, self.leading, self.rows)


def can_be_coarse(evidence: Evidence) -> bool:
    """Other noise and selection would have to be saved too, and their fits take longer than the solving."""
    return type(evidence.points.rows) is NormalRows and not (evidence.points.selection or evidence.narrowed)


def coarse_summaries(evidence: Sequence[Evidence]) -> list[CoarseSummary]:
    own = Tables([each.points for each in evidence])
    counts = own.sum(own.weight)
    units = np.exp(own.sum(own.weight * np.log(own.s)) / counts).tolist()
    apart = [index for index, each in enumerate(evidence) if each.reference != each.mode]
    views = [each.points for each in evidence] + [evidence[index].from_reference for index in apart]
    tables = _coarse(views, units + [units[index] for index in apart])
    referenced = dict(zip(apart, tables[len(evidence) :], strict=True))
    leading = leading_p_values(Tables([each.from_reference for each in evidence]) if apart else own)
    return [
        CoarseSummary(
            round(count),
            units[index],
            float(each.mode),
            float(each.reference),
            each.mode_is_fitted,
            tables[index],
            referenced.get(index),
            leading[index],
        )
        for index, (each, count) in enumerate(zip(evidence, counts.tolist(), strict=True))
    ]


def _coarse(tables: Sequence[Points], units: Sequence[float]) -> list[Array]:
    whole = Tables(list(map(_fewer, tables, units)))
    u = np.arcsinh(whole.score / _LAYOUT.knee) * _LAYOUT.knee
    v, is_few = np.log(whole.s / whole.for_points(np.array(units))), whole.weight < _FEW_ROWS
    u = np.where(is_few, np.sign(u) * (np.abs(u) // _CELL + 0.5) * _CELL, u.round(3))
    v = np.where(is_few, np.rint(v / _CELL) * _CELL, v.round(3)) + 0.0
    # In order, so that nothing is left of the rows' own. Those at one place become one point.
    order = np.lexsort((v, u, whole.owner))
    places = np.array([u, v, whole.owner])[:, order]
    first = np.append(True, (places[:, 1:] != places[:, :-1]).any(axis=0)).nonzero()[0]
    merged = places[:, first]
    ends = merged[2].searchsorted(np.arange(len(tables) + 1)).tolist()
    merged[2] = np.maximum(np.add.reduceat(whole.weight[order], first).round(2), 0.01)
    return [merged[:, start:end] for start, end in pairwise(ends)]


def _fewer(points: Points, unit: float) -> Points:
    if len(points) <= _MOST_SINGLE_ROWS:
        return points
    layout, factor = _LAYOUT, _MIDDLE / unit
    scaled = Points(NormalRows(factor * points.z, factor * points.s), points.weight)
    while len(fewer := summarised(scaled, layout)) > MOST_POINTS:
        layout = Layout(0.0, 2 * layout.step)
    return Points(NormalRows(fewer.z / factor, fewer.s / factor), fewer.weight)
