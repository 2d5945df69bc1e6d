"""The two families that a distribution of rates gives: itself, and mixtures of it."""

from collections.abc import Sequence

import numpy as np

from ebshrink.core.numerics.arrays import Floats
from ebshrink.core.priors.components.rates import RateDistribution, RateMixture
from ebshrink.core.priors.families.family import Coordinate, Family, Parameter, Parametric
from ebshrink.core.priors.families.listed import check_list, listed_parametric
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.prior import Prior

_LEAST_SHAPE, _MOST_SHAPE = 1e-30, 1e40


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

    def within_bounds(self, parameters: Sequence[Floats]) -> RateDistribution:
        pairs = zip(np.broadcast_arrays(*parameters), self.parameters, strict=True)
        return self.distribution(*(values.clip(each.minimum, each.maximum) for values, each in pairs))

    def parametric(self, prior: Prior) -> Parametric:
        """θ is the location of the mean, led by the scale 1/√strength if neither parameter is held.

        That scale is in the units of a row's s, which is 1/√exposure.
        """
        kind, (first, second) = self.distribution, self.values(prior)
        location = Coordinate("mean", "log_odds" if kind.counts.greatest == 1 else "log_rate")

        def at(values: Sequence[Floats]) -> RateDistribution:
            # The first parameter is the mean times the strength, and exp(location) times the second.
            ratio = np.exp(values[-1])
            if second:
                return self.within_bounds([ratio * second, second])
            own = first or kind.unlink(values[-1]) / np.square(values[0])
            return self.within_bounds([own, own / ratio])

        return Parametric(
            coordinates=[location] if first or second else [Coordinate("strength", "scale"), location],
            weights=[1.0],
            components=lambda values, mode: [Model(0.0, at(values))],
            written=lambda values, mode, weights: self.prior(list(map(float, at(values).parameters))),
            link=kind.link,
        )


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

    def parametric(self, prior: Prior) -> Parametric:
        return listed_parametric(self.kinds, prior)


def rate_families(
    name: str, description: str, distribution: type[RateDistribution], *parameters: Parameter
) -> tuple[RateFamily, RateMixtureFamily]:
    single = RateFamily(name, description, distribution, parameters)
    return single, RateMixtureFamily(single)
