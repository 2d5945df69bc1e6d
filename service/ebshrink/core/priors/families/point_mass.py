"""Everything at the mode."""

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout
from ebshrink.core.fit.modes import best_place
from ebshrink.core.priors.families.family import MODE, Family, Fitted
from ebshrink.core.priors.model import Model
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior


def fit_point_mass(prior: Prior, data: Dataset) -> Fitted:
    if prior.mode != ESTIMATE:
        return Fitted(prior, data.any_points(prior.mode).null_log_likelihood(), True, 0)
    mode = best_place(data.sample)
    for _ in range(1 if data.is_small else 2):
        points = data.points(Layout(mode, data.step))
        shift = best_place(points)
        mode += shift
    return Fitted(prior.replace(mode=mode), points.shifted(shift).null_log_likelihood(), True, 1)


class PointMassFamily(Family):
    name = "point_mass"
    description = "Every effect is at the mode."
    parameters = (MODE,)

    def has_point_mass(self, prior: Prior) -> bool:
        return True

    def model(self, prior: Prior) -> Model:
        return Model.null(prior.mode)

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        return fit_point_mass(prior, data)
