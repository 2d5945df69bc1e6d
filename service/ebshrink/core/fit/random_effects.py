"""The mean m and variance v of the effects, by the likelihood of the random-effects model z ~ N(m, v + s²).

In a complete table its equations are those of moments, so they hold whatever the effects' shape, and a
sandwich gives their errors. Selected rows need a shape as well, and get profile-likelihood intervals.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, log_expit, ndtri, stdtrit

from ebshrink.core.data.points import Points
from ebshrink.core.fit.parameter_intervals import furthest_allowed
from ebshrink.core.fit.penalty import ALLOWED_DROP
from ebshrink.core.fit.search import Peaks, local_maxima, scalar_maximum
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import TINY, Array, Indices, lazy
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.results import Estimated

# The likelihood in log(v + least s²) can have two peaks, so it is first scanned at so many places.
_SCANNED, _TOLERANCE = 24, 1e-8
# A profile that has not fallen by this many spreads of the rows has no limit.
_FURTHEST = 30.0
# Some effects must be left for the slab.
_MOST_NULL = 1 - 1e-6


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


def of_selected_rows(points: Points, noise: NoiseFields, level: float, is_normal: bool) -> RandomEffects:
    """For rows that are measured from 0, and were kept by the rule in `noise` (Hedges 1992, Stat. Sci. 7).

    Unless the effects are known to be normal, any share of them may be null. The estimates allow for nulls
    where the rows ask for them, and the intervals always do.
    """
    normal = _SelectedEffects(points, noise, has_nulls=False)
    if is_normal:
        return normal.described(level)
    sparse = _SelectedEffects(points, noise, has_nulls=True)
    found = sparse.described(level)
    if sparse.peak.value > normal.peak.value + ALLOWED_DROP:
        return found
    mean, sd = (normal.unit * normal.peak.place[:2]).tolist()
    return RandomEffects(_about(mean, found.mean), _about(sd * sd, found.variance))


def _about(estimate: float, found: Estimated) -> Estimated:
    return Estimated(estimate, min(found.lower, estimate), max(found.upper, estimate))


class _Peak(NamedTuple):
    place: Array
    value: float


class _SelectedEffects:
    """Effects that are 0 with the chance π, and otherwise normal. θ has four parts, not all of them free.

    The first two are m and √v, in spreads of the rows. Those allow a π of up to v / (v + m²), of which it has
    the part sin² θ₃. The last is the logit of the share δ of rows below the edge that were kept, under which
    the selection probability is δ C(1) + (1 − δ) C(0).
    """

    def __init__(self, points: Points, noise: NoiseFields, has_nulls: bool) -> None:
        self.points, self.unit = points, points.typical_spread
        is_below = points.rows.size * noise.get("inflation", 1.0) < noise.get("selected_above", 0.0)
        share = noise.get("selected_share")
        self._below = float(points.weight @ is_below) * (share == ESTIMATE)
        shares = [0.0, 1.0] if self._below else [0.0 if share == ESTIMATE else share]
        rules = [Noise.of(noise if it is None else noise | {"selected_share": it}).rule for it in shares]
        self._selected = [replace(points, selection=None).selected_by(rule) for rule in rules if rule]
        self._is_free = np.array([True, True, has_nulls, self._below > 0])
        self._of_null = self._terms(np.zeros((1, 1)), np.zeros((1, 1)))

    def _terms(self, mean: Array, sd: Array) -> list[Array]:
        """The logarithms of L, and of each rule's C."""
        stack, size = Affine(Normal(self.unit * sd), shift=self.unit * mean), len(mean)
        log_c = [each.log_selected(stack, size) for each in self._selected]
        return [stack.log_evidences(size, self.points.rows), *log_c]

    def log_likelihood(self, places: Array) -> Array:
        mean, sd, angle, logit = places.T[:, :, None]
        second = sd * sd + mean * mean
        pi = _MOST_NULL * np.square(np.sin(angle) * sd) / np.maximum(second, TINY)
        slab_mean = mean / (1 - pi)
        slab = self._terms(slab_mean, np.sqrt(np.maximum(second / (1 - pi) - slab_mean**2, 0.0)))
        log_l, log_c, *of_all = (
            np.logaddexp(np.log(pi) + null, np.log1p(-pi) + own)
            for null, own in zip(self._of_null, slab, strict=True)
        )
        if of_all:
            log_c = np.logaddexp(log_expit(logit) + of_all[0], log_expit(-logit) + log_c)
        return np.asarray((log_l - log_c) @ self.points.weight + self._below * log_expit(logit[:, 0]))

    def maximum(self, start: Array, held: int | None = None) -> _Peak:
        free = np.flatnonzero(self._is_free & (np.arange(len(start)) != held))

        def objective(some: Array, owners: Indices, _: Array | None, tolerance: float) -> tuple[Array, Array]:
            places = np.tile(start, (len(some), 1))
            places[:, free] = some
            return self.log_likelihood(places), np.ones((len(some), 1))

        first = Peaks(
            np.zeros(1, np.intp), start[None, free], np.zeros(1), np.ones((1, 1)), np.zeros(1, bool)
        )
        peak, place = local_maxima(objective, first, is_batched=True), start.copy()
        place[free] = peak.place[0]
        place[1] = abs(place[1])
        return _Peak(place, float(peak.value[0]))

    @lazy
    def peak(self) -> _Peak:
        middle = float(np.average(self.points.z, weights=self.points.weight)) / self.unit
        return self.maximum(np.array([middle, 1.0, 1.0 * self._is_free[2], -1.0]))

    def described(self, level: float) -> RandomEffects:
        """With profile-likelihood intervals."""
        mean, sd, _, logit = self.peak.place.tolist()
        step, allowed = 2 / math.sqrt(self.points.weight.sum()), ndtri((1 + level) / 2) ** 2 / 2

        def limit(axis: int, end: float) -> float:
            def drop(value: float) -> float:
                # A search that starts at an sd of 0, or without nulls, would stay there.
                start = np.array([mean, max(sd, 0.3), 1.0 * self._is_free[2], np.clip(logit, -5, 3)])
                start[axis] = value
                return self.peak.value - self.maximum(start, axis).value

            found = furthest_allowed(drop, self.peak.place[axis], end, step, allowed)
            return math.copysign(math.inf, end) if found == end != 0 else found

        means = self.unit * np.array([mean, limit(0, mean - _FURTHEST), limit(0, mean + _FURTHEST)])
        sds = self.unit * np.array([sd, limit(1, 0.0), limit(1, sd + _FURTHEST)])
        return RandomEffects(Estimated(*means.tolist()), Estimated(*np.square(sds).tolist()))
