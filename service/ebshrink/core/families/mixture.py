"""The caller's own list of components, with whatever is not given fitted."""

import math
from collections.abc import Mapping

from ebshrink.core.errors import InputError
from ebshrink.core.families.family import ESTIMATE, MODE, Family, Fitted, null_weight_parameter
from ebshrink.core.families.listed import is_mirrored, listed_model
from ebshrink.core.families.listed_search import MOST_FREE, ListedSearch, free_parameters
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.model import Model
from ebshrink.core.prior import Prior


class ListedFamily(Family):
    """Its priors list their components."""

    symmetric = False
    peaks_at_mode = False
    takes_components = True

    def __init__(self, kinds: Mapping[str, Family]) -> None:
        self.kinds = kinds

    def check(self, prior: Prior, place: str) -> Prior:
        if prior.components is None:
            raise InputError(
                'a mixture needs a list, such as [{"family": "point_mass"}, …]', f"{place}.components"
            )
        given = [each.weight for each in prior.components if each.weight is not None]
        total, is_complete = math.fsum(given), len(given) == len(prior.components)
        if total > 1 + 1e-6 or (is_complete and total < 1 - 1e-6):
            raise InputError(f"the weights must sum to 1, not {total:.7g}", f"{place}.components")
        if len(free_parameters(self.kinds, prior)) > MOST_FREE:
            raise InputError(
                f"at most {MOST_FREE} parameters besides the weights can be fitted", f"{place}.components"
            )
        return prior

    def free(self, prior: Prior) -> list[str]:
        weights = ["weights"] if any(each.weight is None for each in prior.components) else []
        return weights + [each.label for each in free_parameters(self.kinds, prior)]

    def model(self, prior: Prior) -> Model:
        return listed_model(self.kinds, prior.components, prior.mode)

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        return ListedSearch(self.kinds, prior, data).fit()

    def may_be_symmetric(self, prior: Prior) -> bool:
        if not self.free(prior):
            return is_mirrored(self.kinds, prior.components, prior.mode)
        return all(
            self._is_at_mode(each, prior)
            and self.kinds[each.family].symmetric
            and each.get("lower", 0) == -each.get("upper", 0)
            for each in prior.components
        )

    def _is_at_mode(self, component: Prior, prior: Prior) -> bool:
        return "mode" not in component or component.mode == prior.mode != ESTIMATE

    def has_point_mass(self, prior: Prior) -> bool:
        return any(
            self.kinds[each.family].has_null and self._is_at_mode(each, prior) for each in prior.components
        )


class MixtureFamily(ListedFamily):
    name = "mixture"
    description = "Any list of parametric components, with their weights given or fitted."
    parameters = (MODE, null_weight_parameter(1.0))

    def check(self, prior: Prior, place: str) -> Prior:
        prior = super().check(prior, place)
        if prior.null_weight > 1 and self.free(prior):
            nulls = [each for each in prior.components if each.family == "point_mass" and each.weight is None]
            if not any(self._is_at_mode(each, prior) for each in nulls):
                reason = "acts on a point_mass at the mode whose weight is fitted, and there is none"
                raise InputError(reason, f"{place}.null_weight")
        return prior
