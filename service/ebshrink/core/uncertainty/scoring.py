"""The two priors that a fit leaves behind, and the columns that come from them."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.distributions.mixture import Mixture, Shifted
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model
from ebshrink.core.parallel import map_blocks

VERSION = 1


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`broad` and `cautious` list normals as (weight, mean, sd), in multiples of `unit`."""

    unit: float
    centre: float
    reference: float
    null_share: float
    broad: Array
    cautious: Array

    def to_dict(self) -> dict[str, object]:
        fields = {name: np.asarray(value).tolist() for name, value in vars(self).items()}
        return {"version": VERSION, **fields}

    def _mixture(self, normals: Array) -> Mixture:
        weight, mean, sd = normals.T[..., None]
        return Mixture([Shifted(Normal(sd * self.unit), mean * self.unit)], [weight / weight.sum()])

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        model = Model(0.0, self._mixture(self.broad), self.centre)

        def work(block: slice) -> Array:
            posterior = model.given(rows[block])
            return np.array([posterior.quantile((1 - level) / 2, side) for side in (-1, 1)])

        lower, upper = self.centre + np.hstack(map_blocks(work, len(rows), len(self.broad)))
        return lower, upper

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        """P(μ ≤ reference), P(μ ≥ reference) and P(μ = reference)."""
        model = Model(self.null_share, self._mixture(self.cautious), self.reference)

        def work(block: slice) -> Array:
            posterior = model.given(rows[block])
            null = posterior.null_probability
            return np.array([null + posterior.tail(0.0, -1), null + posterior.tail(0.0, 1), null])

        below, above, null = np.hstack(map_blocks(work, len(rows), len(self.cautious))).clip(0, 1)
        return below, above, null
