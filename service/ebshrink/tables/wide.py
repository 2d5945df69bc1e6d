"""Wide tables, with columns for each condition. Each is read as a table of one condition is."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ebshrink.core.numerics.arrays import Column
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.results import JointResult
from ebshrink.tables.affixes import Condition, find_conditions
from ebshrink.tables.arrays import from_indices, from_strings
from ebshrink.tables.choosing import choose_columns
from ebshrink.tables.columns import ColumnRoles
from ebshrink.tables.errors import TableError
from ebshrink.tables.long import JointEstimate, Pivot, cells_of, estimate_pivot
from ebshrink.tables.measurements import Measurements, measure
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import with_implied
from ebshrink.tables.source import Source


@dataclass(frozen=True)
class WideColumns:
    """The `roles` of the columns in each of the `conditions`."""

    conditions: list[Condition]
    roles: list[ColumnRoles]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.conditions]

    @property
    def measured(self) -> dict[int, str]:
        return {column: field for each in self.roles for column, field in each.measured.items()}

    @property
    def read(self) -> list[int]:
        return [column for each in self.roles for column in each.read]

    def measure(self, source: Source) -> list[Measurements]:
        return [
            measure(condition.within(source), roles, condition.options)
            for condition, roles in zip(self.conditions, self.roles, strict=True)
        ]

    def describe(self, source: Source) -> dict[str, str]:
        """By patterns, as `beta_*`. A way of reading that not all conditions share says which have it."""
        ways: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for condition, roles in zip(self.conditions, self.roles, strict=True):
            names = [condition.patterns.get(column, name) for column, name in enumerate(source.names)]
            for part, words in roles.describe(
                replace(source, table=source.table.rename_columns(names))
            ).items():
                ways[part][words].append(condition.name)
        return {
            part: "; ".join(
                words if len(some) == len(self.conditions) else f"{words} in {', '.join(some)}"
                for words, some in each.items()
            )
            for part, each in ways.items()
        }


def choose_wide(source: Source, options: TableOptions) -> WideColumns:
    conditions = find_conditions(source, options)
    return WideColumns(conditions, [choose_columns(each.within(source), each.options) for each in conditions])


def estimate_wide(
    source: Source,
    columns: WideColumns,
    keywords: dict[str, Any],
    options: TableOptions,
    check: Callable[[int, dict[str, Any]], object] | None,
) -> JointEstimate:
    """As the long table that it stands for, in which a row's place is its id."""
    names, rows = columns.names, source.table.num_rows
    ids, parts, warnings = from_indices(np.arange(rows)), [], list(source.warnings)
    for place, (name, measured) in enumerate(zip(names, columns.measure(source), strict=True)):
        condition = pa.DictionaryArray.from_arrays(from_indices(np.full(rows, place)), from_strings(names))
        parts.append(cells_of(source, measured, ids, condition))
        warnings += [Notice(each.code, f"In {quoted(name)}: {each.message}") for each in measured.warnings]
    for roles in columns.roles:
        keywords = with_implied(keywords, roles)
    pivot = Pivot(pa.concat_tables(parts), names, source.place)
    result = estimate_pivot(pivot, keywords, options, check)
    return JointEstimate.of(result, _wide_columns(result, names), pivot, warnings)


def _wide_columns(result: JointResult, conditions: list[str]) -> dict[str, Column]:
    contrasts = result.contrast_names or []
    for name in [each for each in contrasts if each in conditions]:
        raise TableError(
            f"{quoted(name)} is also a condition, so their columns would have one name. "
            'Give it another, as in {"gap": ["liver", "lung"]}',
            "contrasts",
        )
    return {
        f"{output}_{name}": values[:, place]
        for outputs, names in ((result.posterior, conditions), (result.contrasts or {}, contrasts))
        for output, values in outputs.items()
        for place, name in enumerate(names)
    }
