"""The uniform: a kind of component for mixtures, and not a family of its own."""

from ebshrink.core.numerics.arrays import WIDEST
from ebshrink.core.priors.components.uniform import Uniform
from ebshrink.core.priors.families.family import MODE, Family, Parameter
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.prior import Prior


class UniformKind(Family):
    name = "uniform"
    description = "Equally likely anywhere from mode + lower to mode + upper."
    parameters = (
        Parameter("lower", "A uniform component's lower end, measured from its mode.", "location", -WIDEST),
        Parameter("upper", "A uniform component's upper end, measured from its mode.", "location", -WIDEST),
        MODE,
    )

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.lower is None or prior.upper is None or prior.upper - prior.lower < 1 / WIDEST:
            raise InputError("a uniform needs both lower and upper, with lower the smaller", place)
        return prior

    def model(self, prior: Prior) -> Model:
        return Model(0.0, Uniform(prior.lower, prior.upper), prior.mode)
