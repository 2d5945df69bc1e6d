"""Reading back the `uncertainty` of a saved prior."""

from collections.abc import Collection, Mapping

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.calibration import coarse
from ebshrink.core.calibration.scoring import SAVED, TABLES, VERSION, Uncertainty
from ebshrink.core.numerics.arrays import Array, field_names, quietly
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, numbers, refuse_first, whole_number_in

# No fit returns as many.
MOST_NORMALS = 128
# In the caller's units. The farthest normal of a fit to the largest estimates stays below this.
_WIDEST = 1e10 * LARGEST
_TINY = 1e-300
# No z and s are this many cells of a coarse summary apart.
_FARTHEST_CELL = 10_000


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
    return isinstance(given, Mapping) and given.get("version") == coarse.VERSION


@quietly
def parse_coarse(given: object, place: str) -> coarse.CoarseSummary:
    """The inverse of `CoarseSummary.to_dict`."""
    saved = _object(given, place, ("version", *field_names(coarse.CoarseSummary)))
    unit = number_in(saved.get("unit"), f"{place}.unit", 0.5 / LARGEST, 2 * LARGEST)

    def histogram(name: str) -> Array:
        here, cells = f"{place}.{name}", (-_FARTHEST_CELL, _FARTHEST_CELL)
        ranges = dict(zip(coarse.COLUMNS, (cells, cells, (1, coarse.MOST_ROWS)), strict=True))
        table = saved_table(saved.get(name), here, 1, ranges, coarse.MOST_ROWS).T
        if (table % 1).any() or table[2].sum() > coarse.MOST_ROWS:
            raise InputError(f"must hold whole numbers, and count at most {coarse.MOST_ROWS:,} rows", here)
        rows = coarse.cell_points(table, unit).rows
        if not (np.abs(rows.z).max() < _WIDEST and 1 / _WIDEST < rows.s.min() <= rows.s.max() < _WIDEST):
            raise InputError("has a cell that no row could lie in", here)
        return table

    points, referenced = histogram("points"), histogram("referenced") if "referenced" in saved else None
    if not isinstance(mode_is_fitted := saved.get("mode_is_fitted"), bool):
        raise InputError("must be true or false", f"{place}.mode_is_fitted")
    leading = saved_table(
        saved.get("leading"), f"{place}.leading", 1, {"p_value": (_TINY / 2, 1.0)}, tuning.LEADING_ROWS
    )
    return coarse.CoarseSummary(
        unit,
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
