"""A shortcut for priors with many components, where rows crowd together.

A posterior is smooth in (z/s, log s). On a tile of that plane with many rows, a Chebyshev series
through a few exact values is much cheaper than the rows themselves. It is used only where its last
terms show that it has converged; every other row is worked out exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.random import Generator

from ebshrink.core.arrays import Array, Indices, Values, lazy
from ebshrink.core.distributions.base import Component, Posterior
from ebshrink.core.distributions.mixture import signs_from
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model
from ebshrink.core.parallel import map_blocks

_WORTHWHILE_COST, _WORTHWHILE_ROWS = 12, 4000
# A tile's size in z/s and in log s, and the number of nodes along each.
_WIDTH, _HEIGHT = 0.5, 0.3
_ACROSS, _UP = 12, 10
_FURTHEST_TILE = 127
_TOLERANCE = 2e-8
_LOG_TINY = -746.0


@dataclass(frozen=True, eq=False)
class Tabulated(Component):
    """A component with its posterior already worked out: `answers[:, i]` belongs to row i."""

    inner: Component
    answers: Array

    def take(self, chosen: Indices | slice) -> "Tabulated":
        return Tabulated(self.inner, self.answers[:, chosen])

    def posterior(self, rows: Rows) -> Posterior:
        return _TabulatedPosterior(self, rows)

    def log_density(self, x: Array) -> Values:
        return self.inner.log_density(x)

    def cdf(self, x: Array) -> Values:
        return self.inner.cdf(x)

    def moments(self) -> tuple[Values, Values, Values, Values]:
        return self.inner.moments()

    def sample(self, rng: Generator, count: int) -> Values:
        return self.inner.sample(rng, count)


class _TabulatedPosterior(Posterior):
    def __init__(self, component: Tabulated, rows: Rows) -> None:
        super().__init__(component, rows)
        self.inner = component.inner
        log_evidence, log_ratio, mean, log_variance, *log_signs = component.answers
        signs: tuple[Values, ...] = tuple(np.exp(np.minimum(each, 0.0)) for each in log_signs)
        if self.inner.symmetric:
            mean, signs = np.abs(mean) * np.sign(rows.z), signs_from(np.minimum(signs[0], 0.5), rows)
        variance = np.exp(log_variance) * np.square(rows.s)
        vars(self).update(
            log_evidence=log_evidence, log_ratio=log_ratio, mean=mean * rows.s, variance=variance, signs=signs
        )

    @lazy
    def _exact(self) -> Posterior:
        return self.rows.posterior(self.inner)

    def tail(self, x: Values, side: Values) -> Values:
        return self._exact.tail(x, side)

    def density(self, x: Values) -> Values:
        return self._exact.density(x)

    def quantile(self, level: Array, side: Values) -> Values:
        return self._exact.quantile(level, side)


def tabulated(model: Model, rows: Rows) -> Model:
    """The model, or one that gives the same answers for these rows sooner."""
    if np.ndim(model.mode) or model.slab.cost < _WORTHWHILE_COST or len(rows) < _WORTHWHILE_ROWS:
        return model
    return replace(model, slab=_tabulated_slab(model.slab, rows.shifted(model.mode)))


def _tabulated_slab(slab: Component, given: Rows) -> Component:
    z, s = given.z, given.s
    least = s.min()
    across = (np.abs(z) if slab.symmetric else z) / (s * _WIDTH)
    up = np.log(s / least) / _HEIGHT
    column, level = np.floor(across).clip(-_FURTHEST_TILE - 1, _FURTHEST_TILE), np.minimum(np.floor(up), 255)
    tile = ((column + _FURTHEST_TILE + 1) * 256 + level).astype(np.uint16)
    counts = np.bincount(tile)
    up_nodes = chebpts1(_UP) if up.max() > 0 else np.array([-1.0])
    crowded = (counts > 1.5 * _ACROSS * len(up_nodes)).nonzero()[0]
    columns, levels = crowded // 256 - _FURTHEST_TILE - 1, crowded % 256
    is_inside = (np.abs(columns) < _FURTHEST_TILE) & (levels < 255)
    crowded, columns, levels = crowded[is_inside], columns[is_inside], levels[is_inside]
    if 2 * counts[crowded].sum() < len(z):
        return slab
    series, is_good = _series(slab, given, least, columns, levels, up_nodes)
    order, ends = np.argsort(tile, kind="stable"), counts.cumsum()
    answers = np.empty((len(z), series.shape[1] // len(up_nodes)))

    def interpolate(block: slice) -> None:
        for index in is_good[block].nonzero()[0] + block.start:
            members = order[ends[crowded[index]] - counts[crowded[index]] : ends[crowded[index]]]
            for rows in np.array_split(members, len(members) // 4096 + 1):
                along = series[index] @ chebvander(2 * (across[rows] - columns[index]) - 1, _ACROSS - 1).T
                basis = chebvander(2 * (up[rows] - levels[index]) - 1, len(up_nodes) - 1).T
                answers[rows] = np.einsum("qkn,kn->nq", along.reshape(-1, *basis.shape), basis)

    map_blocks(interpolate, len(crowded), len(z) / len(crowded))
    is_left = np.ones(len(counts), bool)
    is_left[crowded[is_good]] = False
    rest = is_left[tile].nonzero()[0]
    answers[rest] = _exactly(slab, given[rest]).T
    return Tabulated(slab, answers.T)


def _exactly(slab: Component, given: Rows) -> Array:
    """Each answer in a form that is smooth, has no units, and needs only absolute accuracy."""

    def work(block: slice) -> Array:
        rows = given[block]
        posterior = rows.posterior(slab)
        positives = [
            posterior.variance / np.square(rows.s),
            *([posterior.wrong_sign] if slab.symmetric else posterior.signs),
        ]
        logs = np.maximum(np.log(positives), _LOG_TINY)
        return np.array([posterior.log_evidence, posterior.log_ratio, posterior.mean / rows.s, *logs])

    return np.concatenate(map_blocks(work, len(given), slab.cost), axis=1)


def _series(
    slab: Component, given: Rows, least: float, columns: Values, levels: Values, up_nodes: Array
) -> tuple[Array, Values]:
    """Coefficients by tile, answer with degree in log s, and degree in z/s; and which tiles they suit."""
    across_nodes = chebpts1(_ACROSS)
    t = (columns[:, None, None] + (across_nodes + 1) / 2) * _WIDTH
    s = least * np.exp((levels[:, None, None] + (up_nodes[:, None] + 1) / 2) * _HEIGHT) + 0 * t
    values = _exactly(slab, given.at((t * s).ravel(), s.ravel())).reshape(-1, *s.shape).swapaxes(0, 1)
    to_up, to_across = (
        np.linalg.inv(chebvander(nodes, len(nodes) - 1)) for nodes in (up_nodes, across_nodes)
    )
    series = to_up @ values @ to_across.T
    error = np.abs(series[..., -1]).sum(axis=2) + (len(up_nodes) > 1) * np.abs(series[..., -1, :]).sum(axis=2)
    # The mean is judged against the posterior's own spread.
    error[:, 2] /= np.exp(values[:, 3].min(axis=(1, 2)) / 2)
    return series.reshape(len(series), -1, _ACROSS), error.max(axis=1) < _TOLERANCE
