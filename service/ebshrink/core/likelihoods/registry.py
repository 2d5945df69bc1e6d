"""Every kind of noise and of selection. A prior's `noise`, its checks and its schema all follow from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.base import NoiseFields, NoiseModel, SelectionRule
from ebshrink.core.likelihoods.unequal_tests import UnequalTests
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.request.calls import checked_value
from ebshrink.core.request.declaration import REQUIRED, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion

T = TypeVar("T")


def _kind(module: str, name: str) -> Any:
    return getattr(import_module(f"ebshrink.core.likelihoods.{module}"), name)


# They are applied in this order.
NOISE_MODELS: list[type[NoiseModel]] = [
    _kind("moderation", "Moderation"),
    _kind("inflation", "Inflation"),
]
SELECTION_RULES: list[type[SelectionRule]] = [
    _kind("rules", "Edge"),
    _kind("rules", "Size"),
    _kind("rules", "Sign"),
    _kind("rules", "BestOf"),
]
NOISE_FIELDS = {
    name: entry
    for kind in [*NOISE_MODELS, *SELECTION_RULES, UnequalTests]
    for name, entry in declared(kind).items()
}
SELECTION_FIELDS = [name for rule in SELECTION_RULES for name in declared(rule)]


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
            fields[name] = checked_value(value, f"{place}.{name}", NOISE_FIELDS[name])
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

    @property
    def steps(self) -> tuple[float, ...]:
        return tuple(step / self.inflation for each in self.rules for step in each.steps)

    @property
    def two_sided(self) -> SelectionRule | None:
        if all(each.two_sided is each for each in self.rules):
            return self
        rules = [rule for each in self.rules if (rule := each.two_sided)]
        return replace(self, rules=rules) if rules else None

    def probability(self, rows: Rows) -> Array:
        return np.asarray(np.prod([each.probability(self._as_given(rows)) for each in self.rules], axis=0))

    def edges(self, rows: Rows) -> list[Floats]:
        return [edge / self.inflation for each in self.rules for edge in each.edges(self._as_given(rows))]

    def _as_given(self, rows: Rows) -> Rows:
        return rows.at(rows.z, rows.s / self.inflation)


@dataclass(frozen=True)
class Noise:
    """A prior's `noise`, ready to compute with. Selection changes a fit, but no row's posterior."""

    models: Sequence[NoiseModel] = ()
    rule: SelectionRule | None = None
    unequal_tests: Sequence[UnequalTests] = ()

    @classmethod
    def of(cls, fields: NoiseFields) -> "Noise":
        if not fields:
            return cls()
        rules = _in_force(SELECTION_RULES, fields)
        rule = _AllOf(rules=rules, inflation=fields.get("inflation", 1.0)) if rules else None
        return cls(tuple(_in_force(NOISE_MODELS, fields)), rule, _in_force([UnequalTests], fields))

    def applied(self, rows: Rows, tests: Array | None = None) -> Rows:
        """From the rows as they were given, with their `best_of`, to the rows that the prior sees."""
        if self.unequal_tests and tests is not None:
            rows = self.unequal_tests[0].applied(rows, tests)
        for model in self.models:
            rows = model.applied(rows)
        return rows
