"""What is learnt about the errors before a prior is fitted. A prior keeps it, as its field `noise`."""

import numpy as np

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.edge import could_have_passed, edge_at, found_edge, least_size
from ebshrink.core.fit.inflation import estimated_inflation
from ebshrink.core.fit.levels import are_levels
from ebshrink.core.fit.variances import fitted_moderation
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import ESTIMATE, MOST_EDGE, FitOptions
from ebshrink.core.request.prior import Prior

_MOST_ORDERS = 25


def with_noise(
    data: Dataset, given: NoiseFields, options: FitOptions, prior: Prior, *, is_fitted: bool
) -> Dataset:
    """The rows as a prior is to see them. Their `noise` has the fields that were given, and those learnt."""
    edge = _edge(data, given.get("selected_above"), options, is_fitted=is_fitted)
    fields = given.copy()
    # Hits are the rows whose s came out small, and the edge is on that s.
    if data.has_df and (options.moderated or (edge and (is_fitted or "variance_df" not in given))):
        fields.pop("variance_scale", None)
        fields.pop("variance_clusters", None)
        fields["variance_df"] = 0.0
    elif data.has_df and "variance_df" not in given:
        fields.update(fitted_moderation(data))
    if edge:
        fields["selected_above"] = edge
    elif options.selected_above == 0:
        fields.pop("selected_above", None)
    if options.inflation == ESTIMATE:
        if edge:
            raise InputError("needs the rows near the centre, which a list of hits lacks", "inflation")
        fields["inflation"] = _inflation(data.changed(Noise.of(fields | {"inflation": 1.0}).applied), prior)
    elif options.inflation is not None:
        fields["inflation"] = float(options.inflation)
    if not fields:
        return data
    # A prior that was fitted to hits keeps their edge, but other rows did not have to pass it.
    noise = Noise.of({name: value for name, value in fields.items() if edge or name != "selected_above"})
    data = data.changed(noise.applied)
    data.noise = fields
    if data.has_df and is_fitted:
        _refuse_wide_span(data)
    if noise.rule:
        data.select(noise.rule)
    return data


def _refuse_wide_span(data: Dataset) -> None:
    """A grid needs widths in each order of magnitude that has rows, and t noise needs nodes across all."""
    points = data.survey(0.0)
    orders = np.unique(np.floor(np.log10(np.append(points.s, np.hypot(points.z, points.s)))))
    if len(orders) * np.ptp(orders) > _MOST_ORDERS**2:
        ends = f"from 1e{orders[0]:.0f} to 1e{orders[-1] + 1:.0f}"
        span = f"z and s fill {len(orders)} orders of magnitude, {ends}"
        raise InputError(f"{span}, and t noise is limited to about {_MOST_ORDERS}. Check their units", "df")


def _inflation(data: Dataset, prior: Prior) -> float:
    """Measured from 0, the distance of levels would pass for noise."""
    is_centred = prior.mode == ESTIMATE or (prior.mode == 0 and are_levels(data))
    return estimated_inflation(data.survey(float(np.median(data.sample.z)) if is_centred else prior.mode))


def _edge(data: Dataset, saved: float | None, options: FitOptions, *, is_fitted: bool) -> float:
    """The |z/s| that these rows were selected above, or 0."""
    edge, name = options.selected_above, "selected_above"
    if options.selected_p is not None:
        if edge is not None:
            raise InputError("give either selected_above or selected_p, not both", "selected_p")
        edge, name = min(float(edge_at(options.selected_p, data)), MOST_EDGE), "selected_p"
    if edge == ESTIMATE:
        return min(found_edge(data, only_if_plain=False), MOST_EDGE)
    if edge is None and saved is None:
        is_sought = (
            is_fitted and not options.plain_maximum and isinstance(data.sample.rows, NormalRows | StudentRows)
        )
        return found_edge(data, only_if_plain=True) if is_sought else 0.0
    known = float((saved if edge is None else edge) or 0)
    if not known or could_have_passed(data, known):
        return known
    if edge is None and not is_fitted:
        return 0.0
    least = least_size(data)
    reason = f"puts every |z/s| above {known:.4g}, but one is {least:.4g}; leave out rows that are not hits"
    raise InputError(reason, "prior.noise.selected_above" if edge is None else name)


def noise_notices(data: Dataset, options: FitOptions, given: NoiseFields) -> list[Notice]:
    """What was learnt, or taken for granted, without the caller's knowing."""
    notices, noise = [], data.noise
    if "variance_df" in given and not isinstance(data.sample.rows, StudentRows):
        notices.append(notice("df_left_out"))
    is_stated = (
        options.selected_p is not None
        or isinstance(options.selected_above, float)
        or "selected_above" in given
    )
    if (edge := noise.get("selected_above")) and not is_stated:
        notices.append(notice("selected_rows", f"|z/s| starts abruptly at {edge:.3g}."))
    if options.inflation == ESTIMATE:
        notices.append(notice("inflation_estimated", f"Every s was multiplied by {noise['inflation']:.3g}."))
    return notices
