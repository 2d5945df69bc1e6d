"""The routes that take a file."""

import json
import sys
from pathlib import Path
from typing import Any, cast
from urllib.parse import parse_qsl

from pydantic import BaseModel

from ebshrink.api.answers import json_answer, negotiate, to_json
from ebshrink.api.bodies import uploaded_files
from ebshrink.api.jobs import Answer, Call
from ebshrink.api.limits import admit, table_limits
from ebshrink.api.requests import OutputQuery, ReportQuery, TableQuery, validated
from ebshrink.core.calibration.saved import parse_coarse
from ebshrink.core.parallel import computation
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.options import ArmsRequest, CountsRequest, GroupedRequest, JointRequest
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.inputs import InputFile, labelled
from ebshrink.tables.joining import read_joined
from ebshrink.tables.limits import Limits
from ebshrink.tables.options import FILES, TableOptions
from ebshrink.tables.preview import preview
from ebshrink.tables.reading import read_table
from ebshrink.tables.shrink import Shrunk, shrink_table
from ebshrink.tables.source import Source
from ebshrink.tables.writing import write_table
from ebshrink.wire import Pieces

# Proxies commonly allow 4 kB for all of a response's headers.
SUMMARY_BYTES = 3500
_MOST_WHOLE_GROUPS = 4
FORMAT_NAMES = {each.media_type: name for name, each in FORMATS.items()}
# Generated Java clients do not compile with a parameter named p, so the schema shows a synonym.
SCHEMA_NAMES = {"p": "p_value"}
_OPTION_NAMES = {shown: name for name, shown in SCHEMA_NAMES.items()}
# A file's name is repeated on each of its rows.
_LONGEST_FILE_NAME = 100


def table(call: Call) -> Answer:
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
    title, show_group = query.pop("title"), query.pop("show_group", None)
    # Matplotlib is loaded by the large workers alone.
    call.claim(sys.maxsize)
    shrunk = _shrink(call, query)
    page = shrunk.report(title, show_group).encode()
    headers = {"ebshrink-summary": summary_header(shrunk.summary())}
    return Answer("text/html; charset=utf-8", [page], shrunk.source.table.num_rows, headers)


def inspect(call: Call) -> Answer:
    options = TableOptions(**_query(call, TableQuery))
    with table_limits(call) as limits:
        return json_answer(preview(_uploaded_table(call, options, limits), options), rows=0)


def summary_header(summary: dict[str, Any]) -> str:
    """The summary as ASCII JSON. If it is too long the warnings' messages go first, and then the priors."""
    warnings = [each for fit in (summary, *summary.get("groups", ())) for each in fit["warnings"]]
    codes = [{"code": code} for code in dict.fromkeys(each["code"] for each in warnings)]
    outline = {"truncated": True, "warnings": codes}
    if "groups" in summary:
        outline["group_count"] = len(summary["groups"])
    else:
        outline |= {"family": summary["prior"]["family"], "fit": summary["fit"]}
    if len(summary.get("groups", ())) <= _MOST_WHOLE_GROUPS:
        summary = _with_solved_priors(summary)
    forms = map(_ascii_json, (summary, summary | {"warnings": codes}, outline))
    return next((text for text in forms if len(text) <= SUMMARY_BYTES), _ascii_json(outline | {"fit": None}))


def _with_solved_priors(summary: dict[str, Any]) -> dict[str, Any]:
    """A solved uncertainty is shorter than the coarse summary that it comes from."""
    if "groups" in summary:
        return summary | {"groups": list(map(_with_solved_priors, summary["groups"]))}
    saved = (summary["prior"] or {}).get("uncertainty", {})
    if "points" not in saved:
        return summary
    own = {name: value for name, value in saved.items() if name != "checksums"}
    solved = computation(parse_coarse(own, "prior.uncertainty").solved)().to_dict()
    solved |= {name: saved[name] for name in saved.keys() - own.keys()}
    return summary | {"prior": summary["prior"] | {"uncertainty": solved}}


def _ascii_json(value: dict[str, Any]) -> str:
    return json.dumps(json.loads(to_json(value)), separators=(",", ":"))


def _query(call: Call, schema: type[BaseModel]) -> dict[str, Any]:
    given: dict[str, str] = {}
    for spelling, value in parse_qsl(call.job.query, keep_blank_values=True):
        name = spelling.replace("-", "_")
        name = _OPTION_NAMES.get(name, name)
        if name in given and name not in ("outputs", "quantiles"):
            raise InputError(f"the query gives {quoted(name)} twice")
        if not value and name in schema.model_fields and schema.model_fields[name].annotation is bool:
            value = "true"
        given[name] = f"{given[name]},{value}" if name in given else value
    return validated(schema, given)


def _shrink(call: Call, query: dict[str, Any]) -> Shrunk:
    def check(rows: int, request: dict[str, Any]) -> None:
        request_type: type = JointRequest if "conditions" in request else GroupedRequest
        request_type = CountsRequest if "events" in request else request_type
        request_type = ArmsRequest if "arm" in request else request_type
        admit(request, request_type, call)

    options = TableOptions(**query)
    with table_limits(call) as limits:
        return shrink_table(_uploaded_table(call, options, limits), options, limits, check)


def _uploaded_table(call: Call, options: TableOptions, limits: Limits) -> Source:
    uploads = uploaded_files(call)
    if options.conditions != FILES:
        if len(uploads) > 1:
            raise InputError("the form holds several files: send one, or pass conditions=files")
        return read_table(uploads[0][1], options, limits)
    if not all(0 < len(name) <= _LONGEST_FILE_NAME for name, _ in uploads):
        raise InputError(
            "conditions=files takes a form with a file for each condition, which its name of up to "
            f"{_LONGEST_FILE_NAME} characters names, as from curl -F file=@liver.csv -F file=@lung.csv"
        )
    # The paths only give names, and are never opened.
    files = labelled([InputFile(name, Path("/", name), len(data), {}) for name, data in uploads])
    contents = dict(uploads)
    return read_joined(files, lambda file: contents[file.name], options, limits)
