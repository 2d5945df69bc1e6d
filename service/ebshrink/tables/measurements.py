"""From a table's columns to z and s."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import ndtri, ndtri_exp

from ebshrink.core.arrays import Array
from ebshrink.core.errors import InputError
from ebshrink.core.notices import Notice
from ebshrink.tables.arrays import as_text, to_numpy
from ebshrink.tables.columns import Columns, column_or_number, find_column
from ebshrink.tables.errors import TableError, listed
from ebshrink.tables.numbers import number_text, read_numbers, refuse_mixed_marks
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

_GENETIC_MODELS = ("ADD", "DOM", "REC", "HOM", "HET", "GENO_2DF")
_TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
_SMALLEST_DOUBLE = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, eq=False)
class Measurements:
    """The arguments of a fit. `origins` holds the column that each one came from."""

    z: Array
    s: Array | float
    df: Array | float | None
    group: NDArray[Any] | None
    origins: dict[str, int]
    warnings: list[Notice]

    def located(self, error: InputError, source: Source) -> InputError:
        """An error about one of these arguments, told by the file's line and column."""
        if error.row is None:
            return error
        if error.field not in self.origins:  # one number was given for all the rows
            return TableError(f"--{error.field}: {error.reason}") if error.field in ("s", "df") else error
        return source.error(error.reason, error.row, self.origins[error.field], error.field)


def measure(source: Source, columns: Columns, options: TableOptions) -> Measurements:
    reader = _Reader(source, options, columns.log, [])
    origins = dict(zip(("z", "s"), (columns.z, *columns.spread.columns), strict=False))
    z = reader.estimates(columns.z, "z")
    s = reader.standard_errors(z, columns)
    refuse_mixed_marks(source, (columns.z, *columns.spread.columns))
    if columns.log:  # tools print a ratio of 0 or inf, with no usable error, for a fit that failed
        z = np.where(np.isinf(z) & ~np.isfinite(s), np.nan, z)

    df: Array | float | None = None
    if options.df is not None:
        if columns.spread.kind == "p":
            raise TableError("--df: errors derived from p-values already allow for the degrees of freedom")
        df = column_or_number(source.names, options.df, "--df")
        if isinstance(df, int):
            origins["df"] = df
            df = reader.numbers(df, "df")

    group = None
    if options.group_by is not None:
        origins["group"] = find_column(source.names, options.group_by, "--group-by")
        group = _labels(source, origins["group"])
    refuse_mixed_tests(source, origins.get("group"))
    _refuse_totals(source, z)
    return Measurements(z, s, df, group, origins, reader.warnings)


@dataclass(frozen=True)
class _Reader:
    source: Source
    options: TableOptions
    log: bool
    warnings: list[Notice]

    def numbers(self, column: int, field: str) -> Array:
        return read_numbers(self.source, column, self.options.decimal, field)

    def refuse(self, wrong: NDArray[np.bool_], column: int, reason: str) -> None:
        if wrong.any():
            raise self.source.error(reason, int(wrong.argmax()), column)

    def estimates(self, column: int, field: str) -> Array:
        values = self.numbers(column, field)
        if not self.log:
            return values
        self.refuse(values < 0, column, "a ratio cannot be negative")
        with np.errstate(divide="ignore"):
            return np.log(values)

    def standard_errors(self, z: Array, columns: Columns) -> Array | float:
        kind, origin = columns.spread.kind, columns.spread.columns
        if kind == "constant":
            return columns.spread.constant
        if kind == "ci":
            return self.from_interval(z, *origin)
        values = self.numbers(origin[0], "s")
        if kind == "s":
            return values
        if kind == "variance":
            self.refuse(values < 0, origin[0], "a variance cannot be negative")
            return np.sqrt(values)
        statistic = values if kind == "t" else -ndtri_exp(self.log_p(values, origin[0]) - math.log(2))
        # An estimate of 0 says nothing of its error, and s = 0 would call it exact.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.where(z == 0, np.nan, np.abs(z / statistic))

    def from_interval(self, z: Array, lower_column: int, upper_column: int) -> Array:
        level = self.options.ci_level
        if not 0 < level < 1:
            raise TableError("--ci-level must lie between 0 and 1, such as 0.95")
        lower, upper = self.estimates(lower_column, "s"), self.estimates(upper_column, "s")
        self.refuse(lower > upper, lower_column, "the interval's lower end is above its upper end")
        self.refuse((z < lower) | (z > upper), lower_column, "the interval does not hold the estimate")
        with np.errstate(invalid="ignore", over="ignore"):
            return (upper - lower) / (2 * float(ndtri((1 + level) / 2)))

    def log_p(self, p: Array, column: int) -> Array:
        self.refuse((p < 0) | (p > 1), column, "a p-value must lie between 0 and 1")
        log_p = np.log(np.maximum(p, _SMALLEST_DOUBLE))
        tiny = np.flatnonzero(p < _SMALLEST_DOUBLE)
        if len(tiny):
            written = number_text(self.source, column, self.options.decimal).take(tiny).to_pylist()
            logs = {text: _log_of_tiny(text) for text in set(written)}
            log_p[tiny] = [logs[text] for text in written]
            if zeros := sum(_is_zero(text) for text in written):
                message = f"{zeros:,} p-values of 0 were read as the largest value that is written that way."
                self.warnings.append(Notice("zero_p_values", message))
        return log_p


def _is_zero(text: str) -> bool:
    return not text.lower().partition("e")[0].strip("+-0.")


def _log_of_tiny(text: str) -> float:
    """The logarithm of 1e-400, of a rounded 0.000 (below 0.0005), or of a 0 that underflowed."""
    digits, _, exponent = text.lower().partition("e")
    if not _is_zero(text):
        return float(Decimal(digits).ln()) + float(exponent or 0) * math.log(10)
    decimals = len(digits.partition(".")[2])
    if decimals > 1 and not exponent:
        return math.log(0.5) - decimals * math.log(10)
    return math.log(_SMALLEST_DOUBLE)


def _labels(source: Source, column: int) -> NDArray[Any]:
    text = pc.utf8_trim_whitespace(as_text(source.table.column(column)))
    labels = text.unique()
    codes = to_numpy(pc.index_in(text, labels)).astype(np.intp)
    return np.array(labels.to_pylist(), dtype=object)[codes]


def refuse_mixed_tests(source: Source, group_column: int | None) -> None:
    """PLINK writes a row for each covariate too, and their effects share no prior with the variants'."""
    for column, name in enumerate(source.names):
        if plain_name(name) == "test" and column != group_column:
            tests = pc.utf8_trim_whitespace(as_text(source.table.column(column))).unique().to_pylist()
            if len(tests) > 1 and any(test.partition("-")[0] in _GENETIC_MODELS for test in tests):
                raise TableError(
                    f"column {name.strip()} holds several tests ({listed(tests)}), which are not one "
                    f"population. Pass --group-by {name.strip()}, or keep the rows of one test"
                )


def _refuse_totals(source: Source, z: Array) -> None:
    """A spreadsheet's last row may sum up the others, and would pass for one huge effect."""
    if source.is_block or len(z) < 3 or not np.isfinite(z[-1]):
        return
    ends = (as_text(column[-2:]).to_pylist() for column in source.table.columns)
    if any(plain_name(last).rstrip(":") in _TOTALS and last != above for above, last in ends):
        others = z[:-1][np.isfinite(z[:-1])]
        if np.isclose(z[-1], others.sum() / np.array([1, max(len(others), 1)]), rtol=0.01, atol=0).any():
            raise TableError(f"{source.place(len(z) - 1)} sums up the other rows: remove it")
