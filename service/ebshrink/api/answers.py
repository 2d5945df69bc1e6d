"""Choosing an answer's format, and writing it as JSON."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import orjson

from ebshrink.api.jobs import Answer
from ebshrink.api.problems import Problem
from ebshrink.tables.formats import FORMATS

JSON = FORMATS["json"].media_type
ARROW = FORMATS["arrows"].media_type
# Long columns are written this many values at a time, so the first are on their way during the rest.
BLOCK = 2**15


def negotiate(accept: str, offered: Sequence[str]) -> str:
    """The offered media type that the Accept header likes best. Ties go to the one that it names first."""
    wishes: dict[str, tuple[float, int]] = {}
    for position, wish in enumerate((accept.lower().replace(" ", "") or "*/*").split(",")):
        media_range, _, parameters = wish.partition(";")
        try:
            quality = float(parameters.partition("q=")[2].partition(";")[0])
        except ValueError:
            quality = 1
        wishes.setdefault(media_range, (quality, -position))

    def liking(media_type: str) -> tuple[float, bool, int]:
        for media_range in (media_type, f"{media_type.partition('/')[0]}/*", "*/*"):
            if media_range in wishes:
                quality, order = wishes[media_range]
                return quality, media_range == media_type, order
        return 0, False, 0

    best = max(offered, key=liking)
    if not liking(best)[0] > 0:
        raise Problem(406, "not_acceptable", f"Accept must allow one of {', '.join(offered)}")
    return best


def json_answer(result: Mapping[str, object], rows: int) -> Answer:
    return Answer(JSON, _json_pieces(result) if _size(result) > BLOCK else [to_json(result)], rows)


def _size(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    return value.size if isinstance(value, np.ndarray) else 0


def to_json(value: object) -> bytes:
    # orjson hands over the arrays that are not contiguous, and writes null for what is not finite.
    return orjson.dumps(value, np.ascontiguousarray, orjson.OPT_SERIALIZE_NUMPY)


def _json_pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, dict) and value:
        for index, (name, item) in enumerate(value.items()):
            yield (b"," if index else b"{") + to_json(name) + b":"
            yield from _json_pieces(item)
        yield b"}"
    elif isinstance(value, np.ndarray) and value.size > BLOCK:
        step = max(1, BLOCK * len(value) // value.size)
        for start in range(0, len(value), step):
            yield b"".join([b"," if start else b"[", memoryview(to_json(value[start : start + step]))[1:-1]])
        yield b"]"
    else:
        yield to_json(value)
