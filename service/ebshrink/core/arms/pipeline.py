"""From a request with a row for each arm to its answer."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ebshrink.core.arms.baseline import Departures
from ebshrink.core.arms.fit import fit_lifts, rate_fields
from ebshrink.core.arms.relative import first_prior, rebased
from ebshrink.core.arms.scoring import ArmScoring, Sums, is_for_arms
from ebshrink.core.arms.table import Arms, read_arms
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.in_memory import Scored, require_labels
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.outputs.registry import OUTPUTS, Need
from ebshrink.core.outputs.totals import TotalFigures, read_weights, total_under
from ebshrink.core.parallel import announce_answer, computation
from ebshrink.core.pipeline import Plan, models_of, summarise
from ebshrink.core.priors.families.registry import model_of
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import refuse_first, suggestion
from ebshrink.core.request.options import ARM_OUTPUTS, OWN_ARM_OUTPUTS, SHIP, ArmsRequest, Options
from ebshrink.core.request.prior_fields import ArmFields
from ebshrink.core.request.results import ArmsFit

_KNOWN = [*(name for name, each in OUTPUTS.items() if is_for_arms(each)), *OWN_ARM_OUTPUTS]


@computation
def shrink_arms(request: ArmsRequest) -> ArmsFit:
    plan, names = _plan(request)
    arms = read_arms(request)
    weights = None if request.weights is None else _weights(request, arms)
    raw, count = arms.lifts, len(arms.s)
    if not len(arms.order):
        reason = "no usable experiment: one needs numbers for its control and for another arm"
        raise InputError(reason, "z" if request.events is None else "events")
    asked = plan.priors(raw.labels, raw.counts, raw.owner)
    usable = {index: np.asarray(raw.usable_by_label[index]) for index in asked}
    asked = {index: _with_scale(each, request, arms, usable[index]) for index, each in asked.items()}
    arms = arms.divided(unit) if np.ndim(unit := _units(arms, asked)) else arms

    seen = arms
    if request.relative:
        seen = rebased(arms, [(first_prior(it, arms, usable[at]), usable[at]) for at, it in asked.items()])
    fits = [fit_lifts(plan, each, seen, usable[index]) for index, each in asked.items()]
    if request.relative:
        arms = rebased(arms, zip((each.prior for each in fits), usable.values(), strict=True))
    models = dict(zip(asked, models_of(plan, fits, len(raw.labels)), strict=True))

    scoring = plan.scoring(models.values())
    names += [each.name for each in scoring.outputs if each.name not in names]
    announce_answer(count * len(names))
    given = dict(zip(("raw_lift", "raw_error"), arms.raw, strict=True))
    columns = {name: given[name] if name in given else np.full(count, np.nan) for name in names}
    filler = ArmScoring(scoring, columns, unit, None if weights is None else weights * unit)
    log_likelihoods, totals = [0.0] * len(raw.labels), {}
    for (index, model), fit in zip(models.items(), fits, strict=True):
        share = ArmFields(**fit.asked.arms).control_share
        prior, own = Departures(model_of(fit.prior), fit.rescaling.power, share), usable[index]
        sums = filler.fill(model.scorer, prior, list(arms.by_size(own)))
        log_likelihoods[index] = sums.log_likelihood - float(np.log(np.broadcast_to(unit, count)[own]).sum())
        if filler.weights is not None:
            alone = total_under(model.scorer, arms.lifts, own, filler.weights, request.level)
            totals[index] = _total(alone, sums, request.level)._asdict()

    # The controls are used, and are no cause for a warning.
    rows, lifts, controls, _ = raw.counts.T
    counts = np.array([rows, lifts + controls, 0 * rows, lifts + controls]).T
    listed = list(map(models.get, range(len(raw.labels))))
    groups, warnings = summarise(plan, raw.labels, listed, counts, log_likelihoods)
    groups = [replace(each, total=totals.get(index)) for index, each in enumerate(groups)]
    if request.relative and request.events is not None:
        # No rate can fall by more than all of itself.
        columns |= {it.name: np.maximum(columns[it.name], -1.0) for it in scoring.outputs if it.has_units}
    marks = {SHIP: columns[SHIP] == 1} if SHIP in columns else {}
    scored = Scored(groups, scoring.finish(columns, raw) | marks, warnings)
    return ArmsFit(**scored.summary(request.group is not None), posterior=scored.posterior, request=request)


def _plan(request: ArmsRequest) -> tuple[Plan, list[str]]:
    """With the names of the columns, in order."""
    require_labels(request)
    names = list(ARM_OUTPUTS if request.outputs is None else request.outputs)
    for row, name in enumerate(names):
        if name not in _KNOWN:
            raise InputError(
                f"{quoted(name)} is not an output of arms; {suggestion(name, _KNOWN)}", "outputs", row
            )
    options = restated(request, Options, outputs=[name for name in names if name in OUTPUTS])
    plan = Plan.of(options, request.groups)
    if request.weights is not None:
        plan = replace(plan, choice=replace(plan.choice, all_needs=plan.choice.all_needs | Need.INTERVAL))
    return plan, list(dict.fromkeys(names))


def _weights(request: ArmsRequest, arms: Arms) -> Array:
    """A control needs none."""
    return read_weights(request.weights, np.where(arms.lifts.s > 0, arms.lift, np.nan))


def _with_scale(asked: AskedPrior, request: ArmsRequest, arms: Arms, usable: Indices) -> AskedPrior:
    """The prior, with the scale that its lifts are on."""
    if asked.prior.family == "flat":
        raise InputError("flat cannot compare arms, as it has no likelihood. Use a wide normal", "prior")
    if asked.terms or asked.dependence:
        raise InputError("has terms, and arms take no covariates", "prior")
    if "inflation" in asked.noise:
        raise InputError("cannot apply to arms. Multiply their errors by it instead", "prior.noise.inflation")
    if asked.arms.get("relative", request.relative) != request.relative:
        advice = "Leave out `relative`" if request.relative else "Give `relative=true`"
        kind = "absolute" if request.relative else "relative"
        raise InputError(f"was fitted to {kind} lifts. {advice}, or fit it again", "prior")
    if not asked.needs_fit:
        return asked
    of_rates = {} if request.relative or request.events is None else rate_fields(asked, arms, usable)
    # The errors of a running test fall every day, and its prior must not follow them.
    s_power = asked.s_power or 0.0
    return replace(asked, s_power=s_power, arms={**asked.arms, "relative": request.relative, **of_rates})


def _units(arms: Arms, asked: dict[int, AskedPrior]) -> Floats:
    """What each row's lift is divided by, to follow its group's prior."""
    of_group = np.tile([[0.0], [1.0]], len(arms.labels))
    for index, each in asked.items():
        fields = ArmFields(**each.arms)
        of_group[:, index] = fields.rate_power, fields.rate_unit
    if not of_group[0].any():
        return 1.0
    power, unit = of_group if arms.owner is None else of_group[:, arms.owner]
    refuse_first(
        (arms.rate <= 0) & (power > 0), "must be a rate above 0, which this prior's scale follows", "z"
    )
    return np.asarray((arms.rate / unit) ** power)


def _total(alone: TotalFigures, sums: Sums, level: float) -> TotalFigures:
    """About the arms' own mean, with the reach that independent lifts would have, and what they share."""
    shared = math.sqrt(max(sums.shared_variance, 0.0))
    extra = shared * float(ndtri((1 + level) / 2))
    below, above = (math.hypot(end - alone.mean, extra) for end in (alone.lower, alone.upper))
    return TotalFigures(sums.mean, math.hypot(alone.sd, shared), sums.mean - below, sums.mean + above)
