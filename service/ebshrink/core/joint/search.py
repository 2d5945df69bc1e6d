"""Chooses the patterns, their scales and the errors' correlation: first on a pilot sample, then on more rows.

Three moves alternate. EM improves the learnt patterns. Refitting the weights drops those whose gain is
less than Akaike's penalty. Merging and splitting make the large changes that EM cannot.
"""

import math
from dataclasses import replace

import numpy as np

from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.correlation import first_guess, is_artefact
from ebshrink.core.joint.factors import final_forms
from ebshrink.core.joint.learning import em_step
from ebshrink.core.joint.merging import merged, split
from ebshrink.core.joint.mixture import Pattern, PatternMixture, fit_weights, null_counts
from ebshrink.core.joint.patterns import GRID_STEP, built_in, freed, grid, loosened, seeds
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.tuning import (
    COPY_SCALE,
    CORRELATION_TEST_SDS,
    FEW_NULLS,
    FINER_SCALES,
    RESERVE_PSEUDO_COUNT,
    RESERVE_SCALES,
    RESTART_CONDITIONS,
    RESTART_ROWS,
    RESTARTS,
    STRICT_TEST_SDS,
)

_PILOT_ROWS, _LEARNING_ROWS, _LEARNING_CELLS = 2_500, 30_000, 400_000
# The most EM steps between one refit of the weights and the next.
_PILOT_STEPS, _LEARNING_STEPS, _UNCORRELATED_STEPS = (5, 4, 4), (6, 6, 6), 3
# EM stops sooner if a step gains less log-likelihood than this for each cell.
_STEP_GAIN = 5e-5
# EM takes differences of precisions, which rounding would swamp if errors were a smaller share of effects.
_LEAST_LEARNING_ERROR = 1e-4
# A pattern is learnt at three scales, so that its rows may differ in size.
_LEARNING_SCALES = GRID_STEP ** np.arange(-1.0, 2.0)
_FINAL_SCALES, _NEIGHBOURS = GRID_STEP ** np.arange(-2.0, 5.0), np.array([0.5, 1.0, 2.0])
# In log-likelihood, how far from the best the weights may be while patterns are chosen, and at the end.
_ROUGH, _FINE = 0.5, 1e-2


