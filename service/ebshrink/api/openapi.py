"""The OpenAPI document. `python -m ebshrink.api.openapi` prints it."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

import ebshrink
from ebshrink.api.answers import JSON
from ebshrink.api.operations import OPERATIONS, FileOperation, FunctionOperation
from ebshrink.api.problems import MEDIA_TYPE
from ebshrink.api.responses import Health, Problem
from ebshrink.api.routes import ROUTES, Route
from ebshrink.api.table_routes import SCHEMA_NAMES

DESCRIPTION = """Empirical-Bayes shrinkage of many noisy estimates. The service stores nothing: \
send a response's `prior` back with new rows to score them without a fit.

The schemas show the full forms. Requests may also give one number for `s` or `df`, a family's name for \
a prior, `"estimate"` for a `mode`, `"none"` for a `correlation`, and two conditions' names for a contrast. \
The JSON routes also take and return Arrow IPC streams \
(`application/vnd.apache.arrow.stream`)."""
EXAMPLE_TABLE = "id,beta,se\na,0.3,1\nb,-1.2,0.5\nc,6.1,1\nd,0.1,0.8\ne,-4.7,0.9\n"
ERRORS = {
    "401": "The API key is missing or wrong.",
    "406": "Accept names no format that the route writes.",
    "408": "The body did not arrive in time.",
    "413": "The request or its answer is past a limit.",
    "415": "The Content-Encoding is not gzip.",
    "422": "The input cannot be used.",
    "503": "The service is busy. Send the request again after Retry-After seconds.",
    "504": "The computation was stopped at the deadline.",
}
_TEXT = {"schema": {"type": "string"}}
_BINARY = {"type": "string", "format": "binary"}
_REFERENCE = "#/components/schemas/{model}"


class _ForGenerators(GenerateJsonSchema):
    """Schemas that client generators read well: sized numbers, and no unions where a type list will do."""

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return super().float_schema(schema) | {"format": "double"}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | {"format": "int64"}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        inner = self.generate_inner(schema["schema"])
        if "type" not in inner:
            return {"anyOf": [inner, {"type": "null"}]}
        return inner | {"type": [inner["type"], "null"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def document() -> dict[str, Any]:
    models: list[type[BaseModel] | None] = [Health, Problem]
    for each in OPERATIONS.values():
        models += (
            each.responses.values() if isinstance(each, FileOperation) else (each.request, each.response)
        )
    _, schemas = models_json_schema(
        [(model, "validation") for model in models if model],
        ref_template=_REFERENCE,
        schema_generator=_ForGenerators,
    )
    paths = {
        path: {route.method.lower(): _operation(route, OPERATIONS[path])} for path, route in ROUTES.items()
    }
    paths["/healthz"] = _open_route("health", "Whether the service answers", {JSON: _content(Health)})
    paths["/metrics"] = _open_route("metrics", "Prometheus metrics", {"text/plain": _TEXT})
    errors = {
        f"Error{status}": {"description": meaning, "content": {MEDIA_TYPE: _content(Problem)}}
        for status, meaning in ERRORS.items()
    }
    errors["Error503"]["headers"] = {"Retry-After": {"schema": {"type": "integer"}}}
    key = {"type": "http", "scheme": "bearer", "description": "Needed when EBSHRINK_API_KEY is set."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "ebshrink", "version": ebshrink.__version__, "description": DESCRIPTION},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "responses": errors, "securitySchemes": {"apiKey": key}},
    }


def _content(model: type[BaseModel]) -> dict[str, Any]:
    return {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}


def _file_content(media_type: str) -> dict[str, Any]:
    """Generated clients decode a text answer, and then fail on it if it is declared as bytes."""
    return _TEXT if media_type.startswith("text/") else {"schema": _BINARY}


def _open_route(name: str, summary: str, content: dict[str, Any]) -> dict[str, Any]:
    responses = {"200": {"description": "OK", "content": content}}
    return {"get": {"operationId": name, "summary": summary, "tags": ["service"], "responses": responses}}


def _operation(route: Route, operation: FunctionOperation | FileOperation) -> dict[str, Any]:
    if isinstance(operation, FileOperation):
        described = _file_operation(route, operation)
    else:
        described = _function_operation(route, operation)
    described["responses"] |= {status: {"$ref": f"#/components/responses/Error{status}"} for status in ERRORS}
    return {"operationId": route.name, "summary": route.summary, "security": [{"apiKey": []}, {}]} | described


def _function_operation(route: Route, operation: FunctionOperation) -> dict[str, Any]:
    result = {"description": "The result.", "content": {JSON: _content(operation.response)}}
    described: dict[str, Any] = {"tags": ["estimation"], "responses": {"200": result}}
    if operation.request:
        content = {JSON: _content(operation.request) | {"example": route.example}}
        described["requestBody"] = {"required": True, "content": content}
    return described


def _file_operation(route: Route, operation: FileOperation) -> dict[str, Any]:
    parameters = []
    for name, schema in operation.query.model_json_schema(schema_generator=_ForGenerators)[
        "properties"
    ].items():
        # A query cannot say null.
        kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
        description = schema.pop("description")
        parameter = {"name": SCHEMA_NAMES.get(name, name), "in": "query", "description": description}
        parameters.append(parameter | {"schema": schema | {"type": kind}})
    content = {
        "text/csv": _TEXT | {"example": EXAMPLE_TABLE},
        "application/octet-stream": {"schema": _BINARY},
    }
    result: dict[str, Any] = {
        "description": "The result.",
        "content": {
            media_type: _content(model) if model else _file_content(media_type)
            for media_type, model in operation.responses.items()
        },
    }
    if route.name != "inspect_table":
        summary = (
            "JSON of the prior, the fit and the warnings; marked `truncated` if they do not fit. "
            "A table in Parquet or Arrow has them all in its schema's metadata, under `ebshrink`."
        )
        result["headers"] = {"Ebshrink-Summary": _TEXT | {"description": summary}}
    body = {
        "description": "Delimited text, JSON Lines, Parquet, Arrow or xlsx, gzipped or not, or in a form. "
        "With conditions=files, a form with a file for each condition.",
        "required": True,
    }
    return {
        "tags": ["tables"],
        "parameters": parameters,
        "requestBody": body | {"content": content},
        "responses": {"200": result},
    }


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
