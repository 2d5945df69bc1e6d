"""What the likelihood says about a fit's own parameters, found by holding one and refitting the rest."""

import math
from collections.abc import Callable
from functools import cache

from scipy.optimize import brentq
from scipy.special import ndtri

from ebshrink.core.families.family import Fitted, Parameter
from ebshrink.core.families.registry import FAMILIES
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.modes import typical_spread
from ebshrink.core.fitting.scale_search import LOG_SCALE_LIMIT
from ebshrink.core.prior import Prior


def furthest_allowed(
    drop: Callable[[float], float], start: float, end: float, step: float, allowance: float
) -> float:
    """The first place from `start` towards `end` where `drop` passes `allowance`, or else `end`."""

    @cache
    def excess(place: float) -> float:
        # The root of a drop in log-likelihood is close to linear.
        gap = math.sqrt(max(drop(place), 0.0)) - math.sqrt(allowance)
        return 0.0 if abs(gap) < 1e-4 else gap

    inside = start
    if start == end or excess(start) >= 0:
        return start
    while inside != end:
        outside = min(inside + step, end) if end > start else max(inside - step, end)
        if excess(outside) >= 0:
            return float(brentq(excess, inside, outside, xtol=1e-9 * step, disp=False))
        inside, step = outside, 4 * step
    return end


def _plain_maximum(asked: Prior, fitted: Fitted, data: Dataset) -> tuple[Prior, Fitted]:
    """The request and its fit without the null's penalty, which likelihood ratios are measured from."""
    if asked.get("null_weight", 1) == 1:
        return asked, fitted
    plain = asked.replace(null_weight=1.0)
    return plain, FAMILIES[asked.family].fit(plain, data)


def parameter_limits(
    asked: Prior, fitted: Fitted, data: Dataset, level: float
) -> list[tuple[str, float | None, float | None]]:
    """Profile-likelihood intervals for the family's own fitted numbers. None is no limit."""
    family = FAMILIES[asked.family]
    free = [each for each in family.parameters if each.name in family.free(asked)]
    if not free:
        return []
    asked, best = _plain_maximum(asked, fitted, data)
    allowance = float(ndtri((1 + level) / 2)) ** 2 / 2
    return [(each.name, *_limits(asked, best, data, each, allowance)) for each in free]


def _limits(
    asked: Prior, best: Fitted, data: Dataset, parameter: Parameter, allowance: float
) -> tuple[float | None, float | None]:
    name, kind = parameter.name, parameter.kind
    is_log, is_bounded = kind in ("scale", "rate", "shape"), kind in ("probability", "shape")
    value, step = best.prior.get(name), 3 / math.sqrt(data.count)
    if value is None:
        # No slab was needed, so the data allow any that is narrow enough or rare enough.
        if is_bounded:
            return float(parameter.minimum), float(parameter.maximum)
        if asked.get("pi", 0) is None:
            return None, None
        value = (float(data.sample.s.min()) * 1e-12) ** (-1 if kind == "rate" else 1)
    start = math.log(value) if is_log else value
    if is_bounded:
        ends = [math.log(each) if is_log else each for each in (parameter.minimum, parameter.maximum)]
    elif is_log:
        ends = [max(start - 60, -LOG_SCALE_LIMIT), min(start + 60, LOG_SCALE_LIMIT)]
    else:
        spread = typical_spread(data.sample)
        step, ends = step * spread, [start - 1e6 * spread, start + 1e6 * spread]

    def drop(place: float) -> float:
        held = asked.replace(**{name: math.exp(place) if is_log else place})
        return best.log_likelihood - FAMILIES[asked.family].fit(held, data).log_likelihood

    def limit(end: float, bound: float) -> float | None:
        place = furthest_allowed(drop, start, end, step, allowance)
        if place == end:
            return float(bound) if is_bounded else None
        return math.exp(place) if is_log else place

    return limit(ends[0], parameter.minimum), limit(ends[1], parameter.maximum)