class PatternSearch:
    """`cells` are in `units`, their conditions' median errors."""

    def __init__(self, cells: Cells, units: Array, null_weight: float) -> None:
        self.cells, self.units, self.null_weight = cells, units, null_weight
        self.pilot = cells.sample(_PILOT_ROWS)
        self.scales = grid(self.pilot)
        self.built_in = built_in(units, self.scales)

    def run(self, correlation: Array | None) -> PatternMixture:
        """The fitted mixture. A correlation of None is estimated."""
        is_free = correlation is None
        start = first_guess(self.pilot) if correlation is None else correlation
        mixture = self._seeded(start)
        mixture = self._rounds(self.pilot, mixture, self.built_in, _PILOT_STEPS, is_free)
        # With few rows and conditions, patterns are hard to tell apart and the seeds matter.
        is_small = len(self.cells) <= RESTART_ROWS and len(self.units) <= RESTART_CONDITIONS
        for attempt in range(1, 1 + RESTARTS):
            if is_small and mixture.learnt:
                mixture = self._restarted(mixture, attempt, is_free)
        if is_free and (uncorrelated := self._uncorrelated(mixture, start)):
            mixture, is_free = uncorrelated, False
        affordable = _LEARNING_ROWS if self.cells.has_equal_errors else _LEARNING_CELLS // len(self.units)
        cells = self.cells.sample(min(_LEARNING_ROWS, affordable))
        in_use = [each for each in mixture.patterns if not each.learnt]
        # A built-in pattern of full rank may only be the nearest to one that more rows can show.
        patterns = [freed(each, mixture.correlation, len(cells)) for each in mixture.patterns]
        mixture = self._rounds(cells, replace(mixture, patterns=patterns), in_use, _LEARNING_STEPS, is_free)
        if other := split(cells, mixture):
            other = self._improved(cells, other, _LEARNING_STEPS[0], is_free)
            pooled = self._reweighted(
                cells, replace(other, patterns=other.patterns + mixture.patterns), in_use
            )
            pooled = self._rounds(cells, pooled, in_use, _LEARNING_STEPS[1:], is_free)
            mixture = max(mixture, other, pooled, key=lambda each: each.log_likelihood)
        return self._finished(mixture)

    def _weighted(self, cells: Cells, candidates: list[Pattern], correlation: Array) -> PatternMixture:
        return fit_weights(cells, candidates, correlation, null_counts(candidates, self.null_weight), _ROUGH)

    def _seeded(self, correlation: Array, attempt: int = 0) -> PatternMixture:
        """The built-in patterns at their best weights, and seeds that share as much again."""
        known = self._weighted(self.pilot, self.built_in, correlation).patterns
        new = seeds(self.pilot, correlation, attempt)
        share = sum(each.weights.sum() for each in known if each.rank) + 1 / len(self.pilot)
        new = [replace(each, weights=np.array([share / len(new)])) for each in new]
        return PatternMixture(known + new, correlation)

    def _restarted(self, mixture: PatternMixture, attempt: int, is_free: bool) -> PatternMixture:
        """The best of these patterns and of those that other seeds lead to."""
        other = self._seeded(mixture.correlation, attempt)
        other = self._rounds(self.pilot, other, self.built_in, _PILOT_STEPS, is_free)
        pooled = self._reweighted(
            self.pilot, replace(other, patterns=mixture.patterns + other.patterns), self.built_in
        )
        pooled = self._rounds(self.pilot, pooled, self.built_in, _PILOT_STEPS, is_free)
        return max(mixture, other, pooled, key=lambda each: each.log_likelihood)

    def _rounds(
        self,
        cells: Cells,
        mixture: PatternMixture,
        known: list[Pattern],
        steps: tuple[int, ...],
        is_free: bool,
    ) -> PatternMixture:
        for round_, most in enumerate(steps):
            if round_:
                mixture = merged(cells, self._reweighted(cells, mixture, known), _LEARNING_SCALES)
            mixture = self._improved(cells, mixture, most, is_free)
            if not (is_free or mixture.learnt):
                break
        return mixture

    def _reweighted(self, cells: Cells, mixture: PatternMixture, known: list[Pattern]) -> PatternMixture:
        learnt = mixture.learnt
        room = self.scales[-1] * GRID_STEP / COPY_SCALE
        learnt += [each.times(COPY_SCALE) for each in learnt if np.trace(each.covariance) < room]
        candidates = [Pattern.learnt_as(each).at(_LEARNING_SCALES) for each in learnt]
        return self._weighted(cells, known + candidates, mixture.correlation)

    def _improved(self, cells: Cells, mixture: PatternMixture, steps: int, is_free: bool) -> PatternMixture:
        before, cells = -math.inf, cells.coarsened(_LEAST_LEARNING_ERROR)
        for _ in range(steps if is_free or mixture.learnt else 0):
            mixture = em_step(cells, mixture, null_weight=self.null_weight, with_correlation=is_free)
            if mixture.log_likelihood - before < _STEP_GAIN * cells.weight.sum() * cells.conditions:
                break
            before = mixture.log_likelihood
        return mixture

    def _uncorrelated(self, mixture: PatternMixture, guess: Array) -> PatternMixture | None:
        """The fit with uncorrelated errors, unless a likelihood-ratio test rejects it.

        Without null rows, shared errors and shared effects can look the same. This then settles for effects.
        """
        size = len(self.units)
        restricted = self._reweighted(self.pilot, replace(mixture, correlation=np.eye(size)), self.built_in)
        restricted = self._improved(self.pilot, restricted, _UNCORRELATED_STEPS, False)
        if is_artefact(mixture.correlation, guess):
            return restricted
        # The correlation can make up for a scale that the grid lacks, so this fit gets a finer one.
        finer = [
            each.at(np.unique(np.outer(each.scales, FINER_SCALES))) if each.rank else each
            for each in restricted.patterns
        ]
        best = max(
            restricted.log_likelihood,
            self._weighted(self.pilot, finer, restricted.correlation).log_likelihood,
        )
        # Under the restriction, twice the gain is χ² on `pairs` degrees of freedom, with variance 2 · pairs.
        pairs = math.comb(size, 2)
        # With few nulls, a chance gain could turn all that the effects share into errors.
        nulls = sum(each.weights.sum() for each in mixture.patterns if not each.rank)
        margin = (CORRELATION_TEST_SDS if nulls > FEW_NULLS else STRICT_TEST_SDS) * math.sqrt(2 * pairs)
        is_rejected = 2 * (mixture.log_likelihood - best) > pairs + margin
        return None if is_rejected else restricted

    def _finished(self, mixture: PatternMixture) -> PatternMixture:
        """The pilot finds which scales are of use, and all of the rows weigh those and their neighbours."""
        forms = [form for each in mixture.learnt for form in final_forms(each, self.units)]
        learnt = [Pattern.learnt_as(each).at(_FINAL_SCALES) for each in forms]
        null, *others = self.built_in
        useful = self._weighted(self.pilot, [null, *others, *learnt], mixture.correlation).patterns
        useful += [each for each in mixture.patterns if not each.learnt]
        candidates = [null]
        for pattern in others + learnt:
            scales = [each.scales for each in useful if each.loadings is pattern.loadings]
            if pattern.learnt:
                scales.append(np.ones(1))
            if scales:
                candidates.append(pattern.at(np.unique(np.outer(np.concatenate(scales), _NEIGHBOURS))))
        candidates += [copy for each in mixture.patterns for copy in loosened(each, _LEAST_LEARNING_ERROR)]
        reserve = Pattern.of(np.eye(len(self.units))).at(np.array(RESERVE_SCALES))
        pseudo_counts = np.full(len(RESERVE_SCALES), RESERVE_PSEUDO_COUNT / len(RESERVE_SCALES))
        counts = np.append(null_counts(candidates, self.null_weight), pseudo_counts)
        return fit_weights(self.cells, [*candidates, reserve], mixture.correlation, counts, _FINE)
