"""The cutoff z*, inside which the null is at least as likely as not."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import TINY, Array, Floats, Indices, take
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.outputs.crossings import first_crossings, tabulated_crossings
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.model import Model

_STEP = 1 / 64
# The cubic through four equally spaced values, in powers of the distance from the second.
_CUBIC = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0]))
_FOURTH_DIFFERENCE = np.array([1.0, -4.0, 6.0, -4.0, 1.0])
# Its error, in fourth differences; and the relative error allowed in a squared cutoff.
_CUBIC_ERROR, _CUBIC_TOLERANCE = 1 / 40, 2e-7
# Halley's last step cubes this error in the log odds.
_TOLERANCE = 1e-2
# Most cutoffs are within so many of those steps from this square.
_USUAL_STEPS, _USUAL_SQUARE = 3, 6.0
# Making and reading a table takes about as long as solving so many rows.
_TABLE_COST = 1000
_NO_EVIDENCE, _LARGEST_SQUARE = 1e-8, 1e250


def _is_linear(slab: Component) -> bool:
    """Whether the log Bayes factor is exactly linear in (z/s)², so that nothing needs solving."""
    return type(slab.inner if isinstance(slab, Affine) else slab) is Normal


def _log_odds_and_slope(
    slab: Component, rows: Rows, prior_log_odds: Floats, square: Array
) -> tuple[Array, Array]:
    """At these (z/s)². The slope has Halley's correction, so that a Newton step with it is Halley's.

    By Tweedie's formulas, the log Bayes factor's derivatives in z/s are mean/s and variance/s².
    """
    at = rows.at(np.sqrt(square) * rows.s, rows.s)
    posterior = at.posterior(slab)
    value, slope = posterior.log_ratio + prior_log_odds, posterior.mean / (2.0 * at.z)
    bend = (posterior.variance / (np.square(rows.s) * slope) - 2.0) / (8.0 * square)
    return value, slope * np.maximum(1.0 - value * bend / slope, 0.5)


def squared_cutoffs(model: Model, rows: Rows) -> Array:
    """(z*/s)² under normal noise. The log Bayes factor is close to linear in that square."""
    log_odds = np.log1p(-model.pi) - np.log(model.pi)
    if _is_linear(model.slab):
        return _solved(model.slab, rows, log_odds)
    squares: Array = np.full(len(rows), _USUAL_SQUARE)
    for count in range(_USUAL_STEPS):
        value, slope = _log_odds_and_slope(model.slab, rows, log_odds, squares)
        step = value / slope
        squares = np.fmin(np.fmax(squares - step, TINY), _LARGEST_SQUARE)
        if count and (is_done := np.maximum(np.abs(value), np.abs(step) / squares) < _TOLERANCE).all():
            return squares
    rest = (~is_done).nonzero()[0]
    squares[rest] = _solved(*take((model.slab, rows, log_odds), rest))
    return squares


def _solved(slab: Component, rows: Rows, log_odds: Floats) -> Array:
    """The same within a bracket, wherever the cutoff lies."""
    at_mode = rows.at(0 * rows.s, rows.s).posterior(slab)
    shortfall = -(at_mode.log_ratio + log_odds)
    # Newton's step from the mode, where the slope is half the variance.
    squares = np.clip(2 * shortfall * np.square(rows.s) / at_mode.variance, 0.0, _LARGEST_SQUARE)

    def equations(chosen: Indices) -> Equation:
        return partial(_log_odds_and_slope, *take((slab, rows, log_odds), chosen))

    if not _is_linear(slab):
        is_open = (shortfall > 0) & (shortfall < np.inf)
        start, tolerance = np.where(is_open, squares, np.nan), _TOLERANCE * np.minimum(shortfall, 1)
        squares = np.where(is_open, solve_increasing(equations, start, 0.0, np.inf, tolerance), squares)
    # At even odds, a slab too narrow for its Bayes factor to show has its cutoff at one standard error.
    squares = np.where((log_odds == 0) & (np.abs(shortfall) < _NO_EVIDENCE), 1.0, squares)
    return np.where(shortfall == np.inf, np.inf, squares)


class Cutoffs:
    """z* for any s in a range. It is interpolated in log s wherever that is good to 1e-7."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, s = Model(model.pi, model.slab), rows.s
        self._is_shared = self.model.is_shared
        self.constant: float | None = None
        self.cubics: list[Array] | None = None
        self.known: Array | None = None
        if not self._is_shared:
            return
        if model.pi in (0, 1):
            self.constant = math.inf if model.pi else 0.0
            return
        if not isinstance(rows, NormalRows):
            self.known = tabulated_crossings(self.model, rows)
            return
        least, most = float(s.min()), float(s.max())
        self.origin = math.log(least) / _STEP
        count = int(math.log(most / least) / _STEP) + 2
        if least == most:
            self.constant = math.sqrt(squared_cutoffs(model, rows[:1])[0])
        elif count + _TABLE_COST / model.slab.cost < len(s) and not _is_linear(model.slab):
            nodes = least * np.exp(_STEP * np.arange(-2, count + 3))
            squares = squared_cutoffs(model, rows.at(nodes, nodes))
            windows = np.array([squares[1 + shift : count + 1 + shift] for shift in range(4)])
            wobble = np.abs(np.convolve(squares, _FOURTH_DIFFERENCE, "valid"))
            is_smooth = np.maximum(wobble[:-1], wobble[1:]) * _CUBIC_ERROR <= _CUBIC_TOLERANCE * windows.min(
                axis=0
            )
            self.cubics = list(np.where(is_smooth, _CUBIC @ windows, np.nan))

    def _model_of(self, span: slice) -> Model:
        return self.model if self._is_shared else self.model.take(span)

    def __call__(self, span: slice, rows: Rows) -> Array:
        """For `rows`, which are this span of all the rows."""
        if self.constant is not None:
            return self.constant * rows.s
        if not isinstance(rows, NormalRows):
            return rows.s * (
                first_crossings(self._model_of(span), rows) if self.known is None else self.known[span]
            )
        if self.cubics is None:
            return np.sqrt(squared_cutoffs(self._model_of(span), rows)) * rows.s
        cutoffs = _interpolated(rows, self.origin, self.cubics)
        if np.isnan(cutoffs.max()):
            rough = np.flatnonzero(np.isnan(cutoffs))
            cutoffs[rough] = np.sqrt(squared_cutoffs(self.model, rows[rough])) * rows.s[rough]
        return cutoffs


def _interpolated(rows: Rows, origin: float, cubics: Sequence[Array]) -> Array:
    place = rows.log_s * (1 / _STEP)
    place -= origin
    cell = place.astype(np.intp)
    place -= cell
    squares = cubics[0].take(cell, mode="clip")
    for coefficients in cubics[1:]:
        squares *= place
        squares += coefficients.take(cell, mode="clip")
    return np.sqrt(squares) * rows.s
