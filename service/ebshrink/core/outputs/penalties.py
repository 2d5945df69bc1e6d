"""The penalty φ for which an estimator solves argmin over u of (z − u)²/(2s²) + φ(u).

For the posterior mean it follows from Tweedie's formula (Gribonval 2011, IEEE Trans. Signal Process. 59).
"""

import numpy as np

from ebshrink.core.bayes.base import Component
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.model import Model, Shrinkage

# An estimate that needs a z beyond this counts as out of reach.
_FURTHEST = 1e70
_TOLERANCE = 1e-10


def penalties(model: Model, s: float, u: Array) -> tuple[Array, Array]:
    """For the posterior mean and for the sparse estimate. φ is infinite where an estimator cannot reach."""
    size, noise = np.abs(u - model.mode), np.array([s])
    if model.pi == 1:
        wall = np.where(size > 0, np.inf, 0.0)
        return wall, wall.copy()

    def of_mean_under(prior: Component) -> Array:
        return np.concatenate(
            map_blocks(lambda block: _of_mean(prior, noise, size[block]), len(size), prior.cost)
        )

    jump = max(0.0, -float(Shrinkage(model, NormalRows(np.zeros(1), noise)).log_odds[0]))
    return of_mean_under(model.whole()), of_mean_under(model.slab) + jump * (size > 0)


def _of_mean(prior: Component, s: Array, u: Array) -> Array:
    def equations(chosen: Indices) -> Equation:
        def equation(z: Array) -> tuple[Array, Array]:
            posterior = NormalRows(z, s).posterior(prior)
            return posterior.mean - u[chosen], posterior.variance / s**2

        return equation

    z = np.nan_to_num(
        solve_increasing(equations, np.where(u > 0, u + s, np.nan), 0.0, _FURTHEST, _TOLERANCE * u)
    )
    at_z, at_mode = NormalRows(z, s).posterior(prior), NormalRows(np.zeros(1), s).posterior(prior)
    # Two forms of one quantity. Each cancels where the other does not.
    heavily_shrunk = (z - u / 2) * u / s**2 - at_z.log_ratio
    lightly_shrunk = -at_z.log_evidence - 0.5 * np.square((z - u) / s)
    value = at_mode.log_evidence + np.where(z > 2 * u, heavily_shrunk, lightly_shrunk)
    return np.where(u > 0, np.where(z < _FURTHEST / 2, np.maximum(value, 0.0), np.inf), 0.0)
