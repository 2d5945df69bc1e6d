"""From a table's columns to z and s."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.covariate_columns import Labels
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.notices import Notice
from ebshrink.tables.checks.rounded_errors import unrounded
from ebshrink.tables.checks.stray_rows import refuse_mixed_tests, rows_of_totals
from ebshrink.tables.columns import TESTS, ColumnRoles, Freedom, Spread
from ebshrink.tables.covariates import group_columns, group_labels, read_covariate
from ebshrink.tables.errors import TableError
from ebshrink.tables.formulas import inverse_df, on_scale, standard_errors
from ebshrink.tables.notation import WHOLE
from ebshrink.tables.numbers import (
    NoNumberError,
    advice_on_marks,
    bounded_rows,
    has_thousands_points,
    numbers_or_nan,
    read_numbers,
)
from ebshrink.tables.options import TableOptions
from ebshrink.tables.p_values import read_p_values
from ebshrink.tables.rounding import bounds
from ebshrink.tables.source import Source


@dataclass(frozen=True, eq=False)
class Measurements:
    """The arguments of a fit. `origins` holds the column that each one came from."""

    z: Array
    s: Array | float
    df: Array | float | None
    group: NDArray[Any] | None
    covariates: dict[str, Array | Labels | None]
    origins: dict[str, int]
    warnings: list[Notice]
    # The names of `z` and `s` in a request, which for counts are others.
    fields: tuple[str, str] = ("z", "s")
    optional: dict[str, Array | float] = field(default_factory=dict)

    def keywords(self) -> dict[str, Any]:
        """The columns of a request, but for the groups."""
        optional = {"df": self.df, "covariates": self.covariates or None}
        present = {name: each for name, each in optional.items() if each is not None}
        return dict(zip(self.fields, (self.z, self.s), strict=True)) | present | self.optional

    def located(self, error: InputError, source: Source) -> InputError:
        """An error about one of these arguments, told by the file's line and column."""
        if error.row is None:
            return error
        if error.field not in self.origins:  # one number was given for all the rows
            return (
                TableError(error.reason, error.field)
                if error.field and error.field in (self.fields[1], "df", *self.optional)
                else error
            )
        return source.error(error.reason, error.row, self.origins[error.field], error.field, error.remedies)


@np.errstate(all="ignore")
def measure(source: Source, columns: ColumnRoles, options: TableOptions) -> Measurements:
    unpacked = columns.packed.unpacked(source) if columns.packed else source
    try:
        measured = _measured(unpacked, columns, options)
    except NoNumberError as error:
        advice = advice_on_marks(unpacked, [*columns.measured, *columns.spread.columns], options)
        raise TableError(error.reason, error.field, error.row, advice) from None
    group, grouping = None, group_columns(source.names, options)
    if grouping:
        measured.origins["group"], group = grouping[0], group_labels(source, grouping)
    refuse_mixed_tests(source, grouping)
    covariates = {each.name: read_covariate(each, source, options) for each in columns.covariates}
    return replace(measured, group=group, covariates=covariates)


def _measured(source: Source, columns: ColumnRoles, options: TableOptions) -> Measurements:
    reader, spread = _Reader(source, options, list(columns.notices)), columns.spread
    origins = dict(zip(columns.fields, map(columns.in_table, (columns.z, *spread.columns)), strict=False))
    df = reader.freedom(columns.df) if columns.df else None
    if columns.df and columns.df.column is not None:
        origins["df"] = columns.df.column

    estimates = reader.estimates(columns.z, columns.fields[0], columns.log)
    if np.isnan(estimates).any() and (count := bounded_rows(source.table.column(columns.z), options)):
        what = "cells hold only a bound, such as <5 or 250,000+, so their rows were left out of the fit."
        reader.warnings.append(Notice("bounded_estimates", f"{count:,} {what}"))
    origins |= {name: each for name, each in columns.optional.items() if isinstance(each, int)}
    optional = {
        name: reader.numbers(each, name) if isinstance(each, int) else each
        for name, each in columns.optional.items()
    }
    s = reader.errors(columns, estimates, df)
    s = s / np.sqrt(optional["sample_size"]) if spread.kind == "sd" else s
    z = on_scale(estimates, columns.log)
    if not columns.counts and (infinite := np.isinf(z)).any():
        reader.warn(
            "infinite_estimates", infinite, "infinite estimates, or ratios of 0, were read as missing."
        )
        z = np.where(infinite, np.nan, z)
    if columns.unsized and (unsized := np.abs(z) >= columns.unsized[0]).any():
        what = (
            "estimates are only a pseudocount's, as one group lacks the gene. They get a sign, but no size."
        )
        reader.warn("unsized_estimates", unsized, what)
        z, s = np.where(unsized, z / s * columns.unsized[1], z), np.where(unsized, columns.unsized[1], s)
    for row in (
        [] if options.as_given else rows_of_totals(source, estimates, s, are_counts=bool(columns.counts))
    ):
        place = source.place(row)
        reader.warnings.append(
            Notice("total_row", f"The row at {place} sums up the others, so it was left out of the fit.")
        )
        z = np.where(np.arange(len(z)) == row, np.nan, z)
    return Measurements(z, s, df, None, {}, origins, reader.warnings, columns.fields, optional)


