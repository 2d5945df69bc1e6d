"""What is learnt about the errors before a prior is fitted. A prior keeps it, as its field `noise`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.edge import could_have_passed, edge_at, found_edge, least_size
from ebshrink.core.fit.inflation import estimated_inflation
from ebshrink.core.fit.levels import are_levels
from ebshrink.core.fit.variance_clusters import (
    MOST_CLUSTERS,
    Clusters,
    moderated_in_clusters,
    variance_clusters,
)
from ebshrink.core.likelihoods.moderation import moderated, variance_prior, variance_sums
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Broadcasting, Floats, field_names, is_just
from ebshrink.core.request.declaration import LARGEST, SMALLEST
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import number_in, suggestion
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import ESTIMATE, INFLATION_LIMITS, MOST_EDGE, FitOptions
from ebshrink.core.request.prior import NoiseFields, Prior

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
    variance_clusters: Clusters = ()

    def moderated(self, rows: StudentRows) -> StudentRows:
        df, scale = self.variance_df, self.variance_scale
        if self.variance_clusters:
            return moderated_in_clusters(rows, float(df), float(scale), self.variance_clusters)
        return rows if is_just(df, 0) else moderated(rows, df, scale)

    def applied(self, rows: Rows) -> Rows:
        """From the rows as they were given to the rows that the prior sees."""
        rows = self.moderated(rows) if isinstance(rows, StudentRows) else rows
        return rows if is_just(self.inflation, 1) else replace(rows, s=rows.s * self.inflation)


def parse_noise(given: object, place: str) -> NoiseFields:
    if not isinstance(given, Mapping | None):
        raise InputError("must be an object, as a fitted prior has it", place)
    fields: dict[str, float | Clusters] = {}
    for name, value in (given or {}).items():
        if name not in (known := field_names(Noise)):
            raise InputError(f"has no field {quoted(name)}; {suggestion(name, known)}", place)
        if value is not None:
            here = f"{place}.{name}"
            fields[name] = (
                number_in(value, here, *_RANGES[name]) if name in _RANGES else _clusters(value, here)
            )
    if bool(fields.get("variance_df")) != ("variance_scale" in fields):
        raise InputError("a variance_df above 0 and a variance_scale need each other", place)
    if fields.get("variance_clusters") and not fields.get("variance_df"):
        raise InputError("variance_clusters need a variance_df above 0", place)
    return cast(NoiseFields, fields)


def _clusters(given: object, place: str) -> Clusters:
    if not (
        isinstance(given, list | tuple)
        and len(given) <= MOST_CLUSTERS
        and all(isinstance(each, list | tuple) and len(each) == 2 for each in given)
    ):
        raise InputError(f"must be a list of up to {MOST_CLUSTERS} pairs of a weight and a variance", place)
    clusters = [
        [number_in(weight, place, 0, 1), number_in(variance, place, *_RANGES["variance_scale"])]
        for weight, variance in given
    ]
    if sum(weight for weight, _ in clusters) >= 1:
        raise InputError("the weights must sum to less than 1", place)
    return clusters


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
        fields["inflation"] = _inflation(data.changed(replace(Noise(**fields), inflation=1.0).applied), prior)
    elif options.inflation is not None:
        fields["inflation"] = float(options.inflation)
    if fields:
        data = data.changed(Noise(**fields).applied)
        data.noise = fields
    if edge:
        data.select_above(min(edge / fields.get("inflation", 1.0), MOST_EDGE))
    return data


def fitted_moderation(data: Dataset) -> NoiseFields:
    fields = variance_prior(data.total(variance_sums))
    if (df := fields["variance_df"]) and (clusters := variance_clusters(data, df, fields["variance_scale"])):
        fields["variance_clusters"] = clusters
    return fields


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
        # A prior that was fitted to hits serves any rows.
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
