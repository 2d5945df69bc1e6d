"""Refusals and failures, as RFC 9457 problem details."""

import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus

from ebshrink.api.settings import Settings
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.remedies import Remedy

MEDIA_TYPE = "application/problem+json"


@dataclass
class Problem(Exception):
    """Why a request gets no result. `code` is stable for programs, and labels logs and metrics."""

    status: int
    code: str
    detail: str
    field: str | None = None
    row: int | None = None
    # `detail` is these two in words.
    cause: str | None = None
    remedies: Sequence[Remedy] = ()
    # For the log: a bug's type and stack. Its message is left out, as it may quote users' data.
    crash: dict[str, object] | None = None

    def headers(self) -> dict[str, str]:
        return {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(self.status, {})

    def to_dict(self) -> dict[str, object]:
        details = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail,
            "code": self.code,
            "field": self.field,
            "row": self.row,
            "cause": self.cause if self.remedies else None,
            "remedies": [asdict(each) for each in self.remedies] or None,
        }
        return {name: value for name, value in details.items() if value is not None}


def problem_of(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, InputError):
        return Problem(422, "invalid_input", str(error), error.field, error.row, error.cause, error.remedies)
    if isinstance(error, MemoryError):
        return past_memory("the request needs more memory than the system gives a process")
    stack = [f"{each.filename}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)]
    crash: dict[str, object] = {"kind": type(error).__name__, "stack": stack}
    return Problem(500, "internal_error", "a bug in the service; see its log", crash=crash)


def past_limit(what: str, setting: str, field: str | None = None) -> Problem:
    elsewhere = "for larger jobs use the command line, `ebshrink estimate`, or the Python library"
    reason = f"{what} (EBSHRINK_{setting.upper()}); {elsewhere}"
    return Problem(413, setting, str(InputError(reason, field)), field)


def past_memory(what: str) -> Problem:
    return past_limit(what, "memory_budget")


def check_limit(count: int, settings: Settings, setting: str, unit: str, field: str | None = None) -> None:
    if count > (limit := getattr(settings, setting)):
        raise past_limit(f"past the limit of {limit:,} {unit}", setting, field)


def unavailable(code: str, why: str) -> Problem:
    return Problem(503, code, f"{why}; send the request again shortly")
