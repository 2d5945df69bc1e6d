"""How much a printed number leaves open."""

import numpy as np

from ebshrink.core.numerics.arrays import Array, Mask

# Digits past these may be those of single precision, or of another program's approximations.
_MOST_DIGITS = 6
_MOST_DECIMALS = 12
_TINY = 1e-300
# How far from a whole number the arithmetic here can leave one.
_SLACK = 1e-13
# A column has fixed decimals if this share of its cells need all of them. Nine in ten are expected to.
_FULL_LENGTH = 1 / 3


def half_unit(values: Array) -> float:
    """Half of the last decimal place, if the column was rounded to two or more. Otherwise 0."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    shorter = 0.0
    for decimals in range(_MOST_DECIMALS + 1 if len(sizes) else 0):
        share = float(_is_whole(sizes * 10.0**decimals).mean())
        if share == 1:
            return 0.5 * 10.0**-decimals if decimals > 1 and 1 - shorter >= _FULL_LENGTH else 0.0
        shorter = share
    return 0.0


def bounds(values: Array) -> Array:
    """The least and the most that each value could have been before its last digit was rounded: (2, n)."""
    sizes = np.abs(values)
    leading = 10 ** np.floor(np.log10(np.where(sizes > _TINY, sizes, 1)))
    digits = np.full(len(values), _MOST_DIGITS)
    for fewer in range(_MOST_DIGITS - 1, 0, -1):
        digits[_is_whole(sizes / leading * 10.0 ** (fewer - 1))] = fewer
    half = 5 * leading * 10.0**-digits
    # Among p-values such as 0.25, a 1 is 1.00.
    fractions = half[sizes % 1 > 0]
    half = np.minimum(half, fractions.max() if len(fractions) and sizes[sizes > 0].max() <= 1 else 0.5)
    # A cell may have dropped its trailing zeros, but the column shows how many it had.
    if column := half_unit(values):
        half = np.minimum(half, np.maximum(column, 5 * leading * 10.0 ** -digits[sizes > 0].max()))
    half = np.where(sizes > _TINY, half, column or half[sizes > _TINY].min(initial=0.5))
    return np.array([values - np.where(values == 0, 0, half), values + half])


def _is_whole(values: Array) -> Mask:
    return np.asarray(np.abs(values - np.round(values)) <= _SLACK * values)


def written_zero(text: str) -> float:
    """The bound of a zero that shows its decimals, as 0.000 is below 0.0005. Otherwise 0."""
    decimals = text.partition(".")[2].rstrip("%")
    return 0.5 * 10.0 ** -len(decimals) if len(decimals) > 1 and decimals.isdecimal() else 0.0
