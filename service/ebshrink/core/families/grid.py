"""Families whose components are chosen from the data. Given `components`, they use those instead."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ebshrink.core.errors import InputError
from ebshrink.core.families.family import MODE, PI, Family, Fitted, Parameter, null_weight_parameter
from ebshrink.core.families.listed import WEIGHT_ROUNDING, check_list, free_in_list, listed_model
from ebshrink.core.families.listed_search import ListedSearch
from ebshrink.core.families.point_mass import fit_point_mass
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import GRID_TOLERANCE, Grid, GridFit, GridSearch
from ebshrink.core.fitting.modes import promising_modes
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.model import Model
from ebshrink.core.prior import Prior
from ebshrink.core.request import ESTIMATE

NULL = Prior("point_mass")
# Cells for components with edges, over the dataset's own: a grid is rougher than any summary.
EDGE_CELLS = 1.5


def weighted(found: GridFit) -> list[Prior]:
    """The fit's components with their weights, the null first if it has any."""
    pairs = [(NULL, found.pi), *zip(found.components, found.weights.tolist(), strict=True)]
    return [component.replace(weight=weight) for component, weight in pairs if weight > 0]


class GridFamily(Family):
    symmetric = False
    takes_components = True

    def __init__(self, kinds: Mapping[str, Family]) -> None:
        self.kinds = kinds

    def model(self, prior: Prior) -> Model:
        return listed_model(self.kinds, prior.components, prior.mode)

    @abstractmethod
    def admits(self, component: Prior) -> bool:
        """Whether a listed component belongs to the family."""

    @abstractmethod
    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted: ...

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

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.components is not None:
            return ListedSearch(self.kinds, prior, data).fit()
        return self.fit_grid(prior, data)


class CentredGridFamily(GridFamily):
    """A point mass plus components of any widths about the mode."""

    parameters: Sequence[Parameter] = (PI, MODE, null_weight_parameter(10.0))

    @abstractmethod
    def grids(self, points: Points, layout: Layout) -> list[Grid]: ...

    @abstractmethod
    def layout(self, data: Dataset, mode: float) -> Layout: ...

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            return prior.replace(components=[NULL.replace(weight=1.0)]) if prior.pi == 1 else prior
        prior = super().check(prior, place)
        listed = self._with_pi(prior)
        if prior.pi is not None and (listed.pi is None or abs(prior.pi - listed.pi) > WEIGHT_ROUNDING):
            raise InputError("with components listed, pi is the weight given to point_mass", f"{place}.pi")
        return listed

    def _with_pi(self, prior: Prior) -> Prior:
        nulls = [each.weight for each in prior.components if each.family == "point_mass"]
        return prior.replace(pi=None if None in nulls else math.fsum(nulls))

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.pi == 1 and all(each.weight is not None for each in prior.components or ()):
            return fit_point_mass(
                prior.replace(components=prior.components or [NULL.replace(weight=1.0)]), data
            )
        fitted = super().fit(prior, data, guarded)
        return replace(fitted, prior=self._with_pi(fitted.prior))

    def _run(
        self, prior: Prior, points: Points, layout: Layout, tolerance: float = GRID_TOLERANCE
    ) -> GridFit:
        return GridSearch(self.grids(points, layout), points, null_weight=prior.null_weight, pi=prior.pi).run(
            tolerance
        )

    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted:
        modes = [prior.mode]
        if prior.mode == ESTIMATE:
            modes = promising_modes(lambda *args: self._run(prior, *args).objective, data, self.symmetric)
        layouts = [self.layout(data, mode) for mode in modes]
        fits = [(self._run(prior, data.points(layout), layout), layout) for layout in layouts]
        found, layout = max(fits, key=lambda each: each[0].objective)
        dimension = 2 * len(found.components) - (found.pi == 0) + (prior.mode == ESTIMATE)
        fitted = prior.replace(mode=layout.centre, components=weighted(found))
        return Fitted(fitted, found.log_likelihood, found.converged, dimension)
