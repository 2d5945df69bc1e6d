"""What each route takes, does and returns."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

import ebshrink
from ebshrink.api import requests, responses, table_routes
from ebshrink.api.answers import ARROW, JSON, json_answer, negotiate
from ebshrink.api.bodies import request_fields
from ebshrink.api.jobs import Answer, Call
from ebshrink.api.limits import admit
from ebshrink.api.routes import ROUTES
from ebshrink.core.request.calls import types_of
from ebshrink.core.request.declaration import declared
from ebshrink.wire import result_pieces


@dataclass(frozen=True)
class FunctionOperation:
    """A route whose fields are the keywords of the public function `name`."""

    name: str

    @property
    def request(self) -> type[BaseModel] | None:
        request_type, _ = types_of(getattr(ebshrink, self.name))
        return requests.request_schema(request_type) if declared(request_type) else None

    @property
    def response(self) -> type[BaseModel]:
        return responses.result_schema(types_of(getattr(ebshrink, self.name))[1])

    def answer(self, call: Call) -> Answer:
        function, accept = getattr(ebshrink, self.name), call.job.accept
        request_type, _ = types_of(function)
        as_json = ARROW not in accept.lower() or negotiate(accept, (JSON, ARROW)) == JSON
        keywords = (
            requests.validated(self.request, request_fields(call, request_type)) if self.request else {}
        )
        rows = admit(keywords, request_type, call)
        result = function(**keywords).to_dict()
        return json_answer(result, rows) if as_json else Answer(ARROW, result_pieces(result), rows)


@dataclass(frozen=True)
class FileOperation:
    """A route that takes a file, and its options in the query."""

    query: type[BaseModel]
    answer: Callable[[Call], Answer]
    responses: dict[str, type[BaseModel] | None]


_FILE_OPERATIONS = {
    "shrink_table": FileOperation(
        requests.OutputQuery,
        table_routes.table,
        dict.fromkeys(table_routes.FORMAT_NAMES) | {JSON: responses.ShrunkTable},
    ),
    "inspect_table": FileOperation(requests.TableQuery, table_routes.inspect, {JSON: responses.TablePreview}),
    "report": FileOperation(requests.ReportQuery, table_routes.report, {"text/html": None}),
}
OPERATIONS = {
    path: _FILE_OPERATIONS.get(route.name) or FunctionOperation(route.name) for path, route in ROUTES.items()
}
