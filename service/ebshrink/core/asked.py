"""The prior that a request asks for, with the fields that belong to no family."""

from collections.abc import Mapping
from dataclasses import dataclass

from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.parsing import given_fields, parse_prior
from ebshrink.core.families.registry import AUTO, FAMILIES
from ebshrink.core.inputs import number_in
from ebshrink.core.prior import Deferred, Prior
from ebshrink.core.request import ESTIMATE, LARGEST
from ebshrink.core.results import GroupFit
from ebshrink.core.uncertainty import parse_uncertainty


@dataclass(frozen=True, eq=False)
class AskedPrior:
    """`prior` holds the family and its parameters, with None for each free one."""

    prior: Prior
    # What signs are measured from. None stands for the mode, wherever the fit puts it.
    reference: float | None = 0.0
    # Whether the caller left the mode unsaid, so that levels may get their centre.
    is_mode_open: bool = False
    # What an earlier fit left in this prior, or whether it had to leave that out.
    uncertainty: Deferred | Mapping[str, object] | None = None
    uncertainty_omitted: bool = False

    @property
    def needs_fit(self) -> bool:
        return self.prior.family == AUTO or bool(FAMILIES[self.prior.family].free(self.prior))

    @property
    def looks_at_rows(self) -> bool:
        """Even a fixed prior is checked against the rows if it may be one-sided."""
        return self.needs_fit or not FAMILIES[self.prior.family].may_be_symmetric(self.prior)

    def reference_at(self, mode: float) -> float:
        return mode if self.reference is None else self.reference


def parse_asked(given: object, place: str = "prior", mode: float | str | None = None) -> AskedPrior:
    """`mode` is the option of that name, which takes the place of the prior's own."""
    fields = given_fields(given, place)
    if mode is not None and mode != fields.get("mode"):
        if "uncertainty" in fields or "uncertainty_omitted" in fields:
            # A fitted prior that is moved is one written by hand.
            fields = dict(parse_prior(fields, place))
        fields["mode"] = mode
    prior, uncertainty = parse_prior(fields, place), fields.get("uncertainty")
    if uncertainty is not None and not isinstance(uncertainty, Deferred):
        parse_uncertainty(uncertainty, f"{place}.uncertainty")
    if not isinstance(omitted := fields.get("uncertainty_omitted", False), bool):
        raise InputError("must be true or false", f"{place}.uncertainty_omitted")
    reference = _reference(fields.get("reference"), prior, place)
    return AskedPrior(prior, reference, "mode" not in fields, uncertainty, omitted)


def _reference(given: object, prior: Prior, place: str) -> float | None:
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


def parse_saved(groups: object) -> dict[str, AskedPrior | None]:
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
        saved[label] = None if prior is None else parse_asked(prior, f"groups[{row}].prior")
    return saved


def presented(asked: AskedPrior) -> Prior:
    """A prior with nothing left to fit, as answers show it. Sent back, it means the same."""
    fields = asked.prior.unread()
    defaults = {each.name: each.default for each in FAMILIES[asked.prior.family].parameters}
    if defaults.get("null_weight") == fields.get("null_weight") == 1:
        del fields["null_weight"]
    if asked.prior.mode != 0 or asked.reference:
        fields["reference"] = asked.reference_at(asked.prior.mode)
    if asked.uncertainty is not None:
        fields["uncertainty"] = asked.uncertainty
    if asked.uncertainty_omitted:
        fields["uncertainty_omitted"] = True
    return Prior(**fields)
