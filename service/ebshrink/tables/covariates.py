"""`--covariates` and `--group-by`: a table's other columns, as numbers and labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.covariate_columns import OWN_ERROR, Labels, crossed, field_of
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.remedies import remedy
from ebshrink.tables.arrays import as_text, is_text, matches, only, to_floats, to_numpy
from ebshrink.tables.arrow_types import readable
from ebshrink.tables.columns import ColumnRoles, Covariate, find_column, listed_names
from ebshrink.tables.lists import as_list
from ebshrink.tables.numbers import numbers_or_nan, read_numbers
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import parse_typed_prior
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import MISSING, WITHHELD, plain_name

_AS_LABELS = ":label"
_MILLISECONDS_A_DAY = 86_400_000
_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?"
# Text with some numbers in it is labels up to so many values, as chromosomes are. Past that, it has a slip.
_FEW_VALUES = 60


def named_covariates(options: TableOptions, names: list[str]) -> list[Covariate]:
    """Those of `--covariates`, and those that the given priors name."""
    named, keywords = {}, parse_typed_prior(str(options.prior or "").strip())
    groups = keywords.get("groups")
    saved = [_field(group, "prior") for group in groups] if isinstance(groups, list) else []
    for prior in [keywords.get("prior", keywords), *saved]:
        if isinstance(terms := _field(_field(prior, "terms"), "covariates"), Mapping):
            for name, term in terms.items():
                if _field(term, OWN_ERROR) is None:
                    named[name] = Covariate(name, None, _field(term, "labels") is not None, is_optional=True)
        else:
            named |= {name: Covariate(name) for name in _names_in(_field(prior, "depends_on"))}
    for item in listed_names(names, options.covariates, _AS_LABELS):
        name = item.removesuffix(_AS_LABELS)
        known = named.get(name, Covariate(name))
        named[name] = Covariate(name, None, name != item or known.is_labels)
    return list(named.values())


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else None


def _names_in(given: object) -> list[str]:
    """Whatever its shape, which the core checks."""
    if isinstance(given, Mapping | list):
        return [
            name
            for each in (given.values() if isinstance(given, Mapping) else given)
            for name in _names_in(each)
        ]
    return [given] if isinstance(given, str) else []


def with_covariates(columns: ColumnRoles, source: Source, options: TableOptions) -> ColumnRoles:
    """Their kinds are settled here, so that every block of a table is read alike."""
    found, present = [], [plain_name(name) for name in source.names]
    for each in named_covariates(options, source.names):
        if plain_name(each.name) not in present and (each.name == OWN_ERROR or each.is_optional):
            found += [each] * (not each.is_optional)
            continue
        column = find_column(source.names, each.name, "covariates")
        if each.name == OWN_ERROR and column in columns.spread.columns and not each.is_optional:
            found.append(each)
        else:
            is_labels = (
                _looks_like_labels(source, column, options) if each.is_labels is None else each.is_labels
            )
            found.append(replace(each, column=column, is_labels=is_labels))
    return replace(columns, covariates=tuple(found))


def _looks_like_labels(source: Source, column: int, options: TableOptions) -> bool:
    cells = source.table.column(column)
    if not is_text(cells.type):
        return not _is_measured(cells.type)
    text = _text(source, column).unique()
    text = pa.chunked_array([text.filter(pc.invert(matches(text, _marks(options, WITHHELD))))])
    if not len(text) or pc.all(matches(text, _DATE)).as_py():
        return False
    # A band, such as <18, is no number.
    plain = pc.replace_substring_regex(only(text, pc.invert(matches(text, "[<>≤≥].*"))), "[(),.]", "")
    is_other = np.isnan(numbers_or_nan(source, column, options, plain))
    has_codes = pc.any(matches(text, r"0\d+")).as_py() or pc.all(matches(text, r"\(.*")).as_py()
    return bool(has_codes or is_other.mean() > 0.5 or (is_other.any() and len(text) <= _FEW_VALUES))


def read_covariate(each: Covariate, source: Source, options: TableOptions) -> Array | Labels | None:
    if each.column is None:
        return None
    cells = source.table.column(each.column)
    if each.is_labels:
        text = _text(source, each.column)
        return _labels(only(text, pc.invert(matches(text, _marks(options)))))
    if is_text(cells.type) and pc.any(is_date := matches(cells, _DATE)).as_py():
        with suppress(pa.ArrowInvalid):
            cells = only(cells, is_date).cast(pa.timestamp("s"))
    if _is_date(cells.type):
        return _days(cells)
    try:
        return read_numbers(source, each.column, options, "covariates")
    except InputError as error:
        items = listed_names(source.names, options.covariates, _AS_LABELS)
        own = plain_name(each.name), f"@{each.column + 1}"
        given = as_list([it + _AS_LABELS * (plain_name(it) in own) for it in items])
        as_labels = remedy(f"read {quoted(each.name)} as labels", covariates=given)
        raise type(error)(error.reason, error.field, error.row, [*error.remedies, as_labels]) from None


def typed_covariate(cells: pa.ChunkedArray, name: str) -> Array | Labels:
    """An Arrow column, by its type alone."""
    if pa.types.is_nested(cells.type):
        raise InputError(f"cannot have the Arrow type {quoted(str(cells.type))}", field_of(name))
    if _is_measured(cells.type):
        return _days(cells) if _is_date(cells.type) else to_floats(cells)
    return _labels(only(as_text(cells), pc.is_valid(cells)))


def group_columns(names: list[str], options: TableOptions) -> list[int]:
    return [find_column(names, name, "group_by") for name in listed_names(names, options.group_by)]


def group_labels(source: Source, columns: Sequence[int]) -> NDArray[np.object_]:
    return crossed([_labels(_text(source, column)) for column in columns])


def _text(source: Source, column: int) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(as_text(readable(source.table.select([column])).column(0)))


def _marks(options: TableOptions, *more: str) -> str:
    return "|".join([MISSING, *more, *map(re.escape, options.missing_marks())])


def _labels(text: pa.ChunkedArray) -> Labels:
    distinct = text.unique()
    known = Labels.of(distinct.to_pylist())
    return Labels(known.names, known.codes[to_numpy(pc.index_in(text, distinct)).astype(np.intp)])


def _is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _is_measured(kind: pa.DataType) -> bool:
    is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    return bool(is_number or _is_date(kind))


def _days(cells: pa.ChunkedArray) -> Array:
    """Since 1970."""
    return to_floats(cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())) / _MILLISECONDS_A_DAY
