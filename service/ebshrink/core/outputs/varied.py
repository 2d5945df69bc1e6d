"""Gives the rows that have a prior of their own a scorer with parameters for each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.covariates.link import MODE
from ebshrink.core.covariates.links import link_of, median_size
from ebshrink.core.covariates.strata import Strata, StratifiedRows
from ebshrink.core.covariates.terms import RowPriors, Terms
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import Floats, Indices
from ebshrink.core.outputs.block import FitUncertainty, Scorer
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.priors.model import Model
from ebshrink.core.request.prior import Prior


@dataclass(frozen=True, eq=False)
class Varied:
    """`base` scores under the terms' base prior. `reference` is None for each row's own mode."""

    terms: Terms
    base: Scorer
    reference: float | None
    strata: Strata | None
    overall: FitUncertainty | None

    def __call__(self, batch: Batch) -> tuple[Indices, Scorer]:
        # Exact rows come by themselves, and need no intervals.
        strata = self.strata if batch.rows.s[0] else None
        own = self.terms.at(batch, with_variances=strata is not None or bool(self.base.mode_se))
        model = own.link.model(own.predictors)
        stratified = StratifiedRows(strata, own, self.reference) if strata else None
        return own.places, Scorer(
            model=model,
            reference=model.mode if self.reference is None else self.reference,
            uncertainty=stratified or self.overall,
            components=[_moved(weight, part, own) for weight, part in self.base.components],
            noise=self.base.noise,
            scale=self.base.scale * own.link.stretch(own.predictors),
            centre=own.link.from_scale(own.link.mode(own.predictors)),
            mode_se=self._mode_se(own),
            strata=stratified.ranked_lists if stratified else None,
        )

    def _mode_se(self, own: RowPriors) -> Floats:
        if self.base.mode_se and own.link.is_moved[MODE]:
            return np.sqrt(np.maximum(own.mode_variance, self.base.mode_se**2))
        return self.base.mode_se


def varied(overall: Scorer, own: Varied) -> Scorer:
    """The columns of components are the base's. Rows under an overall prior with other ones have none."""
    components = overall.components
    if len(components) != len(own.base.components):
        components = [(math.nan, part) for _, part in own.base.components]
    return replace(overall, components=components, varied=own)


def described(scorer: Scorer, prior: Prior) -> Scorer:
    """The scale is the family's own if it has one, and otherwise the median size of its slab."""
    family, model = FAMILIES[prior.family], scorer.model
    own = next((each for each in family.parameters if each.kind in ("scale", "rate")), None)
    if model.pi == 1 or prior.family == "flat":
        scale = math.nan
    elif family.counts:
        scale = link_of(model).size
    else:
        scale = prior[own.name] ** (-1 if own.kind == "rate" else 1) if own else median_size(model.slab)
    return replace(scorer, scale=scale, centre=family.centre(prior))


def _moved(weight: Floats, part: Model, own: RowPriors) -> tuple[Floats, Model]:
    """One listed component of the base, and its weight, for each row."""
    link, base, predictors = own.link, own.link.base, own.predictors
    pi, at_null = link.pi(predictors), part.pi * (part.mode == base.mode)
    null = weight * at_null * pi / base.pi if base.pi else 0.0
    rest = weight * (1 - at_null) * (1 - pi) / (1 - base.pi) if base.pi < 1 else 0.0
    share = null / (null + rest) if 0 < at_null < 1 else part.pi
    return null + rest, link.moved(
        part, pi=share, stretch=link.stretch(predictors), mode=link.mode(predictors)
    )
