"""The likelihood and posterior of a block of rows under μ ~ N(0, ω FFᵀ), for a pattern's loadings F.

Everything is in terms of a row's precision P = (SCS)⁻¹, which is 0 at its missing cells. By Woodbury's
identity only I + ω FᵀPF is factored, so a pattern costs what its rank does. With equal errors, one
eigendecomposition of FᵀPF serves every scale ω and every row. Rows are the last axis of each array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.stacks import cholesky, log_determinants, solve_lower
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, Indices
from ebshrink.core.parallel import blocks_of, keep_freed_memory, map_each

T = TypeVar("T")

# No eigenvalue of the errors' correlation is smaller.
LEAST_EIGENVALUE = 1e-8
# FᵀPF is singular for a row with missing cells. Under a pattern far wider than the errors, rounding would
# then decide its pivots, so this share is added to its diagonal.
_JITTER = 1e-13
# A sum that is a smaller share of its terms is rounding.
_CANCELLED = 1e-7
# What a block of rows may hold in the cache, and in memory.
_STACK_VALUES, _HELD_VALUES = 1 << 18, 1 << 24
# With equal errors a row has no matrices of its own, only about this many vectors.
_EQUAL_STACK = 16
_FEWEST_ROWS, _MOST_ROWS = 128, 2560
_BLOCKS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Residuals:
    """With T = ω FFᵀ + SCS, `score` is T⁻¹z and T⁻¹ = P − GᵀG, on the block's `rows`."""

    rows: slice | Indices
    score: Array
    # G, as (rank, conditions, rows or 1).
    explained: Array


class Posteriors(Protocol):
    """One pattern at each of its scales."""

    # log p(z | scale) − log p(z | μ = 0), as (scales, rows).
    log_evidence: Array

    def root(self, scale: int, targets: Array) -> Array:
        """X with XᵀX the posterior covariance of `targets` · μ, as (rank, targets, rows or 1)."""

    def moments(self, scale: int, targets: Array) -> tuple[Array, Array]:
        """The mean and variance of `targets` · μ, each as (targets, rows or 1)."""

    def residuals(self, scale: int, rows: Indices) -> Residuals:
        """For these rows at least."""


class Precisions:
    """Rows with their precisions. With equal errors, `precision` and `s` are stacks of one."""

    def __init__(self, cells: Cells, correlation: Array) -> None:
        self.weight = cells.weight
        self.is_equal = cells.has_equal_errors
        s = np.ascontiguousarray((cells.s[:1] if self.is_equal else cells.s).T)
        seen = s < np.inf
        self.s = np.where(seen, s, 0.0)
        self.inverse_correlation, log_determinant = _inverse_where_seen(correlation, seen.astype(float))
        self.precision = self.inverse_correlation / s / s[:, None]
        z = np.ascontiguousarray(cells.z.T)
        # Pz
        self.score: Array = (
            self.precision[..., 0] @ z if self.is_equal else np.einsum("abn,bn->an", self.precision, z)
        )
        log_errors = np.where(seen, np.log(s) + LOG_ROOT_TWO_PI, 0.0).sum(axis=0)
        self.log_null: Array = -0.5 * (np.einsum("an,an->n", z, self.score) + log_determinant) - log_errors

    def under(self, loadings: Array, scales: Array) -> Posteriors:
        return (_EqualErrors if self.is_equal else _UnequalErrors)(self, loadings, scales)


def _inverse_where_seen(correlation: Array, seen: Array) -> tuple[Array, Array]:
    """The inverse and log determinant of each row's observed part of the correlation."""
    identity = np.eye(len(correlation))[..., None]
    if seen.all() or np.count_nonzero(correlation) == len(correlation):
        return np.linalg.inv(correlation)[..., None] * seen, np.linalg.slogdet(correlation[None])[1]
    padded = np.where(seen * seen[:, None], correlation[..., None], identity)
    factors = cholesky(padded, LEAST_EIGENVALUE)
    root = solve_lower(factors, identity * seen).transpose(2, 0, 1).copy()
    return (root.transpose(0, 2, 1) @ root).transpose(1, 2, 0).copy(), log_determinants(factors)


def _loadings_of(targets: Array, loadings: Array) -> Array:
    """The targets' loadings. Of a difference between equal effects only rounding is left: it becomes 0."""
    combined: Array = targets @ loadings
    terms = np.abs(targets) @ np.abs(loadings).sum(axis=1)
    combined[np.abs(combined).sum(axis=1) < _CANCELLED * terms] = 0.0
    return combined


