"""Intervals and error rates under covariates, for rows in strata of like priors.

Each stratum has its own `Uncertainty`, and ranks its own rows. So the statements hold whether or not the
terms are right, and rows with rich priors do not pay for false discoveries among those with poor ones.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from ebshrink.core.arrays import WIDEST, Array, Indices
from ebshrink.core.covariates.link import MODE, SCALE
from ebshrink.core.covariates.members import Member, members_later
from ebshrink.core.covariates.saved import read_numbers, read_object
from ebshrink.core.covariates.terms import RowPriors, Terms
from ebshrink.core.errors import InputError
from ebshrink.core.fitting.dataset import ArrayDataset, Dataset
from ebshrink.core.inputs import number_in
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model
from ebshrink.core.parallel import map_blocks
from ebshrink.core.table import Batch
from ebshrink.core.uncertainty import Uncertainty

MOST_STRATA = 8
# A stratum is split while its rows' traits have this sd, and each part would have this many rows.
_LEAST_SPREAD, _LEAST_ROWS = 0.045, 50
# It must also expect this many real effects: each stratum of pure noise would get its own false discovery.
_LEAST_EFFECTS = 40.0
# A row's own pull on its terms is taken back where their variances pass this, up to so long a step.
_NEGLIGIBLE_VARIANCE, _LONGEST_PULL = 0.01, 1.5


class Seen:
    """Rows as the strata see them: with the π and stretch that the other rows alone would have given them.

    `reference` is None where signs are measured from each row's own mode. `unit` is a typical row's noise.
    """

    def __init__(self, own: RowPriors, reference: float | None, unit: float) -> None:
        self.reference, link = reference, own.link
        apart = own.predictors - own.variances * _pulls(own)
        self.priors = replace(own, predictors=np.vstack([apart[:MODE], own.predictors[MODE]]))
        size, share = link.size * link.stretch(apart), 1 - link.pi(apart)
        # How much of a row's variance is signal, and which way its prior leans from the reference.
        self.signal = share * size**2 / (size**2 + unit**2) + np.zeros(len(own.rows))
        gap = 0.0 if reference is None else link.mode(apart) - link.to_scale(reference)
        self.lean = gap / np.sqrt(gap**2 + share * size**2 + unit**2) + np.zeros(len(own.rows))
        self.traits = np.array([self.signal**0.25, self.lean / 2])

    def for_rates(self) -> Rows:
        """A row's own mode is known only so well, which blurs its distance from it."""
        rows = self.priors.rows
        if self.reference is not None:
            return rows
        blurred = rows.at(rows.z, np.sqrt(np.square(rows.s) + self.priors.variances[MODE]))
        return replace(self.priors, rows=blurred).standardised()

    def strata(self, centres: Array) -> Indices:
        """The nearest to each row."""
        return np.asarray((self.traits.T @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1))


def _pulls(own: RowPriors) -> Array:
    """The slopes by which each row has drawn its own predictors."""
    link, pulls = own.link, np.zeros_like(own.predictors)
    chosen = np.flatnonzero(np.maximum(own.variances[:MODE].max(axis=0), own.leverage) > _NEGLIGIBLE_VARIANCE)

    def work(block: slice) -> None:
        some = chosen[block]
        _, pulls[:, some] = link.slopes(own.rows[some], own.predictors[:, some], own.variances[MODE, some])

    if len(chosen):
        map_blocks(work, len(chosen), link.base.slab.cost * own.rows.cost)
    longest = _LONGEST_PULL / own.variances[SCALE]
    pulls[SCALE] = pulls[SCALE].clip(-longest, longest)
    return pulls


@dataclass(frozen=True, eq=False)
class Strata:
    """`centres` has each stratum's traits, for rows whose typical noise is `unit`."""

    unit: float
    centres: Array
    members: Sequence[Member]

    def to_dict(self) -> dict[str, object]:
        members = [each.to_dict() for each in self.members]
        return {"unit": self.unit, "centres": self.centres.ravel().tolist(), "members": members}


def parse_strata(given: object, place: str, parse_member: Callable[[object, str], Member]) -> Strata:
    fields = read_object(given, place, ("unit", "centres", "members"))
    members = fields.get("members")
    if not isinstance(members, list | tuple) or not 1 <= len(members) <= MOST_STRATA:
        raise InputError(f"must be a list of 1 to {MOST_STRATA} entries", f"{place}.members")
    return Strata(
        number_in(fields.get("unit"), f"{place}.unit", 1 / WIDEST, WIDEST),
        read_numbers(fields.get("centres"), f"{place}.centres", 2 * len(members)).reshape(-1, 2),
        [parse_member(each, f"{place}.members[{row}]") for row, each in enumerate(members)],
    )


