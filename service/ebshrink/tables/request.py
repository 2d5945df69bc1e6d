"""From options as they are typed to the keywords of `estimate` and `estimate_grouped`."""

from typing import Any

import orjson

from ebshrink.core.errors import quoted
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions, as_number


def estimate_keywords(options: TableOptions) -> dict[str, Any]:
    """Everything but the rows. The core checks the values."""
    keywords = _prior_keywords(options) | {
        "level": options.level,
        "threshold": options.threshold,
        "parameter_intervals": options.parameter_intervals,
    }
    if options.outputs is not None:
        keywords["outputs"] = _items(options.outputs)
    if options.quantiles is not None:
        keywords["quantiles"] = [_number(item, "--quantiles") for item in _items(options.quantiles)]
    return keywords


def _prior_keywords(options: TableOptions) -> dict[str, Any]:
    given = _parse_prior("point_laplace" if options.prior is None else options.prior.strip())
    if "groups" in given:
        if options.group_by is None:
            raise TableError("--prior holds one prior for each group: name their column with --group-by")
        if options.mode is not None:
            raise TableError("--mode cannot change the saved priors of groups")
        return {"groups": given["groups"]}
    prior = given.get("prior", given)
    if options.mode is not None and isinstance(prior, str | dict):
        mode = "estimate" if options.mode == "estimate" else _number(options.mode, "--mode")
        prior = ({"family": prior} if isinstance(prior, str) else prior) | {"mode": mode}
    return {"prior": prior}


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
