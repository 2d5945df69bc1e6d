"""What is known about each row beside its estimate: columns of numbers or of labels, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import is_missing, label_text, numbers, require_length

MOST_COVARIATES = 20
# The standard error, which is a covariate that needs no column.
OWN_ERROR = "s"
MISSING = -1
_DAY, _EPOCH = np.timedelta64(1, "D"), datetime(1970, 1, 1, tzinfo=UTC)
_LABEL = str | bool | np.bool_


@dataclass(frozen=True, eq=False)
class Labels:
    """`codes` has each row's place among `names`, or MISSING."""

    names: Sequence[str]
    codes: Indices

    @classmethod
    def of(cls, labels: Sequence[str | None]) -> "Labels":
        names = [label for label in dict.fromkeys(labels) if label is not None]
        code_of: dict[str | None, int] = {None: MISSING, **{name: code for code, name in enumerate(names)}}
        return cls(names, np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, places: Indices | slice) -> "Labels":
        codes = self.codes[places]
        if len(codes) >= len(self.names):
            return Labels(self.names, codes)
        # Work on a few rows should not grow with the names of all the others.
        used, codes = np.unique(np.append(MISSING, codes), return_inverse=True)
        return Labels([self.names[code] for code in used[1:].tolist()], codes[1:] - 1)

    def tolist(self) -> list[str | None]:
        return list(np.array([*self.names, None], object)[self.codes])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:].tolist()
        return dict(compress(zip(self.names, counts, strict=True), counts))


Covariates: TypeAlias = Mapping[str, Array | Labels]


def joined(columns: Sequence[Array | Labels]) -> Array | Labels:
    """One covariate's consecutive parts. A part with only missing values is read as numbers."""
    plain = [each for each in columns if not isinstance(each, Labels)]
    if len(plain) == len(columns):
        return np.concatenate(plain)
    return Labels.of([label for each in columns for label in as_labels(each).tolist()])


def as_labels(column: Array | Labels) -> Labels:
    """Numbers are labels wherever the same covariate has text."""
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    names = [label_text(value) or repr(value) for value in values[values == values].tolist()]
    return Labels(names, np.where(np.isnan(column), MISSING, codes))


def crossed(columns: Sequence[Labels]) -> NDArray[np.object_]:
    """A label for each row's combination of these, as they would stand in a line of CSV."""
    if len(columns) == 1:
        return np.array(columns[0].names, object)[columns[0].codes]
    combinations, owner = np.unique([each.codes for each in columns], axis=1, return_inverse=True)
    cells = [Labels(each.names, codes).tolist() for each, codes in zip(columns, combinations, strict=True)]
    return np.array([",".join(map(_as_cell, line)) for line in zip(*cells, strict=True)], object)[owner]


def _as_cell(label: str | None) -> str:
    label = label or ""
    return '"' + label.replace('"', '""') + '"' if "," in label or '"' in label else label


def taken(given: object, count: int, places: Indices | slice) -> dict[str, object]:
    """A request's covariates, for some of its `count` rows."""
    return named_columns(given) | {name: each[places] for name, each in read_covariates(given, count).items()}


def named_columns(given: object) -> dict[str, object]:
    """The columns of a mapping, or of a pandas, Polars or Arrow table, unread."""
    if given is None:
        return {}
    frame: Any = given
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError('must be an object of columns by name, such as {"income": [1.5, 2]}', "covariates")
    names = list(given if isinstance(given, Mapping) else getattr(frame, "column_names", frame.columns))
    if len(names) > MOST_COVARIATES:
        raise InputError(f"has {len(names):,} columns, and the limit is {MOST_COVARIATES}", "covariates")
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("each column needs a name of its own, as text", "covariates")
    return {name: frame[name] for name in names}


def field_of(name: str) -> str:
    return f"covariates.{name if name.isidentifier() and len(name) <= 60 else quoted(name)}"


def read_covariates(given: object, count: int) -> Covariates:
    """A column that is None stands for the standard error if it is named so."""
    return {
        name: _column(values, field_of(name), count)
        for name, values in named_columns(given).items()
        if not (name == OWN_ERROR and values is None)
    }


def _column(values: Any, field: str, count: int) -> Array | Labels:
    if isinstance(values, Labels):
        return values
    # pandas marks numbers that are labels in this way.
    is_labels = str(getattr(values, "dtype", "")) == "category"
    if not isinstance(values, list | tuple):
        values = np.array(values.tolist()) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if values.ndim != 1:
            raise InputError("must be a flat list with a number or a label for each row", field)
        if values.dtype.kind in "mM":
            values = (values - np.zeros(1, values.dtype)) / _DAY
        values = values if values.dtype.kind in "fiu" and not is_labels else values.tolist()
    require_length(len(values), count, field)
    kinds = set() if isinstance(values, np.ndarray) else set(map(type, values))
    if not (is_labels or any(issubclass(kind, _LABEL) for kind in kinds)):
        has_dates = any(issubclass(kind, date) for kind in kinds)
        return numbers(list(map(_in_days, values)) if has_dates else values, field)
    if kinds <= {str, type(None)}:
        return Labels.of(values)
    return Labels.of([_label(value, field, row, is_labels) for row, value in enumerate(values)])


def _in_days(value: object) -> object:
    """A date as days since 1970. One with no time zone is read as it stands."""
    if not isinstance(value, date):
        return value
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    # Only pandas' missing time differs from itself.
    return None if moment != moment else (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY.item()


def _label(value: object, field: str, row: int, takes_numbers: bool) -> str | None:
    if is_missing(value):
        return None
    if takes_numbers or isinstance(value, _LABEL):
        return label_text(value) or str(value)
    reason = "mixes labels with other values. Give numbers alone or labels alone, and null for a missing one"
    raise InputError(reason, field, row)
