"""The posterior of each lift x + y, as a mixture over the baseline's nodes and over which of the two is null.

Where neither is, their sum at a node is taken as normal. Under a true control y is 0, and all is exact.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ebshrink.core.arms.baseline import Baseline
from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import TINY, Array, Floats, Indices, is_just, lazy
from ebshrink.core.priors.components.gaussian import Flat
from ebshrink.core.priors.model import Shrinkage

# The sum of two point masses is given an sd of this part of the lift's error.
_NARROWEST = 1e-9


class Lifts(Shrinkage):
    """For the first arm of each experiment, then the second, and so on. `rows` are the raw lifts."""

    def __init__(self, baseline: Baseline, rows: Rows) -> None:
        nodes, self.rows, self._baseline = baseline.nodes, rows, baseline
        self.model, self._slab_only = nodes.prior.lift, is_just(nodes.prior.lift.pi, 0)
        x, y, shape = nodes.arms, nodes.control, nodes.shape
        x_null, x_slab = (each.reshape(shape) for each in (x.null_probability, x.slab_probability))
        y_null, y_slab = baseline.weights * y.null_probability, baseline.weights * y.slab_probability
        parts = [(x_slab * y_null, x.slab)] if y.model.pi else []
        if y.model.pi < 1:
            mean, variance = (
                (np.zeros(len(x.rows)) + own).reshape(shape) + shared
                for own, shared in ((x.slab.mean, y.slab.mean), (x.slab.variance, y.slab.variance))
            )
            sd = np.sqrt(variance + np.square(_NARROWEST * y.rows.s))
            parts.append((x_slab * y_slab, NormalRows(mean.ravel(), sd.ravel()).posterior(Flat())))
            parts += [(x_null * y_slab, _Repeated(y.slab, shape[0]))] if x.model.pi else []
        self.null_probability = np.minimum(baseline.summed(x_null * y_null).ravel(), 1.0)
        weighted = [(weights.ravel(), part) for weights, part in parts]
        self.slab = _OverNodes(self.model.slab, rows, weighted, np.tile(baseline.counts, shape[0]))
        self.slab_probability = np.minimum(self.slab.total, 1.0)

    def shared_variance(self, weights: Array) -> float:
        """What the covariances within experiments add to the variance of Σ weight · lift."""
        baseline, nodes = self._baseline, self._baseline.nodes
        w, x, y = weights.take(nodes.owner, axis=1), nodes.arms, nodes.control
        mean = (w * (x.mean.reshape(nodes.shape) + y.mean)).sum(axis=0)
        mean -= baseline.summed(baseline.weights * mean)[nodes.owner]
        variance = (w * w * x.variance.reshape(nodes.shape)).sum(axis=0) + w.sum(axis=0) ** 2 * y.variance
        return float(baseline.weights @ (variance + mean * mean) - np.square(weights.ravel()) @ self.variance)


class _Repeated(Posterior):
    """The control's, once for each of the other arms. Its moments and signs are worked out only once."""

    def __init__(self, once: Posterior, times: int) -> None:
        self._once, self._places = once, np.tile(np.arange(len(once.rows)), times)

    def _repeated(self, values: Floats) -> Floats:
        return values[self._places] if isinstance(values, np.ndarray) else values

    @lazy
    def _whole(self) -> Posterior:
        return self._once.take(self._places)

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self._repeated(self._once.mean), self._repeated(self._once.variance)

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        return self._repeated(self._once.signs[0]), self._repeated(self._once.signs[1])

    def tail(self, x: Floats, side: Floats) -> Array:
        return self._whole.tail(x, side)

    def density(self, x: Floats) -> Floats:
        return self._whole.density(x)

    def expected_loss(self, x: Floats) -> Array:
        return self._whole.expected_loss(x)

    def take(self, rows: Indices, members: Indices | None = None) -> Posterior:
        return self._once.take(self._places[rows])


class _OverNodes(Posterior):
    """Each row's is a weighted sum of `parts`, over its own run of so many nodes."""

    def __init__(
        self, component: Component, rows: Rows, parts: Sequence[tuple[Array, Posterior]], counts: Indices
    ) -> None:
        super().__init__(component, rows)
        self._parts, self._counts, self._starts = parts, counts, counts.cumsum() - counts
        self.total = np.add.reduceat(reduce(np.add, (weights for weights, _ in parts)), self._starts)

    def _average(self, answer: Callable[[Posterior], Floats]) -> Array:
        terms = reduce(np.add, (weights * answer(part) for weights, part in self._parts))
        return np.asarray(np.add.reduceat(terms, self._starts) / np.maximum(self.total, TINY))

    def _at_nodes(self, values: Floats) -> Floats:
        return values.repeat(self._counts) if isinstance(values, np.ndarray) and values.ndim else values

    def mean_and_variance(self) -> tuple[Array, Array]:
        mean = self._average(lambda part: part.mean)
        centre = self._at_nodes(mean)
        return mean, self._average(lambda part: np.square(part.mean - centre) + part.variance)

    @lazy
    def signs(self) -> tuple[Floats, Floats]:
        return self._average(lambda part: part.signs[0]), self._average(lambda part: part.signs[1])

    @lazy
    def wrong_sign(self) -> Array:
        return np.minimum(*self.signs)

    def tail(self, x: Floats, side: Floats) -> Array:
        x, side = self._at_nodes(x), self._at_nodes(side)
        return self._average(lambda part: part.tail(x, side))

    def density(self, x: Floats) -> Array:
        x = self._at_nodes(x)
        return self._average(lambda part: part.density(x))

    def expected_loss(self, x: Floats) -> Array:
        x = self._at_nodes(x)
        return self._average(lambda part: part.expected_loss(x))

    def take(self, rows: Indices, members: Indices | None = None) -> Posterior:
        if np.array_equal(rows, np.arange(len(self.rows))):
            return self
        counts = self._counts[rows]
        nodes = (self._starts[rows] - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        parts = [(weights[nodes], part.take(nodes)) for weights, part in self._parts]
        return _OverNodes(self.component, self.rows[rows], parts, counts)
