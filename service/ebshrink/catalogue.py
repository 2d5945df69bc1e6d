"""The priors themselves, apart from any data: their list, densities, samples and penalties."""

from dataclasses import replace

import numpy as np

from ebshrink.core.choice.asked import parse_asked
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.outputs.penalties import penalties
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.families.family import Family
from ebshrink.core.priors.families.horseshoe import Horseshoe, LogHorseshoe
from ebshrink.core.priors.families.parsing import parse_fixed_prior
from ebshrink.core.priors.families.registry import COUNT_FAMILIES, EFFECT_FAMILIES, FAMILIES, model_of
from ebshrink.core.priors.model import Model
from ebshrink.core.request.calls import takes
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import finite_numbers
from ebshrink.core.request.options import CatalogueRequest, DensityRequest, PenaltyRequest, SampleRequest
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.results import Catalogue, Density, FamilyInfo, ParameterInfo, Penalty, Samples


@takes(CatalogueRequest)
def priors(request: CatalogueRequest) -> Catalogue:
    """Every family, with its parameters and their valid ranges."""
    return Catalogue(
        *([_described(each) for each in some.values()] for some in (EFFECT_FAMILIES, COUNT_FAMILIES))
    )


def _described(family: Family) -> FamilyInfo:
    parameters = [
        ParameterInfo(each.name, each.description, float(each.minimum), float(each.maximum), each.default)
        for each in family.parameters
    ]
    return FamilyInfo(family.name, family.description, parameters, family.symmetric, family.takes_components)


def _proper_model(prior: Prior) -> Model:
    if prior.family == "flat":
        raise InputError("flat is not a distribution, so it has no density or samples", "prior")
    return model_of(prior)


@takes(DensityRequest)
def density(request: DensityRequest) -> Density:
    """A fixed prior's continuous density at each x, with the CDF and moments of the whole prior.

    `approximate` swaps the horseshoe's density for the usual log(1 + 2/μ²), and its CDF to match.
    """
    model, places = _proper_model(parse_fixed_prior(request.prior)), finite_numbers(request.x, "x")
    if request.approximate:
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


@takes(SampleRequest)
def sample(request: SampleRequest) -> Samples:
    """`count` effects drawn from a fixed prior. The same seed gives the same samples."""
    model = _proper_model(parse_fixed_prior(request.prior))
    rng = np.random.default_rng(request.seed)
    return Samples(model.mode + model.whole().sample(rng, request.count))


@takes(PenaltyRequest)
def penalty(request: PenaltyRequest) -> Penalty:
    """The penalties φ(u) under which the posterior mean and the sparse estimate are penalised fits."""
    fixed = parse_fixed_prior(request.prior)
    family = FAMILIES[fixed.family]
    if not family.may_be_symmetric(fixed):
        raise InputError(f"a penalty needs a symmetric prior, and this {fixed.family} prior is not", "prior")
    u = finite_numbers(request.u, "u")
    if fixed.family == "flat":
        return Penalty(np.zeros(len(u)), np.zeros(len(u)))
    return Penalty(*penalties(parse_asked(request.prior).power.model(family.model(fixed)), request.s, u))
