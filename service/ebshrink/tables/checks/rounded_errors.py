"""Stated errors that were rounded to 0, or to so few digits that another column knows them better."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.arrays import from_indices
from ebshrink.tables.checks.readings import HONEST, MOST, Reading
from ebshrink.tables.checks.witnesses import SMALLEST_P, Witness, gaps
from ebshrink.tables.columns import ColumnRoles, Spread
from ebshrink.tables.formulas import on_scale, standard_errors
from ebshrink.tables.numbers import number_text, numbers_or_nan
from ebshrink.tables.options import TableOptions
from ebshrink.tables.rounding import bounds, half_unit, written_zero
from ebshrink.tables.source import Source

# In units of the last decimal place: an error below the first is nearly 0, and below the second is coarse.
_NEARLY_ZERO, _COARSE = 3.5, 10
# Programs print an exact 0 with their usual six decimals.
_SURELY_EXACT = 1e-6
_ROUNDED_AWAY = (
    "this row's error was rounded to 0, and would count as exact. Save the table with more digits, or with "
    "its t statistics"
)


def with_backup(reading: Reading, confirming: Witness | None) -> ColumnRoles:
    """For the whole table: what a bare 0 means, and which column can restore lost digits."""
    columns, sample = reading.columns, reading.sample
    stated = [sample[column] for column in columns.spread.columns]
    printed, unit = _printed(stated), 2 * half_unit(np.concatenate(stated))
    # A bare 0 means an exact row, unless other errors come down to the last decimal place too.
    if printed[printed > 0].min(initial=np.inf if (printed > 0).any() else 0) < _NEARLY_ZERO * unit:
        columns = replace(columns, spread=replace(columns.spread, zero=unit / 2))
    is_coarse = bool((printed == 0).any())
    if confirming:
        s = standard_errors(columns.spread, sample[columns.z], stated, columns.log)
        size = np.sort(np.abs(on_scale(bounds(sample[columns.z]), columns.log) / s), axis=0)
        is_off = (np.abs(gaps(size, confirming.size_with_any_df)) > HONEST) & (printed < _COARSE * unit)
        is_coarse |= bool(is_off.mean() > 1 - MOST)

    backups = [each.spread for each in ([confirming] if confirming else sample.named) if not each.side]
    if not backups and is_coarse and columns.spread.kind != "ci":
        backups = [
            Spread("ci", each, 0.95) for each in sample.intervals if reading.agrees(each, any_df=False)
        ]
    return replace(columns, backup=backups[0], coarse=unit * is_coarse) if backups else columns


def unrounded(
    s: Array,
    estimates: Array,
    stated: Sequence[Array],
    source: Source,
    columns: ColumnRoles,
    options: TableOptions,
) -> tuple[Array, list[Notice]]:
    """The backup tells where in its rounding each error lies. Without one, a rounded 0 is refused."""
    spread, printed, notices = columns.spread, _printed(stated), []
    is_coarse = (printed >= 0) & (printed <= _COARSE * columns.coarse)
    if not is_coarse.any():
        return s, []
    half = np.where(is_coarse, columns.coarse / 2, 0)
    zeros = np.flatnonzero(printed == 0)
    written = number_text(source, spread.columns[0], options).take(from_indices(zeros)).to_pylist()
    shown = np.array([written_zero(text) if len(stated) == 1 else 0 for text in written])
    half[zeros] = np.where(shown > _SURELY_EXACT, shown, spread.zero)

    is_lost = np.full(len(s), spread.zero > 0)
    if (backup := columns.backup) and half.any():
        values = [numbers_or_nan(source, column, options) for column in backup.columns]
        if backup.kind == "p":
            values = [np.log10(np.maximum(values[0], backup.zero or SMALLEST_P))]
        derived = standard_errors(backup, estimates, values, columns.log)
        least, most = (
            standard_errors(spread, estimates, _widened(stated, by), columns.log) for by in (-half, half)
        )
        known = (half > 0) & np.isfinite(derived) & (derived > 0)
        s = np.where(known, np.fmin(np.fmax(derived, least), most), s)
        is_lost |= np.isfinite(values[0])
        if known.any():
            name = quoted(source.names[backup.columns[0]])
            message = f"{known.sum():,} standard errors had too few digits, and were derived from {name}."
            notices.append(Notice("rounded_errors", message))

    is_zero, z = (s == 0) & (half > 0), on_scale(estimates, columns.log)
    if (wrong := is_zero & (z != 0) & np.isfinite(z)).any():
        as_exact = [remedy("take the row as exact", as_given="true")]
        raise source.error(_ROUNDED_AWAY, int(wrong.argmax()), spread.columns[0], remedies=as_exact)
    # An estimate that was rounded away too has lost all that it said, unless it is a reference level.
    return np.where(is_zero & is_lost, np.nan, s), notices


def _printed(stated: Sequence[Array]) -> Array:
    """The error as the table has it: a column's own number, or an interval's width."""
    return stated[0] if len(stated) == 1 else stated[1] - stated[0]


def _widened(stated: Sequence[Array], by: Array) -> list[Array]:
    return [stated[0] + by] if len(stated) == 1 else [stated[0] - by, stated[1] + by]
