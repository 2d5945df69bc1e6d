"""The schemas of requests. They check the shape of a request; the core checks its values."""

from collections.abc import Mapping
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

from ebshrink.core.likelihoods.registry import NOISE_FIELDS
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import FAMILY_NAMES, PARAMETERS
from ebshrink.core.request.declaration import REQUIRED, Kind, declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import JOINT_FAMILY, OWN_ARM_OUTPUTS
from ebshrink.core.request.prior_fields import (
    COMMON_FIELDS,
    FAMILY_FIELDS,
    JOINT_COMPONENT_FIELDS,
    JOINT_FIELDS,
    ArmFields,
    PriorField,
)
from ebshrink.core.request.results import Fit, Population
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.options import TYPED_OPTIONS

Item = TypeVar("Item")

# One error is reported, so none is collected for the items after it.
ListOf = Annotated[list[Item], Field(fail_fast=True)]
Family = Annotated[str, WithJsonSchema({"type": "string", "enum": list(FAMILY_NAMES)})]
Output = Annotated[str, WithJsonSchema({"type": "string", "enum": [*OUTPUTS, *OWN_ARM_OUTPUTS]})]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


JointFamily = Annotated[str, WithJsonSchema({"type": "string", "enum": [JOINT_FAMILY]})]
_NOISE_TYPES = {Kind.NUMBER: float, Kind.FLAG: bool, Kind.WORD: str, Kind.CELLS: list[list[float]]}


def _schema(
    name: str, doc: str | None, fields: Mapping[str, PriorField], required: str = ""
) -> type[BaseModel]:
    """A type that is given by name is looked up in this module."""
    definitions: dict[str, Any] = {
        key: (kind, Field(description=description))
        if key == required
        else (
            f"{kind} | None" if isinstance(kind, str) else kind | None,
            Field(None, description=description),
        )
        for key, (kind, description) in fields.items()
    }
    return create_model(name, __base__=Strict, __doc__=doc, __module__=__name__, **definitions)


if TYPE_CHECKING:
    Prior = Strict
    JointPrior = Strict
else:
    Noise = _schema(
        "Noise",
        "What a fit learnt about the errors.",
        {name: PriorField(_NOISE_TYPES[each.kind], each.description) for name, each in NOISE_FIELDS.items()},
    )
    Arms = _schema(
        "Arms",
        "How the arms of an experiment come by their lifts.",
        {name: PriorField(_NOISE_TYPES[it.kind], it.description) for name, it in declared(ArmFields).items()},
    )
    Prior = _schema(
        "Prior",
        "A parameter that is given is held fixed; one that is absent or null is fitted. "
        "In a request, a family's name may stand for the whole object.",
        FAMILY_FIELDS
        | COMMON_FIELDS
        | {name: PriorField(float, it.description) for name, it in PARAMETERS.items()},
        required="family",
    )
    JointComponent = _schema("JointComponent", None, JOINT_COMPONENT_FIELDS, required="covariance")
    JointPrior = _schema(
        "JointPrior", "A mixture of centred multivariate normals. Whatever is absent is fitted.", JOINT_FIELDS
    )
AnyPrior = SkipValidation[Prior]


class GroupFit(BaseModel):
    """One group's prior, which is null when the group has no usable row. A request needs no more."""

    group: str
    prior: Prior | None = None
    fit: Fit | None = None
    warnings: list[Notice] | None = None
    population: Population | None = None
    total: dict[str, float] | None = None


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
    Kind.WORD: str,
    Kind.NAME: SkipValidation[str],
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
        raise InputError(reason, str(field), int(row[0]) if row else None) from None
    return {name: value for name, value in request if value is not None}
