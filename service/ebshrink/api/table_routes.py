"""The routes that take a file."""

import json
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl

from pydantic import BaseModel

from ebshrink.api.answers import json_answer, negotiate
from ebshrink.api.bodies import uploaded_file
from ebshrink.api.jobs import Answer, Call
from ebshrink.api.limits import check_request, table_limits
from ebshrink.api.requests import OutputQuery, ReportQuery, TableQuery, validated
from ebshrink.api.settings import MIB
from ebshrink.core.errors import InputError, quoted
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TableOptions

if TYPE_CHECKING:
    from ebshrink.tables.shrink import Shrunk

# Proxies commonly allow 4 kB for all of a response's headers.
SUMMARY_BYTES = 3500
# A new value, and its text in both processes.
BYTES_PER_VALUE = 40
PLOT_BYTES = 32 * MIB
FORMAT_NAMES = {each.media_type: name for name, each in FORMATS.items()}
# Generated Java clients do not compile with a parameter named p, so the schema shows a synonym.
SCHEMA_NAMES = {"p": "p_value"}
_OPTION_NAMES = {shown: name for name, shown in SCHEMA_NAMES.items()}


def table(call: Call) -> Answer:
    from ebshrink.tables.writing import write_table
    from ebshrink.wire import Pieces

    query = _query(call, OutputQuery)
    name = query.pop("format", None) or FORMAT_NAMES[negotiate(call.job.accept, list(FORMAT_NAMES))]
    media_type = FORMATS[name].media_type
    shrunk = _shrink(call, query)
    sink = Pieces()
    summary = write_table(shrunk, name, cast(Any, sink))
    headers = {
        "ebshrink-summary": summary_header(summary),
        "content-disposition": f'attachment; filename="shrunk{FORMATS[name].extensions[0]}"',
    }
    if media_type.startswith("text/"):
        media_type += "; charset=utf-8"
    return Answer(media_type, sink.written, shrunk.source.table.num_rows, headers)


def report(call: Call) -> Answer:
    query = _query(call, ReportQuery)
    title = query.pop("title")
    call.claim(PLOT_BYTES)
    shrunk = _shrink(call, query)
    page = shrunk.report(title).encode()
    headers = {"ebshrink-summary": summary_header(shrunk.summary())}
    return Answer("text/html; charset=utf-8", [page], shrunk.source.table.num_rows, headers)


def inspect(call: Call) -> Answer:
    from ebshrink.tables.preview import preview

    options = TableOptions(**_query(call, TableQuery))
    with table_limits(call.settings) as limits:
        return json_answer(preview(uploaded_file(call), options, limits), rows=0)


def summary_header(summary: dict[str, Any]) -> str:
    """The summary as ASCII JSON. One that is too long is marked `truncated`, and is not a prior to reuse."""
    warnings = summary["warnings"]
    outline: dict[str, Any] = {"truncated": True}
    if "groups" in summary:
        outline["group_count"] = len(summary["groups"])
        warnings = [*warnings, *(each for group in summary["groups"] for each in group["warnings"])]
    else:
        outline |= {"family": summary["prior"]["family"], "fit": summary["fit"]}
    first_of_each = {each["code"]: each for each in reversed(warnings)}
    codes = [{"code": code} for code in reversed(first_of_each)]
    for candidate in (summary, outline | {"warnings": list(first_of_each.values())[::-1]}):
        if len(text := _ascii_json(candidate)) <= SUMMARY_BYTES:
            return text
    outline.pop("fit", None)
    return _ascii_json(outline | {"warnings": codes})


def _ascii_json(value: dict[str, Any]) -> str:
    strict = json.loads(b"".join(json_answer(value, rows=0).pieces))
    return json.dumps(strict, separators=(",", ":"))


def _query(call: Call, schema: type[BaseModel]) -> dict[str, Any]:
    given: dict[str, str] = {}
    for spelling, value in parse_qsl(call.job.query.decode(errors="replace"), keep_blank_values=True):
        name = spelling.replace("-", "_")
        name = _OPTION_NAMES.get(name, name)
        if name in given and name not in ("outputs", "quantiles"):
            raise InputError(f"the query gives {quoted(name)} twice")
        if not value and name in schema.model_fields and schema.model_fields[name].annotation is bool:
            value = "true"
        given[name] = f"{given[name]},{value}" if name in given else value
    return validated(schema, given)


def _shrink(call: Call, query: dict[str, Any]) -> "Shrunk":
    from ebshrink.tables.shrink import shrink_table

    def check(rows: int, request: dict[str, Any]) -> None:
        _, values = check_request(request, call.settings)
        call.claim((rows + values) * BYTES_PER_VALUE)

    with table_limits(call.settings) as limits:
        return shrink_table(uploaded_file(call), TableOptions(**query), limits, check)
