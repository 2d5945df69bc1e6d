"""Every family, by name. Schemas, command-line choices and the contract tests all follow from here."""

from importlib import import_module

from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.priors.families import beta, gamma, generalized_binary, unimodal
from ebshrink.core.priors.families.deconvolver import Deconvolver
from ebshrink.core.priors.families.family import WEIGHT, Family
from ebshrink.core.priors.families.flat import FlatFamily
from ebshrink.core.priors.families.mixture import MixtureFamily
from ebshrink.core.priors.families.normal_scale_mixture import NormalScaleMixture
from ebshrink.core.priors.families.npmle import Npmle
from ebshrink.core.priors.families.point_mass import PointMassFamily
from ebshrink.core.priors.families.spike_and_slab import Slab
from ebshrink.core.priors.families.uniform import UniformKind
from ebshrink.core.priors.model import Model
from ebshrink.core.request.prior import Prior

AUTO = "auto"
DEFAULT_FAMILY = "point_laplace"
# The default where the tails matter most. Under t noise, a prior with lighter tails than the noise would put
# large effects down to it. Among selected rows, the winner's curse is the density of sizes at the edge.
ANY_TAILS_FAMILY = "normal_scale_mixture"


def _slab(module: str) -> tuple[Family, Family]:
    """The two families of the slab that this module declares."""
    slab: Slab = import_module(f"ebshrink.core.priors.families.{module}").SLAB
    return slab.families()


_PARAMETRIC: list[Family] = [
    *_slab("laplace"),
    *_slab("normal"),
    *_slab("student_t"),
    *_slab("horseshoe"),
    *_slab("horseshoe_plus"),
    *_slab("normal_gamma"),
    *_slab("exponential"),
    generalized_binary.FAMILY,
    PointMassFamily(),
]

# What a mixture may list.
KINDS = {kind.name: kind for kind in [*_PARAMETRIC, UniformKind()]}

EFFECT_FAMILIES = {
    family.name: family
    for family in [
        *_PARAMETRIC,
        MixtureFamily(KINDS),
        NormalScaleMixture(KINDS),
        *unimodal.families(KINDS),
        Npmle(KINDS),
        Deconvolver(KINDS),
        FlatFamily(),
    ]
}

COUNT_FAMILIES = {family.name: family for family in [*beta.FAMILIES, *gamma.FAMILIES]}
FAMILIES: dict[str, Family] = {**EFFECT_FAMILIES, **COUNT_FAMILIES}

FAMILY_NAMES = list(dict.fromkeys([*FAMILIES, AUTO, *KINDS]))

# Every number that any prior or component takes, the mode aside.
PARAMETERS = {
    parameter.name: parameter
    for family in [*COUNT_FAMILIES.values(), *EFFECT_FAMILIES.values(), *KINDS.values()]
    for parameter in [*family.parameters, WEIGHT]
    if parameter.name != "mode"
}


def families_for(counts: type[CountRows] | None) -> list[str]:
    """Those that serve these counts, or else estimates."""
    return [name for name, family in FAMILIES.items() if family.counts is counts]


def model_of(prior: Prior) -> Model:
    """For a checked prior with nothing left to fit."""
    return FAMILIES[prior.family].model(prior)
