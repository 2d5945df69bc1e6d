"""A traced formula as one machine function, which runs without the interpreter's lock."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.fusion.assembly import assembly
from ebshrink.core.fusion.tracing import LANES, Traced, in_order, look_up

_FUNCTION_TYPE = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)
_broadcast_shapes = lru_cache(np.broadcast_shapes)


class Compiled:
    def __init__(self, arguments: Sequence[Traced], results: Sequence[Any]) -> None:
        self._arguments, self._results = arguments, results
        values = in_order(results)
        steps = [each for each in values if each.varies and each.operation]
        constants = {
            each: np.ascontiguousarray(each.operands[0], float)
            for each in values
            if each.operands and not each.parents
        }
        self._constants = list(constants.values())
        # What is the same along a row is cheap, so NumPy works it out beforehand.
        self._fixed: list[tuple[Traced, Callable[..., Any], list[Any]]] = [
            (
                each,
                _entry if each.operation is look_up else each.operation,
                [constants.get(it, it) if isinstance(it, Traced) else it for it in each.operands],
            )
            for each in values
            if each.operation and each.parents and not each.varies
        ]
        used = {parent for each in steps for parent in each.parents} - set(steps)
        tables = {each.operands[0] for each in steps if each.operation is look_up}
        self._inputs = [each for each in values if each in used - tables]
        self._tables = [each for each in values if each in tables - constants.keys()]
        returned = {each for each in results if isinstance(each, Traced)}
        summed = {parent for each in steps if each.is_sum for parent in each.parents}
        self._has_sums = bool(summed)
        # Of a table's two axes, a sum has the first, and what is only summed needs just one row.
        self._outputs = [
            (each, slice(-1) if each.is_sum else slice(None) if each in returned else slice(-1, None))
            for each in steps
            if each in returned | summed
        ]
        slots = [*self._inputs, *self._tables, *constants, *(each for each, _ in self._outputs)]

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
        )
        module = llvm.parse_assembly(assembly(values, slots, tables | constants.keys()))
        module.verify()
        # The code lives as long as its engine.
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._function = _FUNCTION_TYPE(self._engine.get_function_address("formula"))

    def __call__(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The results, or None unless the arguments make rows, on one or two axes, that fill a vector."""
        known: dict[Traced, Any] = dict(zip(self._arguments, arguments, strict=True))
        for step, operation, operands in self._fixed:
            known[step] = operation(*[known[it] if type(it) is Traced else it for it in operands])
        arrays = [np.ascontiguousarray(known[each], float) for each in self._inputs + self._tables]
        shape = _broadcast_shapes(*{each.shape for each in arrays[: len(self._inputs)]})
        if len(shape) not in (1, 2) or shape[-1] < LANES or not shape[0]:
            return None
        # NumPy sums strided rows in another order.
        if self._has_sums and not (len(shape) == 2 and all(map(_is_contiguous, arguments))):
            return None
        arrays += self._constants
        for output, axes in self._outputs:
            known[output] = np.empty(shape[axes])
            arrays.append(known[output])
        self._function(tuple(arrays), shape[0] if len(shape) == 2 else 1, shape[-1])
        return [known[each] if type(each) is Traced else each for each in self._results]


def _entry(table: Array, position: Array) -> Array:
    """A trace records a look-up in each table apart."""
    return look_up([table], position)[0]


def _is_contiguous(argument: object) -> bool:
    return not isinstance(argument, np.ndarray) or argument.flags.c_contiguous or argument.shape[-1] == 1
