"""From a row's three predictors to its prior, and the likelihood's slopes in them, for any family and noise.

The predictors are logit π, the log of the stretch, and the mode. Arrays have one line for each.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.likelihoods.selection import Integrals, Quadrature, on_own_steps
from ebshrink.core.numerics.arrays import Array, Floats, Mask, lazy
from ebshrink.core.priors.components.gaussian import PointMass
from ebshrink.core.priors.model import Model

PARAMETERS = ("pi", "scale", "mode")
PI, SCALE, MODE = range(3)

# Logits and log stretches are held within this, so that no row's prior is certain or overflows.
_FURTHEST = 30.0
# For differences: in the log stretch, and in the rows' own spread.
STEP = 1e-3


# About the nodes of one row's selection probability.
SELECTION_COST = 100


def log_selected_under(rule: SelectionRule, rows: Rows) -> Callable[[Model], Array]:
    """What gives log C for each of these rows, under a prior with parameters for each."""
    integrals = Integrals.of(rule, rows)

    def log_selected(model: Model) -> Array:
        def at_nodes(quadrature: Quadrature) -> Array:
            return model.take(quadrature.owners).row_evidences(quadrature.nodes)

        return on_own_steps(rule, rows, partial(integrals.log_probability, at_nodes))

    return log_selected


@dataclass(frozen=True, eq=False)
class Link(ABC):
    """`base` gives the prior's shape, and any parameter for which `is_moved` is false."""

    base: Model
    is_moved: Mask

    @property
    @abstractmethod
    def centre(self) -> float:
        """The base's mode, on the scale of its predictor."""

    @lazy
    def size(self) -> float:
        """About the sd of the base's slab, on that scale."""
        raise NotImplementedError

    @abstractmethod
    def moved(self, model: Model, *, pi: Floats, stretch: Floats, mode: Floats) -> Model:
        """A model about the base's centre, stretched and then moved to this mode."""

    @abstractmethod
    def working(self, rows: Rows, predictors: Array) -> Rows:
        """Rows on the mode's scale that say about as much of it as these do."""

    @abstractmethod
    def standardised(self, rows: Rows, predictors: Array, *, about: float, leverage: Floats = 0.0) -> Rows:
        """The rows as they would be without their stretches, and with every mode at `about`.

        A row that was fitted has drawn its mode a share `leverage` of the way, and that is undone.
        """

    @abstractmethod
    def restored(self, effects: Array, predictors: Array) -> Array:
        """From the effects of rows standardised about the centre to their own, on the mode's scale."""

    def to_scale(self, effect: Floats) -> Floats:
        """Onto the mode's scale."""
        return effect

    def from_scale(self, place: Floats) -> Floats:
        return place

    def pi(self, predictors: Array) -> Floats:
        return expit(predictors[PI].clip(-_FURTHEST, _FURTHEST)) if self.is_moved[PI] else self.base.pi

    def stretch(self, predictors: Array) -> Floats:
        return np.exp(predictors[SCALE].clip(-_FURTHEST, _FURTHEST)) if self.is_moved[SCALE] else 1.0

    def mode(self, predictors: Array) -> Floats:
        return predictors[MODE] if self.is_moved[MODE] else self.centre

    def model(self, predictors: Array) -> Model:
        pi, stretch, mode = self.pi(predictors), self.stretch(predictors), self.mode(predictors)
        return self.moved(self.base, pi=pi, stretch=stretch, mode=mode)

    def mode_information(self, rows: Rows, predictors: Array, mode_variance: Floats) -> Array:
        """As if it were known which rows are null. None of them places the mode better than it is known."""
        pi, noise = self.pi(predictors), np.square(self.working(rows, predictors).s)
        slab = np.square(self.size * self.stretch(predictors))
        return np.asarray(pi / np.maximum(noise, mode_variance) + (1 - pi) / (noise + slab))

    def slopes(
        self, rows: Rows, predictors: Array, mode_variance: Floats, rule: SelectionRule | None = None
    ) -> tuple[Array, Array]:
        """Each row's log-likelihood and its gradient, by central differences and for π from the posterior.

        The differences in the mode span its own uncertainty, so that the scale is not fitted to residuals
        that the terms have already drawn in: this is a two-point variational bound, and acts as REML does.
        """
        pi, stretch, mode = self.pi(predictors), self.stretch(predictors), self.mode(predictors)
        reach: Floats = 0.0
        if self.is_moved[MODE]:
            least = STEP**2 / self.mode_information(rows, predictors, mode_variance)
            reach = np.sqrt(np.maximum(mode_variance, least))
        sides = [(-1, 1) if self.is_moved[each] else (0,) for each in (SCALE, MODE)]
        corners = list(product(*sides))
        value, gradient = np.zeros(len(rows)), np.zeros((3, len(rows)))
        log_selected = log_selected_under(rule, rows) if rule else None
        for across, along in corners:
            place = {"stretch": stretch * np.exp(across * STEP), "mode": mode + along * reach}
            model = self.moved(self.base, pi=pi, **place)
            corner = model.given(rows)
            term, nulls = corner.log_marginal, pi
            if log_selected:
                # The nulls' share among the rows that were kept takes the place of π.
                log_c = log_selected(model)
                term, nulls = (
                    term - log_c,
                    pi * np.exp(log_selected(Model(1.0, PointMass(), model.mode)) - log_c),
                )
            value += term
            gradient[PI] += corner.null_probability - nulls
            gradient[SCALE] += across / STEP * term
            if along:
                gradient[MODE] += along / reach * term
        # A wild trial step can take a row's prior past what can be worked out.
        if not np.isfinite(value.sum()):
            is_lost = ~np.isfinite(value)
            value[is_lost], gradient[:, is_lost] = -np.inf, 0.0
        return value / len(corners), gradient / len(corners)
