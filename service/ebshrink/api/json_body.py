"""A JSON body as a request's fields.

Columns of numbers are nearly all of a long body. They are lifted out first, and read into arrays a block at a
time. What is left, or the whole body if anything is amiss, goes to the one parser that reports errors.
"""

import codecs
import re
import secrets
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import orjson
import pydantic_core

from ebshrink.api.jobs import Call
from ebshrink.api.limits import check_json, list_too_long
from ebshrink.api.settings import Settings
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.errors import InputError

# It reads a block without nulls twice as fast as orjson does, but has no wheel for Python 3.14.
simdjson = import_module("simdjson") if find_spec("simdjson") else None
# A block's text and its parsed form then stay in the processor's cache.
BLOCK_BYTES = 2**17
# Left in a lifted column's place, to show that it was the request's own field and no inner or repeated key.
_MARK = secrets.token_hex(16)
# Texts, true and false, which would all pass for numbers.
_NOT_IN_NUMBERS = (b'"', b"t", b"f")


def json_fields(text: bytes, request_type: type, call: Call) -> dict[str, object]:
    names = [name for name, entry in declared(request_type).items() if entry.kind is Kind.COLUMN]
    rest, columns = _lift_columns(text, names, call.settings)
    if columns:
        with suppress(InputError):
            fields = _parsed(rest, request_type, call)
            if all(fields.get(name) == [_MARK] for name in columns):
                return fields | columns
    return _parsed(text, request_type, call)


def _parsed(text: bytes, request_type: type, call: Call) -> dict[str, object]:
    check_json(text, request_type, call)
    try:
        fields = pydantic_core.from_json(text.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("the body must be a JSON object")
    return fields


def _lift_columns(text: bytes, names: list[str], settings: Settings) -> tuple[bytes, dict[str, Array]]:
    """The text with a mark inside each of these lists that holds only numbers, and those numbers."""
    opening = re.compile(rf'"({"|".join(names)})"\s*:\s*\['.encode())
    kept, columns, place = [], {}, 0
    for _ in names:
        if not (found := opening.search(text, place)) or found[1].decode() in columns:
            break
        end = text.find(b"]", found.end())
        if (column := _numbers(text, found.end(), end, settings)) is None:
            break
        kept += [text[place : found.end()], f'"{_MARK}"'.encode()]
        columns[found[1].decode()], place = column, end
    return b"".join([*kept, text[place:]]) if columns else text, columns


def _numbers(text: bytes, start: int, end: int, settings: Settings) -> Array | None:
    """Those between two brackets, with NaN for null. None if there is anything else, or nothing."""
    parts, count = [], 0
    while start <= end:
        stop = end if end - start <= BLOCK_BYTES else text.rfind(b",", start, start + BLOCK_BYTES)
        block = b"".join([b"[", memoryview(text)[start : max(start, stop)], b"]"])
        if (part := _block_numbers(block)) is None or not len(part):
            return None
        parts.append(part)
        start, count = stop + 1, count + len(part)
        if count > settings.max_rows:
            raise list_too_long(settings)
    return np.concatenate(parts) if parts else None


def _block_numbers(block: bytes) -> Array | None:
    if any(mark in block for mark in _NOT_IN_NUMBERS):
        return None
    if b"N" in block:
        block = block.replace(b"NaN", b"null")
    with suppress(ValueError, TypeError, RuntimeError):
        if simdjson and b"n" not in block:
            return np.frombuffer(simdjson.Parser().parse(block).as_buffer(of_type="d"))
        return np.fromiter(orjson.loads(block), float)
    return None
