"""Families whose components are chosen from the data. Given `components`, they use those instead."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from ebshrink.core import tuning
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.priors.families.family import (
    MODE,
    PI,
    Family,
    Parameter,
    Parametric,
    null_weight_parameter,
)
from ebshrink.core.priors.families.listed import (
    WEIGHT_ROUNDING,
    check_list,
    free_in_list,
    listed_model,
    listed_parametric,
)
from ebshrink.core.priors.grids import Grid
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

NULL = Prior("point_mass")
# Cells for components with edges, over the dataset's own: a grid is rougher than any summary.
EDGE_CELLS = 1.5


class GridFamily(Family):
    symmetric = False
    takes_components = True
    # Rows' worth of weight that a guarded fit always keeps in its tails. Without it a prior of atoms or
    # uniforms would end at the last row, and rule out anything beyond.
    least_tail_count = tuning.LEAST_TAIL_COUNT
    # The same just past the noise, for a family that fits each side apart and so could leave one empty.
    side_count = 0.0

    def __init__(self, kinds: Mapping[str, Family]) -> None:
        self.kinds = kinds

    def model(self, prior: Prior) -> Model:
        return listed_model(self.kinds, prior.components, prior.mode)

    @abstractmethod
    def admits(self, component: Prior) -> bool:
        """Whether a listed component belongs to the family."""

    @abstractmethod
    def layout(self, data: Dataset, mode: float) -> Layout: ...

    @abstractmethod
    def grids(self, prior: Prior, points: Points, layout: Layout) -> list[Grid]:
        """The first components to try, for points that are measured from the layout's centre."""

    @abstractmethod
    def tails(self, width: float, centre: float) -> list[Prior]:
        """Components that between them reach this far from the centre, on each side that the family can."""

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            return prior
        for row, component in enumerate(prior.components):
            if not self.admits(component):
                reason = f"this is not a component of {self.name}; the family mixture takes any"
                raise InputError(reason, f"{place}.components", row)
        check_list(self.kinds, prior, place)
        return prior

    def free(self, prior: Prior) -> list[str]:
        if prior.components is not None:
            return free_in_list(self.kinds, prior)
        return ["pi"] * (prior.get("pi", 0) is None) + ["components"] + ["mode"] * (prior.mode == ESTIMATE)

    def parametric(self, prior: Prior) -> Parametric:
        return listed_parametric(self.kinds, prior, self.listing)

    def listing(self, prior: Prior, components: Sequence[Prior]) -> Prior:
        """The prior with these components."""
        return prior.replace(components=list(components))

    def component_dimension(self, points: Points) -> float:
        """How many numbers each component in use counts for: its position and its weight."""
        return 2.0


class CentredGridFamily(GridFamily):
    """A point mass plus components of any widths about the mode."""

    parameters: Sequence[Parameter] = (PI, MODE, null_weight_parameter(tuning.USUAL_NULL_WEIGHT))

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            return prior.replace(components=[NULL.replace(weight=1.0)]) if prior.pi == 1 else prior
        prior = super().check(prior, place)
        listed = self.listing(prior, prior.components)
        if prior.pi is not None and (listed.pi is None or abs(prior.pi - listed.pi) > WEIGHT_ROUNDING):
            raise InputError("with components listed, pi is the weight given to point_mass", f"{place}.pi")
        return listed

    def listing(self, prior: Prior, components: Sequence[Prior]) -> Prior:
        nulls = [each.weight for each in components if each.family == "point_mass"]
        return prior.replace(components=list(components), pi=None if None in nulls else math.fsum(nulls))
