"""Moderated variances (Smyth 2004, Stat. Appl. Genet. Mol. Biol. 3, section 6.2).

Each s² is the row's true variance times χ²(df)/df, and the true variances follow a scaled inverse χ². Its
two parameters come from the mean and variance of log s², through sums that add up across shards.
"""

import math

import numpy as np
from scipy.special import chdtr, digamma, zeta

from ebshrink.core.bayes.base import Rows
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.request.declaration import LARGEST, SMALLEST
from ebshrink.core.request.prior import NoiseFields

# A variance under this part of a typical one is 0 but for rounding.
ROUNDING = 1e-10
# The sums are kept in bins of log s², so that such variances can be set aside.
_BIN_WIDTH = 4.0
_ROUNDING_BINS = math.ceil(-math.log(ROUNDING) / _BIN_WIDTH)
_BINS = 2 * math.ceil(2 * math.log(LARGEST) / _BIN_WIDTH)
_LEAST_ROWS = 4
# The spread of the true variances is raised by this many rows' worth, for the error in their mean and spread.
_DOUBT_ROWS = 2
# The sample variance of n values of log χ² is at worst as steady as a χ² on (n − 1)/3 degrees of freedom.
_ROWS_PER_DF = 3
# Errors are left as they are if they have under this part of the spread that sampling alone gives, and
# that has less than this chance.
_TOO_ALIKE, _CHANCE = 0.5, 1e-3
# In the logarithm of the trigamma function, before a last Newton step.
_TOLERANCE = 1e-6


def variance_sums(rows: Rows) -> Array:
    """By bin, the sums of 1, e, e² and e's sampling variance, where e is unbiased for the log variance."""
    assert isinstance(rows, StudentRows)
    half, log_square = rows.df / 2, 2 * rows.log_s
    e = log_square - (digamma(half) - np.log(half))
    # Rows with infinite df go into a last bin, which is dropped.
    bins = np.where(rows.df < MOST_DF, log_square / _BIN_WIDTH + _BINS / 2, _BINS).astype(np.intp)
    terms = (None, e, e * e, np.broadcast_to(zeta(2, half), e.shape))
    return np.array([np.bincount(bins, each, _BINS + 1)[:_BINS] for each in terms], float)


def variance_prior(sums: Array) -> NoiseFields:
    """Smyth's d₀ and s₀², as a prior's `noise` has them. A d₀ of 0 leaves the errors as they are."""
    median = int(sums[0].cumsum().searchsorted(sums[0].sum() / 2))
    count, total, squares, sampling = sums[:, max(median - _ROUNDING_BINS, 0) :].sum(axis=1).tolist()
    if count < _LEAST_ROWS:
        return {"variance_df": 0.0}
    mean, expected, freedom = total / count, sampling / count, (count - 1) / _ROWS_PER_DF
    spread = max(squares - total * mean, 0.0) / (count - 1)
    # Such errors are t statistics given with s = 1, or have been pooled or moderated already.
    if spread < _TOO_ALIKE * expected and chdtr(freedom, freedom * spread / expected) < _CHANCE:
        return {"variance_df": 0.0}
    excess = max(spread - expected, 0.0) + max(spread, expected) * _DOUBT_ROWS / count
    # A mean that came out too low makes every row too sure at once, so it is raised by its own variance.
    mean += max(spread, expected) / count
    df, scale = np.ravel(inverse_chi_square(np.array([mean]), np.array([excess]))).tolist()
    return {"variance_df": df, "variance_scale": min(max(scale, SMALLEST**2), LARGEST**2)}


def inverse_chi_square(mean: Array, variance: Array) -> tuple[Array, Array]:
    """The degrees of freedom and the scale under which its logarithm has this mean and variance."""

    def equations(chosen: Indices) -> Equation:
        def equation(half: Array) -> tuple[Array, Array]:
            trigamma = zeta(2, half)
            return np.log(variance[chosen] / trigamma), 2 * zeta(3, half) / trigamma

        return equation

    # The trigamma function lies between 1/x and 1/x + 1/x².
    low, high = 1 / variance, 1 / variance + 1 / np.sqrt(variance)
    half = solve_increasing(equations, low + np.minimum(high - low, 0.5), low, high, _TOLERANCE)
    return np.minimum(2 * half, MOST_DF), np.exp(mean + digamma(half)) / half


def moderated(rows: StudentRows, variance_df: Floats, variance_scale: Floats) -> StudentRows:
    df = rows.df + variance_df
    s = np.sqrt(np.square(rows.s) * (rows.df / df) + variance_scale * (variance_df / df))
    return rows.of(rows.z, s, df)
