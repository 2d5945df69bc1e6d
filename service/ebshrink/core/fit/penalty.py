"""The one penalty on a fit, and the guard that sets it.

Near the null the likelihood is almost flat along a ridge, from a few large effects to many tiny ones. Its
maximum then falls by chance on a boundary: on π = 0, which keeps every row, or on π = 1, a scale of 0 or a
rate of 0, which no later evidence can move. Each such boundary is a probability of 0 or 1, so the penalty is
a pair of pseudo-counts for each probability (as Chung et al. 2013, Psychometrika 78, have for a scale):

    null · log π + effect · log(1 − π) + spread · log B + shrinkage · log(1 − B)
        + event · log m + failure · log(1 − m)

B = scale² / (scale² + unit²) is the part of itself that a row with the error `unit` keeps, and m is the
mean of a prior of rates. The terms of held parameters drop out. The guard fades to exactly 0 as the data come
to determine the prior. A prior's `null_weight` is a null count that does not fade.

`profile.py` adds these terms to a parametric objective. A list of several effects shares the effect count as
a floor on their weights, and a grid gives it to wide tails, in `nonparametric.py`. Two priors have a penalty
of their own as well: the deconvolver's on its spline, and a mixture of rates' on its narrow members.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_expit

from ebshrink.core import tuning
from ebshrink.core.data.points import Points
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask

# Half the 95% point of χ² with one degree of freedom: the data allow what costs less than this.
ALLOWED_DROP = 1.920729410347062


@dataclass(frozen=True, eq=False)
class Penalty:
    """`counts` has a line for each term, in the order above, and a column for each table."""

    counts: Array
    log_unit: Array
    # In log-likelihood. A penalty that costs more is weakened.
    most_cost: float

    def __getitem__(self, tables: Indices) -> "Penalty":
        return Penalty(self.counts[:, tables], self.log_unit[tables], self.most_cost)

    @property
    def null(self) -> Array:
        return self.counts[0, :]

    @property
    def effect(self) -> Array:
        return self.counts[1, :]

    @property
    def is_active(self) -> Mask:
        return np.asarray(self.counts.any(axis=0))

    def weakened(self, factor: Floats) -> "Penalty":
        return replace(self, counts=factor * self.counts)

    def on(self, kind: str, place: Array) -> Floats:
        """The terms of one coordinate of θ, which is given as a logarithm or a logit."""
        null, effect, spread, shrinkage, event, failure = self.counts
        match kind:
            case "probability":
                return _beta(null, effect, place)
            case "scale":
                return _beta(spread, shrinkage, 2 * (place - self.log_unit))
            case "log_odds":
                return _beta(event, failure, place)
            case "log_rate":
                return np.asarray(event * place)
        return 0.0


def _beta(first: Array, second: Array, logit: Array) -> Array:
    return np.asarray(first * log_expit(logit) + second * log_expit(-logit))


def faded_counts(gain: Array) -> Array:
    """The first four pseudo-counts, for plain maxima that gain so much log-likelihood on the point mass."""
    return np.outer(tuning.GUARD_COUNTS, np.interp(gain, tuning.GAIN_FADE, (1.0, 0.0)))


def guard(points: Points, gain: Array, pi_slack: Array) -> Penalty | None:
    """For tables whose plain maximum gains so much on the point mass, and whose π could be so much larger."""
    is_determined = gain.min() >= tuning.GAIN_FADE[1] and pi_slack.max() <= tuning.SLACK_FADE[0]
    if is_determined and not (points.selection or isinstance(points.rows, CountRows)):
        return None
    log_unit, counts = np.atleast_1d(points.log_typical_s), np.zeros((6, len(gain)))
    null, effect, spread, shrinkage, event, failure = counts
    if isinstance(rows := points.rows, CountRows):
        has_events = rows.events > 0
        effect += tuning.RATE_COMPONENTS_COUNT
        spread += np.interp(gain, tuning.GAIN_FADE, (tuning.RATE_SPREAD_COUNT, 0.0))
        # Rows that each have no event or no failure are fitted best by rates of 0 and 1.
        shrinkage += tuning.JEFFREYS_COUNT * ~(has_events & rows.has_failures).any(axis=-1)
        event += tuning.JEFFREYS_COUNT * ~has_events.any(axis=-1)
        failure += tuning.JEFFREYS_COUNT * ~rows.has_failures.any(axis=-1)
        # One dominant row, whose rate the mean can match, gives the plain maximum a lead that means nothing.
        return Penalty(counts, log_unit, most_cost=math.inf)
    if points.selection:
        # Selected rows never determine π, so these never fade.
        counts[:4] = np.array(tuning.SELECTED_COUNTS)[:, None]
    else:
        counts[:4] = faded_counts(gain)
        np.maximum(null, np.interp(pi_slack, tuning.SLACK_FADE, (0.0, tuning.RIDGE_COUNT)), out=null)
    return Penalty(counts, log_unit + math.log(tuning.FAVOURED_SCALE), tuning.MOST_GUARD_COST)
