"""A flexible prior of rates: weights on the best single beta or gamma, and on a grid of others."""

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.count_summary import CountPoints
from ebshrink.core.fit.problem import Solution
from ebshrink.core.fit.weights import best_weights
from ebshrink.core.numerics.arrays import scaled
from ebshrink.core.priors.families.rate_families import RateMixtureFamily
from ebshrink.core.priors.rate_grid import rate_grid
from ebshrink.core.request.prior import Prior


def best_rate_mixture(family: RateMixtureFamily, best: Prior, points: CountPoints, guarded: bool) -> Solution:
    single, grid = family.single, rate_grid(family.distribution, points, tuning.RATE_MEMBER_ROWS)
    members = single.within_bounds(family.distribution.at(grid.centre + grid.offset, grid.width).parameters)
    priors = [best, *map(single.prior, np.transpose(members.parameters).tolist())]
    of_best = single.model(best).log_evidences(1, points.rows)
    penalised = np.vstack([of_best, grid.penalised(guarded * tuning.RATE_NARROWNESS_PENALTY)])
    # The pseudo-count goes to a member with the pooled mean, so that it does not move the prior's.
    counts = np.append(0.0, guarded * tuning.RATE_COMPONENTS_COUNT * (grid.is_widest & (grid.offset == 0)))
    solved = best_weights(scaled(penalised, penalised.max(axis=0)), points.weight, counts)
    pairs = zip(priors, solved.weights.tolist(), strict=True)
    prior = Prior(family.name, components=[each.replace(weight=weight) for each, weight in pairs if weight])
    log_likelihood = float(points.weight @ points.log_marginals(family.model(prior)))
    return Solution(prior, solved.value, log_likelihood, solved.converged, len(prior.components) + 1, False)
