"""The objective as a function of θ alone: at each θ, with the best weights put in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from ebshrink.core.data.points import Points
from ebshrink.core.fit.axes import Axis
from ebshrink.core.fit.penalty import Penalty
from ebshrink.core.fit.weights import best_weights_each
from ebshrink.core.numerics.arrays import Array, Floats, Indices, lazy
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.families.family import Parametric
from ebshrink.core.priors.model import Model

# A slab that is integrated numerically has weights for about so many nodes, however few the points.
_COSTLY_WIDTH = 100


@dataclass(frozen=True, eq=False)
class Profile:
    """For points of shape (tables, points), measured from `centre`. Among several, an owner is a table.

    `axes` are those of the prior's coordinates, and then the mode's if it is free. Otherwise the mode is
    the centre. Values lack the likelihood's `constant`.
    """

    prior: Parametric
    axes: Sequence[Axis]
    points: Points
    centre: float
    guard: Penalty | None = None

    @lazy
    def constant(self) -> Array:
        return np.asarray(np.vecdot(self.points.rows.log_density(np.zeros(1)), self.points.weight))

    def components(self, places: Array) -> list[Model]:
        """Each with parameters of shape (places, 1), and measured from the centre."""
        values = [axis.value(places[:, index, None]) for index, axis in enumerate(self.axes)]
        if len(values) == len(self.prior.coordinates):
            return self.prior.components(values, self.centre)
        shift = self.axes[-1].unit * places[:, -1:]
        return [
            replace(each, mode=each.mode + shift) for each in self.prior.components(values[:-1], values[-1])
        ]

    def points_of(self, owners: Indices) -> Points:
        return self.points[owners] if len(self.points) > 1 else self.points

    def __call__(
        self, places: Array, owners: Indices, start: Array | None, tolerance: float
    ) -> tuple[Array, Array]:
        def solve(block: slice) -> tuple[Array, Array]:
            points = self.points_of(owners[block])
            components, size = self.components(places[block]), block.stop - block.start
            log_selected = (
                [points.log_selected(each, size) for each in components] if points.selection else None
            )
            return best_weights_each(
                [each.log_evidences(size, points.rows) for each in components],
                log_selected,
                points.weight,
                size,
                *self._least_weights(log_selected),
                pseudo_counts=self._pseudo_counts(owners[block]),
                start=None if start is None else start[block],
                tolerance=tolerance,
            )

        blocks = map_blocks(solve, len(places), self._cost)
        values, weights = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        return values + self._penalty_on(places, owners), weights

    def penalty(self, places: Array, owners: Indices, weights: Array) -> Floats:
        """The part of each value that is no likelihood."""
        on_weights = (xlogy(count, weights[:, index]) for index, count in self._pseudo_counts(owners).items())
        return self._penalty_on(places, owners) + sum(on_weights)

    @lazy
    def _cost(self) -> int:
        """About how many values the tables of one place hold. Each component blocks its own work."""
        width = max(int(self.points.z.shape[1]), _COSTLY_WIDTH * self.prior.is_costly)
        if self.points.selection:
            width = max(width, len(self.points.selection.integrals.kept.nodes))
        return width * max(len(self.prior.weights) - 1, 1)

    def _guard_of(self, owners: Indices) -> Penalty | None:
        return self.guard[owners] if self.guard and len(self.points) > 1 else self.guard

    def _penalty_on(self, places: Array, owners: Indices) -> Floats:
        if not (guard := self._guard_of(owners)):
            return 0.0
        log_reach = self.log_reach(places)
        return sum(
            guard.on(each.kind, places[:, index] + (log_reach if each.kind == "scale" else 0.0))
            for index, each in enumerate(self.prior.coordinates)
        )

    def log_reach(self, places: Array) -> Floats:
        """What to add to a log scale to get the log of a typical effect."""
        if self.prior.reach is None:
            return 0.0
        return np.log(self.prior.reach([axis.value(places[..., at]) for at, axis in enumerate(self.axes)]))

    @lazy
    def _free_effects(self) -> list[int]:
        return [
            index
            for index, each in enumerate(self.prior.weights)
            if each is None and index != self.prior.null
        ]

    def _pseudo_counts(self, owners: Indices) -> dict[int, Floats]:
        """By component."""
        guard, counts = self._guard_of(owners), dict[int, Floats]()
        if (null := self.prior.null) is not None and self.prior.weights[null] is None:
            if guard or self.prior.null_weight > 1:
                counts[null] = np.maximum(guard.null if guard else 0.0, self.prior.null_weight - 1)
            if guard and len(self._free_effects) == 1:
                counts[self._free_effects[0]] = guard.effect
        return counts

    def _least_weights(self, log_selected: Sequence[Array] | None) -> tuple[list[float], list[bool]]:
        """The weight that each component must have, and whether it may have more.

        Several effects share their pseudo-count as a floor, which leaves the solver free to pass most over.
        """
        least = [each or 0.0 for each in self.prior.weights]
        if self.guard and len(effects := self._free_effects) > 1:
            # Selected rows stand for all those that they were selected from.
            rows = self.points.weight.sum() / min(
                np.exp(each).mean() for each in log_selected or [np.zeros(1)]
            )
            floor = (1 - sum(least)) * float(self.guard.effect[0] / (rows + 1)) / len(effects)
            for index in effects:
                least[index] = floor
        return least, [each is None for each in self.prior.weights]
