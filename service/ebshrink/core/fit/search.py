"""The search over θ: a scan, and then local maximisation from each peak that could win.

The objective can have several peaks, such as one for many small effects and one for a few large ones, and it
is flat wherever the null alone is best. So no single start is safe. θ is in coordinates where 1 is a long
step. Many searches can run at once, each for its own `owner`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from ebshrink.core.fit.expansion import Expansion, expansion
from ebshrink.core.numerics.arrays import TINY, Array, Floats, Indices, Mask

# What may be left to gain: in the weights of a scan, in those of a derivative, and at a maximum.
SCAN_TOLERANCE, WEIGHT_TOLERANCE, TOLERANCE = 3e-3, 1e-7, 1e-6
# The first step of a finite difference.
FIRST_DIFFERENCE = 2e-3
# The quartic through a scanned peak and two places to each side, at many places between its neighbours.
_WINDOW = np.arange(-2, 3)
_QUARTIC = np.vander(np.linspace(-1, 1, 401), 5) @ np.linalg.inv(np.vander(_WINDOW))
# Rounding can stall a search. It has converged if at most this many tolerances are left to gain.
_STALL_TOLERANCES = 100
_SWEEPS = 2
_MOST_NEWTON_STEPS, _LONGEST_STEP, _SHORTENING = 25, 1.0, 0.3
# A Newton step of length δ that promises a gain g leaves about δ² in θ and g δ² to gain. It is taken on trust
# if it is this short and leaves this little.
_TRUSTED_STEP, _TRUSTED_REMAINDER = 0.01, 2e-6
# The objective bends where a weight meets 0. So none may move by more than this share of itself, and from 0
# the step must promise less than this.
_TRUSTED_SHARE, _TRUSTED_AT_BOUND = 0.1, 1e-4
# On a ridge that never ends, the steps stop once they promise less than this.
_NO_GAIN = 1e-8
# The size of the gradient says little about what is left to gain, so SciPy's own test is off.
_TRUST_REGION = {"gtol": TINY, "maxiter": 200, "initial_trust_radius": 0.5, "max_trust_radius": 50}
_SIMPLEX_DIFFERENCES = 5
_UNIT_NODES = 9


class Objective(Protocol):
    def __call__(
        self, places: Array, owners: Indices, start: Array | None, tolerance: float, /
    ) -> tuple[Array, Array]:
        """The value and the best weights x at each place θ, which are sought from `start` if there is one."""


@dataclass(frozen=True, eq=False)
class Peaks:
    """Each field has a line for each peak. One that `is_final` needs no more searching."""

    owner: Indices
    place: Array
    value: Array
    weights: Array
    is_final: Mask

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, chosen: Indices | Mask) -> "Peaks":
        return Peaks(*(each[chosen] for each in vars(self).values()))

    def best(self, count: int = 1) -> "Peaks":
        """The highest few of each owner, in order."""
        if len(self) == self.owner[-1] + 1:
            return self
        ranked = self[np.lexsort((-self.value, self.owner))]
        return ranked[np.arange(len(self)) - ranked.owner.searchsorted(ranked.owner) < count]


def scan(objective: Objective, lattice: Array, *, margin: float = 0.0, floor: Floats = -np.inf) -> Peaks:
    """The peaks along each line of a lattice of shape (owners, lines, steps, θ). NaN places are skipped.

    A peak is kept if it could come within `margin` of its owner's best, and final if it cannot pass `floor`.
    """
    owners, lines, steps, size = lattice.shape
    places = lattice.reshape(-1, size)
    tried = (places[:, 0] == places[:, 0]).nonzero()[0]
    found, weights = objective(places[tried], tried // (lines * steps), None, SCAN_TOLERANCE)
    # Each line has two empty places at either end.
    padded = np.full((owners * lines, steps + 4), np.nan)
    values, cell = padded.ravel(), tried + 4 * (tried // steps) + 2
    values[cell] = found = np.fmax(found, -np.inf)
    left, right = values[cell - 1], values[cell + 1]
    peak = (~((left >= found) | (right > found))).nonzero()[0]
    owner, value = tried[peak] // (lines * steps), found[peak]
    # Between its neighbours, a peak may rise again by its lead on the lower of them.
    ceiling = np.fmax(2 * value - np.minimum(left[peak], right[peak]), value)
    is_kept = ceiling >= np.fmax.reduce(padded.reshape(owners, -1), axis=1)[owner] - margin
    peak, owner, ceiling = peak[is_kept], owner[is_kept], ceiling[is_kept]
    is_inside = np.isfinite(values[cell[peak, None] + _WINDOW].sum(axis=1, keepdims=True))
    window = peak[:, None] + _WINDOW * is_inside
    heights = found[window] @ _QUARTIC.T
    top = _QUARTIC[heights.argmax(axis=1), None]
    is_final = ceiling < (floor[owner] if isinstance(floor, np.ndarray) else floor)
    value = np.fmin(heights.max(axis=1), ceiling)
    return Peaks(owner, (top @ places[tried[window]])[:, 0], value, (top @ weights[window])[:, 0], is_final)


def swept(objective: Objective, peaks: Peaks, choices: Sequence[Array]) -> Peaks:
    """Where a lattice would be too large, each coordinate in turn moves to the best of its choices."""
    place, value, weights = peaks.place, peaks.value, peaks.weights
    for axis, own in [*enumerate(choices)] * _SWEEPS:
        places = place[:, None].repeat(len(own) + 1, axis=1)
        places[:, 1:, axis] = own
        places = places.reshape(-1, place.shape[1])
        values, found = objective(places, peaks.owner.repeat(len(own) + 1), None, SCAN_TOLERANCE)
        best = np.fmax(values, -np.inf).reshape(len(peaks), -1).argmax(axis=1)
        best += (len(own) + 1) * np.arange(len(peaks))
        place, value, weights = places[best], values[best], found[best]
    _, distinct = np.unique(np.column_stack([peaks.owner, place]), axis=0, return_index=True)
    return Peaks(peaks.owner, place, value, weights, peaks.is_final)[distinct]


def local_maxima(
    objective: Objective,
    starts: Peaks,
    differences: Floats = FIRST_DIFFERENCE,
    tolerance: float = TOLERANCE,
    *,
    is_batched: bool = False,
) -> Peaks:
    """From each start that is not final. Those that converge become so.

    SciPy takes one start at a time. With `is_batched`, all first take a few plain Newton steps together,
    which leaves SciPy only the awkward ones.
    """
    peaks = Peaks(*(each.copy() for each in vars(starts).values()))
    basis = np.eye(peaks.place.shape[1]) * (differences + np.zeros_like(peaks.place))[:, None]
    if is_batched:
        _newton_steps(objective, peaks, basis, tolerance)
    for index in (~peaks.is_final).nonzero()[0]:
        found = _by_scipy(objective, peaks[np.array([index])], basis[index], tolerance)
        peaks.place[index], peaks.value[index], peaks.weights[index], peaks.is_final[index] = found
    return peaks


def _expanded(objective: Objective, place: Array, owner: Indices, weights: Array, basis: Array) -> Expansion:
    def on_stencils(places: Array, centres: Indices) -> tuple[Array, Array]:
        return objective(places, owner[centres], weights[centres], WEIGHT_TOLERANCE)

    return expansion(on_stencils, place, basis)


def _newton_steps(objective: Objective, peaks: Peaks, basis: Array, tolerance: float) -> None:
    """Moves the peaks in place. A step that goes downhill is tried again shorter."""
    moving = (~peaks.is_final).nonzero()[0]
    peaks.value[moving], step = -np.inf, np.zeros_like(peaks.place)
    for _ in range(_MOST_NEWTON_STEPS):
        if not len(moving):
            break
        trial = peaks.place[moving] + step[moving]
        here = _expanded(objective, trial, peaks.owner[moving], peaks.weights[moving], basis[moving])
        length = np.sqrt(np.vecdot(here.step, here.step))
        is_smooth = (np.abs(here.weights_ahead - here.weights) <= _TRUSTED_SHARE * here.weights).all(axis=1)
        is_smooth &= here.weights.all(axis=1) | (here.gain < _TRUSTED_AT_BOUND)
        is_trusted = is_smooth & (length < _TRUSTED_STEP) & (here.gain * length**2 < _TRUSTED_REMAINDER)
        is_uphill = here.value > peaks.value[moving]
        # A trusted step is the last, and is recorded as if it had been checked.
        better, taken = moving[is_uphill], is_trusted[:, None]
        peaks.place[better] = (trial + taken * here.step)[is_uphill]
        peaks.value[better] = (here.value + is_trusted * here.gain)[is_uphill]
        peaks.weights[better] = np.where(taken, here.weights_ahead, here.weights)[is_uphill]
        peaks.is_final[better] = (is_trusted | (here.gain < tolerance))[is_uphill]
        is_left = np.where(is_uphill, ~is_trusted & (here.gain > _NO_GAIN), ~peaks.is_final[moving])
        if not is_left.any():
            break
        step[moving] *= _SHORTENING
        step[better] = (here.step / np.maximum(length / _LONGEST_STEP, 1)[:, None])[is_uphill]
        # Long differences would straddle the bend where a weight meets 0.
        basis[better] = here.next_basis(FIRST_DIFFERENCE)[is_uphill]
        moving = moving[is_left]


def _by_scipy(
    objective: Objective, start: Peaks, basis: Array, tolerance: float
) -> tuple[Array, float, Array, bool]:
    """The trust-region Newton method, for one start."""
    known: dict[bytes, tuple[Expansion, Array, Array]] = {}
    weights = start.weights

    def at(place: Array) -> tuple[Expansion, Array, Array]:
        nonlocal basis, weights
        if place.tobytes() not in known:
            here = _expanded(objective, place[None], start.owner, weights, basis[None])
            known[place.tobytes()] = here, *here.derivatives()
            if np.isfinite(here.value[0]):
                basis, weights = here.next_basis()[0], here.weights
        return known[place.tobytes()]

    def stop_at_the_top(intermediate_result: "scipy.optimize.OptimizeResult") -> None:
        if at(intermediate_result.x)[0].gain[0] < tolerance:
            raise StopIteration

    place = start.place[0]
    if at(place)[0].gain[0] >= tolerance:
        place = scipy.optimize.minimize(
            lambda place: -at(place)[0].value[0],
            place,
            jac=lambda place: -at(place)[1][0],
            hess=lambda place: -at(place)[2][0],
            method="trust-exact",
            callback=stop_at_the_top,
            options=_TRUST_REGION,
        ).x
    top, _, _ = at(place)
    if top.gain[0] < _STALL_TOLERANCES * tolerance:
        return place, top.value[0], top.weights[0], True

    def exactly(place: Array) -> tuple[Array, Array]:
        return objective(place[None], start.owner, top.weights, WEIGHT_TOLERANCE)

    # At a kink or a wall no quadratic fits, so the simplex method, which needs none, takes over.
    simplex = place + np.vstack([np.zeros(len(place)), _SIMPLEX_DIFFERENCES * basis.T])
    options = {"initial_simplex": simplex, "fatol": tolerance, "xatol": np.inf}
    found = scipy.optimize.minimize(lambda x: -exactly(x)[0][0], place, method="Nelder-Mead", options=options)
    return found.x, -found.fun, exactly(found.x)[1][0], bool(found.success)


def unit_maxima(function: Callable[[Array, Indices], Array], owners: int) -> Array:
    """For each owner, the best number from 0 to 1, where each value costs a fit but many cost hardly more.

    Every other node is tried, and then the two beside the best. A parabola through three ends it.
    """
    nodes, everyone = np.linspace(0, 1, _UNIT_NODES), np.arange(owners)[:, None]
    values = np.full((owners, _UNIT_NODES), np.nan)

    def fill(is_wanted: Mask) -> Indices:
        owner, node = (is_wanted & np.isnan(values)).nonzero()
        values[owner, node] = np.fmax(function(nodes[node], owner), -np.inf)
        return np.asarray(np.nanargmax(values, axis=1, keepdims=True))

    places = np.arange(_UNIT_NODES)
    best = fill(np.abs(places - fill(places % 2 == 0)) == 1)
    middle = best.clip(1, _UNIT_NODES - 2)
    left, top, right = values[everyone, middle + _WINDOW[1:-1]].T
    vertex = nodes[middle[:, 0]] + nodes[1] * (right - left) / (2 * (2 * top - left - right))
    return np.where((2 * top > left + right) & np.isfinite(vertex), vertex.clip(0, 1), nodes[best[:, 0]])


def scalar_maximum(function: Callable[[float], float], low: float, high: float, within: float) -> float:
    """For one number between bounds, where the function is too rough or too cheap for derivatives."""
    options = {"xatol": within}
    return float(
        scipy.optimize.minimize_scalar(lambda x: -function(float(x)), bounds=(low, high), options=options).x
    )
