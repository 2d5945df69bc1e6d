"""The same two priors for counts, as mixtures of betas or gammas. docs/method.md has the method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.lattice import Lattice
from ebshrink.core.calibration.normals import rounded
from ebshrink.core.calibration.saved import saved_fields, saved_table
from ebshrink.core.calibration.scoring import LARGE_FIT, VERSION
from ebshrink.core.data.count_summary import CountPoints
from ebshrink.core.fit.weights import best_weights
from ebshrink.core.likelihoods.counts import GREATEST_RATE, CountRows, Plane
from ebshrink.core.numerics.arrays import Array, scaled
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.rates import RateDistribution, RateMixture
from ebshrink.core.priors.model import Model
from ebshrink.core.priors.rate_grid import RateGrid, rate_grid
from ebshrink.core.request.inputs import number_in, whole_number_in

# A rate that gives a typical row fewer events than this cannot be told from 0.
_UNSEEN = 0.5
# The vague component's width, and how far a gamma's lies beyond all the others.
_VAGUE_WIDTH, _VAGUE_BEYOND = 2.0, 10.0
# The lattice's step in log odds, in widths of the narrowest component, and where it starts to grow.
_STEP, _KNEE = 1 / 8, 16.0
_TINY = 1e-300
# No fit returns as many.
_MOST_MEMBERS = 600
_TABLES = ("broad", "cautious")
_COLUMNS = {"weight": (_TINY, 1.0), "offset": (-400.0, 400.0), "width": (1e-7, 10.0)}


@dataclass(frozen=True, eq=False)
class RateUncertainty:
    """From a fit to this many `rows`.

    `broad` is the prior for intervals. `cautious` is that of the rates that differ from `reference`; the
    others have `null_odds`. Both have a row (weight, location less `centre`, width) for each component.

    Rates within `unseen` of an end of their range may as well be at it.
    """

    kind: type[RateDistribution]
    rows: int
    centre: float
    reference: float
    unseen: float
    broad: Array
    cautious: Array
    null_odds: float

    def to_dict(self) -> dict[str, object]:
        saved = {name: getattr(self, name) for name in _SAVED}
        tables = {name: dict(zip(_COLUMNS, saved[name].T.tolist(), strict=True)) for name in _TABLES}
        return {"version": VERSION, **saved, **tables}

    def middle_model(self) -> Model:
        return Model(0.0, self._mixture(self.broad))

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        assert isinstance(rows, CountRows)
        kind, broad, doubt = self.kind, self._with_vague(self.broad), tuning.UNSEEN_EVENTS / (self.rows + 1)
        priors = {
            -1: self._mixture(broad, failures=doubt if rows.greatest == 1 else 0.0),
            1: self._mixture(broad, events=doubt),
        }

        def limits(some: CountRows) -> Array:
            tail = np.full(len(some), (1 - level) / 2)
            ends = np.array([some.posterior(prior).quantile(tail, side) for side, prior in priors.items()])
            return np.asarray(kind.link(ends).clip(*kind.reach) - some.log_odds)

        lower, upper = kind.unlink(rows.log_odds + self._answers(limits, rows, self.broad))
        lower[(rows.events == 0) & (lower < self.unseen)] = 0.0
        upper[~rows.has_failures & (upper > rows.greatest - self.unseen)] = rows.greatest
        return lower, upper

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        assert isinstance(rows, CountRows)
        prior = self._mixture(self._with_vague(self.cautious))

        def smooth_answers(some: CountRows) -> Array:
            posterior = some.posterior(prior)
            side = np.where(some.z > self.reference, -1.0, 1.0)
            shift = side * ndtri(posterior.tail(self.reference, side)) - self._own_score(some)
            # Where a tail underflows, the row has long outweighed the prior.
            return np.array([posterior.log_evidence, np.where(np.isfinite(shift), shift, 0.0)])

        log_evidence, shift = self._answers(smooth_answers, rows, self.cautious)
        null = expit(np.log(self.null_odds) + rows.log_likelihood(self.reference) - log_evidence)
        score = self._own_score(rows) + shift
        below, above = (null + (1 - null) * ndtr(side * score) for side in (-1, 1))
        return below, above, null

    def _own_score(self, rows: CountRows) -> Array:
        """The signed root of the deviance from the reference: a row's z-score, but for the prior."""
        deviance = np.maximum(-2 * rows.log_likelihood(self.reference), 0.0)
        return np.copysign(np.sqrt(deviance), rows.z - self.reference)

    def _answers(self, function: Callable[[CountRows], Array], rows: CountRows, table: Array) -> Array:
        """`function` of each row. Rows without events have a lattice of their own, with one axis."""

        def exactly(some: CountRows) -> Array:
            return np.hstack(map_blocks(lambda block: function(some[block]), len(some), len(table)))

        if self.rows <= LARGE_FIT:
            return exactly(rows)
        plane = Plane(type(rows), self.centre, unit=min(1.0, table[:, 2].min()))
        points, answers = plane.points(rows), np.empty((2, len(rows)))
        # Binomial rows without failures are put on a line of the lattice.
        lattice_of = partial(
            Lattice, unit=0.5 if rows.greatest == 1 else 1 / self.unseen, step=_STEP, knee=_KNEE
        )
        if (chosen := rows.events > 0).any():
            lattice = lattice_of(points[chosen])
            answers[:, chosen] = lattice.interpolate(exactly(plane.rows(lattice.nodes)))
        if (chosen := ~chosen).any():
            lattice = lattice_of(points.at(np.zeros(len(rows)), points.s)[chosen])
            nodes = rows.of_odds(np.zeros(len(lattice.nodes)), lattice.nodes.s)
            answers[:, chosen] = lattice.interpolate(exactly(nodes))
        return answers

    def _with_vague(self, table: Array) -> Array:
        """With a component that any row outweighs, as the tails of the others would drag in a far new row."""
        offset = -self.centre
        if self.kind.counts.greatest > 1:
            offset = max(table[:, 1].max(), np.log(self.unseen) - self.centre) + _VAGUE_BEYOND
        return np.vstack([table, [tuning.VAGUE_ROWS / self.rows, offset, _VAGUE_WIDTH]])

    def _mixture(self, table: Array, events: float = 0.0, failures: float = 0.0) -> RateMixture:
        """Tilted, about as these further events and failures would tilt it."""
        weight, offset, width = table.T[..., None]
        stack = self.kind.at(self.centre + offset, width)
        first, second = stack.parameters
        weight = weight * stack.mean**events * (second / stack.strength) ** failures
        return RateMixture.of(self.kind, np.array([weight, first + events, second + failures]))


