"""The schemas of responses. They describe the results' `to_dict()`, which is sent without a second check."""

from typing import Any

from pydantic import BaseModel, Field, create_model

from ebshrink.api.requests import GroupFit, Prior
from ebshrink.core.notices import Notice
from ebshrink.core.outputs.outputs import OUTPUTS
from ebshrink.results import Fit

Column = list[float | None]


class _Columns(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, Column]


_OUTPUT_COLUMNS: dict[str, Any] = {
    name: (Column, Field(default_factory=list, description=description))
    for name, description in OUTPUTS.items()
    if name != "component_probabilities"
}
Posterior = create_model(
    "Posterior",
    __base__=_Columns,
    __doc__="The columns asked for, each with one value per input row. Further columns are named like "
    "`quantile_0.1` and `component_probability_0`. A missing or infinite value is null.",
    **_OUTPUT_COLUMNS,
)


class Estimate(BaseModel):
    prior: Prior
    fit: Fit
    posterior: Posterior  # type: ignore[valid-type]
    warnings: list[Notice]


class GroupedEstimate(BaseModel):
    groups: list[GroupFit]
    posterior: Posterior  # type: ignore[valid-type]
    warnings: list[Notice]


class RankedPrior(BaseModel):
    prior: Prior
    fit: Fit
    score: float | None


class Comparison(BaseModel):
    ranking: list[RankedPrior] = Field(description="Best first.")
    warnings: list[Notice]


class Draws(BaseModel):
    prior: Prior
    fit: Fit
    draws: list[Column] = Field(description="For each row, its draws.")
    warnings: list[Notice]


class Penalty(BaseModel):
    posterior_mean: Column
    sparse: Column


class Density(BaseModel):
    density: Column = Field(description="Of the prior's continuous part.")
    log_density: Column
    cdf: Column
    variance: float | None
    excess_kurtosis: float | None


class Samples(BaseModel):
    samples: Column


class ParameterInfo(BaseModel):
    """A parameter's valid range, ends included. A null end is no limit; with a null default it is fitted."""

    name: str
    description: str
    minimum: float | None
    maximum: float | None
    default: float | None


class FamilyInfo(BaseModel):
    family: str
    description: str
    parameters: list[ParameterInfo]
    symmetric: bool
    takes_components: bool


class Catalogue(BaseModel):
    families: list[FamilyInfo]


class ShrunkTable(BaseModel):
    """`prior` and `fit` are present without `group_by`, and `groups` with it."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    warnings: list[Notice]
    used: dict[str, str] = Field(description="The columns taken for z and s, in words.")
    table: dict[str, list[Any]] = Field(description="The input's columns, then the new ones.")


class TablePreview(BaseModel):
    columns: list[str]
    rows: list[list[str]] = Field(description="The first few.")
    row_count: int
    z: str | None = Field(description="The column of estimates, if one was recognised.")
    s: str | None = Field(description="The column of standard errors, unless they are derived or constant.")
    used: dict[str, str] | None = Field(description="What would be taken for z and s, in words.")
    problem: str | None = Field(description="Why nothing would be, and which option to pass.")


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