@dataclass(frozen=True)
class _Reader:
    source: Source
    options: TableOptions
    warnings: list[Notice]

    def numbers(self, column: int, field: str) -> Array:
        values = read_numbers(self.source, column, self.options, field)
        if field in WHOLE and not self.options.decimal and has_thousands_points(self.source, column, values):
            name = quoted(self.source.names[column])
            message = f"Counts are whole, so the points in {name} were read as thousands marks."
            self.warnings.append(Notice("reinterpreted", message))
        return values

    def refuse(self, wrong: NDArray[np.bool_], column: int, reason: str) -> None:
        if wrong.any():
            raise self.source.error(reason, int(wrong.argmax()), column)

    def warn(self, code: str, rows: NDArray[np.bool_], what: str) -> None:
        self.warnings.append(Notice(code, f"{rows.sum():,} {what}"))

    def estimates(self, column: int, field: str, log: bool) -> Array:
        values = self.numbers(column, field)
        if log:
            self.refuse(values < 0, column, "a ratio cannot be negative")
        return values

    def errors(self, columns: ColumnRoles, estimates: Array, df: Array | float | None) -> Array | float:
        """Or what counts are out of, or standard deviations."""
        spread = columns.spread
        if spread.kind == "constant":
            return spread.constant
        if columns.counts or spread.kind == "sd":
            return self.numbers(spread.columns[0], columns.fields[1])
        if spread.kind == "p":
            return self._from_p_values(columns, estimates)
        stated = self._stated(spread, estimates, columns.log)
        s = standard_errors(spread, estimates, stated, columns.log, df)
        if spread.kind not in TESTS and not self.options.as_given:
            s, notices = unrounded(s, estimates, stated, self.source, columns, self.options)
            self.warnings.extend(notices)
        return s

    def _from_p_values(self, columns: ColumnRoles, estimates: Array) -> Array:
        values, bounded = read_p_values(
            self.source, columns.spread, on_scale(estimates, columns.log), self.options
        )
        s = standard_errors(columns.spread, estimates, [values], columns.log)
        if (backup := columns.backup) and bounded.any():
            stated = [numbers_or_nan(self.source, column, self.options) for column in backup.columns]
            derived = standard_errors(backup, estimates, stated, columns.log)
            if (known := bounded & (derived > 0)).any():
                origin = " and ".join(quoted(self.source.names[column]) for column in backup.columns)
                self.warn(
                    "rounded_errors", known, f"p-values are only a bound, so those errors come from {origin}."
                )
            s, bounded = np.where(known, np.minimum(derived, s), s), bounded & ~known
        if bounded.any():
            what = "p-values that are only a bound, such as 0 or <0.001, were read as lying just below it."
            self.warn("zero_p_values", bounded, what)
        return s

    def _stated(self, spread: Spread, estimates: Array, log: bool) -> list[Array]:
        """The spread's columns, as `standard_errors` takes them."""
        first = spread.columns[0]
        if spread.kind == "ci":
            lower, upper = (self.estimates(column, "s", log) for column in spread.columns)
            self.refuse(lower > upper, first, "the interval's lower end is above its upper end")
            is_outside = np.isfinite(estimates) & ((estimates < lower) | (estimates > upper))
            self.refuse(is_outside, first, "the interval does not hold the estimate")
            return [lower, upper]
        values = self.numbers(first, "s")
        if spread.kind == "variance":
            self.refuse(values < 0, first, "a variance cannot be negative")
        if spread.kind == "log_p" and "10" not in self.source.plain[first]:
            self.refuse(
                values < 0, first, "this logarithm may be natural or to base 10. If 10, name it LOG10P"
            )
        return [values]

    def freedom(self, df: Freedom) -> Array | float:
        if df.column is not None:
            values = self.numbers(df.column, "df")
            # In a column that was not asked for, a gap marks the row of a normal test.
            return values if self.options.df else np.where(values > 0, values, np.inf)
        if not df.t_and_p:
            return df.typical
        t, p = (numbers_or_nan(self.source, column, self.options) for column in df.t_and_p)
        # Each row has the typical df, unless its own digits rule that out.
        inverse = np.clip(1 / df.typical, *inverse_df(bounds(np.abs(t)), bounds(p)))
        return np.where((p > 0) & (t != 0) & (inverse <= 1), 1 / inverse, df.typical)
