"""One model that a request allows, fitted to one dataset, and the one rule that chooses among several.

    score = log-likelihood − dimension · max(1, log(n) / 2) − extra penalty

That is the Bayesian information criterion (Schwarz 1978), on the scale of a log-likelihood.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ebshrink.core import tuning
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.covariates.strata import Strata, strata_later
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.fitting import Fitted, fit_each, fit_prior
from ebshrink.core.fit.grid_weights import NO_INCUMBENT, Incumbent
from ebshrink.core.numerics.arrays import lazy
from ebshrink.core.priors.families.family import Family
from ebshrink.core.priors.families.registry import FAMILIES, model_of
from ebshrink.core.priors.model import Model
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True, eq=False)
class Candidate:
    """`asked` has its family chosen, and says if the mode was estimated. `free` names what was fitted."""

    asked: AskedPrior
    data: Dataset
    fitted: Fitted
    free: list[str]
    # For a freedom that is no plain parameter, such as terms that are shrunk together.
    extra_penalty: float = 0.0
    # In place of the fit's own, for one that is written with more numbers than it chose.
    dimension: float | None = None
    # If terms were fitted: the sample of their search.
    pilot: Batch | None = None

    @classmethod
    def of(
        cls, asked: AskedPrior, data: Dataset, guarded: bool, incumbent: Incumbent = NO_INCUMBENT
    ) -> "Candidate":
        """For a prior with something to fit."""
        free = FAMILIES[asked.prior.family].free(asked.prior)
        return cls(asked, data, fit_prior(asked.prior, data, guarded, incumbent), free)

    @classmethod
    def for_each(cls, asked: AskedPrior, datasets: Sequence[Dataset], guarded: bool) -> list["Candidate"]:
        free = FAMILIES[asked.prior.family].free(asked.prior)
        unfitted = [Fitted(asked.prior, math.nan, True, 0)] * len(datasets)
        fits = fit_each(asked.prior, datasets, guarded) if free else unfitted
        return [cls(asked, data, fitted, free) for data, fitted in zip(datasets, fits, strict=True)]

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.prior.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    @property
    def row_prior(self) -> Prior:
        """The one that scores the rows."""
        return self.asked.terms.base if self.asked.terms else self.prior

    @lazy
    def model(self) -> Model:
        return model_of(self.prior)

    @property
    def reference(self) -> float:
        return self.asked.reference_of(self.prior)

    @property
    def parameter_penalty(self) -> float:
        return max(1.0, math.log(self.data.count) / 2)

    @property
    def penalty(self) -> float:
        own = max(self.fitted.dimension, tuning.LEAST_GRID_DIMENSION * ("components" in self.free))
        dimension = own if self.dimension is None else self.dimension
        return dimension * self.parameter_penalty + self.extra_penalty

    @property
    def score(self) -> float:
        return self.fitted.log_likelihood - self.penalty

    def strata_later(self) -> Callable[[], Strata] | None:
        if self.pilot is None or (terms := self.asked.terms) is None:
            return None
        return strata_later(terms, self.data, self.pilot, replace(self.asked, prior=self.prior).row_reference)

    def led_by(self, first: Notice) -> "Candidate":
        return replace(self, fitted=replace(self.fitted, notices=[first, *self.fitted.notices]))


def best(candidates: Sequence[Candidate]) -> Candidate:
    """The highest score among those that are safe, or the first of several that tie."""
    if len(candidates) == 1:
        return candidates[0]
    has_null = [each.family.has_point_mass(each.prior) for each in candidates]

    def rank(index: int) -> tuple[bool, float]:
        each = candidates[index]
        # A prior with no point mass keeps every row, so it must give way where all of them may be null.
        keeps_noise = each.fitted.may_be_null and not has_null[index] and any(has_null)
        # So must a t whose tails are lighter than the noise's.
        is_too_light = (each.prior.get("nu") or 0) > each.data.typical_df
        return not (keeps_noise or is_too_light), each.score

    return candidates[max(range(len(candidates)), key=rank)]
