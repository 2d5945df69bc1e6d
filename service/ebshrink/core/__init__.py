"""Stateless computation: arrays in, immutable results out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebshrink.core import parallel as parallel
else:

    def __getattr__(name: str) -> object:
        # The one public module here. It loads SciPy, so it waits for its first use.
        if name == "parallel":
            return import_module("ebshrink.core.parallel")
        raise AttributeError(f"module 'ebshrink.core' has no attribute {name!r}")
