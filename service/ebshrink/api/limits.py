"""The limits on a request, checked before its memory is spent."""

from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from ebshrink.api.costs import ARROW_VALUE, items_of, joint_cost, priors_in, work_cost
from ebshrink.api.jobs import Call, Cost, reading_cost
from ebshrink.api.problems import Problem, check_limit, past_limit
from ebshrink.api.settings import MIB, Settings
from ebshrink.core.outputs.registry import DEFAULT_OUTPUTS
from ebshrink.core.parallel import answer_guard
from ebshrink.core.priors.families.registry import AUTO
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.options import JOINT_OUTPUTS, JointColumns, TotalRequest
from ebshrink.tables.limits import Limits, TableTooLargeError

# Room for a saved prior, with its uncertainty, and a fit for each group.
STRUCTURE_PER_GROUP, ITEMS_PER_GROUP = 120, 200
# A parsed value is a Python object and a pointer to it; a key, list or object takes more.
BYTES_PER_ITEM, BYTES_PER_STRUCTURE = 32, 200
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
    call.claim(Cost(memory=len(text) + items * BYTES_PER_ITEM + len(structure) * BYTES_PER_STRUCTURE))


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


def admit(request: Mapping[str, object], request_type: type, call: Call, per_value: Cost) -> int:
    """Check a function's keywords against the limits, and claim what they will cost. Returns the rows."""
    if issubclass(request_type, JointColumns):
        return _admit_joint(request, call, per_value)
    if request_type is TotalRequest:
        request = {"weights": 1, **request}
    settings, rows, groups = call.settings, 0, 1
    for name, entry in declared(request_type).items():
        value = request.get(name)
        if entry.is_per_row and isinstance(value, list | np.ndarray):
            rows = max(rows, len(value))
            check_limit(rows, settings, "max_rows", "rows", name)
            if name == "group":
                with suppress(TypeError):  # the core reports labels of the wrong type
                    groups = max(groups, len(set(value)))
                check_limit(groups, settings, "max_groups", "groups", name)
        elif entry.kind is Kind.COVARIATES and isinstance(value, Mapping):
            check_limit(rows * len(value), settings, "max_values", "values of covariates", name)
        elif entry.kind is Kind.GROUPS:
            check_limit(len(items_of(request, name)), settings, "max_groups", "groups", name)
        elif entry.kind is Kind.PRIORS and not value:
            request = {**request, name: [AUTO]}
    components = max(len(items_of(prior, "components")) for prior in priors_in(request))
    check_limit(components, settings, "max_components", "components", "prior")

    def claim(values: int, field: str = "outputs") -> None:
        check_limit(values, settings, "max_values", "values in an answer", field)
        call.claim(work_cost(request, rows, groups, values).plus(per_value, rows + values))

    if isinstance(count := request.get("count"), int):
        claim(max(rows, 1) * max(count, 0), "count")
    else:
        outputs = items_of(request, "outputs") if "outputs" in request else DEFAULT_OUTPUTS
        listed = components if "component_probabilities" in outputs else 0
        claim(rows * (len(outputs) + len(items_of(request, "quantiles")) + listed))
    # How many components a fit will find is known only then, before any row is scored.
    answer_guard.set(claim)
    return rows


def _admit_joint(request: Mapping[str, object], call: Call, per_value: Cost) -> int:
    """Each cell counts as a row, as it does in a long table. Returns the cells."""
    settings, z = call.settings, request.get("z")
    rows = len(z) if isinstance(z, list | np.ndarray) else 0
    first = z[0] if isinstance(z, list | np.ndarray) and rows else None
    conditions = len(first) if isinstance(first, list | np.ndarray) else 0
    check_limit(rows * conditions, settings, "max_rows", "cells", "z")
    components = len(items_of(request.get("prior"), "components"))
    check_limit(components, settings, "max_components", "components", "prior")
    contrasts = request.get("contrasts")
    targets = conditions + (len(contrasts) if isinstance(contrasts, Sized) else 0)
    each, field = len(items_of(request, "outputs") if "outputs" in request else JOINT_OUTPUTS), "outputs"
    if isinstance(count := request.get("count"), int):
        each, field = max(count, 0), "count"
    values = rows * targets * each
    check_limit(values, settings, "max_values", "values in an answer", field)
    call.claim(joint_cost(request, rows, conditions, targets).plus(per_value, values))
    return rows * conditions


@dataclass(frozen=True, kw_only=True)
class _ClaimingLimits(Limits):
    """A few bytes can unpack to a great many, and the readers say how many before they do."""

    call: Call
    per_cell: Cost

    def check_bytes(self, count: int) -> None:
        super().check_bytes(count)
        self.call.claim(reading_cost(count))

    def check_shape(self, rows: int, columns: int) -> None:
        super().check_shape(rows, columns)
        self.call.claim(Cost().plus(self.per_cell, rows * columns))


@contextmanager
def table_limits(call: Call, per_cell: Cost = ARROW_VALUE) -> Iterator[Limits]:
    """The limits for the table reader, whose refusals leave the block as 413s."""
    settings = call.settings
    try:
        yield _ClaimingLimits(
            settings.max_body_size, settings.max_rows, settings.max_values, call=call, per_cell=per_cell
        )
    except TableTooLargeError as error:
        if error.field not in _TABLE_SETTINGS:
            raise
        raise past_limit(str(error), _TABLE_SETTINGS[error.field]) from None
