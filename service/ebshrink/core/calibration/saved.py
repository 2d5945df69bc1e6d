"""Reading back the `uncertainty` of a saved prior."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.calibration import coarse
from ebshrink.core.calibration.scoring import SAVED, TABLES, VERSION, Uncertainty
from ebshrink.core.numerics.arrays import Array, field_names
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, numbers, refuse_first, whole_number_in

# No fit returns as many.
MOST_NORMALS = 128
# In the caller's units. The farthest normal of a fit to the largest estimates stays below this.
_WIDEST = 1e10 * LARGEST
_TINY = 1e-300
# The cell of a coarse summary that the largest z would have with the least s.
_FARTHEST = 16 * (2 * math.log(LARGEST) + 2)


def saved_fields(given: object, place: str, names: Collection[str]) -> Mapping[str, object]:
    if isinstance(given, Mapping) and given.get("version") != VERSION:
        raise InputError("is not known here; it may need a later ebshrink", f"{place}.version")
    return _object(given, place, ("version", *names))


def parse_uncertainty(given: object, place: str) -> Uncertainty:
    """The inverse of `Uncertainty.to_dict`."""
    saved = saved_fields(given, place, SAVED)

    def number(name: str, minimum: float, maximum: float) -> float:
        return number_in(saved.get(name), f"{place}.{name}", minimum, maximum)

    unit = number("unit", 0.5 / LARGEST, 2 * LARGEST)
    ranges = {
        "weight": (_TINY, 1.0),
        "mean": (-_WIDEST / unit, _WIDEST / unit),
        "sd": (1 / (_WIDEST * unit), _WIDEST / unit),
        "p_value": (_TINY, 1.0),
        "rate": (0.0, 1.0),
    }

    def table(name: str, least: int) -> Array:
        return saved_table(
            saved.get(name), f"{place}.{name}", least, {key: ranges[key] for key in TABLES[name]}
        )

    return Uncertainty(
        rows=whole_number_in(saved.get("rows"), f"{place}.rows", 1, 2**53),
        unit=unit,
        centre=number("centre", -_WIDEST, _WIDEST),
        reference=number("reference", -_WIDEST, _WIDEST),
        broad=table("broad", 1),
        cautious=table("cautious", 1),
        null_odds=number("null_odds", _TINY, 1 / _TINY),
        leading=table("leading", 0),
        blank_error=number("blank_error", 0, _WIDEST) if "blank_error" in saved else np.inf,
    )


def is_coarse(given: object) -> bool:
    return isinstance(given, Mapping) and given.get("version") == coarse.VERSION and "points" in given


def parse_coarse(given: object, place: str) -> coarse.CoarseSummary:
    """The inverse of `CoarseSummary.to_dict`."""
    saved = _object(given, place, ("version", *field_names(coarse.CoarseSummary)))
    ranges = dict(
        zip(
            coarse.COLUMNS,
            ((-_FARTHEST, _FARTHEST), (-_FARTHEST / 4, _FARTHEST / 4), (1, coarse.MOST_ROWS)),
            strict=True,
        )
    )
    points, referenced = (
        saved_table(saved.get(name), f"{place}.{name}", 1, ranges, coarse.MOST_ROWS).T
        if name in saved or name == "points"
        else None
        for name in ("points", "referenced")
    )
    assert points is not None
    if not isinstance(mode_is_fitted := saved.get("mode_is_fitted"), bool):
        raise InputError("must be true or false", f"{place}.mode_is_fitted")
    leading = saved_table(
        saved.get("leading"), f"{place}.leading", 1, {"p_value": (_TINY / 2, 1.0)}, tuning.LEADING_ROWS
    )
    return coarse.CoarseSummary(
        number_in(saved.get("unit"), f"{place}.unit", 0.5 / LARGEST, 2 * LARGEST),
        number_in(saved.get("centre"), f"{place}.centre", -_WIDEST, _WIDEST),
        number_in(saved.get("reference"), f"{place}.reference", -_WIDEST, _WIDEST),
        mode_is_fitted,
        points,
        referenced,
        np.sort(leading.ravel()),
    )


def _object(given: object, place: str, names: Collection[str]) -> Mapping[str, object]:
    if not isinstance(given, Mapping):
        raise InputError("must be the object that a fit returned", place)
    for name in given:
        if name not in names:
            raise InputError(f"has no field {quoted(name)}; send it as the fit returned it", place)
    return given


def saved_table(
    given: object, place: str, least: int, ranges: Mapping[str, tuple[float, float]], most: int = MOST_NORMALS
) -> Array:
    """From an object of equally long lists, whose numbers lie within their ranges."""
    saved, columns = _object(given, place, ranges), []
    for name, (minimum, maximum) in ranges.items():
        values, here = saved.get(name), f"{place}.{name}"
        if not isinstance(values, list | tuple) or not least <= len(values) <= most:
            raise InputError(f"must be a list of {least} to {most} numbers", here)
        column = numbers(values, here)
        is_outside = ~((column >= minimum) & (column <= maximum))
        refuse_first(is_outside, f"must be a number from {minimum:g} to {maximum:g}", here)
        columns.append(column)
    if len(set(map(len, columns))) > 1:
        raise InputError("its lists must be equally long", place)
    return np.transpose(columns)
