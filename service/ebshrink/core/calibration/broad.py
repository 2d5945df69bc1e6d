"""The prior for intervals: the one with the fewest nulls that the rows allow.

Rows cannot tell an exact zero from a small effect, so many priors fit them equally well. Among mixtures of
normals, this takes the one that gives the widest intervals.
"""

import math

import numpy as np

from ebshrink.core.calibration.barrier import WeightProblem
from ebshrink.core.calibration.normals import Sample, finest_lattice, rounded
from ebshrink.core.numerics.arrays import Array

# Widths go up by this step in logs, from _NARROWEST · s · count^(-1/4), which is about the least that the
# rows could tell from 0, to _WIDEST · s, and lie again around each estimate's size.
_STEP, _MOST_WIDTHS = math.log(1.6), 20
_NARROWEST, _WIDEST = 0.7, 3.0
# More rows could tell narrower widths apart only if each s were right to within half a percent.
_MOST_TRUSTED = 3000
# Each width comes centred, and moved by itself to either side, for effects that lean one way.
_SIDES = np.array([0.0, 1.0, -1.0])
# It also comes at the rows' own centre, if that is this many standard errors from the mode.
_PLAINLY_OFF_CENTRE, _CENTRE_STEPS = 4.0, 6
# The log-likelihood that unshrunken intervals are worth, over intervals of no width.
_WIDTH_REWARD = 10.5
# Rows of credit, spread over the centred widths.
_CREDIT = 1.0
# More for the narrowest among hits, a few of which cannot show how many are nulls that passed by chance.
_HITS_CREDIT = 0.6
# Small effects may have any shape, and some shapes are covered less well than normal ones.
STRETCH = 1.1


class BroadFit:
    """For a sample measured from the prior's mode."""

    def __init__(self, sample: Sample, mode_is_fitted: bool) -> None:
        self.sample = sample
        self.mode_is_fitted = mode_is_fitted
        self.widths = _widths(sample)
        own_centre = None if mode_is_fitted or sample.points.selection else _own_centre(sample)
        self.mean = np.outer(_SIDES, self.widths).ravel()
        if own_centre:
            self.mean = np.append(self.mean, np.full(len(self.widths), own_centre))
        self.sd = np.resize(self.widths, len(self.mean))
        self._spread = np.square(self.widths[:, None]) + np.square(sample.points.s / sample.unit)

    def problem(self) -> WeightProblem:
        weight = self.sample.points.weight
        # An interval's width under each normal, as a share of the unshrunken one's.
        breadth = self.widths * (self._spread**-0.5 @ weight) / self.sample.count
        credit = np.zeros(len(self.sd))
        credit[: len(breadth)] = _CREDIT * breadth / breadth.sum()
        credit[0] += _HITS_CREDIT * bool(self.sample.points.selection)
        price = np.resize(_WIDTH_REWARD * (1 - breadth), len(self.sd))
        return WeightProblem(
            self.sample.log_evidence(self.mean, self.sd),
            weight,
            credit,
            price,
            self.sample.chance(self.mean, self.sd),
        )

    def table(self, weight: Array) -> Array:
        sd = STRETCH * self.sd
        # A centre that was fitted has a variance of its own.
        blur = np.resize(1 / (1 / self._spread @ self.sample.points.weight), len(sd))
        is_fitted = self.mode_is_fitted | (np.arange(len(sd)) >= len(_SIDES) * len(self.widths))
        return self.sample.table(weight, self.mean, np.sqrt(np.square(sd) + is_fitted * blur))


def _own_centre(sample: Sample) -> float | None:
    """In units: the centre of a Cauchy twice as wide as the noise, which outliers cannot move."""
    points, centre = sample.points, 0.0
    variance = np.square(points.s)
    for _ in range(_CENTRE_STEPS):
        pull = points.weight / (4 * variance + np.square(points.z - centre))
        centre = pull @ points.z / pull.sum()
    is_plain = centre**2 * (points.weight @ (1 / variance)) > _PLAINLY_OFF_CENTRE**2
    return float(rounded(np.array([centre / sample.unit]))[0]) if is_plain else None


def _widths(sample: Sample) -> Array:
    """In units."""
    points = sample.points
    narrowest = _NARROWEST * min(sample.count, _MOST_TRUSTED) ** -0.25
    log_s = np.log(points.s / sample.unit)
    log_size = np.log(np.hypot(points.z, points.s) / (sample.unit * narrowest))

    def claimed(step: float) -> Array:
        by_s = np.unique(np.rint(log_s / step))[:, None] + np.arange(math.log(_WIDEST / narrowest) / step)
        by_size = np.unique(np.rint(log_size / step))[:, None] + (-1.0, 0.0, 1.0)
        return np.union1d(by_s, by_size)

    nodes, step = finest_lattice(claimed, _STEP, _MOST_WIDTHS)
    widths: Array = narrowest * np.exp(step * nodes)
    return widths
