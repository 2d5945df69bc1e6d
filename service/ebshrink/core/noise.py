"""What is learnt about the errors before a prior is fitted. A prior keeps it, as its field `noise`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ebshrink.core.arrays import Broadcasting, Floats, is_just
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.inputs import number_in, suggestion
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.moderation import moderated, variance_prior, variance_sums
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.request import LARGEST, SMALLEST, FitOptions

NoiseFields: TypeAlias = Mapping[str, float]

_RANGES = {"variance_df": (0.0, MOST_DF), "variance_scale": (SMALLEST**2, LARGEST**2)}


@dataclass(frozen=True, eq=False)
class Noise(Broadcasting):
    """The fields of `noise`, ready to compute with. Each default changes nothing."""

    variance_df: Floats = 0.0
    variance_scale: Floats = 1.0

    def applied(self, rows: Rows) -> Rows:
        """From the rows as they were given to the rows that the prior sees."""
        if isinstance(rows, StudentRows) and not is_just(self.variance_df, 0):
            return moderated(rows, self.variance_df, self.variance_scale)
        return rows


def parse_noise(given: object, place: str) -> NoiseFields:
    if not isinstance(given, Mapping | None):
        raise InputError("must be an object, as a fitted prior has it", place)
    fields = {}
    for name, value in (given or {}).items():
        if name not in _RANGES:
            raise InputError(f"has no field {quoted(name)}; {suggestion(name, _RANGES)}", place)
        if value is not None:
            fields[name] = number_in(value, f"{place}.{name}", *_RANGES[name])
    if bool(fields.get("variance_df")) != ("variance_scale" in fields):
        raise InputError("a variance_df above 0 and a variance_scale need each other", place)
    return fields


def with_noise(data: Dataset, given: NoiseFields, options: FitOptions) -> Dataset:
    """The rows as a prior is to see them. Their `noise` has the fields that were given, and those learnt."""
    fields = dict(given)
    if data.has_df and options.moderated:
        fields.pop("variance_scale", None)
        fields["variance_df"] = 0.0
    elif data.has_df and "variance_df" not in fields:
        fields |= variance_prior(data.total(variance_sums))
    if fields:
        data = data.changed(Noise(**fields).applied)
        data.noise = fields
    return data
