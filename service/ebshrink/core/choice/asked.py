"""The prior that a request asks for, with the fields that belong to no family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.calibration.coarse import CoarseSummary
from ebshrink.core.calibration.rates import RateUncertainty, parse_rate_uncertainty
from ebshrink.core.calibration.saved import is_coarse, parse_coarse, parse_uncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.covariates.dependence import Dependence, free_parameters, parse_dependence
from ebshrink.core.covariates.link import MODE, SCALE
from ebshrink.core.covariates.saved import parse_terms, terms_to_dict
from ebshrink.core.covariates.strata import Strata, parse_strata
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.counts import GREATEST_RATE, CountRows
from ebshrink.core.likelihoods.registry import parse_noise
from ebshrink.core.numerics.arrays import lazy
from ebshrink.core.priors.families.parsing import given_fields, parse_prior
from ebshrink.core.priors.families.registry import (
    ANY_TAILS_FAMILY,
    AUTO,
    COUNT_FAMILIES,
    DEFAULT_FAMILY,
    FAMILIES,
    families_for,
)
from ebshrink.core.priors.power import Power
from ebshrink.core.request.calls import checked_value
from ebshrink.core.request.checksum import checksum, matches
from ebshrink.core.request.declaration import LARGEST, SMALLEST, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import finite_numbers, number_in
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Deferred, Prior
from ebshrink.core.request.prior_fields import COMMON_FIELDS, ArmFields
from ebshrink.core.request.results import GroupFit

STRETCH_PARTS = 16
_OF_POWER = ("s_power", "s_unit", "stretches")


@dataclass(frozen=True, eq=False)
class AskedPrior:
    """`prior` holds the family and its parameters, with None for each free one."""

    prior: Prior
    # What signs are measured from. None stands for the mode, or a rate's mean, wherever the fit puts it.
    reference: float | None = 0.0
    # Whether the caller left the mode unsaid, so that levels may get their centre.
    is_mode_open: bool = False
    # What an earlier fit left in this prior, or whether it had to leave that out.
    uncertainty: Deferred | Mapping[str, object] | None = None
    uncertainty_omitted: bool = False
    # The kind of counts that it is for, unless it is for estimates.
    counts: type[CountRows] | None = None
    noise: NoiseFields = field(default_factory=NoiseFields)
    # Whether the caller named neither a family nor a parameter of one.
    is_family_open: bool = False
    # None leaves the power open. A fit gives both their numbers.
    s_power: float | str | None = None
    s_unit: float | None = None
    # Equally likely factors on the prior, which give effects like those of the fitted rows.
    stretches: tuple[float, ...] = (1.0,)
    mode_se: float = 0.0
    # The terms that are to be fitted, or else those that an earlier fit found.
    dependence: Dependence | None = None
    terms: Terms | None = None
    # Of a prior for lifts: how the arms of an experiment come by them.
    arms: Mapping[str, Any] = field(default_factory=dict)

    @lazy
    def needs_fit(self) -> bool:
        if (
            self.prior.family == AUTO
            or self.s_power == ESTIMATE
            or (self.dependence and self.dependence.under(self.prior))
        ):
            return True
        return bool(FAMILIES[self.prior.family].free(self.prior))

    @lazy
    def has_free_scale(self) -> bool:
        return SCALE in free_parameters(self.prior) and self.prior.get("components") is None

    @property
    def power(self) -> Power:
        """The one that is given."""
        return Power(self.s_power, self.s_unit or 1.0) if isinstance(self.s_power, float) else Power()

    @property
    def moves_mode(self) -> bool:
        return bool(self.terms and self.terms.link.is_moved[MODE])

    @property
    def looks_at_rows(self) -> bool:
        """Even a fixed prior is checked against the rows if it may be one-sided."""
        return (
            self.needs_fit or bool(self.terms) or not FAMILIES[self.prior.family].may_be_symmetric(self.prior)
        )

    @property
    def row_reference(self) -> float | None:
        """Under terms, what signs are measured from, with None wherever that is each row's own mode."""
        assert self.terms
        if self.counts:
            return self.reference_of(self.prior)
        return None if not self.moves_mode and self.reference == self.terms.base.mode else self.reference

    def for_noise_of(self, data: Dataset) -> "AskedPrior":
        """With the default family for these rows, if none was named."""
        if not (self.is_family_open and (data.has_df or data.selection)):
            return self
        null_weight = min(1 + data.count / tuning.ROWS_PER_NULL_WEIGHT, tuning.USUAL_NULL_WEIGHT)
        # Selected rows say so little of π that any weight on the null would decide it.
        return self.with_prior(
            {"family": ANY_TAILS_FAMILY, "null_weight": 1 if data.selection else null_weight}
        )

    def with_prior(self, fields: Mapping[str, object]) -> "AskedPrior":
        """With another family and its parameters, about the same mode."""
        return replace(self, prior=parse_prior({**fields, "mode": self.prior.mode}))

    def reference_of(self, fitted: Prior) -> float:
        return FAMILIES[fitted.family].centre(fitted) if self.reference is None else self.reference


