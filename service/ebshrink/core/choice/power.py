"""The candidate whose effects grow with their errors, as where each study was sized for its effect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.calibration.normals import rounded
from ebshrink.core.choice.asked import STRETCH_PARTS
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.covariates.dependence import free_parameters
from ebshrink.core.covariates.link import SCALE
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.centre import mode_error
from ebshrink.core.fit.search import scalar_maximum
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import ANY_TAILS_FAMILY, model_of
from ebshrink.core.priors.model import Model, stacked_models
from ebshrink.core.priors.power import Power
from ebshrink.core.request.declaration import LARGEST, SMALLEST
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import ESTIMATE

# With a smaller sd of log s, the power makes no difference.
_LEAST_SPREAD = 0.02
# The differences in the log stretch that give a slope and a curvature.
_SLOPE_STEP, _CURVATURE_STEP = 1e-4, 0.01
# The power's accuracy; and in a free mode's standard errors, how far it is sought and how closely.
_TOLERANCE, _MODE_REACH, _MODE_TOLERANCE = 0.02, 8.0, 0.05


def has_free_scale(fit: Candidate) -> bool:
    return SCALE in free_parameters(fit.asked.prior) and fit.asked.prior.get("components") is None


def can_stretch(fit: Candidate) -> bool:
    """Only a stretch about 0 leaves z/s, and so the selection, as it was."""
    selection = fit.data.selection
    return not selection or (selection.rule.is_scale_free and fit.asked.prior.mode == 0)


def log_s_spread(fit: Candidate) -> float:
    spread = float(fit.data.sample.rows.log_s.std())
    return spread if spread > _LEAST_SPREAD else 0.0


def typical_stretches(stretch: Floats, weight: Array) -> tuple[float, ...]:
    """Their mean in each of a few equal parts of the rows, from the least."""
    if not isinstance(stretch, np.ndarray):
        return (stretch,)
    order = stretch.argsort()
    passed, sums = (np.append(0, each[order].cumsum()) for each in (weight, weight * stretch))
    ends = np.linspace(0, passed[-1], STRETCH_PARTS + 1)
    means = np.diff(np.interp(ends, passed, sums)) / np.diff(ends)
    return tuple(rounded(means.clip(SMALLEST, LARGEST)).tolist())


def power_scores(fits: Sequence[Candidate]) -> Array:
    """For complete tables, the score test of a power of 0: standard normal there, and positive above it.

    With g a row's slope in the log of its stretch, and x its log s less the part that the scale explains,
    it is Σ g x / √(Σ g² x²), or less by the observed information.
    """
    points = [
        each.seen.any_points(each.prior.mode) if each.family.symmetric else each.seen.survey(each.prior.mode)
        for each in fits
    ]
    tables, models = Tables(points), [each.model.measured_from(each.prior.mode) for each in fits]
    if len(fits) == 1:
        model, rows = models[0], points[0].rows
    elif shared := stacked_models(models, tables.sizes):
        model, rows = shared, concatenate([each.rows for each in points])
    else:
        return np.concatenate([power_scores([each]) for each in fits])
    slope = _slopes(model, rows)
    information = tables.weight * slope * slope
    x = rows.log_s - tables.for_points(tables.sum(information * rows.log_s) / tables.sum(information))
    score, squares = tables.sum(tables.weight * slope * x), x * x + _LEAST_SPREAD**2
    variance = tables.sum(information * squares)
    if (score * score > tuning.POWER_SCORE**2 * variance).any():
        # Slopes are skewed, so a few rows can lack the large ones. Their curvature is steadier.
        curvature = (slope - _slopes(model, _unstretched(rows, _CURVATURE_STEP))) / _CURVATURE_STEP
        variance = np.maximum(variance, tables.sum(tables.weight * curvature * squares))
    return np.where(variance > 0, score / np.sqrt(variance), 0.0)


def _slopes(model: Model, rows: Rows) -> Array:
    """Of each log marginal, in the log of the prior's stretch: E[μ (z − μ)] / s² under normal noise."""
    if type(rows) is not NormalRows:
        return (
            model.row_evidences(_unstretched(rows, _SLOPE_STEP)) - model.row_evidences(rows)
        ) / _SLOPE_STEP
    posterior = model.given(rows)
    return np.asarray((posterior.mean * (rows.z - posterior.mean) - posterior.variance) / np.square(rows.s))


def _unstretched(rows: Rows, step: float) -> Rows:
    return rows.at(rows.z * (1 - step), rows.s * (1 - step))


def with_power(fit: Candidate, guarded: bool) -> Candidate:
    """The same prior, under the power that was given or else the best one."""
    asked, data, mode = fit.asked, fit.data, float(fit.prior.mode)
    if not can_stretch(fit):
        raise InputError(
            "cannot be fitted to selected rows with selected_size or a mode. Add s to the covariates",
            "prior.s_power",
        )
    # A scale that is held must not take its meaning from the rows.
    unit = asked.s_unit or (math.exp(data.any_points(mode).log_typical_s) if has_free_scale(fit) else 1.0)

    def under(power: float, mode: float, *, is_rough: bool) -> Candidate:
        rescaling = replace(fit.rescaling, power=Power(power, unit), mode=mode)
        # Among complete rows the guard hardly moves the best power, and would double the search.
        is_guarded = guarded and (bool(data.selection) or not is_rough)
        return Candidate.of(asked, data, is_guarded, rescaling, is_rough=is_rough)

    @cache
    def log_likelihood(power: float, mode: float) -> float:
        return under(power, mode, is_rough=True).fitted.log_likelihood

    is_free = not isinstance(asked.s_power, float)
    power = asked.power.power
    if is_free and log_s_spread(fit):
        inside = scalar_maximum(lambda power: log_likelihood(power, mode), 0.0, 1.0, _TOLERANCE)
        power = round(inside) if min(inside, 1 - inside) < _TOLERANCE else inside
    if power and asked.prior.mode == ESTIMATE:
        error = mode_error(data.survey(mode), model_of(fit.prior).measured_from(mode))
        mode += error * scalar_maximum(
            lambda errors: log_likelihood(power, mode + errors * error),
            -_MODE_REACH,
            _MODE_REACH,
            _MODE_TOLERANCE,
        )
    found = under(float(power), mode, is_rough=False).following(fit)
    return replace(found, free=found.free + ["s_power"] * is_free)


def holds_under_any_tails(scaled: Candidate, fit: Candidate) -> bool:
    """A power also helps a family whose tails are too light, although effects do not grow at all."""
    if fit.family.name == ANY_TAILS_FAMILY:
        return True

    def log_likelihood(each: Candidate) -> float:
        mode = each.prior.mode
        prior = parse_prior({"family": ANY_TAILS_FAMILY, "null_weight": 1, "mode": mode})
        asked, rescaling = replace(fit.asked, prior=prior), replace(each.rescaling, mode=mode)
        return Candidate.of(asked, fit.data, False, rescaling, is_rough=True).fitted.log_likelihood

    return log_likelihood(scaled) > log_likelihood(fit)


def unasked_penalty(fit: Candidate) -> float:
    """What a freedom must gain beyond its parameter's own penalty, if the caller did not ask for it."""
    return max(tuning.FREEDOM_GAIN - fit.parameter_penalty, 0.0)
