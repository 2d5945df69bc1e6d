"""The prior for intervals: the one with the fewest nulls that the rows allow.

Rows cannot tell an exact zero from a small effect, so many priors fit them equally well. Among mixtures of
normals, this takes the one that gives the widest intervals.
"""

import math
from dataclasses import replace

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.calibration.normals import Sample, rounded
from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.grids import finest_lattice, nodes_near

# Widths go up by this step in logs, from the narrowest to _WIDEST · s, and again around each estimate's size.
_STEP, _MOST_WIDTHS, _WIDEST = math.log(1.6), 20, 3.0
# Each width comes centred, and moved by itself to either side, for effects that lean one way.
_SIDES = np.array([0.0, 1.0, -1.0])
# Among selected rows, nulls show only as a gap between the edge and the effects, so those need a hump.
_SELECTED_SIDES = np.append(_SIDES, [3.0, -3.0])
# Each width also comes at the rows' own centre, if that is this many standard errors from the mode.
_PLAINLY_OFF_CENTRE, _CENTRE_STEPS = 4.0, 6


def broad_prior(sample: Sample, mode_is_fitted: bool, narrowed: Points | None = None) -> Array:
    """Its table, for a sample that is measured from the prior's mode.

    Overstated errors would pass for a lack of effects, so the weights are those of the `narrowed` rows.
    """
    points, widths = sample.points, _widths(sample)
    mean = np.outer(_SELECTED_SIDES if points.selection else _SIDES, widths).ravel()
    is_fitted = np.full(len(mean), mode_is_fitted)
    if not (mode_is_fitted or points.selection) and (own_centre := _own_centre(sample)):
        mean, is_fitted = np.append(mean, np.full(len(widths), own_centre)), np.append(is_fitted, widths > 0)
    sd, variance = (
        np.resize(widths, len(mean)),
        np.square(widths[:, None]) + np.square(points.s / sample.unit),
    )
    # An interval's mean width under each normal, as a share of the unshrunken one's.
    breadth = widths * (variance**-0.5 @ points.weight) / sample.count
    pseudo_counts = np.zeros(len(sd))
    pseudo_counts[: len(widths)] = tuning.BROAD_COUNT * breadth / breadth.sum()
    pseudo_counts[0] += tuning.SELECTED_NARROW_COUNT * bool(points.selection)
    seen = replace(sample, points=Sample.of(narrowed).points) if narrowed else sample
    weight = seen.best_weights(
        mean, sd, pseudo_counts, np.resize(tuning.WIDTH_REWARD * (1 - breadth), len(sd))
    )
    # A centre that was fitted has a variance of its own.
    of_centre = is_fitted * np.resize(1 / (1 / variance @ points.weight), len(sd))
    return sample.table(weight, mean, np.sqrt(np.square(tuning.STRETCH * sd) + of_centre))


def _own_centre(sample: Sample) -> float | None:
    """In units: the centre of a Cauchy twice as wide as the noise, which outliers cannot move."""
    points, centre = sample.points, 0.0
    variance = np.square(points.s)
    for _ in range(_CENTRE_STEPS):
        influence = points.weight / (4 * variance + np.square(points.z - centre))
        centre = influence @ points.z / influence.sum()
    is_plain = centre**2 * (points.weight @ (1 / variance)) > _PLAINLY_OFF_CENTRE**2
    return float(rounded(np.array([centre / sample.unit]))[0]) if is_plain else None


def _widths(sample: Sample) -> Array:
    """In units."""
    points = sample.points
    narrowest = tuning.NARROWEST_WIDTH * min(sample.count, tuning.MOST_TRUSTED_ROWS) ** -0.25
    log_s = np.log(points.s / sample.unit)
    log_size = np.log(np.hypot(points.z, points.s) / (sample.unit * narrowest))

    def nodes_at(step: float) -> Array:
        by_s = nodes_near(log_s / step, 0, math.ceil(math.log(_WIDEST / narrowest) / step) - 1)
        return np.union1d(by_s, nodes_near(log_size / step, -1, 1))

    nodes, step = finest_lattice(nodes_at, _STEP, _MOST_WIDTHS)
    return np.asarray(narrowest * np.exp(step * nodes))
