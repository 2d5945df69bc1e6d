"""One dataset's fit: the choice of family, the prior, and the models that score rows under it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ebshrink.core.families.family import ESTIMATE, Family, Fitted
from ebshrink.core.families.listed import component_model
from ebshrink.core.families.parsing import parse_prior
from ebshrink.core.families.registry import AUTO, FAMILIES, KINDS, model_of
from ebshrink.core.fitting.dataset import ArrayDataset, Dataset
from ebshrink.core.notices import notice
from ebshrink.core.outputs.columns import Scorer
from ebshrink.core.outputs.outputs import Wanted
from ebshrink.core.prior import Prior

CANDIDATES = (
    "point_laplace",
    "point_normal",
    "laplace",
    "normal",
    "point_student_t",
    "point_exponential",
    "normal_scale_mixture",
    "unimodal_symmetric",
    "unimodal",
    "npmle",
)


@dataclass(frozen=True)
class Inference:
    """`asked` is the checked prior of the request, with any choice of family made."""

    asked: Prior
    data: Dataset
    fitted: Fitted
    free: list[str]

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    def criterion(self, log_likelihood: float) -> float:
        """The Bayesian information criterion, on the scale of a log-likelihood."""
        # A grid costs more than any slab does, even when little of it ends up in use.
        is_grid = "components" in self.free
        return log_likelihood - max(self.fitted.dimension, 3 * is_grid) * max(
            1.0, math.log(self.data.count) / 2
        )

    def scorer(self, wanted: Wanted, names: Sequence[str] | None = None) -> Scorer:
        model = model_of(self.prior)
        listed = self.prior.components if wanted.includes("component_probabilities") else ()
        components = [(each.weight, component_model(KINDS, each, self.prior.mode)) for each in listed]
        names = wanted.names([self.asked, self.prior]) if names is None else names
        return Scorer(wanted, names, model, model, model, components)


def infer(asked: Prior, data: Dataset, wanted: Wanted) -> Inference:
    """Fits whatever the checked prior leaves free."""
    if asked.family == AUTO:
        fits = [infer(each, data, wanted) for each in candidates(asked.mode) if not wanted.objection(each)]
        best = max(fits, key=lambda each: each.criterion(each.fitted.log_likelihood))
        chosen = notice("auto_prior", f"{best.asked.family} ranked first of {len(fits)}.")
        return replace(best, fitted=replace(best.fitted, notices=[chosen, *best.fitted.notices]))
    family = FAMILIES[asked.family]
    free = family.free(asked)
    return Inference(asked, data, family.fit(asked, data) if free else Fitted(asked, math.nan, True, 0), free)


def infer_widened(
    asked: Prior, about: Callable[[float], Dataset], median: float, wanted: Wanted
) -> Inference:
    """For rows with `df` under an estimated mode, where each of s and the mode depends on the other.

    `about(mode)` gives the rows, widened for that mode.
    """
    inference = infer(asked, about(median), wanted)
    for _ in range(2):
        inference = infer(asked, about(inference.prior.mode), wanted)
    return inference


def infer_each(asked: Prior, datasets: Sequence[ArrayDataset], wanted: Wanted) -> list[Inference]:
    if asked.family == AUTO or not (free := FAMILIES[asked.family].free(asked)):
        return [infer(asked, data, wanted) for data in datasets]
    fits = FAMILIES[asked.family].fit_each(asked, datasets)
    return [Inference(asked, data, fitted, free) for data, fitted in zip(datasets, fits, strict=True)]


def candidates(mode: float | str) -> list[Prior]:
    """The priors that `auto` and `compare` try by default."""
    names = [name for name in CANDIDATES if FAMILIES[name].can_estimate_mode or mode != ESTIMATE]
    priors = [parse_prior({"family": name, "mode": mode}) for name in names]
    # Without a point mass at the mode, npmle would call true nulls discoveries.
    return [each.replace(null_weight=10.0) if each.family == "npmle" else each for each in priors]
