"""The two families that a distribution of rates gives: itself, and mixtures of it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.rate_grid import evidence_table, rate_grid, weights_for
from ebshrink.core.fit.rate_search import RateSearch
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.components.rates import RateDistribution, RateMixture
from ebshrink.core.priors.families.family import Family, Fitted, Parameter
from ebshrink.core.priors.families.listed import check_list
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.notices import notice
from ebshrink.core.request.prior import Prior

_LEAST_SHAPE, _MOST_SHAPE = 1e-30, 1e40
# A fitted mixture's grid, and its guard: rows of credit for a wide member, and the price of narrow ones.
_LEAST_SUPPORT, _CREDIT, _PRICE = 1.0, 0.5, 1.0


def shape_parameter(name: str, description: str) -> Parameter:
    return Parameter(name, description, "rate", _LEAST_SHAPE, _MOST_SHAPE)


class CountFamily(Family):
    """A prior for the rates behind counts. It has no mode, and signs are measured from its mean."""

    distribution: type[RateDistribution]
    symmetric = can_estimate_mode = peaks_at_mode = False

    def centre(self, prior: Prior) -> float:
        return float(self.model(prior).slab.moments()[0])


class RateFamily(CountFamily):
    def __init__(
        self,
        name: str,
        description: str,
        distribution: type[RateDistribution],
        parameters: Sequence[Parameter],
    ) -> None:
        self.name, self.description, self.parameters = name, description, parameters
        self.distribution, self.counts = distribution, distribution.counts

    def values(self, prior: Prior) -> list[float]:
        return [prior[each.name] for each in self.parameters]

    def prior(self, values: Sequence[float | None]) -> Prior:
        return Prior(
            self.name, **{each.name: value for each, value in zip(self.parameters, values, strict=True)}
        )

    def model(self, prior: Prior) -> Model:
        return Model(0.0, self.distribution(*self.values(prior)))

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        return self.fit_each(prior, [data], guarded)[0]

    def fit_each(self, prior: Prior, datasets: Sequence[Dataset], guarded: bool = True) -> list[Fitted]:
        ranges = [(each.minimum, each.maximum) for each in self.parameters]
        samples = [count_points(data) for data in datasets]
        fits = RateSearch(self.distribution, samples, self.values(prior), ranges).fit(guarded)
        dimension, found = len(self.free(prior)), []
        for index, values in enumerate(np.transpose(fits.prior.parameters).tolist()):
            notices = [notice("little_spread")] if fits.has_little_spread[index] else []
            notices = [notice("no_events")] if fits.is_one_sided[index] else notices
            log_likelihood, converged = float(fits.log_likelihood[index]), bool(fits.converged[index])
            found.append(Fitted(self.prior(values), log_likelihood, converged, dimension, notices))
        return found


class RateMixtureFamily(CountFamily):
    """Without `components`, they are the best single one and those of a grid."""

    parameters = ()
    takes_components = True

    def __init__(self, single: RateFamily) -> None:
        self.name, self.single = f"{single.name}_mixture", single
        self.description = f"A mixture of {single.name}s, for rates of any shape."
        self.distribution, self.counts, self.kinds = single.distribution, single.counts, {single.name: single}

    def model(self, prior: Prior) -> Model:
        table = [[each.weight, *self.single.values(each)] for each in prior.components]
        return Model(0.0, RateMixture.of(self.distribution, np.transpose(table)[..., None]))

    def free(self, prior: Prior) -> list[str]:
        if prior.components is None:
            return ["components"]
        return ["weights"] if prior.components[0].weight is None else []

    def check(self, prior: Prior, place: str) -> Prior:
        for index, each in enumerate(prior.components or ()):
            if missing := self.single.free(each):
                reason = f"give its {' and '.join(missing)}, or leave out the components to have them fitted"
                raise InputError(reason, f"{place}.components[{index}]")
            if (each.weight is None) != (prior.components[0].weight is None):
                raise InputError("give every component a weight, or none", f"{place}.components[{index}]")
        if prior.components:
            check_list(self.kinds, prior, place)
        return prior

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.components is None:
            return self._fit_grid(data, guarded)
        values = np.array([self.single.values(each) for each in prior.components])
        log_evidence = self._evidence(values, data)
        credit = np.full(len(values), guarded * _CREDIT / len(values))
        return self._weighed(values, log_evidence, log_evidence, credit, data, keep_all=True)

    def _fit_grid(self, data: Dataset, guarded: bool) -> Fitted:
        best = self.single.fit(self.single.prior([None, None]), data, guarded)
        grid = rate_grid(self.distribution, count_points(data), _LEAST_SUPPORT)
        own = np.array([self.single.values(best.prior)])
        stack = self.distribution.at(grid.centre + grid.offset, grid.width)
        ranges = np.array([(each.minimum, each.maximum) for each in self.single.parameters]).T
        values = np.vstack([own, np.transpose(stack.parameters).clip(*ranges)])
        of_best = self._evidence(own, data)
        log_evidence, charged = (np.vstack([of_best, grid.charged(price)]) for price in (0, guarded * _PRICE))
        # The credit goes to a member with the pooled mean, so that it does not move the prior's.
        credit = np.append(0.0, guarded * _CREDIT * (grid.is_widest & (grid.offset == 0)))
        fitted = self._weighed(values, log_evidence, charged, credit, data, keep_all=False)
        fitted.notices.extend(best.notices)
        return fitted

    def _evidence(self, values: Array, data: Dataset) -> Array:
        return evidence_table(self.distribution(*values.T[..., None]), count_points(data))

    def _weighed(
        self, values: Array, log_evidence: Array, charged: Array, credit: Array, data: Dataset, keep_all: bool
    ) -> Fitted:
        points = count_points(data)
        best = weights_for(charged, points, credit)
        mixed = logsumexp(log_evidence + np.log(best.weights)[:, None], axis=0)
        components = [
            self.single.prior(each).replace(weight=weight)
            for each, weight in zip(values.tolist(), best.weights.tolist(), strict=True)
            if weight or keep_all
        ]
        log_likelihood = float(points.weight @ points.rows.log_density(mixed))
        dimension = len(components) - 1 if keep_all else len(components) + 1
        return Fitted(Prior(self.name, components=components), log_likelihood, best.converged, dimension)


def rate_families(
    name: str, description: str, distribution: type[RateDistribution], *parameters: Parameter
) -> tuple[RateFamily, RateMixtureFamily]:
    single = RateFamily(name, description, distribution, parameters)
    return single, RateMixtureFamily(single)
