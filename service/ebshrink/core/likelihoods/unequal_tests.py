"""Rows that are each the best of a different number of tests.

One prior must not take a gene with many variants for the likelier to have an effect. So each row's s is
moved until, as the best of the typical number m₀, it has the p-value that it had as the best of its own m:

    (1 − p′)^m₀ = (1 − p)^m
"""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.declaration import SMALLEST, Kind, option
from ebshrink.core.request.options import MOST_TESTS


@dataclass(frozen=True, kw_only=True)
class UnequalTests:
    typical_tests: float = option(
        Kind.NUMBER, "The geometric mean of a best_of that differed by row.", within=(SMALLEST, MOST_TESTS)
    )

    def applied(self, rows: Rows, tests: Array) -> Rows:
        p_value = -np.expm1(tests / self.typical_tests * np.log1p(-rows.p_value))
        s = np.abs(rows.z) / rows.size_with(p_value)
        # A row keeps its s if its number is missing, or its p-value is 0 or 1.
        return rows.at(rows.z, np.where(np.isfinite(s) & (s > 0), s, rows.s))
