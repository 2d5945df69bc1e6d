"""What the likelihood says about a fit's own parameters, found by holding one and refitting the rest.

These are profile-likelihood intervals (Venzon and Moolgavkar 1988, Applied Statistics 37).
"""

import math
from collections.abc import Callable
from functools import cache

import scipy
from scipy.special import ndtri

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.axes import LOG_SCALE_LIMIT
from ebshrink.core.fit.fitting import Fitted, fit_prior
from ebshrink.core.priors.families.family import Parameter
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.prior import Prior

# A limit is found to this accuracy in the root of the drop, or to this part of a step where that jumps.
_ROOT_TOLERANCE, _STEP_TOLERANCE = 1e-4, 1e-9
# The first step is about this many standard errors, and each later one is this many times longer.
_FIRST_STEP, _STEP_GROWTH = 3, 4
# Beyond these there is no limit: a distance in log scale, and one in spreads of the rows.
_LOG_REACH, _LOCATION_REACH = 60, 1e6
# Stands in for the scale of a slab that has vanished, over the least s.
_VANISHED = 1e-12


def furthest_allowed(
    drop: Callable[[float], float], start: float, end: float, step: float, allowance: float
) -> float:
    """The first place from `start` towards `end` where `drop` passes `allowance`, or else `end`."""

    @cache
    def excess(place: float) -> float:
        # The root of a drop in log-likelihood is close to linear.
        gap = math.sqrt(max(drop(place), 0.0)) - math.sqrt(allowance)
        return 0.0 if abs(gap) < _ROOT_TOLERANCE else gap

    inside = start
    if start == end or excess(start) >= 0:
        return start
    while inside != end:
        outside = min(inside + step, end) if end > start else max(inside - step, end)
        if excess(outside) >= 0:
            return float(
                scipy.optimize.brentq(excess, inside, outside, xtol=_STEP_TOLERANCE * step, disp=False)
            )
        inside, step = outside, _STEP_GROWTH * step
    return end


def parameter_limits(
    asked: Prior, data: Dataset, level: float
) -> list[tuple[str, float | None, float | None]]:
    """Profile-likelihood intervals for the family's own fitted numbers. None is no limit."""
    family = FAMILIES[asked.family]
    free = [each for each in family.parameters if each.name in family.free(asked)]
    if not free:
        return []
    # Likelihood ratios are measured from the plain maximum, without the guard or the null's penalty.
    asked = asked.replace(null_weight=1.0)
    best = fit_prior(asked, data, guarded=False)
    allowance = float(ndtri((1 + level) / 2)) ** 2 / 2
    return [(each.name, *_limits(asked, best, data, each, allowance)) for each in free]


def _limits(
    asked: Prior, best: Fitted, data: Dataset, parameter: Parameter, allowance: float
) -> tuple[float | None, float | None]:
    name, kind = parameter.name, parameter.kind
    is_log, is_bounded = kind in ("scale", "rate", "shape"), kind in ("probability", "shape")
    value, step = best.prior.get(name), _FIRST_STEP / math.sqrt(data.count)
    if value is None:
        # No slab was needed, so the data allow any that is narrow enough or rare enough.
        if is_bounded:
            return float(parameter.minimum), float(parameter.maximum)
        if asked.get("pi", 0) is None:
            return None, None
        value = (float(data.sample.s.min()) * _VANISHED) ** (-1 if kind == "rate" else 1)
    start = math.log(value) if is_log else value
    if is_bounded:
        ends = [math.log(each) if is_log else each for each in (parameter.minimum, parameter.maximum)]
    elif is_log:
        ends = [max(start - _LOG_REACH, -LOG_SCALE_LIMIT), min(start + _LOG_REACH, LOG_SCALE_LIMIT)]
    else:
        spread = data.sample.typical_spread
        step, ends = step * spread, [start - _LOCATION_REACH * spread, start + _LOCATION_REACH * spread]

    def drop(place: float) -> float:
        # At π = 1 a grid would have no weight to fit.
        place = min(place, math.nextafter(1, 0)) if kind == "probability" else place
        held = asked.replace(**{name: math.exp(place) if is_log else place})
        return best.log_likelihood - fit_prior(held, data, guarded=False).log_likelihood

    def limit(end: float, bound: float) -> float | None:
        place = furthest_allowed(drop, start, end, step, allowance)
        if place == end:
            return float(bound) if is_bounded else None
        return math.exp(place) if is_log else place

    return limit(ends[0], parameter.minimum), limit(ends[1], parameter.maximum)
