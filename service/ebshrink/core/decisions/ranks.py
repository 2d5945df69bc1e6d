"""The rank columns of one group, where rank 1 is the largest effect."""

import numpy as np

from ebshrink.core.arrays import Array, lazy
from ebshrink.core.decisions.league import League
from ebshrink.core.decisions.sketches import Sketches, sketch_exact, sketch_posteriors
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model
from ebshrink.core.uncertainty.lattice import Lattice, fits_lattice

# With more rows than this, the nodes of a lattice stand in for those that share a cell with others.
_MOST_SINGLE_ROWS, _CROWD = 3000, 4
# A cell must be narrow beside the noise, or it would blur the order of precise rows.
_STEP, _KNEE = 1 / 8, 1e9


class Ranks:
    """Each column lists the usable rows, and then the exact ones.

    Intervals are taken under `interval_model`, which allows for the fit, and all else under `model`.
    """

    def __init__(self, model: Model | None, interval_model: Model | None, rows: Rows, exact: Array) -> None:
        self._model, self._interval_model, self._rows, self._exact = model, interval_model, rows, exact
        self._is_crowded = np.zeros(len(rows) + len(exact), bool)
        self._lattice: Lattice | None = None
        is_shared = all(each and each.is_shared for each in (model, interval_model))
        if model and is_shared and len(rows) > _MOST_SINGLE_ROWS and fits_lattice(rows):
            centred = rows.shifted(model.mode)
            shape = {"unit": float(rows.s.min()), "step": _STEP, "knee": _KNEE}
            cell = Lattice(centred, **shape).cell
            is_crowded = (np.bincount(cell)[cell] >= _CROWD) & (centred.size < _KNEE)
            self._is_crowded[: len(rows)] = is_crowded
            self._lattice = Lattice(centred[is_crowded], **shape) if is_crowded.any() else None

    def _league_under(self, model: Model | None) -> League:
        single = np.flatnonzero(~self._is_crowded[: len(self._rows)])
        parts = [sketch_posteriors(model, self._rows[single])] if model and len(single) else []
        parts += [sketch_exact(self._exact, model)] if len(self._exact) else []
        weights = [np.ones(len(single) + len(self._exact))]
        if self._lattice and model and self._model:
            parts.append(sketch_posteriors(model, self._lattice.nodes.shifted(-self._model.mode)))
            weights.append(self._lattice.weights())
        return League(Sketches.joined(parts), np.concatenate(weights))

    @lazy
    def _league(self) -> League:
        return self._league_under(self._model)

    @lazy
    def _interval_league(self) -> League:
        return (
            self._league if self._interval_model is self._model else self._league_under(self._interval_model)
        )

    def _for_rows(self, values: Array) -> Array:
        if self._lattice is None:
            return values
        column, nodes = np.empty(len(self._is_crowded)), len(self._lattice.nodes)
        column[~self._is_crowded] = values[:-nodes]
        column[self._is_crowded] = self._lattice.interpolate(values[None, -nodes:])[0]
        return column

    @lazy
    def expected(self) -> Array:
        return self._for_rows(self._league.expected_rank())

    def limit(self, level: float, side: int) -> Array:
        """An end of the interval at this level, in whole ranks. The interval holds the nearest whole rank."""
        outermost = np.maximum if side > 0 else np.minimum
        quantile = self._interval_league.rank_quantile((1 + side * level) / 2)
        return np.asarray(np.rint(outermost(self._for_rows(quantile), self.expected)))

    def probability_top(self, top: int) -> Array:
        return self._for_rows(self._league.probability_top(top)).clip(0, 1)
