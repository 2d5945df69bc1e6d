"""Learns patterns, and the errors' correlation, by EM.

With equal errors the M-step is that of Yang, Carbonetto and Stephens (2024): the rows' weighted covariance,
less the noise. Unequal errors and missing cells have no such step, and extreme deconvolution creeps. So a
step of Fisher scoring finds the covariance that rows with equal errors would have shown.
"""

from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.joint import correlation
from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.factors import Scatter, improved, matrix_roots
from ebshrink.core.joint.likelihood import Precisions, posterior_values, stack_of, sum_rows
from ebshrink.core.joint.mixture import Pattern, PatternMixture, loadings_of, with_weights
from ebshrink.core.joint.stacks import weighted_gram, weighted_sum
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.tuning import FEWEST_HELD, FEWEST_LEARNT_FROM

# A row that is less likely than this to come from a component is left out of its sums.
_LEAST_RESPONSIBILITY = 1e-3
# As a share of a pattern's variance. Less would be lost to rounding.
_LEAST_NOISE = 1e-9
# Smaller exponentials would only slow the arithmetic.
_LEAST_LOG = -100.0


@dataclass(frozen=True, eq=False)
class _Sums:
    """Over rows, weighted by responsibility. W = ωT⁻¹ is a row's precision about its pattern."""

    log_likelihood: float
    # For each component, Σ weight and Σ weight².
    counts: Array
    # For each pattern, Σ ωT⁻¹zzᵀT⁻¹, Σ W and Σ diag(W) diag(W)ᵀ. They are 0 unless it is learnt.
    patterns: Array
    # Σ S T⁻¹zzᵀT⁻¹ S and Σ S T⁻¹ S.
    errors: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.log_likelihood + other.log_likelihood,
            self.counts + other.counts,
            self.patterns + other.patterns,
            self.errors + other.errors,
        )


def _of_rows(stack: Array, rows: slice | Indices) -> Array:
    return stack if isinstance(rows, slice) else stack.take(rows, -1)


def _expectations(block: Precisions, patterns: list[Pattern], with_errors: bool) -> _Sums:
    posteriors = [block.under(each.loadings, each.scales) for each in patterns]
    log_weights = np.concatenate([np.log(each.weights) - each.optimism for each in patterns])
    joint = np.concatenate([each.log_evidence for each in posteriors]) + log_weights[:, None]
    largest = joint.max(axis=0)
    responsibility = np.exp(np.maximum(joint - largest, _LEAST_LOG))
    total = responsibility.sum(axis=0)
    responsibility /= total

    size = len(block.score)
    sums, errors = np.zeros((len(patterns), 3, size, size)), np.zeros((2, size, size))
    diagonal = np.einsum("aan->an", block.precision)
    components = [(index, scale) for index, each in enumerate(patterns) for scale in range(len(each.scales))]
    for (index, scale), shares in zip(components, responsibility, strict=True):
        if not (with_errors or patterns[index].learnt):
            continue
        held = shares > _LEAST_RESPONSIBILITY
        if not held.any():
            continue
        residuals = posteriors[index].residuals(scale, np.flatnonzero(held))
        rows, score, explained = residuals.rows, residuals.score[None], residuals.explained
        weight = shares * held * block.weight
        if with_errors:
            s = _of_rows(block.s, rows)
            errors[0] += weighted_gram(score * s, weight[rows])
            errors[1] -= weighted_gram(explained * s, weight[rows])
        if patterns[index].learnt:
            omega = patterns[index].scales[scale]
            own = _of_rows(diagonal, rows) - np.einsum("kan,kan->an", explained, explained)
            precision = weighted_sum(block.precision, weight) - weighted_gram(explained, weight[rows])
            sums[index, 0] += omega * weighted_gram(score, weight[rows])
            sums[index, 1] += omega * precision
            sums[index, 2] += omega**2 * weighted_gram(own[None], weight[rows])
    if with_errors:
        counted = (responsibility * (responsibility > _LEAST_RESPONSIBILITY)).sum(axis=0)
        errors[1] += weighted_sum(block.inverse_correlation, block.weight * counted)
    counts = np.stack([responsibility @ block.weight, responsibility @ np.square(block.weight)])
    return _Sums(float(block.weight @ (largest + np.log(total) + block.log_null)), counts, sums, errors)


def _scatter(covariance: Array, sums: Array, count: float, rows: float) -> Scatter:
    """A step of Fisher scoring from `covariance`, for a total weight `count` that is worth `rows` rows."""
    identity = np.eye(len(covariance))
    # One pseudo-observation, which agrees with the pattern as it is, keeps an unobserved condition in place.
    anchor = np.linalg.inv(covariance + np.diag(1 + _LEAST_NOISE * np.diag(covariance)))
    squares, precision, products = sums / count
    mean_precision = (precision * rows + anchor) / (rows + 1)
    products = (products * rows + np.outer(np.diag(anchor), np.diag(anchor))) / (rows + 1)
    # The information is E[W ⊗ W], which exceeds E[W] ⊗ E[W] by about this where the rows differ.
    unevenness = np.maximum(products / np.outer(np.diag(mean_precision), np.diag(mean_precision)), 1.0)
    # With E[W]⁻¹ = RᵀR for the total covariance, the step is E[W]⁻¹ (squares − precision) E[W]⁻¹.
    _, root = matrix_roots(mean_precision)
    step = root @ (squares - precision) @ root.T / unevenness
    noise = root.T @ root - covariance
    np.fill_diagonal(noise, np.maximum(np.diag(noise), _LEAST_NOISE * np.diag(covariance)))
    return Scatter(root.T @ (identity + step) @ root, noise, rows)


def em_step(
    cells: Cells, mixture: PatternMixture, *, null_weight: float, with_correlation: bool
) -> PatternMixture:
    """The next mixture. Its `log_likelihood` is that of the one that was given."""

    def of_block(rows: slice) -> _Sums:
        block = Precisions(cells.take(rows), mixture.correlation)
        return _expectations(block, mixture.patterns, with_correlation)

    is_equal = cells.has_equal_errors
    values = sum(posterior_values(each.loadings, each.scales, is_equal) for each in mixture.patterns)
    sums = sum_rows(of_block, len(cells), stack_of(cells), values)
    ends = np.cumsum([len(each.scales) for each in mixture.patterns])
    patterns, counts = [], []
    for pattern, own, (held, squares) in zip(
        mixture.patterns, sums.patterns, np.split(sums.counts, ends[:-1], axis=1), strict=True
    ):
        if pattern.learnt:
            rows = held.sum() ** 2 / squares.sum()
            # A precision is negative only by rounding, under a pattern far too wide for its rows.
            if not (rows >= FEWEST_LEARNT_FROM and np.diag(own[1]).min() >= 0):
                continue
            scatter = _scatter(pattern.learnt.covariance, own, held.sum(), rows)
            factors = improved(scatter, pattern.learnt.specific)
            pattern = replace(pattern, loadings=loadings_of(factors.covariance), learnt=factors)
            if not pattern.rank:
                continue
        patterns.append(pattern)
        counts.append(held + (null_weight - 1) * (pattern.rank == 0))
    weights = np.concatenate(counts)
    patterns = with_weights(patterns, weights / weights.sum(), FEWEST_HELD / weights.sum())
    errors = mixture.correlation
    if with_correlation:
        squares, information = sums.errors / cells.weight.sum()
        errors = correlation.stepped(errors, squares, information, len(cells))
    return PatternMixture(patterns, errors, sums.log_likelihood)
