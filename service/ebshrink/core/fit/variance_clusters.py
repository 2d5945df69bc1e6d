"""Moderation where the true variances do not follow one scaled inverse χ² (Lu and Stephens 2016).

Their prior is then a mixture of Smyth's and of narrow clusters. Each row's posterior is matched by one scaled
inverse χ², so its noise is still a t. A row that may belong to several clusters gets few degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import betaln, digamma, softmax, zeta

from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.tiles import tabulate
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import LEAST_DF
from ebshrink.core.fit.weights import best_weights, scaled
from ebshrink.core.likelihoods.moderation import ROUNDING, inverse_chi_square
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Array

# A weight and a variance for each.
Clusters: TypeAlias = Sequence[Sequence[float]]

# Each cluster is a scaled inverse χ² with these degrees of freedom. Saved priors rest on the number.
_CLUSTER_DF = 20.0
# They are tried this far apart in log variance, between these quantiles of s².
_STEP, _REACH, MOST_CLUSTERS = 0.4, (0.01, 0.995), 60
# Smyth's prior keeps this many rows of credit, for variances unlike any that were seen.
_CREDIT = 10.0
_LEAST_ROWS = 50
# Clusters must gain this much log-likelihood on Smyth's prior alone, and more for each degree of freedom:
# they are slower, and a mild misfit matters little to rows that know their own variance well.
_PLAIN_GAIN, _GAIN_PER_DF = 8.0, 0.0125
# In the logarithms of s² and df.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _InverseGammas:
    """Priors of the true variance, as columns. The first is Smyth's."""

    shape: Array
    scale: Array

    @classmethod
    def of(cls, variance_df: float, variance_scale: float, variances: Array) -> "_InverseGammas":
        shape = np.append(variance_df, np.full(len(variances), _CLUSTER_DF))[:, None] / 2
        return cls(shape, shape * np.append(variance_scale, variances)[:, None])

    def log_evidence(self, rows: StudentRows) -> Array:
        """The log density of log s², which is that of an F."""
        half = rows.df / 2
        odds = self.scale / (half * np.square(rows.s))
        return np.asarray(-self.shape * np.log1p(1 / odds) - half * np.log1p(odds) - betaln(self.shape, half))

    def log_variance(self, rows: StudentRows) -> tuple[Array, Array]:
        """The mean and variance of the logarithm of each row's true variance, given its s."""
        shape = self.shape + rows.df / 2
        return np.log(self.scale + rows.df / 2 * np.square(rows.s)) - digamma(shape), zeta(2, shape)


def variance_clusters(data: Dataset, variance_df: float, variance_scale: float) -> Clusters:
    """None at all, unless the rows plainly reject Smyth's prior."""
    if data.count < _LEAST_ROWS:
        return []
    points = data.changed(_errors_only).survey(0.0)
    rows = points.rows
    assert isinstance(rows, StudentRows)
    weight = points.weight * (rows.df < MOST_DF / 2) * (np.square(rows.s) > ROUNDING * variance_scale)
    if weight.sum() < _LEAST_ROWS:
        return []
    low, high = 2 * replace(points, weight=weight).quantiles(_REACH, of=rows.log_s)
    variances = np.exp(np.linspace(low, high, min(2 + int((high - low) / _STEP), MOST_CLUSTERS)))
    evidence = _InverseGammas.of(variance_df, variance_scale, variances).log_evidence(rows)
    peak = evidence.max(axis=0)
    best = best_weights(scaled(evidence, peak), weight, np.append(_CREDIT, np.zeros(len(variances))))
    if best.value - weight @ (evidence[0] - peak) < _PLAIN_GAIN + _GAIN_PER_DF * np.sum(weight * rows.df):
        return []
    return [
        [each, variance]
        for each, variance in zip(best.weights[1:].tolist(), variances.tolist(), strict=True)
        if each
    ]


def moderated_in_clusters(
    rows: StudentRows, variance_df: float, variance_scale: float, clusters: Clusters
) -> StudentRows:
    weights, variances = np.transpose(clusters)
    priors = _InverseGammas.of(variance_df, variance_scale, variances)
    log_weights = np.log(np.append(1 - weights.sum(), weights))[:, None]

    def logs(some: Rows) -> Array:
        assert isinstance(some, StudentRows)
        shares = softmax(log_weights + priors.log_evidence(some), axis=0)
        means, spreads = priors.log_variance(some)
        mean = (shares * means).sum(axis=0)
        # The noise's tails come from the clusters above the mean, so their spread stands for both sides.
        spreads = spreads + 2 * np.square(np.maximum(means - mean, 0.0))
        return np.log(inverse_chi_square(mean, (shares * spreads).sum(axis=0)))

    df, variance = np.exp(tabulate(logs, _errors_only(rows), symmetric=False, tolerance=_TOLERANCE))
    return rows.of(rows.z, np.sqrt(variance), np.maximum(df, LEAST_DF))


def _errors_only(rows: Rows) -> Rows:
    return replace(rows, z=np.zeros(len(rows)))
