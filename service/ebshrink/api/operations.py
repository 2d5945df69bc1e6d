"""The table of /v1 routes. The application, the workers and the OpenAPI document all follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

import ebshrink
from ebshrink.api import requests, responses, table_routes
from ebshrink.api.answers import ARROW, JSON, json_answer, negotiate
from ebshrink.api.bodies import request_fields
from ebshrink.api.costs import ARROW_VALUE, JSON_VALUE
from ebshrink.api.jobs import Answer, Call
from ebshrink.api.limits import admit
from ebshrink.core.calls import types_of
from ebshrink.core.request import declared
from ebshrink.wire import result_pieces


@dataclass(frozen=True)
class FunctionRoute:
    """A route whose fields are the keywords of the public function `name`."""

    name: str
    summary: str
    example: dict[str, Any] | None = None

    @property
    def request(self) -> type[BaseModel] | None:
        request_type, _ = types_of(getattr(ebshrink, self.name))
        return requests.request_schema(request_type) if declared(request_type) else None

    @property
    def response(self) -> type[BaseModel]:
        return responses.result_schema(types_of(getattr(ebshrink, self.name))[1])

    @property
    def method(self) -> str:
        return "POST" if self.request else "GET"

    def answer(self, call: Call) -> Answer:
        function, accept = getattr(ebshrink, self.name), call.job.accept
        request_type, _ = types_of(function)
        as_json = ARROW not in accept.lower() or negotiate(accept, (JSON, ARROW)) == JSON
        keywords = (
            requests.validated(self.request, request_fields(call, request_type)) if self.request else {}
        )
        rows = admit(keywords, request_type, call, JSON_VALUE if as_json else ARROW_VALUE)
        result = function(**keywords).to_dict()
        return json_answer(result, rows) if as_json else Answer(ARROW, result_pieces(result), rows)


@dataclass(frozen=True)
class FileRoute:
    """A route that takes a file, and its options in the query."""

    name: str
    summary: str
    query: type[BaseModel]
    answer: Callable[[Call], Answer]
    responses: dict[str, type[BaseModel] | None]
    method = "POST"


_ROWS = {
    "z": [0.3, -1.2, 6.1, 0.1, -0.4, 0.8, -4.7, 0.2],
    "s": [1, 0.5, 1, 0.8, 1, 1.2, 0.9, 1],
}
_COUNTS = {"events": [0, 3, 12, 1, 45, 7, 0, 30], "trials": [20, 50, 80, 5, 900, 35, 110, 200]}
_FIXED = {"family": "point_laplace", "pi": 0.8, "lambda": 0.5}

OPERATIONS: dict[str, FunctionRoute | FileRoute] = {
    "/v1/estimate": FunctionRoute("estimate", "Fit a prior and shrink every row", _ROWS),
    "/v1/estimate/grouped": FunctionRoute(
        "estimate_grouped", "Fit one prior for each group of rows", _ROWS | {"group": list("aaaabbbb")}
    ),
    "/v1/estimate/joint": FunctionRoute(
        "estimate_joint",
        "Shrink the same rows in many conditions at once",
        {
            "z": [[0.3, -0.2], [6.1, 5.4], [-0.4, None], [-4.7, -3.9]],
            "s": [[1, 1], [1, 0.8], [1, 1], [0.9, 1]],
        },
    ),
    "/v1/estimate/counts": FunctionRoute("estimate_counts", "Shrink the rates behind counts", _COUNTS),
    "/v1/compare": FunctionRoute(
        "compare",
        "Rank families of priors",
        _ROWS | {"priors": [{"family": "point_laplace"}, {"family": "normal"}]},
    ),
    "/v1/draws": FunctionRoute("draws", "Draw from each row's posterior", _ROWS | {"count": 3, "seed": 1}),
    "/v1/total": FunctionRoute(
        "total", "A weighted total of the effects", _ROWS | {"weights": [0, 0, 1, 0, 0, 1, 0, 0]}
    ),
    "/v1/draws/counts": FunctionRoute("draws_counts", "Draw the rates behind counts", _COUNTS | {"count": 3}),
    "/v1/penalty": FunctionRoute(
        "penalty",
        "The penalties behind the posterior mean and the sparse estimate",
        {"prior": _FIXED, "s": 1, "u": [0, 0.5, 1, 2, 4]},
    ),
    "/v1/priors": FunctionRoute("priors", "List the families and their parameters"),
    "/v1/priors/density": FunctionRoute(
        "density", "A prior's density, CDF and moments", {"prior": _FIXED, "x": [-2, 0, 2]}
    ),
    "/v1/priors/sample": FunctionRoute(
        "sample", "Draw from a prior", {"prior": _FIXED, "count": 10, "seed": 1}
    ),
    "/v1/tables": FileRoute(
        "shrink_table",
        "Return a table with posterior columns added",
        requests.OutputQuery,
        table_routes.table,
        dict.fromkeys(table_routes.FORMAT_NAMES) | {JSON: responses.ShrunkTable},
    ),
    "/v1/tables/inspect": FileRoute(
        "inspect_table",
        "Show a table's columns, and which of them would be used",
        requests.TableQuery,
        table_routes.inspect,
        {JSON: responses.TablePreview},
    ),
    "/v1/report": FileRoute(
        "report",
        "Return a self-contained HTML report on a table",
        requests.ReportQuery,
        table_routes.report,
        {"text/html": None},
    ),
}
