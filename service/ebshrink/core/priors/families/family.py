"""What a family of priors declares, and what it must be able to do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import WIDEST, Array, Floats, lazy
from ebshrink.core.priors.model import Model
from ebshrink.core.request.declaration import LARGEST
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
class Coordinate:
    """One number of θ. Its kind says how it is scanned and penalised."""

    label: str
    kind: Literal["scale", "shape", "probability", "location", "log_odds", "log_rate"]
    # Of a shape.
    bounds: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Parametric:
    """A prior that is yet to be fitted, as components that depend on θ and their weights."""

    coordinates: Sequence[Coordinate] = ()
    # None for each that is fitted.
    weights: Sequence[float | None]
    # From θ and the mode to the components, measured from the mode. Each number may be a column of trials.
    components: Callable[[Sequence[Floats], Floats], list[Model]]
    # From θ, the mode and the weights to the prior as users see it.
    written: Callable[[Sequence[float], float, Sequence[float]], Prior]
    # The component that is a point mass at the mode, and how much it is favoured.
    null: int | None = None
    null_weight: float = 1.0
    # If the fit can come out as the point mass alone: how that is written, from θ and the mode.
    point_mass: Callable[[Sequence[float], float], Prior] | None = None
    # For a prior of rates: from its mean to its location.
    link: Callable[[Array], Array] | None = None

    # What a summary of the rows and a scan must allow for. `SlabForm` has the meanings.
    is_symmetric: bool = True
    has_edges: bool = False
    is_costly: bool = False
    sharpness: float = 1.0
    tail_power: float = math.inf
    reach: Callable[[Sequence[Floats]], Floats] | None = None


class Family(ABC):
    """A family is two functions, `model` and `parametric`, and what it declares of its priors.

    A `GridFamily` also lays out its grid. The other methods have defaults. All take checked priors, which
    hold every parameter, with None for a free one.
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

    def parametric(self, prior: Prior) -> Parametric:
        """For a prior with something left to fit."""
        raise NotImplementedError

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
