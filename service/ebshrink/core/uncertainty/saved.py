"""Reading back the `uncertainty` of a saved prior."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.inputs import number_in, whole_number_in
from ebshrink.core.request import LARGEST
from ebshrink.core.uncertainty.scoring import VERSION, Uncertainty

_NAMES = ("version", *(each.name for each in fields(Uncertainty)))
# No fit returns as many.
_MOST_ENTRIES = 100
# In the caller's units. The farthest normal of a fit to the largest estimates stays below this.
_WIDEST = 1e10 * LARGEST
_TINY = 1e-300


def parse_uncertainty(given: object, place: str) -> Uncertainty:
    """The inverse of `Uncertainty.to_dict`."""
    if not isinstance(given, Mapping):
        raise InputError("must be the object that a fit returned", place)
    if (version := given.get("version")) != VERSION or isinstance(version, bool):
        raise InputError(f"must be {VERSION}; a larger one needs a later ebshrink", f"{place}.version")
    for name in given:
        if name not in _NAMES:
            raise InputError(f"has no field {quoted(name)}; send it as the fit returned it", place)

    def number(name: str, minimum: float, maximum: float) -> float:
        return number_in(given.get(name), f"{place}.{name}", minimum, maximum)

    def table(name: str, least: int, ranges: Sequence[tuple[float, float]]) -> Array:
        return _table(given.get(name), f"{place}.{name}", least, ranges)

    unit = number("unit", 0.5 / LARGEST, 2 * LARGEST)
    widest = _WIDEST / unit
    normals = [(_TINY, 1.0), (-widest, widest), (1 / (_WIDEST * unit), widest)]
    return Uncertainty(
        rows=whole_number_in(given.get("rows"), f"{place}.rows", 1, 2**53),
        unit=unit,
        centre=number("centre", -_WIDEST, _WIDEST),
        reference=number("reference", -_WIDEST, _WIDEST),
        broad=table("broad", 1, normals),
        cautious=table("cautious", 1, normals),
        null_odds=number("null_odds", _TINY, 1 / _TINY),
        leading=table("leading", 0, [(_TINY, 1.0), (0.0, 1.0)]),
    )


def _table(given: object, place: str, least: int, ranges: Sequence[tuple[float, float]]) -> Array:
    """A list of lists, whose numbers lie within their column's range."""
    if not isinstance(given, list | tuple) or not least <= len(given) <= _MOST_ENTRIES:
        raise InputError(f"must be a list of {least} to {_MOST_ENTRIES} entries", place)
    table = np.empty((len(given), len(ranges)))
    for row, entry in enumerate(given):
        if not isinstance(entry, list | tuple) or len(entry) != len(ranges):
            raise InputError(f"must be a list of {len(ranges)} numbers", f"{place}[{row}]")
        for column, limits in enumerate(ranges):
            table[row, column] = number_in(entry[column], f"{place}[{row}][{column}]", *limits)
    return table
