"""The normal approximation to the likelihood near some coefficients, and their priors.

Each block's prior variance maximises the marginal likelihood, by the update of MacKay (1992, Neural
Computation 4). The dense coefficients have a full covariance, and each label only its own variance, so
that work grows in step with the number of labels.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ebshrink.core.covariates.design import Design
from ebshrink.core.covariates.expansion import Expansion
from ebshrink.core.covariates.link import MODE
from ebshrink.core.numerics.arrays import Array, Indices, lazy

# Added to the diagonal, as a share of it, so that covariates that repeat each other can be solved for.
_JITTER = 1e-11
_SOLVE_TOLERANCE, _MOST_SOLVE_STEPS = 1e-6, 200
# An update changes a prior sd by at most this factor, and shrinks no block with fewer degrees of freedom.
_MOST_CHANGE, _FAINTEST = 4.0, 1e-3
# Where the likelihood is far from normal, the model is trusted to change a prior sd only by this factor.
_TRUSTED_CHANGE = 1.4
# Updates end when no block's degrees of freedom change by more than this share of 1 + their number.
_SETTLED, _MOST_UPDATES = 0.02, 12
# Among so many dense coefficients, those with less of a degree of freedom are treated as labels are.
_MANY_COEFFICIENTS, _FAINT_COEFFICIENT = 200, 0.02
# Blocks with fewer degrees of freedom can go together, as none of them does another's work.
_NEGLIGIBLE = 0.05


class Quadratic:
    """The log-likelihood's slope and information in the coefficients, at `origin`."""

    def __init__(self, design: Design, expansion: Expansion, origin: Array, sds: Array) -> None:
        """`sds` are the blocks' prior sds under which `origin` was found."""
        self.design, self.origin = design, origin
        # Far from normal are a label's few rows, and rows that a large term has made all null or all real.
        self.is_large = np.array(
            [each.is_large(origin[span]) for each, span in zip(design.blocks, design.spans, strict=True)]
        )
        is_rough = np.array([each.basis is None and each.parameter != MODE for each in design.blocks])
        widest = np.array([each.widest for each in design.blocks], float)
        self.is_learnt = ~np.isnan(widest)
        self.least_sds = np.where(is_rough | self.is_large, sds / _TRUSTED_CHANGE, 0.0)
        self.most_sds = np.minimum(np.where(is_rough, sds * _TRUSTED_CHANGE, np.inf), widest)
        self.gradient: Array = design.transpose @ expansion.gradient.ravel()
        self._information, self._factors = expansion.information, np.sqrt(expansion.calibration)[:, None]
        # The information among the dense coefficients, and on each coefficient alone.
        self.dense = np.zeros((design.dense, design.dense))
        for (one, other), corner in self._information.corner(design.dense_entries).items():
            part = design.dense_bases[one] @ (design.dense_bases[other] @ corner).T
            part *= self._factors[one] * self._factors[other]
            rows, columns = design.dense_columns[one], design.dense_columns[other]
            self.dense[np.ix_(rows, columns)], self.dense[np.ix_(columns, rows)] = part, part.T
        diagonal = self._information.diagonal(expansion.gradient.shape[1]) * np.square(self._factors)
        self.diagonal: Array = design.transpose @ diagonal.ravel()
        self.diagonal[: design.dense] = self.dense.diagonal()

    def times(self, coefficients: Array) -> Array:
        """The information times these."""
        if self.design.dense == len(coefficients):
            return self.dense @ coefficients
        tables = self._factors * self._information.times(self._factors * self.design.tables(coefficients))
        return np.asarray(self.design.transpose @ tables.ravel())

    def settled(self, sds: Array) -> "Gaussian":
        """Under the best prior sds near these, which are one for each block."""
        posterior = Gaussian(self, sds)
        for _ in range(_MOST_UPDATES):
            before, posterior = posterior, Gaussian(self, posterior.better_sds())
            if (np.abs(posterior.freedom - before.freedom) <= _SETTLED * (1 + before.freedom)).all():
                break
        return posterior

    def pruned(self, posterior: "Gaussian", penalty: float) -> "Gaussian":
        """Without the blocks that add less than `penalty` to the log evidence, large ones aside."""
        while (is_open := self.is_learnt & ~self.is_large & (posterior.sds > 0)).any():
            is_dropped = is_open & (posterior.freedom < _NEGLIGIBLE)
            if not is_dropped.any():
                gains = [posterior.gain(block) if each else np.inf for block, each in enumerate(is_open)]
                if min(gains) >= penalty:
                    break
                is_dropped[np.argmin(gains)] = True
            posterior = self.settled(np.where(is_dropped, 0.0, posterior.sds))
        return posterior


