"""NumPy's own inner loops, which compiled code calls so that `exp` and the like keep their digits."""

import ctypes

import numpy as np


class _Ufunc(ctypes.Structure):
    """The public start of PyUFuncObject, as in numpy/ufuncobject.h."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: object) -> tuple[int, int]:
    """The address of its loop from doubles to a double, and that loop's last argument."""
    if not isinstance(ufunc, np.ufunc):
        raise TypeError("only a ufunc has loops")
    index, fields = ufunc.types.index("d" * ufunc.nin + "->d"), _Ufunc.from_address(id(ufunc))
    if (fields.nin, fields.nargs, fields.ntypes) != (ufunc.nin, ufunc.nargs, ufunc.ntypes):
        raise TypeError("this NumPy lays its ufuncs out in another way")
    if not (fields.functions and fields.functions[index]):
        raise TypeError(f"{ufunc.__name__} has no plain loop")
    return fields.functions[index], fields.data[index] if fields.data else 0
