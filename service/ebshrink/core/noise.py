"""What is learnt about the errors before a prior is fitted. A prior keeps it, as its field `noise`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import stdtrit

from ebshrink.core.arrays import Broadcasting, Floats, is_just
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.edge import could_have_passed, found_edge, least_size
from ebshrink.core.fitting.inflation import estimated_inflation
from ebshrink.core.inputs import number_in, suggestion
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.likelihoods.moderation import moderated, variance_prior, variance_sums
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.notices import Notice, notice
from ebshrink.core.prior import Prior
from ebshrink.core.request import ESTIMATE, INFLATION_LIMITS, LARGEST, MOST_EDGE, SMALLEST, FitOptions

NoiseFields: TypeAlias = Mapping[str, float]

_RANGES = {
    "variance_df": (0.0, MOST_DF),
    "variance_scale": (SMALLEST**2, LARGEST**2),
    "inflation": INFLATION_LIMITS,
    "selected_above": (0.0, MOST_EDGE),
}


@dataclass(frozen=True, eq=False)
class Noise(Broadcasting):
    """The fields of `noise`, ready to compute with. Each default changes nothing."""

    variance_df: Floats = 0.0
    variance_scale: Floats = 1.0
    inflation: Floats = 1.0
    # This changes a fit, but no row's posterior.
    selected_above: Floats = 0.0

    def applied(self, rows: Rows) -> Rows:
        """From the rows as they were given to the rows that the prior sees."""
        if isinstance(rows, StudentRows) and not is_just(self.variance_df, 0):
            rows = moderated(rows, self.variance_df, self.variance_scale)
        return rows if is_just(self.inflation, 1) else replace(rows, s=rows.s * self.inflation)


def parse_noise(given: object, place: str) -> NoiseFields:
    if not isinstance(given, Mapping | None):
        raise InputError("must be an object, as a fitted prior has it", place)
    fields = {}
    for name, value in (given or {}).items():
        if name not in _RANGES:
            raise InputError(f"has no field {quoted(name)}; {suggestion(name, _RANGES)}", place)
        if value is not None:
            fields[name] = number_in(value, f"{place}.{name}", *_RANGES[name])
    if bool(fields.get("variance_df")) != ("variance_scale" in fields):
        raise InputError("a variance_df above 0 and a variance_scale need each other", place)
    return fields


def with_noise(data: Dataset, given: NoiseFields, options: FitOptions, *, asked: Prior | None) -> Dataset:
    """The rows as a prior is to see them. Their `noise` has the fields that were given, and those learnt.

    `asked` is the prior if it is to be fitted to these rows.
    """
    fields = dict(given)
    if data.has_df and options.moderated:
        fields.pop("variance_scale", None)
        fields["variance_df"] = 0.0
    elif data.has_df and "variance_df" not in fields:
        fields |= variance_prior(data.total(variance_sums))
    if edge := _edge(data, fields.get("selected_above"), options, is_fitted=asked is not None):
        fields["selected_above"] = edge
        if data.has_df and (asked or "variance_df" not in given):
            # Hits are the rows whose s came out small, and the edge is on that s.
            fields.pop("variance_scale", None)
            fields["variance_df"] = 0.0
    elif options.selected_above == 0:
        fields.pop("selected_above", None)
    if options.inflation == ESTIMATE:
        if edge:
            raise InputError("needs the rows near the centre, which a list of hits lacks", "inflation")
        seen = data.changed(Noise(**fields | {"inflation": 1.0}).applied)
        mode = asked.mode if asked else options.mode or 0.0
        centre = float(np.median(seen.sample.z)) if mode == ESTIMATE else float(mode)
        fields["inflation"] = estimated_inflation(seen.survey(centre))
    elif options.inflation is not None:
        fields["inflation"] = float(options.inflation)
    if fields:
        data = data.changed(Noise(**fields).applied)
        data.noise = fields
    if edge:
        data.select_above(min(edge / fields.get("inflation", 1.0), MOST_EDGE))
    return data


def _edge(data: Dataset, saved: float | None, options: FitOptions, *, is_fitted: bool) -> float:
    """The |z/s| that these rows were selected above, or 0."""
    edge, name = options.selected_above, "selected_above"
    if options.selected_p is not None:
        if edge is not None:
            raise InputError("give either selected_above or selected_p, not both", "selected_p")
        df = np.median(getattr(data.sample.rows, "df", MOST_DF))
        edge, name = min(float(-stdtrit(df, options.selected_p / 2)), MOST_EDGE), "selected_p"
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
        # A prior that was fitted to hits serves any rows.
        return 0.0
    least = least_size(data)
    reason = f"puts every |z/s| above {known:.4g}, but one is {least:.4g}; leave out rows that are not hits"
    raise InputError(reason, "prior.noise.selected_above" if edge is None else name)


def noise_notices(noise: NoiseFields, options: FitOptions, given: NoiseFields) -> list[Notice]:
    """What was learnt without the caller's knowing its value."""
    notices = []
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
