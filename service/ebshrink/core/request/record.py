"""A result as plain dicts and lists, and back again by the types of its fields."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Self, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.prior import Prior

Matrix: TypeAlias = Annotated[Array, "matrix"]
Stack: TypeAlias = Annotated[Array, "stack"]
# Its components are plain objects, with a weight and a covariance.
JointPrior: TypeAlias = Annotated[Prior, "joint"]
_SCALARS = {str, int, float, bool, type(None)}


@cache
def answer_fields(result_type: type) -> dict[str, Any]:
    """The type of each field that an answer has. A `request` stays with the caller, and is in none."""
    hints = get_type_hints(result_type, include_extras=True)
    return {each.name: hints[each.name] for each in fields(result_type) if each.repr}


@cache
def _defaults(record: type) -> list[tuple[str, object]]:
    return [(each.name, each.default) for each in fields(record) if each.repr]


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Prior):
        return value.to_dict()
    if is_dataclass(value):
        kind: Any = type(value)
        shown = ((name, getattr(value, name), default) for name, default in _defaults(kind))
        return {name: _plain(item) for name, item, default in shown if not (item is None is default)}
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value


def _typed(hint: Any, value: Any) -> Any:
    """The inverse of `_plain`, for a value of this type."""
    if isinstance(value, list) and hint in (Matrix, Array):
        return np.array(value, float)
    if isinstance(value, Mapping) and hint == JointPrior:
        return Prior(**value)
    if isinstance(value, Mapping) and hint is Prior:
        listed = value.get("components")
        return Prior(**{**value, "components": _typed(list[Prior], listed)} if listed else value)
    if isinstance(value, Mapping) and isinstance(hint, type) and is_dataclass(hint):
        return hint(**{name: _typed(answer_fields(hint).get(name), item) for name, item in value.items()})
    if get_origin(hint) is list and value is not None:
        return [_typed(get_args(hint)[0], item) for item in value]
    return _typed(get_args(hint)[0], value) if get_origin(hint) in (UnionType, Union) else value


class Record:
    def to_dict(self) -> dict[str, Any]:
        """Give the result with the fields of the service's JSON answer.

        Returns
        -------
        dict
            Of dicts and lists, except that columns stay NumPy arrays.

        Examples
        --------
        >>> import ebshrink
        >>> list(ebshrink.estimate([0.3, -4], 1).to_dict())
        ['prior', 'fit', 'posterior', 'warnings']
        """
        plain: dict[str, Any] = _plain(self)
        return plain

    @classmethod
    def from_dict(cls, answer: Mapping[str, object]) -> Self:
        """Rebuild a result from its fields.

        Parameters
        ----------
        answer : mapping
            As `to_dict` gives it. A result that keeps its `request` needs that key too.

        Returns
        -------
        Record
            Of this class.

        Examples
        --------
        >>> import ebshrink
        >>> fit = ebshrink.estimate([0.3, -4], 1).fit
        >>> fit.from_dict(fit.to_dict()) == fit
        True
        """
        record: Self = _typed(cls, answer)
        return record
