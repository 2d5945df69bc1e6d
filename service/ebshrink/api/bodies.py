"""Reading a request's body: its compression, and then JSON, Arrow or a form upload."""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from ebshrink.api.jobs import Call
from ebshrink.api.json_body import json_fields
from ebshrink.api.limits import table_limits
from ebshrink.api.problems import Problem, check_limit
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.options import MOST_CONDITIONS
from ebshrink.tables.arrays import to_floats
from ebshrink.tables.columnar import read_arrow
from ebshrink.tables.covariates import typed_covariate
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.metadata import FIELDS_KEY
from ebshrink.tables.reading import gunzip
from ebshrink.wire import COVARIATE_PREFIX

_ARROW_TYPES = (FORMATS["arrows"].media_type, FORMATS["arrow"].media_type)


def request_fields(call: Call, request_type: type) -> dict[str, object]:
    """Whatever is not declared as Arrow is read as JSON, since curl declares a form."""
    body = _decompressed(call)
    if call.job.content_type.lower().startswith(_ARROW_TYPES):
        return _arrow_fields(body, request_type, call)
    return json_fields(body, request_type, call)


def uploaded_files(call: Call) -> list[tuple[str, bytes]]:
    """The files in a form with their names, or else the body, which has none."""
    body = _decompressed(call)
    kind, options = parse_options_header(call.job.content_type)
    if kind != b"multipart/form-data":
        return [("", body)]
    files: list[File] = []

    def refuse_field(field: Field) -> None:
        name = quoted((field.field_name or b"").decode(errors="replace"))
        raise InputError(f"the form's field {name} is not a file: options go in the query")

    def keep_file(file: File) -> None:
        if len(files) == MOST_CONDITIONS:
            raise InputError(f"the form holds over {MOST_CONDITIONS} files")
        files.append(file)

    # Without this setting the parser would spool users' data to disk.
    config: Any = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        parser = FormParser(
            kind.decode(), refuse_field, keep_file, boundary=options.get(b"boundary"), config=config
        )
        parser.write(body)
        parser.finalize()
    except FormParserError:
        raise InputError("the form upload is malformed") from None
    if not files:
        raise InputError("the form upload holds no whole file", "file")
    for file in files:
        file.file_object.seek(0)
    return [((file.file_name or b"").decode(errors="replace"), file.file_object.read()) for file in files]


def _decompressed(call: Call) -> bytes:
    encoding = call.job.content_encoding.strip().lower()
    if encoding in ("", "identity"):
        return call.body
    if encoding not in ("gzip", "x-gzip"):
        raise Problem(415, "unsupported_encoding", "the only Content-Encoding taken is gzip")
    with table_limits(call) as limits:
        return gunzip(call.body, limits)


def _arrow_fields(body: bytes, request_type: type, call: Call) -> dict[str, object]:
    with table_limits(call) as limits:
        table = read_arrow(body, limits).table
    fields = json_fields((table.schema.metadata or {}).get(FIELDS_KEY, b"{}"), request_type, call)
    labels = {name for name, entry in declared(request_type).items() if entry.kind is Kind.LABELS}
    cells = {name for name, entry in declared(request_type).items() if entry.kind is Kind.CELLS}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if name in fields:
            raise InputError(f"{quoted(name)} is given twice")
        kind = column.type
        if name.startswith(COVARIATE_PREFIX):
            _add_covariate(fields, name.removeprefix(COVARIATE_PREFIX), column)
        elif name in cells and _is_list_of_numbers(kind):
            fields[name] = _arrow_rows(column, name, call)
        elif name not in labels and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            fields[name] = to_floats(column)
        elif name in labels and not pa.types.is_nested(kind):
            fields[name] = column.to_pylist()
        else:
            raise InputError(f"the Arrow column {quoted(name)} cannot have the type {quoted(str(kind))}")
    return fields


def _add_covariate(fields: dict[str, object], name: str, column: pa.ChunkedArray) -> None:
    covariates = fields.setdefault("covariates", {})
    if not isinstance(covariates, dict) or covariates.get(name) is not None:
        raise InputError(f"the covariate {quoted(name)} is given twice", "covariates")
    covariates[name] = typed_covariate(column, name)


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _arrow_rows(column: pa.ChunkedArray, name: str, call: Call) -> object:
    """A column of lists as a matrix, or as lists for the core to refuse if it is not one."""
    flat = pc.list_flatten(column)
    check_limit(len(flat), call.settings, "max_rows", "cells", name)
    if column.null_count or len(pc.list_value_length(column).unique()) != 1:
        return column.to_pylist()
    return to_floats(flat).reshape(len(column), len(flat) // len(column))