class Gaussian:
    """The coefficients' posterior. A block whose sd is 0 is left out. Inside, each is in its prior's sds."""

    def __init__(self, quadratic: Quadratic, sds: Array) -> None:
        self.quadratic, self.design, self.sds = quadratic, quadratic.design, sds
        dense = self.design.dense
        self.scales = sds.repeat(self.design.sizes)
        self.precisions = np.where(self.scales > 0, self.scales**-2.0, 0.0)
        self._variances: Array = 1 / (1 + np.square(self.scales) * quadratic.diagonal)
        is_faint = (self._variances[:dense] > 1 - _FAINT_COEFFICIENT) & (dense > _MANY_COEFFICIENTS)
        self._is_live = (self.scales[:dense] > 0) & ~is_faint
        self._live = live = np.flatnonzero(self._is_live)
        self._precision = quadratic.dense[np.ix_(live, live)] * np.outer(self.scales[live], self.scales[live])
        self._precision.flat[:: len(live) + 1] += 1 + _JITTER * self._precision.diagonal()
        self._covariance = np.asarray(np.linalg.inv(self._precision), float)
        self._variances[live] = self._covariance.diagonal()
        # The degrees of freedom of each block.
        self.freedom = self.design.totals(1 - self._variances)

    @lazy
    def mean(self) -> Array:
        quadratic = self.quadratic
        start = np.where(self.scales > 0, quadratic.origin, 0.0)
        slope = quadratic.gradient + quadratic.times(quadratic.origin - start) - self.precisions * start
        return start + self.solve(slope)

    def solve(self, slope: Array) -> Array:
        """The covariance times this. Unless it is known in full, that takes conjugate gradients."""
        scales, times = self.scales, self.quadratic.times

        def rough(vector: Array) -> Array:
            solved = vector * self._variances
            solved[self._live] = self._covariance @ vector[self._live]
            return solved

        if np.count_nonzero(scales) == len(self._live):
            return scales * rough(scales * slope)
        shape = len(slope), len(slope)
        precision = LinearOperator(shape, lambda x: x + scales * times(scales * x), dtype=float)
        guide = LinearOperator(shape, rough, dtype=float)
        solved, _ = cg(precision, scales * slope, rtol=_SOLVE_TOLERANCE, maxiter=_MOST_SOLVE_STEPS, M=guide)
        return np.asarray(scales * solved)

    def better_sds(self) -> Array:
        """MacKay's update, sd² ← Σ mean² / degrees of freedom, within the changes that are trusted."""
        squares = self.design.totals(np.square(self.mean) * self.precisions)
        factor = np.sqrt(squares / self.freedom.clip(1e-12)).clip(1 / _MOST_CHANGE, _MOST_CHANGE)
        factor[(self.freedom < _FAINTEST) & (factor < 1)] = 1.0
        better = (self.sds * factor).clip(self.quadratic.least_sds, self.quadratic.most_sds)
        return np.where(self.quadratic.is_learnt & (self.sds > 0), better, self.sds)

    def complexity(self, coefficients: Array) -> float:
        """What Laplace's approximation to the log marginal likelihood takes from the log-likelihood here."""
        _, together = np.linalg.slogdet(self._precision)
        apart = -np.log(np.delete(self._variances, self._live)).sum()
        return float(self.precisions @ np.square(coefficients) + together + apart) / 2

    def complexity_of_intercepts(self) -> float:
        """Their part of `complexity`, were the terms known."""
        own = self.design.starts[[each.name is None for each in self.design.blocks]]
        return float(np.log1p(np.square(self.scales[own]) * self.quadratic.diagonal[own]).sum()) / 2

    def _part(self, matrix: Array, diagonal: Array, columns: Indices) -> Array:
        """Of the covariance or the precision, given for the live coefficients and on the diagonal."""
        part, is_live = np.diag(diagonal[columns]), self._is_live[columns]
        own = np.searchsorted(self._live, columns[is_live])
        part[np.ix_(is_live, is_live)] = matrix[np.ix_(own, own)]
        return part

    def gain(self, block: int) -> float:
        """What the log marginal likelihood would lose without this block: the Savage-Dickey ratio.

        That is log prior(0) − log posterior(0) = Σ (mean² / variance + log variance) / 2, on its own axes.
        """
        span = self.design.spans[block]
        mean, variances = self.mean[span] / self.scales[span], self._variances[span]
        if span.start < self.design.dense:
            variances, axes = np.linalg.eigh(self._part(self._covariance, self._variances, np.r_[span]))
            mean = mean @ axes
        return float(np.sum(np.square(mean) / variances + np.log(variances)) / 2)

    def entry_variances(self) -> Array:
        """Of each entry of the tables, with the other terms known, so that a row's variances add up."""
        design = self.design
        label_variances = np.square(self.scales) * self._variances
        label_variances[: design.dense] = 0.0
        variances = design.tables(label_variances)
        terms: dict[tuple[int, str | None], list[int]] = {}
        for index, block in enumerate(design.blocks):
            if block.basis is not None and self.sds[index]:
                terms.setdefault((block.parameter, block.name), []).append(index)
        for members in terms.values():
            blocks = [design.blocks[index] for index in members]
            columns = np.r_[tuple(design.spans[index] for index in members)]
            basis = np.hstack([np.asarray(each.basis) for each in blocks]) * self.scales[columns]
            solved = np.linalg.solve(self._part(self._precision, 1 / self._variances, columns), basis.T)
            variances[blocks[0].parameter, blocks[0].entries] = np.vecdot(basis, solved.T)
        return variances
