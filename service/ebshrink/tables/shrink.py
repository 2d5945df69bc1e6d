"""A table in, the same table with posterior columns out: what the command and the service both do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

import ebshrink
from ebshrink.core.numerics.arrays import Column
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.results import GroupedEstimate
from ebshrink.estimation import CountsEstimate, Estimate
from ebshrink.tables.arrays import from_floats, from_mask
from ebshrink.tables.choosing import choose_columns
from ebshrink.tables.columns import ColumnRoles, find_column
from ebshrink.tables.covariates import group_columns, with_covariates
from ebshrink.tables.errors import TableError, listed
from ebshrink.tables.limits import NO_LIMITS, Limits
from ebshrink.tables.long import LongEstimate, estimate_long, key_columns
from ebshrink.tables.measurements import measure
from ebshrink.tables.numbers import read_numbers
from ebshrink.tables.options import TableOptions
from ebshrink.tables.reading import read_table
from ebshrink.tables.request import estimate_keywords, with_implied
from ebshrink.tables.row_labels import row_labels
from ebshrink.tables.source import Source
from ebshrink.tables.totals import read_weights, totals_of
from ebshrink.tables.vocabulary import IDS, plain_name


@dataclass(frozen=True, eq=False)
class Shrunk:
    """A table and its result. The result's warnings include those about the file."""

    source: Source
    columns: ColumnRoles
    options: TableOptions
    request: Mapping[str, Any]
    result: Estimate | GroupedEstimate | CountsEstimate | LongEstimate
    totals: Sequence[dict[str, float] | None] = ()

    @property
    def used(self) -> dict[str, str]:
        keys = {"id": self.options.id, "condition": self.options.condition}
        return self.columns.describe(self.source) | {part: name for part, name in keys.items() if name}

    def summary(self) -> dict[str, Any]:
        summary = self.result.summary()
        for fitted, total in zip(summary.get("groups", [summary]), self.totals, strict=False):
            fitted["total"] = total
        return summary

    def table(self, *, typed: bool) -> pa.Table:
        """The input's columns, then the new ones. With `typed`, the measured ones are numbers."""
        table = self.source.table
        for column in set(self.source.untyped) & set(self.columns.measured) if typed else ():
            numbers = from_floats(read_numbers(self.source, column, self.options))
            table = table.set_column(column, self.source.names[column], numbers)
        return with_posterior(table, self.result.posterior, self.options.prefix)

    @property
    def undecided(self) -> set[int]:
        """The columns of text that may be numbers: neither measured, nor the names of rows or groups."""
        names, options = self.source.names, self.options
        labels = {column for column, name in enumerate(names) if plain_name(name) in (*IDS, "")}
        labels |= {
            *group_columns(names, options),
            *(it.column for it in self.columns.covariates if it.is_labels and it.column is not None),
        }
        labels.update(() if options.condition is None else key_columns(names, options))
        labels |= set() if options.label is None else {find_column(names, options.label, "")}
        return set(self.source.untyped) - set(self.columns.measured) - labels

    def names(self) -> list[str | None] | None:
        """A label for each row."""
        source, label = self.source, self.options.label
        chosen = None if label is None else find_column(source.names, label, "--label")
        return row_labels(source.table, self.columns.read, self.request.get("group"), chosen)

    def report(self, title: str, show_group: str | None = None, wording: Callable[[str], str] = str) -> str:
        from ebshrink.report.page import report_html

        if isinstance(self.result, LongEstimate):
            wide = replace(self.result.wide, warnings=self.result.warnings)
            return report_html(
                wide, names=self.result.pivot.names(), title=title, used=self.used, wording=wording
            )
        return report_html(
            self.result,
            names=self.names(),
            title=title,
            used=self.used,
            show_group=show_group,
            wording=wording,
        )


def shrink_table(
    data: bytes | Source,
    options: TableOptions,
    limits: Limits = NO_LIMITS,
    check: Callable[[int, dict[str, Any]], object] | None = None,
) -> Shrunk:
    """Read a file's bytes, fit and score. `check` sees the row count and the request before the fit."""
    request = estimate_keywords(options)
    source = data if isinstance(data, Source) else read_table(data, options, limits)
    rows = source.table.num_rows
    if rows == 0:
        raise TableError("the table has a header but no rows")
    columns = with_covariates(choose_columns(source, options), source, options)
    if options.label is not None:
        find_column(source.names, options.label, "--label")
    added = len(request["outputs"]) + len(request.get("quantiles", ()))
    limits.check_shape(rows, source.table.num_columns + added)
    measured = measure(source, columns, options)
    request = with_implied(request, columns)
    if options.condition is not None:
        joint = estimate_long(source, measured, request, options, check)
        limits.check_shape(rows, source.table.num_columns + len(joint.posterior))
        joint = replace(joint, warnings=[*joint.warnings, *source.warnings, *measured.warnings])
        return Shrunk(source, columns, options, request, joint)
    request |= measured.keywords()
    if measured.group is not None:
        request["group"] = measured.group
    weights = read_weights(source, options, measured.z)
    if check:
        check(rows, request)

    result: Estimate | GroupedEstimate | CountsEstimate
    estimate = ebshrink.estimate_grouped if "group" in request else ebshrink.estimate
    try:
        result = ebshrink.estimate_counts(**request) if columns.counts else estimate(**request)
    except InputError as error:
        raise measured.located(error, source) from None
    limits.check_shape(rows, source.table.num_columns + len(result.posterior))
    result = replace(result, warnings=[*result.warnings, *source.warnings, *measured.warnings])
    totals = (
        () if weights is None or isinstance(result, CountsEstimate) else totals_of(request, result, weights)
    )
    return Shrunk(source, columns, options, request, result, totals)


def with_posterior(table: pa.Table, posterior: Mapping[str, Column], prefix: str) -> pa.Table:
    taken = [prefix + name for name in posterior if prefix + name in table.schema.names]
    if taken:
        raise TableError(f"the table already has {listed(taken)}. Name the new columns apart with --prefix")
    for name, values in posterior.items():
        table = table.append_column(
            prefix + name, from_mask(values) if values.dtype == bool else from_floats(values)
        )
    return table
