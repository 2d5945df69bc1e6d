"""Intervals and error rates under covariates, for rows in strata of like priors.

Each stratum has its own `Uncertainty`, and ranks its own rows. So the statements hold whether or not the
terms are right, and rows with rich priors do not pay for false discoveries among those with poor ones.

A row's prior has a null share π, a slab of sd about τ, and a mode at a distance d from the reference. With u
a typical row's standard error,

    signal = (1 − π) τ² / (τ² + u²)           the share of the row's variance that is effect
    lean   = d / √(d² + (1 − π) τ² + u²)      which way its prior leans, from −1 to 1
    share  = max(signal, lean²)               its share of effects

Strata are boxes in (signal ** SIGNAL_POWER, lean / 2). A stratum's error rates are those of its average row,
and the prior odds of an effect go about as the share. So by Bayes' rule a poorer row has

    odds of error = the stratum's odds × (the stratum's share / the row's share)

A richer row keeps the stratum's odds, which do not rest on the terms.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.covariates.boxes import MOST_BOXES, box_of, boxes_for
from ebshrink.core.covariates.link import MODE, SCALE
from ebshrink.core.covariates.links import RateLink
from ebshrink.core.covariates.members import Member, members_later
from ebshrink.core.covariates.saved import read_numbers, read_object
from ebshrink.core.covariates.terms import RowPriors, Terms
from ebshrink.core.data.dataset import ArrayDataset, Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import WIDEST, Array, Indices
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import number_in


class HeldOut:
    """Rows as the strata see them: with the π and stretch that the other rows alone would have given them.

    `reference` is None where signs are measured from each row's own mode. `unit` is a typical row's noise.
    """

    def __init__(
        self, own: RowPriors, reference: float | None, unit: float, *, is_apart: bool = True
    ) -> None:
        self.reference, link = reference, own.link
        apart = own.predictors - _influences(own) if is_apart else own.predictors
        self.priors = replace(own, predictors=np.vstack([apart[:MODE], own.predictors[MODE]]))
        size, share = link.size * link.stretch(apart), 1 - link.pi(apart)
        self.signal = share * size**2 / (size**2 + unit**2) + np.zeros(len(own.rows))
        gap = 0.0 if reference is None else link.mode(apart) - link.to_scale(reference)
        self.lean = gap / np.sqrt(gap**2 + share * size**2 + unit**2) + np.zeros(len(own.rows))
        self.effect_share = np.maximum(self.signal, np.square(self.lean))
        # A prior that narrows with `s` is not a poor one. Otherwise a precise row's is as poor as any.
        noise = link.working(own.rows, apart).s if own.terms.scale_follows_s else unit
        self.own_share = np.maximum(self.effect_share, share * size**2 / (size**2 + noise**2))
        self.traits = np.array([self.signal**tuning.SIGNAL_POWER, self.lean / 2])

    def for_rates(self) -> Rows:
        """A row's own mode is known only so well, which blurs its distance from it."""
        rows = self.priors.rows
        if self.reference is not None:
            return rows
        blurred = rows.at(rows.z, np.sqrt(np.square(rows.s) + self.priors.mode_variance))
        return replace(self.priors, rows=blurred).standardised()


def _influences(own: RowPriors) -> Array:
    """How far each row has drawn its own labels. A curve moves for its neighbours too, and is left.

    One Newton step from the fit takes row i out: η₋ᵢ = η − Var(η) ∂ℓᵢ/∂η, for each predictor η.
    """
    link, influences = own.link, np.zeros_like(own.predictors)
    if (
        own.terms.label_variances.max(axis=1)
        <= tuning.NEGLIGIBLE_LABEL_VARIANCE * np.array([1, 1, link.size**2])
    ).all():
        return influences
    variances = own.placement.sums(own.terms.label_variances)

    def work(block: slice) -> None:
        _, influences[:, block] = link.slopes(
            own.rows[block], own.predictors[:, block], own.variances[MODE, block]
        )

    map_blocks(work, len(own.rows), link.base.slab.cost * own.rows.cost)
    influences *= variances
    influences[SCALE] = influences[SCALE].clip(-tuning.MOST_INFLUENCE, tuning.MOST_INFLUENCE)
    return influences


@dataclass(frozen=True, eq=False)
class Strata:
    """`boxes` bound each stratum's traits, for rows whose typical noise is `unit`.

    `effect_shares` are those that their rows are held against.
    """

    unit: float
    boxes: Array
    effect_shares: Array
    members: Sequence[Member]

    def to_dict(self) -> dict[str, object]:
        members = [each.to_dict() for each in self.members]
        boxes, shares = self.boxes.ravel().tolist(), self.effect_shares.tolist()
        return {"unit": self.unit, "boxes": boxes, "effect_shares": shares, "members": members}


def parse_strata(given: object, place: str, parse_member: Callable[[object, str], Member]) -> Strata:
    fields = read_object(given, place, ("unit", "boxes", "effect_shares", "members"))
    members = fields.get("members")
    if not isinstance(members, list | tuple) or not 1 <= len(members) <= MOST_BOXES:
        raise InputError(f"must be a list of 1 to {MOST_BOXES} entries", f"{place}.members")
    return Strata(
        number_in(fields.get("unit"), f"{place}.unit", 1 / WIDEST, WIDEST),
        read_numbers(fields.get("boxes"), f"{place}.boxes", 4 * len(members)).reshape(-1, 2, 2),
        read_numbers(fields.get("effect_shares"), f"{place}.effect_shares", len(members), largest=1.0),
        [parse_member(each, f"{place}.members[{row}]") for row, each in enumerate(members)],
    )


