"""What each stratum's rows leave for its intervals and error rates, for estimates and for counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.fitting import Evidence, fit_uncertainty
from ebshrink.core.calibration.rates import RateUncertainty, fit_rate_uncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.covariates.link import Link
from ebshrink.core.covariates.links import RateLink
from ebshrink.core.data.count_summary import CountPoints, count_points
from ebshrink.core.data.dataset import ArrayDataset, Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout, Summary, combine, summarise
from ebshrink.core.data.table import Batch
from ebshrink.core.priors.components.rates import RateDistribution

Member: TypeAlias = Uncertainty | RateUncertainty
# A batch's rows by stratum: as its intervals see them, and as its error rates do.
Views: TypeAlias = Callable[[Batch], Sequence[tuple[Rows, Rows]]]


def members_later(
    link: Link, views: Views, data: Dataset, pilot: Batch, reference: float
) -> Callable[[], Sequence[Member]]:
    """Makes the passes now, and leaves the fits until they are wanted."""
    if isinstance(link, RateLink):
        counts = [[count_points(ArrayDataset(rows)) for rows in pair] for pair in views(pilot)]
        return partial(_of_counts, link.kind, counts, reference)
    if data.is_small:
        shifted = ((own.shifted(link.centre), other.shifted(reference)) for own, other in views(pilot))
        points = [[Points(rows, np.ones(len(rows))) for rows in pair] for pair in shifted]
    else:
        found = data.scan(partial(_summaries, views, Layout(link.centre, data.step), reference), _merged)
        points = [[found[stratum, view].points() for view in range(2)] for stratum in range(len(found) // 2)]
    if hits := data.selection:
        points = [
            [
                each.selected_by(hits.rule, at).on_both_sides()
                for each, at in zip(pair, (link.centre, reference), strict=True)
            ]
            for pair in points
        ]
    return partial(
        fit_uncertainty, [Evidence(own, link.centre, reference, False, other) for own, other in points]
    )


def _summaries(
    views: Views, layout: Layout, reference: float, batch: Batch
) -> dict[tuple[int, int], Summary]:
    layouts = layout, replace(layout, centre=reference)
    return {
        (stratum, view): summarise(layouts[view], rows)
        for stratum, pair in enumerate(views(batch))
        for view, rows in enumerate(pair)
        if len(rows)
    }


def _merged(parts: list[dict[tuple[int, int], Summary]]) -> dict[tuple[int, int], Summary]:
    keys = {key for each in parts for key in each}
    return {key: combine([each[key] for each in parts if key in each]) for key in keys}


def _of_counts(
    kind: type[RateDistribution], counts: Sequence[Sequence[CountPoints]], reference: float
) -> list[RateUncertainty]:
    members = []
    for pair in counts:
        own, other = fit_rate_uncertainty(kind, [(each, reference) for each in pair])
        cautious = other.cautious + np.array([0.0, other.centre - own.centre, 0.0])
        members.append(replace(own, cautious=cautious, null_odds=other.null_odds))
    return members
