"""The prior for error rates: the one with the most nulls that the rows allow.

It is a nonparametric maximum with a favoured point mass (Stephens 2017, Biostatistics 18).
"""

import math

import numpy as np

from ebshrink.core.calibration.barrier import WeightProblem
from ebshrink.core.calibration.normals import FAR_ROWS, Sample, finest_lattice, rounded
from ebshrink.core.data.summary import Points
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.model import Model

# Effects lie on a lattice with this step in log size. A coarser one blurs them towards the null.
_STEP, _MOST_PLACES = math.log(1.2), 44
# Each is a normal whose sd is this share of the way to the next.
_BLUR = 0.45
# In standard errors: effects below the first count as null, and rows beyond the second plainly are not,
# so a lattice _COARSER times as wide will do for them.
_SMALLEST, _PLAIN, _COARSER = 0.85, 8.0, 4
# The null has count ** _CREDIT_POWER rows of credit: 4 for 30 rows, and 25 for 3,000.
_CREDIT_POWER = 0.4
# A factor on the null's odds, as the fit has seen the very rows that it judges.
_OVERFIT = 1.04
# This many of the smallest p-values also get Benjamini and Hochberg's rates, times a margin.
_LEADING_ROWS, _MARGIN = 5, 1.02
# A slight slope on each step of those rates, so that its rows keep their order.
_TILT = 0.01


class CautiousFit:
    """For a sample measured from the reference."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.credit = sample.count**_CREDIT_POWER
        mean, sd = _places(sample)
        self.mean, self.sd = np.append(0.0, mean), np.append(0.0, sd)

    def problem(self) -> WeightProblem:
        sample = self.sample
        log_evidence = np.vstack(
            [sample.points.rows.log_null, sample.log_evidence(self.mean[1:], self.sd[1:])]
        )
        credit = np.zeros(len(self.sd))
        credit[0] = self.credit
        return WeightProblem(
            log_evidence,
            sample.points.weight,
            credit,
            np.zeros(len(credit)),
            sample.chance(self.mean, self.sd),
        )

    def null_odds(self, weight: Array) -> float:
        # A null that explains no row keeps its credit, for new rows.
        null = np.maximum(weight[:1], self.credit / (self.sample.count + self.credit))
        others = weight[1:].sum() + FAR_ROWS / self.sample.count
        return float(rounded(_OVERFIT * null / others)[0])

    def table(self, weight: Array) -> Array:
        return self.sample.table(weight[1:], self.mean[1:], self.sd[1:])


def _places(sample: Sample) -> tuple[Array, Array]:
    """The means and sds, in units, of normals on both sides of each estimate."""
    rows = sample.points.claiming()
    log_size = np.log(np.maximum(np.abs(rows.z), _SMALLEST * rows.s) / (_SMALLEST * sample.unit))
    # A node is coded as 4 · (its index) + 2 · (whether it is coarse) + (whether it is negative).
    is_plain = rows.size > _PLAIN
    kind = 2 * is_plain + (rows.z < 0)
    coarseness = np.where(is_plain, _COARSER, 1)

    def claimed(step: float) -> Array:
        nearest = np.unique(4 * np.rint(log_size / (step * coarseness)) + kind)
        return np.unique(nearest[:, None] + (-4.0, 0.0, 4.0))

    nodes, step = finest_lattice(claimed, _STEP, _MOST_PLACES)
    index, kind = np.divmod(nodes, 4)
    steps = step * np.where(kind >= 2, _COARSER, 1)
    size = _SMALLEST * np.exp(steps * index)
    return np.where(kind % 2, -size, size), size * _BLUR * np.minimum(steps, 1.0)


def leading_rates(points: Points) -> Array:
    """Steps (p-value, local rate up to it), whose running means are Benjamini and Hochberg's q-values.

    A prior's tail cannot be learnt from a few rows, so on its own it finds far fewer of them than is safe.
    The rates are the slopes of the greatest convex minorant of the smallest p-values.
    """
    p = points.rows.p_value
    first = np.argsort(p)[: 4 * _LEADING_ROWS]
    first = first[points.weight[first].cumsum() < _LEADING_ROWS + 0.5]
    if not len(first):
        return np.empty((0, 2))
    p, weight = np.maximum(p[first], 1e-300), points.weight[first]
    corners, slopes = _convex_minorant(weight.cumsum().tolist(), p.tolist())
    # Among hits, a null's p-value is uniform up to its chance of being selected.
    tests = points.weight @ np.exp(-points.log_chance(Model.null(0.0)))
    steps = np.array([corners * (1 + _TILT), slopes * tests * _MARGIN]).T
    return rounded(steps[steps[:, 1] < 1].clip(1e-300, 1))


def _convex_minorant(xs: list[float], ys: list[float]) -> Array:
    """The height of each corner after the origin, and the slope up to it.

    SciPy's isotonic regression would give these, but takes far longer to load than a small fit to run.
    """
    corners, x0, y0 = [], 0.0, 0.0
    while x0 < xs[-1]:
        ahead = [((y - y0) / (x - x0), -x, y) for x, y in zip(xs, ys, strict=True) if x > x0]
        slope, negated, y0 = min(ahead)
        x0 = -negated
        corners.append((y0, slope))
    return np.array(corners).T


def leading_rate(steps: Array, p_value: Array) -> Array:
    """Each row's rate under `steps`, of shape (2, steps, 1 or rows). It is at least 1 past the last step."""
    edge, rate = steps
    rates: Array = np.where(p_value <= edge, rate * (1 + _TILT * p_value / edge), 1.0).min(
        axis=0, initial=1.0
    )
    return rates
