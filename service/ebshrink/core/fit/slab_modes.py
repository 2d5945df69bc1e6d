"""The best spike and slab with its mode free.

1. Rank the candidate modes on a sample, and climb there from each that could win.
2. Follow each peak that could win to its top on all the rows.
3. Look in all the rows for what a sample misses: a few precise rows, or one far below the rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Points
from ebshrink.core.fit.modes import (
    RESOLUTION,
    best_place,
    candidate_modes,
    contenders,
    least_spread,
    local_maxima,
    typical_spread,
)
from ebshrink.core.fit.profile import Trials
from ebshrink.core.fit.scale_search import RANKING_TOLERANCE
from ebshrink.core.fit.slab_search import SlabFit, SlabSearch, best_of
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.model import Model

# What a climb can add to a start, besides half the root of the rows; and to a peak or a rival.
_START_SLACK, _PEAK_SLACK = 3.0, 1.0
# So many starts are climbed even if they lie within the noise of a peak already found.
_LEAST_STARTS = 3
# Two climbs that end this close in value have found the same peak.
_SAME_PEAK = 0.01
# A summary serves while the mode moves less than this many of its least s; for a point mass, the second.
_SLAB_MOVE, _POINT_MOVE = 0.25, 1e-4
# The least s is taken at this quantile.
_PRECISE_LEVEL = 0.02
# The mode stays once a move gains less than this.
_FLAT, _MOST_MOVES = 2e-4, 8
# Rivals lie within so many standard errors of the best, or at a precise row within this part of the spread.
_RIVAL_ERRORS, _RIVAL_SPREAD = 5, 0.25
# How many are tried on a lattice to each side and at precise rows, and how many are followed.
_LATTICE, _PRECISE_ROWS, _MOST_RIVALS = 16, 60, 3
# Beside a point mass the slab is wider, by up to this in log scale.
_WIDENING = 0.3
# No row lies more than so many of its s below a one-sided prior's mode.
_NOISE_REACH = 6


def best_mode(search: SlabSearch, data: Dataset) -> SlabFit:
    fits = [_followed(search, data, peak.mode) for peak in _peaks_on_sample(search, data)]
    best, points = max(fits, key=lambda each: each[0].objective)
    return best_of(
        [best, *(_followed(search, data, mode)[0] for mode in _rivals(search, data, best, points))]
    )


def _peaks_on_sample(search: SlabSearch, data: Dataset) -> list[SlabFit]:
    sample = data.sample

    def contending(fits: Sequence[SlabFit], slack: float) -> list[SlabFit]:
        def log_marginals(index: int) -> Array:
            fit = fits[index]
            assert fit.scale is not None
            return (
                Model(fit.pi, search.form.build(fit.scale, fit.shape), fit.mode)
                .given(sample.rows)
                .log_marginal
            )

        values = np.array([fit.objective for fit in fits])
        return [fits[index] for index in contenders(values, log_marginals, data, slack=slack)]

    modes = candidate_modes(sample, symmetric=search.form.symmetric)
    # The least shape has the sharpest peak, which can favour quite another mode than a middling one.
    shapes = np.unique([search.shapes[0], np.median(search.shapes)])
    centre, noise = float(np.median(sample.z)), float(np.median(sample.s))
    trials = Trials(np.tile(shapes, len(modes)), shift=(modes - centre).repeat(len(shapes)))
    starts = search.starts(search.profile(sample.shifted(centre)), trials, centre)
    # Modes are ranked apart at each shape, as the best shape for one mode may lie between them.
    slack = _START_SLACK + math.sqrt(len(sample)) / 2
    by_shape = [contending(starts[first :: len(shapes)], slack) for first in range(len(shapes))]
    by_shape.sort(key=lambda ranked: -ranked[0].objective)
    peaks: list[SlabFit] = []
    for rank, start in enumerate(chain(*by_shape)):
        apart = RESOLUTION * sample.s.min() if rank < min(_LEAST_STARTS, len(by_shape[0])) else noise
        if all(abs(start.mode - peak.mode) > apart for peak in peaks):
            peak = search.climbed(
                sample.shifted(start.mode), start, free_mode=True, tolerance=RANKING_TOLERANCE
            )
            if all(
                abs(peak.objective - other.objective) > _SAME_PEAK or abs(peak.mode - other.mode) > noise
                for other in peaks
            ):
                peaks.append(peak)
    return contending(peaks, _PEAK_SLACK)


def _followed(search: SlabSearch, data: Dataset, mode: float) -> tuple[SlabFit, Points]:
    """The peak on all the rows, summarised afresh as the mode moves, and the last points measured from it."""
    for _ in range(_MOST_MOVES):
        points = data.points(search.layout(data, mode, folded=False))
        fit = held = search.at_mode(data, mode, folded=False)
        if fit.scale is not None:
            fit = search.climbed(points, fit, free_mode=True)
        elif not search.form.symmetric:
            # A narrow one-sided slab adds spread only if the mode steps back by the slab's mean.
            width = search.scale or least_spread(points)
            start = replace(fit, pi=0.0, scale=width, mode=mode - width)
            fit = search.climbed(points.shifted(-width), start, free_mode=True)
        shift = best_place(points)
        fit = search.or_point_mass(fit, points.shifted(shift), mode + shift)
        moved, mode = fit.mode - mode, fit.mode
        least_s = points.quantiles(_PRECISE_LEVEL, of=points.s)
        if fit.scale and (data.is_small or fit.objective < held.objective + _FLAT):
            break
        # A slab that did not help at the old mode may help at the new one.
        if abs(moved) < (_SLAB_MOVE if fit.scale else _POINT_MOVE) * least_s:
            break
    return fit, points.shifted(moved)


def _rivals(search: SlabSearch, data: Dataset, best: SlabFit, points: Points) -> Iterator[float]:
    """Modes that a few rows could make as good as the best, from which the points are measured."""
    lowest = float(np.min(points.z + _NOISE_REACH * points.s))
    if lowest < 0 and not (search.form.symmetric or data.is_small):
        yield best.mode + lowest
    spread, resolution = typical_spread(data.sample), RESOLUTION * points.s.min()
    reach = _RIVAL_ERRORS * spread / math.sqrt(data.count)
    if search.pi == 0 or reach < resolution:
        return
    count = int(min(reach / resolution, _LATTICE))
    shifts = np.linspace(-reach, reach, 2 * count + 1)
    for within in {reach, max(reach, _RIVAL_SPREAD * spread)}:
        is_precise = (np.abs(points.z) < within) & (points.s < reach)
        shifts = np.union1d(shifts, points.z[is_precise][np.argsort(points.s[is_precise])[:_PRECISE_ROWS]])
    log_scale = math.log(best.scale or spread) + np.array([0.0, _WIDENING]) * (search.scale is None)
    profile, trials = (
        search.profile(points),
        Trials(np.full(2 * len(shifts), best.shape), shift=shifts.repeat(2)),
    )
    value, slab_weight = profile(trials, np.tile(log_scale, len(shifts)), tolerance=RANKING_TOLERANCE)
    value = np.where(slab_weight < 1, value + profile.constant(trials), -np.inf).reshape(-1, 2).max(axis=1)
    peaks = local_maxima(value)
    peaks = peaks[(value[peaks] > best.objective - _PEAK_SLACK) & (np.abs(shifts[peaks]) > resolution / 2)]
    yield from (best.mode + shifts[peaks[:_MOST_RIVALS]]).tolist()
