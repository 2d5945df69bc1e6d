"""What the public functions return. Field names are those of the JSON responses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from ebshrink.core.arrays import Array
from ebshrink.core.notices import Notice
from ebshrink.core.prior import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _plain(value: Any) -> Any:
    if isinstance(value, Prior):
        return value.to_dict()
    if is_dataclass(value):
        shown = ((each, getattr(value, each.name)) for each in fields(value) if each.repr)
        return {each.name: _plain(item) for each, item in shown if not (item is None is each.default)}
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value


class Record:
    def to_dict(self) -> dict[str, Any]:
        """The JSON response as dicts and lists. Columns stay NumPy arrays."""
        plain: dict[str, Any] = _plain(self)
        return plain


@dataclass(frozen=True)
class ParameterInterval(Record):
    """The values of a fitted parameter that the data allow. None stands for no limit on that side."""

    parameter: str
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Fit(Record):
    """How the prior fits. `log_likelihood` is exact, and None only where it is undefined."""

    log_likelihood: float | None
    converged: bool
    fitted: list[str]
    n: int
    n_used: int
    parameter_intervals: list[ParameterInterval] | None = None


class ScoredRows(Record):
    def summary(self) -> dict[str, Any]:
        """The response without `posterior`: what `--summary` saves and `--prior` reads."""
        return {name: value for name, value in self.to_dict().items() if name != "posterior"}


@dataclass(frozen=True, eq=False)
class Estimate(ScoredRows):
    """A prior and the posterior columns under it. `z` and `s` are the input rows, `s` after `df`."""

    prior: Prior
    fit: Fit
    posterior: dict[str, Array]
    warnings: list[Notice]
    z: Array = field(repr=False)
    s: Array = field(repr=False)

    def plot(self) -> "Figure":
        """The shrinkage, the fit to the data, the prior and the top rows, in one figure."""
        from ebshrink.report.plots import overview

        return overview(self)

    def _repr_html_(self) -> str:
        from ebshrink.report.notebook import summary_html

        return summary_html(self)


@dataclass(frozen=True)
class GroupFit(Record):
    """One group's prior, which is None when the group has no usable row."""

    group: str
    prior: Prior | None
    fit: Fit
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class GroupedEstimate(ScoredRows):
    """One prior per group, in order of first appearance, and the posterior columns in input order."""

    groups: list[GroupFit]
    posterior: dict[str, Array]
    warnings: list[Notice]


@dataclass(frozen=True)
class RankedPrior(Record):
    prior: Prior
    fit: Fit
    score: float


@dataclass(frozen=True)
class Comparison(Record):
    """Fitted priors, best first."""

    ranking: list[RankedPrior]
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class Draws(Record):
    """`draws[i]` holds the posterior draws of row i."""

    prior: Prior
    fit: Fit
    draws: Array
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class Penalty(Record):
    """φ(u) for each estimator."""

    posterior_mean: Array
    sparse: Array


@dataclass(frozen=True, eq=False)
class Density(Record):
    """The prior's continuous density, with the CDF and moments of the whole prior."""

    density: Array
    log_density: Array
    cdf: Array
    variance: float
    excess_kurtosis: float


@dataclass(frozen=True, eq=False)
class Samples(Record):
    samples: Array


@dataclass(frozen=True)
class ParameterInfo(Record):
    """A parameter's valid range, ends included. `default` is None where an absent value is fitted."""

    name: str
    description: str
    minimum: float
    maximum: float
    default: float | None


@dataclass(frozen=True)
class FamilyInfo(Record):
    family: str
    description: str
    parameters: list[ParameterInfo]
    symmetric: bool
    takes_components: bool


@dataclass(frozen=True)
class Catalogue(Record):
    families: list[FamilyInfo]
