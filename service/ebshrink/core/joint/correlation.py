"""The correlation of the errors between conditions."""

import numpy as np

from ebshrink.core.joint.cells import Cells
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.tuning import GUESS_PSEUDO_COUNT, MOST_ACCELERATION, SLIGHT_CORRELATION

# An estimate's eigenvalues are kept above this, and a first guess's above the second.
_LEAST_ESTIMATED, _LEAST_GUESSED = 1e-4, 0.05
# One step changes the variance in no direction by more than this factor.
_MOST_CHANGE = 3.0


def first_guess(cells: Cells) -> Array:
    """From the characteristic function of each pair's z-scores, to which large effects add nothing.

    For noise, E cos(a − b) / E cos(a + b) = exp(2ρ). Small shared effects make the guess too large, which
    is the safe side to start from: too small a correlation is soon mistaken for shared effects.
    """
    seen = (cells.s < np.inf) * np.sqrt(cells.weight / cells.weight.mean())[:, None]
    scores = cells.z / cells.s
    cosines, sines = np.cos(scores) * seen, np.sin(scores) * seen
    # Σ cos(a ∓ b) = even ± odd
    even, odd = cosines.T @ cosines, sines.T @ sines
    # Where there are few rows, or few without large effects, this pseudo-count shrinks the guess to 0.
    pseudo_count = np.sqrt(seen.T @ seen) + GUESS_PSEUDO_COUNT * cells.conditions
    guess = 0.5 * np.log(
        (np.maximum(even + odd, 0) + pseudo_count) / (np.maximum(even - odd, 0) + pseudo_count)
    )
    np.fill_diagonal(guess, 1.0)
    return _as_correlation(guess, _LEAST_GUESSED)


def is_artefact(estimate: Array, guess: Array) -> bool:
    """Whether a slight correlation is one that the first guess, which needs no prior, does not go halfway to.

    Where effects keep clear of 0, centred normals fit better if the errors are made too small along them.
    """
    pairs = np.triu_indices(len(estimate), 1)
    found, guessed = estimate[pairs], guess[pairs]
    return bool(np.abs(found).max() < SLIGHT_CORRELATION and guessed @ found < found @ found / 2)


def stepped(correlation: Array, squares: Array, information: Array, rows: float) -> Array:
    """An EM step, from the rows' means of S T⁻¹zzᵀT⁻¹ S and S T⁻¹ S, for T the covariance of z.

    The penalty is one uncorrelated pseudo-observation for each condition. EM is slow by as much as the
    effects and the missing cells hide the errors, so the step is lengthened by that.
    """
    size = len(correlation)
    root = np.linalg.cholesky(correlation)
    # With C = RRᵀ, EM's step is C ← R(I + D)Rᵀ for D = Rᵀ(squares − information)R. A pseudo-observation
    # with errors of covariance I adds R⁻¹R⁻ᵀ − I to the sum behind D.
    penalty = (np.linalg.inv(root.T @ root) - np.eye(size)) * size / rows
    changes, directions = np.linalg.eigh(root.T @ (squares - information) @ root + penalty)
    # tr(information · C) / size is 1 if the errors are seen directly.
    observed_share = np.sum(information * correlation) / size
    acceleration = np.clip(1 / (observed_share + size / rows), 0.0, MOST_ACCELERATION)
    factors = np.clip(1 + acceleration * changes, 1 / _MOST_CHANGE, _MOST_CHANGE)
    return _as_correlation(root @ (directions * factors) @ directions.T @ root.T, _LEAST_ESTIMATED)


def _as_correlation(matrix: Array, least_eigenvalue: float) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0.0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    # (1 − lift) C + lift I keeps the diagonal, and raises the least eigenvalue by nearly `lift`.
    lift = max(least_eigenvalue - np.linalg.eigvalsh(root @ root.T)[0], 0.0)
    correlation: Array = (1 - lift) * (root @ root.T)
    np.fill_diagonal(correlation, 1.0)
    return correlation
