"""Estimates with standard errors: their columns, their total, and a ranking of families."""

from dataclasses import replace

from ebshrink.core.choice.asked import parse_asked
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.table import read_rows
from ebshrink.core.in_memory import (
    fit_table,
    plan_for,
    score_table,
    shrink,
    shrink_groups,
)
from ebshrink.core.outputs.registry import Need
from ebshrink.core.outputs.totals import read_weights, total_under
from ebshrink.core.pipeline import contest_of, models_of, with_noise
from ebshrink.core.priors.families.registry import AUTO
from ebshrink.core.request.calls import takes
from ebshrink.core.request.covariate_columns import named_columns
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import (
    CompareRequest,
    EstimateRequest,
    GroupedRequest,
    TotalRequest,
)
from ebshrink.core.request.results import (
    Comparison,
    RankedPrior,
    Total,
)
from ebshrink.estimation import Estimate, GroupedEstimate

MOST_PRIORS = 50


@takes(EstimateRequest)
def estimate(request: EstimateRequest) -> Estimate:
    """Fit a prior to estimates `z` with standard errors `s`, and shrink each towards it.

    Columns may be lists, arrays, or pandas or Polars columns. Input that cannot be used raises
    `InputError`, which names the field and the first bad row.
    """
    return Estimate(**vars(shrink(request)))


@takes(GroupedRequest)
def estimate_grouped(request: GroupedRequest) -> GroupedEstimate:
    """`estimate` for each label in `group`, which is also the fast way to solve many small problems.

    Each group gets what it would get alone. Labels come back as text.
    """
    if request.group is None:
        raise InputError("must be a flat list with a label for each row", "group")
    return GroupedEstimate(**vars(shrink_groups(request)))


@takes(CompareRequest)
def compare(request: CompareRequest) -> Comparison:
    """Fit several priors and rank them by log-likelihood less a penalty for each fitted number (BIC)."""
    priors, names = request.priors, list(named_columns(request.covariates))
    if priors is not None and not (isinstance(priors, list | tuple) and 1 <= len(priors) <= MOST_PRIORS):
        raise InputError(f"must be a list of 1 to {MOST_PRIORS} priors", "priors")
    listed = [
        parse_asked(each, f"priors[{row}]", request.mode, covariates=names)
        for row, each in enumerate(priors or ())
    ]
    for row, each in enumerate(listed):
        if each.prior.family in (AUTO, "flat"):
            raise InputError(f"{each.prior.family} has no likelihood of its own to rank", "priors", row)
    plan, table = plan_for(request, outputs=()), read_rows(request)
    plan.priors(table.labels, table.counts)  # refuses a table with no usable row
    data = ArrayDataset.of(table.batch(table.usable_by_label[0]))
    asked = listed[0] if listed else parse_asked(AUTO, mode=request.mode, covariates=names)
    noise = next((each.noise for each in listed if each.noise), asked.noise)
    if any(each.noise not in (noise, {}) for each in listed):
        raise InputError("must all have the same noise, or their likelihoods cannot be compared", "priors")
    first = next((each for each in listed if each.needs_fit), asked)
    (seen,) = with_noise(plan, [replace(first, noise=noise)], [data])
    fits = [contest_of(plan, each.for_noise_of(seen)).chosen([seen])[0] for each in listed]
    if not listed:
        (fits,) = replace(contest_of(plan, asked), is_comparison=True).candidates([seen])
    ranked = []
    for candidate, model in zip(fits, models_of(plan, fits), strict=True):
        (whole,) = score_table(plan, [model], table).groups
        assert whole.fit.log_likelihood is not None
        score = whole.fit.log_likelihood - candidate.penalty
        ranked.append((RankedPrior(model.prior, whole.fit, score), whole.warnings))
    ranked.sort(key=lambda pair: -pair[0].score)
    return Comparison([each for each, _ in ranked], ranked[0][1])


@takes(TotalRequest)
def total(request: TotalRequest) -> Total:
    """The sum of weight × effect over the rows, such as what the winning experiments add up to.

    Give all the rows, with a weight of 0 for those that do not count: the prior is fitted to them all, and
    so the weights may be chosen by looking at `z`. A missing row adds nothing.
    """
    plan = plan_for(request, outputs=())
    table = read_rows(request)
    # No column is wanted, but the prior's uncertainty is.
    plan = replace(plan, choice=replace(plan.choice, all_needs=Need.INTERVAL))
    weights = read_weights(1.0 if request.weights is None else request.weights, table.z)
    (model,) = fit_table(plan, table)
    assert model
    mean, sd, lower, upper = total_under(
        model.scorer, table, table.usable_by_label[0], weights, request.level
    )
    exact = float(weights[table.exact] @ table.z[table.exact])
    (whole,) = score_table(plan, [model], table).groups
    return Total(exact + mean, sd, exact + lower, exact + upper, model.prior, whole.fit, whole.warnings)
