"""Efron's g-model: log weights on a grid follow a natural spline, with a penalty on its coefficients.

See Efron (2016), Biometrika 103.
"""

import numpy as np
from scipy.special import softmax

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.climb import climb
from ebshrink.core.fit.grid_search import NO_BAR, Bar, Grid, GridSearch
from ebshrink.core.fit.weights import Weights
from ebshrink.core.numerics.arrays import TINY, Array, Mask
from ebshrink.core.priors.families.family import MODE, Fitted, Parameter
from ebshrink.core.priors.families.grid import weighted
from ebshrink.core.priors.families.npmle import Npmle, located
from ebshrink.core.request.prior import Prior

_MOST_PLACES = 250
# A row earns places if its s is within this many typical ones, or it is this many of its own from the centre.
_TYPICAL_ERRORS, _CLEAR = 4, 3
# Places on each side of a row, and how fast their step grows until they are few enough.
_MARGIN, _STEP_GROWTH = 3, 1.3
# The bulk reaches this many times the span of these quantiles, plus this many steps or typical s.
_BULK_LEVELS, _BULK_SPANS, _BULK_STEPS = (0.01, 0.99), 5, 20
# The start is the log of each place's rows, with this many added.
_START_COUNT = 0.1
_CLIMB_TOLERANCE = 1e-5


class Deconvolver(Npmle):
    name = "deconvolver"
    description = "A smooth prior of any shape: Efron's g-model, on a grid."
    parameters = (
        MODE,
        Parameter(
            "spline_df", "The spline's degrees of freedom, rounded to a whole number.", "setting", 1, 30, 5.0
        ),
        Parameter("penalty", "Multiplies the length of the spline's coefficients.", "setting", 0, 1e6, 1.0),
    )

    def fit_grid(self, prior: Prior, data: Dataset, bar: Bar = NO_BAR) -> Fitted:
        layout = self.layout(data, prior.mode)
        points = data.points(layout)
        typical_s = data.typical_s(points)
        grid, is_near = _even_grid(layout, points, typical_s)
        search = GridSearch([grid], points, null_weight=None)
        basis = _spline_basis(int(is_near.sum()), round(prior.spline_df))
        solved = _best_spline(search, is_near, basis, prior.penalty)
        found = search.fit_of(solved)
        return Fitted(
            prior.replace(components=weighted(found)),
            found.log_likelihood,
            solved.converged,
            basis.shape[1],
        )


def _even_grid(layout: Layout, points: Points, typical_s: float) -> tuple[Grid, Mask]:
    """Even steps near the rows, and which of them lie in the bulk.

    Empty stretches are skipped, so an outlier adds only a few places.
    """
    rows = points.claiming()
    telling = (rows.s <= _TYPICAL_ERRORS * typical_s) | (rows.size > _CLEAR)
    step, around = typical_s / 2, np.arange(-_MARGIN, _MARGIN + 1)
    while len(cells := np.unique(np.round(rows.z[telling, None] / step) + around)) > _MOST_PLACES:
        step *= _STEP_GROWTH
    low, high = points.quantiles(_BULK_LEVELS)
    reach = _BULK_SPANS * (high - low) + _BULK_STEPS * max(typical_s, step)
    is_near = np.abs(cells * step - (low + high) / 2) < reach
    # The margins bridge small gaps, but past the bulk's ends they would only waste the spline's freedom.
    near = np.flatnonzero(is_near)
    margins = [*near[:_MARGIN], *near[-_MARGIN:]] if len(near) > 3 * _MARGIN else []
    cells, is_near = np.delete(cells, margins), np.delete(is_near, margins)
    # Where steps or cells are wider than the noise, normals take the place of point masses.
    is_coarse = step > 2 * points.s.min() or np.max(np.abs(points.z) / points.s) > layout.knee / 2
    return located(
        cells * step, layout.centre, least_width=step / 2 if is_coarse else 0.0, blur=1 / (2 * layout.knee)
    ), is_near


def _spline_basis(size: int, freedom: int) -> Array:
    """Orthonormal natural cubic splines over the grid, without the constant."""
    from scipy.interpolate import CubicSpline  # Slow to load, and no other family needs it.

    knots = np.linspace(0, 1, min(freedom, size - 1) + 1)
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(np.linspace(0, 1, size))
    return np.asarray(np.linalg.qr(splines[:, 1:] - splines[:, 1:].mean(axis=0)).Q)


def _best_spline(search: GridSearch, is_near: Mask, basis: Array, penalty: float) -> Weights:
    """Places far from the bulk keep their own rows' share, so that an outlier cannot bend the spline."""
    likelihood, weight = search.likelihood.dense(), search.points.weight
    votes = likelihood @ (weight / likelihood.sum(axis=0))
    far_share = np.where(is_near, 0.0, votes / votes.sum())
    unit = 2 * np.sqrt(len(basis))

    def weights_at(places: Array) -> Array:
        x = np.tile(far_share, (len(places), 1))
        x[:, is_near] = (1 - far_share.sum()) * softmax(unit * places @ basis.T, axis=1)
        return np.asarray(x + TINY)

    def log_likelihood(x: Array) -> Array:
        chance = 1.0 if search.chance is None else x @ search.chance
        return np.asarray(np.log(x @ likelihood / chance) @ weight)

    def objective(places: Array) -> Array:
        length: Array = unit * np.linalg.norm(places, axis=1)
        return log_likelihood(weights_at(places)) - penalty * length

    # The penalty has a corner at the even prior, which is the maximum unless the data slope more steeply.
    place, converged = np.zeros(basis.shape[1]), True
    if np.linalg.norm(basis.T @ votes[is_near]) > penalty:
        start = basis.T @ np.log(votes[is_near] + _START_COUNT) / unit
        top = climb(objective, start, tolerance=_CLIMB_TOLERANCE)
        place, converged = top.place, top.converged
    x = weights_at(place[None])[0]
    return Weights(x, x, 0 * x, float(log_likelihood(x)), converged)
