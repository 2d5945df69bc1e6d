"""Array types, and the small helpers that all numerical code shares."""

import math
from dataclasses import dataclass, fields
from functools import cache
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# An output: numbers, or else true and false.
Column: TypeAlias = NDArray[Any]
Index: TypeAlias = Indices | Mask | int | slice | tuple[slice | EllipsisType | None, ...] | None
# One number, or an array that broadcasts against the rows, which lie along the last axis.
Floats: TypeAlias = float | Array

# Keeps a divisor from being 0.
TINY = 1e-300
_LEAST_EXPONENT = -707.0
LOG_FLOOR, _LOG_CEILING = -300.0, 100.0
ROOT_TWO_PI = math.sqrt(2 * math.pi)
LOG_ROOT_TWO_PI = math.log(ROOT_TWO_PI)

# A limit on a prior's widths, which keeps every square of a ratio finite.
WIDEST = 1e76

# Overflow to infinity and log(0) are part of the formulas here, so NumPy need not report them.
quietly = np.errstate(all="ignore")


def choose(mask: Mask, if_true: Floats, if_false: Floats) -> Array:
    """`np.where` for finite values, by arithmetic: several times faster when the mask has no pattern."""
    yes = mask.astype(float)
    return np.asarray(yes * if_true + (1 - yes) * if_false)


def flushed_exp(x: Array, floor: float = _LEAST_EXPONENT) -> Array:
    """`np.exp`, but 0 below the floor. NumPy takes ten times as long where its result underflows."""
    if np.minimum.reduce(x, axis=None, initial=0.0) >= floor:
        return np.exp(x)
    values: Array = np.exp(np.maximum(x, floor)) * (x >= floor)
    return values


def scaled(log_values: Array, reference: Floats) -> Array:
    """exp(log value − reference). Negligible ones become 0, and every square stays finite."""
    return flushed_exp(np.minimum(log_values - reference, _LOG_CEILING), LOG_FLOOR)


def is_just(values: Floats, number: float) -> bool:
    """Whether one number stands for all the rows, and it is this one."""
    return isinstance(values, float | int) and values == number


@cache
def field_names(record: Any) -> tuple[str, ...]:
    """Of a dataclass. Asking it each time is slow."""
    return tuple(field.name for field in fields(record))


@dataclass(frozen=True, eq=False)
class Broadcasting:
    """A record of numbers, arrays and other such records, all of which broadcast to (members, rows).

    Rows always lie along the last axis, and the members of a stack of components along the one before.
    An axis that is missing or of length 1 is shared.
    """

    @property
    def parameters(self) -> tuple[Any, ...]:
        """The arguments that would build it again."""
        kind: Any = type(self)
        return tuple([getattr(self, name) for name in field_names(kind)])

    @property
    def is_shared(self) -> bool:
        """Whether all rows have the same parameters."""
        return _is_shared(self.parameters)

    def take(self, rows: Indices | slice, members: Indices | None = None) -> Self:
        """For these rows. With `members`, each of them gets only that member of the stack."""
        return type(self)(*take(self.parameters, rows, members))


def _is_shared(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_shared, value))
    return (
        value.is_shared if isinstance(value, Broadcasting) else getattr(value, "shape", ())[-1:] in ((), (1,))
    )


def take(value: Any, rows: Indices | slice, members: Indices | None = None) -> Any:
    """`Broadcasting.take`, for any of its fields."""
    if isinstance(value, list | tuple):
        return [take(each, rows, members) for each in value]
    if isinstance(value, Broadcasting):
        return value.take(rows, members)
    if members is not None and isinstance(value, np.ndarray):
        table = np.atleast_2d(value)
        return table[members * (len(table) > 1), rows if table.shape[1] > 1 else 0]
    return value if _is_shared(value) else value[..., rows]


if TYPE_CHECKING:
    from functools import cached_property as lazy

    __all__ = ["lazy"]
else:

    class lazy:
        """`functools.cached_property` without its lock, which on Python 3.11 makes threads take turns."""

        def __init__(self, compute):
            self.compute, self.name = compute, compute.__name__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.compute(instance)
            return value