def parse_asked(
    given: object,
    place: str = "prior",
    mode: float | str | None = None,
    counts: type[CountRows] | None = None,
    covariates: Sequence[str] = (),
) -> AskedPrior:
    """`mode` is the option of that name, which takes the place of the prior's own. `covariates` are names."""
    if given is None and mode is None and not covariates:
        return _default(counts)
    written = given_fields(given, place)
    fields = _for_rows(written, counts, place)
    if mode is not None and mode != fields.get("mode"):
        if "terms" in fields:
            raise InputError("cannot change a prior that has fitted terms", "mode")
        if "uncertainty" in fields or "uncertainty_omitted" in fields:
            # A fitted prior that is moved is one written by hand.
            kept: dict[str, Any] = {
                name: fields[name] for name in ("noise", "arms", *_OF_POWER) if name in fields
            }
            fields = {**parse_prior(fields, place), **kept}
        fields["mode"] = mode
        fields.pop("mode_se", None)
    prior, uncertainty = parse_prior(fields, place), fields.get("uncertainty")
    if uncertainty is not None and not isinstance(uncertainty, Deferred):
        read_uncertainty(uncertainty, prior, f"{place}.uncertainty")
    if not isinstance(omitted := fields.get("uncertainty_omitted", False), bool):
        raise InputError("must be true or false", f"{place}.uncertainty_omitted")
    reference = _reference(fields.get("reference"), prior, counts, place)
    asked = AskedPrior(
        prior,
        reference,
        is_mode_open="mode" not in fields,
        uncertainty=uncertainty,
        uncertainty_omitted=omitted,
        counts=counts,
        noise=parse_noise(fields.get("noise"), f"{place}.noise"),
        is_family_open=written.keys() <= {"mode", *COMMON_FIELDS},
        s_power=_power(fields, place),
        s_unit=number_in(fields["s_unit"], f"{place}.s_unit", SMALLEST, LARGEST)
        if "s_unit" in fields
        else None,
        stretches=_stretches(fields.get("stretches", [1.0]), f"{place}.stretches"),
        arms=_arms(fields.get("arms", {}), f"{place}.arms"),
        mode_se=number_in(fields.get("mode_se", 0.0), f"{place}.mode_se", 0, LARGEST),
    )
    if "terms" not in fields:
        asked = _unless_edited(asked)
        return _depending(asked, parse_dependence(written, prior, covariates, place))
    if asked.needs_fit:
        raise InputError("belong to a fitted prior. To fit again, leave them out", f"{place}.terms")
    terms = parse_terms(fields["terms"], f"{place}.terms")
    parse_dependence(written, Prior(AUTO), [each.name for each in terms.axes], place)
    _for_rows({"family": terms.base.family}, counts, f"{place}.terms.base")
    return _unless_edited(replace(asked, terms=replace(terms, power=asked.power)))


