"""Every kind of noise and of selection. A prior's `noise`, its checks and its schema all follow from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.base import NoiseFields, NoiseModel, SelectionRule
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.declaration import REQUIRED, Kind, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, suggestion

T = TypeVar("T")


def _kind(module: str, name: str) -> Any:
    return getattr(import_module(f"ebshrink.core.likelihoods.{module}"), name)


# They are applied in this order.
NOISE_MODELS: list[type[NoiseModel]] = [
    _kind("moderation", "Moderation"),
    _kind("inflation", "Inflation"),
]
SELECTION_RULES: list[type[SelectionRule]] = [
    _kind("edge", "Edge"),
]
NOISE_FIELDS = {
    name: entry for kind in [*NOISE_MODELS, *SELECTION_RULES] for name, entry in declared(kind).items()
}


def parse_noise(given: object, place: str) -> NoiseFields:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError("must be an object, as a fitted prior has it", place)
    fields: NoiseFields = {}
    for name, value in given.items():
        if name not in NOISE_FIELDS:
            raise InputError(f"has no field {quoted(name)}; {suggestion(name, NOISE_FIELDS)}", place)
        if value is not None:
            entry = NOISE_FIELDS[name]
            is_number = entry.kind is Kind.NUMBER
            fields[name] = number_in(value, f"{place}.{name}", *entry.within) if is_number else value
    for model in NOISE_MODELS:
        fields = model.checked(fields, place)
    for entries in map(declared, [*NOISE_MODELS, *SELECTION_RULES]):
        lacking = [
            name for name, entry in entries.items() if entry.default is REQUIRED and name not in fields
        ]
        if lacking and (present := [name for name in entries if name in fields]):
            raise InputError(f"{present[0]} needs {lacking[0]}", place)
    return fields


def _in_force(kinds: Sequence[type[T]], fields: NoiseFields) -> list[T]:
    owned = ((kind, {name: fields[name] for name in declared(kind) if name in fields}) for kind in kinds)
    return [kind(**own) for kind, own in owned if own]


@dataclass(frozen=True, kw_only=True)
class _AllOf(SelectionRule):
    """A row had to pass each of these rules, which saw its s before `inflation`."""

    rules: Sequence[SelectionRule]
    inflation: float

    @property
    def is_scale_free(self) -> bool:
        return all(each.is_scale_free for each in self.rules)

    def probability(self, z: Array, s: Array) -> Array:
        return np.asarray(np.prod([each.probability(z, s / self.inflation) for each in self.rules], axis=0))

    def edges(self, s: Array) -> list[Array]:
        return [edge / self.inflation for each in self.rules for edge in each.edges(s / self.inflation)]


@dataclass(frozen=True)
class Noise:
    """A prior's `noise`, ready to compute with. Selection changes a fit, but no row's posterior."""

    models: Sequence[NoiseModel] = ()
    rule: SelectionRule | None = None

    @classmethod
    def of(cls, fields: NoiseFields) -> "Noise":
        if not fields:
            return cls()
        rules = _in_force(SELECTION_RULES, fields)
        rule = _AllOf(rules=rules, inflation=fields.get("inflation", 1.0)) if rules else None
        return cls(tuple(_in_force(NOISE_MODELS, fields)), rule)

    def applied(self, rows: Rows) -> Rows:
        """From the rows as they were given to the rows that the prior sees."""
        for model in self.models:
            rows = model.applied(rows)
        return rows
