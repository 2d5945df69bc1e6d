"""Chooses between a formula and its compiled form. No call ever waits for the compiler."""

import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from functools import cache, lru_cache, wraps
from time import perf_counter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import numpy as np

from ebshrink.core.arrays import field_names, quietly
from ebshrink.core.fusion.tracing import Traced

if TYPE_CHECKING:
    from ebshrink.core.fusion.compiled import Compiled

P = ParamSpec("P")
R = TypeVar("R", bound=Sequence[object])

# Compiling starts once formulas have taken about as long as it will, for each that has had a part in that.
SECONDS_IN_ALL, SECONDS_EACH = 0.05, 0.003
# Callers choose the kinds of argument, so their number needs a bound.
_MOST_VARIANTS = 512
_FIXED, _VARYING = "fixed", "varying"


@dataclass
class _Variant:
    """A formula for one kind of arguments."""

    seconds: float = 0.0
    is_tried: bool = False
    compiled: "Compiled | None" = None
    is_checked: bool = False


@lru_cache(_MOST_VARIANTS)
def _variant(formula: Callable[..., object], kind: Hashable) -> _Variant:
    return _Variant()


_seconds_in_all = 0.0
# A formula that another calls becomes part of that one.
_is_tracing = ContextVar("is_tracing", default=False)


def fused(formula: Callable[P, R]) -> Callable[P, R]:
    """For a pure function that returns a sequence of arrays of floats, and is called by position.

    Its arguments are floats, arrays, hashable settings, and tuples and records of these. If it needs the
    values of its arrays, other than a float's being 0 or 1, it stays with NumPy. Its operations are
    elementwise, but a result may be the `np.vecdot` of two tables.
    """

    plain = cast(Callable[..., R], formula)

    @wraps(formula)
    def call(*arguments: Any) -> Sequence[object]:
        global _seconds_in_all
        if _is_tracing.get():
            return plain(*arguments)
        leaves: list[Any] = []
        kind = _kind(arguments, leaves)
        variant = _variant(formula, kind)
        found = compiled(leaves) if (compiled := variant.compiled) else None
        if found is not None and variant.is_checked:
            return found
        start = perf_counter()
        results = plain(*arguments)
        seconds = perf_counter() - start
        if found is not None:
            # A platform on which the digits differ after all keeps to NumPy.
            variant.is_checked = all(map(_is_same, found, results))
            variant.compiled = compiled if variant.is_checked else None
        variant.seconds, _seconds_in_all = variant.seconds + seconds, _seconds_in_all + seconds
        if not variant.is_tried and variant.seconds >= SECONDS_EACH and _seconds_in_all >= SECONDS_IN_ALL:
            variant.is_tried = True
            in_background(_compile, formula, kind, variant)
        # As compiled code lays them out, since the order of a later sum follows the layout.
        return [np.asarray(each, order="C") if type(each) is np.ndarray else each for each in results]

    return cast(Callable[P, R], call)


def _is_same(first: Any, second: Any) -> bool:
    return bool(np.all((first == second) | (np.isnan(first) & np.isnan(second))))


def _kind(value: Any, leaves: list[Any]) -> Hashable:
    """All about a value that a trace may rely on. Its numbers are added to `leaves`."""
    container: Any = type(value)
    if container is np.ndarray:
        leaves.append(value)
        return _VARYING if value.ndim and value.shape[-1] != 1 else _FIXED
    if names := _record_fields(container):
        return (container, *[_kind(getattr(value, name), leaves) for name in names])
    if isinstance(value, float) and value not in (0, 1):
        leaves.append(value)
        return _FIXED
    if isinstance(value, (tuple, list)):
        return (tuple, *[_kind(each, leaves) for each in value])
    return (None, value)


@cache
def _record_fields(kind: Any) -> tuple[str, ...]:
    """Of a dataclass that holds data. One that can be compared is a setting."""
    is_record = is_dataclass(kind) and kind.__eq__ is object.__eq__
    return field_names(kind) if is_record else ()


def _traced(kind: Any, leaves: list[Traced]) -> Any:
    """The inverse of `_kind`, with stand-ins for the numbers."""
    if kind in (_FIXED, _VARYING):
        leaves.append(Traced(None, (), varies=kind == _VARYING))
        return leaves[-1]
    container, *parts = kind
    if container is None:
        return parts[0]
    values = [_traced(each, leaves) for each in parts]
    return (
        tuple(values)
        if container is tuple
        else container(**dict(zip(_record_fields(container), values, strict=True)))
    )


def in_background(work: Callable[..., None], *arguments: object) -> Future[None]:
    """After all the work that was handed in before."""
    return _compiler(os.getpid()).submit(work, *arguments)


@cache
def _compiler(process: int) -> ThreadPoolExecutor:
    # Keyed by process, as a forked child inherits the pool but not its thread.
    return ThreadPoolExecutor(1, "ebshrink-compiler", _is_tracing.set, (True,))


@quietly
def _compile(formula: Callable[..., Sequence[object]], kind: Hashable, variant: _Variant) -> None:
    """A formula that cannot be traced raises here, which leaves its variant with NumPy."""
    leaves: list[Traced] = []
    results = list(formula(*_traced(kind, leaves)))
    from ebshrink.core.fusion.compiled import Compiled

    variant.compiled = Compiled(leaves, results)
