"""Moderation where the true variances do not follow one scaled inverse χ² (Lu and Stephens 2016).

Their prior is then a mixture of Smyth's and of narrow clusters. Each row keeps Smyth's degrees of freedom,
and gets the s under which a high moment of its true variance is the mixture's. That matches the noise in
its tails, where discoveries are made.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import betaln, logsumexp

from ebshrink.core.arrays import Array
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.weights import best_weights, scaled
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.moderation import ROUNDING, moderated
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.tiles import tabulate

# A weight and a variance for each.
Clusters: TypeAlias = Sequence[Sequence[float]]

# Each cluster is a scaled inverse χ² with these degrees of freedom. Saved priors rest on the number.
_CLUSTER_DF = 20.0
# They are tried this far apart in log variance, between these quantiles of s².
_STEP, _REACH, MOST_CLUSTERS = 0.4, (0.01, 0.995), 60
# Smyth's prior keeps this many rows of credit, for variances unlike any that were seen.
_CREDIT = 10.0
# Clusters need so many rows, and must gain this much log-likelihood on Smyth's prior alone.
_LEAST_ROWS, _PLAIN_GAIN = 50, 8.0
# The moment's order is this part of the highest that is finite, but no more than this.
_ORDER_PART, _MOST_ORDER = 2 / 3, 2.0
# In log s.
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

    def log_moment(self, rows: StudentRows, order: Array) -> Array:
        """Of each row's true variance, given its s, but for a term that only the order changes."""
        half = rows.df / 2
        scale = self.scale + half * np.square(rows.s)
        return np.asarray(order * np.log(scale) + betaln(self.shape + half - order, order))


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
    if best.value - weight @ (evidence[0] - peak) < _PLAIN_GAIN:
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

    def log_factor(some: Rows) -> Array:
        """From Smyth's moderated s to the mixture's."""
        assert isinstance(some, StudentRows)
        least_shape = (min(variance_df, _CLUSTER_DF) + some.df) / 2
        order = np.minimum(_ORDER_PART * least_shape, _MOST_ORDER)
        joint, moments = log_weights + priors.log_evidence(some), priors.log_moment(some, order)
        mixed = logsumexp(joint + moments, axis=0) - logsumexp(joint, axis=0)
        return np.asarray((mixed - moments[:1]) / (2 * order))

    (factor,) = tabulate(log_factor, _errors_only(rows), symmetric=False, tolerance=_TOLERANCE)
    plain = moderated(rows, variance_df, variance_scale)
    return replace(plain, s=plain.s * np.exp(factor))


def _errors_only(rows: Rows) -> Rows:
    return replace(rows, z=np.zeros(len(rows)))
