"""The public functions that take rows: columns, draws, totals and a ranking of families."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ebshrink.core import pipeline
from ebshrink.core.arms.pipeline import shrink_arms
from ebshrink.core.choice.asked import parse_asked
from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.data.table import Table, read_rows
from ebshrink.core.in_memory import (
    fit_table,
    plan_for,
    read_count_request,
    require_labels,
    score_table,
    shrink,
    shrink_counts,
    shrink_groups,
)
from ebshrink.core.outputs.planning import planned
from ebshrink.core.outputs.registry import Need
from ebshrink.core.outputs.totals import read_weights, total_under
from ebshrink.core.pipeline import contest_of, models_of, with_noise
from ebshrink.core.priors.families.registry import AUTO
from ebshrink.core.request.calls import takes
from ebshrink.core.request.covariate_columns import named_columns
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import whole_number_in
from ebshrink.core.request.options import (
    MOST_DRAWS,
    ArmsRequest,
    CompareRequest,
    CountDrawsRequest,
    CountsRequest,
    DrawsRequest,
    EstimateRequest,
    GroupedRequest,
    JointDrawsRequest,
    JointRequest,
    PlanRequest,
    TotalRequest,
)
from ebshrink.core.request.results import (
    ArmsFit,
    Comparison,
    CountsFit,
    Draws,
    GroupedFit,
    JointDraws,
    JointResult,
    Planned,
    RankedPrior,
    Total,
    UngroupedEstimate,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ebshrink.findings.finding import Finding

MOST_PRIORS = 50


class _Told:
    """The ways in which a result shows itself."""

    def findings(self: Any) -> "list[Finding]":
        """The answers to what the request asked, each with a `question` and an `answer` in words."""
        from ebshrink.findings.questions import findings_of

        return findings_of(self)

    def plot(self: Any) -> "Figure":
        """The shrinkage, the fit, the prior and the rows of the answer, for a result without groups."""
        from ebshrink.report.plots import overview

        return overview(self)

    def _repr_html_(self: Any) -> str:
        from ebshrink.report.page import notebook_html

        return notebook_html(self)


@dataclass(frozen=True, eq=False)
class Estimate(_Told, UngroupedEstimate):
    """A prior, and the posterior columns under it."""


@dataclass(frozen=True, eq=False)
class GroupedEstimate(_Told, GroupedFit):
    """One prior per group, in order of first appearance, and the posterior columns in input order."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CountsEstimate(_Told, CountsFit):
    """A prior of rates, and the posterior columns. With groups, `groups` stands for `prior` and `fit`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimate(_Told, JointResult):
    """A prior, and each output as rows × conditions. `contrasts` has them as rows × `contrast_names`.

    `sharing[a][b]` is the share of the effects found in a or b that agree in sign and within a factor of 2.
    """

    def plot(self) -> "Figure":
        """Heat maps of the sharing between conditions, and of the commonest patterns."""
        from ebshrink.report.joint import JointView
        from ebshrink.report.joint_plots import joint_overview

        return joint_overview(JointView(self))


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmsEstimate(_Told, ArmsFit):
    """A prior of lifts, and each arm's columns. With groups, `groups` stands for the fields of one fit."""


@dataclass(frozen=True, eq=False)
class Plan(Planned):
    """`best` ships where the posterior mean passes the threshold, and `significance` where a test does."""

    def plot(self) -> "Figure":
        """What an experiment is worth against its size, under both rules."""
        from ebshrink.report.plan import value_figure

        return value_figure(self)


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


@takes(CountsRequest)
def estimate_counts(request: CountsRequest) -> CountsEstimate:
    """Shrink the rates behind counts of `events`: out of `trials` (binomial), or over `exposure` (Poisson).

    Every output is on the scale of the rate. The default outputs are `mean` and `sd`.
    """
    return CountsEstimate(**vars(shrink_counts(request)))


@takes(JointRequest)
def estimate_joint(request: JointRequest) -> JointEstimate:
    """Shrink the same rows in many conditions at once, so that each condition borrows from the others.

    It learns the errors' correlation and the patterns in which effects are shared. A missing cell still
    gets a posterior. `z` and `s` may be lists of rows, arrays, or pandas or Polars data frames.
    """
    # Its clustering takes a while to load.
    from ebshrink.core.joint.pipeline import shrink_jointly

    return JointEstimate(**vars(shrink_jointly(request)))


@takes(ArmsRequest)
def estimate_arms(request: ArmsRequest) -> ArmsEstimate:
    """Shrink each arm's lift over its control, and give its chance of being its experiment's best.

    There is a row for each arm, the controls too: its mean `z` with its error `s`, or `events` out of
    `trials`. Fit an archive of experiments, and pass the returned prior to score a new one.

    Returns:
        As `estimate`, for the lifts, with the column `probability_best`. A control's lift is 0.
    """
    return ArmsEstimate(**vars(shrink_arms(request)))


@takes(PlanRequest)
def plan(request: PlanRequest) -> Plan:
    """What an experiment of each size is worth, and where its bar for shipping should stand.

    `prior` is that of the true lifts, as `estimate` or `estimate_arms` fitted it to past experiments.

    Returns:
        For each design, the `best` rule's figures beside those of a `significance` test.
    """
    return Plan(**vars(planned(request)))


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
