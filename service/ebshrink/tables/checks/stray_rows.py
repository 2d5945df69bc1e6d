"""Rows that are not of the table's population: other tests, and totals."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.arrays import as_text
from ebshrink.tables.errors import curable, listed
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

_GENETIC_MODELS = ("ADD", "DOM", "REC", "HOM", "HET", "GENO_2DF")
_TOTALS = re.compile(r"((grand_)?totals?|overall|pooled)(:|_\(.*)?")
# These may name a gene or a disease too.
_SUMMARIES = re.compile(r"(sum|average|mean|all|total)(:|_.*)?")
_FEWEST_ROWS, _ROWS_UNNAMED = 3, 5
# How far rounding may leave a total from the sum of its parts.
_ROUNDING = 0.01


def refuse_mixed_tests(source: Source, grouping: Collection[int]) -> None:
    """PLINK writes a row for each covariate too, and their effects share no prior with the variants'."""
    for column, name in enumerate(source.names):
        if plain_name(name) == "test" and column not in grouping:
            tests = pc.utf8_trim_whitespace(as_text(source.table.column(column))).unique().to_pylist()
            if len(tests) > 1 and any(test.partition("-")[0] in _GENETIC_MODELS for test in tests):
                raise curable(
                    f"column {name.strip()} holds several tests ({listed(tests)}), which are not one "
                    "population. Keep the rows of one test",
                    remedy("fit each test on its own", group_by=name.strip()),
                )


def rows_of_totals(source: Source, z: Array, s: Array | float, *, are_counts: bool) -> list[int]:
    """A file's first or last row, if it sums up or pools the others, would pass for a huge or sure effect."""
    errors, found = np.broadcast_to(s, z.shape), []
    for start, end in pairwise((*source.starts, len(z))):
        table, own = source.table[start:end], slice(start, end)
        # A row for what is unknown may follow.
        for row in (0, end - start - 2, end - start - 1) if end - start >= _FEWEST_ROWS else ():
            is_total, is_summary = (_is_named(table, row, pattern) for pattern in (_TOTALS, _SUMMARIES))
            # A block has too few of the table's rows to add them up.
            if (
                is_total
                if source.is_block
                else _adds_up(row, z[own], errors[own], is_total, is_summary, are_counts)
            ):
                found.append(start + row)
    return [row for row in found if np.isfinite(z[row])]


def _is_named(table: pa.Table, row: int, pattern: re.Pattern[str]) -> bool:
    """By a label that no other row has. Many rows may be of all ages."""
    for cells in table.columns:
        label = as_text(cells[row : row + 1])[0] if not pa.types.is_floating(cells.type) else None
        if label is not None and pattern.fullmatch(plain_name(label.as_py())):
            return bool(pc.sum(pc.equal(as_text(cells), label)).as_py() == 1)
    return False


def _adds_up(row: int, z: Array, errors: Array, is_total: bool, is_summary: bool, are_counts: bool) -> bool:
    if not (is_total or is_summary or are_counts):
        return False
    is_other = np.isfinite(z + errors) & (np.arange(len(z)) != row)
    others, their_errors = z[is_other], errors[is_other]
    if len(others) < _FEWEST_ROWS - 1:
        return False
    is_sum, is_mean = np.isclose(z[row], [others.sum(), others.mean()], rtol=_ROUNDING, atol=0)
    if are_counts:
        # A nation among its regions may have any name. Suppressed rows count in a total too.
        has_all_trials = np.isclose(errors[row], np.nansum(their_errors), rtol=_ROUNDING)
        is_nation = is_sum and has_all_trials and len(others) >= _ROWS_UNNAMED
        is_enough = is_total and z[row] >= others.sum() > 0
        return bool(is_nation or is_enough or ((is_sum or is_mean) and (is_total or is_summary)))
    is_pooled = others.min() <= z[row] <= others.max() and errors[row] < np.nanmin(their_errors)
    return bool(is_sum or is_mean or (is_total and is_pooled))
