"""Long tables, with a row for each id in each condition, as rows × conditions and back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

import ebshrink
from ebshrink.core.data.table import read_best_of, read_rows
from ebshrink.core.joint.table import JointTable
from ebshrink.core.numerics.arrays import Array, Column, Indices
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import MOST_CONDITIONS, Columns, JointOptions
from ebshrink.core.request.remedies import remedy
from ebshrink.core.request.results import JointFit, JointResult
from ebshrink.tables.arrays import (
    as_text,
    first_true,
    from_floats,
    from_strings,
    text_scalar,
    to_floats,
    to_numpy,
)
from ebshrink.tables.arrow_types import readable
from ebshrink.tables.columns import ColumnRoles, find_column
from ebshrink.tables.errors import TableError, curable, listed
from ebshrink.tables.measurements import Measurements, measure
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import with_implied
from ebshrink.tables.row_ids import id_columns
from ebshrink.tables.source import Source

# Between the parts of an id that has several columns: the unit separator, which no name holds.
_JOINER = "\x1f"
CELL_NUMBERS = ("z", "s", "df", "best_of")


def key_columns(names: list[str], options: TableOptions) -> list[int]:
    """The columns of the id, and last that of the condition."""
    assert options.id is not None and options.condition is not None
    ids = id_columns(names, options)
    condition = find_column(names, options.condition, "condition")
    if condition in ids:
        raise TableError("must name another column than the ids'", "condition")
    return [*ids, condition]


def keys_used(options: TableOptions, conditions: Sequence[str]) -> dict[str, str]:
    """In words. Conditions that no column of the user's holds go by their own names."""
    keys = {"id": options.id, "condition": ", ".join(conditions) if options.conditions else options.condition}
    return {part: words for part, words in keys.items() if words}


def long_cells(source: Source, measured: Measurements, options: TableOptions) -> pa.Table:
    *ids, condition = (_labels(source, column) for column in key_columns(source.names, options))
    return cells_of(source, measured, pc.binary_join_element_wise(*ids, text_scalar(_JOINER)), condition)


def cells_of(source: Source, measured: Measurements, ids: pa.Array, condition: pa.Array) -> pa.Table:
    """The checked columns `id`, `condition` and `CELL_NUMBERS`. Normal errors have an infinite `df`."""
    try:
        rows = read_rows(Columns(measured.z, measured.s, df=measured.df))
        best_of = read_best_of(measured.optional.get("best_of", 1.0), len(rows.z))
    except InputError as error:
        raise measured.located(error, source) from None
    df = np.full(len(rows.z), np.inf) if rows.df is None else rows.df
    numbers = dict(zip(CELL_NUMBERS, (rows.z, rows.s, df, best_of), strict=True))
    return pa.table(
        {"id": ids, "condition": condition}
        | {name: from_floats(np.ascontiguousarray(each)) for name, each in numbers.items()}
    )


def _labels(source: Source, column: int) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(as_text(readable(source.table.select([column])).column(0)))
    if (row := first_true(pc.equal(text, text_scalar("")))) is not None:
        raise source.error("is empty, and every row needs an id and a condition", row, column)
    return text


def condition_names(seen: Sequence[str]) -> list[str]:
    """Each once, in order of first appearance."""
    if len(distinct := list(dict.fromkeys(seen))) > MOST_CONDITIONS:
        raise TableError(
            f"there are over {MOST_CONDITIONS} conditions ({listed(distinct)}), and at "
            f"most {MOST_CONDITIONS} conditions can be fitted"
        )
    return distinct


