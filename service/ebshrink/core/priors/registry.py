"""Every family, by name. Schemas, command-line choices and the contract tests all follow from here."""

from ebshrink.core.model import Model
from ebshrink.core.prior import Prior
from ebshrink.core.priors import (
    exponential,
    generalized_binary,
    horseshoe,
    horseshoe_plus,
    laplace,
    normal,
    normal_gamma,
    student_t,
    unimodal,
)
from ebshrink.core.priors.deconvolver import Deconvolver
from ebshrink.core.priors.family import WEIGHT, Family
from ebshrink.core.priors.flat import FlatFamily
from ebshrink.core.priors.mixture import MixtureFamily
from ebshrink.core.priors.normal_scale_mixture import NormalScaleMixture
from ebshrink.core.priors.npmle import Npmle
from ebshrink.core.priors.point_mass import PointMassFamily
from ebshrink.core.priors.uniform import UniformKind

AUTO = "auto"
DEFAULT_FAMILY = "point_laplace"

_PARAMETRIC: list[Family] = [
    *laplace.SLAB.families(),
    *normal.SLAB.families(),
    *student_t.SLAB.families(),
    *horseshoe.SLAB.families(),
    *horseshoe_plus.SLAB.families(),
    *normal_gamma.SLAB.families(),
    *exponential.SLAB.families(),
    generalized_binary.FAMILY,
    PointMassFamily(),
]

# What a mixture may list.
KINDS = {kind.name: kind for kind in [*_PARAMETRIC, UniformKind()]}

FAMILIES = {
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

FAMILY_NAMES = list(dict.fromkeys([*FAMILIES, AUTO, *KINDS]))

# Every number that any prior or component takes, the mode aside.
PARAMETERS = {
    parameter.name: parameter
    for family in [*FAMILIES.values(), *KINDS.values()]
    for parameter in [*family.parameters, WEIGHT]
    if parameter.name != "mode"
}


def model_of(prior: Prior) -> Model:
    """For a checked prior with nothing left to fit."""
    return FAMILIES[prior.family].model(prior)
