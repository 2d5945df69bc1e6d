"""Where to look for an estimated mode."""

import math

import numpy as np

from ebshrink.core.data.points import Points
from ebshrink.core.fit.search import scalar_maximum
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Indices

# No two peaks of the likelihood are closer than this many of the least s.
RESOLUTION = 0.4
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
# So few rows are all kept as places, neither merged nor moved.
_EACH_ROW_UP_TO = _FEW_ROWS_CLUSTERS
# So is any place that gains this part of the best one's gain, and more than one row could.
_CONTENDING_PART, _ONE_ROW_GAIN = 0.3, 25
_CENTRING_STEPS = 2
_PLACE_TOLERANCE = 1e-6
# Rivals lie within so many standard errors of the best, or at a precise row within this part of the spread.
_RIVAL_ERRORS, _RIVAL_SPREAD = 5, 0.25
# How many are tried on a lattice to each side, and at precise rows.
_LATTICE, _PRECISE_RIVALS = 16, 60


def local_maxima_of(values: Array) -> Indices:
    """Where the values are no lower than their neighbours, highest first."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    return peaks[np.argsort(-values[peaks], kind="stable")]


def best_place(points: Points) -> float:
    """For a point mass alone. Under selection it lies between the rows' mean and 0, or just past either."""
    mean = weighted_mean(points)
    if isinstance(points.rows, NormalRows) and not points.selection:
        return mean
    noise = math.exp(points.log_typical_s)
    ends = [mean, points.selection.origin if points.selection else float(points.quantiles(0.5))]
    return scalar_maximum(
        lambda place: float(points.shifted(place).null_log_likelihood),
        min(ends) - noise,
        max(ends) + noise,
        _PLACE_TOLERANCE * noise,
    )


def weighted_mean(points: Points) -> float:
    precision = points.weight * np.square(points.s.min() / points.s)
    reference = points.z[precision.argmax()]
    return float(reference + precision @ (points.z - reference) / precision.sum())


def best_null_log_likelihood(points: Points) -> Array:
    return np.atleast_1d(points.shifted(best_place(points)).null_log_likelihood)


def least_spread(points: Points) -> float:
    """The spread whose variance is √2 standard errors, as Σ s⁻⁴ / 2 is the information on a variance."""
    return float(points.s.min() * (points.weight @ (points.s.min() / points.s) ** 4 / 4) ** -0.25)


def candidate_modes(sample: Points, *, is_one_sided: bool = False) -> Array:
    """Zero, the usual centres, and the places where a point mass would explain the most."""
    z, s, centre = sample.z, sample.s, weighted_mean(sample)
    modes = [0.0, float(sample.quantiles(0.5)), centre, float(z.mean())]
    if is_one_sided:
        # A one-sided prior starts at an edge of the rows, or its own width before their centre.
        modes += [np.min(z + s), np.min(z - s), np.max(z - s), *sample.quantiles(_EDGE_LEVELS)]
        modes += [centre - least_spread(sample) * factor for factor in _STEPS_BACK]
    if sample.selection:
        modes += [centre + part * (sample.selection.origin - centre) for part in _PARTS_OF_EDGE]
    kept: list[float] = []
    apart, places = RESOLUTION * s.min(), sample.support.z
    lowest, highest = places.min(), places.max()
    for mode in [*_clusters(sample), *modes]:
        if (lowest <= mode <= highest or is_one_sided) and all(abs(mode - each) > apart for each in kept):
            kept.append(mode)
    return np.array(kept)


def _clusters(sample: Points) -> Array:
    """The places where a point mass gains most on a broad background, best first."""
    z, s, count = sample.z, sample.s, len(sample)
    places = np.union1d(np.sort(z)[:: max(1, count // _QUANTILES)], z[np.lexsort((z, s))[:_PRECISE_ROWS]])
    broad = np.hypot(sample.typical_spread, s)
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
    is_same = (shared > np.sqrt(size[1:] * size[:-1]) / 2) & (count > _EACH_ROW_UP_TO)
    is_beaten = np.append(is_same & (gain[1:] > gain[:-1]), False)
    is_beaten[1:] |= is_same & (gain[1:] <= gain[:-1])
    order = np.flatnonzero(~is_beaten)[np.argsort(-gain[~is_beaten])]
    contending = np.count_nonzero(gain[order] > max(_CONTENDING_PART * gain.max(), _ONE_ROW_GAIN))
    chosen = order[: max(int(contending), _FEW_ROWS_CLUSTERS if count <= _FEW_ROWS else _LEAST_CLUSTERS)]
    places, weight = places[chosen], weight[chosen]
    # EM steps move each place to the middle of its cluster.
    for _ in range(_CENTRING_STEPS * (count > _EACH_ROW_UP_TO)):
        odds = weight * bayes_factors(places)
        precision = odds / (1 - weight + odds) * np.square(s.min() / s)
        places = places + np.vecdot(precision, z - places[:, None]) / precision.sum(axis=1)
    return places


def nearby_modes(points: Points, spread: float) -> Array:
    """Shifts from the best mode so far: a lattice of those that the rows allow, and precise rows nearby."""
    resolution, reach = RESOLUTION * points.s.min(), _RIVAL_ERRORS * spread / math.sqrt(points.weight.sum())
    if reach < resolution:
        return np.empty(0)
    count = int(min(reach / resolution, _LATTICE))
    shifts = np.linspace(-reach, reach, 2 * count + 1)
    for within in {reach, max(reach, _RIVAL_SPREAD * spread)}:
        is_precise = (np.abs(points.z) < within) & (points.s < reach)
        shifts = np.append(shifts, points.z[is_precise][np.argsort(points.s[is_precise])[:_PRECISE_RIVALS]])
    return np.unique(np.where(np.abs(shifts) > resolution / 2, shifts, 0.0))
