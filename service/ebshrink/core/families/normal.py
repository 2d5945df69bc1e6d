"""The normal slab."""

from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.families.family import Parameter
from ebshrink.core.families.spike_and_slab import Slab
from ebshrink.core.fitting.profile import SlabForm

SLAB = Slab(
    "normal",
    "a normal distribution",
    SlabForm(lambda scale, shape: Normal(scale)),
    Parameter("sigma", "The normal's standard deviation.", "scale"),
)
