"""A fitted prior as arrays, and the posteriors of cells and contrasts under it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.joint.cells import LEAST_RELATIVE_ERROR, Cells
from ebshrink.core.joint.likelihood import Precisions, stack_of, sum_rows
from ebshrink.core.joint.marginals import Marginals
from ebshrink.core.joint.mixture import loadings_of
from ebshrink.core.joint.student import StudentErrors
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array

# A contrast of independent conditions keeps this many of its terms apart, and pools the rest.
_MOST_TERMS = 128
# About how many arrays of (components, targets, rows) a block's summaries need at once.
_ARRAYS = 8


@dataclass(frozen=True, eq=False)
class JointModel:
    """Σₖ weightsₖ N(0, covariancesₖ), with errors that have this `correlation`."""

    weights: Array
    covariances: Array
    correlation: Array
    # Whether each condition draws a component of its own. Covariances and correlation are then diagonal.
    independent: bool = False
    # For each condition, the variance of effects too small for the fit to have seen. Intervals allow for it.
    unseen_variance: Array | None = None
    # For each component and condition, the share of rows that have no effect there. s-values allow for it.
    null_shares: Array | None = None
    # What the fitted rows showed of each of the local error rates in `calibration.RATES`.
    checked_rates: Array | None = None
    # With one condition: what `estimate` would take its intervals and s-values from.
    alone: Uncertainty | None = None

    @cached_property
    def variances(self) -> Array:
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @cached_property
    def least_errors(self) -> Array:
        """Smaller errors would round the prior away. They are a fixed share of a typical effect."""
        shares = self.weights[:, None] * (self.variances > 0)
        logs = np.sum(shares * np.log(np.where(shares > 0, self.variances, 1.0)), axis=0) / shares.sum(axis=0)
        least: Array = np.nan_to_num(LEAST_RELATIVE_ERROR * np.exp(logs / 2))
        return least

    @cached_property
    def loadings(self) -> list[Array]:
        return [loadings_of(each) for each in self.covariances]

    @cached_property
    def _own_priors(self) -> tuple[Array, Array]:
        """Each condition's distinct variances and their weights, as (components, conditions, 1)."""
        distinct = [np.unique(each, return_inverse=True) for each in self.variances.T]
        variances, weights = np.zeros((2, max(len(values) for values, _ in distinct), len(distinct), 1))
        for condition, (values, places) in enumerate(distinct):
            variances[: len(values), condition, 0] = values
            weights[: len(values), condition, 0] = np.bincount(places, self.weights)
        return variances, weights

    def values_held(self, terms: int = 1) -> int:
        """By each row in `given`, for up to as many targets as conditions, with this many terms in each."""
        if not (self.independent and terms > 1):
            return _ARRAYS * self.variances.size
        # A sum of independent conditions pairs the components of one with those of the others.
        own = len(self._own_priors[0])
        pairs = own * (own if terms == 2 else max(own, _MOST_TERMS))
        return _ARRAYS * (max(own, _MOST_TERMS) * len(self.correlation) + pairs)

    def given(
        self, cells: Cells, targets: Array, student: StudentErrors | None = None
    ) -> tuple[Marginals, Array]:
        """The posteriors of `targets` · μ for a block of rows, and each row's log marginal density.

        With `student`, the errors of `cells` are only a start.
        """
        if self.independent:
            return self._given_alone(cells, targets, student)
        block = Precisions(cells, self.correlation)
        shape = (len(self.weights), len(targets))
        means = np.zeros((*shape, len(cells)))
        variances = np.zeros((*shape, len(cells) if student else block.s.shape[1]))
        joint = np.log(self.weights)[:, None].repeat(len(cells), axis=1)
        for index, loadings in enumerate(self.loadings):
            own = block
            if student:
                s, correction = student.as_normal(cells.s.T, partial(self._moments, cells, loadings))
                own = Precisions(replace(cells, s=s.T), self.correlation)
                joint[index] += correction.sum(axis=0) + own.log_null - block.log_null
            posteriors = own.under(loadings, np.ones(1))
            joint[index] += posteriors.log_evidence[0]
            if len(targets):
                means[index], variances[index] = posteriors.moments(0, targets)
        weights, log_total = _normalised(joint)
        return Marginals(weights[:, None], means, variances), log_total + block.log_null

    def _moments(self, cells: Cells, loadings: Array, s: Array) -> tuple[Array, Array]:
        block = Precisions(replace(cells, s=s.T), self.correlation)
        return block.under(loadings, np.ones(1)).moments(0, np.eye(len(s)))

    def _given_alone(
        self, cells: Cells, targets: Array, student: StudentErrors | None
    ) -> tuple[Marginals, Array]:
        variances, weights = self._own_priors
        z = cells.z.T

        def moments(s: Array) -> tuple[Array, Array]:
            variance = variances / (1 + variances / np.square(s))
            return z * variance / np.square(s), variance

        s, correction = student.as_normal(cells.s.T, moments) if student else (cells.s.T, np.zeros(1))
        total = variances + np.square(s)
        log_density = np.where(
            s < np.inf, -0.5 * (np.log(total) + np.square(z) / total) - LOG_ROOT_TWO_PI, 0.0
        )
        shares, log_total = _normalised(np.log(weights) + log_density + correction)
        own = np.stack([shares, *moments(s)])
        sums = [_linear_combination(own, target) for target in targets]
        padded = np.zeros((3, max((each.shape[1] for each in sums), default=1), len(targets), len(cells)))
        for index, each in enumerate(sums):
            padded[:, : each.shape[1], index] = each
        return Marginals(*padded), log_total.sum(axis=0)

    def log_likelihood(self, cells: Cells) -> float:
        def total(rows: slice) -> float:
            block = cells.take(rows)
            return float(block.weight @ self.given(block, np.empty((0, cells.conditions)))[1])

        return sum_rows(total, len(cells), stack_of(cells), self.values_held())


def _normalised(log_weights: Array) -> tuple[Array, Array]:
    """Weights that sum to 1 over the first axis, and the log of what they summed to."""
    largest = log_weights.max(axis=0)
    weights = np.exp(log_weights - largest)
    total = weights.sum(axis=0)
    return weights / total, largest + np.log(total)


def _linear_combination(own: Array, coefficients: Array) -> Array:
    """Of independent mixtures (weight | mean | variance, components, conditions, rows), as one mixture."""
    first: Array
    # A coefficient c leaves the weights alone, and multiplies the means by c and the variances by c².
    first, *others = (
        own[:, :, each] * np.array([1.0, by, by * by])[:, None, None]
        for each, by in enumerate(coefficients)
        if by
    )
    for other in others:
        pairs = first[:, :, None] + other[:, None]
        pairs[0] = first[0, :, None] * other[0]
        first = _pooled(pairs.reshape(3, -1, own.shape[-1]))
    return first


def _pooled(terms: Array) -> Array:
    """The heaviest terms and the point mass, and one normal with the moments of all the others."""
    if terms.shape[1] <= _MOST_TERMS:
        return terms
    is_point_mass = (terms[2] == 0) & (terms[0] > 0)
    order = np.argsort(-np.where(is_point_mass, 1 + terms[0], terms[0]), axis=0)
    kept, (weights, means, variances) = np.split(
        np.take_along_axis(terms, order[None], 1), [_MOST_TERMS - 1], 1
    )
    total = weights.sum(axis=0)
    rest = Marginals(np.nan_to_num(weights / total)[:, None], means[:, None], variances[:, None])
    return np.concatenate([kept, np.stack([total[None], rest.mean, np.square(rest.sd)])], axis=1)
