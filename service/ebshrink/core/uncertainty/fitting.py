"""Fits the priors with the fewest and the most nulls that the rows allow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.distributions.gaussian import Normal
from ebshrink.core.distributions.mixture import Shifted
from ebshrink.core.fitting.summary import Points
from ebshrink.core.fitting.weights import best_weights, scaled
from ebshrink.core.uncertainty.scoring import Uncertainty


@dataclass(frozen=True)
class Evidence:
    """What one fit saw: signed stand-ins for its rows, measured from `mode`."""

    points: Points
    mode: float
    reference: float
    mode_is_fitted: bool


def fit_uncertainty(evidence: Sequence[Evidence]) -> list[Uncertainty]:
    return [_fit(each) for each in evidence]


def _likelihood(points: Points, mean: Array, sd: Array) -> Array:
    table = points.rows.posterior(Shifted(Normal(sd[:, None]), mean[:, None])).log_evidence
    return scaled(table, table.max(axis=0))


def _fit(evidence: Evidence) -> Uncertainty:
    points = evidence.points
    count = points.weight.sum()
    unit = float(np.exp(points.weight @ points.rows.log_s / count))
    least = points.s.min() * count**-0.25 / unit
    sd = np.geomspace(least, 4 * np.hypot(points.z, points.s).max() / unit, 16)
    breadth = sd / np.hypot(1, sd)
    likelihood = np.column_stack([_likelihood(points, 0 * sd, sd * unit), breadth])
    weight = best_weights(likelihood, np.append(points.weight, 4.0), np.full(16, 1 / 32)).weights
    broad = np.column_stack([weight, 0 * sd, sd])

    points = points.shifted(evidence.reference - evidence.mode)
    reach = np.arcsinh(2 * np.hypot(points.z, points.s).max() / unit)
    mean = np.append(np.sinh(np.linspace(-reach, reach, 31)), 0.0)
    sd = np.abs(mean) * reach / 30
    sd[-1] = 10 * mean.max()
    credit = np.zeros(32)
    credit[[15, -1]] = 9, 0.1
    weight = best_weights(_likelihood(points, mean * unit, sd * unit), points.weight, credit).weights
    cautious = np.column_stack([weight, mean, sd])[(weight > 0) & (credit < 9)]
    return Uncertainty(unit, evidence.mode, evidence.reference, float(weight[15]), broad, cautious)
