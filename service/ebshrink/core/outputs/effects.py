"""The true effects that a prior describes, as a few thousand atoms, for sums over the whole population.

Only the prior's CDF is read, so every family costs about the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.covariates.links import median_size
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.families.registry import model_of

# Cells widen by this step in logs, from a part of the finest length that matters out to many median sizes.
_STEP, _NEAREST, _FURTHEST = 0.025, 0.02, 1e9
_MOST_EDGES = 3000
# A cell with more mass than this is cut in pieces, and so on, which finds atoms and narrow peaks.
_MOST_MASS, _PIECES, _ROUNDS = 0.01, np.linspace(0, 1, 17)[1:-1], 6
# A CDF near 1 has no digits below this.
_NO_MASS = 1e-15
# Under tails as heavy as Cauchy's, effects beyond so many median sizes still carry over this share of E|μ|.
_FAR, _FAR_SHARE = 1e7, 0.05


@dataclass(frozen=True, eq=False)
class Effects:
    """Rising `places`, and their weights. Under a power, they are like the fitted rows' effects."""

    places: Array
    weights: Array
    has_mean: bool = True

    @classmethod
    def of(cls, prior: AskedPrior, anchors: Sequence[float] = (), finest: float = np.inf) -> "Effects":
        """The atoms are closest about the mode and the `anchors`, where they resolve a length of `finest`."""
        model = model_of(prior.prior)
        mode, pi, slab = float(model.mode), float(model.pi), model.slab
        stretches = np.array(prior.stretches)
        # From the mode, to where the nulls lie. A power of the rate stretches the mode too.
        nulls = mode * (stretches - 1) if prior.arms.get("rate_power") else np.zeros(1)
        if pi == 1:
            return cls(mode + np.sort(nulls), np.full(len(nulls), 1 / len(nulls)))

        def cdf(x: Array) -> Array:
            each = ((x - nulls[:, None]) / stretches[:, None]).ravel()
            parts = map_blocks(lambda block: slab.cdf(each[block]), len(each), slab.cost)
            return np.asarray(np.concatenate(parts).reshape(len(stretches), -1).mean(axis=0))

        size = median_size(slab) * stretches.max()
        near, far = _NEAREST * min(finest, size), _FURTHEST * size
        reach = np.geomspace(near, far, min(int(np.log(far / near) / _STEP), _MOST_EDGES))
        centres = np.unique(np.subtract([mode, *anchors], mode))
        edges = np.unique(centres[:, None] + np.concatenate([-reach, [0.0], reach]))
        below = cdf(edges)
        for _ in range(_ROUNDS):
            if not len(heavy := np.flatnonzero(np.diff(below) > _MOST_MASS)):
                break
            added = (edges[heavy, None] + np.diff(edges)[heavy, None] * _PIECES).ravel()
            places = heavy.repeat(len(_PIECES)) + 1
            edges, below = np.insert(edges, places, added), np.insert(below, places, cdf(added))
        middles, weights = np.append((edges[1:] + edges[:-1]) / 2, nulls), np.diff(below)
        weights = np.append(
            (1 - pi) * np.where(weights > _NO_MASS, weights, 0.0), np.full(len(nulls), pi / len(nulls))
        )
        kept = np.flatnonzero(weights)
        kept = kept[np.argsort(middles[kept])]
        sizes = weights * np.abs(middles)
        has_mean = sizes[np.abs(middles) > _FAR * size].sum() <= _FAR_SHARE * sizes.sum()
        return cls(mode + middles[kept], weights[kept] / weights.sum(), bool(has_mean))

    def mirrored(self) -> "Effects":
        return Effects(-self.places[::-1], self.weights[::-1], self.has_mean)

    @property
    def mean(self) -> float:
        return float(self.weights @ self.places)

    @property
    def variance(self) -> float:
        return float(self.weights @ np.square(self.places - self.mean))

    def quantiles(self, levels: Floats) -> Array:
        return np.asarray(self.places[self.weights.cumsum()[:-1].searchsorted(levels)])
