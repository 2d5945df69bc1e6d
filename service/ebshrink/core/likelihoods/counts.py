"""Counts of events: binomial out of some trials, or Poisson over some exposure. The effect is their rate."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats, Mask, lazy
from ebshrink.core.numerics.counts import log_poisson_peak, poisson_evidence
from ebshrink.core.request.declaration import SMALLEST

# Above the mean of any prior.
GREATEST_RATE = 1e120
# A count that has been through logarithms is taken for a whole number within this distance.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class CountRows(Rows):
    """`exposure` is also a binomial row's trials. A row with none says nothing, and keeps its prior.

    `z` is the raw rate. `s` is 1/√exposure, which unlike a Wald error does not depend on the events.
    The evidence is the likelihood over that of the raw rate.
    """

    events: Array
    exposure: Array
    # What the caller names the exposure, and the greatest rate.
    field: ClassVar[str]
    greatest: ClassVar[float]
    is_continuous = False

    @classmethod
    def of(cls, events: Array, exposure: Array) -> Self:
        inverse = 1 / np.maximum(exposure, SMALLEST)
        return cls(events * inverse, np.sqrt(inverse), events, exposure)

    @classmethod
    @abstractmethod
    def of_odds(cls, events: Array, against: Array) -> Self:
        """The rows with these `events` and `against`."""

    @property
    @abstractmethod
    def against(self) -> Array:
        """The denominator of `log_odds`."""

    @abstractmethod
    def information(self, rate: Floats) -> Array:
        """Fisher's, about the logit or the logarithm of this rate."""

    @lazy
    def log_odds(self) -> Array:
        """Of the raw rate, kept finite. For Poisson rows it is the logarithm of the rate itself."""
        return np.log((self.events + 0.5) / self.against)

    def stabilised(self, rate: Array) -> Array:
        """2√rate, or 2 asin √rate for a share. Its standard error is s at any rate."""
        return np.asarray(2 * (np.arcsin(np.sqrt(rate.clip(0, 1))) if self.greatest == 1 else np.sqrt(rate)))

    def from_stabilised(self, root: Array) -> Array:
        half = np.maximum(root, 0.0) / 2
        return np.square(np.sin(np.minimum(half, np.pi / 2)) if self.greatest == 1 else half)

    @property
    def has_failures(self) -> Mask:
        return self.events < self.greatest * self.exposure

    def integrated(self, component: Component) -> Posterior:
        raise NotImplementedError("the priors of counts are all conjugate")

    @property
    def p_value(self) -> Array:
        raise NotImplementedError("counts have no centre to be tested against")


@dataclass(frozen=True, eq=False)
class PoissonRows(CountRows):
    field, greatest = "exposure", np.inf

    @classmethod
    def of_odds(cls, events: Array, against: Array) -> Self:
        return cls.of(events, against)

    @property
    def against(self) -> Array:
        return np.maximum(self.exposure, SMALLEST * SMALLEST)

    def information(self, rate: Floats) -> Array:
        return self.exposure * rate

    def log_likelihood(self, effect: Floats) -> Array:
        return poisson_evidence(self.events, self.exposure * effect)

    def log_density(self, log_evidence: Array) -> Array:
        return log_evidence + log_poisson_peak(self.events)


@dataclass(frozen=True, eq=False)
class BinomialRows(CountRows):
    field, greatest = "trials", 1.0

    @classmethod
    def of_odds(cls, events: Array, against: Array) -> Self:
        return cls.of(events, events + _whole_if_close(against - 0.5))

    @property
    def failures(self) -> Array:
        return self.exposure - self.events

    @property
    def against(self) -> Array:
        return self.failures + 0.5

    def information(self, rate: Floats) -> Array:
        return self.exposure * rate * (1 - rate)

    def log_likelihood(self, effect: Floats) -> Array:
        of_events = poisson_evidence(self.events, self.exposure * effect)
        return of_events + poisson_evidence(self.failures, self.exposure * (1 - effect))

    def log_density(self, log_evidence: Array) -> Array:
        peak = log_poisson_peak(self.events) + log_poisson_peak(self.failures)
        return log_evidence + peak - log_poisson_peak(self.exposure)


def _whole_if_close(count: Array) -> Array:
    whole = np.rint(count)
    return np.maximum(np.where(np.abs(count - whole) < _ROUNDING, whole, count), 0.0)


@dataclass(frozen=True)
class Plane:
    """Counts as points (z, s), for cells and lattices: z/s is the log odds from `centre`, in units.

    All that depends on a row is smooth there, though the counts in between are not whole.
    """

    kind: type[CountRows]
    centre: float
    unit: float

    def points(self, rows: CountRows) -> Rows:
        against = rows.against
        return NormalRows((rows.log_odds - self.centre) / self.unit * against, against)

    def rows(self, points: Rows) -> CountRows:
        events = np.exp(self.centre + points.t * self.unit) * points.s - 0.5
        return self.kind.of_odds(_whole_if_close(events), points.s)