class StratifiedRows:
    """The intervals and error rates of these rows. The methods take the very same rows."""

    def __init__(self, strata: Strata, own: RowPriors, reference: float | None) -> None:
        self._members, self._held_out = strata.members, HeldOut(own, reference, strata.unit)
        self.priors, self.strata = self._held_out.priors, box_of(self._held_out.traits, strata.boxes)
        self._effect_shares = strata.effect_shares

    @property
    def ranked_lists(self) -> Indices:
        """A number for each row, which it shares with those that its error rates are ranked among."""
        return np.asarray(self.strata + MOST_BOXES * np.digitize(self._held_out.own_share, tuning.BANDS))

    def parts(self) -> Iterator[tuple[Member, Indices]]:
        """Each stratum that has rows, and their places."""
        places = (np.flatnonzero(self.strata == each) for each in range(len(self._members)))
        return ((member, own) for member, own in zip(self._members, places, strict=True) if len(own))

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        """Widened for the uncertainty of the mode, as far as a row leans on it (Kass and Steffey 1989).

        Under a normal prior, the posterior mean puts a weight B = 1 − (posterior sd / s)² on the mode, and
        the interval reaches q posterior sds. So its reach becomes √(reach² + q² B² Var(mode)).
        """
        link, predictors, ends = self.priors.link, self.priors.predictors, np.empty((2, len(rows)))
        standardised, quantile = self.priors.standardised(), ndtri((1 + level) / 2)
        for member, own in self.parts():
            ends[:, own] = member.interval(standardised[own], level)
        lower, upper = link.restored(ends, predictors)
        reach = np.nan_to_num((upper - lower) / 2)
        leaning = np.maximum(1 - np.square(reach / (quantile * link.working(rows, predictors).s)), 0.0)
        extra = np.hypot(reach, quantile * leaning * np.sqrt(self.priors.mode_variance)) - reach
        return np.asarray(link.from_scale(lower - extra)), np.asarray(link.from_scale(upper + extra))

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        tails, held_out = np.empty((3, len(rows))), self._held_out.for_rates()
        for member, own in self.parts():
            tails[:, own] = member.tails(held_out[own])
        shortfall = self._effect_shares[self.strata] / self._held_out.own_share
        factor = np.fmin(np.fmax(shortfall, 1.0), tuning.MOST_SHORTFALL) * (
            tuning.CAUTION if len(self._members) > 1 else 1.0
        )
        # Multiplies the odds p / (1 − p) by the factor.
        tails *= factor / (1 + (factor - 1) * tails)
        return tails[0], tails[1], tails[2]

    def middle_model(self, member: Member, own: Indices) -> Model:
        """The prior of these rows' rank intervals, stretched to allow for the uncertainty of their modes."""
        link, predictors = self.priors.link, self.priors.predictors[:, own]
        stretch = 1.0 if isinstance(link, RateLink) else link.stretch(predictors)
        stretch = np.hypot(stretch, np.sqrt(self.priors.variances[MODE, own]) / link.size)
        member = member.broad_only() if isinstance(member, Uncertainty) else member
        return link.moved(member.middle_model(), pi=0.0, stretch=stretch, mode=link.mode(predictors))


def strata_later(terms: Terms, data: Dataset, pilot: Batch, reference: float | None) -> Callable[[], Strata]:
    """What gives the strata when they are wanted. It keeps none of the caller's memory."""
    if len(pilot) == data.count and not data.selection:
        return partial(_of_whole, terms, deepcopy(pilot), reference)
    return _later(terms, data, pilot, reference)


def _of_whole(terms: Terms, batch: Batch, reference: float | None) -> Strata:
    return _later(terms, ArrayDataset.of(batch), batch, reference)()


def _later(terms: Terms, data: Dataset, pilot: Batch, reference: float | None) -> Callable[[], Strata]:
    own, link = terms.at(pilot), terms.link
    unit = float(np.median(link.working(own.rows, own.predictors).s))
    held_out, fitted = HeldOut(own, reference, unit), HeldOut(own, reference, unit, is_apart=False)
    boxes = boxes_for(fitted.traits, held_out.traits, held_out.effect_share * (data.count / len(pilot)))
    strata = box_of(held_out.traits, boxes)
    shares = np.bincount(strata, held_out.effect_share) / np.bincount(strata)
    shares = np.maximum(shares, tuning.LEAST_STRATUM_SHARE * held_out.effect_share.mean())
    views = partial(_views, terms, reference, unit, boxes)
    members = members_later(link, views, data, pilot, link.centre if reference is None else reference)
    return partial(_strata, unit, boxes, shares, members)


def _strata(unit: float, boxes: Array, shares: Array, members: Callable[[], Sequence[Member]]) -> Strata:
    return Strata(unit, boxes, shares, members())


def _views(
    terms: Terms, reference: float | None, unit: float, boxes: Array, batch: Batch
) -> list[tuple[Rows, Rows]]:
    held_out = HeldOut(terms.at(batch), reference, unit)
    strata, standardised, for_rates = (
        box_of(held_out.traits, boxes),
        held_out.priors.standardised(were_fitted=True),
        held_out.for_rates(),
    )
    places = (np.flatnonzero(strata == each) for each in range(len(boxes)))
    return [(standardised[each], for_rates[each]) for each in places]
