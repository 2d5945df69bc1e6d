"""Refusing rows that are not of the table's population: other tests, and totals."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from ebshrink.core.numerics.arrays import Array
from ebshrink.tables.arrays import as_text
from ebshrink.tables.errors import TableError, listed
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

_GENETIC_MODELS = ("ADD", "DOM", "REC", "HOM", "HET", "GENO_2DF")
_TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
# How far rounding may leave a total from the sum of its parts.
_ROUNDING = 0.01


def refuse_mixed_tests(source: Source, grouping: Collection[int]) -> None:
    """PLINK writes a row for each covariate too, and their effects share no prior with the variants'."""
    for column, name in enumerate(source.names):
        if plain_name(name) == "test" and column not in grouping:
            tests = pc.utf8_trim_whitespace(as_text(source.table.column(column))).unique().to_pylist()
            if len(tests) > 1 and any(test.partition("-")[0] in _GENETIC_MODELS for test in tests):
                raise TableError(
                    f"column {name.strip()} holds several tests ({listed(tests)}), which are not one "
                    f"population. Pass --group-by {name.strip()}, or keep the rows of one test"
                )


def refuse_totals(source: Source, z: Array) -> None:
    """A spreadsheet's last row may sum up the others, and would pass for one huge effect."""
    if source.is_block or len(z) < 3 or not np.isfinite(z[-1]):
        return
    ends = (as_text(column[-2:]).to_pylist() for column in source.table.columns)
    if any(plain_name(last).rstrip(":") in _TOTALS and last != above for above, last in ends):
        others = z[:-1][np.isfinite(z[:-1])]
        if np.isclose(z[-1], others.sum() / np.array([1, max(len(others), 1)]), rtol=_ROUNDING, atol=0).any():
            raise TableError(f"{source.place(len(z) - 1)} sums up the other rows: remove it")
