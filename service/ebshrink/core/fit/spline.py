"""Weights on a grid whose logarithms follow a spline (Efron 2016, Biometrika 103). θ is its coefficients."""

import numpy as np
from scipy.special import softmax

from ebshrink.core.fit.grid_weights import GridWeights
from ebshrink.core.fit.search import Peaks, local_maxima
from ebshrink.core.fit.weights import Weights
from ebshrink.core.numerics.arrays import TINY, Array
from ebshrink.core.priors.grids import Spline

# The start is the log of each place's rows, with this many added.
_START_COUNT = 0.1
_TOLERANCE = 1e-5


def best_spline(table: GridWeights, spline: Spline) -> Weights:
    """Places far from the bulk keep their own rows' share, so that an outlier cannot bend the spline."""
    likelihood, weight, basis = table.likelihood.dense(), table.points.weight, spline.basis
    votes = likelihood @ (weight / likelihood.sum(axis=0))
    far_share = np.where(spline.is_near, 0.0, votes / votes.sum())
    unit = 2 * np.sqrt(len(basis))

    def weights_at(places: Array) -> Array:
        x = np.tile(far_share, (len(places), 1))
        x[:, spline.is_near] = (1 - far_share.sum()) * softmax(unit * places @ basis.T, axis=1)
        return np.asarray(x + TINY)

    def log_likelihood(x: Array) -> Array:
        selected = 1.0 if table.selected is None else x @ table.selected
        return np.asarray(np.log(x @ likelihood / selected) @ weight)

    def objective(places: Array, *_: object) -> tuple[Array, Array]:
        x = weights_at(places)
        return log_likelihood(x) - spline.penalty * unit * np.linalg.norm(places, axis=1), x

    # The penalty has a corner at the even prior, which is the maximum unless the data slope more steeply.
    is_even = np.atleast_1d(np.linalg.norm(basis.T @ votes[spline.is_near]) <= spline.penalty)
    start = ~is_even * (np.log(votes[spline.is_near] + _START_COUNT) @ basis / unit)[None]
    top = local_maxima(
        objective, Peaks(np.zeros(1, np.intp), start, *objective(start), is_even), tolerance=_TOLERANCE
    )
    (x,) = top.weights
    return Weights(x, x, 0 * x, float(log_likelihood(x)), bool(top.is_final[0]))
