"""The posterior of one cell or contrast is a mixture of normals. These are its summaries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ebshrink.core.numerics.arrays import ROOT_TWO_PI, Array, Indices
from ebshrink.core.numerics.roots import Tail, invert_tail

# Past this a density is negligible, and would only slow the arithmetic.
_LARGEST_SQUARE = 400.0
_BRACKET_SDS = 9.0
# As a share of its place.
_ATOM_WIDTH = 1e-12


def normalised(log_weights: Array) -> tuple[Array, Array]:
    """Weights that sum to 1 over the first axis, and the log of what they summed to."""
    largest = log_weights.max(axis=0)
    weights = np.exp(log_weights - largest)
    total = weights.sum(axis=0)
    return weights / total, largest + np.log(total)


@dataclass(frozen=True, eq=False)
class Marginals:
    """The arrays broadcast to (components, targets, rows). A variance of 0 is a point mass at 0."""

    weights: Array
    means: Array
    variances: Array

    def average(self, values: Array) -> Array:
        average: Array = np.einsum("ktn,ktn->tn", self.weights, values)
        return average

    @cached_property
    def mean(self) -> Array:
        return self.average(self.means) + 0.0

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self.average(self.variances + np.square(self.means - self.mean)))

    @cached_property
    def null_probability(self) -> Array:
        return np.minimum(self.average(self.variances == 0), 1.0)

    @cached_property
    def wrong_sign(self) -> Array:
        """Under each component, the probability that the effect lacks the sign of `mean`."""
        is_slab = np.broadcast_to(self.variances > 0, self.means.shape)
        scores = self.means * np.where(self.mean < 0, 1.0, -1.0) / np.sqrt(self.variances)
        wrong = np.ones(self.means.shape)
        wrong[is_slab] = ndtr(scores[is_slab])
        return wrong

    @cached_property
    def lfsr(self) -> Array:
        wrong = self.average(self.wrong_sign)
        # The mean can have the less likely sign.
        return np.clip(np.minimum(wrong, 1 + self.null_probability - wrong), self.null_probability, 1.0)

    def beyond(self, threshold: float, side: int) -> Array:
        """P(μ > threshold) for a side of 1, and P(μ < threshold) for −1."""
        gaps = side * (self.means - threshold)
        shares = np.where(self.variances > 0, ndtr(gaps / np.sqrt(self.variances)), gaps > 0)
        return np.minimum(self.average(shares), 1.0)

    def expected_loss(self, threshold: float, better: int) -> Array:
        """E max(±(threshold − μ), 0). For a normal with x = gap / sd, that is gap Φ(x) + sd φ(x)."""
        gaps, sd = better * (threshold - self.means), np.sqrt(self.variances)
        losses = gaps * ndtr(gaps / sd) + sd * np.exp(-0.5 * np.square(gaps / sd)) / ROOT_TWO_PI
        return self.average(np.maximum(np.where(sd > 0, losses, gaps), 0.0))

    def moved(self, centre: Array, stretch: Array) -> "Marginals":
        """Of centre + stretch · μ. A point mass away from 0 becomes a very narrow normal."""
        if not centre.any() and (stretch == 1).all():
            return self
        variances = self.variances * np.square(stretch) + np.square(_ATOM_WIDTH * centre)
        return Marginals(self.weights, centre + stretch * self.means, variances)

    def without(self, faint: Array) -> "Marginals":
        """With each component whose mean square is below `faint` made a point mass at 0."""
        is_clear = self.variances + np.square(self.means) >= faint
        return Marginals(self.weights, self.means * is_clear, self.variances * is_clear)

    def widened(self, z: Array, s: Array, variance: Array) -> "Marginals":
        """With a further effect of this variance, of which the estimate z ± s is the only evidence."""
        share = variance / (variance + np.square(s))
        own = 1 / (1 / variance + 1 / np.square(s))
        return Marginals(self.weights, self.means + share * (z - self.mean), self.variances + own)

    def mirrored(self) -> "Marginals":
        return Marginals(self.weights, -self.means, self.variances)

    def lower_quantile(self, tail: float) -> Array:
        """The inverse of the CDF, point mass included."""
        weights, means, variances = (
            np.broadcast_to(each, self.means.shape).reshape(len(self.means), -1)
            for each in (self.weights, self.means, self.variances)
        )
        weights = np.where(variances > 0, weights, 0.0)
        sds = np.sqrt(np.where(variances > 0, variances, variances.max(axis=0)))
        null = np.broadcast_to(self.null_probability, self.mean.shape).ravel()
        negative = np.nan_to_num(np.einsum("kn,kn->n", weights, ndtr(-means / sds)))
        is_below, is_above = negative > tail, negative + null < tail
        # What the normals must add up to.
        goal = np.where(is_below, tail, tail - null)
        low = np.where(is_below, (means - _BRACKET_SDS * sds).min(axis=0), 0.0)
        high = np.where(is_below, 0.0, (means + _BRACKET_SDS * sds).max(axis=0))

        def tails(cells: Indices) -> Tail:
            weight, mean, sd = (each.take(cells, axis=1) for each in (weights, means, sds))

            def tail_and_density(x: Array) -> tuple[Array, Array]:
                scores = (x - mean) / sd
                densities = np.exp(-0.5 * np.minimum(np.square(scores), _LARGEST_SQUARE)) / sd
                mass = np.einsum("kn,kn->n", weight, ndtr(scores))
                return mass, np.einsum("kn,kn->n", weight, densities) / ROOT_TWO_PI

            return tail_and_density

        guess = np.clip((self.mean + ndtri(tail) * self.sd).ravel(), low, high)
        roots = invert_tail(tails, goal, -1, np.where(is_below | is_above, guess, np.nan), low, high)
        return np.where(is_below | is_above, roots, 0.0).reshape(self.mean.shape)
