"""The ways in which rows come to be left out of a table. Any of them may act together."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.request.declaration import LARGEST, Kind, option
from ebshrink.core.request.options import ESTIMATE, MOST_EDGE, MOST_TESTS

SIGNS = {"positive": 1.0, "negative": -1.0}
# The w at which the rise of the best of m is cut into pieces.
_RISE = (1e-6, 0.02, 0.5, 0.98)


@dataclass(frozen=True, kw_only=True)
class Edge(SelectionRule):
    """Hits (Yekutieli 2012, JRSS B 74), and with a share, publication bias (Andrews and Kasy 2019, AER 109).

    A share that is to be estimated drops out of the likelihood once each row is taken given its side of the
    edge. Rows just below it may be there by rounding, so they have a step of their own.
    """

    selected_above: float = option(
        Kind.NUMBER, "The |z/s| that the fit's rows were selected above.", within=(0, MOST_EDGE)
    )
    selected_share: float | str = option(
        Kind.NUMBER, "The chance that a row below that edge was kept.", within=(0, 1), default=0.0
    )

    @property
    def is_scale_free(self) -> bool:
        return True

    @property
    def steps(self) -> tuple[float, ...]:
        edge = self.selected_above
        return (max(edge - tuning.EDGE_BLUR, edge / 2), edge) if self.selected_share == ESTIMATE else ()

    def probability(self, rows: Rows) -> Array:
        return np.where(rows.size >= self.selected_above, 1.0, 1.0 if self.steps else self.selected_share)

    def edges(self, rows: Rows) -> list[Floats]:
        return [*self.steps] or [self.selected_above]


@dataclass(frozen=True, kw_only=True)
class Size(SelectionRule):
    """A least estimate, such as a least fold change."""

    selected_size: float = option(
        Kind.NUMBER, "The |z| that the fit's rows were selected above.", within=(0, LARGEST)
    )

    def probability(self, rows: Rows) -> Array:
        return np.where(np.abs(rows.z) >= self.selected_size, 1.0, 0.0)

    def edges(self, rows: Rows) -> list[Floats]:
        return [self.selected_size / rows.s]


@dataclass(frozen=True, kw_only=True)
class Sign(SelectionRule):
    """Under a symmetric prior, to keep one sign is the same as to turn every row to that sign."""

    selected_sign: str = option(Kind.WORD, "The one sign that the fit's rows could have.", words=(*SIGNS,))

    @property
    def is_scale_free(self) -> bool:
        return True

    @property
    def two_sided(self) -> None:
        return None

    def probability(self, rows: Rows) -> Array:
        return np.where(SIGNS[self.selected_sign] * rows.z >= 0, 1.0, 0.0)

    def edges(self, rows: Rows) -> list[Floats]:
        return []


@dataclass(frozen=True, kw_only=True)
class BestOf(SelectionRule):
    """A row with the p-value p beats m − 1 null tests with the chance (1 − p)^(m − 1)."""

    best_of: float = option(
        Kind.NUMBER, "The independent tests of which each row was the best.", within=(1, MOST_TESTS)
    )

    @property
    def is_scale_free(self) -> bool:
        return True

    def probability(self, rows: Rows) -> Array:
        return np.asarray((1 - rows.p_value) ** (self.best_of - 1))

    def edges(self, rows: Rows) -> list[Floats]:
        return [rows.size_with(-np.expm1(np.log(w) / self.best_of)) for w in _RISE]