def _power(fields: Mapping[str, object], place: str) -> float | str | None:
    given = fields.get("s_power")
    if given is None or (isinstance(given, str) and given == ESTIMATE):
        return given
    return number_in(given, f"{place}.s_power", 0, 1, f', or "{ESTIMATE}"')


def _stretches(given: object, place: str) -> tuple[float, ...]:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= STRETCH_PARTS:
        raise InputError(f"must be a list of 1 to {STRETCH_PARTS} numbers", place)
    return tuple(number_in(each, place, SMALLEST, LARGEST) for each in given)


def _arms(given: object, place: str) -> dict[str, object]:
    entries = declared(ArmFields)
    if not isinstance(given, Mapping) or not given.keys() <= entries.keys():
        raise InputError(f"must be an object with any of {', '.join(entries)}", place)
    present = {name: value for name, value in given.items() if value is not None}
    return {name: checked_value(value, f"{place}.{name}", entries[name]) for name, value in present.items()}


def checksums(prior: Prior, power: Power, terms: Terms | None) -> list[float]:
    """Of what an uncertainty belongs to: a checked prior, and its terms if it has any."""
    # Parsing fills in what a fit may leave out of listed components.
    fields = (parse_prior(prior) if "components" in prior else prior).unread()
    fields |= {"null_weight": None, "power": power if power else None}
    return [checksum(each) for each in (fields, *([terms_to_dict(terms)] if terms else []))]


def _unless_edited(asked: AskedPrior) -> AskedPrior:
    """An uncertainty describes the rows behind a fit, so under other parameters it would overrule them."""
    given = asked.uncertainty
    saved = given.checksums() if isinstance(given, Deferred) else given and given.get("checksums")
    if not saved or asked.needs_fit or matches(saved, checksums(asked.prior, asked.power, asked.terms)):
        return asked
    return replace(asked, uncertainty=None, uncertainty_omitted=True)


@cache
def _default(counts: type[CountRows] | None) -> AskedPrior:
    return parse_asked({}, counts=counts)


def _depending(asked: AskedPrior, dependence: Dependence | None) -> AskedPrior:
    """A mode that is to move, and was not given, is estimated."""
    family = FAMILIES.get(asked.prior.family)
    can_estimate = family.can_estimate_mode if family else not asked.counts
    if dependence and MODE in dependence.named and asked.is_mode_open and can_estimate:
        asked = replace(asked, prior=asked.prior.replace(mode=ESTIMATE), is_mode_open=False)
    return replace(asked, dependence=dependence)


def _for_rows(fields: dict[str, Any], counts: type[CountRows] | None, place: str) -> dict[str, Any]:
    """The fields with their family, which must suit the rows."""
    suited = families_for(counts)
    name = fields.get("family", suited[0] if counts else DEFAULT_FAMILY)
    if isinstance(name, str) and name not in (*suited, AUTO) and (counts or name in FAMILIES):
        own = FAMILIES[name].counts if name in FAMILIES else None
        use = f"is for events with {own.field}" if own else "is not a family for counts"
        advice = (
            f"with {counts.field}, choose {' or '.join(suited)}" if counts else "these rows are estimates"
        )
        raise InputError(f"{quoted(name)} {use}; {advice}", f"{place}.family")
    if counts and name == AUTO and "mode" in fields:
        raise InputError("a prior for counts has no mode", f"{place}.mode")
    for field_name in ("noise", "arms", *_OF_POWER, "mode_se") if counts else ():
        if field_name in fields:
            raise InputError("is about standard errors, and counts have none", f"{place}.{field_name}")
    return fields | {"family": name}


