"""One decision for a whole table: which columns to read, by their names, and how, by what they hold."""

from dataclasses import replace

import numpy as np

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.tables import vocabulary
from ebshrink.tables.affixes import of_one_estimate
from ebshrink.tables.arrays import evenly_spaced
from ebshrink.tables.checks.agreement import check_errors, reinterpreted
from ebshrink.tables.checks.claims import check_claims
from ebshrink.tables.checks.derived import check_test
from ebshrink.tables.checks.freedom import with_freedom
from ebshrink.tables.checks.readings import HONEST, Reading
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.checks.witnesses import could_be_ratios
from ebshrink.tables.columns import INTERVALS, P_VALUES, TESTS, ColumnRoles, Freedom, column_or_number
from ebshrink.tables.counts import count_columns
from ebshrink.tables.design import with_design
from ebshrink.tables.errors import TableError, refusal
from ebshrink.tables.numbers import bounded_rows
from ebshrink.tables.options import TableOptions
from ebshrink.tables.packed import find_packed
from ebshrink.tables.ratios import with_ratios
from ebshrink.tables.recognition import named_columns, spreads_of
from ebshrink.tables.source import Source

_ROWS_FOR_BOUNDS = 20_000


@np.errstate(all="ignore")
def choose_columns(source: Source, options: TableOptions) -> ColumnRoles:
    if options.are_counts:
        return _with_bounds(source, count_columns(source, options), options)
    source = of_one_estimate(source, options)
    if packed := find_packed(source, options):
        source, options = packed.unpacked(source), packed.named_in(options, source)
    columns = replace(named_columns(source, options), packed=packed)
    sample = SampledRows(source, columns, options)
    for step in (_with_level, with_design) if options.are_arms else _STEPS:
        if not (options.as_given and step in _CHECKS):
            columns = step(sample := sample.of(columns), columns)
    return _with_bounds(source, columns, options)


def _with_bounds(source: Source, columns: ColumnRoles, options: TableOptions) -> ColumnRoles:
    cells = evenly_spaced(source.table.select([columns.z]), _ROWS_FOR_BOUNDS).column(0)
    return replace(columns, has_bounds=bounded_rows(cells, options) > 0)


def _by_the_names(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    for fault in filter(None, (each.fault for each in sample.producers)):
        raise refusal(fault)
    is_ratio = sample.plain[columns.z] in vocabulary.SHORT_RATIOS and could_be_ratios(sample[columns.z])
    return replace(columns, log=columns.log or (is_ratio and columns.spread.kind != "sd"))


def _with_test(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """What a test's own values say of it: a logarithm, its rounding, or its side."""
    if (kind := columns.spread.kind) not in TESTS:
        return columns
    (column,) = columns.spread.columns
    if (
        kind == "p"
        and vocabulary.MAYBE_LOG_P_VALUE.search(sample.plain[column])
        and (sample[column] > 1).any()
    ):
        kind = "log_p"
    test = sample.witness(kind, column)
    return replace(columns, spread=test.spread) if test else columns


def _with_given_freedom(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    if sample.options.df is None:
        return columns
    if columns.spread.kind in P_VALUES:
        raise TableError("errors derived from p-values already allow for the degrees of freedom", "df")
    df = column_or_number(sample.names, sample.options.df, "df")
    given = Freedom(column=df) if isinstance(df, int) else Freedom(df)
    return replace(columns, df=replace(given, is_moderated=sample.is_moderated))


def _with_level(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """That of an interval or a margin: the given one, its producer's, or one that its names carry."""
    spread, level = columns.spread, sample.options.ci_level
    if spread.kind not in INTERVALS:
        if level is not None:
            raise TableError(
                "is the level of an interval or a margin, so it needs `ci` or `margin`", "ci_level"
            )
        return columns
    if level is not None or sample.options.as_given:
        return replace(columns, spread=replace(spread, constant=level or spread.constant))
    # A number that the estimate's name has too is something else.
    z, *ends = (set(vocabulary.LEVEL.findall(sample.names[column])) for column in sample.own)
    named = {int(each) / 100 for each in set.intersection(*ends) - z}
    if spread.kind == "margin" and not named and any(map(vocabulary.CENSUS.fullmatch, sample.plain)):
        named = {vocabulary.CENSUS_LEVEL}
    if len(named) != 1 or spread.constant in named:
        return columns
    found = replace(columns, spread=replace(spread, constant=named.pop()))
    return reinterpreted(sample, columns, found, spread.columns[0]) if spread.kind == "ci" else found


def _with_stated_errors(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """Where a p-value is only a bound, errors that agree with the other p-values say more."""
    test = sample.witness("p", columns.spread.columns[0]) if columns.spread.kind == "p" else None
    if test is None or not (test.p[0] == 0).any():
        return columns
    for spread in spreads_of(sample.source, columns.z, sample.options):
        other = replace(columns, spread=spread)
        if spread.kind in ("s", "ci") and Reading(sample.of(other), other).agrees(test, True, HONEST):
            return replace(columns, backup=spread)
    return columns


def _without_blank_errors(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """A format may demand a column of errors, and get an empty one. A one-sided interval has no width."""
    if columns.spread.kind not in ("s", "ci"):
        return columns
    estimated = ~np.isnan(sample[columns.z])
    stated = (estimated & ~np.isnan(sum(sample[column] for column in columns.spread.columns))).sum()
    for test in sample.named if 2 * stated < estimated.sum() else ():
        if test.kind != "squared" and (estimated & ~np.isnan(test.values)).sum() > 2 * stated:
            blank, name = (
                quoted(sample.names[column]) for column in (columns.spread.columns[0], test.column)
            )
            message = f"Column {blank} is mostly empty, so the standard errors were derived from {name}."
            return replace(columns, spread=test.spread, notices=(Notice("reinterpreted", message),))
    return columns


def _with_interval_freedom(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    """An interval's width depends on its degrees of freedom, so those come before it is checked."""
    return with_freedom(sample, columns) if columns.spread.kind in INTERVALS else columns


def _with_other_freedom(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    takes_none = columns.spread.kind in (*INTERVALS, *P_VALUES, "constant", "sd")
    return columns if takes_none else with_freedom(sample, columns)


# Each takes the reading so far, and gives a better one or refuses the table. --as-given skips the checks.
_STEPS = (
    *(_with_level, _by_the_names, _without_blank_errors, _with_test, _with_given_freedom),
    *(
        check_test,
        _with_stated_errors,
        _with_interval_freedom,
        check_errors,
        _with_other_freedom,
        check_claims,
    ),
    *(with_design, with_ratios),
)
_CHECKS = {_by_the_names, _without_blank_errors, check_test, _with_stated_errors, check_errors, check_claims}
