"""From options as they are typed to the keywords of `estimate` and `estimate_grouped`."""

from typing import Any

import orjson

from ebshrink.core.errors import quoted
from ebshrink.core.outputs.registry import TABLE_OUTPUTS
from ebshrink.core.request import ESTIMATE, DefaultOutputs, Kind, Options, declared
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions, as_number


def estimate_keywords(options: TableOptions) -> dict[str, Any]:
    """Everything but the rows. The core checks the values."""
    keywords: dict[str, Any] = {"outputs": DefaultOutputs(TABLE_OUTPUTS)}
    for name, entry in declared(Options).items():
        if (typed := getattr(options, name)) is None:
            continue
        flag = "--" + name.replace("_", "-")
        match entry.kind:
            case Kind.PRIOR:
                keywords |= _prior_keywords(typed.strip(), options)
            case Kind.OUTPUTS:
                keywords[name] = _items(typed)
            case Kind.NUMBERS:
                keywords[name] = [_number(item, flag) for item in _items(typed)]
            case Kind.NUMBER_OR_ESTIMATE if typed != ESTIMATE:
                keywords[name] = _number(typed, flag)
            case _:
                keywords[name] = typed
    return keywords


def _prior_keywords(text: str, options: TableOptions) -> dict[str, Any]:
    given = _parse_prior(text)
    if "groups" not in given:
        return {"prior": given.get("prior", given)}
    if options.group_by is None:
        raise TableError("--prior holds one prior for each group: name their column with --group-by")
    if options.mode is not None:
        raise TableError("--mode cannot change the saved priors of groups")
    return {"groups": given["groups"]}


def _parse_prior(text: str) -> dict[str, Any]:
    if not text.startswith("{"):
        return {"prior": text}
    try:
        parsed: dict[str, Any] = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise TableError(f"--prior is not valid JSON: {error}") from None
    return parsed


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _number(text: str, option: str) -> float:
    number = as_number(text)
    if number is None:
        raise TableError(f"{option}: {quoted(text)} is not a number")
    return number
