"""The model of an experiment, and the one quadrature that serves every family.

    control:  z₀ ~ N(b − y, s₀²)        other arms:  zⱼ ~ N(b + mode + xⱼ, sⱼ²)        lift:  mode + xⱼ + y

The baseline b is flat, and the departures xⱼ and y are independent. Given b, each arm is an ordinary row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ebshrink.core.arms.table import Experiments
from ebshrink.core.covariates.links import link_of
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, flushed_exp, is_just, lazy
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.model import Model, Shrinkage
from ebshrink.core.priors.power import Power

T = TypeVar("T")

# No feature of b's posterior is narrower than σ = (Σ 1/s²)^(−1/2). Nodes this many σ apart give four digits.
_STEP = 1.4
# They reach this many sds past where the arms could put b.
_REACH = 4.4
# A longer stretch is first probed for the part within _DEPTH of the peak, in logs, while that shortens it.
_PROBES, _DEPTH, _WORTH_PROBING = 40, 16.0, 0.7
_USUAL_NODES, _MOST_NODES = 12, 4000


@dataclass(frozen=True, eq=False)
class Departures:
    """From the prior of a lift, of whose variance the control's own departure has the `share` ρ.

    A part with the share r is null with the chance π^r, so that both are with the chance π, and its slab is
    stretched to give it r of the variance. For a normal prior, or a ρ of 0, a lift then has just that prior.
    """

    lift: Model
    power: Power
    share: float

    def part(self, share: float, stretch: Floats) -> Model:
        pi = float(self.lift.pi)
        if pi == 1 or not share:
            return Model.null(0.0)
        stretch = stretch * math.sqrt(share * (1 - pi) / (1 - pi**share))
        return Model(
            pi**share, self.lift.slab if is_just(stretch, 1) else Affine(self.lift.slab, 0.0, stretch)
        )

    @lazy
    def size(self) -> float:
        """About the root mean square of a lift that is not null."""
        mean, variance, _, _ = self.lift.slab.moments()
        size = math.sqrt(float(np.max(mean * mean + variance)))
        return size if math.isfinite(size) else 2 * link_of(self.lift).size


class Nodes:
    """Values `b` of the baseline, measured from the control's estimate, each for the experiment `owner`."""

    def __init__(self, prior: Departures, experiments: Experiments, owner: Indices, b: Array) -> None:
        self.prior, self.experiments, self.owner, self.b = prior, experiments, owner, b
        self.shape = len(experiments.lift), len(b)

    def __getitem__(self, chosen: Indices) -> "Nodes":
        return Nodes(self.prior, self.experiments, self.owner[chosen], self.b[chosen])

    def _stretch(self, times: int) -> Floats:
        stretch = _stretch(self.prior, self.experiments)
        return np.tile(stretch[self.owner], times) if isinstance(stretch, np.ndarray) else stretch

    @lazy
    def arms(self) -> Shrinkage:
        """Of x, for every node of the first arm, then of the second, and so on."""
        z, s = (each.take(self.owner, axis=1) for each in (self.experiments.lift, self.experiments.s))
        z -= self.b + self.prior.lift.mode
        model = self.prior.part(1 - self.prior.share, self._stretch(len(z)))
        return model.given(NormalRows(z.ravel(), s.ravel()))

    @lazy
    def control(self) -> Shrinkage:
        """Of y."""
        rows = NormalRows(self.b, self.experiments.control_s.take(self.owner))
        return self.prior.part(self.prior.share, self._stretch(1)).given(rows)

    @lazy
    def log_density(self) -> Array:
        control = self.control.log_marginal
        return np.asarray(self.arms.log_marginal.reshape(self.shape).sum(axis=0) + control)


