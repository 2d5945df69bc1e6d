"""A prior for a total of effects, and how far the total could move with it.

Errors in the prior are shared by all the rows, so in a total they do not average out. This is the delta
method. Each saved normal may gain or lose weight, and so may copies of it that are moved or resized.
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.calibration.normals import Sample, normal_mixture
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout, summarised
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.likelihoods.selection import Selection
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.model import Model

# The copies: (a shift in sds, a factor on the sd).
_COPIES = np.array([(0.0, 1.0), (-1.0, 0.7), (1.0, 0.7), (0.0, 0.5)])
# What single rows could spare adds up to a bias in a total.
_NEGLIGIBLE_SHARE = 1e-4
# More rows than this are summarised, in cells of this size.
_MOST_ROWS, _CELL_STEP = 500, 0.5
_NODES, _NODE_WEIGHTS = hermegauss(16)
_LEAST_SELECTED = 1e-6


class TotalPrior:
    """`table` lists its normals, measured from the reference. They are those of rows without their `power`.

    The saved priors are too rough for the sum of thousands of rows. So if `usable` are the very rows that
    they were fitted to, the weights of all the copies are fitted to those afresh. Rows that a
    `rule` selected are no sample of the effects, so for them the saved weights stay.
    """

    def __init__(
        self, uncertainty: Uncertainty, usable: Rows | None = None, rule: SelectionRule | None = None
    ) -> None:
        self._uncertainty = uncertainty = uncertainty.mixable
        self.rule, self.power, self.centre = rule, uncertainty.power, uncertainty.centre
        usable = None if usable is None else self.power.unstretched(usable, self.centre)
        weight, mean, sd = self.table = uncertainty.middle_table()
        self._copies = np.hstack([[weight, mean + shift * sd, factor * sd] for shift, factor in _COPIES])
        if usable is not None and not rule and _were_fitted(usable, uncertainty):
            fitted = np.array([self._refitted(usable)[:, None], *self._copies[1:]])
            self.table = fitted[:, fitted[0, :, 0] > 0]
            self._copies[0] = (self._copies[0] + len(_COPIES) * fitted[0]) / 2

    def _refitted(self, usable: Rows) -> Array:
        centre, reference = self._uncertainty.centre, self._uncertainty.reference
        sample = Sample.of(ArrayDataset(usable).survey(centre)).shifted(reference - centre)
        weight, mean, sd = self._copies[..., 0]
        pseudo_counts = tuning.TOTAL_SAVED_COUNT * weight / weight.sum()
        return sample.best_weights(
            mean / sample.unit, sd / sample.unit, pseudo_counts, negligible=_NEGLIGIBLE_SHARE
        )

    def model(self) -> Model:
        return Model(0.0, normal_mixture(self.table), self._uncertainty.reference)

    def variance_from_fit(self, rows: Rows, weights: Array) -> float:
        """Of Σ weight · posterior mean."""
        prior, (stack,) = normal_mixture(self.table), normal_mixture(self._copies).stacks
        centre, unit = self._uncertainty.centre, self._uncertainty.unit
        rows, weights = _pseudo_observations(rows.shifted(centre), weights)
        rows = rows.shifted(self._uncertainty.reference - centre)

        def gradient(block: slice) -> Array:
            whole, parts = rows[block].posterior(prior), rows[block].posterior(stack)
            ratios = np.exp(parts.log_evidence - whole.log_evidence)
            return np.asarray((ratios * (parts.mean - whole.mean)) @ weights[block])

        # The Fisher information is an average over typical rows, by quadrature under each normal.
        weight, mean, sd = self.table
        z, mass = (mean + np.hypot(sd, unit) * _NODES).ravel(), (weight * _NODE_WEIGHTS).ravel()
        typical = rows.typical(z, np.full(len(z), unit))
        if self.rule:
            kept = Selection.of(self.rule, typical[:1]).integrals.kept
            typical, mass = kept.nodes.shifted(self._uncertainty.reference), kept.weights.ravel()
        (log_evidence,) = prior.log_evidences(1, typical)
        scores = np.expm1(stack.log_evidences(self._copies.shape[1], typical) - log_evidence)
        # Each weight's prior sd is its unit.
        scale = np.sqrt(tuning.TOTAL_WEIGHT_VARIANCE * self._copies[0])
        if self.rule:
            # Selected rows show the prior's shape where they lie, but not how much of it lies there.
            mass = mass * np.exp(log_evidence - log_evidence.max())
            excess = np.average(scores, axis=1, weights=mass, keepdims=True)
            scores -= excess
            # A copy's variance is then that of its share of those rows.
            selected = np.maximum(1 + excess, _LEAST_SELECTED)
            scale = (
                np.sqrt(tuning.TOTAL_WEIGHT_VARIANCE * np.minimum(self._copies[0] * selected, 1)) / selected
            )
        counts = self._uncertainty.rows * mass / mass.sum()
        scores *= scale
        slope = scale[:, 0] * sum(map_blocks(gradient, len(rows), len(scale) * rows.cost))
        return float(slope @ np.linalg.solve((scores * counts) @ scores.T + np.eye(len(slope)), slope))


def _pseudo_observations(rows: Rows, weights: Array) -> tuple[Rows, Array]:
    """Fewer rows and weights, with nearly the same weighted sum of any smooth function."""
    if len(rows) <= _MOST_ROWS:
        return rows, weights
    parts = {
        sign: summarised(Points(rows[chosen], sign * weights[chosen]), Layout(0.0, _CELL_STEP))
        for sign in (-1, 1)
        if (chosen := sign * weights > 0).any()
    }
    signed = np.concatenate([sign * each.weight for sign, each in parts.items()])
    return concatenate([each.rows for each in parts.values()]), signed


def _were_fitted(rows: Rows, uncertainty: Uncertainty) -> bool:
    """As far as their number and their typical standard error can tell."""
    return len(rows) == uncertainty.rows and math.isclose(
        math.exp(rows.log_s.mean()), uncertainty.unit, rel_tol=1e-6
    )
