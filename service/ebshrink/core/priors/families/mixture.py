"""The caller's own list of components, with whatever is not given fitted."""

from collections.abc import Mapping

from ebshrink.core.priors.families.family import MODE, Family, Parametric, null_weight_parameter
from ebshrink.core.priors.families.listed import (
    check_list,
    free_in_list,
    is_at_mode,
    is_mirrored,
    listed_model,
    listed_parametric,
)
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.prior import Prior


class MixtureFamily(Family):
    name = "mixture"
    description = "Any list of parametric components, with their weights given or fitted."
    parameters = (MODE, null_weight_parameter(1.0))
    symmetric = False
    peaks_at_mode = False
    takes_components = True

    def __init__(self, kinds: Mapping[str, Family]) -> None:
        self.kinds = kinds

    def model(self, prior: Prior) -> Model:
        return listed_model(self.kinds, prior.components, prior.mode)

    def parametric(self, prior: Prior) -> Parametric:
        return listed_parametric(self.kinds, prior)

    def free(self, prior: Prior) -> list[str]:
        return free_in_list(self.kinds, prior)

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            reason = 'a mixture needs a list, such as [{"family": "point_mass"}, …]'
            raise InputError(reason, f"{place}.components")
        check_list(self.kinds, prior, place)
        if prior.null_weight > 1 and self.free(prior):
            nulls = [each for each in prior.components if each.family == "point_mass" and each.weight is None]
            if not any(is_at_mode(each, prior) for each in nulls):
                reason = "acts on a point_mass at the mode whose weight is fitted, and there is none"
                raise InputError(reason, f"{place}.null_weight")
        return prior

    def may_be_symmetric(self, prior: Prior) -> bool:
        if not self.free(prior):
            return is_mirrored(self.kinds, prior.components, prior.mode)
        return all(
            is_at_mode(each, prior)
            and self.kinds[each.family].symmetric
            and each.get("lower", 0) == -each.get("upper", 0)
            for each in prior.components
        )

    def has_point_mass(self, prior: Prior) -> bool:
        at_mode = [each for each in prior.components if is_at_mode(each, prior)]
        return any(self.kinds[each.family].has_point_mass(each) for each in at_mode)
