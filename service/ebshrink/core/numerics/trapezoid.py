"""The trapezoid rule on the whole line, which converges geometrically for a smooth integrand.

Nodes are evenly spaced across the peaks, then spread out exponentially to take in the tails (Trefethen
and Weideman 2014, SIAM Review 56).
"""

import math
from itertools import count

import numpy as np

from ebshrink.core.numerics.arrays import Array, Floats

# Where the integrand falls slowly, node k past the even stretch is k + _FLARE · exp(_GROWTH · k) steps out.
_FLARE, _GROWTH, _LARGEST_LOG_FLARE = 0.1, 0.5, 12
# A tail is followed until it has fallen this far, in logs.
_TAIL_DEPTH = 22
# Nodes this far past the even stretch have no weight, and what is worked out at them may overflow.
FURTHEST_NODE = 110.0
_MOST_NODES = 4000
# How far, in logs, a variance's integrand is followed with even nodes while it falls only slowly.
_SLOW_DEPTH = 8.0


def step_for(curvature: Floats) -> Array:
    """A step that resolves a peak of this curvature, in the log of a variance."""
    return 1 / np.sqrt(4.0 + 1.25 * curvature)


def variance_reach(df: Floats) -> Array:
    """How far past its peak the log variance of a t adds to a variance, unless something else ends it."""
    return _SLOW_DEPTH / np.maximum(df / 2 - 1, 0.0)


def _flare_nodes(decay: float, step: float) -> int:
    if math.isinf(decay):
        return 0
    reach = (_TAIL_DEPTH / decay + math.sqrt(2 * _TAIL_DEPTH / decay)) / step
    reach = min(math.exp(_LARGEST_LOG_FLARE), reach)
    return next(k for k in count(1) if k + _FLARE * math.exp(_GROWTH * k) >= reach)


def nodes(first: Array, last: Array, step: Floats, decay: tuple[float, float]) -> tuple[Array, Array]:
    """Nodes and their spacings, along a new first axis. `decay` is each tail's rate, or inf for a cliff."""
    step = np.maximum(step, (last - first) / _MOST_NODES)
    span = (last - first) / step
    before, after = (_flare_nodes(rate, float(np.min(step, initial=1))) for rate in decay)
    k = np.arange(-before, math.ceil(span.max(initial=0)) + after + 1.0).reshape(-1, *[1] * span.ndim)
    flare = _FLARE * np.exp(-_GROWTH * k) * bool(before)
    place, spacing = k - flare, 1 + _GROWTH * flare
    if after:
        flare = np.exp(np.minimum((_GROWTH * k + math.log(_FLARE)) - _GROWTH * span, _LARGEST_LOG_FLARE))
        place, spacing = place + flare, spacing + _GROWTH * flare
    return place * step + first, spacing * step