class Pivot:
    """Where each row of `cells_of` stands among the conditions, and the ids as they first appear."""

    def __init__(self, cells: pa.Table, conditions: list[str], place: Callable[[int], str]) -> None:
        self.cells, self.conditions = cells, conditions
        self.ids = cells["id"].unique()
        self.row: Indices = to_numpy(pc.index_in(cells["id"], self.ids)).astype(np.intp)
        places = pc.index_in(cells["condition"], from_strings(conditions))
        self.column: Indices = to_numpy(places).astype(np.intp)
        self.shape = len(self.ids), len(conditions)
        self._refuse_repeats(place)

    def _refuse_repeats(self, place: Callable[[int], str]) -> None:
        keys = self.row * len(self.conditions) + self.column
        order = np.argsort(keys, kind="stable")
        if len(repeats := np.flatnonzero(np.diff(keys[order]) == 0)):
            first = repeats[order[repeats + 1].argmin()]
            earlier, later = order[first : first + 2].tolist()
            name, condition = self.names()[self.row[later]], self.conditions[self.column[later]]
            raise curable(
                f"{place(later)} repeats the id {quoted(name)} in the condition {quoted(condition)}, from "
                f"{place(earlier)}. Keep one",
                remedy("tell them apart by more columns, as in gene,variant", id=None),
            )

    def names(self) -> list[str]:
        return list(pc.replace_substring(self.ids, _JOINER, " ").to_pylist())

    @property
    def has_df(self) -> bool:
        return not np.isinf(to_floats(self.cells["df"])).all()

    def wide(self) -> JointTable:
        """With NaN for the pairs that have no row. An id has the largest `best_of` of its rows."""
        is_chosen = (to_floats(self.cells["best_of"]) > 1).any()
        best_of = np.fmax.reduce(self._wide("best_of"), axis=1, initial=1.0) if is_chosen else None
        return JointTable(
            self._wide("z"), self._wide("s"), self._wide("df") if self.has_df else None, best_of
        )

    def _wide(self, name: str) -> Array:
        values = np.full(self.shape, np.nan)
        values[self.row, self.column] = to_floats(self.cells[name])
        return values

    def long(self, columns: Mapping[str, Array], contrasts: Sequence[str]) -> dict[str, Array]:
        """The table's new columns, from outputs that are rows × conditions and then contrasts."""
        return {
            name: columns[output][self.row, self.column if contrast is None else self.shape[1] + contrast]
            for name, (output, contrast) in long_columns(list(columns), contrasts).items()
        }


def long_columns(outputs: Sequence[str], contrasts: Sequence[str]) -> dict[str, tuple[str, int | None]]:
    """Each new column's output, and its contrast's place. A contrast stands on every row of its id."""
    own: dict[str, tuple[str, int | None]] = {output: (output, None) for output in outputs}
    return own | {
        f"{output}_{name}": (output, place) for place, name in enumerate(contrasts) for output in outputs
    }


def joint_keywords(keywords: Mapping[str, Any], options: TableOptions) -> dict[str, Any]:
    """Of `estimate_joint`, from those that the options would give `estimate`."""
    own = {name: value for name, value in keywords.items() if name in declared(JointOptions)}
    own["control"] = options.control
    if isinstance(options.correlation, str):
        own["correlation"] = _parsed(options.correlation, "correlation") or options.correlation
    if isinstance(options.contrasts, str):
        own["contrasts"] = _parsed(options.contrasts, "contrasts") or [
            each.strip() for each in options.contrasts.split(",")
        ]
    return own


def _parsed(text: str, option: str) -> object:
    try:
        return orjson.loads(text) if text.lstrip().startswith(("[", "{")) else None
    except orjson.JSONDecodeError as error:
        raise TableError(f"is not valid JSON: {error}", option) from None


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimate(JointFit):
    """`posterior` has a value for each row of the table, whether that is long or wide."""

    posterior: dict[str, Column]
    wide: JointResult = field(repr=False)
    pivot: Pivot = field(repr=False)

    @classmethod
    def of(
        cls, wide: JointResult, posterior: Mapping[str, Column], pivot: Pivot, warnings: Sequence[Notice]
    ) -> Self:
        """`warnings` are those about the table."""
        wide = replace(wide, warnings=[*wide.warnings, *warnings])
        summary = {each.name: getattr(wide, each.name) for each in fields(JointFit)}
        return cls(**summary, posterior=dict(posterior), wide=wide, pivot=pivot)


def estimate_pivot(
    pivot: Pivot,
    keywords: Mapping[str, Any],
    options: TableOptions,
    check: Callable[[int, dict[str, Any]], object] | None,
) -> JointResult:
    request: dict[str, Any] = joint_keywords(keywords, options) | {"conditions": pivot.conditions}
    if check:
        shaped = np.broadcast_to(np.nan, pivot.shape)
        check(len(pivot.cells), request | {"z": shaped, "df": shaped if pivot.has_df else None})
    table = pivot.wide()
    return ebshrink.estimate_joint(table.z, table.s, df=table.df, best_of=table.best_of, **request)


def estimate_long(
    source: Source,
    columns: ColumnRoles,
    keywords: dict[str, Any],
    options: TableOptions,
    check: Callable[[int, dict[str, Any]], object] | None,
) -> JointEstimate:
    measured = measure(source, columns, options)
    cells = long_cells(source, measured, options)
    conditions = condition_names(cells["condition"].unique()[: MOST_CONDITIONS + 1].to_pylist())
    pivot = Pivot(cells, conditions, source.place)
    wide = estimate_pivot(pivot, with_implied(keywords, columns), options, check)
    others = wide.contrasts
    joined = {name: np.hstack([own, others[name]]) if others else own for name, own in wide.posterior.items()}
    posterior = pivot.long(joined, wide.contrast_names or ())
    return JointEstimate.of(wide, posterior, pivot, [*source.warnings, *measured.warnings])
