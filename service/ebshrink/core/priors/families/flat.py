"""No shrinkage at all."""

from ebshrink.core.priors.components.gaussian import Flat
from ebshrink.core.priors.families.family import MODE, Family
from ebshrink.core.priors.model import Model
from ebshrink.core.request.prior import Prior


class FlatFamily(Family):
    name = "flat"
    description = "No shrinkage: the posterior is N(z, s²), and the likelihood is undefined."
    parameters = (MODE,)
    can_estimate_mode = False

    def model(self, prior: Prior) -> Model:
        return Model(0.0, Flat(), prior.mode)
