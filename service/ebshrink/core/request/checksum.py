"""One number for a saved object, which an edit changes and a trip through JSON at 15 digits does not."""

import math
from collections.abc import Iterator, Mapping, Sequence
from zlib import crc32

import numpy as np

_TOLERANCE = 1e-6


def checksum(value: object) -> float:
    return round(math.fsum(_terms(value, "")), 9)


def matches(saved: object, found: Sequence[float]) -> bool:
    """As far as both go. R writes a list of one number as that number."""
    return all(
        abs(a - b) < _TOLERANCE for a, b in zip(np.ravel(np.asarray(saved, float)), found, strict=False)
    )


def _terms(value: object, place: str) -> Iterator[float]:
    """Each is smooth in its number, with a phase that depends on where that stands."""
    if isinstance(value, int | float):
        if value:
            yield math.sin(crc32(f"{place}{value > 0}".encode()) % 1000 + math.log(abs(value)))
    elif isinstance(value, str):
        yield math.sin(crc32(f"{place}={value}".encode(errors="replace")))
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from _terms(each, f"{place}[{index}]")
    elif isinstance(value, Mapping):
        for name, each in value.items():
            yield from _terms(each, f"{place}.{name}")
