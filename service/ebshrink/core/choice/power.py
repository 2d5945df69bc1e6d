"""The candidate whose effects grow with their errors, as where each study was sized for its effect."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.calibration.normals import rounded
from ebshrink.core.choice.asked import STRETCH_PARTS, AskedPrior
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.centre import mode_error
from ebshrink.core.fit.search import scalar_maximum, unit_maxima
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.parallel import map_blocks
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
# A power this near 0 or 1 is that. Then how far and how closely a mode is sought, in standard errors.
_TOLERANCE, _MODE_REACH, _MODE_TOLERANCE = 0.02, 8.0, 0.05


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

    def slopes(block: slice) -> Array:
        is_all = block.stop - block.start == len(rows)
        own, some = (model, rows) if is_all else (model.take(block), rows[block])
        posterior = own.given(some)
        return np.asarray(
            (posterior.mean * (some.z - posterior.mean) - posterior.variance) / np.square(some.s)
        )

    return np.concatenate(map_blocks(slopes, len(rows), model.slab.cost))


def _unstretched(rows: Rows, step: float) -> Rows:
    return rows.at(rows.z * (1 - step), rows.s * (1 - step))


def with_powers(fits: Sequence[Candidate], guarded: bool) -> list[Candidate]:
    """The same priors, each under the power that was given or else its best one."""
    if not all(map(can_stretch, fits)):
        raise InputError(
            "cannot be fitted to selected rows with selected_size or a mode. Add s to the covariates",
            "prior.s_power",
        )
    alike: dict[tuple[AskedPrior, bool], list[Candidate]] = defaultdict(list)
    for each in fits:
        alike[each.asked, bool(each.data.selection)].append(each)
    found = {
        fit: scaled
        for some in alike.values()
        for fit, scaled in zip(some, _with_powers(some, guarded), strict=True)
    }
    return [found[each] for each in fits]


def _with_powers(fits: Sequence[Candidate], guarded: bool) -> list[Candidate]:
    """For fits of one asked prior, which are searched together."""
    asked, is_selected = fits[0].asked, bool(fits[0].data.selection)
    units = [asked.s_unit or _unit(each) for each in fits]

    def under(trials: Iterable[tuple[int, float, float]], *, is_rough: bool) -> list[Candidate]:
        """Each trial has a fit's place, a power and a mode."""
        pairs = [
            (fits[at].data, replace(fits[at].rescaling, power=Power(power, units[at]), mode=mode))
            for at, power, mode in trials
        ]
        # Among complete rows the guard hardly moves the best power, and would double the search.
        return Candidate.rescaled(asked, pairs, guarded and (is_selected or not is_rough), is_rough=is_rough)

    def log_likelihoods(trials: Iterable[tuple[int, float, float]]) -> Array:
        return np.array([each.fitted.log_likelihood for each in under(trials, is_rough=True)])

    def best_mode(at: int) -> float:
        mode, power = modes[at], float(powers[at])
        error = mode_error(fits[at].data.survey(mode), model_of(fits[at].prior).measured_from(mode))
        return mode + error * scalar_maximum(
            lambda errors: log_likelihoods([(at, power, mode + errors * error)])[0],
            -_MODE_REACH,
            _MODE_REACH,
            _MODE_TOLERANCE,
        )

    def at_powers(powers: Array, owners: Indices) -> Array:
        places = sought[owners].tolist()
        return log_likelihoods(zip(places, powers.tolist(), (modes[at] for at in places), strict=True))

    is_free = not isinstance(asked.s_power, float)
    modes, powers = [float(each.prior.mode) for each in fits], np.full(len(fits), asked.power.power)
    if len(sought := np.flatnonzero([is_free and log_s_spread(each) for each in fits])):
        inside = unit_maxima(at_powers, len(sought))
        powers[sought] = np.where(np.minimum(inside, 1 - inside) < _TOLERANCE, inside.round(), inside)
    if asked.prior.mode == ESTIMATE:
        modes = [best_mode(at) if powers[at] else mode for at, mode in enumerate(modes)]
    found = under(zip(range(len(fits)), powers.tolist(), modes, strict=True), is_rough=False)
    return [
        replace(each.following(fit), free=each.free + ["s_power"] * is_free)
        for each, fit in zip(found, fits, strict=True)
    ]


def _unit(fit: Candidate) -> float:
    """A scale that is held must not take its meaning from the rows."""
    return math.exp(fit.data.any_points(fit.prior.mode).log_typical_s) if fit.asked.has_free_scale else 1.0


def holds_under_any_tails(scaled: Candidate, fit: Candidate) -> bool:
    """A power also helps a family whose tails are too light, although effects do not grow at all."""
    if fit.family.name == ANY_TAILS_FAMILY:
        return True

    def log_likelihood(each: Candidate) -> float:
        mode = each.prior.mode
        prior = parse_prior({"family": ANY_TAILS_FAMILY, "null_weight": 1, "mode": mode})
        asked, rescaling = replace(fit.asked, prior=prior), replace(each.rescaling, mode=mode)
        (found,) = Candidate.rescaled(asked, [(fit.data, rescaling)], False, is_rough=True)
        return found.fitted.log_likelihood

    return log_likelihood(scaled) > log_likelihood(fit)


def unasked_penalty(fit: Candidate) -> float:
    """What a freedom must gain beyond its parameter's own penalty, if the caller did not ask for it."""
    return max(tuning.FREEDOM_GAIN - fit.parameter_penalty, 0.0)
