"""Stand-ins for arrays, which record what a formula does: elementwise operations, and then `np.vecdot`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ebshrink.core.arrays import Array

# The values that a vector holds. Shorter rows stay with NumPy.
LANES = 16


class Traced(NDArrayOperatorsMixin):
    """The result of `operation`, or an argument. One that does not vary has one value for a whole row."""

    __hash__ = object.__hash__
    shape = ()

    def __init__(
        self, operation: Callable[..., Any] | None, operands: Sequence[Any], varies: bool = False
    ) -> None:
        self.operation, self.operands = operation, operands
        self.parents = [each for each in operands if isinstance(each, Traced)]
        self.varies: bool = varies or any(each.varies for each in self.parents)
        self.is_sum = operation is np.vecdot

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> "Traced":
        # `x *= y` names x as `out`, and then takes the result for x.
        is_known = method == "__call__" and ufunc.nout == 1 and (ufunc is np.vecdot or not ufunc.signature)
        return _traced(ufunc, operands) if is_known and keywords.keys() <= {"out"} else NotImplemented

    def __array_function__(
        self, function: object, _: object, operands: Sequence[Any], __: object
    ) -> "Traced":
        return _traced(np.where, operands) if function is np.where and len(operands) == 3 else NotImplemented

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("the formula needs its arrays' values, so it cannot be traced")

    __array__ = __bool__ = _refuse


def _traced(operation: Callable[..., Any], operands: Sequence[Any]) -> Traced:
    if any(np.ndim(each) for each in operands if not isinstance(each, Traced)):
        raise TypeError("an array that is no argument of the formula cannot be traced")
    traced = Traced(operation, operands)
    if any(each.is_sum for each in traced.parents):
        raise TypeError("a sum must be the last operation")
    if traced.is_sum and sum(each.varies for each in traced.parents) < len(operands):
        raise TypeError("a sum needs two whole rows")
    return traced


def look_up(tables: Sequence[Array], position: Array) -> list[Array]:
    """Each table's entry at the whole part of each position, or at its nearer end."""
    if isinstance(position, Traced):
        given = [each if isinstance(each, Traced) else Traced(np.asarray, (each,)) for each in tables]
        return [cast(Array, Traced(look_up, (table, position))) for table in given]
    index = position.astype(np.intp)
    return [table.take(index, mode="clip") for table in tables]


def in_order(results: Iterable[object]) -> list[Traced]:
    """All that these results depend on, each after its operands."""
    ordered: dict[Traced, None] = {}

    def visit(value: object) -> None:
        if isinstance(value, Traced) and value not in ordered:
            for parent in value.parents:
                visit(parent)
            ordered[value] = None

    for result in results:
        visit(result)
    return list(ordered)
