"""The schemas of requests. They check the shape of a request; the core checks its values."""

from functools import cache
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

from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import FAMILY_NAMES, PARAMETERS
from ebshrink.core.request.declaration import REQUIRED, Kind, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import JOINT_FAMILY
from ebshrink.core.request.results import Fit
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TYPED_OPTIONS

Item = TypeVar("Item")

# One error is reported, so none is collected for the items after it.
ListOf = Annotated[list[Item], Field(fail_fast=True)]
Family = Annotated[str, WithJsonSchema({"type": "string", "enum": list(FAMILY_NAMES)})]
Output = Annotated[str, WithJsonSchema({"type": "string", "enum": list(OUTPUTS)})]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Noise(Strict):
    """What a fit learnt about the errors."""

    variance_df: float | None = Field(
        None, description="The df that moderation adds to each row's; 0 for none."
    )
    variance_scale: float | None = Field(None, description="The variance that each s² is moderated towards.")
    variance_clusters: list[list[float]] | None = Field(
        None, description="A weight and a variance for each cluster of variances, if there are several."
    )
    inflation: float | None = Field(None, description="A factor on every s.")
    selected_above: float | None = Field(
        None, description="The |z/s| that the fit's rows were selected above."
    )


class _PriorShape(Strict):
    family: Family = Field(description="GET /v1/priors lists the families and their parameters.")
    mode: float | None = Field(None, description='The value shrunk towards; 0 if absent. "estimate" fits it.')
    estimate_mode: bool | None = Field(None, description='The typed spelling of `"mode": "estimate"`.')
    reference: float | None = Field(None, description='What signs are measured from. "mode" is taken too.')
    noise: Noise | None = None
    uncertainty: dict[str, Any] | None = Field(
        None, description="What a fit leaves for intervals and error rates. Send it back as it is."
    )
    uncertainty_omitted: bool | None = Field(None, description="Set when an answer has very many groups.")
    depends_on: dict[str, list[str]] | None = Field(
        None,
        description='The covariates that move pi, scale and mode, such as {"scale": ["s"]}. One list for all '
        "is taken too.",
    )
    smooth: bool | None = Field(None, description="False makes numeric covariates linear and unpenalised.")
    terms: dict[str, Any] | None = Field(None, description="How a fitted prior moves with its covariates.")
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


class JointComponent(Strict):
    weight: float | None = Field(None, description="Fitted if no component has one.")
    covariance: list[list[float]]


class JointPrior(Strict):
    """A mixture of centred multivariate normals. Whatever is absent is fitted."""

    family: Annotated[str, WithJsonSchema({"type": "string", "enum": [JOINT_FAMILY]})] | None = None
    conditions: list[str] | None = None
    correlation: list[list[float]] | None = Field(None, description="Of the errors.")
    components: list[JointComponent] | None = None
    null_weight: float | None = Field(None, description="How much a fit favours no effect. Default: 10.")
    independent: bool | None = Field(None, description="Whether each condition draws its own component.")
    noise: list[Noise] | None = Field(None, description="With `df`, one for each condition.")
    uncertainty: dict[str, Any] | None = Field(None, description="Send it back as it is.")


class GroupFit(BaseModel):
    """One group's prior, which is null when the group has no usable row. A request needs no more."""

    group: str
    prior: Prior | None = None
    fit: Fit | None = None
    warnings: list[Notice] | None = None


# Columns and priors go to the core as they are: it checks them in one pass, and takes the shorthands.
_TYPES: dict[Kind, Any] = {
    Kind.COLUMN: SkipValidation[list[float | None]],
    Kind.LABELS: SkipValidation[list[str]],
    Kind.CELLS: SkipValidation[list[list[float | None]]],
    Kind.CONDITIONS: SkipValidation[list[str]],
    Kind.CORRELATION: SkipValidation[list[list[float]]],
    Kind.CONTRASTS: SkipValidation[list[list[float]]],
    Kind.JOINT_PRIOR: SkipValidation[JointPrior],
    # Client generators cannot read a union of lists.
    Kind.COVARIATES: SkipValidation[dict[str, list[Any] | None]],
    Kind.FLAG: bool,
    Kind.NUMBER: float,
    Kind.WHOLE_NUMBER: int,
    Kind.NUMBER_OR_ESTIMATE: SkipValidation[float],
    Kind.NUMBERS: ListOf[float],
    Kind.OUTPUTS: ListOf[Output],
    Kind.PRIOR: AnyPrior,
    Kind.PRIORS: ListOf[AnyPrior],
    Kind.GROUPS: ListOf[SkipValidation[GroupFit]],
}


@cache
def request_schema(request_type: type) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, entry in declared(request_type).items():
        limits: Any = {"minimum": entry.within[0]} if entry.kind is Kind.WHOLE_NUMBER else None
        details: Any = {"description": entry.help, "json_schema_extra": limits}
        kind, is_required = _TYPES[entry.kind], entry.default is REQUIRED
        fields[name] = (kind, Field(**details)) if is_required else (kind | None, Field(None, **details))
    return create_model(request_type.__name__, __base__=Strict, **fields)


_TABLE_OPTIONS: dict[str, Any] = {
    name: (
        each.type | None if each.default is None else each.type,
        Field(each.default, description=each.description),
    )
    for name, each in TYPED_OPTIONS.items()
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
    show_group=(str | None, Field(None, description="A group to draw, among more than 20.")),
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
