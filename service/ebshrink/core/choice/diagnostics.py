"""The warnings that go with a fit. Those about the rows stay quiet on data drawn from the model.

Many fits are examined at once, as a grouped call has thousands.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.covariates.own_error import depends_on_s
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.model import Model, Shrinkage
from ebshrink.core.request.notices import Notice, counted_rows, notice
from ebshrink.core.request.options import ESTIMATE

FEW_ROWS = 30
# Fewer rows seldom show a clear trend in s, and many small groups should not pay for the test.
_LEAST_TREND_ROWS = 150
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
        if not each.fitted.converged:
            found.append(notice("not_converged"))
        count = round(count_points(each.data).count) if each.free and each.asked.counts else each.data.count
        if each.free and count < FEW_ROWS:
            found.append(notice("few_rows", counted_rows(count, "usable ")))
        if each.asked.counts:
            continue
        is_plain = each.free and not each.asked.dependence and count >= _LEAST_TREND_ROWS
        if is_plain and not each.data.selection and depends_on_s(each.data, each.prior.mode):
            found.append(notice("depends_on_s"))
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
    whole = _Groups([each.data.any_points(each.prior.mode) for each in fits])
    is_whole = all(each.data.is_small for each in fits)
    sampled = whole if is_whole else _Groups([each.data.sample.shifted(each.prior.mode) for each in fits])
    traits = [
        (
            each.family.symmetric,
            each.family.peaks_at_mode and each.asked.prior.mode != ESTIMATE and not each.data.selection,
            each.family.is_light_tailed and not (each.asked.terms and "scale" in each.asked.terms.depends_on),
        )
        for each in fits
    ]
    symmetric, has_fixed_peak, is_light_tailed = np.array(traits).T
    flags = {
        "off_centre": _is_off_centre(sampled, symmetric) & has_fixed_peak,
        "underdispersed": _is_underdispersed(whole),
    }
    if whole.size.max() > 100:
        flags["outlier"] = _has_outlier(whole) & is_light_tailed
    for code, is_raised in flags.items():
        for index in is_raised.nonzero()[0]:
            notices[index].append(notice(code))
    if min(each.model.pi for each in fits) > 1 - _FAR_MORE_NULLS:
        return
    for each, found, most in zip(fits, notices, _most_nulls(whole).tolist(), strict=True):
        # The advice is to count by s_value, which says nothing of the mode unless that is the reference.
        if most - each.model.pi > _FAR_MORE_NULLS and each.reference == each.prior.mode:
            allowed = f"The data allow up to {most:.0%} of the effects to be exactly at the mode"
            if each.family.has_point_mass(each.asked.prior):
                found.append(notice("few_nulls", f"{allowed}, and the fit has {each.model.pi:.0%}."))
            else:
                found.append(notice("no_null", f"{allowed}."))


class _Groups:
    """Several tables of points, end to end. `t` is standard normal under the null, whatever the noise."""

    def __init__(self, tables: Sequence[Points]) -> None:
        self.sizes = np.array([len(each) for each in tables])
        self.starts = self.sizes.cumsum() - self.sizes
        self.z, self.t, self.weight = map(
            np.concatenate, zip(*((each.z, each.rows.score, each.weight) for each in tables), strict=True)
        )
        self.size = np.abs(self.t)

    def sum(self, values: Array | Mask) -> Array:
        return np.add.reduceat(values, self.starts, dtype=float)


def _most_nulls(groups: _Groups) -> Array:
    """An upper estimate of the null's share, from the rows near the mode (after Storey 2002).

    Under the null, exp(−a t²) has a mean of 1/√(1 + 2a), and real effects only add to its sum. The wide
    window bounds the share where too large errors crowd the narrow one.
    """
    square, count = np.square(groups.t), groups.sum(groups.weight)
    narrow, wide = (
        math.sqrt(1 + 2 * a) * groups.sum(groups.weight * np.exp(-a * square)) for a in _NULL_WINDOWS
    )
    return np.minimum(np.minimum(narrow, wide) / count, 1.0)


def _is_underdispersed(groups: _Groups) -> Mask:
    return _central_excess(groups) < -1


def is_overdispersed(points: Points) -> bool:
    """Whether the rows near the mode vary more than pure noise would. Real effects are one cause."""
    return bool(_central_excess(_Groups([points]))[0] > 1)


def _central_excess(groups: _Groups) -> Array:
    """How much more the central rows vary than pure noise, in units of what is clear and matters.

    Weighted by exp(−t²/4), pure noise has a mean t² of 2/3, and any true effects raise it.
    """
    square = np.square(groups.t)
    central = groups.weight * np.exp(-0.25 * square)
    count = groups.sum(central)
    excess = groups.sum(central * square) / count - 2 / 3
    return np.asarray(excess / np.maximum(0.04, 3.5 * 0.676 / np.sqrt(count)))


def _is_off_centre(groups: _Groups, symmetric: Mask) -> Mask:
    """Whether the rows lie well to one side of the mode. An asymmetric prior expects some of that."""
    z, count = groups.z, groups.sizes
    # Effects that favour one sign tilt the tails, but only a shift tilts the central rows.
    central = np.sign(z) * (groups.size < 1.5)
    tilt, lean = np.abs(groups.sum(central)), np.abs(groups.sum(np.sign(z)))
    voters = groups.sum(np.abs(central))
    is_tilted = tilt > np.maximum(voters / 5, 4.5 * np.sqrt(voters))
    is_lopsided = (is_tilted | (lean > np.maximum(count / 2, 4 * np.sqrt(count)))) & symmetric
    # The mean is over three standard deviations from the mode.
    is_far = (np.square(groups.sum(z)) > 0.9 * count * groups.sum(np.square(z))) & (count >= 5)
    return np.asarray(is_lopsided | is_far)


def _has_outlier(groups: _Groups) -> Mask:
    """Whether the clear effects' root mean square is far above their geometric mean.

    Under a normal or Laplace slab it is two or three times that.
    """
    clear = groups.weight * (groups.size > 4.5)
    count, effects = groups.sum(clear), np.abs(groups.z) + 1e-300
    ratio = np.sqrt(groups.sum(clear * np.square(effects)) / count) / np.exp(
        groups.sum(clear * np.log(effects)) / count
    )
    return (
        (np.maximum.reduceat(groups.size, groups.starts) > 100) & (count > 2.5) & (ratio > 4.5 + 100 / count)
    )
