"""Whether a table is a list of hits, and where its edge lies.

Whatever the effects are, noise blurs z/s by at least 1, so a complete table's sizes |z/s| set in gently.
A list's set in at once. The rows just above the least size are fitted both ways: as an exponential tail of
effects blurred by the noise, and as the same cut off at an edge. A likelihood ratio decides,
helped by where people cut: at round p-values, and mostly on both signs.
"""

import math
from functools import cache, partial

import numpy as np
from scipy.special import log_ndtr, log_softmax, logsumexp, stdtrit

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.numerics.arrays import Array, Floats

_LEAST_ROWS = 10
# Even where an edge is asked for, sizes that start below this are a complete table.
_LEAST_EDGE = 1.0
_ROUND_P, _ROUND_ODDS = np.transpose(list(tuning.ROUND_P_ODDS.items()))
# A row's printed digits may move its size by this much.
_ROUNDING = 0.01
# Sizes are counted in so many bins of this width, above the least.
_BINS, _BIN_WIDTH = 400, 0.02
# The curves: where effects start, over the least size, and how fast they fall away from there.
_ONSETS = np.concatenate([[-20, -9, -6, -4, -3, -2], np.arange(-1.2, 6, 0.3)])
_RATES = np.array([-0.3, 0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.4, 2.0, 3.0, 6.0, 30.0])
# Standard errors that are too large make a complete table's sizes a peak this narrow, and no edge.
_NARROW_PEAKS = np.array([0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7])
# Its middle lies so many of its widths above the least size.
_PEAK_PLACES = np.arange(0.5, 4, 0.25)
# Rounding, or a p-value from another test, blurs an edge by about this, and puts it this far above the least.
_BLUR, _BLURRED_EDGES = 0.12, np.arange(0.1, 0.65, 0.05)


def least_size(data: Dataset) -> float:
    """Of |z/s|, but for a few strays well below the rest."""
    least, of_rest = data.reduce(_least_size, _least), _without_strays(data.sample.rows.size)
    return of_rest if of_rest > least + tuning.STRAY_GAP else least


def edge_at(p: Floats, data: Dataset) -> Array:
    """The |z/s| that has this two-sided p-value, at the rows' median degrees of freedom."""
    return np.asarray(-stdtrit(data.typical_df, p / 2))


def could_have_passed(data: Dataset, edge: float) -> bool:
    return least_size(data) > max(edge - _BLURRED_EDGES[-1] - _BLUR, edge / 2)


def found_edge(data: Dataset, *, only_if_plain: bool) -> float:
    """The likeliest edge. With `only_if_plain`, it is 0 unless the rows clearly have one."""
    low, high = tuning.USUAL_EDGES
    if only_if_plain and (
        data.count < _LEAST_ROWS or not low < _without_strays(data.sample.rows.size) < high
    ):
        return 0.0
    if (least := least_size(data)) < _LEAST_EDGE:
        return 0.0
    counts = data.total(partial(_counts, least))
    count = counts.sum()
    counts *= min(1, tuning.MOST_EDGE_ROWS / count)
    complete, cut = _curves()
    fits = cut @ counts - tuning.RISING_PENALTY * (cut[0, :, 1:].argmax(axis=1) > 0)
    # A sharp edge leaves about one row's room below the least size.
    room = _BIN_WIDTH / (count * math.exp(cut[0, fits[0].argmax(), 1]))
    edges, log_odds = _rounded_edges(data, least, room)
    ratios = fits.max(axis=1) + log_odds - (complete @ counts).max()
    ratios[1:] -= tuning.BLUR_PENALTY
    ratios += math.log(tuning.BOTH_SIGNS_ODDS) * (data.sample.z.min() < 0 < data.sample.z.max())
    needed = (
        tuning.EDGE_RATIO
        + tuning.EDGE_RATIO_OVER_ROWS / counts.sum()
        + tuning.EDGE_RATIO_PER_ROW * counts.sum()
    )
    if only_if_plain and ratios.max() < needed:
        return 0.0
    return float(edges[ratios.argmax()])


def _rounded_edges(data: Dataset, least: float, room: float) -> tuple[Array, Array]:
    """The sharp edge and the blurred ones, each at a round p-value if that is likelier, with log odds."""
    edges, usual = least + np.append(0.0, _BLURRED_EDGES), edge_at(_ROUND_P, data)
    chosen = np.abs(edges[:, None] - usual).argmin(axis=1)
    nearest = usual[chosen]
    rooms = np.append(room, np.full(len(_BLURRED_EDGES), _BLUR / 2))
    odds = _ROUND_ODDS[chosen] * np.exp(-np.maximum(np.abs(edges - nearest) - _ROUNDING, 0) / rooms)
    odds[0] *= nearest[0] < least + _ROUNDING
    return np.where(odds > 1, nearest, edges), np.log1p(odds)


def _without_strays(sizes: Array) -> float:
    strays = int(tuning.STRAY_PART * len(sizes))
    return float(np.partition(sizes, strays)[strays] if strays else sizes.min())


def _least_size(rows: Rows) -> float:
    return float(rows.size.min())


def _least(sizes: list[float]) -> float:
    return min(sizes)


def _counts(least: float, rows: Rows) -> Array:
    """Of the strays, and then of each bin."""
    bins = np.clip((rows.size - least) / _BIN_WIDTH + 1, 0, _BINS + 1).astype(np.intp)
    return np.bincount(bins, minlength=_BINS + 2)[:-1].astype(float)


@cache
def _curves() -> tuple[Array, Array]:
    """The counts' log probabilities: (curves, bins) for a whole table, (edges, curves, bins) for a list."""
    # The first half lies below the least size, where a complete table could have had rows.
    x = _BIN_WIDTH * (np.arange(-_BINS, _BINS) + 0.5)
    gap, rate = x - _ONSETS[:, None, None], _RATES[:, None]
    tails = (log_ndtr(gap - rate) - rate * gap).reshape(-1, len(x))
    peaks = -0.5 * np.square(x / _NARROW_PEAKS[:, None, None] - _PEAK_PLACES[:, None])
    complete = np.vstack([tails, peaks.reshape(-1, len(x))])
    edges = np.vstack([np.where(x > 0, 0.0, -np.inf), log_ndtr((x - _BLURRED_EDGES[:, None]) / _BLUR)])
    complete -= logsumexp(complete, axis=-1, keepdims=True)
    complete[:, _BINS - 1] = logsumexp(complete[:, :_BINS], axis=-1)
    # One edge at a time, to spare memory.
    cut = np.array([log_softmax(tails + edge, axis=-1)[:, _BINS - 1 :].copy() for edge in edges])
    cut[..., 0] = math.log(tuning.STRAY_PART)
    return complete[:, _BINS - 1 :].copy(), cut
