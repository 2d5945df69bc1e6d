"""Among many rows, the nodes of a lattice stand in for those that share a cell with others."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.lattice import Lattice, fits_lattice
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Indices

_MOST_SINGLE_ROWS, _CROWD = 3000, 4
# A cell must be narrow beside the noise, or it would blur the order of precise rows.
_STEP, _KNEE = 1 / 8, 1e9
# Some rows' places, those rows as points (z, s), and the way back from such points to rows.
_Plane: TypeAlias = tuple[Indices, Rows, Callable[[Rows], Rows]]


class Crowd(NamedTuple):
    places: Indices
    lattice: Lattice
    nodes: Rows


def crowds(rows: Rows, mode: float) -> Iterator[Crowd]:
    for places, points, to_rows in _planes(rows, mode) if len(rows) > _MOST_SINGLE_ROWS else ():
        shape = {"unit": float(points.s.min()), "step": _STEP, "knee": _KNEE}
        cell = Lattice(points, **shape).cell
        if (is_crowded := (np.bincount(cell)[cell] >= _CROWD) & (points.size < _KNEE)).any():
            lattice = Lattice(points[is_crowded], **shape)
            yield Crowd(places[is_crowded], lattice, to_rows(lattice.nodes))


def _planes(rows: Rows, mode: float) -> Iterator[_Plane]:
    if isinstance(rows, CountRows):
        yield from _planes_of_counts(rows)
    elif fits_lattice(rows):
        yield np.arange(len(rows)), rows.shifted(mode), lambda nodes: nodes.shifted(-mode)


def _planes_of_counts(rows: CountRows) -> Iterator[_Plane]:
    """z is the stabilised rate.

    A rate at an end of its range would have nodes beyond that end, so those rows lie on lines of their own.
    """
    has_events = rows.events > 0

    def at_end(places: Indices, rate: float) -> _Plane:
        points = NormalRows(np.zeros(len(places)), rows.s[places])
        return places, points, lambda nodes: rows.of(rate / np.square(nodes.s), 1 / np.square(nodes.s))

    for is_at_end, rate in ((~has_events, 0.0), (has_events & ~rows.has_failures, 1.0)):
        if is_at_end.any():
            yield at_end(np.flatnonzero(is_at_end), rate)
    if len(inside := np.flatnonzero(has_events & rows.has_failures)):
        z = rows.stabilised(rows.z[inside])
        centre = np.median(z)

        def to_rows(nodes: Rows) -> Rows:
            exposure = 1 / np.square(nodes.s)
            return rows.of(exposure * rows.from_stabilised(nodes.z + centre), exposure)

        yield inside, NormalRows(z - centre, rows.s[inside]), to_rows
