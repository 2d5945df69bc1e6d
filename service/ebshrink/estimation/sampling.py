"""Draws from the posteriors."""

import numpy as np

from ebshrink.core import pipeline
from ebshrink.core.data.table import Table, read_rows
from ebshrink.core.in_memory import (
    fit_table,
    plan_for,
    read_count_request,
    require_labels,
    score_table,
)
from ebshrink.core.request.calls import takes
from ebshrink.core.request.inputs import whole_number_in
from ebshrink.core.request.options import (
    MOST_DRAWS,
    CountDrawsRequest,
    DrawsRequest,
    JointDrawsRequest,
)
from ebshrink.core.request.results import (
    Draws,
    JointDraws,
)


@takes(DrawsRequest)
def draws(request: DrawsRequest) -> Draws:
    """`count` draws from each row's posterior under the fitted prior. The same seed gives the same draws."""
    require_labels(request)
    plan = plan_for(request, request.groups, outputs=())
    return _draws(request, plan, read_rows(request, request.group))


@takes(CountDrawsRequest)
def draws_counts(request: CountDrawsRequest) -> Draws:
    """`draws` of the rates behind counts, as `estimate_counts` takes them."""
    return _draws(request, *read_count_request(request, outputs=()))


@takes(JointDrawsRequest)
def draws_joint(request: JointDrawsRequest) -> JointDraws:
    """`draws` of many conditions together, as `estimate_joint` takes them, as rows × conditions × count."""
    from ebshrink.core.joint.pipeline import draw_jointly

    return draw_jointly(request)


def _draws(request: DrawsRequest | CountDrawsRequest, plan: pipeline.Plan, table: Table) -> Draws:
    count = whole_number_in(request.count, "count", 1, max(1, MOST_DRAWS // max(len(table), 1)))
    models = fit_table(plan, table)
    drawn, before = np.full((len(table), count), np.nan), 0
    drawn[table.exact] = table.z[table.exact, None]
    for model, places in zip(models, table.usable_by_label, strict=True):
        for scorer, some in model.scorer.parts(table, places) if model else ():
            rows = table.seen(scorer.noise, some)
            drawn[some] = scorer.model.draws(rows, count, seed=(request.seed, before))
            before += len(rows) * count
    summary = score_table(plan, models, table).summary(request.group is not None)
    return Draws(**summary, draws=drawn, request=request)
