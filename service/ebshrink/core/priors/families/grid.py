"""Families whose components are chosen from the data. Given `components`, they use those instead."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.grid_modes import promising_modes
from ebshrink.core.fit.grid_search import GRID_TOLERANCE, NO_BAR, Bar, Grid, GridFit, GridSearch
from ebshrink.core.fit.guard import Determination, Guard, refitted
from ebshrink.core.fit.modes import best_null_log_likelihood
from ebshrink.core.numerics.arrays import Indices
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.settled import pruned
from ebshrink.core.priors.families.family import MODE, PI, Family, Fitted, Parameter, null_weight_parameter
from ebshrink.core.priors.families.listed import WEIGHT_ROUNDING, check_list, free_in_list, listed_model
from ebshrink.core.priors.families.listed_search import fit_list
from ebshrink.core.priors.families.point_mass import fit_point_mass
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

NULL = Prior("point_mass")
# Cells for components with edges, over the dataset's own: a grid is rougher than any summary.
EDGE_CELLS = 1.5
# Tails are this many times as wide as the largest effect could be, with noise reaching so many s.
_TAIL_WIDTH, _NOISE_REACH = 4, 3


def weighted(found: GridFit) -> list[Prior]:
    """The fit's components with their weights, the null first if it has any."""
    pairs = [(NULL, found.pi), *zip(found.components, found.weights.tolist(), strict=True)]
    return [component.replace(weight=weight) for component, weight in pairs if weight > 0]


class GridFamily(Family):
    symmetric = False
    takes_components = True
    # Rows' worth of weight that a guarded fit always keeps in its tails. Without it a prior of atoms or
    # uniforms would end at the last row, and rule out anything beyond.
    least_tail_count = 0.02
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
    def fit_grid(self, prior: Prior, data: Dataset, bar: Bar = NO_BAR) -> Fitted:
        """The plain maximum, which may be left unfinished if it cannot reach the bar."""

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

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True, bar: Bar = NO_BAR) -> Fitted:
        if prior.components is not None:
            return fit_list(self.kinds, prior, data, guarded)
        plain = self.fit_grid(prior, data, bar)
        if bar.is_above(plain.log_likelihood, plain.dimension):
            return plain
        mode, has_null = plain.prior.mode, self.has_point_mass(prior)
        layout = self.layout(data, mode)
        points = data.points(layout)
        if has_null and prior.mode != ESTIMATE:
            null = points.shifted(mode - layout.centre).null_log_likelihood()
        else:
            null = best_null_log_likelihood(data.survey(layout.centre))
        pi_is_free = has_null and prior.get("pi") is None
        known = Determination.by_gain(plain.log_likelihood - null, pi_is_free=pi_is_free)
        is_null = plain.prior.components == (NULL.replace(weight=1.0),)
        plain = replace(plain, notices=known.notices(0, is_null=is_null, guarded=guarded))
        if not guarded:
            return plain

        def refit(tables: Indices, guard: Guard) -> list[Fitted]:
            null_weight = 1 + float(guard.null_count[0])
            # The family's own null_weight may lean far enough already.
            if null_weight <= prior.null_weight:
                return [plain]
            fit = self.fit_grid(prior.replace(mode=mode, null_weight=null_weight), data)
            leaning = plain.prior.replace(components=fit.prior.components)
            return [replace(plain, prior=leaning, log_likelihood=fit.log_likelihood)]

        [fitted] = refitted([plain], known.guard(points), refit)
        tail_count = max(float(known.effect_count[0]), self.least_tail_count)
        return self._with_tails(fitted, points, layout.centre, tail_count) if tail_count else fitted

    def _with_tails(self, fitted: Fitted, points: Points, centre: float, tail_count: float) -> Fitted:
        """So many rows' worth of the weight that was fitted goes to components far wider than the rows."""
        prior, held_pi = fitted.prior, fitted.prior.get("pi") or 0.0
        near = _NOISE_REACH * math.exp(np.average(points.rows.log_s, weights=points.weight))
        far = _TAIL_WIDTH * (near + float(np.max(np.abs(points.z) - _NOISE_REACH * points.s, initial=0)))
        # Hits stand for all the rows that they were selected from.
        chance = np.exp(points.log_chance(self._model_about(prior, centre))).mean()
        rows = float((points.weight.sum() + 1) / chance)
        first = int(held_pi > 0)
        kept = 1 - (tail_count + self.side_count) / rows
        components = [*prior.components[:first]]
        components += [each.replace(weight=kept * each.weight) for each in prior.components[first:]]
        for width, count in ((near, self.side_count), (far, tail_count)):
            tails = self.tails(width, centre) if count else []
            components += [each.replace(weight=(1 - held_pi) * count / rows / len(tails)) for each in tails]
        prior = prior.replace(components=components)
        model = self._model_about(prior, centre)
        quicker = replace(model, slab=pruned(model.slab, points.rows))
        blocks = map_blocks(
            lambda block: quicker.given(points.rows[block]).log_marginal,
            len(points),
            quicker.slab.cost * points.rows.cost,
        )
        terms = np.concatenate(blocks) - points.log_chance(model)
        return replace(fitted, prior=prior, log_likelihood=float(points.weight @ terms))

    def _model_about(self, prior: Prior, centre: float) -> Model:
        return replace(self.model(prior), mode=prior.mode - centre)


class CentredGridFamily(GridFamily):
    """A point mass plus components of any widths about the mode."""

    parameters: Sequence[Parameter] = (PI, MODE, null_weight_parameter(10.0))

    @abstractmethod
    def grids(self, points: Points, layout: Layout) -> list[Grid]: ...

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

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True, bar: Bar = NO_BAR) -> Fitted:
        if prior.pi == 1 and all(each.weight is not None for each in prior.components or ()):
            return fit_point_mass(
                prior.replace(components=prior.components or [NULL.replace(weight=1.0)]), data
            )
        fitted = super().fit(prior, data, guarded, bar)
        return replace(fitted, prior=self._with_pi(fitted.prior))

    def _run(
        self,
        prior: Prior,
        points: Points,
        layout: Layout,
        tolerance: float = GRID_TOLERANCE,
        bar: Bar = NO_BAR,
    ) -> GridFit:
        search = GridSearch(self.grids(points, layout), points, null_weight=prior.null_weight, pi=prior.pi)
        return search.run(tolerance, bar)

    def fit_grid(self, prior: Prior, data: Dataset, bar: Bar = NO_BAR) -> Fitted:
        modes = [prior.mode]
        if prior.mode == ESTIMATE:
            modes = promising_modes(partial(self._run, prior), data, symmetric=self.symmetric)
        layouts = [self.layout(data, mode) for mode in modes]
        fits = [(self._run(prior, data.points(layout), layout, bar=bar), layout) for layout in layouts]
        found, layout = max(fits, key=lambda each: each[0].objective)
        dimension = 2 * len(found.components) - (found.pi == 0) + (prior.mode == ESTIMATE)
        fitted = prior.replace(mode=layout.centre, components=weighted(found))
        return Fitted(fitted, found.log_likelihood, found.converged, dimension)
