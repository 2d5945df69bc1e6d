"""Where to look for an estimated mode. The likelihood can have a peak at every cluster of rows."""

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.fitting.summary import Points


def weighted_mean(points: Points) -> float:
    """The best place for a point mass alone."""
    precision = points.weight * np.square(points.s.min() / points.s)
    reference = points.z[precision.argmax()]
    return float(reference + precision @ (points.z - reference) / precision.sum())


def typical_spread(points: Points) -> float:
    """A length on which the bulk of the rows vary."""
    return float(np.ptp(points.quantiles([0.25, 0.75])) / 2 + np.median(points.s))


def candidate_modes(sample: Points, symmetric: bool) -> Array:
    """Zero, the usual centres, and the places where a point mass would explain the most."""
    median, spread = float(sample.quantiles(0.5)), typical_spread(sample)
    usual = [0.0, median, weighted_mean(sample), float(sample.z.mean())]
    if not symmetric:
        edges = [np.min(sample.z + sample.s), np.min(sample.z - sample.s), np.max(sample.z - sample.s)]
        usual += [*edges, *sample.quantiles([0.03, 0.1, 0.25, 0.75, 0.9, 0.97])]
    places = np.sort(sample.z)[:: max(1, len(sample) // 48)]
    places = np.unique(np.concatenate([places, sample.z[np.argsort(sample.s)[:16]]]))
    # Against a broad background, a point mass there with a large, a small or a one-row weight.
    broad = np.hypot(spread, sample.s)
    lift = broad / sample.s * (1 + np.minimum(np.square((sample.z - median) / broad), 10))
    ratio = lift * np.exp(-0.5 * np.square((sample.z - places[:, None]) / sample.s))
    gain = np.max([np.log1p(pi * (ratio - 1)).sum(axis=1) for pi in (0.5, 0.08, 0.9 / len(sample))], axis=0)
    padded = np.concatenate([[-np.inf], gain, [-np.inf]])
    is_peak = (gain >= padded[:-2]) & (gain >= padded[2:]) | (len(sample) <= 30)
    peaks = places[is_peak][np.argsort(-gain[is_peak])][: 30 if len(sample) <= 100 else 4]
    return np.unique([*usual, *peaks])
