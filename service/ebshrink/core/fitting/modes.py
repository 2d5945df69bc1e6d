"""Where to look for an estimated mode. The likelihood can have a peak at every cluster of rows."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.summary import Layout, Points


def local_maxima(values: Array) -> Indices:
    """Where the values are no lower than their neighbours, highest first."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    return peaks[np.argsort(-values[peaks], kind="stable")]


def weighted_mean(points: Points) -> float:
    """The best place for a point mass alone."""
    precision = points.weight * np.square(points.s.min() / points.s)
    reference = points.z[precision.argmax()]
    return float(reference + precision @ (points.z - reference) / precision.sum())


def best_null_log_likelihood(points: Points) -> float:
    return points.shifted(weighted_mean(points)).null_log_likelihood()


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
    peaks = places if len(sample) <= 30 else places[local_maxima(gain)[: 30 if len(sample) <= 100 else 4]]
    # No two peaks of the likelihood are closer than the noise, and none lies beyond the rows.
    kept: list[float] = []
    apart, lowest, highest = 0.4 * sample.s.min(), sample.z.min(), sample.z.max()
    for mode in [*usual, *peaks]:
        if (lowest <= mode <= highest or not symmetric) and all(abs(mode - each) > apart for each in kept):
            kept.append(mode)
    return np.array(kept)


def nearby_modes(points: Points, reach: float) -> Array:
    """Places within `reach` of the centre where a small point mass could make a peak of its own."""
    is_sharp = (np.abs(points.z) < reach) & (points.s < reach)
    sharpest = points.z[is_sharp][np.argsort(points.s[is_sharp])[:60]]
    count = int(min(reach / (0.4 * points.s.min()), 16))
    return np.union1d(sharpest, np.linspace(-reach, reach, 2 * count + 1) * (count > 0))


def promising_modes(
    objective: Callable[[Points, Layout, float], float], data: Dataset, symmetric: bool
) -> list[float]:
    """Modes worth a full fit, for a family whose `objective(points, layout, precision)` is costly and rough.

    Candidates are ranked on a sample, and the best are refined on all the rows.
    """
    sample = data.sample
    modes = candidate_modes(sample, symmetric)
    values = np.array([objective(sample.shifted(mode), Layout(mode, 1, np.inf), 0.3) for mode in modes])
    spread, resolution = typical_spread(sample), float(sample.s.min()) / math.sqrt(data.count)

    def refined(start: float) -> float:
        layout = data.level_layout(start, 2 * data.step)
        points = data.points(layout)

        # On this scale the search resolves a spike at the start as well as a broad hump beside it.
        @cache
        def loss(place: float) -> float:
            return -objective(points.shifted(resolution * math.sinh(place)), layout, 0.03)

        reach = math.asinh(spread / resolution)
        count = min(5, math.ceil(reach))
        grid = [reach * place / count for place in range(-count, count + 1)]
        while (best := min(grid, key=loss)) in (grid[0], grid[-1]) and len(grid) < 60:
            grid = sorted([*grid, best + math.copysign(0.7, best)])
        near = grid[max(grid.index(best) - 1, 0) : grid.index(best) + 2]
        options = {"xatol": 0.05 / math.cosh(best), "maxiter": 14}
        found = minimize_scalar(loss, bounds=(near[0], near[-1]), method="bounded", options=options).x
        return start + resolution * math.sinh(min(best, found, key=loss))

    promising: list[float] = []
    for index in np.argsort(-values)[: 3 if data.is_small else 2]:
        if values[index] > values.max() - 4 and all(
            abs(modes[index] - each) > spread / 8 for each in promising
        ):
            promising.append(refined(float(modes[index])))
    return [*promising, 0.0] if np.any(values[modes == 0] > values.max() - 30) else promising
