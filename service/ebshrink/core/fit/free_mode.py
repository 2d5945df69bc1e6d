"""The search with the mode free, under any family. The likelihood can have a peak at every cluster of rows.

1. Rank the candidate modes on a sample, and find the peak there from each that could win.
2. Follow each peak that could win to its top on all the rows. The sample alone never decides between two.
3. Look in all the rows for what a sample misses.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.fit.modes import RESOLUTION, candidate_modes
from ebshrink.core.fit.problem import Problem, Solution, View
from ebshrink.core.numerics.arrays import Array

# A candidate is dropped when it trails by this many standard errors of the sampling.
_SAMPLING_ERRORS = 4
# What moving the mode can add to a candidate, besides half the root of the rows.
_START_SLACK = 3.0
# So many starts are tried even if they lie within the noise of a peak already found.
_LEAST_STARTS = 3
# Two searches that end this close in value, and within the noise, have found the same peak.
_SAME_PEAK = 0.01


class ModeProblem(Problem):
    """A problem that can take the steps above."""

    # How far a search from one mode looks, in spreads of the rows, and what it can add to the objective.
    mode_reach, mode_slack = 0.0, 1.0

    @abstractmethod
    def at_modes(self, sample: Points, modes: Array) -> list[Solution]:
        """Rough solutions with the mode held at each of these."""

    def on_sample(self, sample: Points, start: Solution) -> Solution:
        """A rough local maximum with the mode free, if that is cheap."""
        return start

    @abstractmethod
    def on_all_rows(self, data: Dataset, modes: Sequence[float]) -> list[tuple[Solution, View]]:
        """Local maxima with the mode free, from these starts."""

    def rival_modes(self, data: Dataset, best: Solution, view: View) -> Iterator[float]:
        """Modes that a few rows, which a sample would miss, could make as good as the best."""
        return iter(())


def best_mode(problem: ModeProblem, data: Dataset) -> tuple[Solution, View]:
    sample = data.sample
    ranked = problem.at_modes(sample, candidate_modes(sample, is_one_sided=not problem.family.symmetric))
    starts = _contenders(problem, data, ranked, _START_SLACK + math.sqrt(len(sample)) / 2)
    peaks = _contenders(problem, data, _peaks_on_sample(problem, data, starts), problem.mode_slack)
    fits = problem.on_all_rows(data, [each.mode for each in peaks])
    best = max(fits, key=_objective)
    return max([best, *problem.on_all_rows(data, list(problem.rival_modes(data, *best)))], key=_objective)


def _objective(fit: tuple[Solution, View]) -> float:
    return fit[0].objective


def _peaks_on_sample(problem: ModeProblem, data: Dataset, starts: Sequence[Solution]) -> list[Solution]:
    sample, peaks = data.sample, list[Solution]()
    noise = float(np.median(sample.s))
    covered = problem.mode_reach * min(sample.typical_spread, math.sqrt(len(sample)) * noise)
    for rank, start in enumerate(starts):
        apart = covered or (RESOLUTION * sample.s.min() if rank < _LEAST_STARTS else noise)
        if all(abs(start.mode - each.mode) > apart for each in peaks):
            peak = problem.on_sample(sample, start)
            same = (
                abs(peak.objective - it.objective) < _SAME_PEAK
                for it in peaks
                if abs(peak.mode - it.mode) < noise
            )
            if not any(same):
                peaks.append(peak)
    return peaks


def _contenders(
    problem: ModeProblem, data: Dataset, on_sample: Sequence[Solution], slack: float
) -> list[Solution]:
    """Those that could be within `slack` of the best on all the rows, best first."""
    leader, *others = sorted(on_sample, key=lambda each: -each.objective)
    errors = _SAMPLING_ERRORS * math.sqrt(len(data.sample) * (1 - len(data.sample) / data.count))

    @cache
    def by_row(solution: Solution) -> Array:
        return data.sample.log_marginals(problem.family.model(solution.prior))

    def could_win(solution: Solution) -> bool:
        behind = leader.objective - solution.objective - slack
        return behind <= 0 or (errors > 0 and behind <= errors * np.std(by_row(solution) - by_row(leader)))

    return [leader, *filter(could_win, others)]
