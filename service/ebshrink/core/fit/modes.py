"""Where to look for an estimated mode. The likelihood can have a peak at every cluster of rows.

Candidates are ranked on a sample, but the sample alone never decides between two of them.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Points
from ebshrink.core.numerics.arrays import Array, Indices

# No two peaks of the likelihood are closer than this many of the least s.
RESOLUTION = 0.4
# A candidate is dropped when it trails by this many standard errors of the sampling.
_SAMPLING_ERRORS = 4
# Where a one-sided prior may start: at these quantiles, or so many least spreads before the centre.
_EDGE_LEVELS, _STEPS_BACK = (0.03, 0.1, 0.25, 0.75, 0.9, 0.97), (1, 4)
# The effects behind hits may gather anywhere between them and 0.
_PARTS_OF_EDGE = (0.25, 0.5, 0.75)
# A point mass is tried at so many quantiles, and at so many of the most precise rows.
_QUANTILES, _PRECISE_ROWS = 48, 16
# Its weights there, besides that of one row.
_TRIAL_WEIGHTS = (0.5, 0.08)
# The background's tails fall no further than a normal's would at this z².
_MOST_SURPRISE = 10
# So many of the best places are kept. In a table of up to so many rows, single rows make peaks, and more are.
_LEAST_CLUSTERS, _FEW_ROWS, _FEW_ROWS_CLUSTERS = 4, 100, 30
# So is any place that gains this part of the best one's gain, and more than one row could.
_CONTENDING_PART, _ONE_ROW_GAIN = 0.3, 25
_CENTRING_STEPS = 2
_PLACE_TOLERANCE = 1e-6


def local_maxima(values: Array) -> Indices:
    """Where the values are no lower than their neighbours, highest first."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    return peaks[np.argsort(-values[peaks], kind="stable")]


def best_place(points: Points) -> float:
    """For a point mass alone. Hits have it between their mean and 0, or just past either."""
    mean = weighted_mean(points)
    if not points.selection:
        return mean
    low, high = sorted([mean, float(points.selection.origin)])
    noise = float(np.median(points.s))
    found = scipy.optimize.minimize_scalar(
        lambda place: -points.shifted(place).null_log_likelihood(),
        bounds=(low - noise, high + noise),
        options={"xatol": _PLACE_TOLERANCE * noise},
    )
    return float(found.x)


def weighted_mean(points: Points) -> float:
    precision = points.weight * np.square(points.s.min() / points.s)
    reference = points.z[precision.argmax()]
    return float(reference + precision @ (points.z - reference) / precision.sum())


def best_null_log_likelihood(points: Points) -> float:
    return points.shifted(best_place(points)).null_log_likelihood()


def typical_spread(points: Points) -> float:
    """A length on which the bulk of the rows vary."""
    return float(np.ptp(points.quantiles([0.25, 0.75])) / 2 + np.median(points.s))


def least_spread(points: Points) -> float:
    """The spread whose variance is √2 standard errors, as Σ s⁻⁴ / 2 is the information on a variance."""
    return float(points.s.min() * (points.weight @ (points.s.min() / points.s) ** 4 / 4) ** -0.25)


def candidate_modes(sample: Points, *, symmetric: bool) -> Array:
    """Zero, the usual centres, and the places where a point mass would explain the most."""
    z, s, centre = sample.z, sample.s, weighted_mean(sample)
    modes = [0.0, float(sample.quantiles(0.5)), centre, float(z.mean())]
    if not symmetric:
        # A one-sided prior starts at an edge of the rows, or its own width before their centre.
        modes += [np.min(z + s), np.min(z - s), np.max(z - s), *sample.quantiles(_EDGE_LEVELS)]
        modes += [centre - least_spread(sample) * factor for factor in _STEPS_BACK]
    if sample.selection:
        modes += [part * centre for part in _PARTS_OF_EDGE]
    kept: list[float] = []
    apart, places = RESOLUTION * s.min(), sample.claiming().z
    lowest, highest = places.min(), places.max()
    for mode in [*_clusters(sample), *modes]:
        if (lowest <= mode <= highest or not symmetric) and all(abs(mode - each) > apart for each in kept):
            kept.append(mode)
    return np.array(kept)


def _clusters(sample: Points) -> Array:
    """The places where a point mass gains most on a broad background, best first."""
    z, s, count = sample.z, sample.s, len(sample)
    places = np.union1d(np.sort(z)[:: max(1, count // _QUANTILES)], z[np.lexsort((z, s))[:_PRECISE_ROWS]])
    broad = np.hypot(typical_spread(sample), s)
    height = broad / s * (1 + np.minimum(np.square((z - np.median(z)) / broad), _MOST_SURPRISE))

    def bayes_factors(places: Array) -> Array:
        return np.asarray(height * np.exp(-0.5 * np.square((z - places[:, None]) / s)))

    excess, weights = bayes_factors(places) - 1, np.array([*_TRIAL_WEIGHTS, 1 / (count + 1)])
    gains = np.array([np.log1p(weight * excess).sum(axis=1) for weight in weights])
    gain, weight = gains.max(axis=0), weights[gains.argmax(axis=0), None]
    # Neighbouring places are rivals only if they explain the same rows.
    member = weight * (excess + 1) / (1 + weight * excess)
    shared = np.vecdot(member[1:], member[:-1])
    size = np.vecdot(member, member)
    is_same = (shared > np.sqrt(size[1:] * size[:-1]) / 2) & (count > _FEW_ROWS_CLUSTERS)
    is_beaten = np.append(is_same & (gain[1:] > gain[:-1]), False)
    is_beaten[1:] |= is_same & (gain[1:] <= gain[:-1])
    order = np.flatnonzero(~is_beaten)[np.argsort(-gain[~is_beaten])]
    contending = np.count_nonzero(gain[order] > max(_CONTENDING_PART * gain.max(), _ONE_ROW_GAIN))
    chosen = order[: max(int(contending), _FEW_ROWS_CLUSTERS if count <= _FEW_ROWS else _LEAST_CLUSTERS)]
    places, weight = places[chosen], weight[chosen]
    # EM steps move each place to the middle of its cluster.
    for _ in range(_CENTRING_STEPS * (count > _FEW_ROWS_CLUSTERS)):
        odds = weight * bayes_factors(places)
        precision = odds / (1 - weight + odds) * np.square(s.min() / s)
        places = places + np.vecdot(precision, z - places[:, None]) / precision.sum(axis=1)
    return places


def contenders(
    values: Array, log_marginals: Callable[[int], Array], data: Dataset, *, slack: float
) -> list[int]:
    """The candidates that could be within `slack` of the best on all the rows, best first.

    `values` are their objectives on the sample, and `log_marginals` gives one's terms, row by row.
    """
    order: list[int] = np.argsort(-values, kind="stable").tolist()
    behind, size = values[order[0]] - values, len(data.sample)
    if data.is_small:
        return [each for each in order if behind[each] <= slack]
    leader = log_marginals(order[0])
    errors = _SAMPLING_ERRORS * math.sqrt(size * (1 - size / data.count))
    return [
        each
        for each in order
        if behind[each] <= slack or behind[each] <= slack + errors * np.std(log_marginals(each) - leader)
    ]
