"""The priors themselves, apart from any data: their list, densities, samples and penalties."""

from dataclasses import replace
from typing import Any

import numpy as np

from ebshrink.core.arrays import LARGEST, Array
from ebshrink.core.errors import InputError
from ebshrink.core.families.horseshoe import Horseshoe, LogHorseshoe
from ebshrink.core.families.parsing import parse_fixed_prior
from ebshrink.core.families.registry import FAMILIES, model_of
from ebshrink.core.inputs import finite_numbers, number_in, whole_number_in
from ebshrink.core.model import Model
from ebshrink.core.outputs.penalties import penalties
from ebshrink.core.parallel import computation, map_blocks
from ebshrink.core.prior import Prior, PriorLike
from ebshrink.estimation import MOST_DRAWS, MOST_SEED
from ebshrink.results import Catalogue, Density, FamilyInfo, ParameterInfo, Penalty, Samples


def priors() -> Catalogue:
    """Every family, with its parameters and their valid ranges."""
    return Catalogue(
        [
            FamilyInfo(
                family.name,
                family.description,
                [
                    ParameterInfo(
                        each.name, each.description, float(each.minimum), float(each.maximum), each.default
                    )
                    for each in family.parameters
                ],
                family.symmetric,
                family.takes_components,
            )
            for family in FAMILIES.values()
        ]
    )


def _proper_model(prior: Prior) -> Model:
    if prior.family == "flat":
        raise InputError("flat is not a distribution, so it has no density or samples", "prior")
    return model_of(prior)


@computation
def density(prior: PriorLike, x: Any, *, approximate: bool = False) -> Density:
    """A fixed prior's continuous density at each x, with the CDF and moments of the whole prior.

    `approximate` swaps the horseshoe's density for the usual log(1 + 2/μ²), and its CDF to match.
    """
    model, places = _proper_model(parse_fixed_prior(prior)), finite_numbers(x, "x")
    if approximate:
        if type(model.slab) is not Horseshoe:
            raise InputError("only horseshoe and point_horseshoe have an approximation", "approximate")
        model = replace(model, slab=LogHorseshoe(model.slab.scale))
    whole = model.whole()

    def evaluate(block: slice) -> Array:
        centred = places[block] - model.mode
        return np.array([whole.log_density(centred), np.minimum(whole.cdf(centred), 1.0)])

    log_density, cdf = np.concatenate(map_blocks(evaluate, len(places), whole.cost), axis=1)
    _, variance, _, fourth = (np.float64(each) for each in whole.moments())
    return Density(
        np.exp(log_density), log_density, cdf, float(variance), float(fourth / variance / variance - 3)
    )


@computation
def sample(prior: PriorLike, count: int, *, seed: int = 0) -> Samples:
    """`count` effects drawn from a fixed prior. The same seed gives the same samples."""
    model = _proper_model(parse_fixed_prior(prior))
    count = whole_number_in(count, "count", 1, MOST_DRAWS)
    rng = np.random.default_rng(whole_number_in(seed, "seed", 0, MOST_SEED))
    return Samples(model.mode + model.whole().sample(rng, count))


@computation
def penalty(prior: PriorLike, s: float, u: Any) -> Penalty:
    """The penalties φ(u) under which the posterior mean and the sparse estimate are penalised fits."""
    fixed = parse_fixed_prior(prior)
    family = FAMILIES[fixed.family]
    if not family.may_be_symmetric(fixed):
        raise InputError(f"a penalty needs a symmetric prior, and this {fixed.family} prior is not", "prior")
    s, u = number_in(s, "s", 1 / LARGEST, LARGEST), finite_numbers(u, "u")
    if fixed.family == "flat":
        return Penalty(np.zeros(len(u)), np.zeros(len(u)))
    return Penalty(*penalties(family.model(fixed), s, u))
