"""The default fit to a list of hits: the slab's shape, and whether effects grow with their errors.

A list that is gathered from many studies has effects in step with s, as each study had its own units or was
sized for its effect. One prior for them all would take every row with a large s for a null that passed.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Selected
from ebshrink.core.covariates.axes import Knots
from ebshrink.core.covariates.census import take_census
from ebshrink.core.covariates.link import SCALE
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.for_hits import fit_hits
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import DEFAULT_FAMILY, FAMILIES
from ebshrink.core.request.covariate_columns import OWN_ERROR
from ebshrink.core.request.notices import notice
from ebshrink.core.request.prior import Prior

# The slab's scale follows s to one of these powers.
_POWERS = 0.0, 1 / 3, 2 / 3, 1.0
# The log-likelihood that this must gain, at two sds of log s. Errors far apart seldom share one unit.
_SPREADS, _CHARGES = (0.3, 1.0), (2.0, 0.0)
# With a smaller sd of log s, the power makes no difference.
_LEAST_SPREAD = 0.05


def select_for_hits(asked: AskedPrior, data: Dataset) -> Selected:
    prior, overall = fit_hits(data, asked.prior.mode)
    free = FAMILIES[prior.family].free(prior) or ["components"]
    plain = Selected(replace(asked, prior=prior), data, overall, free)
    # Only a stretch about 0 leaves z/s, and so the edge, where it was.
    if prior.mode or (spread := data.sample.rows.log_s.std()) < _LEAST_SPREAD:
        return plain
    log_unit = float(data.total(_total_log_s)[0]) / data.count
    power = max(_POWERS, key=lambda each: _rough_log_likelihood(_unstretched(data, each, log_unit)))
    if not power:
        return plain
    _, scaled = fit_hits(_unstretched(data, power, log_unit), 0.0)
    if scaled.log_likelihood < overall.log_likelihood + np.interp(spread, _SPREADS, _CHARGES):
        return plain
    ends = data.reduce(_ends, np.concatenate)
    ends = np.array([ends.min(), ends.max()])
    terms = _power_terms(scaled.prior, ends, power * (np.log(ends) - log_unit))
    fitted = replace(scaled, prior=overall.prior)
    varied = Selected(
        replace(plain.asked, terms=terms), data, fitted, [*free, "terms"], take_census(data, []).pilot
    )
    return varied.led_by(
        notice("scaled_by_s", f"The scale of the effects follows s to the power {power:.2g}.")
    )


def log_selected(fit: Selected) -> float:
    """The log of the chance that the rows were all selected. NaN under terms other than a stretch by s."""
    points, terms = fit.data.survey(0.0), fit.asked.terms
    assert points.selection
    if terms is None:
        return float(points.weight @ points.log_chance(fit.model))
    rows = terms.at(Batch(points.rows)).standardised()
    if terms.depends_on != {"scale": [OWN_ERROR]} or terms.base.mode or len(rows) < len(points):
        return math.nan
    unstretched = replace(points, rows=rows).selected_above(points.selection.edge)
    return float(points.weight @ unstretched.log_chance(terms.link.base))


def _unstretched(data: Dataset, power: float, log_unit: float) -> Dataset:
    """The stretches' logs sum to 0, so likelihoods need no Jacobian."""
    assert data.selection
    changed = data.changed(partial(_divided, power, log_unit))
    changed.select_above(data.selection.edge)
    return changed


def _divided(power: float, log_unit: float, rows: Rows) -> Rows:
    stretch = np.exp(power * (rows.log_s - log_unit))
    return replace(rows, z=rows.z / stretch, s=rows.s / stretch)


def _rough_log_likelihood(data: Dataset) -> float:
    return FAMILIES[DEFAULT_FAMILY].fit(parse_prior(DEFAULT_FAMILY), data, guarded=False).log_likelihood


def _power_terms(base: Prior, ends: Array, log_stretches: Array) -> Terms:
    tables, moves = np.zeros((3, 1 + len(ends))), np.zeros((3, 2), bool)
    tables[SCALE, 1:], moves[SCALE] = log_stretches, True
    return Terms(base, [Knots(OWN_ERROR, ends, is_own_error=True)], tables, np.zeros_like(tables), moves)


def _total_log_s(rows: Rows) -> Array:
    return np.atleast_1d(rows.log_s.sum())


def _ends(rows: Rows) -> Array:
    return np.array([rows.s.min(), rows.s.max()])