class Baseline:
    """The posterior of b in each experiment, by the trapezoid rule. Its nodes begin at `starts`."""

    def __init__(self, prior: Departures, experiments: Experiments) -> None:
        sigma = (np.sum(experiments.s**-2, axis=0) + experiments.control_s**-2) ** -0.5
        low, high = _window(prior, experiments, sigma)
        self.counts = np.minimum((high - low) / (_STEP * sigma) + 1.5, _MOST_NODES).astype(np.intp)
        self.starts, owner = self.counts.cumsum() - self.counts, np.arange(len(low)).repeat(self.counts)
        step = np.maximum(_STEP * sigma, (high - low) / _MOST_NODES)
        first = (low + high - step * (self.counts - 1)) / 2
        b = first[owner] + step[owner] * (np.arange(len(owner)) - self.starts[owner])
        self.nodes = Nodes(prior, experiments, owner, b)
        peak = np.maximum.reduceat(self.nodes.log_density, self.starts)
        heights = flushed_exp(self.nodes.log_density - peak[owner])
        totals = self.summed(heights)
        self.weights: Array = heights / totals[owner]
        # That of the lifts together, in which b has cancelled.
        self.log_likelihood = float(np.sum(peak + np.log(totals * step)))

    def summed(self, values: Array) -> Array:
        """Over each experiment's nodes, which lie along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)


def map_baselines(
    work: Callable[[Baseline, slice], T], prior: Departures, experiments: Experiments
) -> list[T]:
    """`work` on each block of the experiments."""
    # A lone lift has the same prior whatever the share, and without one the quadrature is exact.
    prior = replace(prior, share=0.0) if len(experiments.lift) == 1 else prior
    cost = _USUAL_NODES * len(experiments.lift) * prior.lift.slab.cost
    return map_blocks(lambda span: work(Baseline(prior, experiments[span]), span), len(experiments), cost)


def _stretch(prior: Departures, experiments: Experiments) -> Floats:
    """An experiment has one, that of its typical lift."""
    return prior.power.stretch(experiments.lift_error.mean(axis=0)) if prior.power else 1.0


def _window(prior: Departures, experiments: Experiments, sigma: Array) -> tuple[Array, Array]:
    """Where each b may lie: among the arms, and as far out as they would leave it if none were null."""
    z, variance = experiments.lift - prior.lift.mode, np.square(prior.size * _stretch(prior, experiments))
    of_arms = 1 / (np.square(experiments.s) + (1 - prior.share) * variance)
    of_control = 1 / (np.square(experiments.control_s) + prior.share * variance)
    middle = (of_arms * z).sum(axis=0) / (of_arms.sum(axis=0) + of_control)
    # Under heavy tails, any one arm may say nothing of b.
    reach = _REACH / np.sqrt(of_control + (of_arms.sum(axis=0) - of_arms.max(axis=0)))
    low = np.minimum(np.minimum(z.min(axis=0), 0.0) - _REACH * sigma, np.minimum(middle, 0.0) - reach)
    high = np.maximum(np.maximum(z.max(axis=0), 0.0) + _REACH * sigma, np.maximum(middle, 0.0) + reach)
    long = np.flatnonzero(high - low > _PROBES * _STEP * sigma)
    while len(long):
        gap = (high - low)[long, None] / (_PROBES - 1)
        b = low[long, None] + gap * np.arange(_PROBES)
        heights = Nodes(prior, experiments, long.repeat(_PROBES), b.ravel()).log_density.reshape(b.shape)
        # As the curvature is at most 1/σ², a peak between two probes is at most this far above the nearer.
        hidden = np.square(gap / sigma[long, None]) / 8
        is_near = heights + hidden >= heights.max(axis=1, keepdims=True) - _DEPTH
        low[long] = np.fmax(low[long], np.where(is_near, b - gap / 2, np.inf).min(axis=1))
        high[long] = np.fmin(high[long], np.where(is_near, b + gap / 2, -np.inf).max(axis=1))
        length = (high - low)[long]
        long = long[
            (length < _WORTH_PROBING * _PROBES * gap[:, 0]) & (length > _PROBES * _STEP * sigma[long])
        ]
    return low, high
