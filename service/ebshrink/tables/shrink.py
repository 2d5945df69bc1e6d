"""A table in, the same table with posterior columns out: what the command and the service both do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

import ebshrink
from ebshrink.core.numerics.arrays import Array, Column
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.remedies import Remedy, remedy
from ebshrink.estimation import ArmsEstimate, CountsEstimate, Estimate, GroupedEstimate
from ebshrink.findings.questions import Result, findings_of
from ebshrink.findings.scored import Origin
from ebshrink.tables.arms import arm_keywords, key_columns
from ebshrink.tables.arrays import from_floats, from_mask
from ebshrink.tables.columns import ColumnRoles, find_column
from ebshrink.tables.covariates import group_columns, with_covariates
from ebshrink.tables.errors import TableError, curable, listed
from ebshrink.tables.kinds import as_the_table_shows, choose_reading
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.long import JointEstimate, estimate_long, keys_used
from ebshrink.tables.measurements import measure
from ebshrink.tables.numbers import numbers_or_nan, read_numbers
from ebshrink.tables.options import COLUMNS, TableOptions
from ebshrink.tables.ratios import ratio_columns
from ebshrink.tables.reading import read_table
from ebshrink.tables.request import estimate_keywords, with_implied
from ebshrink.tables.row_ids import id_columns
from ebshrink.tables.row_labels import noun_of, row_labels, tells_apart
from ebshrink.tables.source import Source
from ebshrink.tables.totals import read_weights, with_totals
from ebshrink.tables.vocabulary import IDS, plain_name
from ebshrink.tables.wide import WideColumns, estimate_wide

# The outputs that rest on no size.
_OF_SIGNS = (
    "lfsr",
    "s_value",
    "q_value",
    "null_probability",
    "discovery",
    "probability_pos",
    "probability_neg",
)


@dataclass(frozen=True, eq=False)
class Shrunk:
    """A table and its result. The result's warnings include those about the file."""

    source: Source
    columns: ColumnRoles | WideColumns
    options: TableOptions
    request: Mapping[str, Any]
    result: Estimate | GroupedEstimate | CountsEstimate | ArmsEstimate | JointEstimate
    weights: Array | None = None

    @property
    def used(self) -> dict[str, str]:
        used = self.columns.describe(self.source)
        if isinstance(self.result, JointEstimate):
            used |= keys_used(self.options, self.result.pivot.conditions)
        return used

    def summary(self) -> dict[str, Any]:
        summary = self.result.summary()
        for group in summary.get("groups", ()) if self.options.total is not None else ():
            group.setdefault("total", None)
        return summary

    def table(self, *, typed: bool) -> pa.Table:
        """The input's columns, then the new ones. With `typed`, the measured ones are numbers."""
        table = self.source.table
        posterior = new_columns(self.source, self.result.posterior, self.columns, self.options)
        for column, field in self.columns.measured.items():
            if typed and column in self.source.untyped:
                numbers = from_floats(read_numbers(self.source, column, self.options, field))
                table = table.set_column(column, self.source.names[column], numbers)
        return with_posterior(table, posterior, self.options.prefix)

    @property
    def undecided(self) -> set[int]:
        """The columns of text that may be numbers: neither measured, nor the names of rows or groups."""
        names, options = self.source.names, self.options
        labels = {column for column, name in enumerate(names) if plain_name(name) in (*IDS, "")}
        labels |= {*group_columns(names, options), *id_columns(names, options)}
        labels |= set(key_columns(self.source, options))
        labels |= {find_column(names, it, "") for it in (options.condition, options.label) if it is not None}
        if isinstance(self.columns, ColumnRoles):
            labels |= {it.column for it in self.columns.covariates if it.is_labels and it.column is not None}
        return set(self.source.untyped) - set(self.columns.measured) - labels

    @cached_property
    def _label_column(self) -> int | None:
        names, label = self.source.names, self.options.label
        if label is not None:
            return find_column(names, label, "label")
        return ids[0] if len(ids := id_columns(names, self.options)) == 1 else None

    def names(self) -> Sequence[str | None] | None:
        """A label for each row of the result. Arms have their own."""
        if self.options.are_arms and self.options.label is None:
            return None
        if isinstance(self.result, JointEstimate) and self.options.conditions != COLUMNS:
            return self.result.pivot.names()
        files = [at for at, name in enumerate(self.source.names) if name == self.options.source_column]
        measured = {*self.columns.read, *files}
        return row_labels(self.source.table, measured, self.request.get("group"), self._label_column)

    def _noun(self) -> str:
        if isinstance(self.result, JointEstimate) and self.options.conditions != COLUMNS:
            return (
                noun_of("" if self._label_column is None else self.source.plain[self._label_column]) or "id"
            )
        grouping = group_columns(self.source.names, self.options)
        columns = range(len(self.source.names)) if self._label_column is None else [self._label_column]
        nouns = ((column, noun_of(self.source.plain[column])) for column in columns if column not in grouping)
        return next((it for at, it in nouns if it and tells_apart(self.source.table, [at, *grouping])), "row")

    @cached_property
    def origin(self) -> Origin:
        roles = self.columns.roles if isinstance(self.columns, WideColumns) else [self.columns]
        head = self.source.table[:1].select([roles[0].in_table(roles[0].z)])
        return Origin(
            names=self.names,
            noun=self._noun(),
            are_ratios=all(each.log for each in roles),
            are_percentages=str(head.column(0).to_pylist()[0]).strip().endswith("%"),
            weights=self.weights,
            prefix=self.options.prefix,
            written=self.options.named_outputs(),
        )

    @property
    def _told(self) -> Result:
        return self.result.wide if isinstance(self.result, JointEstimate) else self.result

    def answers(self) -> list[str]:
        """To the questions that the options ask, as far as the new columns tell."""
        return [each.answer for each in findings_of(self._told, self.origin, at_hand=True)]

    def report(
        self, title: str, show_group: str | None = None, wording: Callable[[Remedy], str] = Remedy.sentence
    ) -> str:
        from ebshrink.report.page import report_html

        options: dict[str, Any] = {"title": title, "used": self.used, "show_group": show_group}
        return report_html(self._told, origin=self.origin, wording=wording, **options)


