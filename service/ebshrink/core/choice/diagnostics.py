"""The warnings that go with a fit. Those about the rows stay quiet on data drawn from the model.

Many fits are examined at once, as a grouped call has thousands.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from ebshrink.core import tuning
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.points import Points
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.outliers import with_outliers
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.model import Model, Shrinkage
from ebshrink.core.request.notices import Notice, counted_rows, notice
from ebshrink.core.request.options import ESTIMATE

FEW_ROWS = 30
# The data allow far more nulls than a fit has when its share of them could grow by this much.
_FAR_MORE_NULLS = 0.35
_NULL_WINDOWS = 1.0, 0.125
# The chance that noise alone puts any row as far on the wrong side as one that is warned of.
_WRONG_SIDE_CHANCE = 0.005
# The same for an error so large that a prior which needs it is warned of.
_HUGE_ERROR_CHANCE = 0.02


def diagnose(fits: Sequence[Candidate]) -> list[list[Notice]]:
    """Each fit's warnings. A fixed prior was not learnt from these rows, so only its side is checked."""
    notices = [list(each.fitted.notices) for each in fits]
    for found, each in zip(notices, fits, strict=True):
        if each.model.pi == 1:
            found.append(notice("all_null"))
        if each.asked.prior.mode == ESTIMATE and _is_plainly_not_zero(each):
            found[:] = [notice("no_spread") if it.code == "all_null" else it for it in found]
        if each.rescaling.overstatement:
            found[:] = [it for it in found if it.code not in ("all_null", "no_spread")]
        if not each.fitted.converged:
            found.append(notice("not_converged"))
        count = round(count_points(each.data).count) if each.free and each.asked.counts else each.data.count
        if each.free and count < FEW_ROWS:
            found.append(notice("few_rows", counted_rows(count, "usable ")))
        if each.asked.counts:
            continue
        side = each.family.side or (0 if "components" in each.free else _side_of(each.model))
        if side and each.asked.looks_at_rows and _is_on_wrong_side(each.data.survey(each.prior.mode), side):
            found.append(notice("wrong_side"))
        if each.data.has_df and (count := _put_down_to_noise(each)):
            found.append(notice("light_tails", counted_rows(count)))
    if examined := [
        (each, found)
        for each, found in zip(fits, notices, strict=True)
        if each.free and not each.asked.counts
    ]:
        _add_misfits(*zip(*examined, strict=True))
    return notices


def _is_plainly_not_zero(fit: Candidate) -> bool:
    return bool(abs(fit.prior.mode - (fit.asked.reference or 0.0)) > tuning.CLEAR_SIZE * fit.mode_se)


def _side_of(model: Model) -> int:
    """+1 or −1 if the prior allows effects on only that side of its mode."""
    if model.slab.symmetric or model.pi == 1:
        return 0
    below = model.slab.cdf(np.zeros(1))[0]
    return int(below == 0) - int(np.isclose(below, 1, rtol=0, atol=1e-15))


def _is_on_wrong_side(points: Points, side: int) -> bool:
    """Whether one row, or many, lie further on the side with no effects than noise explains."""
    depth, count = -side * points.rows.score, points.weight.sum()
    many = np.sqrt(points.weight @ (depth > 3)) - np.sqrt(ndtr(-3) * count) > 1.8
    return bool(many or depth.max() > -ndtri(_WRONG_SIDE_CHANCE / count))


def _put_down_to_noise(fit: Candidate) -> int:
    """How many rows the prior explains by an error that is too large for so many rows to hold."""
    points, least_p = fit.data.survey(fit.prior.mode), _HUGE_ERROR_CHANCE / fit.data.count
    far = np.flatnonzero(points.rows.p_value < least_p)
    if not len(far):
        return 0
    rows = points.rows[far]
    errors = rows.shifted(Shrinkage(fit.model, rows).mean)
    return math.ceil(points.weight[far] @ (errors.p_value < least_p))


def _add_misfits(fits: Sequence[Candidate], notices: Sequence[list[Notice]]) -> None:
    whole = Tables([each.data.any_points(each.prior.mode) for each in fits])
    for index in with_outliers(whole).tolist():
        fit = fits[index]
        if fit.family.is_light_tailed and not (fit.asked.terms and "scale" in fit.asked.terms.depends_on):
            notices[index].append(notice("outlier"))
    if min(each.model.pi for each in fits) > 1 - _FAR_MORE_NULLS:
        return
    for each, found, most in zip(fits, notices, _most_nulls(whole).tolist(), strict=True):
        # The advice is to count by s_value, which says nothing of the mode unless that is the reference.
        if most - each.model.pi > _FAR_MORE_NULLS and each.reference == each.prior.mode:
            allowed = f"The data allow up to {most:.0%} of the effects to be null"
            if each.family.has_point_mass(each.asked.prior):
                found.append(notice("few_nulls", f"{allowed}, and the fit has {each.model.pi:.0%}."))
            else:
                found.append(notice("no_null", f"{allowed}."))


def _most_nulls(groups: Tables) -> Array:
    """An upper estimate of the null's share, from the rows near the mode (after Storey 2002).

    Under the null, exp(−a t²) has a mean of 1/√(1 + 2a), and real effects only add to its sum. The wide
    window bounds the share where too large errors crowd the narrow one.
    """
    square, count = np.square(groups.score), groups.sum(groups.weight)
    narrow, wide = (
        math.sqrt(1 + 2 * a) * groups.sum(groups.weight * np.exp(-a * square)) for a in _NULL_WINDOWS
    )
    return np.minimum(np.minimum(narrow, wide) / count, 1.0)
