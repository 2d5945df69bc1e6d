"""How far a parameter can be pushed, with the others refitted, before the data object."""

from collections.abc import Callable

from scipy.optimize import brentq


def furthest_allowed(
    drop: Callable[[float], float], start: float, end: float, step: float, allowance: float
) -> float:
    """The first place from `start` towards `end` where `drop` passes `allowance`, or else `end`."""
    known: dict[float, float] = {}

    def excess(place: float) -> float:
        # The root of a drop in log-likelihood is close to linear.
        if place not in known:
            known[place] = max(drop(place), 0.0) ** 0.5 - allowance**0.5
        return 0.0 if abs(known[place]) < 1e-4 else known[place]

    inside = start
    if start == end or excess(start) >= 0:
        return start
    while inside != end:
        outside = min(inside + step, end) if end > start else max(inside - step, end)
        if excess(outside) >= 0:
            return float(brentq(excess, inside, outside, xtol=1e-9 * step, disp=False))
        inside, step = outside, 4 * step
    return end
