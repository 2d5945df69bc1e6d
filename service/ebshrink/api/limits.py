"""The limits on a request, checked before its memory is spent."""

from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ebshrink.api.jobs import Call
from ebshrink.api.problems import check_limit, past_limit
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.outputs.registry import DEFAULT_OUTPUTS
from ebshrink.tables.limits import Limits, TableTooLargeError

# z, s, df and group.
MOST_COLUMNS = 4
# Room for a saved prior and fit for each group.
STRUCTURE_PER_GROUP = 20
# A parsed value is a Python object and a pointer to it; a key, list or object takes more.
BYTES_PER_ITEM, BYTES_PER_STRUCTURE = 32, 200
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'",:[]{}'))
_TABLE_SETTINGS = {"bytes": "max_body_size", "rows": "max_rows", "cells": "max_values"}


def check_json(text: bytes, call: Call) -> None:
    """Judge JSON by its punctuation, as parsing takes up to forty times the size of the text."""
    settings = call.settings
    most_structure = STRUCTURE_PER_GROUP * (settings.max_groups + settings.max_components)
    most_items = MOST_COLUMNS * settings.max_rows + most_structure
    marks = bytearray()
    for block in _punctuation(text):
        marks += block
        if len(marks) > most_items + 2 * most_structure:
            break
    items = marks.count(b",")
    if items >= settings.max_rows and b"," * settings.max_rows in marks:
        raise past_limit(f"a list is past the limit of {settings.max_rows:,} rows", "max_rows")
    check_limit(items, most_items, "values in a request", "max_rows")
    check_limit(len(marks) - items, 2 * most_structure, "brackets and keys", "max_groups")
    structure = np.frombuffer(marks.replace(b",", b""), np.uint8)
    if len(structure) > settings.max_depth:
        steps = np.isin(structure, list(b"[{")).astype(np.int32) - np.isin(structure, list(b"]}"))
        check_limit(int(steps.cumsum().max()), settings.max_depth, "levels of nesting", "max_depth")
    call.claim(len(text) + items * BYTES_PER_ITEM + len(structure) * BYTES_PER_STRUCTURE)


def _punctuation(text: bytes) -> Iterator[bytes]:
    """The commas, colons and brackets that are outside strings, a block at a time."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    in_string = False
    for start in range(0, len(text), MIB):
        marks = text[start : start + MIB].translate(None, _NOT_PUNCTUATION)
        parts = marks.replace(b'""', b"").split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0


def check_request(request: Mapping[str, Any], settings: Settings) -> tuple[int, int]:
    """Check a Python function's keywords. Returns the rows and the most values in the answer."""
    for name in ("z", "s", "df", "group", "u", "x"):
        check_limit(_length(request.get(name)), settings.max_rows, "rows", "max_rows", name)
    rows = max(_length(request.get(name)) for name in ("z", "u", "x"))

    check_limit(_length(request.get("groups")), settings.max_groups, "groups", "max_groups", "groups")
    if _length(request.get("group")) > settings.max_groups:
        # The core reports labels of the wrong type.
        with suppress(TypeError):
            check_limit(len(set(request["group"])), settings.max_groups, "groups", "max_groups", "group")
    components = max(_length(_get(prior, "components")) for prior in _priors(request))
    check_limit(components, settings.max_components, "components", "max_components", "prior")

    if "count" in request:
        values, field = max(rows, 1) * request["count"], "count"
    else:
        outputs = request.get("outputs", DEFAULT_OUTPUTS)
        columns = len(outputs) + _length(request.get("quantiles"))
        columns += components if "component_probabilities" in outputs else 0
        values, field = rows * columns, "outputs"
    check_values(values, settings, field)
    return rows, values


def check_values(count: int, settings: Settings, field: str) -> None:
    check_limit(count, settings.max_values, "values in an answer", "max_values", field)


def _priors(request: Mapping[str, Any]) -> Iterator[object]:
    yield request.get("prior")
    yield from request.get("priors", ())
    if isinstance(groups := request.get("groups"), list):
        yield from (_get(group, "prior") for group in groups)


def _get(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, Mapping) else None


def _length(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, Sized) and not isinstance(value, str) else 0


@contextmanager
def table_limits(settings: Settings) -> Iterator[Limits]:
    """The limits for the table reader, whose refusals leave the block as 413s."""
    try:
        yield Limits(bytes=settings.max_body_size, rows=settings.max_rows, cells=settings.max_values)
    except TableTooLargeError as error:
        if error.field not in _TABLE_SETTINGS:
            raise
        raise past_limit(str(error), _TABLE_SETTINGS[error.field]) from None
