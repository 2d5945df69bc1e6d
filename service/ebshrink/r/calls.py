"""The public functions, as reticulate can call them.

R has no scalars, so it cannot tell a number from a list of one. So columns come as arrays, and all else
as JSON. Answers go back in the same two forms.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import orjson

import ebshrink
from ebshrink.core.request.calls import types_of
from ebshrink.core.request.declaration import REQUIRED, Kind, declared
from ebshrink.core.request.errors import EbshrinkError, InputError
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.remedies import with_remedies

P = ParamSpec("P")

# The columns that set the number of rows. In any other, one number stands for all.
_LEADING = ("z", "events")
_LISTS = (Kind.NUMBERS, Kind.OUTPUTS, Kind.CONDITIONS, Kind.CONTRASTS)


def for_r(function: Callable[P, dict[str, Any]]) -> Callable[P, dict[str, Any]]:
    """Our own errors are returned, for R to raise. Its rows count from 1."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            row = None if error.row is None else error.row + 1
            cause = type(error)(error.reason, error.field, row).cause
            message = with_remedies(cause, error.remedies, _as_argument)
            return {"error": {"message": message, "field": error.field, "row": row}}
        except EbshrinkError as error:
            return {"error": {"message": str(error)}}

    return call


def _as_argument(option: str, value: str | None) -> str:
    if value is None:
        return f"`{option}`"
    is_number = value.replace(".", "", 1).isdecimal()
    return f"`{option} = {value if is_number else 'TRUE' if value == 'true' else repr(value)}`"


def as_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def worded(warnings: list[Notice]) -> dict[str, list[str]]:
    messages = [with_remedies(each.cause, each.remedies, _as_argument) for each in warnings]
    return {"code": [each.code for each in warnings], "message": messages}


def column(given: Any) -> Any:
    """A factor comes as its `levels` and its `codes`, which are 0 for NA.

    An array is copied. R's own is freed only on R's thread, for which a collection on another would wait.
    """
    if not isinstance(given, Mapping):
        return None if given is None else np.array(given, order="C")
    return np.array([None, *given["levels"]], object)[given["codes"]]


def kinds(name: str) -> dict[str, str]:
    """Of the function's arguments."""
    return {each: entry.kind.name for each, entry in declared(types_of(getattr(ebshrink, name))[0]).items()}


def _result(name: str, columns: Mapping[str, Any], options: str) -> Any:
    function = getattr(ebshrink, name)
    entries, keywords = declared(types_of(function)[0]), orjson.loads(options)
    for each, value in keywords.items():
        if each not in entries:
            raise InputError(f"is not an argument; {suggestion(each, entries)}", each)
        if entries[each].kind in _LISTS and not isinstance(value, list | dict):
            keywords[each] = [value]
    for each, given in columns.items():
        if entries[each].kind is Kind.COVARIATES:
            keywords[each] = {label: column(own) for label, own in given.items()}
        else:
            is_one = isinstance(given, np.ndarray) and given.shape == (1,) and each not in _LEADING
            keywords[each] = given.item() if is_one else column(given)
    for each, entry in entries.items():
        if entry.default is REQUIRED and each not in keywords:
            raise InputError("is missing or NULL", each)
    return function(**keywords)


@for_r
def call(name: str, columns: Mapping[str, Any], options: str) -> dict[str, Any]:
    result = _result(name, columns, options)
    if name == "plan":
        return {"posterior": {each: it.tolist() for each, it in result.columns().items()}, "summary": "{}"}
    answer = {"posterior": result.posterior, "contrasts": getattr(result, "contrasts", None)}
    return answer | {"summary": as_json(result.summary()), "warnings": worded(result.warnings)}


@for_r
def answers(name: str, columns: Mapping[str, Any], options: str, labels: Any) -> dict[str, Any]:
    """An R result keeps nothing of Python's, so that it can be saved. The same request gives it again."""
    from ebshrink.findings.questions import findings_of
    from ebshrink.findings.scored import Origin

    findings = findings_of(_result(name, columns, options), Origin(names=lambda: column(labels)))
    return {"answers": [each.answer for each in findings]}
