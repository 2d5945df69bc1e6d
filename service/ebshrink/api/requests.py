"""The schemas of requests. They check the shape of a request; the core checks its values."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    WithJsonSchema,
    create_model,
)

from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.parsing import suggestion
from ebshrink.core.families.registry import FAMILY_NAMES, PARAMETERS
from ebshrink.core.notices import Notice
from ebshrink.core.outputs.outputs import DEFAULT_OUTPUTS, OUTPUTS
from ebshrink.results import Fit
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TableOptions

Item = TypeVar("Item")

# One error is reported, so none is collected for the items after it.
ListOf = Annotated[list[Item], Field(fail_fast=True)]
# Columns and priors go to the core as they are: it checks them in one pass, and takes the shorthands.
Column = SkipValidation[list[float | None]]
Family = Annotated[str, WithJsonSchema({"type": "string", "enum": list(FAMILY_NAMES)})]
Output = Annotated[str, WithJsonSchema({"type": "string", "enum": list(OUTPUTS)})]
Seed = Annotated[
    int, Field(description="The same seed gives the same numbers.", json_schema_extra={"minimum": 0})
]
Count = Annotated[int, Field(json_schema_extra={"minimum": 1})]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _PriorShape(Strict):
    family: Family = Field(description="GET /v1/priors lists the families and their parameters.")
    mode: float | None = Field(None, description='The value shrunk towards; 0 if absent. "estimate" fits it.')
    estimate_mode: bool | None = Field(None, description='The typed spelling of `"mode": "estimate"`.')
    components: "list[Prior] | None" = Field(None, description="A mixture's parts, one level deep.")


if TYPE_CHECKING:
    Prior = _PriorShape
else:
    Prior = create_model(
        "Prior",
        __base__=_PriorShape,
        __doc__="A parameter that is given is held fixed; one that is absent or null is fitted. "
        "In a request, a family's name may stand for the whole object.",
        **{
            name: (float | None, Field(None, description=each.description))
            for name, each in PARAMETERS.items()
        },
    )
AnyPrior = SkipValidation[Prior]


class GroupFit(BaseModel):
    """One group's prior, which is null when the group has no usable row. A request needs no more."""

    group: str
    prior: Prior | None = None
    fit: Fit | None = None
    warnings: list[Notice] | None = None


class _Rows(Strict):
    z: Column = Field(description="The estimates. Null or NaN is a missing row.")
    s: Column = Field(description="Their standard errors. One number may stand for all: 1 for z-scores.")
    df: SkipValidation[list[float | None] | None] = Field(
        None, description="Degrees of freedom of estimated standard errors. One number may stand for all."
    )


class EstimateRequest(_Rows):
    prior: AnyPrior | None = Field(None, description="`point_laplace` if absent.")
    outputs: ListOf[Output] | None = Field(
        None, description=f"The posterior columns; `[]` fits only. If absent: {', '.join(DEFAULT_OUTPUTS)}."
    )
    level: float | None = Field(None, description="The level of `lower` and `upper`; 0.95 if absent.")
    threshold: float | None = Field(None, description="The effect size for `exceedance`.")
    quantiles: ListOf[float] | None = Field(None, description="Adds columns such as `quantile_0.1`.")
    parameter_intervals: bool | None = Field(None, description="Adds intervals for the fitted parameters.")


class GroupedRequest(EstimateRequest):
    group: SkipValidation[list[str]] = Field(description="A label for each row. Integers are taken too.")
    groups: ListOf[SkipValidation[GroupFit]] | None = Field(
        None, description="An earlier response's, to fix each prior."
    )


class CompareRequest(_Rows):
    priors: ListOf[AnyPrior] | None = Field(None, description="The candidates; a standard set if absent.")


class DrawsRequest(_Rows):
    prior: AnyPrior | None = Field(None, description="`point_laplace` if absent.")
    count: Count = Field(description="The draws for each row.")
    seed: Seed | None = None


class PenaltyRequest(Strict):
    prior: AnyPrior = Field(description="With every parameter given.")
    s: float = Field(description="The standard error.")
    u: SkipValidation[list[float]] = Field(description="Where to evaluate the penalties.")


class DensityRequest(Strict):
    prior: AnyPrior = Field(description="With every parameter given.")
    x: SkipValidation[list[float]] = Field(description="Where to evaluate the prior.")
    approximate: bool | None = Field(None, description="Use the horseshoe's logarithmic approximation.")


class SampleRequest(Strict):
    prior: AnyPrior = Field(description="With every parameter given.")
    count: Count = Field(description="How many samples.")
    seed: Seed | None = None


_TABLE_OPTIONS: dict[str, Any] = {
    each.name: (each.type, Field(each.default, description=each.metadata["description"]))
    for each in fields(TableOptions)
}
TableQuery = create_model("TableQuery", __config__=ConfigDict(extra="forbid"), **_TABLE_OPTIONS)
_FORMAT: Any = Literal[tuple(FORMATS)] | None
OutputQuery = create_model(
    "OutputQuery",
    __base__=TableQuery,
    format=(
        _FORMAT,
        Field(None, description="The answer's format, in place of Accept."),
    ),
)
ReportQuery = create_model(
    "ReportQuery",
    __base__=TableQuery,
    title=(str, Field("Shrinkage report", max_length=200, description="The report's heading.")),
)


def validated(schema: type[BaseModel], given: dict[str, Any]) -> dict[str, Any]:
    """The fields that have a value. Raises InputError for the first fault, without repeating the value."""
    known = schema.model_fields
    # pydantic would make an error of each of a million unknown fields.
    for name in given:
        if name not in known:
            shown = name if name.isidentifier() and len(name) <= 40 else quoted(name)
            raise InputError(f"unknown field; {suggestion(name, known)}", shown)
    try:
        request = schema.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as errors:
        error = errors.errors(include_url=False, include_input=False)[0]
        field, *row = error["loc"]
        reason = error["msg"].replace("Input should", "must").replace("Field required", "is required")
        raise InputError(reason, str(field), *map(int, row)) from None
    return {name: value for name, value in request if value is not None}
