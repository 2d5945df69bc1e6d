"""Array types, and the small helpers that all numerical code shares."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# An output: numbers, or else true and false.
Column: TypeAlias = NDArray[Any]
Index: TypeAlias = Indices | Mask | slice | tuple[slice | None, ...] | None
# One number, or an array that broadcasts against the rows, which lie along the last axis.
Floats: TypeAlias = float | Array
Values: TypeAlias = Any

ROOT_TWO_PI = math.sqrt(2 * math.pi)
LOG_ROOT_TWO_PI = math.log(ROOT_TWO_PI)

# Limits on the size of the data and of a prior's widths, which keep every square of a ratio finite.
LARGEST = 1e60
WIDEST = 1e76

# Overflow to infinity and log(0) are part of the formulas here, so NumPy need not report them.
quietly = np.errstate(all="ignore")

T = TypeVar("T")


class Choice:
    """`np.where` for finite values, by arithmetic: several times faster when the mask has no pattern."""

    def __init__(self, mask: Mask) -> None:
        self.yes = mask.astype(float)
        self.no = 1 - self.yes

    def __call__(self, if_true: Values, if_false: Values) -> Values:
        return self.yes * if_true + self.no * if_false


class lazy(Generic[T]):
    """`functools.cached_property` without its lock, which on Python 3.11 makes threads take turns."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.name] = self.compute(instance)
        return value
