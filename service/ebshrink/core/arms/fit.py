"""The prior of a lift, and how the arms share it.

Each lift, taken alone, is an ordinary row, so the one fitting problem gives their prior: a composite
likelihood (Varin, Reid and Firth 2011, Statistica Sinica 21). The experiments' own likelihood then says how
much of a lift is the control's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.arms.baseline import Departures, map_baselines
from ebshrink.core.arms.table import Arms, Experiments
from ebshrink.core.choice.asked import AskedPrior, parse_asked
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.choice.power import typical_stretches
from ebshrink.core.data.dataset import SAMPLE_ROWS, ArrayDataset, sample_places
from ebshrink.core.fit.fitting import fit_prior
from ebshrink.core.fit.penalty import ALLOWED_DROP
from ebshrink.core.fit.search import scalar_maximum
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Indices, take
from ebshrink.core.pipeline import Plan, contest_of
from ebshrink.core.priors.families.registry import AUTO, model_of
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior_fields import MOST_CONTROL_SHARE

TRUE_CONTROL, EXCHANGEABLE = 0.0, 0.5
# The lifts that choose the power of the rate and the control's share, and those that choose the family.
_SAMPLED_LIFTS, _LIFTS_FOR_FAMILY = 4 * SAMPLE_ROWS, 20 * SAMPLE_ROWS
_SHARE_TOLERANCE = 0.02
_RATE_POWERS = (1.0, 0.5, 0.0)
_RIVALS = ({"family": "point_normal"}, {"family": "normal_scale_mixture", "null_weight": 1})


def rate_fields(asked: AskedPrior, arms: Arms, usable: Indices) -> dict[str, float]:
    """For counts: the power of the rate that the lifts follow, unless the caller holds a length."""
    prior = asked.prior
    has_free_scale = prior.family == AUTO or asked.has_free_scale
    if "rate_power" in asked.arms or not has_free_scale or prior.mode not in (0, ESTIMATE) or asked.reference:
        return {}
    some = usable[sample_places(len(usable), _SAMPLED_LIFTS)]
    unit = float(f"{math.exp(np.log(arms.rate[some]).mean()):.3g}")

    def score(power: float) -> float:
        stretch = (arms.rate[some] / unit) ** power
        data = ArrayDataset(NormalRows(arms.lifts.z[some] / stretch, arms.lifts.s[some] / stretch))
        fitted = fit_prior(parse_asked(None).prior, data, guarded=False)
        # Lifts are in proportion to the rate, unless the data say otherwise.
        return fitted.log_likelihood - float(np.log(stretch).sum()) + ALLOWED_DROP * (power == 1)

    power = max(_RATE_POWERS, key=score)
    return {"rate_power": power, "rate_unit": unit} if power else {}


def fit_lifts(plan: Plan, asked: AskedPrior, arms: Arms, usable: Indices) -> Candidate:
    """For one group's usable arms. Its `asked` has the control's share."""
    lifts = arms.lifts.rows(usable)
    if asked.needs_fit:
        # An experiment's lifts lean together, so each experiment has only one say on the mode.
        says = np.bincount(arms.control[usable], lifts.t)
        is_off_centre = abs(says.sum()) > tuning.CLEAR_SIZE * np.linalg.norm(says)
        asked = replace(asked, is_mode_open=asked.is_mode_open and bool(is_off_centre))
    # Lifts that share a control's error can vary less than their errors say.
    contest = replace(contest_of(plan, asked), are_errors_given=True, may_add_terms=False)
    (fit,) = contest.chosen([ArrayDataset(lifts)])
    if not asked.needs_fit:
        return _with_design(fit, arms, usable)
    held, experiments = asked.arms.get("control_share"), list(arms.by_size(usable))
    # Only an experiment with three arms or more can tell what its lifts share.
    telling = _sample([each for each in experiments if len(each.lift) > 1], _SAMPLED_LIFTS)
    fits = [fit]
    if telling and len(usable) <= SAMPLE_ROWS and fit.prior.mode == 0:
        fits += contest.chosen([ArrayDataset(_neighbours(experiments))])
    _, share, fit = max(((*_best_share(it, telling, held), it) for it in fits), key=lambda each: each[0])
    if contest.guarded and asked.is_family_open:
        fit = _best_family(fit, share, _sample(experiments, _LIFTS_FOR_FAMILY))
    found = replace(fit.asked, arms={**asked.arms, "control_share": share})
    if found.arms.get("rate_power"):
        stretch = take(arms.unit, usable) * fit.rescaling.power.stretch(lifts.s)
        found = replace(found, stretches=typical_stretches(stretch, np.ones(len(usable))))
    free = fit.free + ["control_share"] * bool(telling and held is None)
    return _with_design(replace(fit, asked=found, free=free), arms, usable)


def _with_design(fit: Candidate, arms: Arms, usable: Indices) -> Candidate:
    """Kish's design effect. Two lifts share about half their noise, and the control's share of the rest."""
    sizes, share = np.bincount(arms.control[usable]), fit.asked.arms.get("control_share", TRUE_CONTROL)
    return replace(fit, design_effect=1 + (float(sizes @ sizes) / len(usable) - 1) * max(share, 0.5))


def _sample(experiments: Sequence[Experiments], lifts: int) -> list[Experiments]:
    part = lifts / max(sum(each.lift.size for each in experiments), 1)
    return [each[sample_places(len(each), math.ceil(part * len(each)))] for each in experiments]


def _neighbours(experiments: Sequence[Experiments]) -> NormalRows:
    """Each arm less the one before. Among exchangeable arms these are lifts too, and no error is in them all.

    A few experiments of many arms need them, as their lifts would be at the mercy of a few controls' errors.
    """
    z: list[Array] = []
    s: list[Array] = []
    for each in experiments:
        z.append(np.diff(each.lift, axis=0, prepend=0.0).ravel())
        s.append(np.hypot(each.s, np.vstack([each.control_s, each.s[:-1]])).ravel())
    return NormalRows(np.concatenate(z), np.concatenate(s))


def _best_share(fit: Candidate, sample: Sequence[Experiments], held: float | None) -> tuple[float, float]:
    """The score, and the share. Exchangeable arms borrow the least, so a true control must earn its place."""
    log_likelihood = cache(partial(_log_likelihood, fit, sample))
    if held is not None or not sample:
        share = EXCHANGEABLE if held is None else held
        return log_likelihood(share), share
    other = round(scalar_maximum(log_likelihood, 0.0, MOST_CONTROL_SHARE, _SHARE_TOLERANCE), 2)
    penalties = {other: ALLOWED_DROP + tuning.FREEDOM_GAIN, TRUE_CONTROL: ALLOWED_DROP, EXCHANGEABLE: 0.0}
    return max((log_likelihood(share) - penalty, share) for share, penalty in penalties.items())


def _best_family(default: Candidate, share: float, sample: Sequence[Experiments]) -> Candidate:
    """Arms are raced on small differences, where the prior's shape tells. So the default has rivals."""
    rivals = [default.refitted(default.asked.with_prior(it), guarded=True) for it in _RIVALS]

    def score(fit: Candidate) -> float:
        return _log_likelihood(fit, sample, share) - fit.penalty - ALLOWED_DROP * (fit is not default)

    # A rival that explains the lifts alone clearly worse is spared the quadrature.
    rivals = [each for each in rivals if each.score > default.score - tuning.FREEDOM_GAIN]
    return max([default, *rivals], key=score) if rivals else default


def _log_likelihood(fit: Candidate, sample: Sequence[Experiments], share: float) -> float:
    prior = Departures(model_of(fit.prior), fit.rescaling.power, share)
    return sum(sum(map_baselines(lambda it, _: it.log_likelihood, prior, each)) for each in sample)
