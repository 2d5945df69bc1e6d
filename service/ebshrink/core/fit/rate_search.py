"""The best beta or gamma for each of many datasets, by one scan of widths and Newton steps for them all.

The guard (after Chung et al. 2013, Psychometrika 78) keeps the prior off each boundary that the rows do not
rule out: no spread, no events, and every rate at an end of its range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ebshrink.core.bayes.base import concatenate
from ebshrink.core.data.count_summary import CountPoints
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.rates import RateDistribution

# From places of shape (2, trials, datasets), and which datasets those are, to values (trials, datasets).
Objective: TypeAlias = Callable[[Array, Indices], Array]

# The guard has faded out once the rows prefer some spread to none by this much log-likelihood.
_RULED_OUT = 4.0
# Just over the 1/2 with which a single dominant row, whose rate the mean can match, favours no spread.
_SPREAD_CREDIT = 0.6
# Of an event or a failure where there is none, as in Jeffreys's prior.
_EDGE_CREDIT = 0.5
_SCAN = np.linspace(0, 1, 12)[:, None]
_TOLERANCE, _STALL_TOLERANCE, _MOST_STEPS = 1e-8, 1e-4, 200
_WIDEST_DIFFERENCE, _DIFFERENCE_IN_ERRORS = 2e-3, 0.05
_STENCIL = np.array([[0, 1, 0, -1, 0, 1, -1], [0, 0, 1, 0, -1, 1, -1]])[..., None]
_TINY = 1e-300


@dataclass(frozen=True)
class RateFits:
    """One value for each dataset. `log_likelihood` is that of the points."""

    prior: RateDistribution
    log_likelihood: Array
    converged: Mask
    has_little_spread: Mask
    is_one_sided: Mask


class RateSearch:
    """A place is a location and a log width. With a parameter `held`, only the location counts."""

    def __init__(
        self,
        kind: type[RateDistribution],
        samples: Sequence[CountPoints],
        held: Sequence[float | None] = (None, None),
        ranges: Sequence[tuple[float, float]] = ((0, np.inf), (0, np.inf)),
    ) -> None:
        self.kind, self.held, self.ranges = kind, held, ranges
        self.rows = rows = concatenate([each.rows for each in samples])
        self.weight = np.concatenate([each.weight for each in samples])
        self.sizes = np.array([len(each) for each in samples])
        self.starts = self.sizes.cumsum() - self.sizes
        self.everyone = np.arange(len(samples))
        self.typical = np.array([each.typical_exposure for each in samples])
        self.events, self.exposure = self._sum(rows.events), self._sum(rows.exposure)
        has_events, has_failures = rows.events > 0, rows.has_failures
        self.lacks_events, self.lacks_failures = self._sum(has_events) == 0, self._sum(has_failures) == 0
        self.is_all_or_nothing = self._sum(has_events & has_failures) == 0

    def fit(self, guarded: bool) -> RateFits:
        scan = self._scan()
        scanned = self._log_evidence(scan, self.everyone)
        place, converged = self._climb(self._log_evidence, scan, scanned, self.everyone)
        best = self._log_evidence(place[:, None], self.everyone)[0]
        pooled = (self.events / self.exposure).repeat(self.sizes)
        doubt = np.clip(1 - (best - self._sum(self.rows.log_likelihood(pooled))) / _RULED_OUT, 0, 1)
        doubt *= not any(self.held)
        chosen = np.flatnonzero((doubt > 0) | self.is_all_or_nothing)
        if guarded and len(chosen):

            def objective(places: Array, some: Indices) -> Array:
                return self._log_evidence(places, some) + self._guard(places, some, doubt[some])

            values = scanned[:, chosen] + self._guard(scan[..., chosen], chosen, doubt[chosen])
            place[:, chosen], converged[chosen] = self._climb(objective, scan[..., chosen], values, chosen)
            best[chosen] = self._log_evidence(place[:, None, chosen], chosen)[0]
        constant = self._sum(self.rows.log_density(np.zeros(len(self.rows))))
        is_one_sided = self.lacks_events | self.lacks_failures
        return RateFits(self._prior(place), best + constant, converged, doubt > 0.5, is_one_sided)

    def _sum(self, values: Array | Mask) -> Array:
        return np.asarray(np.add.reduceat(values * self.weight, self.starts, axis=-1))

    def _prior(self, places: Array) -> RateDistribution:
        location, log_width = places
        kind = self.kind
        prior = kind.holding(location, *self.held) if any(self.held) else kind.at(location, np.exp(log_width))
        pairs = zip(np.broadcast_arrays(*prior.parameters), self.ranges, strict=True)
        return kind(*(each.clip(*limits) for each, limits in pairs))

    def _log_evidence(self, places: Array, some: Indices) -> Array:
        prior, sizes = self._prior(places), self.sizes[some]
        starts, owner = sizes.cumsum() - sizes, np.arange(len(some)).repeat(sizes)
        points = (self.starts[some] - starts)[owner] + np.arange(len(owner))

        def terms(block: slice) -> Array:
            here = points[block]
            return np.asarray(prior.take(owner[block]).log_evidence(self.rows[here]) * self.weight[here])

        return np.add.reduceat(np.hstack(map_blocks(terms, len(owner), places.shape[1])), starts, axis=1)

    def _guard(self, places: Array, some: Indices, doubt: Array) -> Array:
        prior, typical = self._prior(places), self.typical[some]
        # The shares that a typical row's own rate, and the prior's mean, have in its estimate.
        log_own, log_prior = -np.log1p(prior.strength / typical), -np.log1p(typical / prior.strength)
        edges = self.is_all_or_nothing[some] * log_prior + self.lacks_events[some] * np.log(prior.mean)
        edges -= self.lacks_failures[some] * np.logaddexp(0, places[0])
        return np.asarray(_SPREAD_CREDIT * doubt * log_own + _EDGE_CREDIT * edges)

    def _scan(self) -> Array:
        """Priors from far weaker than any row to far stronger than all, each about its weighted mean rate."""
        rows = self.rows
        weakest, strongest = np.minimum.reduceat(rows.exposure, self.starts) / 30, 30 * self.exposure
        weakest = np.minimum(weakest, self.exposure / (self.events + 1) / 30)
        strength = weakest * (strongest / weakest) ** _SCAN
        share = 1 / (strength.repeat(self.sizes, axis=1) + rows.exposure)
        mean = self._sum(share * rows.events) / self._sum(share * rows.exposure)
        half = 0.5 / self.exposure
        mean = np.where(self.lacks_events, half, np.where(self.lacks_failures, 1 - half, mean))
        return np.array([self.kind.link(mean), -0.5 * np.log(strength * self.kind.slope(mean))])

    def _climb(self, objective: Objective, scan: Array, values: Array, some: Indices) -> tuple[Array, Mask]:
        start = scan[:, np.nanargmax(values, axis=0), np.arange(len(some))]
        # The mean is known at best as well as if all the rows shared it.
        error = 1 / np.sqrt(self.events[some] + 1)
        return _newton(lambda places, left: objective(places, some[left]), start, error)


def _newton(objective: Objective, start: Array, error: Floats) -> tuple[Array, Mask]:
    """Trust-region steps in two dimensions, with derivatives by differences. Returns where each ended."""
    count = start.shape[1]
    place, value, trial = start.copy(), np.full(count, -np.inf), start.copy()
    step, radius, promise = np.zeros((2, count)), np.ones(count), np.full(count, np.inf)
    differences = np.full((2, count), _WIDEST_DIFFERENCE)
    differences[0] = np.minimum(_WIDEST_DIFFERENCE, error)
    left = np.arange(count)
    for _ in range(_MOST_STEPS):
        h = differences[:, left]
        values = objective(trial[:, None, left] + _STENCIL * h[:, None], left)
        is_better = (values[0] > value[left]) & np.isfinite(values).all(axis=0)
        moved = left[is_better]
        place[:, moved], value[moved] = trial[:, moved], values[0, is_better]
        step[:, moved], promise[moved], curvature = _newton_step(values[:, is_better], h[:, is_better])
        differences[:, moved] = np.minimum(_WIDEST_DIFFERENCE, _DIFFERENCE_IN_ERRORS / np.sqrt(curvature))
        length = np.hypot(*step[:, left])
        radius[left] = np.where(
            is_better, np.minimum(2 * radius[left], 4), np.minimum(radius[left], length) / 4
        )
        part = np.fmin(1, radius[left] / length)
        trial[:, left] = place[:, left] + part * step[:, left]
        left = left[part * promise[left] > _TOLERANCE]
        if not len(left):
            break
    return place, promise < _STALL_TOLERANCE


def _newton_step(values: Array, differences: Array) -> tuple[Array, Array, Array]:
    """From values on the stencil: a step uphill, what it should gain, and the curvature along each axis."""
    rise = values[1:] - values[0]
    slope, bend = (rise[:2] - rise[2:4]) / 2, -(rise[:2] + rise[2:4])
    across = -(rise[4] + rise[5] + bend.sum(axis=0)) / 2
    bends, axes = np.linalg.eigh(np.array([[bend[0], across], [across, bend[1]]]).T)
    along = np.einsum("nij,in->nj", axes, slope)
    # Where there is no curvature, a slope is taken to last for a long step.
    lengths = along / (np.maximum(np.abs(bends), np.abs(along) * _WIDEST_DIFFERENCE / 10) + _TINY)
    step = np.einsum("nij,nj->in", axes, lengths) * differences
    return step, (along * lengths).sum(axis=1) / 2, np.abs(bend) / np.square(differences)
