"""The limits on a request, checked before its memory is spent."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from ebshrink.api.jobs import VALUE_BYTES, Call
from ebshrink.api.problems import Problem, check_limit, past_limit
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.outputs.registry import DEFAULT_OUTPUTS
from ebshrink.core.parallel import answer_guard
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.options import JOINT_OUTPUTS, JointColumns
from ebshrink.tables.limits import Limits, TableTooLargeError

# Room for a saved prior, with its uncertainty, and a fit for each group.
STRUCTURE_PER_GROUP, ITEMS_PER_GROUP = 120, 200
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'",:[]{}'))
_TABLE_SETTINGS = {"bytes": "max_body_size", "rows": "max_rows", "cells": "max_values"}


def check_json(text: bytes, request_type: type, call: Call) -> None:
    """Judge JSON by its punctuation, as parsing takes up to forty times the size of the text."""
    settings = call.settings
    priors = settings.max_groups + settings.max_components
    columns = sum(entry.is_per_row for entry in declared(request_type).values())
    most_items = max(columns * settings.max_rows, settings.max_values) + ITEMS_PER_GROUP * priors
    most_structure = STRUCTURE_PER_GROUP * priors
    marks = bytearray()
    for block in _punctuation(text):
        marks += block
        if len(marks) > most_items + most_structure:
            break
    items = marks.count(b",")
    if items >= settings.max_rows and b"," * settings.max_rows in marks:
        raise list_too_long(settings)
    if items > most_items:
        raise past_limit(f"past the limit of {most_items:,} values in a request", "max_values")
    if len(marks) - items > most_structure:
        raise past_limit(f"past the limit of {most_structure:,} brackets and keys", "max_groups")
    structure = np.frombuffer(marks.replace(b",", b""), np.uint8)
    if len(structure) > settings.max_depth:
        steps = np.isin(structure, list(b"[{")).astype(np.int32) - np.isin(structure, list(b"]}"))
        check_limit(int(steps.cumsum().max()), settings, "max_depth", "levels of nesting")


def list_too_long(settings: Settings) -> Problem:
    return past_limit(f"a list is past the limit of {settings.max_rows:,} rows", "max_rows")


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


def admit(request: Mapping[str, object], request_type: type, call: Call) -> int:
    """Check a function's keywords against the limits, and claim the answer's size. Returns the rows."""
    if issubclass(request_type, JointColumns):
        return _admit_joint(request, call)
    settings, rows = call.settings, 0
    for name, entry in declared(request_type).items():
        value = request.get(name)
        if entry.is_per_row and isinstance(value, list | np.ndarray):
            rows = max(rows, len(value))
            check_limit(rows, settings, "max_rows", "rows", name)
            if name == "group":
                with suppress(TypeError):  # the core reports labels of the wrong type
                    check_limit(len(set(value)), settings, "max_groups", "groups", name)
        elif entry.kind is Kind.COVARIATES and isinstance(value, Mapping):
            check_limit(rows * len(value), settings, "max_values", "values of covariates", name)
        elif entry.kind is Kind.GROUPS:
            check_limit(len(_items(request, name)), settings, "max_groups", "groups", name)
    components = max(len(_items(prior, "components")) for prior in _priors_in(request))
    check_limit(components, settings, "max_components", "components", "prior")

    def claim(values: int, field: str = "outputs") -> None:
        check_limit(values, settings, "max_values", "values in an answer", field)
        call.claim(VALUE_BYTES * values)

    if isinstance(count := request.get("count"), int):
        claim(max(rows, 1) * max(count, 0), "count")
    else:
        outputs = _items(request, "outputs") if "outputs" in request else DEFAULT_OUTPUTS
        listed = components if "component_probabilities" in outputs else 0
        claim(rows * (len(outputs) + len(_items(request, "quantiles")) + listed))
    # How many components a fit will find is known only then, before any row is scored.
    answer_guard.set(claim)
    return rows


def _admit_joint(request: Mapping[str, object], call: Call) -> int:
    """Each cell counts as a row, as it does in a long table. Returns the cells."""
    settings, z = call.settings, request.get("z")
    rows = len(z) if isinstance(z, list | np.ndarray) else 0
    first = z[0] if isinstance(z, list | np.ndarray) and rows else None
    conditions = len(first) if isinstance(first, list | np.ndarray) else 0
    check_limit(rows * conditions, settings, "max_rows", "cells", "z")
    components = len(_items(request.get("prior"), "components"))
    check_limit(components, settings, "max_components", "components", "prior")
    contrasts = request.get("contrasts")
    targets = conditions + (len(contrasts) if isinstance(contrasts, Sized) else 0)
    each, field = len(_items(request, "outputs") if "outputs" in request else JOINT_OUTPUTS), "outputs"
    if isinstance(count := request.get("count"), int):
        each, field = max(count, 0), "count"
    values = rows * targets * each
    check_limit(values, settings, "max_values", "values in an answer", field)
    call.claim(VALUE_BYTES * values)
    return rows * conditions


def _priors_in(request: Mapping[str, object]) -> Iterator[object]:
    """With the base of any terms. The fields are unchecked, so any may be of a wrong type."""
    saved = [_field(group, "prior") for group in _items(request, "groups")]
    for prior in (request.get("prior"), *_items(request, "priors"), *saved):
        yield from (prior, _field(_field(prior, "terms"), "base"))


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else None


def _items(value: object, name: str) -> Sequence[object]:
    items = _field(value, name)
    return items if isinstance(items, list | tuple) else ()


@dataclass(frozen=True, kw_only=True)
class _ClaimingLimits(Limits):
    """A few bytes can unpack to a great many, and the readers say how many before they do."""

    call: Call

    def check_bytes(self, count: int) -> None:
        super().check_bytes(count)
        self.call.claim(count)

    def check_shape(self, rows: int, columns: int) -> None:
        super().check_shape(rows, columns)
        self.call.claim(VALUE_BYTES * rows * columns)


@contextmanager
def table_limits(call: Call) -> Iterator[Limits]:
    """The limits for the table reader, whose refusals leave the block as 413s."""
    settings = call.settings
    try:
        yield _ClaimingLimits(settings.max_body_size, settings.max_rows, settings.max_values, call=call)
    except TableTooLargeError as error:
        if error.field not in _TABLE_SETTINGS:
            raise
        raise past_limit(str(error), _TABLE_SETTINGS[error.field]) from None
