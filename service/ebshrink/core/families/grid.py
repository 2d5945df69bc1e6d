"""Families whose components are chosen from the data. Given `components`, they use those instead."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from ebshrink.core.errors import InputError
from ebshrink.core.families.family import ESTIMATE, MODE, PI, Fitted, Parameter, null_weight_parameter
from ebshrink.core.families.mixture import ListedFamily
from ebshrink.core.families.point_mass import fit_point_mass
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import GridFit, GridSearch, Ladder
from ebshrink.core.fitting.modes import promising_modes
from ebshrink.core.fitting.scale_search import SUPPORT
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.notices import notice
from ebshrink.core.prior import Prior

NULL = Prior("point_mass")


def weighted(found: GridFit) -> list[Prior]:
    """The fit's components with their weights, the null first if it has any."""
    pairs = [(NULL, found.pi), *zip(found.components, found.weights.tolist(), strict=True)]
    return [component.replace(weight=weight) for component, weight in pairs if weight > 0]


class GridFamily(ListedFamily):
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
        return super().check(prior, place)

    def free(self, prior: Prior) -> list[str]:
        if prior.components is not None:
            return super().free(prior)
        return ["pi"] * (prior.get("pi", 0) is None) + ["components"] + ["mode"] * (prior.mode == ESTIMATE)

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        return self.fit_grid(prior, data) if prior.components is None else super().fit(prior, data, guarded)

    def may_be_symmetric(self, prior: Prior) -> bool:
        return self.symmetric

    def has_point_mass(self, prior: Prior) -> bool:
        return self.has_null


class CentredGridFamily(GridFamily):
    """A point mass plus components of any widths about the mode."""

    parameters: Sequence[Parameter] = (PI, MODE, null_weight_parameter(10.0))
    has_null = True
    peaks_at_mode = True

    @abstractmethod
    def ladders(self, points: Points, layout: Layout) -> list[Ladder]: ...

    @abstractmethod
    def layout(self, data: Dataset, mode: float) -> Layout: ...

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            return prior.replace(components=[NULL.replace(weight=1.0)]) if prior.pi == 1 else prior
        prior = super().check(prior, place)
        listed = self._with_pi(prior)
        if prior.pi is not None and (listed.pi is None or abs(prior.pi - listed.pi) > 1e-6):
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

    def _run(self, prior: Prior, points: Points, layout: Layout, precision: float = 2e-3) -> GridFit:
        return GridSearch(self.ladders(points, layout), points, prior.null_weight, prior.pi).run(precision)

    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted:
        modes = [prior.mode]
        if prior.mode == ESTIMATE:
            modes = promising_modes(lambda *args: self._run(prior, *args).objective, data, self.symmetric)
        layouts = [self.layout(data, mode) for mode in modes]
        fits = [(self._run(prior, data.points(layout), layout), layout) for layout in layouts]
        found, layout = max(fits, key=lambda each: each[0].objective)
        gain = found.log_likelihood - data.points(layout).null_log_likelihood()
        notices = [notice("weak_signal")] if prior.pi is None and found.pi < 1 and gain < SUPPORT else []
        dimension = 2 * len(found.components) - (found.pi == 0) + (prior.mode == ESTIMATE)
        fitted = prior.replace(mode=layout.centre, components=weighted(found))
        return Fitted(fitted, found.log_likelihood, found.converged, dimension, notices)