_SAVED = [each.name for each in fields(RateUncertainty)][1:]


def fit_rate_uncertainty(
    kind: type[RateDistribution], evidence: Sequence[tuple[CountPoints, float]]
) -> list[RateUncertainty]:
    """From each fit's points and reference."""
    return [_fit(kind, *each) for each in evidence]


def _fit(kind: type[RateDistribution], points: CountPoints, reference: float) -> RateUncertainty:
    grid = rate_grid(kind, points, tuning.BROAD_RATE_MEMBER_ROWS)
    pseudo_counts = tuning.BROAD_COUNT * grid.is_widest / grid.is_widest.sum()
    broad = _weights(grid.penalised(tuning.RATE_WIDTH_REWARD), points, pseudo_counts)
    with_null = np.vstack([points.rows.log_likelihood(reference), grid.log_evidence])
    cautious = _weights(with_null, points, np.append(points.count**tuning.NULL_COUNT_POWER, pseudo_counts))
    null_odds, unseen = (
        cautious[0] / cautious[1:].sum(),
        _UNSEEN * math.exp(2 * points.log_typical_s),
    )
    tables = _table(grid, broad, tuning.STRETCH), _table(grid, cautious[1:], 1.0)
    return RateUncertainty(
        kind, round(points.count), grid.centre, reference, unseen, *tables, float(null_odds)
    )


def _weights(log_evidence: Array, points: CountPoints, pseudo_counts: Array) -> Array:
    return best_weights(scaled(log_evidence, log_evidence.max(axis=0)), points.weight, pseudo_counts).weights


def _table(grid: RateGrid, weights: Array, stretch: float) -> Array:
    return np.transpose([rounded(weights), grid.offset, rounded(stretch * grid.width)])[weights > 0]


def parse_rate_uncertainty(given: object, place: str, kind: type[RateDistribution]) -> RateUncertainty:
    """The inverse of `RateUncertainty.to_dict`."""
    saved = saved_fields(given, place, _SAVED)
    limits = {
        "centre": (-200, 200),
        "reference": (0, GREATEST_RATE),
        "unseen": (1e-61, 1e61),
        "null_odds": (_TINY, 1 / _TINY),
    }
    numbers = {name: number_in(saved.get(name), f"{place}.{name}", *each) for name, each in limits.items()}
    broad, cautious = (
        saved_table(saved.get(name), f"{place}.{name}", 1, _COLUMNS, _MOST_MEMBERS) for name in _TABLES
    )
    count = whole_number_in(saved.get("rows"), f"{place}.rows", 1, 2**53)
    return RateUncertainty(kind, count, broad=broad, cautious=cautious, **numbers)
