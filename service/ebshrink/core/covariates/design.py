"""The blocks of coefficients that make up the terms. Each has a normal prior with a variance of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import ndtri

from ebshrink.core import tuning
from ebshrink.core.covariates.axes import Axis, Knots, spans
from ebshrink.core.covariates.link import MODE
from ebshrink.core.numerics.arrays import Array, Indices

# Normal scores that are this closely correlated with the values themselves add nothing.
_SAME_LINE = 0.99
# A root mean square over the knots or labels.
_LARGE = 0.5
# Prior sds so wide that they only keep the equations solvable.
_UNPENALISED = (100.0, 100.0, 100.0)


@dataclass(frozen=True, eq=False)
class TermBlock:
    """`basis` turns its coefficients into the `entries` of one parameter's table; labels need none.

    Its prior sd starts at `sd`, and is learnt up to `widest` unless that is None.
    """

    parameter: int
    name: str | None
    kind: str
    entries: slice
    basis: Array | None
    sd: float
    widest: float | None = None

    def __len__(self) -> int:
        return int(self.entries.stop - self.entries.start if self.basis is None else self.basis.shape[1])

    def is_large(self, coefficients: Array) -> bool:
        """Whether it moves π or the scale too far for a normal model to say what its loss would cost."""
        values = coefficients if self.basis is None else self.basis @ coefficients
        return self.parameter != MODE and bool(values @ values > _LARGE**2 * len(values))

    @property
    def key(self) -> tuple[int, str | None, str]:
        return self.parameter, self.name, self.kind


class Design:
    """The coefficients of all the blocks end to end, the `dense` ones first and then the labels'."""

    def __init__(self, blocks: Sequence[TermBlock], size: int) -> None:
        self.blocks = sorted(blocks, key=lambda each: each.basis is None)
        self.sizes = np.array([len(each) for each in self.blocks])
        self.starts: Indices = self.sizes.cumsum() - self.sizes
        self.spans = list(map(slice, self.starts.tolist(), self.sizes.cumsum().tolist()))
        self.dense = sum(len(each) for each in self.blocks if each.basis is not None)
        self.parameters = np.repeat([each.parameter for each in self.blocks], self.sizes)
        cells = []
        for block, span in zip(self.blocks, self.spans, strict=True):
            row, column = np.diag_indices(len(block)) if block.basis is None else block.basis.nonzero()
            values = np.ones(len(block)) if block.basis is None else block.basis[row, column]
            cells.append((values, block.parameter * size + block.entries.start + row, span.start + column))
        values, row, column = map(np.concatenate, zip(*cells, strict=True))
        # From the coefficients to the three tables, end to end.
        self.matrix = csr_array(coo_array((values, (row, column)), shape=(3 * size, self.sizes.sum())))
        self.transpose = csr_array(self.matrix.T)
        # Numbers come before labels in a table, so the dense coefficients move only its first entries.
        self.dense_entries = max((each.entries.stop for each in blocks if each.basis is not None), default=1)
        # For each parameter, its dense coefficients, and the matrix from those entries to them.
        self.dense_columns = [np.flatnonzero(self.parameters[: self.dense] == each) for each in range(3)]
        self.dense_bases = [
            self.transpose[columns][:, each * size : each * size + self.dense_entries]
            for each, columns in enumerate(self.dense_columns)
        ]

    def tables(self, coefficients: Array) -> Array:
        tables: Array = (self.matrix @ coefficients).reshape(3, -1)
        return tables

    def totals(self, values: Array) -> Array:
        """For each block, the sum over its coefficients."""
        return np.add.reduceat(values, self.starts)


def design_of(
    axes: Sequence[Axis],
    depends_on: Mapping[int, Sequence[str]],
    *,
    intercepts: Sequence[int],
    mass: Array,
    unit: float,
    smooth: bool,
    guarded: bool,
) -> Design:
    """`mass` is how many rows lie at each entry of the table, and `unit` the spread of z."""
    units = [unit if each == MODE else 1.0 for each in range(3)]
    held = tuning.GUARDED_INTERCEPT if guarded else _UNPENALISED
    blocks = [
        TermBlock(each, None, "intercept", slice(0, 1), np.full((1, 1), units[each]), held[each])
        for each in intercepts
    ]
    for axis, span in zip(axes, spans(axes), strict=True):
        bases = _bases(axis, mass[span], smooth) if isinstance(axis, Knots) else {"labels": None}
        for parameter in (each for each, names in depends_on.items() if axis.name in names):
            for kind, basis in bases.items():
                sd, widest = tuning.FIRST_SD[parameter], tuning.WIDEST_CURVE[parameter]
                if basis is None:
                    sd, widest = sd * units[parameter], tuning.WIDEST_LABELS[parameter] * units[parameter]
                    blocks.append(TermBlock(parameter, axis.name, kind, span, None, sd, widest))
                elif smooth:
                    blocks.append(
                        TermBlock(parameter, axis.name, kind, span, basis * units[parameter], sd, widest)
                    )
                else:
                    sd = (tuning.GUARDED_LINE if guarded else _UNPENALISED)[parameter]
                    blocks.append(TermBlock(parameter, axis.name, kind, span, basis * units[parameter], sd))
    return Design(blocks, len(mass))


def _bases(axis: Knots, mass: Array, smooth: bool) -> dict[str, Array | None]:
    """A line in the values; for skew, a line in their normal scores; and a curve in their ranks."""
    # Half a row everywhere, as the sample may have missed an end.
    share = (mass + 0.5) / (mass + 0.5).sum()
    rank = share.cumsum() - share / 2

    def standardised(values: Array) -> Array:
        centred = values / np.abs(values).max()
        centred -= share @ centred
        return np.asarray(centred / np.sqrt(share @ np.square(centred)))

    line, scores = standardised(axis.coordinates), standardised(ndtri(rank))
    bases: dict[str, Array | None] = {"line": line[:, None]}
    if smooth and len(axis) > 2:
        if share @ (line * scores) < _SAME_LINE:
            bases["scores"] = scores[:, None]
        order = np.arange(1, len(axis))
        # Half of the place is the knot's own number, so that values with few rows can differ too.
        place = (rank + (np.arange(len(axis)) + 0.5) / len(axis)) / 2
        curves = np.cos(np.pi * np.outer(place, order)) * order**tuning.COSINE_DECAY
        bases["curve"] = curves - share @ curves
    return bases
