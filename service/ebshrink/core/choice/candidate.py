"""One model that a request allows, fitted to one dataset, and the one rule that chooses among several.

    score = log-likelihood − dimension · max(1, log(n) / 2) − extra penalty

That is the Bayesian information criterion (Schwarz 1978), on the scale of a log-likelihood.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.covariates.strata import Strata, strata_later
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.centre import mode_error
from ebshrink.core.fit.fitting import Fitted, fit_each, fit_prior
from ebshrink.core.fit.grid_weights import NO_INCUMBENT, Incumbent
from ebshrink.core.fit.rescaling import AS_GIVEN, Rescaling
from ebshrink.core.likelihoods.base import NoiseFields, SelectionRule
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Array, lazy
from ebshrink.core.priors.families.family import Family
from ebshrink.core.priors.families.registry import FAMILIES, model_of
from ebshrink.core.priors.model import Model
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

_OF_THE_ROWS = ("heavy_tails", "underdispersed", "scaled_by_s")


@dataclass(frozen=True, eq=False)
class Candidate:
    """`asked` has its family chosen, and says if the mode was estimated. `free` names what was fitted."""

    asked: AskedPrior
    data: Dataset
    fitted: Fitted
    free: list[str]
    # For a freedom that is no plain parameter, such as terms that are shrunk together.
    extra_penalty: float = 0.0
    rescaling: Rescaling = AS_GIVEN
    # If terms were fitted: the sample of their search.
    pilot: Batch | None = None
    # Rows that share errors say less of their centre and spread, by this factor on the variances.
    design_effect: float = 1.0

    @classmethod
    def of(
        cls,
        asked: AskedPrior,
        data: Dataset,
        guarded: bool,
        rescaling: Rescaling = AS_GIVEN,
        incumbent: Incumbent = NO_INCUMBENT,
    ) -> "Candidate":
        return cls.rescaled(asked, [(data, rescaling)], guarded, incumbent)[0]

    @classmethod
    def rescaled(
        cls,
        asked: AskedPrior,
        pairs: Sequence[tuple[Dataset, Rescaling]],
        guarded: bool,
        incumbent: Incumbent = NO_INCUMBENT,
        *,
        is_rough: bool = False,
    ) -> list["Candidate"]:
        """Under a power of s, a free mode has been found already: it is that of the rescaling."""
        family = FAMILIES[asked.prior.family]
        free = family.free(asked.prior)
        seen = [
            it.dataset(data, is_rough=True) if is_rough else data.remembered(it.dataset) for data, it in pairs
        ]

        def fit_alone(data: Dataset, rescaling: Rescaling) -> Fitted:
            has_found_mode = bool(rescaling.power) and asked.prior.mode == ESTIMATE
            prior = asked.prior.replace(mode=rescaling.mode) if has_found_mode else asked.prior
            if family.free(prior):
                fitted = fit_prior(prior, data, guarded, incumbent)
            else:
                points = data.survey(prior.mode)
                terms = points.log_marginals(model_of(prior).measured_from(prior.mode))
                fitted = Fitted(prior, float(points.weight @ terms), True, 0)
            return replace(fitted, dimension=fitted.dimension + has_found_mode)

        if free and len(pairs) > 1 and asked.prior.mode != ESTIMATE:
            fits = fit_each(asked.prior, seen, guarded)
        else:
            fits = [fit_alone(data, rescaling) for data, (_, rescaling) in zip(seen, pairs, strict=True)]
        return [
            cls(
                asked,
                data,
                replace(it, log_likelihood=it.log_likelihood - rescaling.log_stretch(data)),
                free,
                rescaling=rescaling,
            )
            for (data, rescaling), it in zip(pairs, fits, strict=True)
        ]

    @classmethod
    def for_each(cls, asked: AskedPrior, datasets: Sequence[Dataset], guarded: bool) -> list["Candidate"]:
        free = FAMILIES[asked.prior.family].free(asked.prior)
        unfitted = [Fitted(asked.prior, math.nan, True, 0)] * len(datasets)
        fits = fit_each(asked.prior, datasets, guarded) if free else unfitted
        # A prior that is to be fitted under a given power of s is first fitted without it.
        rescaling = (
            AS_GIVEN if asked.needs_fit or not asked.power else Rescaling(None, asked.power, asked.prior.mode)
        )
        return [
            cls(asked, data, fitted, free, rescaling=rescaling)
            for data, fitted in zip(datasets, fits, strict=True)
        ]

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.prior.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    @lazy
    def model(self) -> Model:
        return self.rescaling.power.model(model_of(self.prior))

    @property
    def seen(self) -> Dataset:
        """The rows as the fit saw them."""
        return self.data.remembered(self.rescaling.dataset)

    @property
    def reference(self) -> float:
        return self.asked.reference_of(self.prior)

    @property
    def parameter_penalty(self) -> float:
        return max(1.0, math.log(self.data.count) / 2)

    @property
    def penalty(self) -> float:
        own = max(self.fitted.dimension, tuning.LEAST_GRID_DIMENSION * ("components" in self.free))
        return (own + ("s_power" in self.free)) * self.parameter_penalty + self.extra_penalty

    @property
    def score(self) -> float:
        return self.fitted.log_likelihood - self.penalty

    @lazy
    def mode_se(self) -> float:
        """0 unless the mode was fitted."""
        if self.asked.prior.mode != ESTIMATE:
            return 0.0
        error = mode_error(self.data.survey(self.prior.mode), self.model.measured_from(self.prior.mode))
        return error * math.sqrt(self.design_effect)

    def log_selected(self, noise: NoiseFields) -> float:
        """Σ log(C / w), which selection takes from the log-likelihood."""
        rule = Noise.of(noise).rule
        assert rule
        if terms := self.asked.terms:
            total = self.data.scan(partial(terms.log_selected, self.model, rule), math.fsum)
        else:
            points = self.data.survey(0.0).selected_by(rule)
            total = float(points.weight @ points.log_selected_under(self.model)[0])
        return total - float(self.data.total(partial(_total_log_kept, rule))[0])

    def strata_later(self) -> Callable[[], Strata] | None:
        if self.pilot is None or (terms := self.asked.terms) is None:
            return None
        return strata_later(terms, self.data, self.pilot, replace(self.asked, prior=self.prior).row_reference)

    def refitted(self, asked: AskedPrior, guarded: bool, incumbent: Incumbent = NO_INCUMBENT) -> "Candidate":
        """Another prior, for the rows as this one saw them, and with the notices that say how that was."""
        fit = Candidate.of(asked, self.data, guarded, self.rescaling, incumbent).following(self)
        return replace(
            fit, free=fit.free + ["s_power"] * ("s_power" in self.free), extra_penalty=self.extra_penalty
        )

    def following(self, earlier: "Candidate") -> "Candidate":
        """With the notices of what had been freed before it."""
        kept = [each for each in earlier.fitted.notices if each.code in _OF_THE_ROWS]
        return replace(self, fitted=replace(self.fitted, notices=[*kept, *self.fitted.notices]))

    def led_by(self, first: Notice) -> "Candidate":
        return replace(self, fitted=replace(self.fitted, notices=[first, *self.fitted.notices]))


def _total_log_kept(rule: SelectionRule, rows: Rows) -> Array:
    """A stray row, which the rule would not have kept, counts as kept."""
    w = rule.probability(rows)
    return np.atleast_1d(np.log(w[w > 0]).sum())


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
