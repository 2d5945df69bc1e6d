"""`--arm`, with `--experiment` and `--control`: a table with a row for each arm."""

from dataclasses import replace
from typing import Any

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.columns import TESTS, ColumnRoles, find_column, listed_names
from ebshrink.tables.covariates import group_labels
from ebshrink.tables.errors import curable
from ebshrink.tables.measurements import Measurements
from ebshrink.tables.options import TableOptions
from ebshrink.tables.source import Source


def as_arms(columns: ColumnRoles, source: Source, options: TableOptions) -> ColumnRoles:
    """An arm has a level and that level's own error. Any test in its row is of its lift, and is not read."""
    if columns.log or columns.spread.kind in TESTS:
        raise curable(
            f"arms need each arm's own mean and error, and {quoted(source.names[columns.z])} looks like a "
            "comparison. A table of lifts is read without naming its arms",
            remedy("name the means and their errors", z=None, s=None),
            remedy("name counts", events=None, trials=None),
        )
    keys = {name: ", ".join(source.names[it] for it in own) for name, own in _keys(source, options).items()}
    said = keys | ({} if options.control is None else {"control": options.control})
    optional = columns.optional if columns.spread.kind == "sd" else {}
    return replace(columns, df=None, optional=optional, implied={}, said=said)


def arm_keywords(measured: Measurements, source: Source, options: TableOptions) -> dict[str, Any]:
    """The columns of `estimate_arms`. Its errors about their rows are then told by the file's lines."""
    keys = _keys(source, options)
    measured.origins.update({name: columns[0] for name, columns in keys.items()})
    labels = {name: group_labels(source, columns) for name, columns in keys.items()}
    return dict(zip(measured.fields, (measured.z, measured.s), strict=True)) | labels


def _keys(source: Source, options: TableOptions) -> dict[str, list[int]]:
    given = {"experiment": options.experiment, "arm": options.arm}
    return {
        key: [find_column(source.names, name, key) for name in listed_names(source.names, text)]
        for key, text in given.items()
        if text
    }


def key_columns(source: Source, options: TableOptions) -> list[int]:
    return [column for columns in _keys(source, options).values() for column in columns]
