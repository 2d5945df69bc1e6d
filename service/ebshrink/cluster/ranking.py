"""Running means of error rates over rows that are never in one place, for s_value and q_value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.numerics.arrays import Array

# Each thinning overlooks at most this share of the rows at or below any rate.
_SLACK = 5e-5


@dataclass(frozen=True, eq=False)
class RateCurve:
    """Rows moved up to a few ascending `rates`: their `counts`, and the `sums` of their true rates."""

    rates: Array
    counts: Array
    sums: Array

    def running_means(self, rates: Array) -> Array:
        """For each of the curve's own rows, the mean of the rates that are no larger. NaN stays NaN."""
        means = np.minimum(self.sums.cumsum() / self.counts.cumsum(), self.rates)
        # Sorting first is several times quicker than searching in the rows' order.
        order, places = np.argsort(rates), np.empty(len(rates), np.intp)
        places[order] = np.minimum(np.searchsorted(self.rates, rates[order]), len(means) - 1)
        # Another machine may have rounded the same row's rate differently.
        places -= (self.rates[places] > rates * (1 + 1e-13)) & (places > 0)
        return np.where(np.isnan(rates), np.nan, means[places])


def curve_of(rates: Array) -> RateCurve | None:
    rates = np.sort(rates[~np.isnan(rates)])
    return _thinned(rates, np.ones(len(rates)), rates) if len(rates) else None


def merged(curves: Sequence[RateCurve]) -> RateCurve:
    if len(curves) == 1:
        return curves[0]
    rates, counts, sums = np.concatenate([(each.rates, each.counts, each.sums) for each in curves], axis=1)
    order = np.argsort(rates, kind="stable")
    return _thinned(rates[order], counts[order], sums[order])


def _thinned(rates: Array, counts: Array, sums: Array) -> RateCurve:
    """Keeps each rate at which the running count has grown by the slack, and never splits a tie."""
    ends = np.flatnonzero(np.append(rates[1:] != rates[:-1], True))
    rung = np.floor(np.log(counts.cumsum()[ends]) / _SLACK)
    is_kept = np.diff(rung, prepend=-1) > 0
    is_kept[-1] = True
    ends = ends[is_kept]
    starts = np.append(0, ends[:-1] + 1)
    return RateCurve(rates[ends], np.add.reduceat(counts, starts), np.add.reduceat(sums, starts))
