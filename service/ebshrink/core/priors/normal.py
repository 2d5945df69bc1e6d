"""The normal slab."""

from ebshrink.core.components.gaussian import Normal
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.priors.family import Parameter
from ebshrink.core.priors.spike_and_slab import Slab

SLAB = Slab(
    "normal",
    "a normal distribution",
    SlabForm(lambda scale, shape: Normal(scale)),
    Parameter("sigma", "The normal's standard deviation.", "scale"),
)
