"""From options as they are typed to the keywords of `estimate`, `estimate_grouped` or `estimate_counts`."""

from typing import Any

import orjson

from ebshrink.core.outputs.registry import COUNT_TABLE_OUTPUTS, RANK_OUTPUTS, TABLE_OUTPUTS
from ebshrink.core.request.declaration import Kind, declared
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.options import (
    ARM_TABLE_OUTPUTS,
    ESTIMATE,
    ArmsRequest,
    BetweenConditions,
    CountsRequest,
    DefaultOutputs,
    JointOptions,
    Options,
)
from ebshrink.tables.columns import ColumnRoles
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import COLUMNS, SPREADS, TYPED_OPTIONS, TableOptions, as_number

# The options of another kind of fit.
_OTHER_FITS = ("group_by", "covariates", "events", "trials", "exposure", "total", "sd", "sample_size")
_NOT_OF_ARMS = (
    "id",
    "condition",
    "conditions",
    "covariates",
    "t",
    "p",
    "log",
    "ratio_threshold",
    "df",
    "best_of",
)
_OF_ESTIMATES = ("z", *SPREADS, "ci_level", "log", "ratio_threshold", "df", "total", "sample_size", "best_of")


def estimate_keywords(options: TableOptions) -> dict[str, Any]:
    """Everything but the rows. The core checks the values."""
    _check_arms(options)
    _check_joint(options)
    asked = _asked_outputs(options)
    keywords: dict[str, Any] = {"outputs": DefaultOutputs([*TABLE_OUTPUTS, *asked])}
    unsuited = set(declared(Options)) - set(declared(CountsRequest)) if options.are_counts else set()
    if options.are_counts:
        keywords["outputs"] = DefaultOutputs([*COUNT_TABLE_OUTPUTS, *asked])
        of_arms = {"total", "mode"} if options.are_arms else set()
        for name in sorted(_given(options) & {*unsuited, *_OF_ESTIMATES} - of_arms):
            raise TableError(f"`{name}` cannot be used with `events`")
    if options.are_arms:
        unsuited = set(declared(Options)) - set(declared(ArmsRequest))
        keywords = {"outputs": ARM_TABLE_OUTPUTS, "control": options.control, "relative": options.relative}
    for name, entry in declared(Options).items():
        if (typed := getattr(options, name)) is None or name in unsuited:
            continue
        match entry.kind:
            case Kind.PRIOR:
                keywords |= _prior_keywords(typed.strip(), options)
            case Kind.OUTPUTS:
                # Many conditions' discoveries are read off their s_value, as the table is put together.
                stand_ins = {"discovery": "s_value"} if options.is_joint else {}
                keywords[name] = [stand_ins.get(each, each) for each in _items(typed)]
            case Kind.NUMBERS:
                keywords[name] = typed_numbers(typed, name)
            case Kind.NUMBER_OR_ESTIMATE if typed != ESTIMATE:
                keywords[name] = _number(typed, name)
            case _:
                keywords[name] = typed
    return keywords


def _asked_outputs(options: TableOptions) -> list[str]:
    """A threshold or a top is a question, whose columns join the default ones."""
    has_threshold = options.threshold is not None or options.ratio_threshold is not None
    of_threshold = ["probability_above", "probability_below", "beats"]
    return of_threshold * has_threshold + [*RANK_OUTPUTS] * (options.top is not None)


def with_implied(keywords: dict[str, Any], columns: ColumnRoles) -> dict[str, Any]:
    """With the options that the table's columns imply, where none was given."""
    implied, given = columns.implied.get("prior"), keywords.get("prior")
    given = {"family": given} if isinstance(given, str) else given
    if isinstance(implied, dict) and given:
        families = {each["family"] for each in (implied, given) if "family" in each}
        keywords = keywords | {"prior": implied | given if len(families) < 2 else given}
    return {**columns.implied, **keywords} | ({"moderated": True} if columns.is_moderated else {})


def _given(options: TableOptions) -> set[str]:
    return {name for name, each in TYPED_OPTIONS.items() if getattr(options, name) != each.default}


def _check_arms(options: TableOptions) -> None:
    given = _given(options)
    if not options.are_arms:
        for name in sorted(given & {"experiment", "relative"}):
            raise TableError(f"`{name}` is for a table with a row for each arm: name their column with `arm`")
        return
    others = {*declared(TableOptions), *_NOT_OF_ARMS} - set(declared(ArmsRequest))
    for name in sorted(given & others):
        raise TableError(f"`{name}` cannot be used with `arm`")


def _check_joint(options: TableOptions) -> None:
    """Many conditions take only their own options, and a long table takes both of its columns."""
    given = _given(options)
    if options.are_arms or not given & {"id", "condition", "conditions", *declared(BetweenConditions)}:
        return
    if options.conditions is None and not given >= {"id", "condition"}:
        raise TableError(
            "a long table of many conditions needs both `id` and `condition`. "
            "For a wide table, or a file for each condition, pass `conditions`"
        )
    layout = "`condition`" if options.conditions is None else f"`conditions={options.conditions}`"
    if options.conditions == COLUMNS:
        layout = "a wide table of many conditions. To read one of them, name its columns with `z` and `s`"
    for name in sorted(given & {*declared(TableOptions), *_OTHER_FITS} - set(declared(JointOptions))):
        raise TableError(f"`{name}` cannot be used with {layout}")


def _prior_keywords(text: str, options: TableOptions) -> dict[str, Any]:
    given = parse_typed_prior(text)
    if not options.is_joint and "sharing" in given:
        raise TableError(
            "`prior` holds a fit of many conditions: name their columns with `id` and `condition`, "
            "or pass `conditions`"
        )
    if options.is_joint and "groups" in given:
        raise TableError("`prior` holds one prior for each group, and not one for many conditions")
    if "groups" not in given:
        return {"prior": given.get("prior", given)}
    if options.group_by is None:
        raise TableError("`prior` holds one prior for each group: name their column with `group_by`")
    if options.mode is not None:
        raise TableError("`mode` cannot change the saved priors of groups")
    return {"groups": given["groups"]}


def parse_typed_prior(text: str) -> dict[str, Any]:
    if not text.startswith("{"):
        return {"prior": text}
    try:
        parsed: dict[str, Any] = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise TableError(f"`prior` is not valid JSON: {error}") from None
    return parsed


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def typed_numbers(text: str, name: str) -> list[float]:
    return [_number(item, name) for item in _items(text)]


def _number(text: str, option: str) -> float:
    number = as_number(text)
    if number is None:
        raise TableError(f"{quoted(text)} is not a number", option)
    return number