def shrink_table(
    data: bytes | Source,
    options: TableOptions,
    limits: Limits = NO_LIMITS,
    check: Callable[[int, dict[str, Any]], object] | None = None,
) -> Shrunk:
    """Read a file's bytes, fit and score. `check` sees the row count and the request before the fit."""
    source = data if isinstance(data, Source) else read_table(data, options, limits)
    rows = source.table.num_rows
    if rows == 0:
        raise TableError("the table has a header but no rows")
    options = as_the_table_shows(source, options)
    request = estimate_keywords(options)
    columns = choose_reading(source, options)
    if isinstance(columns, ColumnRoles):
        columns = with_covariates(columns, source, options)
    if options.label is not None:
        find_column(source.names, options.label, "label")
    added = len(request["outputs"]) + len(request.get("quantiles", ()))
    limits.check_shape(rows, source.table.num_columns + added)
    if isinstance(columns, WideColumns) or options.is_joint:
        if isinstance(columns, WideColumns):
            joint = estimate_wide(source, columns, request, options, check)
        else:
            joint = estimate_long(source, columns, request, options, check)
        limits.check_shape(rows, source.table.num_columns + len(joint.posterior))
        return Shrunk(source, columns, options, request, joint)
    measured = measure(source, columns, options)
    rows_given = arm_keywords(measured, source, options) if options.are_arms else measured.keywords()
    request = with_implied(request, columns) | rows_given
    if measured.group is not None:
        request["group"] = measured.group
    weights = read_weights(source, options, measured.z)
    if check:
        check(rows, request)

    result: Estimate | GroupedEstimate | CountsEstimate | ArmsEstimate
    estimate = ebshrink.estimate_grouped if "group" in request else ebshrink.estimate
    try:
        if options.are_arms:
            result = ebshrink.estimate_arms(**request, weights=weights)
        else:
            result = ebshrink.estimate_counts(**request) if columns.counts else estimate(**request)
    except InputError as error:
        raise measured.located(error, source) from None
    limits.check_shape(rows, source.table.num_columns + len(result.posterior))
    result = replace(result, warnings=[*result.warnings, *source.warnings, *measured.warnings])
    if weights is not None and isinstance(result, Estimate | GroupedEstimate):
        result = with_totals(request, result, weights)
    return Shrunk(source, columns, options, request, result, weights)


def new_columns(
    source: Source, posterior: Mapping[str, Column], columns: ColumnRoles | WideColumns, options: TableOptions
) -> Mapping[str, Column]:
    """With ratios beside their logarithms, and without the sizes of rows that have only a sign."""
    roles = columns.roles if isinstance(columns, WideColumns) else [columns]
    if isinstance(columns, ColumnRoles) and columns.unsized and source.table.num_rows:
        is_unsized = np.abs(numbers_or_nan(source, columns.z, options)) >= columns.unsized[0]
        posterior = {
            name: values
            if name.startswith(_OF_SIGNS)
            else np.where(is_unsized, values.dtype != bool and np.nan, values)
            for name, values in posterior.items()
        }
    if options.is_joint and "discovery" in options.named_outputs():
        rates = {name: values for name, values in posterior.items() if name.startswith("s_value")}
        marks = {
            "discovery" + name.removeprefix("s_value"): it <= 1 - options.level for name, it in rates.items()
        }
        posterior = {**posterior, **marks}
    return {**posterior, **ratio_columns(posterior)} if all(each.log for each in roles) else posterior


def refuse_taken(table: pa.Table, new: Sequence[str]) -> None:
    present = set(table.schema.names)
    if taken := [name for name in new if name in present]:
        raise curable(
            f"the table already has {listed(taken)}", remedy("name the new columns apart", prefix=None)
        )


def with_posterior(table: pa.Table, posterior: Mapping[str, Column], prefix: str) -> pa.Table:
    refuse_taken(table, [prefix + name for name in posterior])
    for name, values in posterior.items():
        table = table.append_column(
            prefix + name, from_mask(values) if values.dtype == bool else from_floats(values)
        )
    return table
