"""One decision for a whole table: which columns to read, by their names, and how, by what they hold."""

from dataclasses import replace

import numpy as np

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.tables import vocabulary
from ebshrink.tables.checks.agreement import check_errors, reinterpreted
from ebshrink.tables.checks.derived import check_test
from ebshrink.tables.checks.freedom import find_freedom
from ebshrink.tables.checks.readings import Reading
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.checks.witnesses import Witness, could_be_ratios
from ebshrink.tables.columns import P_VALUES, TESTS, ColumnRoles, Freedom, Spread, column_or_number
from ebshrink.tables.counts import count_columns
from ebshrink.tables.design import with_design
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.recognition import named_columns
from ebshrink.tables.source import Source


@np.errstate(all="ignore")
def choose_columns(source: Source, options: TableOptions) -> ColumnRoles:
    if options.are_counts:
        return count_columns(source, options)
    columns = named_columns(source, options)
    if columns.spread.kind != "sd":
        columns = _checked(source, columns, options)
    return with_design(SampledRows(source, columns, options), columns, options)


def _checked(source: Source, columns: ColumnRoles, options: TableOptions) -> ColumnRoles:
    sample = SampledRows(source, columns, options)
    if columns.spread.kind == "p":
        (p,) = columns.spread.columns
        if vocabulary.MAYBE_LOG_P_VALUE.search(sample.plain[p]) and (sample[p] > 1).any():
            columns = replace(columns, spread=Spread("log_p", (p,)))
    if not options.as_given:
        is_ratio = sample.plain[columns.z] in vocabulary.SHORT_RATIOS and could_be_ratios(sample[columns.z])
        columns = _with_named_level(sample, replace(columns, log=columns.log or is_ratio))
        columns = _without_blank_errors(sample, columns)
        sample = SampledRows(source, columns, options)
    kind = columns.spread.kind
    if options.df is not None:
        if kind in P_VALUES:
            raise TableError("--df: errors derived from p-values already allow for the degrees of freedom")
        df = column_or_number(source.names, options.df, "--df")
        given = Freedom(column=df) if isinstance(df, int) else Freedom(df)
        columns = replace(columns, df=replace(given, is_moderated=sample.is_moderated))

    if kind in TESTS:
        test = sample.witness(kind, columns.spread.columns[0])
        columns = replace(columns, spread=test.spread) if test else columns
        columns = columns if options.as_given else check_test(sample, columns)
        return columns if kind in P_VALUES else _with_freedom(sample, columns)
    if kind == "constant":
        return columns
    if kind == "ci":  # whose width depends on the degrees of freedom
        columns = _with_freedom(sample, columns)
    columns = columns if options.as_given else check_errors(sample, columns, options)
    return columns if kind == "ci" else _with_freedom(sample, columns)


def _with_named_level(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """Both ends may carry the level in their names. A number that the estimate has too is something else."""
    spread = columns.spread
    if spread.kind != "ci" or spread.constant != TableOptions.ci_level:
        return columns
    z, lower, upper = (set(vocabulary.LEVEL.findall(sample.names[column])) for column in sample.own)
    named = (lower & upper) - z
    if len(named) != 1 or (level := int(named.pop()) / 100) == spread.constant:
        return columns
    found = replace(columns, spread=replace(spread, constant=level))
    return reinterpreted(sample, columns, found, spread.columns[0])


def _without_blank_errors(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """Formats that demand a column of standard errors get an empty one from those who have none."""
    if columns.spread.kind != "s":
        return columns
    estimated = ~np.isnan(sample[columns.z])
    stated = (estimated & ~np.isnan(sample[columns.spread.columns[0]])).sum()
    for test in sample.named if 2 * stated < estimated.sum() else ():
        if test.kind != "squared" and (estimated & ~np.isnan(test.values)).sum() > 2 * stated:
            blank, name = (
                quoted(sample.names[column]) for column in (columns.spread.columns[0], test.column)
            )
            message = f"Column {blank} is mostly empty, so the standard errors were derived from {name}."
            return replace(columns, spread=test.spread, notices=(Notice("reinterpreted", message),))
    return columns


def _with_freedom(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    return columns if columns.df else replace(columns, df=find_freedom(sample, _statistic(sample, columns)))


def _statistic(sample: SampledRows, columns: ColumnRoles) -> Witness | Array | None:
    """What the table's p-values were computed from: its own statistic, where that is z/s, or else z/s."""
    spread = columns.spread
    if spread.kind in TESTS:
        return sample.witness(spread.kind, spread.columns[0])
    statistics = (each for each in sample.named if each.kind == "t")
    if spread.kind == "ci":
        return next(statistics, None)
    reading = Reading(sample, columns)
    return next((each for each in statistics if reading.agrees(each, any_df=False)), reading.size)