class StratifiedRows:
    """The intervals and error rates of these rows. The methods take the very same rows."""

    def __init__(self, strata: Strata, own: RowPriors, reference: float | None) -> None:
        self._members, self._seen = strata.members, Seen(own, reference, strata.unit)
        self.priors, self.strata = self._seen.priors, self._seen.strata(strata.centres)

    def parts(self) -> Iterator[tuple[Member, Indices]]:
        """Each stratum that has rows, and their places."""
        places = (np.flatnonzero(self.strata == each) for each in range(len(self._members)))
        return ((member, own) for member, own in zip(self._members, places, strict=True) if len(own))

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        """Widened for the uncertainty of the mode, as far as a row leans on it (Kass and Steffey 1989)."""
        link, predictors, ends = self.priors.link, self.priors.predictors, np.empty((2, len(rows)))
        standardised, quantile = self.priors.standardised(), ndtri((1 + level) / 2)
        for member, own in self.parts():
            ends[:, own] = member.interval(standardised[own], level)
        lower, upper = link.restored(ends, predictors)
        reach = np.nan_to_num((upper - lower) / 2)
        leaning = np.maximum(1 - np.square(reach / (quantile * link.working(rows, predictors).s)), 0.0)
        extra = np.hypot(reach, quantile * leaning * np.sqrt(self.priors.variances[MODE])) - reach
        return np.asarray(link.from_scale(lower - extra)), np.asarray(link.from_scale(upper + extra))

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        tails, seen = np.empty((3, len(rows))), self._seen.for_rates()
        for member, own in self.parts():
            tails[:, own] = member.tails(seen[own])
        return tails[0], tails[1], tails[2]

    def middle_model(self, member: Member, own: Indices) -> Model:
        """The prior of these rows' rank intervals, stretched to allow for the uncertainty of their modes."""
        link, predictors = self.priors.link, self.priors.predictors[:, own]
        stretch = np.hypot(link.stretch(predictors), np.sqrt(self.priors.variances[MODE, own]) / link.size)
        member = member.broad_only() if isinstance(member, Uncertainty) else member
        return link.moved(member.middle_model(), pi=0.0, stretch=stretch, mode=link.mode(predictors))


def strata_later(terms: Terms, data: Dataset, pilot: Batch, reference: float | None) -> Callable[[], Strata]:
    """What gives the strata when they are wanted. It keeps none of the caller's memory."""
    if len(pilot) == data.count:
        return partial(_of_whole, terms, deepcopy(pilot), reference)
    return _later(terms, data, pilot, reference)


def _of_whole(terms: Terms, batch: Batch, reference: float | None) -> Strata:
    return _later(terms, ArrayDataset.of(batch), batch, reference)()


def _later(terms: Terms, data: Dataset, pilot: Batch, reference: float | None) -> Callable[[], Strata]:
    own, link = terms.at(pilot), terms.link
    unit = float(np.median(link.working(own.rows, own.predictors).s))
    centres = _centres(Seen(own, reference, unit), data.count / len(pilot))
    views = partial(_views, terms, reference, unit, centres)
    members = members_later(link, views, data, pilot, link.centre if reference is None else reference)
    return partial(_strata, unit, centres, members)


def _strata(unit: float, centres: Array, members: Callable[[], Sequence[Member]]) -> Strata:
    return Strata(unit, centres, members())


def _views(
    terms: Terms, reference: float | None, unit: float, centres: Array, batch: Batch
) -> list[tuple[Rows, Rows]]:
    seen = Seen(terms.at(batch), reference, unit)
    strata, standardised, for_rates = (
        seen.strata(centres),
        seen.priors.standardised(were_fitted=True),
        seen.for_rates(),
    )
    places = (np.flatnonzero(strata == each) for each in range(len(centres)))
    return [(standardised[each], for_rates[each]) for each in places]


def _centres(seen: Seen, weight: float) -> Array:
    """Splits the most varied stratum at its mean, while one may be split. Each row stands for `weight`."""
    effects = weight * np.maximum(seen.signal, np.square(seen.lean))
    done, waiting = [], [np.arange(len(effects))]
    while waiting and len(done) + len(waiting) < MOST_STRATA:
        waiting.sort(key=lambda rows: len(rows) * seen.traits[:, rows].var(axis=1).max())
        rows = waiting.pop()
        trait = max(seen.traits[:, rows], key=np.var)
        parts = [rows[trait < trait.mean()], rows[trait >= trait.mean()]]
        is_varied = trait.std() > _LEAST_SPREAD and effects[rows].sum() > _LEAST_EFFECTS
        if is_varied and min(map(len, parts)) >= _LEAST_ROWS:
            waiting += parts
        else:
            done.append(rows)
    centres = np.array([seen.traits[:, rows].mean(axis=1) for rows in done + waiting]).round(4)
    return np.asarray(centres[np.unique(seen.strata(centres))])
