"""What an output's formula is given: a block of usable rows under their prior, or the exact rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.table import Batch, Table
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Array, Broadcasting, Floats, Indices, Mask, lazy, take
from ebshrink.core.priors.model import Model, Shrinkage
from ebshrink.core.priors.power import NO_POWER, Power
from ebshrink.core.request.options import Options

_NEGLIGIBLE_CHANCE = 1e-300
# Marks the error rate of a row with no evidence. It ranks last, and surer rows do not pay for it.
BLANK_RATE = 2.0


class FitUncertainty(Protocol):
    """Statements about rows that hold whether or not the prior's family is right."""

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]: ...

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        """P(μ ≤ reference), P(μ ≥ reference) and P(μ = reference)."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """A prior, ready to score rows. Without `uncertainty` it is taken as known."""

    model: Model
    reference: Floats
    uncertainty: FitUncertainty | None = None
    # Each listed component's weight and model, when their probabilities are wanted.
    components: Sequence[tuple[Floats, Model]] = ()
    noise: Noise = field(default_factory=Noise)
    # The prior's scale and centre as users know them, when they are wanted.
    scale: Floats = np.nan
    centre: Floats = np.nan
    # `model` holds it already, but `scale` is that of a row whose s is its unit.
    power: Power = NO_POWER
    # The standard error of a fitted mode.
    mode_se: Floats = 0.0
    # Under covariates: the places of the rows that have priors of their own, and a scorer for just those.
    varied: "Callable[[Batch], tuple[Indices, Scorer]] | None" = None
    # Each row's stratum, if error rates are ranked within strata.
    strata: Indices | None = None

    def take(self, span: slice) -> "Scorer":
        per_row = ("model", "reference", "components", "scale", "centre", "mode_se")
        return replace(self, **{name: take(getattr(self, name), span) for name in per_row})

    def parts(self, table: Table, places: Indices | slice) -> "list[tuple[Scorer, Indices | slice]]":
        """These rows of the table, in parts that each have one scorer."""
        if self.varied is None:
            return [(self, places)]
        batch = table.batch(places)
        own, scorer = self.varied(
            replace(batch, rows=self.noise.applied(batch.rows, batch.best_of)) if batch.rows.s[0] else batch
        )
        if len(own) == len(batch):
            return [(scorer, places)]
        places = np.arange(len(table))[places]
        return [(self, np.delete(places, own)), *[(scorer, places[own])] * bool(len(own))]


@dataclass(frozen=True, eq=False)
class Prepared(Broadcasting):
    """For each row, what is quicker to work out apart from its posterior."""

    interval: Sequence[Array] | None = None
    tails: Sequence[Array] | None = None
    # The ends of the two one-sided intervals.
    bounds: Sequence[Array] | None = None


def _beyond(posterior: Shrinkage, gap: Floats, side: int) -> Array:
    """The probability that the effect lies strictly beyond this distance from the mode."""
    if not np.any(gap):
        return np.minimum(posterior.slab_probability * posterior.slab.signs[side > 0], 1.0)
    past_null = posterior.null_probability * (side * gap < 0)
    return np.minimum(posterior.slab_probability * posterior.slab.tail(gap, side) + past_null, 1.0)


def _beyond_uncertain_mode(posterior: Shrinkage, gap: Floats, side: int, se: Floats) -> Array:
    """The same where the mode has a standard error (Kass and Steffey 1989, JASA 84).

    The null moves with the mode. The slab's posterior moves by B = 1 − variance / s² of it, so its tail is
    widened as a normal's would be: on the probit scale, by the factor sd / √(variance + B² se²).
    """
    variance = posterior.slab.variance
    moved = se * np.maximum(1 - variance / np.square(posterior.rows.s), 0.0)
    tail, is_point = posterior.slab.tail(gap, side), np.equal(variance, 0)
    # Where a tail has no digits left, the distance from the mean stands in for its probit.
    probit = ndtri(tail) * np.sqrt(variance)
    distance = np.where(np.isfinite(probit) & ~is_point, probit, side * (posterior.slab.mean - gap))
    slab = np.where(moved > 0, ndtr(distance / np.hypot(np.sqrt(variance), moved)), tail)
    null: Array = ndtr(-side * gap / se)
    return np.asarray(np.minimum(posterior.slab_probability * slab + posterior.null_probability * null, 1.0))


class Block:
    """`posterior` is measured from the mode. All else here is in the caller's units."""

    def __init__(
        self, scorer: Scorer, options: Options, rows: Rows, prepared: Prepared, cutoff: Array | None = None
    ) -> None:
        self.scorer, self.options, self.rows, self._prepared = scorer, options, rows, prepared
        self._cutoff = cutoff
        self.model, self.reference = scorer.model, scorer.reference

    @lazy
    def posterior(self) -> Shrinkage:
        return self.model.given(self.rows)

    @property
    def threshold(self) -> Floats:
        return self.reference if self.options.threshold is None else self.options.threshold

    def placed(self, estimate: Floats) -> Floats:
        # Adding a mode of 0 also turns −0 into 0.
        return estimate + self.model.mode

    def quantile(self, level: float) -> Floats:
        tail, side = (level, -1) if level <= 0.5 else (1 - level, 1)
        return self.placed(self.posterior.quantile(tail, side))

    def beyond(self, x: Floats, side: int) -> Array:
        """The probability that the effect lies strictly beyond x on this side."""
        gap = x - self.model.mode
        if not (np.any(gap) and np.any(self.scorer.mode_se)):
            return _beyond(self.posterior, gap, side)
        fitted = _beyond_uncertain_mode(self.posterior, gap, side, self.scorer.mode_se)
        if not (held := self._at_reference_mode):
            return fitted
        chance, posterior = held
        return np.asarray((1 - chance) * fitted + chance * _beyond(posterior, x - self.reference, side))

    @lazy
    def _at_reference_mode(self) -> tuple[Array, Shrinkage] | None:
        """The chance that a fitted mode is really the reference, and the posterior if it is.

        The odds are even beforehand, and another mode lies about as far away as a row's noise reaches.
        """
        gap, se = self.reference - self.model.mode, self.scorer.mode_se
        if not (np.any(gap) and np.any(se)):
            return None
        chance = expit(np.log(np.hypot(se, self.rows.s) / se) - 0.5 * np.square(gap / se))
        if chance.max(initial=0.0) < _NEGLIGIBLE_CHANCE:
            return None
        return chance, replace(self.model, mode=self.reference).given(self.rows)

    @lazy
    def at_reference(self) -> Floats:
        """The probability that the effect is exactly the reference."""
        if held := self._at_reference_mode:
            return held[0] * held[1].null_probability
        gap = self.reference - self.model.mode
        in_null = self.posterior.null_probability * (gap == 0)
        if not np.isin(gap, self.model.slab.atoms).any():
            return in_null
        elsewhere = self.beyond(self.reference, -1) + self.beyond(self.reference, 1)
        return np.where(gap == 0, in_null, np.maximum(1 - elsewhere, 0.0))

    @lazy
    def lfsr(self) -> Array:
        posterior = self.posterior
        if not np.count_nonzero(self.reference - self.model.mode):
            wrong = posterior.null_probability + posterior.slab_probability * posterior.slab.wrong_sign
        else:
            wrong = self.at_reference + np.minimum(*(self.beyond(self.reference, side) for side in (-1, 1)))
        return np.minimum(wrong, 1.0)

    def expected_loss(self) -> Array:
        gap = self.threshold - self.model.mode
        short = self.posterior.expected_loss(gap)
        # E max(μ − t, 0) = E max(t − μ, 0) + E μ − t.
        return np.maximum(short + (self.posterior.mean - gap), 0.0) if self.options.lower_is_better else short

    def cutoff(self) -> Floats:
        assert self._cutoff is not None
        return self._cutoff

    def interval_end(self, side: int) -> Floats:
        if self._prepared.interval is None:
            return self.placed(self.posterior.quantile((1 - self.options.level) / 2, side))
        # The family's own mean can stray outside when the family is wrong, and error bars cannot show that.
        outermost = np.maximum if side > 0 else np.minimum
        return outermost(self._prepared.interval[side > 0], self.placed(self.posterior.mean))

    def chance_of_beating(self) -> Array:
        """0 unless the row has evidence, and the bound that does not rest on the family agrees."""
        side, bounds = self.options.better, self._prepared.bounds
        agrees = True if bounds is None else side * (bounds[side < 0] - self.threshold) > 0
        has_evidence = self.rows.exposure > 0 if isinstance(self.rows, CountRows) else True
        return self.beyond(self.threshold, side) * (agrees & has_evidence)

    def sign_error_rate(self) -> Array:
        """The chance that the effect is not on the side of the reference where `mean` puts it."""
        if self._prepared.tails is None:
            rate = self.lfsr
        else:
            at_most, at_least, _ = self._prepared.tails
            gap = self.placed(self.posterior.mean) - self.reference
            rate = np.where(np.where(gap == 0, self.rows.z - self.reference, gap) > 0, at_most, at_least)
        is_blank = self.rows.exposure == 0 if isinstance(self.rows, CountRows) else np.isnan(rate)
        return np.where(is_blank, BLANK_RATE, rate)

    def null_rate(self) -> Floats:
        tails = self._prepared.tails
        return self.at_reference if tails is None else np.nan_to_num(tails[2], nan=BLANK_RATE)

    @lazy
    def component_probabilities(self) -> Array:
        parts = self.scorer.components
        joint = [np.log(weight) + model.given(self.rows).log_marginal for weight, model in parts]
        return np.asarray(softmax(joint, axis=0))


@dataclass(frozen=True)
class ExactRows:
    """With no noise, the effect is the estimate. A group without a prior has NaN for its mode."""

    z: Array
    pi: Array
    scale: Array
    mode: Array
    reference: Array
    options: Options

    @property
    def threshold(self) -> Floats:
        return self.reference if self.options.threshold is None else self.options.threshold

    def known(self, value: Floats | Mask) -> Array:
        """This value, for the rows that have a prior."""
        return np.where(np.isnan(self.mode), np.nan, value)
