"""Sketches of rates for ranking. Ranks depend only on order, so they are of the log rate or the log odds.

With few events a posterior spans many orders of magnitude below a sharp top. So half of a row's edges are
spread by its moments on that scale, and half by those of the root of the rate, which follow the top.
"""

import math

import numpy as np

from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import TINY, Array, Floats
from ebshrink.core.outputs.sketches import Sketches
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.rates import members_of
from ebshrink.core.priors.model import Model

# Many rows get fewer edges, to keep to about _BUDGET of them.
_MOST_EDGES, _FEWEST_EDGES, _BUDGET = 64, 12, 4e6
# Edges thin out past this many sds, and keep this far apart.
_KNEE, _CLEARANCE = 3.0, 1e-11
# A member of a mixture with a smaller share is left out.
_LEAST_SHARE = 1e-5
# Below this width, a member's tail is that of its normal approximation to 0.001.
_ROUGHLY_NORMAL = 0.15


def sketch_rates(model: Model, rows: CountRows) -> Sketches:
    count = 2 * int(np.clip(_BUDGET / len(rows), _FEWEST_EDGES, _MOST_EDGES) / 2)
    steps = _KNEE * np.sinh(np.linspace(-1, 1, count)[:, None] * math.asinh(math.sqrt(count) / _KNEE))

    def work(block: slice) -> Sketches:
        posterior = rows[block].posterior(model.take(block).slab)
        stack, shares = members_of(posterior)
        members, owner = np.nonzero(shares > _LEAST_SHARE)
        parts, share = stack.take(owner, members), shares[members, owner]
        share /= np.bincount(owner, share)[owner]

        def moments(means: Floats, variances: Floats) -> tuple[Array, Array]:
            mean = np.bincount(owner, share * means).astype(float)
            return mean, np.sqrt(np.bincount(owner, share * (variances + np.square(means - mean[owner]))))

        # A member's location has about this mean and variance, also where a shape is below 1.
        mean, sd = moments(parts.location - 1.5 * parts.width * parts.lean, parts.width**2 + parts.width**4)
        rate, rate_sd = moments(parts.mean, parts.variance)
        roots = rows.stabilised(rate) + steps[1::2] * rate_sd / np.sqrt(stack.slope(rate) + TINY)
        edges = np.vstack([mean + sd * steps[::2], stack.link(rows.from_stabilised(roots))])
        edges = np.sort(edges.clip(*stack.reach), axis=0) + _CLEARANCE * np.arange(count)[:, None]
        tails = (parts.tail(stack.unlink(each)[owner], 1, _ROUGHLY_NORMAL) for each in edges)
        return Sketches.of(edges, np.array([np.bincount(owner, share * each) for each in tails]))

    return Sketches.joined(map_blocks(work, len(rows), max(model.slab.cost, 4)))
