"""The factor by which the noise is wider than s says: Efron's (2004, JASA 99) empirical null.

The rows near the centre are taken to be noise, on a flat or rising background of real effects. The
window about the centre fades out, so that no one row's place decides, and it follows the estimate.
"""

import math

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.data.points import Points
from ebshrink.core.fit.search import scalar_maximum
from ebshrink.core.fit.weights import best_weights
from ebshrink.core.request.options import INFLATION_LIMITS

# The window is exp(−(t / width)^power), and is laid this many times.
_POWER, _ROUNDS = 8, 3
# In a round the factor changes by at most this.
_MOST_CHANGE = np.array([0.7, 1.4])
# The background is a sum of these powers of t.
_BACKGROUND_POWERS = (0, 2)
_MEDIAN_NOISE, _TOLERANCE = 0.6745, 1e-4
# In widths, to where the window has closed.
_NODES = np.linspace(-1.6, 1.6, 81)


def estimated_inflation(points: Points) -> float:
    """For points measured from the centre."""
    median = points.quantiles(0.5, of=points.rows.size)
    factor = float(np.clip(median / _MEDIAN_NOISE, *INFLATION_LIMITS))
    for _ in range(_ROUNDS):
        factor = _best_in_window(points, tuning.INFLATION_WINDOW * factor)
    return factor


def _best_in_window(points: Points, width: float) -> float:
    size = np.minimum(points.rows.size / width, _NODES[-1])
    weight, node_weights = points.weight * np.exp(-(size**_POWER)), np.exp(-(_NODES**_POWER))
    nodes = points.rows.typical(_NODES * width, np.ones(len(_NODES)))
    backgrounds = [size**power / (node_weights @ _NODES**power) for power in _BACKGROUND_POWERS]
    counts = np.append(tuning.INFLATION_NULL_COUNT, np.zeros(len(backgrounds)))

    def objective(log_factor: float) -> float:
        null, at_nodes = (
            np.exp(rows.at(rows.z, rows.s * math.exp(log_factor)).log_null) for rows in (points.rows, nodes)
        )
        best = best_weights(np.array([null / (node_weights @ at_nodes), *backgrounds]), weight, counts)
        return (
            best.value
            + tuning.INFLATION_NULL_COUNT * math.log(best.weights[0])
            - math.log1p((log_factor / tuning.INFLATION_LOG_SCALE) ** 2)
        )

    low, high = np.log(np.clip(width / tuning.INFLATION_WINDOW * _MOST_CHANGE, *INFLATION_LIMITS))
    return math.exp(scalar_maximum(objective, low, high, _TOLERANCE))
