"""One dataset's fit, with all that the request left open settled."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.covariates.strata import Strata, strata_later
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import lazy
from ebshrink.core.priors.families.family import Family, Fitted
from ebshrink.core.priors.families.registry import FAMILIES, model_of
from ebshrink.core.priors.model import Model
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior

# A grid costs more than any slab does, even when little of it ends up in use.
_LEAST_GRID_DIMENSION = 3


@dataclass(frozen=True, eq=False)
class Selected:
    """One dataset's fit. `asked` has its family chosen, and says whether the mode was estimated."""

    asked: AskedPrior
    data: Dataset
    fitted: Fitted
    free: list[str]
    # If terms were fitted: the sample of the search, and what their freedom takes from the criterion.
    pilot: Batch | None = None
    terms_cost: float = 0.0

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.prior.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    @lazy
    def model(self) -> Model:
        return model_of(self.prior)

    @property
    def reference(self) -> float:
        return self.asked.reference_of(self.prior)

    @property
    def parameter_cost(self) -> float:
        return max(1.0, math.log(self.data.count) / 2)

    def criterion(self, log_likelihood: float) -> float:
        """The Bayesian information criterion (Schwarz 1978), on the scale of a log-likelihood."""
        dimension = max(self.fitted.dimension, _LEAST_GRID_DIMENSION * ("components" in self.free))
        return log_likelihood - dimension * self.parameter_cost - self.terms_cost

    def strata_later(self) -> Callable[[], Strata] | None:
        if self.pilot is None or (terms := self.asked.terms) is None:
            return None
        return strata_later(terms, self.data, self.pilot, replace(self.asked, prior=self.prior).row_reference)

    def led_by(self, first: Notice) -> "Selected":
        return replace(self, fitted=replace(self.fitted, notices=[first, *self.fitted.notices]))
