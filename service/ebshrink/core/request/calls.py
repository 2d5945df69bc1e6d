"""Public functions, whose parameters are the fields of a request."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_type_hints

import numpy as np

from ebshrink.core.parallel import computation
from ebshrink.core.request.covariate_columns import field_of, named_columns
from ebshrink.core.request.declaration import REQUIRED, Declared, Kind, declared
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import finite_numbers, number_in, whole_number_in
from ebshrink.core.request.options import ESTIMATE

if TYPE_CHECKING:
    from pandas import Index

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_PARAMETERS, _RETURNS = "\n\nParameters\n----------", "\n\nReturns\n-------"
_TYPE_NAMES = {
    Kind.COLUMN: "array_like",
    Kind.LABELS: "array_like",
    Kind.CELLS: "array_like",
    Kind.COVARIATES: "mapping or DataFrame",
    Kind.FLAG: "bool",
    Kind.NUMBER: "float",
    Kind.WHOLE_NUMBER: "int",
    Kind.NUMBER_OR_ESTIMATE: f"float or {ESTIMATE!r}",
    Kind.NUMBERS: "sequence of float",
    Kind.WORD: "str",
    Kind.NAME: "str",
    Kind.OUTPUTS: "sequence of str",
    Kind.PRIOR: "str, mapping or Prior",
    Kind.PRIORS: "list of str, mapping or Prior",
    Kind.GROUPS: "sequence of GroupFit or mapping",
    Kind.CONDITIONS: "sequence of str",
    Kind.CORRELATION: "array_like or str",
    Kind.CONTRASTS: "sequence or mapping",
    Kind.JOINT_PRIOR: "mapping or Prior",
}


def takes(request_type: Callable[P, R]) -> Callable[[Callable[[R], T]], Callable[P, T]]:
    """Turns a function of a checked request into one that takes the request's fields.

    Their descriptions join its docstring, as the Parameters before its Returns.
    """

    def decorate(function: Callable[[R], T]) -> Callable[P, T]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return function(checked(request_type(*args, **kwargs)))

        hints = get_type_hints(function)
        call.__doc__ = _with_parameters(inspect.getdoc(function) or "", declared(hints["request"]))
        vars(call)["__signature__"] = inspect.signature(request_type).replace(
            return_annotation=hints["return"]
        )
        return computation(call)

    return decorate


def _with_parameters(doc: str, entries: dict[str, Declared]) -> str:
    """A docstring may have Parameters of its own, which come first and are not described again."""
    before, returns, after = doc.partition(_RETURNS)
    opening, _, own = before.partition(_PARAMETERS)
    headings = (line.partition(" : ")[0] for line in own.splitlines() if not line.startswith(" "))
    written = {name for heading in headings for name in heading.split(", ")}
    listed = own + "".join(_parameter(name, entry) for name, entry in entries.items() if name not in written)
    return opening + (listed and _PARAMETERS + listed) + returns + after


def _parameter(name: str, entry: Declared) -> str:
    default = {REQUIRED: "", None: ", optional"}.get(entry.default, f", default {entry.default!r}")
    # A line for each sentence, which costs an import far less than wrapping does.
    sentences = entry.description.replace(". ", ".\n    ")
    return f"\n{name} : {_TYPE_NAMES[entry.kind]}{default}\n    {sentences}"


@cache
def types_of(function: Callable[..., object]) -> tuple[Any, Any]:
    """The request and the result of a public function."""
    hints = get_type_hints(inspect.unwrap(function))
    return hints["request"], hints["return"]


def checked(request: R) -> R:
    """The request with its plain options checked. None stands for an option's default.

    Columns and priors are checked as they are read.
    """
    shared_index(request)
    values = {
        name: checked_value(getattr(request, name), name, entry)
        for name, entry in declared(type(request)).items()
    }
    return type(request)(**vars(request) | values | _column_names(request))


def _column_names(request: Any) -> dict[str, list[str]]:
    """The names that a data frame of estimates gives the conditions, unless the request has its own.

    Columns are paired by position, so no other frame may have the same ones in another order.
    """
    entries = declared(type(request))
    if not any(entry.kind is Kind.CONDITIONS for entry in entries.values()):
        return {}
    names = {name: list(map(str, getattr(getattr(request, name), "columns", ()))) for name in entries}
    for name, own in names.items():
        for other in (names["z"], request.conditions):
            order = list(map(str, other)) if isinstance(other, list | tuple) else own
            if own != order and sorted(own) == sorted(order):
                raise InputError("has the conditions in another order: put its columns in theirs", name)
    return {"conditions": names["z"]} if names["z"] and request.conditions is None else {}


def checked_value(value: object, name: str, entry: Declared) -> object:
    if value is entry.default or (value is None and entry.default is not REQUIRED):
        return entry.default
    match entry.kind:
        case Kind.NUMBER:
            return number_in(value, name, *entry.within, entry.hint)
        case Kind.NUMBER_OR_ESTIMATE if not (isinstance(value, str) and value == ESTIMATE):
            return number_in(value, name, *entry.within, f', or "{ESTIMATE}"')
        case Kind.WHOLE_NUMBER:
            return whole_number_in(value, name, *map(int, entry.within))
        case Kind.WORD if not (isinstance(value, str) and value in entry.words):
            raise InputError(f"must be one of {', '.join(entry.words)}", name)
        case Kind.NUMBERS:
            return tuple(finite_numbers([value] if np.isscalar(value) else value, name).tolist())
        case Kind.FLAG:
            if not (isinstance(value, int | np.bool_) and value in (0, 1)):
                raise InputError("must be true or false", name)
            return bool(value)
        case Kind.OUTPUTS:
            if isinstance(value, str) or not isinstance(value, Iterable):
                raise InputError("must be a list of column names", name)
            return value if isinstance(value, tuple) else tuple(value)
    return value


def shared_index(request: Any) -> "Index | None":
    """The index of the request's pandas columns. Rows are paired by position, so they must all have it."""
    columns = {
        name: getattr(request, name) for name, each in declared(type(request)).items() if each.is_per_row
    }
    # On Dask, covariates are only named.
    given = getattr(request, "covariates", None)
    covariates = {} if isinstance(given, str | list | tuple) else named_columns(given)
    indexes: dict[str, Any] = {
        name: index
        for name, column in (columns | {field_of(name): each for name, each in covariates.items()}).items()
        if hasattr(index := getattr(column, "index", None), "equals")
    }
    for name, index in indexes.items():
        first = next(iter(indexes))
        if len(index) == len(indexes[first]) and not index.equals(indexes[first]):
            advice = f"Use {name}.reindex({first}.index), or {name}.to_numpy() to pair the rows by position"
            raise InputError(f"its pandas index differs from that of {first}. {advice}", name)
    return next(iter(indexes.values()), None)
