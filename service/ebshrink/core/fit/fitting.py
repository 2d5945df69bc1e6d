"""Fits a prior's free parameters: the plain maximum, and then the guarded one where the data need that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.points import padded_batches
from ebshrink.core.fit.free_mode import ModeProblem, best_mode
from ebshrink.core.fit.grid_weights import NO_INCUMBENT, Incumbent
from ebshrink.core.fit.modes import best_null_log_likelihood
from ebshrink.core.fit.nonparametric import GridProblem
from ebshrink.core.fit.parametric import ParametricProblem
from ebshrink.core.fit.parametric_mode import ParametricModeProblem
from ebshrink.core.fit.penalty import ALLOWED_DROP, Penalty, guard
from ebshrink.core.fit.problem import Problem, Solution, View
from ebshrink.core.fit.rate_mixture import best_rate_mixture
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.family import Family
from ebshrink.core.priors.families.grid import GridFamily
from ebshrink.core.priors.families.rate_families import RateMixtureFamily
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

# A guard that costs too much is weakened so as to cost about this part of the most, at most so many times.
_TARGET_COST, _MOST_REFITS = 0.96, 12


@dataclass(frozen=True)
class Fitted:
    """`log_likelihood` is that of the summary, and `dimension` counts the numbers that were fitted."""

    prior: Prior
    log_likelihood: float
    converged: bool
    dimension: float
    notices: list[Notice] = field(default_factory=list)
    # Whether the guard found that the point mass alone might do.
    may_be_null: bool = False


def fit_prior(
    asked: Prior, data: Dataset, guarded: bool = True, incumbent: Incumbent = NO_INCUMBENT
) -> Fitted:
    """The maximum over the free parameters. A grid that cannot beat the incumbent is left unfinished."""
    family = FAMILIES[asked.family]
    if isinstance(family, RateMixtureFamily) and asked.components is None:
        single = fit_prior(family.single.prior([None, None]), data, guarded)
        best = best_rate_mixture(family, single.prior, count_points(data), guarded)
        return Fitted(best.prior, best.log_likelihood, best.converged, best.dimension, single.notices)
    problem = _problem(family, asked, incumbent)
    if asked.mode == ESTIMATE:
        assert isinstance(problem, ModeProblem)
        plain, view = best_mode(problem, data)
        plain, null = (
            replace(plain, dimension=plain.dimension + 1),
            best_null_log_likelihood(data.survey(plain.mode)),
        )
    else:
        view = problem.view(data, asked.mode)
        (plain,), null = problem.solve(view), problem.null_log_likelihood(view)
    if isinstance(problem, GridProblem) and incumbent.beats(plain.log_likelihood, plain.dimension):
        guarded = False
    return _finished(problem, view, [plain], null, guarded)[0]


def fit_each(asked: Prior, datasets: Sequence[Dataset], guarded: bool = True) -> list[Fitted]:
    """As `fit_prior` for each. Small datasets are solved in batches where the problem allows that."""
    small = [data for data in datasets if data.is_small and not data.selection]
    fits: dict[Dataset, Fitted] = {}
    family = FAMILIES[asked.family]
    may_batch = len(small) > 1 and asked.mode != ESTIMATE and not family.takes_components
    if may_batch and (problem := _problem(family, asked)).is_batched:
        views = [problem.view(data, asked.mode) for data in small]
        for batch, points in padded_batches([each.points for each in views]):
            view = replace(views[0], points=points)
            found = _finished(problem, view, problem.solve(view), problem.null_log_likelihood(view), guarded)
            fits |= zip((small[index] for index in batch), found, strict=True)
    return [fits.get(data) or fit_prior(asked, data, guarded) for data in datasets]


def _problem(family: Family, asked: Prior, incumbent: Incumbent = NO_INCUMBENT) -> Problem:
    if isinstance(family, GridFamily) and asked.components is None:
        return GridProblem(family, asked, incumbent)
    return (ParametricModeProblem if asked.mode == ESTIMATE else ParametricProblem)(family, asked)


def _finished(
    problem: Problem, view: View, plain: Sequence[Solution], null: Array, guarded: bool
) -> list[Fitted]:
    """`null` is each table's log-likelihood under the point mass."""
    gain, pi_slack = np.array([each.log_likelihood for each in plain]) - null, problem.pi_slack(view, plain)
    penalty = guard(view.points, gain, pi_slack)
    solutions = _guarded(problem, view, plain, penalty) if guarded and penalty else plain
    if guarded:
        solutions = problem.with_tails(view, solutions, gain)
    fits = []
    for table, (first, last) in enumerate(zip(plain, solutions, strict=True)):
        if penalty and problem.family.counts:
            notices = _rate_notices(problem, penalty[np.array([table])], gain[table])
        elif first.is_null:
            # A prior that is returned as null gets its warning elsewhere.
            notices = [] if last.is_null else [notice("all_null")]
        else:
            is_weak = gain[table] < ALLOWED_DROP or pi_slack[table] > tuning.WEAK_SLACK
            notices = [notice("weak_signal")] if is_weak and problem.is_pi_free else []
        may_be_null = guarded and not problem.family.counts and bool(gain[table] < tuning.CLEAR_GAIN)
        converged = first.converged and last.converged
        fits.append(
            Fitted(
                last.prior,
                last.log_likelihood,
                converged,
                first.dimension,
                [*notices, *last.notices],
                may_be_null,
            )
        )
    return fits


def _guarded(problem: Problem, view: View, plain: Sequence[Solution], penalty: Penalty) -> list[Solution]:
    """Each table's solution under its penalty, which is weakened until it costs little log-likelihood."""
    solutions, tables = list(plain), penalty.is_active.nonzero()[0]
    own = penalty[tables]
    for _ in range(_MOST_REFITS):
        if not len(tables):
            break
        some, before = tables.tolist(), [plain[table] for table in tables.tolist()]
        found = problem.solve_under(
            own, view if len(plain) == 1 else replace(view, points=view.points[tables]), before
        )
        for table, solution in zip(some, found, strict=True):
            solutions[table] = solution
        cost = np.array([a.log_likelihood - b.log_likelihood for a, b in zip(before, found, strict=True)])
        # A penalty mostly costs less than in proportion to its strength, hence the square.
        dear = (cost > penalty.most_cost).nonzero()[0]
        tables, own = (
            tables[dear],
            own[dear].weakened(np.square(_TARGET_COST * penalty.most_cost / cost[dear])),
        )
    return solutions


def _rate_notices(problem: Problem, penalty: Penalty, gain: float) -> list[Notice]:
    if problem.family.takes_components:
        return []
    if penalty.counts[-2:].any():
        return [notice("no_events")]
    return (
        [notice("little_spread")]
        if gain < tuning.CLEAR_GAIN / 2 and len(problem.family.free(problem.asked)) > 1
        else []
    )