class _EqualErrors:
    def __init__(self, block: Precisions, loadings: Array, scales: Array) -> None:
        self.block = block
        precision = block.precision[..., 0]
        eigenvalues, rotation = np.linalg.eigh(loadings.T @ precision @ loadings)
        self.loadings = loadings @ rotation
        self.precise_loadings = precision @ self.loadings
        self.projected = self.loadings.T @ block.score
        signal = scales[:, None] * np.maximum(eigenvalues, 0.0)
        # The posterior variance of each factor, as (scales, rank).
        self.variances = scales[:, None] / (1 + signal)
        self.log_evidence: Array = np.dot(0.5 * self.variances, np.square(self.projected))
        self.log_evidence -= 0.5 * np.log1p(signal).sum(axis=1, keepdims=True)

    def root(self, scale: int, targets: Array) -> Array:
        root: Array = _loadings_of(targets, self.loadings) * np.sqrt(self.variances[scale])
        return root.T[..., None]

    def moments(self, scale: int, targets: Array) -> tuple[Array, Array]:
        loadings, variances = _loadings_of(targets, self.loadings), self.variances[scale]
        return np.dot(loadings * variances, self.projected), np.square(loadings) @ variances[:, None]

    def residuals(self, scale: int, rows: Indices) -> Residuals:
        variances = self.variances[scale]
        score = self.block.score - np.dot(self.precise_loadings * variances, self.projected)
        return Residuals(slice(None), score, (self.precise_loadings * np.sqrt(variances)).T[..., None])


class _UnequalErrors:
    def __init__(self, block: Precisions, loadings: Array, scales: Array) -> None:
        self.block, self.loadings = block, loadings
        support = np.flatnonzero(loadings.any(axis=1))
        precision = block.precision if len(support) == len(loadings) else block.precision[support]
        self.precise_loadings = np.tensordot(loadings[support].T, precision, axes=1)
        information = loadings.T @ self.precise_loadings
        np.einsum("iin->in", information)[:] *= 1 + _JITTER
        projected = (loadings.T @ block.score)[:, None]
        rank = loadings.shape[1]
        # For each scale, the factor L of I/ω + FᵀPF, and L⁻¹FᵀPz.
        self.factors: list[Array] = []
        self.whitened: list[Array] = []
        self.log_evidence = np.empty((len(scales), len(block.weight)))
        for index, scale in enumerate(scales.tolist()):
            matrices = information.copy()
            np.einsum("iin->in", matrices)[:] += 1 / scale
            factors = cholesky(matrices, 1 / scale)
            whitened = solve_lower(factors, projected)[:, 0]
            explained = np.einsum("kn,kn->n", whitened, whitened)
            self.log_evidence[index] = 0.5 * (explained - log_determinants(factors) - rank * np.log(scale))
            self.factors.append(factors)
            self.whitened.append(whitened)

    def root(self, scale: int, targets: Array) -> Array:
        return solve_lower(self.factors[scale], _loadings_of(targets, self.loadings).T[..., None])

    def moments(self, scale: int, targets: Array) -> tuple[Array, Array]:
        root = self.root(scale, targets)
        return np.einsum("ktn,kn->tn", root, self.whitened[scale]), np.einsum("ktn,ktn->tn", root, root)

    def residuals(self, scale: int, rows: Indices) -> Residuals:
        explained = solve_lower(self.factors[scale].take(rows, -1), self.precise_loadings.take(rows, -1))
        fitted = np.einsum("kan,kn->an", explained, self.whitened[scale].take(rows, -1))
        return Residuals(rows, self.block.score.take(rows, -1) - fitted, explained)


def map_rows(work: Callable[[slice], T], count: int, stack: int, held: int) -> list[T]:
    """`work` on blocks of rows. A row needs `stack` values in the cache, and `held` values in memory."""
    rows = min(max(_STACK_VALUES // stack, _FEWEST_ROWS), _MOST_ROWS, max(_HELD_VALUES // held, 1))
    keep_freed_memory()
    return map_each(work, blocks_of(count, rows))


def sum_rows(work: Callable[[slice], T], count: int, stack: int, held: int) -> T:
    """The sum of `map_rows`, in order. A term can be far larger than its rows, so few are kept at a time."""
    blocks = map_rows(lambda rows: rows, count, stack, held)
    terms: list[Any] = []
    while some := blocks[:_BLOCKS_AT_ONCE]:
        del blocks[:_BLOCKS_AT_ONCE]
        terms += map_each(work, some)
        terms = [sum(terms[1:], terms[0])]
    total: T = terms[0]
    return total


def stack_of(cells: Cells) -> int:
    return cells.conditions * (_EQUAL_STACK if cells.has_equal_errors else cells.conditions)


def posterior_values(loadings: Array, scales: Array, is_equal: bool) -> int:
    """What `Precisions.under` holds for each row."""
    conditions, rank = loadings.shape
    return int(len(scales) + rank * (1 if is_equal else conditions + len(scales) * (rank + 1)))
