"""Writing a result as JSON or Arrow, whichever the caller accepts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from ebshrink.api.jobs import Answer, Piece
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


def json_answer(result: dict[str, Any], rows: int, values: int = 0) -> Answer:
    return Answer(JSON, _json_pieces(result) if values > BLOCK else [_json(result)], rows)


def arrow_answer(result: dict[str, Any], rows: int) -> Answer:
    from ebshrink.wire import result_pieces

    return Answer(ARROW, result_pieces(result), rows)


def _json(value: object) -> bytes:
    # orjson hands over the arrays that are not contiguous, and writes null for what is not finite.
    return orjson.dumps(value, np.ascontiguousarray, orjson.OPT_SERIALIZE_NUMPY)


def _json_pieces(value: object) -> Iterator[Piece]:
    if isinstance(value, dict) and value:
        for index, (name, item) in enumerate(value.items()):
            yield (b"," if index else b"{") + _json(name) + b":"
            yield from _json_pieces(item)
        yield b"}"
    elif isinstance(value, np.ndarray) and value.size > BLOCK:
        step = max(1, BLOCK * len(value) // value.size)
        for start in range(0, len(value), step):
            yield b"".join([b"," if start else b"[", memoryview(_json(value[start : start + step]))[1:-1]])
        yield b"]"
    else:
        yield _json(value)
