"""The mean m and variance v of the effects, by the likelihood of the random-effects model z ~ N(m, v + s²).

In a complete table its equations are those of moments, so they hold whatever the effects' shape, and a
sandwich gives their errors. Selected rows need the shape as well, and get profile-likelihood intervals.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, log_expit, ndtri, stdtrit

from ebshrink.core.data.points import Points
from ebshrink.core.fit.parameter_intervals import furthest_allowed
from ebshrink.core.fit.search import Peaks, local_maxima, scalar_maximum
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.results import Estimated

# The likelihood in log(v + least s²) can have two peaks, so it is first scanned at so many places.
_SCANNED, _TOLERANCE = 24, 1e-8
# A profile that has not fallen by this many spreads of the rows has no limit.
_FURTHEST = 30.0


class RandomEffects(NamedTuple):
    mean: Estimated
    variance: Estimated


def of_complete_rows(points: Points, level: float) -> RandomEffects:
    """For at least two rows, whose s² is the variance of their noise."""
    unit = math.exp(points.log_typical_s)
    z, noise, count = points.z / unit, np.square(points.s / unit), points.weight
    n, least = float(count.sum()), float(noise.min())

    def profile(place: float) -> tuple[float, float, Array]:
        w = 1 / (max(math.exp(place) - least, 0.0) + noise)
        mean = float((count * w) @ z / (count @ w))
        return float(count @ (np.log(w) - w * np.square(z - mean))), mean, w

    places = np.linspace(math.log(least), math.log(2 * least + np.ptp(z) ** 2), _SCANNED)
    peak = int(np.argmax([profile(each)[0] for each in places]))
    low, high = places[max(peak - 1, 0)], places[min(peak + 1, _SCANNED - 1)]
    place = scalar_maximum(lambda each: profile(each)[0], low, high, _TOLERANCE)
    is_inside = profile(place)[0] > profile(places[0])[0]
    variance, (_, mean, w) = (math.exp(place) - least) * is_inside, profile(place if is_inside else places[0])

    # Each error is the larger of the model's and the sandwich's, much as in Knapp and Hartung (2003).
    influence = w * (z - mean) / (count @ w)
    error = math.sqrt(max(1 / (count @ w), count @ influence**2) * n / (n - 1))
    # Unequal weights count as fewer rows (Kish).
    reach = float(stdtrit(max(float((count @ w) ** 2 / (count @ w**2)), min(n, 4)) - 1, (1 + level) / 2))
    # Skewed effects leave the mean further out on their long side (Hall 1992, JRSS B 54).
    lean = float(count @ (influence / error) ** 3)
    skew = max(abs(lean), _TOLERANCE)
    longer = max(3 / skew * (1 - math.cbrt(1 - skew * (reach + skew / 6))), reach)
    ends = mean - (longer if lean < 0 else reach) * error, mean + (reach if lean < 0 else longer) * error

    # v + s² for a typical row is taken as a scaled χ², with the df that give it its error (Satterthwaite).
    information = float(count @ w**2)
    total, scores = float(count @ w / information), np.square(w * (z - mean)) - w
    df = max(2 * total**2 / max(2 / information, float(count @ scores**2) / information**2) - 1, 1.0)
    limits = variance + total * ((df + 1) / chdtri(df, [(1 - level) / 2, (1 + level) / 2]) - 1)
    return RandomEffects(
        Estimated(*(unit * each for each in (mean, *ends))),
        Estimated(*(unit**2 * np.array([variance, limits[0].clip(0, variance), limits[1]])).tolist()),
    )


def of_selected_rows(points: Points, noise: NoiseFields, level: float) -> RandomEffects:
    """For rows that are measured from 0, and were kept by the rule in `noise` (Hedges 1992, Stat. Sci. 7).

    θ holds m and √v in spreads of the rows, and then the logit of a share that is to be estimated. With that
    share δ, the selection probability is δ C(1) + (1 − δ) C(0).
    """
    unit, weight, n = points.typical_spread, points.weight, float(points.weight.sum())
    is_below = points.rows.size * noise.get("inflation", 1.0) < noise.get("selected_above", 0.0)
    below = float(weight @ is_below) * (noise.get("selected_share") == ESTIMATE)
    shares = [0.0, 1.0] if below else [each if (each := noise.get("selected_share")) != ESTIMATE else 0.0]
    rules = [Noise.of(noise | {"selected_share": it} if it is not None else noise).rule for it in shares]
    selected = [replace(points, selection=None).selected_by(rule) for rule in rules if rule]

    def log_likelihood(places: Array) -> Array:
        mean, sd = unit * places[:, :1], unit * np.abs(places[:, 1:2])
        stack, size = Affine(Normal(sd), shift=mean), len(places)
        log_c, *of_all = (each.log_selected(stack, size) for each in selected)
        kept = np.zeros(1)
        if of_all:
            kept = log_expit(places[:, 2])
            log_c = np.logaddexp(kept[:, None] + of_all[0], log_expit(-places[:, 2:]) + log_c)
        return np.asarray((stack.log_evidences(size, points.rows) - log_c) @ weight + below * kept)

    def maximum(start: Array, held: int | None = None) -> tuple[Array, float]:
        free = np.flatnonzero(np.arange(len(start)) != held)

        def objective(some: Array, owners: Indices, _: Array | None, tolerance: float) -> tuple[Array, Array]:
            places = np.tile(start, (len(some), 1))
            places[:, free] = some
            return log_likelihood(places), np.ones((len(some), 1))

        first = Peaks(
            np.zeros(1, np.intp), start[None, free], np.zeros(1), np.ones((1, 1)), np.zeros(1, bool)
        )
        peak, place = local_maxima(objective, first, is_batched=True), start.copy()
        place[free] = peak.place[0]
        return place, float(peak.value[0])

    middle = float(np.average(points.z, weights=weight)) / unit
    best, top = maximum(np.array([middle, 1.0, -1.0][: 2 + bool(below)]))
    best[1] = abs(best[1])

    def limit(axis: int, end: float) -> float:
        def drop(value: float) -> float:
            # A search that starts at an sd of 0 would stay there.
            start = np.array([best[0], max(best[1], 0.3), *best[2:].clip(-5, 3)])
            start[axis] = value
            return top - maximum(start, axis)[1]

        found = furthest_allowed(drop, best[axis], end, 2 / math.sqrt(n), ndtri((1 + level) / 2) ** 2 / 2)
        return unit * float(math.copysign(math.inf, end) if found == end != 0 else found)

    mean = Estimated(unit * float(best[0]), limit(0, best[0] - _FURTHEST), limit(0, best[0] + _FURTHEST))
    sds = unit * float(best[1]), limit(1, 0.0), limit(1, best[1] + _FURTHEST)
    return RandomEffects(mean, Estimated(*(each**2 for each in sds)))