def read_uncertainty(
    given: object, prior: Prior, place: str
) -> tuple[Uncertainty | RateUncertainty | CoarseSummary, Strata | None]:
    """That of the overall prior, and under terms that of the strata too."""
    family = COUNT_FAMILIES.get(prior.family)
    parse = partial(parse_rate_uncertainty, kind=family.distribution) if family else parse_uncertainty
    if not isinstance(given, Mapping):
        return parse(given, place), None
    sums = given.get("checksums", ())
    if len(finite_numbers([sums] if np.isscalar(sums) else sums, f"{place}.checksums")) > 2:
        raise InputError("must be a list of up to 2 numbers", f"{place}.checksums")
    own = {name: value for name, value in given.items() if name not in ("strata", "checksums")}
    overall = parse_coarse(own, place) if is_coarse(own) and not family else parse(own, place)
    return overall, parse_strata(given["strata"], f"{place}.strata", parse) if "strata" in given else None


def _reference(given: object, prior: Prior, counts: type[CountRows] | None, place: str) -> float | None:
    if counts:
        if given is None or (isinstance(given, str) and given == "mean"):
            return None
        return number_in(given, f"{place}.reference", 0, min(counts.greatest, GREATEST_RATE), ', or "mean"')
    if isinstance(given, str) and given == "mode":
        return None
    if given is not None:
        return number_in(given, f"{place}.reference", -LARGEST, LARGEST, ', or "mode"')
    if prior.mode == ESTIMATE:
        return 0.0
    # A family that shrinks towards no one place has a mode only to measure signs from.
    family = FAMILIES.get(prior.family)
    is_null_placed = family is None or family.has_point_mass(prior) or not family.can_estimate_mode
    return float(prior.mode) if is_null_placed else 0.0


def parse_saved(groups: object, counts: type[CountRows] | None = None) -> dict[str, AskedPrior | None]:
    """Each label's prior, from an earlier result's `groups`."""
    if not isinstance(groups, list | tuple):
        raise InputError("must be the list `groups` of an earlier result", "groups")
    saved: dict[str, AskedPrior | None] = {}
    for row, each in enumerate(groups):
        entry = vars(each) if isinstance(each, GroupFit) else each
        if not isinstance(entry, Mapping) or not isinstance(entry.get("group"), str | int):
            raise InputError("must be an object with a group and its prior", "groups", row)
        label, prior = str(entry["group"]), entry.get("prior")
        if label in saved:
            raise InputError(f"the label {quoted(label)} is listed twice", "groups", row)
        saved[label] = None if prior is None else parse_asked(prior, f"groups[{row}].prior", counts=counts)
    return saved


def presented(asked: AskedPrior) -> Prior:
    """A prior with nothing left to fit, as answers show it. Sent back, it means the same."""
    fields = asked.prior.unread()
    if fields.get("null_weight") == 1 == FAMILIES[asked.prior.family].defaults.get("null_weight"):
        del fields["null_weight"]
    if asked.reference is None and asked.moves_mode and not asked.counts:
        fields["reference"] = "mode"
    elif asked.prior.mode != 0 or asked.reference or asked.counts:
        fields["reference"] = asked.reference_of(asked.prior)
    if asked.mode_se:
        fields["mode_se"] = asked.mode_se
    if asked.power:
        fields["s_power"], fields["s_unit"] = asked.power
    if asked.stretches != (1.0,):
        fields["stretches"] = asked.stretches
    if asked.noise:
        fields["noise"] = dict(asked.noise)
    if asked.arms:
        fields["arms"] = dict(asked.arms)
    if asked.terms:
        fields |= {"depends_on": asked.terms.depends_on, "terms": terms_to_dict(asked.terms)}
    elif asked.dependence:
        fields["depends_on"] = {}
    if asked.uncertainty is not None:
        fields["uncertainty"] = asked.uncertainty
    if asked.uncertainty_omitted:
        fields["uncertainty_omitted"] = True
    return Prior(**fields)
