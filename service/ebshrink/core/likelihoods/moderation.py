"""Moderated variances (Smyth 2004, Stat. Appl. Genet. Mol. Biol. 3).

Each s² is the row's true variance times χ²(df)/df, and the true variances follow a scaled inverse χ², or a
mixture of that and of narrow clusters (Lu and Stephens 2016). Each row's posterior is matched by one scaled
inverse χ², so its noise is still a t. A row that may belong to several clusters gets few degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import betaln, digamma, softmax, zeta

from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.tiles import tabulate
from ebshrink.core.likelihoods.base import NoiseFields, NoiseModel
from ebshrink.core.likelihoods.student import LEAST_DF, MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.numerics.roots import Equation, solve_increasing
from ebshrink.core.request.declaration import LARGEST, SMALLEST, Kind, option
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import number_in

# A weight and a variance for each.
Clusters: TypeAlias = Sequence[Sequence[float]]
MOST_CLUSTERS = 60
VARIANCE_LIMITS = SMALLEST**2, LARGEST**2
# Each cluster is a scaled inverse χ² with these degrees of freedom. Saved priors rest on the number.
_CLUSTER_DF = 20.0
# In the logarithms of s², of df and of the trigamma function.
_TOLERANCE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Moderation(NoiseModel):
    variance_df: float = option(
        Kind.NUMBER, "The df that moderation adds to each row's; 0 for none.", within=(0, MOST_DF)
    )
    variance_scale: float | None = option(
        Kind.NUMBER, "The variance that each s² is moderated towards.", within=VARIANCE_LIMITS, default=None
    )
    variance_clusters: Clusters | None = option(
        Kind.CELLS,
        "A weight and a variance for each cluster of variances, if there are several.",
        default=None,
    )

    variance_per_observation: bool = option(
        Kind.FLAG, "These variances are of single observations: s² × sample_size.", default=False
    )

    @classmethod
    def checked(cls, fields: NoiseFields, place: str) -> NoiseFields:
        if "variance_clusters" in fields:
            clusters = _clusters(fields["variance_clusters"], f"{place}.variance_clusters")
            fields = fields | {"variance_clusters": clusters}
        if bool(fields.get("variance_df")) != ("variance_scale" in fields):
            raise InputError("a variance_df above 0 and a variance_scale need each other", place)
        if fields.get("variance_clusters") and not fields.get("variance_df"):
            raise InputError("variance_clusters need a variance_df above 0", place)
        return fields

    def applied(self, rows: Rows) -> Rows:
        if not (isinstance(rows, StudentRows) and self.variance_scale):
            return rows
        if not self.variance_per_observation:
            return self._moderated(rows, self.variance_scale)
        moderated = self._moderated(per_observation(rows), self.variance_scale)
        return replace(moderated, s=moderated.s / np.sqrt(rows.df + 1))

    def _moderated(self, rows: Rows, scale: float) -> StudentRows:
        assert isinstance(rows, StudentRows)
        if self.variance_clusters:
            return _in_clusters(rows, self.variance_df, scale, self.variance_clusters)
        df = rows.df + self.variance_df
        variance = np.square(rows.s) * (rows.df / df) + scale * (self.variance_df / df)
        return rows.of(rows.z, np.sqrt(variance), df)


def _clusters(given: object, place: str) -> Clusters:
    if not (
        isinstance(given, list | tuple)
        and len(given) <= MOST_CLUSTERS
        and all(isinstance(each, list | tuple) and len(each) == 2 for each in given)
    ):
        raise InputError(f"must be a list of up to {MOST_CLUSTERS} pairs of a weight and a variance", place)
    clusters = [
        [number_in(weight, place, 0, 1), number_in(variance, place, *VARIANCE_LIMITS)]
        for weight, variance in given
    ]
    if sum(weight for weight, _ in clusters) >= 1:
        raise InputError("the weights must sum to less than 1", place)
    return clusters


@dataclass(frozen=True)
class InverseGammas:
    """Priors of the true variance, as columns. The first is Smyth's."""

    shape: Array
    scale: Array

    @classmethod
    def of(cls, variance_df: float, variance_scale: float, variances: Array) -> "InverseGammas":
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


def _in_clusters(
    rows: StudentRows, variance_df: float, variance_scale: float, clusters: Clusters
) -> StudentRows:
    weights, variances = np.transpose(clusters)
    priors = InverseGammas.of(variance_df, variance_scale, variances)
    log_weights = np.log(np.append(1 - weights.sum(), weights))[:, None]

    def logs(some: Rows) -> Array:
        assert isinstance(some, StudentRows)
        shares = softmax(log_weights + priors.log_evidence(some), axis=0)
        means, spreads = priors.log_variance(some)
        mean = (shares * means).sum(axis=0)
        # The noise's tails come from the clusters above the mean, so their spread stands for both sides.
        spreads = spreads + 2 * np.square(np.maximum(means - mean, 0.0))
        return np.log(inverse_chi_square(mean, (shares * spreads).sum(axis=0)))

    df, variance = np.exp(
        tabulate(logs, errors_only(rows), symmetric=False, tolerance=_TOLERANCE, cost=len(weights))
    )
    return rows.of(rows.z, np.sqrt(variance), np.maximum(df, LEAST_DF))


def per_observation(rows: Rows) -> Rows:
    """With the sd of each row's df + 1 observations in place of its s."""
    assert isinstance(rows, StudentRows)
    return replace(rows, s=rows.s * np.sqrt(rows.df + 1))


def errors_only(rows: Rows) -> Rows:
    return replace(rows, z=np.zeros(len(rows)))
