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
    """List the families of priors, with their parameters and the valid ranges of those.

    Returns
    -------
    Catalogue
        With these attributes:

        families, count_families : list of FamilyInfo
            Those for estimates, and those for counts. Each has its name, `family`, a `description`, and
            `parameters`, each with a `name`, `description`, `minimum`, `maximum` and `default`.

    Examples
    --------
    >>> import ebshrink
    >>> families = {each.family: each for each in ebshrink.priors().families}
    >>> families["point_laplace"].description
    'A point mass plus a Laplace distribution.'
    >>> [each.name for each in families["laplace"].parameters]
    ['lambda', 'mode']
    """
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
    """Evaluate a fixed prior's density and distribution function at each `x`.

    A point mass has no density. So for a weight π at the mode and a slab f, the density is (1 − π) f(x),
    while the distribution function and the moments are those of the whole prior.

    `approximate` swaps the horseshoe's density for a multiple of its bound log(1 + 2/μ²) [1]_, and its
    distribution function to match.

    Returns
    -------
    Density
        With these attributes:

        density, log_density, cdf : ndarray
            At each `x`.
        variance, excess_kurtosis : float
            They are not finite where the tails are too heavy.

    References
    ----------
    .. [1] C. M. Carvalho, N. G. Polson and J. G. Scott, "The horseshoe estimator for sparse signals",
       Biometrika 97, 465-480, 2010.

    Examples
    --------
    A Laplace slab has the density (λ / 2) exp(−λ |x|) and the variance 2 / λ². Here it has half the weight.

    >>> import ebshrink
    >>> result = ebshrink.density({"family": "point_laplace", "pi": 0.5, "lambda": 1}, [0, 1])
    >>> result.density.round(3), result.cdf.round(3), round(result.variance, 3)
    (array([0.25 , 0.092]), array([0.75 , 0.908]), 1.0)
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
    """Draw effects from a fixed prior.

    Returns
    -------
    Samples
        Its `samples` is an array of `count` independent effects.

    See Also
    --------
    draws : Draws from the posteriors.

    Examples
    --------
    >>> import ebshrink
    >>> effects = ebshrink.sample({"family": "point_normal", "pi": 0.8, "sigma": 2}, 100_000).samples
    >>> print((effects == 0).mean().round(1), effects[effects != 0].std().round(1))
    0.8 2.0
    """
    model = _proper_model(parse_fixed_prior(request.prior))
    rng = np.random.default_rng(request.seed)
    return Samples(model.mode + model.whole().sample(rng, request.count))


@takes(PenaltyRequest)
def penalty(request: PenaltyRequest) -> Penalty:
    """Give the penalties under which a symmetric prior's estimates are penalised least-squares fits.

    For the posterior mean [1]_, and for the sparse estimate, there is a φ with φ(mode) = 0 such that::

        estimate(z) = argmin over u of (z − u)² / (2 s²) + φ(u)

    Returns
    -------
    Penalty
        With these attributes:

        posterior_mean, sparse : ndarray
            φ at each `u`. It is infinite where the estimate cannot reach.

    References
    ----------
    .. [1] R. Gribonval, "Should penalized least squares regression be interpreted as maximum a posteriori
       estimation?", IEEE Transactions on Signal Processing 59, 2405-2410, 2011.

    Examples
    --------
    A normal prior gives the ridge penalty, u² / (2σ²).

    >>> import ebshrink
    >>> ebshrink.penalty({"family": "normal", "sigma": 1}, 1, [0, 1, 2]).posterior_mean.round(3)
    array([0. , 0.5, 2. ])
    """
    fixed = parse_fixed_prior(request.prior)
    family = FAMILIES[fixed.family]
    if not family.may_be_symmetric(fixed):
        raise InputError(f"a penalty needs a symmetric prior, and this {fixed.family} prior is not", "prior")
    u = finite_numbers(request.u, "u")
    if fixed.family == "flat":
        return Penalty(np.zeros(len(u)), np.zeros(len(u)))
    return Penalty(*penalties(parse_asked(request.prior).power.model(family.model(fixed)), request.s, u))
