"""Which covariates are to move which parameters: a prior's `depends_on` and `smooth`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ebshrink.core.covariates.link import MODE, PARAMETERS, PI, SCALE
from ebshrink.core.priors.families.registry import AUTO, FAMILIES
from ebshrink.core.request.covariate_columns import MOST_COVARIATES, OWN_ERROR
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True, eq=False)
class Dependence:
    """`named` has covariates by parameter. Those that are `shared` move every parameter that is fitted."""

    named: Mapping[int, Sequence[str]] = field(default_factory=dict)
    shared: Sequence[str] = ()
    smooth: bool = True

    def under(self, prior: Prior) -> dict[int, Sequence[str]]:
        """The covariates of each parameter of this prior, which is yet to be fitted."""
        names = dict.fromkeys(free_parameters(prior), self.shared) | dict(self.named)
        return {each: names[each] for each in available_parameters(prior) if names.get(each)}

    def covariates_under(self, prior: Prior) -> list[str]:
        return list(dict.fromkeys(name for names in self.under(prior).values() for name in names))


def available_parameters(prior: Prior) -> list[int]:
    family = FAMILIES[prior.family]
    if prior.family == "flat":
        return []
    if prior.family == "point_mass" or prior.get("pi") == 1:
        return [MODE]
    return [PI, SCALE, MODE] if family.has_point_mass(prior) and prior.get("pi") != 0 else [SCALE, MODE]


def free_parameters(prior: Prior) -> list[int]:
    """Those that the caller left to the fit."""
    family = FAMILIES[prior.family]
    free = family.free(prior)
    if family.counts:
        return [SCALE, MODE] if len(free) >= max(len(family.parameters), 1) else []
    has_scale = any(each.name in free and each.kind in ("scale", "rate") for each in family.parameters)
    has_list = family.takes_components and bool(set(free) - {"mode"})
    is_free = (
        prior.get("pi") is None and (has_list or "pi" in free),
        has_scale or has_list,
        prior.mode == ESTIMATE,
    )
    return [each for each in available_parameters(prior) if is_free[each]]


def parse_dependence(
    fields: Mapping[str, object], prior: Prior, covariates: Sequence[str], place: str
) -> Dependence | None:
    """From a prior's fields and the names of the request's covariates. None if there is nothing to fit."""
    given, smooth = fields.get("depends_on"), fields.get("smooth", True)
    if not isinstance(smooth, bool):
        raise InputError("must be true or false", f"{place}.smooth")
    place = f"{place}.depends_on"
    if not isinstance(given, Mapping):
        shared = covariates if given is None else _names(given, covariates, place)
        return Dependence(shared=shared, smooth=smooth) if shared else None
    named = {}
    for name, names in given.items():
        # The prior of counts is moved by its mean.
        name = "mode" if name == "mean" else name
        if name not in PARAMETERS:
            raise InputError(
                f"{quoted(name)} cannot depend on covariates; {suggestion(name, PARAMETERS)}", place
            )
        if names is None or not (listed := _names(names, covariates, f"{place}.{name}")):
            continue
        if prior.family != AUTO and PARAMETERS.index(name) not in available_parameters(prior):
            raise InputError(f"this {prior.family} prior has no {name} to move", f"{place}.{name}")
        named[PARAMETERS.index(name)] = listed
    return Dependence(named, smooth=smooth) if named else None


def _names(given: object, covariates: Sequence[str], place: str) -> list[str]:
    # R writes a list of one name as that name.
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or len(names) > MOST_COVARIATES + 1:
        raise InputError(f'must be a list of up to {MOST_COVARIATES} covariates, and perhaps "s"', place)
    known = list(dict.fromkeys([*covariates, OWN_ERROR]))
    for row, name in enumerate(names):
        if not isinstance(name, str) or name not in known:
            raise InputError(
                f"{quoted(name)} is not among the covariates; {suggestion(name, known)}", place, row
            )
    return list(dict.fromkeys(names))
