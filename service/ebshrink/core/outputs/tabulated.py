"""Answers under a costly prior, put in forms that are smooth and have no units, so that tiles serve them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.bayes.tiles import WORTHWHILE_ROWS, tabulate
from ebshrink.core.numerics.arrays import Array, Floats, lazy
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.pruned import pruned
from ebshrink.core.priors.components.settled import SettledPosterior
from ebshrink.core.priors.model import Model
from ebshrink.core.priors.power import PowerOfS

_WORTHWHILE_COST = 8
_MOMENT_TOLERANCE, _COLUMN_TOLERANCE = 2e-8, 1e-7
_LOG_TINY = -746.0


@dataclass(frozen=True, eq=False)
class Tabulated(Affine):
    """`inner` itself, with its posterior already worked out: `answers` has shape (answers, rows)."""

    answers: Array = field(default_factory=lambda: np.empty(0))
    cost = 1

    def cost_on(self, rows: Rows) -> float:
        return 1

    def posterior(self, rows: Rows) -> Posterior:
        return _TabulatedPosterior(self, rows)


class _TabulatedPosterior(SettledPosterior):
    def __init__(self, component: Tabulated, rows: Rows) -> None:
        super().__init__(component, rows)
        self.log_evidence, self.log_ratio, self._mean, self._log_variance, *log_signs = component.answers
        self._signs = [np.exp(np.minimum(each, 0.0)) for each in log_signs]

    def mean_and_variance(self) -> tuple[Array, Array]:
        mean = np.abs(self._mean) * np.sign(self.rows.z) if self.component.symmetric else self._mean
        return mean * self.rows.s, np.exp(self._log_variance) * np.square(self.rows.s)

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        return super().signs if self.component.symmetric else (self._signs[0], self._signs[1])

    @lazy
    def wrong_sign(self) -> Array:
        return np.asarray(reduce(np.minimum, self._signs).clip(max=0.5))


def is_worthwhile(slab: Component, rows: Rows) -> bool:
    is_costly = rows.is_continuous and slab.cost * rows.nodes >= _WORTHWHILE_COST
    return is_costly and len(rows) >= WORTHWHILE_ROWS and slab.is_shared


def tabulated(model: Model, rows: Rows) -> Model:
    """The model, or one that gives the same moments and signs for these rows sooner."""
    slab = _tabulated_slab(model.slab, rows, model.mode)
    return model if slab is model.slab else replace(model, slab=slab)


def _tabulated_slab(slab: Component, rows: Rows, mode: Floats) -> Component:
    if isinstance(slab, Affine):
        inner = _tabulated_slab(slab.inner, slab.inner_rows(rows.shifted(mode)), 0.0)
        return slab if inner is slab.inner else replace(slab, inner=inner)
    if not is_worthwhile(slab, rows):
        return slab
    if isinstance(slab, PowerOfS):
        return _tabulated_slab(slab.for_rows(rows), rows, mode)

    quicker = pruned(slab, rows)

    def smooth_answers(some: Rows) -> Array:
        """Each has no units, and needs only absolute accuracy."""
        posterior = some.posterior(quicker)
        signs = [posterior.wrong_sign] if slab.symmetric else posterior.signs
        positives = np.broadcast_arrays(posterior.variance / np.square(some.s), *signs)
        logs = np.maximum(np.log(positives), _LOG_TINY)
        return np.array([posterior.log_evidence, posterior.log_ratio, posterior.mean / some.s, *logs])

    answers = tabulate(
        smooth_answers,
        rows.shifted(mode),
        symmetric=slab.symmetric,
        tolerance=_MOMENT_TOLERANCE,
        cost=quicker.cost_on(rows),
    )
    return Tabulated(slab, answers=answers)


def tabulated_column(
    formula: Callable[[Rows], Floats], model: Model, rows: Rows, *, is_quantile: bool
) -> Array:
    """A quantile, or a column that is never negative, under a model without parameters per row."""

    def smooth_answers(centred: Rows) -> Array:
        some = centred.shifted(-model.mode)
        if not is_quantile:
            return np.asarray(np.maximum(np.log(np.atleast_2d(formula(some))), _LOG_TINY))
        sd = np.sqrt(centred.posterior(model.slab).variance)
        return np.array([np.log(sd), (formula(some) - model.mode) / sd])

    answers = tabulate(
        smooth_answers,
        rows.shifted(model.mode),
        symmetric=False,
        tolerance=_COLUMN_TOLERANCE,
        cost=model.slab.cost_on(rows),
    )
    return np.asarray(model.mode + np.exp(answers[0]) * answers[1] if is_quantile else np.exp(answers[0]))
