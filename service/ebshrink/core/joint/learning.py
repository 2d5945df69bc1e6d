"""Learns patterns, the errors' correlation and the centres by EM.

With equal errors the M-step is that of Yang et al. (2024, arXiv:2406.08784): the rows' weighted covariance,
less the noise. Unequal errors and missing cells have no such step, and extreme deconvolution creeps. So a
step of Fisher scoring finds the covariance that rows with equal errors would have shown.
"""

from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.joint import correlation
from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.factors import Scatter, improved, matrix_roots
from ebshrink.core.joint.likelihood import Block, posterior_values, sum_rows
from ebshrink.core.joint.mixture import Pattern, PatternMixture, with_weights
from ebshrink.core.joint.stacks import weighted_gram
from ebshrink.core.numerics.arrays import Array, Mask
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
    # For rows that were divided by a stretch r, Σ T⁻¹ / r² with Σ T⁻¹z / r as a last row.
    centre: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(mine + vars(other)[name] for name, mine in vars(self).items()))


@dataclass(frozen=True, eq=False)
class Free:
    """What EM learns besides the patterns."""

    # The correlation that the penalty favours, if the correlation is free.
    correlation: Array | None
    # The conditions whose centres are free.
    centres: Mask

    def __bool__(self) -> bool:
        return self.correlation is not None or bool(self.centres.any())


def _expectations(block: Block, patterns: list[Pattern], free: Free) -> _Sums:
    posteriors = [block.under(each.covariance, each.scales) for each in patterns]
    log_weights = np.concatenate([np.log(each.weights) - each.optimism for each in patterns])
    joint = np.concatenate([each.log_evidence for each in posteriors]) + log_weights[:, None]
    largest = joint.max(axis=0)
    responsibility = np.exp(np.maximum(joint - largest, _LEAST_LOG))
    total = responsibility.sum(axis=0)
    responsibility /= total

    cells, size = block.cells, block.cells.conditions
    sums, errors = np.zeros((len(patterns), 3, size, size)), np.zeros((2, size, size))
    centre = np.zeros((size + 1, size))
    components = [(index, scale) for index, each in enumerate(patterns) for scale in range(len(each.scales))]
    for (index, scale), shares in zip(components, responsibility, strict=True):
        held = shares > _LEAST_RESPONSIBILITY
        if not ((free or patterns[index].learnt) and held.any()):
            continue
        rows, inverse = posteriors[index].inverse(scale, np.flatnonzero(held))
        weight = (shares * held * cells.weight)[rows]
        if free.correlation is not None:
            errors += inverse.summed(weight, block.s[:, rows])
        if free.centres.any():
            centre[:-1] += inverse.summed(weight / np.square(cells.stretch[rows]))[1]
            centre[-1] += inverse.score @ (weight / cells.stretch[rows])
        if patterns[index].learnt:
            omega = patterns[index].scales[scale]
            own = inverse.diagonal - np.einsum("kan,kan->an", inverse.explained, inverse.explained)
            sums[index, :2] += omega * np.array(inverse.summed(weight))
            sums[index, 2] += omega**2 * weighted_gram(own[None], weight)
    counts = np.stack([responsibility @ cells.weight, responsibility @ np.square(cells.weight)])
    log_likelihood = float(cells.weight @ (largest + np.log(total) + block.log_null))
    return _Sums(log_likelihood, counts, sums, errors, centre)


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


def em_step(cells: Cells, mixture: PatternMixture, null_weight: float, free: Free) -> PatternMixture:
    """The next mixture. Its `log_likelihood` is that of the one that was given."""
    errors = mixture.errors

    def of_block(rows: slice) -> _Sums:
        return _expectations(Block(cells.take(rows), errors), mixture.patterns, free)

    values = sum(posterior_values(it.covariance, len(it.scales), cells, errors) for it in mixture.patterns)
    sums = sum_rows(of_block, cells.z.shape, values)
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
            learnt = Pattern.learnt_as(improved(scatter, pattern.learnt.specific))
            pattern = replace(learnt, scales=pattern.scales, weights=pattern.weights)
            if pattern.is_null:
                continue
        patterns.append(pattern)
        counts.append(held + (null_weight - 1) * pattern.is_null)
    weights = np.concatenate(counts)
    patterns = with_weights(patterns, weights / weights.sum(), FEWEST_HELD / weights.sum())
    if free.correlation is not None:
        squares, information = sums.errors / cells.weight.sum()
        stepped = correlation.stepped(
            errors.correlation.matrix, squares, information, len(cells), free.correlation
        )
        errors = replace(errors, correlation=stepped)
    if free.centres.any():
        # Generalised least squares, which places the differences between centres far better than each one.
        step = np.zeros(cells.conditions)
        information = sums.centre[:-1][np.ix_(free.centres, free.centres)]
        step[free.centres] = np.linalg.lstsq(information, sums.centre[-1, free.centres])[0]
        errors = replace(errors, offset=step if errors.offset is None else errors.offset + step)
    return PatternMixture(patterns, errors, sums.log_likelihood)
