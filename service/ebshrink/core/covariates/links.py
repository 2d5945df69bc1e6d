"""The two links: effects move along their own line, and rates along that of their logit or logarithm."""

import numpy as np
from scipy.special import ndtri

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.covariates.link import PARAMETERS, Link
from ebshrink.core.likelihoods.counts import BinomialRows, CountRows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import WIDEST, Array, Floats, Mask, is_just, lazy
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.rates import RateDistribution, RateMixture
from ebshrink.core.priors.model import Model

# Each round narrows a bracket on the median size to one of these parts, in logs.
_PARTS, _ROUNDS = np.linspace(0, 1, 65), 5
# Beyond these, a beta or a gamma is a point, or has all its mass at the ends.
_WIDTHS = (1e-8, 1e3)
# A row with no exposure counts as having this much information.
_LEAST_INFORMATION = 1e-4
_UNMOVED = np.zeros(len(PARAMETERS), bool)


def link_of(base: Model, is_moved: Mask = _UNMOVED) -> Link:
    return (RateLink if isinstance(base.slab, RateDistribution | RateMixture) else EffectLink)(base, is_moved)


def median_size(slab: Component) -> float:
    low, high = 1 / WIDEST, WIDEST
    for _ in range(_ROUNDS):
        sizes = low * (high / low) ** _PARTS
        after = max(int(np.argmax(slab.cdf(sizes) - slab.cdf(-sizes) >= 0.5)), 1)
        low, high = sizes[after - 1 : after + 1]
    return float(high)


class EffectLink(Link):
    @property
    def centre(self) -> float:
        return float(self.base.mode)

    @lazy
    def size(self) -> float:
        return float(median_size(self.base.slab) / ndtri(0.75))

    def moved(self, model: Model, *, pi: Floats, stretch: Floats, mode: Floats) -> Model:
        slab = model.slab if is_just(stretch, 1) else Affine(model.slab, stretch=stretch)
        gap = model.mode - self.centre
        return Model(pi, slab, mode + stretch * gap if gap else mode)

    def working(self, rows: Rows, predictors: Array) -> Rows:
        return rows

    def standardised(self, rows: Rows, predictors: Array, *, about: float, leverage: Floats = 0.0) -> Rows:
        gap, stretch = (rows.z - self.mode(predictors)) / np.sqrt(1 - leverage), self.stretch(predictors)
        return rows.at(about + gap / stretch, rows.s / stretch)

    def restored(self, effects: Array, predictors: Array) -> Array:
        return self.mode(predictors) + self.stretch(predictors) * (effects - self.centre)


class RateLink(Link):
    """The mode is the location of the mean. Counts cannot be stretched, so rows are only moved."""

    @lazy
    def kind(self) -> type[RateDistribution]:
        return type(_members(self.base)[1])

    @lazy
    def centre(self) -> float:
        return float(self.kind.link(self.base.slab.moments()[0]))

    @lazy
    def size(self) -> float:
        weights, stack = _members(self.base)
        return float(np.sqrt(np.sum(weights * (stack.width**2 + (stack.location - self.centre) ** 2))))

    def moved(self, model: Model, *, pi: Floats, stretch: Floats, mode: Floats) -> Model:
        weights, stack = _members(model)
        location = np.clip(mode + stretch * (stack.location - self.centre), *self.kind.reach)
        moved = self.kind.at(location, np.clip(stretch * stack.width, *_WIDTHS))
        return Model(0.0, RateMixture([moved], [weights]) if isinstance(model.slab, RateMixture) else moved)

    def working(self, rows: Rows, predictors: Array) -> Rows:
        assert isinstance(rows, CountRows)
        information = rows.information(self.from_scale(self.mode(predictors)))
        return NormalRows(rows.log_odds, np.maximum(information, _LEAST_INFORMATION) ** -0.5)

    def standardised(self, rows: Rows, predictors: Array, *, about: float, leverage: Floats = 0.0) -> Rows:
        """Exact for Poisson rows. Binomial ones keep their distance in log odds, and their information."""
        assert isinstance(rows, CountRows)
        own, common = (
            self.from_scale(np.clip(each, *self.kind.reach)) for each in (self.mode(predictors), about)
        )
        if not isinstance(rows, BinomialRows):
            return rows.of(rows.events / (1 - leverage), rows.exposure * own / common / (1 - leverage))
        events = rows.events * (1 - own) / (1 - common) / (1 - leverage)
        return rows.of(events, events + rows.failures * own / common / (1 - leverage))

    def restored(self, effects: Array, predictors: Array) -> Array:
        return self.to_scale(effects) + self.mode(predictors) - self.centre

    def to_scale(self, effect: Floats) -> Array:
        return self.kind.link(effect)

    def from_scale(self, place: Floats) -> Array:
        return self.kind.unlink(place)


def _members(model: Model) -> tuple[Array, RateDistribution]:
    slab = model.slab
    weights, stack = (
        (slab.weights[0], slab.stacks[0]) if isinstance(slab, RateMixture) else (np.ones(1), slab)
    )
    assert isinstance(stack, RateDistribution)
    return weights, stack
