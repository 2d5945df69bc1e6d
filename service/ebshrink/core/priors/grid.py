"""Families whose components are chosen from the data. Given `components`, they use those instead."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from ebshrink.core.errors import InputError
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.grid_search import GridFit, GridSearch, Ladder
from ebshrink.core.fitting.modes import candidate_modes, typical_spread
from ebshrink.core.fitting.scale_search import SUPPORT
from ebshrink.core.fitting.summary import Layout, Points
from ebshrink.core.model import Model
from ebshrink.core.notices import notice
from ebshrink.core.prior import Prior
from ebshrink.core.priors.family import ESTIMATE, MODE, PI, Fitted, Parameter, null_weight
from ebshrink.core.priors.mixture import MixtureFamily
from ebshrink.core.priors.point_mass import fit_point_mass

NULL = Prior("point_mass")


def weighted(found: GridFit) -> list[Prior]:
    """The fit's components with their weights, the null first if it has any."""
    pairs = [(NULL, found.pi), *zip(found.components, found.weights.tolist(), strict=True)]
    return [component.replace(weight=weight) for component, weight in pairs if weight > 0]


class GridFamily(MixtureFamily):
    @abstractmethod
    def admits(self, component: Prior) -> bool:
        """Whether a listed component belongs to the family."""

    @abstractmethod
    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted: ...

    @abstractmethod
    def spread_out(self, fitted: Prior, data: Dataset) -> list[Prior]:
        """The components of the prior that intervals are taken from."""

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

    def fit(self, prior: Prior, data: Dataset) -> Fitted:
        return self.fit_grid(prior, data) if prior.components is None else super().fit(prior, data)

    def may_be_symmetric(self, prior: Prior) -> bool:
        return self.symmetric

    def has_point_mass(self, prior: Prior) -> bool:
        return self.has_null

    def holding_null(self, prior: Prior, pi: float) -> Prior | None:
        if prior.components is not None:
            return super().holding_null(prior, pi)
        return prior.replace(pi=pi) if prior.get("pi", 0) is None else None

    def interval_model(self, prior: Prior, fitted: Prior, data: Dataset) -> Model | None:
        if prior.components is not None:
            return super().interval_model(prior, fitted, data)
        return self.model(
            fitted.replace(components=self.spread_out(fitted.replace(pi=prior.get("pi")), data))
        )


class CentredGridFamily(GridFamily):
    """A point mass plus components of any widths about the mode."""

    parameters: Sequence[Parameter] = (PI, MODE, null_weight(10.0))
    has_null = True

    @abstractmethod
    def ladders(self, points: Points) -> list[Ladder]: ...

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

    def fit(self, prior: Prior, data: Dataset) -> Fitted:
        if prior.pi == 1 and all(each.weight is not None for each in prior.components or ()):
            return fit_point_mass(
                prior.replace(components=prior.components or [NULL.replace(weight=1.0)]), data
            )
        fitted = super().fit(prior, data)
        return Fitted(self._with_pi(fitted.prior), *list(vars(fitted).values())[1:])

    def _search(self, prior: Prior, points: Points) -> GridSearch:
        return GridSearch(self.ladders(points), points, prior.null_weight, prior.pi)

    def fit_grid(self, prior: Prior, data: Dataset) -> Fitted:
        modes = self._promising_modes(prior, data) if prior.mode == ESTIMATE else [prior.mode]
        tables = [data.points(self.layout(data, mode)) for mode in modes]
        fits = [self._search(prior, points).run() for points in tables]
        found, mode, points = max(zip(fits, modes, tables, strict=True), key=lambda each: each[0].objective)
        is_weak = (
            prior.pi is None
            and found.pi < 1
            and found.log_likelihood < points.null_log_likelihood() + SUPPORT
        )
        dimension = 2 * len(found.components) - (found.pi == 0) + (prior.mode == ESTIMATE)
        fitted = prior.replace(mode=mode, components=weighted(found))
        return Fitted(
            fitted, found.log_likelihood, found.converged, dimension, [notice("weak_signal")] * is_weak
        )

    def _promising_modes(self, prior: Prior, data: Dataset) -> list[float]:
        """Candidates are ranked on a sample, and the best are then refined on all the rows."""
        sample = data.sample

        def loss(points: Points, shift: float, precision: float) -> float:
            return -self._search(prior, points.shifted(shift)).run(precision).objective

        modes = candidate_modes(sample, self.symmetric)
        losses = np.array([loss(sample, mode, 0.3) for mode in modes])
        spread, resolution = typical_spread(sample), float(sample.s.min()) / math.sqrt(data.count)
        promising: list[float] = []
        for best in np.argsort(losses)[: 3 if data.is_small else 2]:
            mode = float(modes[best])
            if losses[best] > losses.min() + 4 or any(abs(mode - other) < spread / 8 for other in promising):
                continue
            points = data.points(data.level_layout(mode, 2 * data.step))
            # On this scale the search resolves a spike at the candidate as well as a broad hump beside it.
            reach = math.asinh(spread / resolution)
            tried = {0.0: loss(points, 0.0, 0.03)}

            def at(place: float, points: Points = points, tried: dict[float, float] = tried) -> float:
                tried[place] = loss(points, resolution * math.sinh(place), 0.03)
                return tried[place]

            grid = np.linspace(-reach, reach, 2 * min(5, math.ceil(reach)) + 1)
            lowest = int(np.argmin([at(place) if abs(place) > 1e-9 else tried[0.0] for place in grid]))
            bounds = grid[max(lowest - 1, 0)], grid[min(lowest + 1, len(grid) - 1)]
            minimize_scalar(at, bounds=bounds, method="bounded", options={"xatol": 0.01, "maxiter": 10})
            promising.append(mode + resolution * math.sinh(min(tried, key=tried.__getitem__)))
        return promising + [0.0] * bool(losses[modes == 0][0] < losses.min() + 30)

    def spread_out(self, fitted: Prior, data: Dataset) -> list[Prior]:
        """The fitted components and a coarse grid, all credited with a little of the data."""
        points = data.points(self.layout(data, fitted.mode))
        ladders = [
            Ladder(np.union1d(each.positions[::-2], self.positions(fitted, index)), each.bank, each.describe)
            for index, each in enumerate(self.ladders(points))
        ]
        return weighted(GridSearch(ladders, points, 1.0, fitted.pi).spread_out(2.0, 0.5))

    @abstractmethod
    def positions(self, fitted: Prior, ladder: int) -> list[float]:
        """Where a fitted prior's components lie on one of the ladders."""
