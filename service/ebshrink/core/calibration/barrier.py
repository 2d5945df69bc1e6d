"""Mixture weights for many small problems at once, by a primal-dual interior-point method.

`fitting.weights.best_weights` suits one large problem with a sparse answer. Here every step is the same few
array operations for all problems, so a thousand groups cost about as much Python as a dozen.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.fit.weights import best_weights, scaled
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import map_blocks

# In log-likelihood.
_TOLERANCE = 1e-3
_MOST_STEPS = 80
# Each step aims at this share of the duality gap, and goes at most this far towards a boundary.
_CENTRING, _TO_BOUNDARY = 0.1, 0.95
_BATCH_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class WeightProblem:
    """Maximise Σᵢ weightᵢ log(Σₖ xₖ evidenceₖᵢ) + Σₖ creditₖ log xₖ − Σₖ priceₖ xₖ over weights x.

    The sum of x is held near 1 by a multiplier, and the answer is scaled to it.
    """

    log_evidence: Array
    weight: Array
    credit: Array
    price: Array
    # For hits, each component's chance of being selected. Credits and prices are then on shares of the hits.
    chance: Array | None = None
    # A component that has less than this share of every point's posterior gets no weight.
    negligible_share: float = 0.01


def solve_each(problems: Sequence[WeightProblem]) -> list[Array]:
    """The best weights of each problem, whatever the others are."""
    alike = defaultdict(list)
    answers: dict[int, Array] = {}
    for index, problem in enumerate(problems):
        if problem.chance is None:
            alike[len(problem.credit), len(problem.weight).bit_length()].append(index)
        else:
            answers[index] = _solve_for_hits(problem, problem.chance)
    batches = []
    for (size, bits), members in alike.items():
        length = max(1, _BATCH_VALUES // (size << bits))
        batches += [members[start : start + length] for start in range(0, len(members), length)]

    def solve(block: slice) -> None:
        for batch in batches[block]:
            answers.update(zip(batch, _solve([problems[index] for index in batch]), strict=True))

    map_blocks(solve, len(batches), _BATCH_VALUES)
    return [answers[index] for index in range(len(problems))]


def _solve_for_hits(problem: WeightProblem, chance: Array) -> Array:
    """Each component's rows in the complete table, for each hit. These do not sum to 1."""
    weight, likelihood = problem.weight, scaled(problem.log_evidence, problem.log_evidence.max(axis=0))
    priced = chance * (1 + problem.price[:, None] / weight.sum())
    x = best_weights(likelihood, weight, problem.credit, tolerance=_TOLERANCE, chance=priced).weights
    return x / float(np.average(x @ chance, weights=weight))


def _padded(problems: Sequence[WeightProblem]) -> tuple[Array, Array]:
    """Likelihoods (problems, components, points), and weights (problems, 1, points), 0 where padded."""
    longest = max(len(each.weight) for each in problems)
    log_evidence = np.zeros((len(problems), len(problems[0].credit), longest))
    weight = np.zeros((len(problems), 1, longest))
    for index, each in enumerate(problems):
        log_evidence[index, :, : len(each.weight)] = each.log_evidence
        weight[index, 0, : len(each.weight)] = each.weight
    return scaled(log_evidence, log_evidence.max(axis=1, keepdims=True)), weight


def _solve(problems: Sequence[WeightProblem]) -> Array:
    likelihood, weight = _padded(problems)
    x = _maximise(problems, likelihood, weight)
    # The barrier leaves a little weight everywhere.
    largest_share = x * (likelihood * ((weight > 0) / (x[:, None] @ likelihood))).max(axis=2)
    x[largest_share < [[each.negligible_share] for each in problems]] = 0.0
    weights: Array = x / x.sum(axis=1, keepdims=True)
    return weights


def _maximise(problems: Sequence[WeightProblem], likelihood: Array, weight: Array) -> Array:
    root_weight = np.sqrt(weight)
    credit = np.array([each.credit for each in problems])
    total = weight.sum(axis=2) + credit.sum(axis=1, keepdims=True)
    price = total + np.array([each.price for each in problems])
    size = credit.shape[1]
    x, dual = np.full(credit.shape, 1 / size), price.copy()
    answers, left = x.copy(), np.arange(len(problems))
    for _ in range(_MOST_STEPS):
        ratios = likelihood * (root_weight / (x[:, None] @ likelihood))
        gap = np.maximum(x * dual - credit, 0.0).sum(axis=1, keepdims=True)
        wanted_dual = (credit + _CENTRING / size * gap) / x
        slope = (root_weight @ ratios.mT)[:, 0] + wanted_dual - price
        hessian = ratios @ ratios.mT
        stiffness = dual / x
        hessian.reshape(len(x), -1)[:, :: size + 1] += stiffness
        change = np.linalg.solve(hessian, slope[..., None])[..., 0]
        x, dual = _advanced(x, change), _advanced(dual, wanted_dual - dual - stiffness * change)
        answers[left] = x
        is_open = np.vecdot(slope, change) + gap[:, 0] > _TOLERANCE
        if not is_open.any():
            break
        if not is_open.all():
            left, likelihood, root_weight, credit, price, x, dual = (
                each[is_open] for each in (left, likelihood, root_weight, credit, price, x, dual)
            )
    return answers


def _advanced(positive: Array, change: Array) -> Array:
    fall = (-change / positive).max(axis=1, keepdims=True)
    moved: Array = positive + change / np.maximum(fall / _TO_BOUNDARY, 1.0)
    return moved
