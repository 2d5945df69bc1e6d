"""Runs a hot NumPy formula as a few machine loops, in place of one pass over memory for each operation.

The formula stays as it is written. `tracing` records its operations, `assembly` and `compiled` make them
machine code, and `dispatch` decides when that is worth it. The digits are NumPy's either way: only
correctly rounded operations are compiled, and the code calls NumPy's own loops for the rest, such as `exp`.

This uses llvmlite, Numba's code generator, without Numba. Numba holds the interpreter for 0.7 s or more to
compile what takes 50 ms here on another thread, and cannot follow a formula through our classes.
"""

from ebshrink.core.fusion.dispatch import fused
from ebshrink.core.fusion.tracing import look_up

__all__ = ["fused", "look_up"]
