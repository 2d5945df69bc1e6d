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
    """Draw from the posterior of each row's effect.

    The prior is fitted as by `estimate`, and is then taken as known. So the rows' draws are independent.

    Returns
    -------
    Draws
        With these attributes:

        draws : ndarray
            As rows × count, with NaN for a missing row.
        prior, fit, warnings
            As for `estimate`. With `group`, `prior` and `fit` are None.
        groups : list of GroupFit or None
            With `group`, as for `estimate_grouped`.

    See Also
    --------
    estimate : The model, and its references.
    sample : Draws from a prior.

    Examples
    --------
    Under N(0, 1) with s = 1, the posterior is N(z / 2, 1 / 2).

    >>> import ebshrink
    >>> result = ebshrink.draws([2, -4], 1, count=10_000, prior={"family": "normal", "sigma": 1})
    >>> result.draws.mean(axis=1).round(1), result.draws.var(axis=1).round(1)
    (array([ 1., -2.]), array([0.5, 0.5]))
    """
    require_labels(request)
    plan = plan_for(request, request.groups, outputs=())
    return _draws(request, plan, read_rows(request, request.group))


@takes(CountDrawsRequest)
def draws_counts(request: CountDrawsRequest) -> Draws:
    """Draw from the posterior of the rate behind each count.

    The prior is fitted as by `estimate_counts`, and is then taken as known.

    Returns
    -------
    Draws
        As for `draws`, on the scale of the rate.

    See Also
    --------
    estimate_counts : The model, and its references.

    Examples
    --------
    Under a uniform prior, one event in one trial beats none in one with the chance 5/6.

    >>> import ebshrink
    >>> prior = {"family": "beta", "alpha": 1, "beta": 1}
    >>> first, second = ebshrink.draws_counts([1, 0], trials=1, count=10_000, prior=prior).draws
    >>> print((first > second).mean().round(1))
    0.8
    """
    return _draws(request, *read_count_request(request, outputs=()))


@takes(JointDrawsRequest)
def draws_joint(request: JointDrawsRequest) -> JointDraws:
    """Draw from the posterior of each row's effects, in all the conditions together.

    The prior is fitted as by `estimate_joint`, and is then taken as known.

    Returns
    -------
    JointDraws
        With these attributes:

        draws : ndarray
            As rows × conditions × count.
        prior, fit, warnings
            As for `estimate_joint`.

    See Also
    --------
    estimate_joint : The model, and its references.

    Examples
    --------
    If two conditions share one effect from N(0, 1), they agree in every draw, about the mean Σz / 3.

    >>> import numpy as np
    >>> import ebshrink
    >>> prior = {"components": [{"weight": 1, "covariance": [[1, 1], [1, 1]]}]}
    >>> result = ebshrink.draws_joint([[2, 4]], 1, count=10_000, prior=prior, correlation="none")
    >>> first, second = result.draws[0]
    >>> print(np.allclose(first, second, atol=1e-3), first.mean().round(1))
    True 2.0
    """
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
