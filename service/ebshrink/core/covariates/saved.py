"""The `terms` of a prior, as it is returned and read back."""

from collections.abc import Collection, Mapping

import numpy as np

from ebshrink.core.covariates.axes import Axis, Knots, LabelSet, spans
from ebshrink.core.covariates.census import MOST_LABELS
from ebshrink.core.covariates.link import PARAMETERS
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.numerics.arrays import WIDEST, Array
from ebshrink.core.priors.families.parsing import parse_fixed_prior
from ebshrink.core.request.covariate_columns import MOST_COVARIATES
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, numbers, refuse_first

_SDS = tuple(f"{name}_sd" for name in PARAMETERS)
_AXES = ("knots", "s", "labels")


def terms_to_dict(terms: Terms) -> dict[str, object]:
    def values(term: int, entries: int | slice) -> dict[str, object]:
        fields = {}
        for index in np.flatnonzero(terms.moves[:, term]).tolist():
            fields[PARAMETERS[index]] = terms.tables[index, entries].tolist()
            fields[_SDS[index]] = np.sqrt(terms.variances[index, entries]).tolist()
        return fields

    covariates = {
        axis.name: _axis_to_dict(axis) | values(term, span)
        for term, (axis, span) in enumerate(zip(terms.axes, spans(terms.axes), strict=True), 1)
    }
    saved = {"base": terms.base.to_dict(), "intercept": values(0, 0), "covariates": covariates}
    return saved | ({"only_widens": True} if terms.only_widens else {})


def _axis_to_dict(axis: Axis) -> dict[str, object]:
    if isinstance(axis, LabelSet):
        return {"labels": list(axis.labels)}
    return {"s" if axis.is_own_error else "knots": axis.knots.tolist()}


def parse_terms(given: object, place: str) -> Terms:
    fields = read_object(given, place, ("base", "intercept", "covariates", "only_widens"))
    base = parse_fixed_prior(fields.get("base"), f"{place}.base")
    covariates = read_object(fields.get("covariates"), f"{place}.covariates")
    if not 1 <= len(covariates) <= MOST_COVARIATES:
        raise InputError(f"must have 1 to {MOST_COVARIATES} covariates", f"{place}.covariates")
    here = f"{place}.intercept"
    intercept = read_object(fields.get("intercept"), here, (*PARAMETERS, *_SDS))
    alone = {name: [number_in(value, f"{here}.{name}", -WIDEST, WIDEST)] for name, value in intercept.items()}
    axes, tables = [], [_table(alone, 1, here)]
    for name, each in covariates.items():
        here = f"{place}.covariates[{quoted(name)}]"
        term = read_object(each, here, (*_AXES, *PARAMETERS, *_SDS))
        if lacking := [each for each in PARAMETERS if each in term and each not in intercept]:
            raise InputError(f"moves {lacking[0]}, which needs an intercept", here)
        axes.append(_axis(name, term, here))
        tables.append(_table(term, len(axes[-1]), here))
    moves = ~np.isnan([each[:3, 0] for each in tables]).T
    values = np.nan_to_num(np.hstack(tables))
    return Terms(
        base, axes, values[:3], np.square(values[3:]), moves, only_widens=fields.get("only_widens") is True
    )


def read_object(given: object, place: str, known: Collection[str] | None = None) -> dict[str, object]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError("must be an object, as the fit returned it", place)
    for name in given:
        if known and name not in known:
            raise InputError(f"has no field {quoted(name)}; it takes {', '.join(known)}", place)
    return dict(given)


def read_numbers(given: object, place: str, length: int | None = None, largest: float = WIDEST) -> Array:
    values = numbers(given, place)
    if length is not None and len(values) != length:
        raise InputError(f"must be a list of {length:,} numbers", place)
    refuse_first(~(np.abs(values) <= largest), f"must be a number from {-largest:g} to {largest:g}", place)
    return values


def _table(term: Mapping[str, object], length: int, place: str) -> Array:
    """A line for each parameter, and then for each one's sd. NaN stands for one that is absent."""
    absent = np.full(length, np.nan)
    names = (*PARAMETERS, *_SDS)
    return np.array(
        [read_numbers(term[name], f"{place}.{name}", length) if name in term else absent for name in names]
    )


def _axis(name: str, term: Mapping[str, object], place: str) -> Axis:
    kinds = [each for each in _AXES if each in term]
    if len(kinds) != 1:
        raise InputError(f"must have one of {', '.join(_AXES)}", place)
    given, place = term[kinds[0]], f"{place}.{kinds[0]}"
    if not isinstance(given, list | tuple) or not 2 <= len(given) <= MOST_LABELS:
        raise InputError(f"must be a list of 2 to {MOST_LABELS:,} entries", place)
    if kinds == ["labels"]:
        if not all(isinstance(each, str) for each in given) or len(set(given)) < len(given):
            raise InputError("must be text, with no label twice", place)
        return LabelSet(name, given)
    axis = Knots(name, read_numbers(given, place, largest=np.finfo(float).max), is_own_error=kinds == ["s"])
    if not (np.isfinite(axis.coordinates).all() and (np.diff(axis.coordinates) > 0).all()):
        raise InputError("must rise, and for s be above 0", place)
    return axis
