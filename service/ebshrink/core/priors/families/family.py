"""What a family of priors declares, and what it must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import WIDEST, lazy
from ebshrink.core.priors.model import Model
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

_MOST_NULL_WEIGHT = 1e9


@dataclass(frozen=True)
class Parameter:
    """A number in a prior. It is fitted when absent, unless it has a default."""

    name: str
    description: str
    kind: Literal["scale", "rate", "shape", "probability", "location", "setting"]
    minimum: float = 1 / WIDEST
    maximum: float = WIDEST
    default: float | None = None


PI = Parameter("pi", "The weight of the null: the share of effects exactly at the mode.", "probability", 0, 1)
MODE = Parameter("mode", "The value that estimates are shrunk towards.", "location", -LARGEST, LARGEST, 0.0)
WEIGHT = Parameter("weight", "A component's share of its mixture.", "probability", 0, 1)
SCALE = Parameter("scale", "The slab's width, in the units of z.", "scale")


def null_weight_parameter(default: float) -> Parameter:
    description = "Adds (null_weight − 1) log π to the objective; 1 gives the plain maximum."
    return Parameter("null_weight", description, "setting", 1, _MOST_NULL_WEIGHT, default)


@dataclass(frozen=True)
class Fitted:
    """`log_likelihood` is that of the summary, and `dimension` counts the numbers that were fitted."""

    prior: Prior
    log_likelihood: float
    converged: bool
    dimension: float
    notices: list[Notice] = field(default_factory=list)
    # Whether the guard found that the point mass alone might do.
    may_be_null: bool = False


class Family(ABC):
    """A family is two functions, `model` and `fit`, and what it declares of its priors.

    The other methods have defaults. All take checked priors, which hold every parameter, with None
    for a free one.
    """

    name: str
    description: str
    parameters: Sequence[Parameter]
    symmetric = True
    can_estimate_mode = True
    peaks_at_mode = True
    # Whether one far row can change how all the others are treated.
    is_light_tailed = False
    # +1 or −1 if effects can lie on only that side of the mode.
    side = 0
    takes_components = False
    # For a prior of rates: the counts that it serves.
    counts: type[CountRows] | None = None

    @abstractmethod
    def model(self, prior: Prior) -> Model:
        """For a prior with nothing left to fit."""

    @abstractmethod
    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        """The maximum over the free parameters, kept off its boundaries if `guarded`."""

    def fit_each(self, prior: Prior, datasets: Sequence[Dataset], guarded: bool = True) -> list[Fitted]:
        return [self.fit(prior, data, guarded) for data in datasets]

    @lazy
    def defaults(self) -> dict[str, float | None]:
        return {each.name: each.default for each in self.parameters}

    def free(self, prior: Prior) -> list[str]:
        """The names of what a fit must find."""
        return [each.name for each in self.parameters if prior.get(each.name, 0) in (None, ESTIMATE)]

    def check(self, prior: Prior, place: str) -> Prior:
        """Checks that involve several parameters. Returns the prior to use."""
        return prior

    def centre(self, prior: Prior) -> float:
        """What a `reference` of "mode" stands for."""
        return float(prior.mode)

    def may_be_symmetric(self, prior: Prior) -> bool:
        return self.symmetric

    def has_point_mass(self, prior: Prior) -> bool:
        return "pi" in prior
