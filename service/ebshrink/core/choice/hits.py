"""The candidates for selected rows: the slab's shape, and whether effects grow with their errors.

By Tweedie's formula, the hits' mean winner's curse is their density at the edge, in standard errors. A slab
with the wrong tails gets that density wrong however many hits there are, so the hits choose its shape.

A list that is gathered from many studies has effects in step with s, as each study had its own units or was
sized for its effect. One prior for them all would take every row with a large s for a null that passed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Candidate, best
from ebshrink.core.covariates.axes import Knots
from ebshrink.core.covariates.census import take_census
from ebshrink.core.covariates.link import SCALE
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.fitting import fit_in_family, fit_prior
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.families import family
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.spike_and_slab import Slab, SlabForm
from ebshrink.core.request.covariate_columns import OWN_ERROR
from ebshrink.core.request.notices import notice
from ebshrink.core.request.prior import Prior

FIRST_SHAPE = "point_normal"
_SLABS: list[dict[str, object]] = [
    {"family": FIRST_SHAPE},
    {"family": "point_laplace"},
    {"family": "point_student_t", "nu": 3},
]
# π and a scale. Hits see little of a prior, so a grid is counted as no more.
_SLAB_DIMENSION = 2
# For a few effects far beyond the rest.
_GRID = {"family": "normal_scale_mixture", "null_weight": 1}
# Its members come before the search's own axes, of trials and points.
_SIDES = np.reshape([-1.0, 1.0], (2, 1, 1))
# With a smaller sd of log s, the power makes no difference.
_LEAST_SPREAD = 0.05


def _humps(scale: Floats, shape: Floats) -> Mixture:
    return Mixture(
        [Affine(Normal(tuning.HUMP_WIDTH * scale), shift=_SIDES * scale)], [np.full(_SIDES.shape, 0.5)]
    )


# With no shape lighter than the normal, chance could only make tails look too heavy, and sizes too small.
_HUMPS, _ = Slab("humps", "a normal on each side", SlabForm(_humps), family.SCALE).families()


def other_shapes(asked: AskedPrior, data: Dataset, tried: Sequence[Prior] = ()) -> list[Candidate]:
    slabs = [asked.with_prior(each) for each in _SLABS]
    grid = Candidate.of(asked.with_prior(_GRID), data, guarded=True)
    grid = replace(grid, dimension=_SLAB_DIMENSION, extra_penalty=tuning.HITS_GRID_PENALTY)
    found = [Candidate.of(each, data, guarded=True) for each in slabs if each.prior not in tried]
    return [*found, grid, _in_humps(asked, data)]


def _in_humps(asked: AskedPrior, data: Dataset) -> Candidate:
    """Written out as a listed mixture."""
    mode = asked.prior.mode
    fitted = fit_in_family(_HUMPS, Prior(_HUMPS.name, pi=None, scale=None, mode=mode), data)
    pi, scale = fitted.prior.pi, fitted.prior.scale
    hump = {"family": "normal", "sigma": tuning.HUMP_WIDTH * scale, "weight": (1 - pi) / 2}
    listed = [{"family": "point_mass", "weight": pi}, *(hump | {"mode": mode + at} for at in (-scale, scale))]
    asked = asked.with_prior({"family": "mixture", "components": listed})
    return Candidate(
        asked, data, replace(fitted, prior=asked.prior), ["components"], dimension=_SLAB_DIMENSION
    )


def with_power_of_s(asked: AskedPrior, plain: Candidate) -> list[Candidate]:
    """The best shape whose scale follows s, if a rough fit says that it does."""
    data = plain.data
    assert data.selection
    rule, spread = data.selection.rule, data.sample.rows.log_s.std()
    # Only a stretch about 0 leaves z/s, and so the selection, as it was.
    if plain.prior.mode or not rule.is_scale_free or spread < _LEAST_SPREAD:
        return []
    log_unit = float(data.total(_total_log_s)[0]) / data.count
    unstretched = {
        power: _unstretched(data, rule, power, log_unit) if power else data for power in tuning.S_POWERS
    }
    rough = partial(fit_prior, parse_prior(None), guarded=False)
    if not (power := max(tuning.S_POWERS, key=lambda each: rough(unstretched[each]).log_likelihood)):
        return []
    scaled = best(other_shapes(asked, unstretched[power]))
    ends = data.reduce(_ends, np.concatenate)
    ends = np.array([ends.min(), ends.max()])
    terms = _power_terms(scaled.prior, ends, power * (np.log(ends) - log_unit))
    varied = Candidate(
        replace(plain.asked, terms=terms),
        data,
        replace(scaled.fitted, prior=plain.prior),
        [*plain.free, "terms"],
        extra_penalty=scaled.penalty + float(np.interp(spread, *tuning.POWER_PENALTY_BY_SPREAD)),
        dimension=0,
        pilot=take_census(data, []).pilot,
    )
    detail = f"The scale of the effects follows s to the power {power:.2g}."
    return [varied.led_by(notice("scaled_by_s", detail))]


def log_selected(fit: Candidate) -> float:
    """Σ log(C / w), which selection takes from the log-likelihood. NaN under any terms but a power of s."""
    if not (selection := fit.data.selection):
        return 0.0
    points, terms, model = fit.data.survey(0.0), fit.asked.terms, fit.model
    if terms:
        rows = terms.at(Batch(points.rows)).standardised()
        is_power = (
            terms.depends_on == {"scale": [OWN_ERROR]} and not terms.base.mode and len(rows) == len(points)
        )
        if not (is_power and selection.rule.is_scale_free):
            return math.nan
        points, model = replace(points, rows=rows).selected_by(selection.rule), terms.link.base
    log_kept = fit.data.total(partial(_total_log_kept, selection.rule))
    return float(points.weight @ points.log_selected_under(model)[0] - log_kept[0])


def _total_log_kept(rule: SelectionRule, rows: Rows) -> Array:
    """A stray row, which the rule would not have kept, counts as kept."""
    w = rule.probability(rows.z, rows.s)
    return np.atleast_1d(np.log(w[w > 0]).sum())


def _unstretched(data: Dataset, rule: SelectionRule, power: float, log_unit: float) -> Dataset:
    """The stretches' logs sum to 0, so likelihoods need no Jacobian."""
    changed = data.changed(partial(_divided, power, log_unit))
    changed.select(rule)
    return changed


def _divided(power: float, log_unit: float, rows: Rows) -> Rows:
    stretch = np.exp(power * (rows.log_s - log_unit))
    return replace(rows, z=rows.z / stretch, s=rows.s / stretch)


def _power_terms(base: Prior, ends: Array, log_stretches: Array) -> Terms:
    tables, moves = np.zeros((3, 1 + len(ends))), np.zeros((3, 2), bool)
    tables[SCALE, 1:], moves[SCALE] = log_stretches, True
    return Terms(base, [Knots(OWN_ERROR, ends, is_own_error=True)], tables, np.zeros_like(tables), moves)


def _total_log_s(rows: Rows) -> Array:
    return np.atleast_1d(rows.log_s.sum())


def _ends(rows: Rows) -> Array:
    return np.array([rows.s.min(), rows.s.max()])
