"""The prior of the true variances, from estimated standard errors.

Smyth's two parameters come from the mean and variance of log s², through sums that add up across shards.
The one solver then mixes that prior with narrow clusters, which can take any shape.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtr, digamma, zeta

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.weights import best_weights
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.moderation import (
    MOST_CLUSTERS,
    VARIANCE_LIMITS,
    Clusters,
    InverseGammas,
    errors_only,
    inverse_chi_square,
    per_observation,
)
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, scaled
from ebshrink.core.request.declaration import LARGEST

# A variance under this part of a typical one is 0 but for rounding.
_ROUNDING = 1e-10
# The sums are kept in bins of log s², so that such variances can be set aside.
_BIN_WIDTH = 4.0
_ROUNDING_BINS = math.ceil(-math.log(_ROUNDING) / _BIN_WIDTH)
_BINS = 2 * math.ceil(2 * math.log(LARGEST) / _BIN_WIDTH)
_LEAST_ROWS = 4
# The sample variance of n values of log χ² is at worst as steady as a χ² on (n − 1)/3 degrees of freedom.
_ROWS_PER_DF = 3
# Errors are left as they are if they have under this part of the spread that sampling alone gives, and
# that has less than this chance.
_TOO_ALIKE, _CHANCE = 0.5, 1e-3
# Clusters are tried this far apart in log variance, between these quantiles of s², from so many rows.
_STEP, _REACH, _LEAST_CLUSTERED_ROWS = 0.4, (0.01, 0.995), 50


def fitted_moderation(data: Dataset, *, is_per_observation: bool = False) -> NoiseFields:
    data = data.changed(per_observation) if is_per_observation else data
    fields = _smyths_prior(data.total(_variance_sums))
    if (df := fields["variance_df"]) and (clusters := _clusters(data, df, fields["variance_scale"])):
        fields["variance_clusters"] = clusters
    return fields | ({"variance_per_observation": True} if df and is_per_observation else {})


def _variance_sums(rows: Rows) -> Array:
    """By bin, the sums of 1, e, e² and e's sampling variance, where e is unbiased for the log variance."""
    assert isinstance(rows, StudentRows)
    half, log_square = rows.df / 2, 2 * rows.log_s
    e = log_square - (digamma(half) - np.log(half))
    # Rows with infinite df go into a last bin, which is dropped.
    bins = np.where(rows.df < MOST_DF, log_square / _BIN_WIDTH + _BINS / 2, _BINS).astype(np.intp)
    terms = (None, e, e * e, np.broadcast_to(zeta(2, half), e.shape))
    return np.array([np.bincount(bins, each, _BINS + 1)[:_BINS] for each in terms], float)


def _smyths_prior(sums: Array) -> NoiseFields:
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
    excess = max(spread - expected, 0.0) + max(spread, expected) * tuning.VARIANCE_DOUBT_ROWS / count
    # A mean that came out too low makes every row too sure at once, so it is raised by its own variance.
    mean += max(spread, expected) / count
    df, scale = np.ravel(inverse_chi_square(np.array([mean]), np.array([excess]))).tolist()
    return {"variance_df": df, "variance_scale": float(np.clip(scale, *VARIANCE_LIMITS))}


def _clusters(data: Dataset, variance_df: float, variance_scale: float) -> Clusters:
    """None at all, where Smyth's prior alone fits nearly as well."""
    if data.count < _LEAST_CLUSTERED_ROWS:
        return []
    points = data.changed(errors_only).survey(0.0)
    rows = points.rows
    assert isinstance(rows, StudentRows)
    weight = points.weight * (rows.df < MOST_DF / 2) * (np.square(rows.s) > _ROUNDING * variance_scale)
    if weight.sum() < _LEAST_CLUSTERED_ROWS:
        return []
    low, high = 2 * replace(points, weight=weight).quantiles(_REACH, of=rows.log_s)
    variances = np.exp(np.linspace(low, high, min(2 + int((high - low) / _STEP), MOST_CLUSTERS)))
    evidence = InverseGammas.of(variance_df, variance_scale, variances).log_evidence(rows)
    peak = evidence.max(axis=0)
    best = best_weights(
        scaled(evidence, peak), weight, np.append(tuning.SMYTH_COUNT, np.zeros(len(variances)))
    )
    gain = (best.value - weight @ (evidence[0] - peak)) / weight.sum()
    weights = best.weights[1:] * np.interp(gain, tuning.CLUSTER_FADE, (0.0, 1.0))
    return [[*pair] for pair in zip(weights.tolist(), variances.tolist(), strict=True) if pair[0]]


def are_own_errors(s: Array, sample_size: Array) -> bool:
    """Whether s² falls as 1/n, and scatters as the variance of n observations would.

    Smyth's model of s² n must beat one that knows no sampling: log s² normal, about any line in log n.
    """
    is_used = (s > 0) & (sample_size >= 2) & (sample_size % 1 == 0)
    s, n = s[is_used], sample_size[is_used]
    if len(n) < max(_LEAST_ROWS, is_used.size / 2) or not np.ptp(n):
        return False
    rows = per_observation(StudentRows.of(0 * s, s, n - 1))
    assert isinstance(rows, StudentRows)
    prior = _smyths_prior(_variance_sums(rows))
    if not prior["variance_df"]:
        return False
    sampled = InverseGammas.of(prior["variance_df"], prior["variance_scale"], np.empty(0)).log_evidence(rows)
    line = np.polynomial.Polynomial.fit(np.log(n), 2 * np.log(s), 1)
    known = -len(n) * (np.log(np.std(2 * np.log(s) - line(np.log(n)))) + 0.5 + LOG_ROOT_TWO_PI)
    return bool(sampled.sum() > known + tuning.FREEDOM_GAIN)
