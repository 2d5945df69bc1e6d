"""Local maximisation of the coefficients and their prior sds, by scoring and quasi-Newton steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ebshrink.core.covariates.design import Design
from ebshrink.core.covariates.expansion import Expand, Expansion
from ebshrink.core.covariates.link import MODE
from ebshrink.core.covariates.quadratic import Gaussian, Quadratic
from ebshrink.core.numerics.arrays import Array

_MOST_STEPS, _MOST_HALVINGS, _MEMORY = 150, 12, 5
# After so many steps the prior sds move ever less, as they may be swinging with the coefficients.
_UNDAMPED_STEPS = 12
# The root mean square change of logit π or the log stretch in one step.
_LONGEST_STEP = 1.5
# The mode's variances are renewed when their change would move the scale by about this many of its errors.
_STALE = 0.05
# Blocks are first judged when this much log-likelihood is left to gain.
_NEAR = 0.5


@dataclass(frozen=True, eq=False)
class Estimates:
    """`sds` are the blocks' prior sds, and `variances` the posterior ones of the tables' entries."""

    coefficients: Array
    sds: Array
    variances: Array
    log_evidence: float = np.nan
    # Of the terms, without the intercepts: their degrees of freedom, and the log of their Occam factor.
    dimension: float = 0.0
    cost: float = 0.0
    converged: bool = False
    # What each block with a learnt sd adds to `log_evidence`.
    gains: Mapping[int, float] = field(default_factory=dict)
    # The large blocks that seem not to be worth their penalty, the weakest first.
    doubtful: Sequence[int] = ()

    def score(self, penalty: float) -> float:
        """The log evidence once each block has paid the penalty, or has been dropped if that costs less."""
        return self.log_evidence - sum(min(gain, penalty) for gain in self.gains.values())


@dataclass(frozen=True, eq=False)
class Regression:
    """A block must add `penalty` to the log marginal likelihood, if there is one.

    With `is_plain` the likelihood itself is maximised, with no allowance for the mode's uncertainty.
    """

    design: Design
    expand: Expand
    tolerance: float
    penalty: float | None
    is_plain: bool

    def fit(self, start: Estimates) -> Estimates:
        """A large block that may not be worth its penalty is judged by a fit without it."""
        best, tried = self._local_maximum(start), set[int]()
        while self.penalty and (doubtful := [each for each in best.doubtful if each not in tried]):
            tried.add(block := doubtful[0])
            is_kept = np.arange(len(best.sds)) != block
            coefficients = best.coefficients * is_kept.repeat(self.design.sizes)
            rival = self._local_maximum(replace(best, coefficients=coefficients, sds=best.sds * is_kept))
            fewer = np.count_nonzero(best.sds) - np.count_nonzero(rival.sds)
            best = rival if rival.log_evidence + fewer * self.penalty > best.log_evidence else best
        return best

    def _local_maximum(self, start: Estimates) -> Estimates:
        place, sds, variances = start.coefficients, start.sds, start.variances[MODE] * (not self.is_plain)
        here = self._at(place, variances)
        history: list[tuple[Array, Array]] = []
        for count in range(_MOST_STEPS):
            quadratic = Quadratic(self.design, here, place, sds)
            posterior = quadratic.settled(sds)
            if count > _UNDAMPED_STEPS:
                share = _UNDAMPED_STEPS / count**1.5
                posterior = Gaussian(quadratic, sds ** (1 - share) * posterior.sds**share)
            slope = quadratic.gradient - posterior.precisions * place
            step = _corrected(posterior, slope, history)
            left, sds = float(slope @ step) / 2, posterior.sds
            if self.penalty is not None and left < max(self.tolerance, _NEAR):
                posterior = quadratic.pruned(posterior, self.penalty)
                if posterior.sds is not sds:
                    step, sds, history = posterior.mean - place, posterior.sds, []
                    left = float(step @ quadratic.times(step)) / 2
                    if left > self.tolerance:
                        place = posterior.mean
                        here = self._at(place, variances)
                        continue
            latest = posterior.entry_variances()[MODE] * (not self.is_plain)
            is_stale = here.leverage(np.abs(latest - variances)) > _STALE * np.sqrt(here.count)
            if left < self.tolerance and not is_stale:
                place = place + step
                break
            step, there = self._searched(posterior, here, step, variances)
            if there is here and not is_stale:
                break
            change = self.design.transpose @ (here.gradient - there.gradient).ravel()
            place, here, history = place + step, there, [*history[1 - _MEMORY :], (step, change)]
            if is_stale:
                variances = latest
                here = self._at(place, variances)
        learnt = np.flatnonzero(quadratic.is_learnt & (sds > 0)).tolist()
        gains = {block: posterior.gain(block) for block in learnt}
        large = (block for block in learnt if quadratic.is_large[block])
        is_term = np.array([each.name is not None for each in self.design.blocks])
        complexity = posterior.complexity(quadratic.origin)
        penalties = (self.penalty or 0) * np.count_nonzero(sds * is_term)
        return Estimates(
            coefficients=place,
            sds=sds,
            variances=posterior.entry_variances(),
            log_evidence=here.value - complexity,
            dimension=float(posterior.freedom @ is_term),
            cost=complexity - posterior.complexity_of_intercepts() + penalties,
            converged=count + 1 < _MOST_STEPS,
            gains=gains,
            doubtful=sorted(
                (each for each in large if gains[each] < (self.penalty or 0)), key=gains.__getitem__
            ),
        )

    def _at(self, coefficients: Array, mode_variances: Array) -> Expansion:
        return self.expand(self.design.tables(coefficients), mode_variances)

    def _searched(
        self, posterior: Gaussian, here: Expansion, step: Array, mode_variances: Array
    ) -> tuple[Array, Expansion]:
        """As much of the step as raises the penalised likelihood, and the expansion where that ends."""
        place = posterior.quadratic.origin
        reach = np.sqrt(np.square(self.design.tables(step)[:MODE]).mean(axis=1).max())
        step = step / max(1.0, reach / _LONGEST_STEP)
        for _ in range(_MOST_HALVINGS):
            there = self._at(place + step, mode_variances)
            if there.value - here.value >= posterior.precisions @ (step * (place + step / 2)):
                return step, there
            step = step / 2
        return 0 * step, here


def _corrected(posterior: Gaussian, slope: Array, history: Sequence[tuple[Array, Array]]) -> Array:
    """The scoring step, bent by what earlier steps showed of the true curvature (the L-BFGS recursion).

    `history` has each of those steps, with the fall in the likelihood's gradient over it.
    """
    pairs = [(step, change + posterior.precisions * step) for step, change in history]
    pairs = [(step, change) for step, change in pairs if step @ change > 0]
    shares = []
    for step, change in reversed(pairs):
        shares.append(step @ slope / (step @ change))
        slope = slope - shares[-1] * change
    direction = posterior.solve(slope)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction
