"""The schemas of responses. They describe the results' `to_dict()`, which is sent without a second check."""

from dataclasses import fields
from functools import cache
from types import GenericAlias, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model

from ebshrink.api.requests import GroupFit, JointPrior, Prior
from ebshrink.core.numerics.arrays import Array, Column
from ebshrink.core.outputs.registry import OUTPUTS, Need
from ebshrink.core.request import prior, record, results
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import OWN_ARM_OUTPUTS, SHIP
from ebshrink.core.request.record import Matrix, Record, Stack, answer_fields
from ebshrink.core.request.remedies import Remedy
from ebshrink.core.request.results import Fit, Population

Numbers = list[float | None]


class _Columns(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, Numbers]


_OUTPUT_COLUMNS: dict[str, Any] = {
    name: (list[bool] if each.holds else Numbers, Field(default_factory=list, description=each.description))
    for name, each in OUTPUTS.items()
    if Need.COMPONENTS not in each.needs
} | {
    name: (list[bool] if name == SHIP else Numbers, Field(default_factory=list, description=it))
    for name, it in OWN_ARM_OUTPUTS.items()
}
Posterior = create_model(
    "Posterior",
    __base__=_Columns,
    __doc__="The columns asked for, each with one value per input row. Further columns are named like "
    "`quantile_0.1` and `component_probability_0`. A missing or infinite value is null.",
    **_OUTPUT_COLUMNS,
)
_JSON_TYPES: dict[object, object] = {
    # Requests share these, so that a client can send them back.
    prior.Prior: Prior,
    record.JointPrior: JointPrior,
    results.GroupFit: GroupFit,
    Fit: Fit,
    Population: Population,
    Notice: Notice,
    float: float | None,
    Array: Numbers,
    Matrix: list[Numbers],
    Stack: list[list[Numbers]],
    dict[str, Column]: Posterior,
    dict[str, Matrix]: dict[str, list[Numbers]],
}


@cache
def result_schema(result_type: type) -> type[BaseModel]:
    """Of a result's JSON, in which a number that is not finite is null."""
    optional = {each.name for each in fields(result_type) if each.default is None}
    described: dict[str, Any] = {
        name: (_json_type(hint), None if name in optional else ...)
        for name, hint in answer_fields(result_type).items()
    }
    return create_model(result_type.__name__, __doc__=vars(result_type).get("__doc__"), **described)


def _json_type(hint: Any) -> Any:
    if hint in _JSON_TYPES:
        return _JSON_TYPES[hint]
    if get_origin(hint) is list:
        return GenericAlias(list, _json_type(get_args(hint)[0]))
    if get_origin(hint) in (UnionType, Union):
        return _json_type(get_args(hint)[0]) | None
    is_record = isinstance(hint, type) and issubclass(hint, Record)
    return result_schema(hint) if is_record else hint


class ShrunkTable(BaseModel):
    """`prior` and `fit` are present without `group_by`, and `groups` with it."""

    prior: dict[str, Any] | None = Field(None, description="A Prior, or with `condition` a JointPrior.")
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    warnings: list[Notice]
    total: dict[str, float] | None = Field(None, description="With `total`. Each group has its own instead.")
    population: Population | None = None
    sharing: list[Numbers] | None = Field(None, description="With `condition`.")
    contrast_names: list[str] | None = None
    used: dict[str, str] = Field(description="The columns that were read, in words.")
    table: dict[str, list[Any]] = Field(description="The input's columns, then the new ones.")


class TablePreview(BaseModel):
    columns: list[str]
    rows: list[list[str]] = Field(description="The first few.")
    row_count: int
    z: str | None = Field(
        description="The column of estimates, if one was recognised. A wide table has none."
    )
    s: str | None = Field(description="The column of standard errors, unless they are derived or constant.")
    used: dict[str, str] | None = Field(description="What would be taken for z and s, in words.")
    problem: str | None = Field(description="Why nothing would be, and which option to pass.")
    cause: str | None = Field(None, description="`problem` without its remedies.")
    remedies: list[Remedy] | None = None
    are_numbers: list[bool] = Field(description="For each column, whether it holds numbers.")
    labels: list[list[str]] = Field(
        description="For each column, its first 5,000 rows' values, if at most 100."
    )
    repeats: list[bool] = Field(description="For each column, whether those rows share values, as groups do.")
    suggested: dict[str, str] = Field(description="Options, such as `arm`, that the columns' names suggest.")


class Health(BaseModel):
    status: str


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int
    detail: str = Field(description="What is wrong, for people.")
    code: str = Field(description="What is wrong, for programs: `invalid_input`, `max_rows`, `queue_full`, …")
    field: str | None = Field(None, description="The field at fault.")
    row: int | None = Field(None, description="The first row at fault, counted from 0.")
    cause: str | None = Field(None, description="With `remedies`: `detail` without them.")
    remedies: list[Remedy] | None = Field(None, description="The options that may put it right.")
