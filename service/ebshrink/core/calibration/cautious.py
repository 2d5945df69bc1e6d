"""The prior for error rates: the one with the most nulls that the rows allow.

It is a nonparametric maximum with a favoured point mass (Stephens 2017, Biostatistics 18).
"""

import math
from itertools import product

import numpy as np
import scipy

from ebshrink.core import tuning
from ebshrink.core.calibration.normals import Sample, rounded
from ebshrink.core.data.tables import Tables
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.grids import finest_lattice, nodes_near

# Effects lie on a lattice with this step in log size. A coarser one blurs them towards the null.
_STEP, _MOST_PLACES = math.log(1.2), 44
# Each is a normal whose sd is this share of the way to the next.
_BLUR = 0.45
# Rows beyond so many standard errors are plainly not null, so a lattice _COARSER times as wide will do.
_PLAIN, _COARSER = 8.0, 4
# Each step of the leading rates rises by this part, so that its rows keep their order, and ends as much
# further on, so that rounding loses none of them. Saved priors rest on the number.
_TILT = 0.01
# No p-value can be told from 0 beyond this score.
_CERTAIN = 40.0


def cautious_prior(sample: Sample) -> tuple[Array, float]:
    """The table of its effects, and the null's odds, for a sample that is measured from the reference."""
    mean, sd = effect_places(sample)
    null_count = sample.count**tuning.NULL_COUNT_POWER
    pseudo_counts = np.append(null_count, np.zeros(len(sd)))
    null, *weights = sample.best_weights(np.append(0.0, mean), np.append(0.0, sd), pseudo_counts)
    # A null that explains no row keeps its pseudo-count, for new rows.
    null = max(null, null_count / (sample.count + null_count))
    odds = null / (sum(weights) + tuning.FAR_ROWS / sample.count)
    return sample.table(np.array(weights), mean, sd), float(rounded(np.array([odds]))[0])


def effect_places(sample: Sample) -> tuple[Array, Array]:
    """The means and sds, in units, of normals on both sides of each estimate."""
    rows = sample.points.support
    log_size = np.log(
        np.maximum(np.abs(rows.z), tuning.SMALLEST_EFFECT * rows.s) / (tuning.SMALLEST_EFFECT * sample.unit)
    )
    sign, coarseness = np.where(rows.z < 0, -1, 1), np.where(rows.size > _PLAIN, _COARSER, 1)
    lattices = [
        (side, factor, log_size[is_own])
        for side, factor in product((1, -1), (1, _COARSER))
        if (is_own := (sign == side) & (coarseness == factor)).any()
    ]

    def normals_at(step: float) -> Array:
        tables = []
        for side, factor, own in lattices:
            size = tuning.SMALLEST_EFFECT * np.exp(factor * step * nodes_near(own / (factor * step), -1, 1))
            tables.append(np.array([side * size, size * _BLUR * min(factor * step, 1.0)]))
        return np.hstack(tables).T

    mean, sd = finest_lattice(normals_at, _STEP, _MOST_PLACES)[0].T
    return mean, sd


def leading_p_values(tables: Tables) -> list[Array]:
    """The smallest few of each table, in order. They are rounded up, which is safe and hides the rows."""
    size, ranks = np.abs(tables.score), np.arange(tuning.LEADING_ROWS) + 0.5
    # Each table's sizes fall, and each table lies beyond the last.
    order = np.argsort(tables.owner * 2 * _CERTAIN - np.minimum(size, _CERTAIN))
    passed, counts = tables.weight[order].cumsum(), tables.sum(tables.weight)
    chosen = order[passed.searchsorted((counts.cumsum() - counts)[:, None] + ranks).clip(max=len(order) - 1)]
    p = np.maximum(2 * scipy.special.ndtr(-size[chosen]), 1e-300)
    last_digit = 10 ** np.floor(np.log10(p) - 1)
    p = np.ceil(p / last_digit) * last_digit
    return [each[: round(count)] for each, count in zip(p, counts.tolist(), strict=True)]


def leading_rates(p: Array, tests: float) -> Array:
    """Steps (p-value, local rate up to it), whose running means are Benjamini and Hochberg's q-values.

    A prior's tail cannot be learnt from a few rows, so on its own it finds far fewer of them than is safe.
    The rates are the slopes of the greatest convex minorant of the smallest p-values.
    """
    minorant = scipy.optimize.isotonic_regression(np.diff(p, prepend=0.0))
    corners, slopes = p[minorant.blocks[1:] - 1], minorant.x[minorant.blocks[:-1]]
    steps = np.array([corners * (1 + _TILT), slopes * tests]).T
    return rounded(steps[steps[:, 1] < 1].clip(1e-300, 1))


def leading_rate(steps: Array, p_value: Array) -> Array:
    """Each row's rate under `steps`, of shape (2, steps, 1 or rows). It is at least 1 past the last step."""
    edge, rate = steps
    rates: Array = np.where(p_value <= edge, rate * (1 + _TILT * p_value / edge), 1.0).min(
        axis=0, initial=1.0
    )
    return rates
