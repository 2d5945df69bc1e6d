"""The normal slab."""

from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.families.family import Parameter
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm

SLAB = Slab(
    "normal",
    "a normal distribution",
    SlabForm(lambda scale, shape: Normal(scale)),
    Parameter("sigma", "The normal's standard deviation.", "scale"),
)
