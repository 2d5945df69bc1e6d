"""From a prior as the caller wrote it to a checked one that holds every parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

from ebshrink.core.priors.families.family import MODE, WEIGHT, Family, Parameter
from ebshrink.core.priors.families.listed import MOST_COMPONENTS
from ebshrink.core.priors.families.registry import AUTO, DEFAULT_FAMILY, FAMILIES, KINDS, PARAMETERS
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, suggestion
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.prior_fields import COMMON_FIELDS, FAMILY_FIELDS

_KNOWN_FIELDS = {*PARAMETERS, *FAMILY_FIELDS, *COMMON_FIELDS}


def parse_prior(given: object, place: str = "prior") -> Prior:
    """The family and its parameters. `auto` comes back with its mode alone."""
    fields = {name: value for name, value in given_fields(given, place).items() if name not in COMMON_FIELDS}
    name = fields.pop("family", DEFAULT_FAMILY)
    if name == AUTO:
        return Prior(AUTO, **_parameters(AUTO, [MODE], fields, place))
    family = _family(name, FAMILIES, place)
    components = fields.pop("components", None) if family.takes_components else None
    values = _parameters(family.name, family.parameters, fields, place)
    if values.get("mode") == ESTIMATE and not family.can_estimate_mode:
        raise InputError(f"{family.name} has no mode to estimate", f"{place}.mode")
    if family.takes_components:
        kinds, here = getattr(family, "kinds", KINDS), f"{place}.components"
        values["components"] = None if components is None else _components(components, kinds, here)
    return family.check(Prior(family.name, **values), place)


def parse_fixed_prior(given: object, place: str = "prior") -> Prior:
    prior = parse_prior(given, place)
    free = ["family"] if prior.family == AUTO else FAMILIES[prior.family].free(prior)
    if free:
        raise InputError(f"there are no data here to fit a prior to, so give its {', '.join(free)}", place)
    return prior


def given_fields(given: object, place: str) -> dict[str, Any]:
    """The fields that have a value. A generated client sends null for all the others."""
    if given is None:
        return {}
    if isinstance(given, str):
        return {"family": given}
    if not isinstance(given, Mapping):
        raise InputError("must be a family's name, or an object with a family and its parameters", place)
    written = given.unread() if isinstance(given, Prior) else given
    fields = {
        name: value for name, value in written.items() if value is not None or name not in _KNOWN_FIELDS
    }
    wanted = fields.pop("estimate_mode", False)
    if not isinstance(wanted, bool):
        raise InputError("must be true or false", f"{place}.estimate_mode")
    if wanted and fields.setdefault("mode", ESTIMATE) != ESTIMATE:
        raise InputError("give either a mode or estimate_mode, not both", f"{place}.mode")
    return fields


def _family(name: object, families: Mapping[str, Family], place: str) -> Family:
    if not isinstance(name, str) or name not in families:
        raise InputError(
            f"{quoted(name)} is not a family here; {suggestion(name, families)}", f"{place}.family"
        )
    return families[name]


def _parameters(
    family: str, parameters: Sequence[Parameter], fields: dict[str, Any], place: str
) -> dict[str, Any]:
    names = [each.name for each in parameters]
    for name, value in fields.items():
        # The plain maximum is what a family without a null finds anyway.
        if name not in names and not (
            name == "null_weight" and isinstance(value, int | float) and value == 1
        ):
            raise InputError(f"{family} has no parameter {quoted(name)}; it takes {', '.join(names)}", place)
    values: dict[str, Any] = {}
    for each in parameters:
        value = fields.get(each.name, each.default)
        if value is None or (each is MODE and isinstance(value, str) and value == ESTIMATE):
            values[each.name] = value
        else:
            also = ', or "estimate"' if each is MODE else ""
            values[each.name] = number_in(value, f"{place}.{each.name}", each.minimum, each.maximum, also)
    return values


def _components(given: object, kinds: Mapping[str, Family], place: str) -> list[Prior]:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= MOST_COMPONENTS:
        raise InputError(f"must be a list of 1 to {MOST_COMPONENTS} components", place)
    components = []
    for index, each in enumerate(given):
        here = f"{place}[{index}]"
        fields = given_fields(each, here)
        kind = _family(fields.pop("family", next(iter(kinds)) if len(kinds) == 1 else None), kinds, here)
        parameters = [each for each in kind.parameters if each.name != "null_weight"]
        values = _parameters(kind.name, [*parameters, WEIGHT], fields, here)
        if "mode" not in fields:
            values.pop("mode", None)
        components.append(kind.check(Prior(kind.name, **values), here))
    return components
