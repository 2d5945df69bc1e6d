"""A grid of betas or gammas for a flexible prior: wide ones everywhere, narrow ones where rows crowd."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.data.count_summary import CountPoints
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.components.rates import RateDistribution

# Each level halves the width, and its members lie a width apart. The first levels are always there.
_WIDEST, _NARROWEST, _ALWAYS_LEVELS = 2.0, 1e-6, 2
_MOST_IN_LEVEL = 16
_AROUND = np.array([-1.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class RateGrid:
    """Each array has a value for each member, and `log_evidence` a row. Locations are `offset` from `centre`.

    `near` counts the rows that a member explains about as well as any. `narrowness` is their mean of
    log(the unshrunken interval's width / the width under that member).
    """

    centre: float
    offset: Array
    width: Array
    log_evidence: Array
    near: Array
    narrowness: Array

    @property
    def is_widest(self) -> Mask:
        return np.equal(self.width, _WIDEST)

    def penalised(self, penalty: float) -> Array:
        """The log evidences, lowered so that a member in full use costs `penalty` times its narrowness."""
        return self.log_evidence - (penalty * self.narrowness / np.maximum(self.near, 1))[:, None]


def rate_grid(kind: type[RateDistribution], points: CountPoints, least_support: float) -> RateGrid:
    """A narrow member needs rows near it that can measure its width, as well as `least_support` exact ones.

    Otherwise the weights would single out each row's own rate, and be far too sure of it.
    """
    rows, weight = points.rows, points.weight
    centre = float(rows.of(weight[None] @ rows.events, weight[None] @ rows.exposure).log_odds[0])
    offset = rows.log_odds - centre
    # A row without events is no sign of a high rate, nor one without failures of a low rate.
    is_a_sign = np.where(offset > 0, rows.events > 0, rows.has_failures)
    nodes = np.unique(np.rint(np.append(offset[is_a_sign], 0.0) / _WIDEST))
    levels: list[list[Array]] = []
    width, best = _WIDEST, np.full(len(points), -np.inf)
    while len(nodes) and width >= max(_NARROWEST, points.cell / 2):
        nodes = np.unique(nodes[:, None] + _AROUND)
        widths = np.full(len(nodes), width)
        stack = kind.at(centre + width * nodes[:, None], widths[:, None])
        log_evidence = stack.log_evidences(len(nodes), rows)
        best = np.maximum(best, log_evidence.max(axis=0))
        nearness, sharpness = np.exp(log_evidence - best) * weight, rows.information(stack.mean) * width**2
        near, support = nearness.sum(axis=1), (nearness / np.square(1 + 1 / sharpness)).sum(axis=1)
        narrowness = np.nan_to_num((nearness * np.log1p(1 / sharpness)).sum(axis=1) / (2 * near))
        kept = np.arange(len(nodes))
        if len(levels) >= _ALWAYS_LEVELS:
            kept = np.argsort(-support)[:_MOST_IN_LEVEL]
            kept = np.sort(kept[support[kept] >= least_support])
        levels.append([each[kept] for each in (width * nodes, widths, log_evidence, near, narrowness)])
        # A member that lacks support leaves none for narrower ones.
        parents = kept if len(levels) < _ALWAYS_LEVELS else kept[support[kept] >= least_support]
        nodes, width = 2 * nodes[parents], width / 2
    return RateGrid(centre, *map(np.concatenate, zip(*levels, strict=True)))
