"""Everything at the mode."""

from ebshrink.core.priors.families.family import MODE, Family, Parametric
from ebshrink.core.priors.model import Model
from ebshrink.core.request.prior import Prior


def only_the_mode(prior: Prior) -> Parametric:
    """For a prior that is a point mass, however it is written."""
    return Parametric(
        weights=[1.0],
        components=lambda values, mode: [Model.null(0.0)],
        written=lambda values, mode, weights: prior.replace(mode=mode),
        null=0,
        point_mass=lambda values, mode: prior.replace(mode=mode),
    )


class PointMassFamily(Family):
    name = "point_mass"
    description = "Every effect is at the mode."
    parameters = (MODE,)

    def has_point_mass(self, prior: Prior) -> bool:
        return True

    def model(self, prior: Prior) -> Model:
        return Model.null(prior.mode)

    def parametric(self, prior: Prior) -> Parametric:
        return only_the_mode(prior)
