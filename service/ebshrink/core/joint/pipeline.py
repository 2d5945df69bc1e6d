"""From a request to its answer. Dask takes the same steps, with the scoring spread out."""

from dataclasses import dataclass, replace

from ebshrink.core.data.table import read_best_of, read_rows
from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.conditions import Contrasts, read_contrasts, read_names, require_few_conditions
from ebshrink.core.joint.draws import joint_draws
from ebshrink.core.joint.fit import fit_prior, sample_size, unchecked, with_checks
from ebshrink.core.joint.hits import looks_chosen
from ebshrink.core.joint.notices import prior_notices
from ebshrink.core.joint.prior import AskedJointPrior, read_prior
from ebshrink.core.joint.scoring import CellTally, JointScorer, ranked, read_outputs
from ebshrink.core.joint.student import fit_noise, typical_df
from ebshrink.core.joint.summaries import Settings
from ebshrink.core.joint.table import JointTable
from ebshrink.core.parallel import announce_answer, map_blocks
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import in_matrix, matrix, whole_number_in
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import (
    MOST_DRAWS,
    Columns,
    JointColumns,
    JointDrawsRequest,
    JointOptions,
    JointPriorOptions,
    JointRequest,
)
from ebshrink.core.request.results import Fit, JointDraws, JointFit, JointResult

_FEW_ROWS = 30


@dataclass(frozen=True, eq=False)
class FittedPrior:
    prior: AskedJointPrior
    converged: bool = True
    is_from_hits: bool = False


@dataclass(frozen=True, eq=False)
class JointPlan:
    """A request's checked options."""

    asked: AskedJointPrior
    contrasts: Contrasts
    outputs: tuple[str, ...]
    settings: Settings
    has_df: bool

    @classmethod
    def of(cls, options: JointOptions, size: int, names: list[str] | None, *, has_df: bool) -> "JointPlan":
        options.check_moderated(has_df=has_df)
        asked = read_prior(options, size, names)
        if options.moderated:
            asked = replace(asked, noise=[{"variance_df": 0.0}] * size)
        if asked.noise and asked.df is None and not has_df:
            raise InputError("is needed, as the prior was fitted to estimated standard errors", "df")
        contrasts = read_contrasts([] if options.contrasts is None else options.contrasts, asked.conditions)
        settings = Settings(options.level, options.threshold or 0.0, options.better)
        return cls(asked, contrasts, read_outputs(options.outputs), settings, has_df)

    def with_noise(self, table: JointTable) -> "JointPlan":
        """With what the errors of these rows say of their moderation, unless the prior says it."""
        if table.df is None or self.asked.noise:
            return self
        noise, df = fit_noise(table.z, table.s, table.df), typical_df(table.df)
        return replace(self, asked=replace(self.asked, noise=noise, df=df))

    @property
    def needs_rows(self) -> bool:
        is_unchecked = "s_value" in self.outputs and unchecked(self.asked, self.contrasts.coefficients)
        return bool(self.asked.free or is_unchecked)

    def fitted(self, sample: JointTable, even: JointTable) -> FittedPrior:
        """To a weighted sample of the moderated rows, and an even one."""
        prior, converged = fit_prior(self.asked, sample, even) if self.asked.free else (self.asked, True)
        if prior.df is None and even.df is not None and self.asked.free:
            prior = replace(prior, df=typical_df(even.df))
        is_from_hits = False
        if self.asked.weights is None:
            rows = prior.differences(even.take(~even.is_chosen))
            is_from_hits = len(rows) > 0 and looks_chosen(Cells.of(rows.z, rows.s))
        return FittedPrior(with_checks(prior, self.contrasts.coefficients, sample), converged, is_from_hits)

    def scorer(self, fitted: FittedPrior) -> JointScorer:
        return JointScorer(fitted.prior, self.outputs, self.contrasts.coefficients, self.settings)

    def summary(self, fitted: FittedPrior, tally: CellTally) -> JointFit:
        fit = Fit(tally.log_likelihood, fitted.converged, self.asked.free, tally.rows, tally.used_rows)
        doubts = {
            "few_rows": fit.fitted and fit.n_used < _FEW_ROWS,
            "not_converged": not fit.converged,
            "top_hits": fitted.is_from_hits,
        }
        warnings = _cell_notices(tally) + [notice(code) for code, holds in doubts.items() if holds]
        return JointFit(
            # A prior that had nothing to fit comes back as it was, without the checks made on these rows.
            prior=(fitted.prior if fit.fitted else self.asked).presented(),
            fit=fit,
            sharing=tally.sharing,
            contrast_names=self.contrasts.names or None,
            warnings=warnings + prior_notices(self.asked, fitted.prior, has_df=self.has_df),
        )


def _cell_notices(tally: CellTally) -> list[Notice]:
    counts = {"missing_cells": tally.missing_cells, "exact_cells": tally.exact_cells}
    return [notice(code, f"{count:,} cell{'s' * (count > 1)}.") for code, count in counts.items() if count]


def read_cells(request: JointColumns) -> JointTable:
    """Checked arrays, which are views of the input where they can be."""
    estimates = matrix(request.z, "z")
    if not len(estimates):
        raise InputError("has no rows", "z")
    conditions = estimates.shape[1]
    require_few_conditions(conditions, "z")
    errors = matrix(request.s, "s", estimates.shape)
    df = None if request.df is None else matrix(request.df, "df", estimates.shape)

    def check(rows: slice) -> InputError | None:
        try:
            read_rows(
                Columns(
                    estimates[rows].ravel(), errors[rows].ravel(), df=None if df is None else df[rows].ravel()
                )
            )
        except InputError as error:
            return in_matrix(error, conditions, rows.start)
        return None

    for fault in filter(None, map_blocks(check, len(estimates), conditions)):
        raise fault
    best_of = None if request.best_of is None else read_best_of(request.best_of, len(estimates))
    return JointTable(estimates, errors, df, best_of)


def _fitted(request: JointColumns, options: JointOptions) -> tuple[JointPlan, FittedPrior, JointTable]:
    """The last has the moderated rows."""
    table, given = read_cells(request), request.conditions
    conditions = table.z.shape[1]
    names = None if given is None else read_names(given, "conditions")
    if names and len(names) != conditions:
        raise InputError(f"has {len(names)} names, but z has {conditions} columns", "conditions")
    plan = JointPlan.of(options, conditions, names, has_df=table.df is not None).with_noise(table)
    table, size = plan.asked.moderated(table), sample_size(conditions)
    if not plan.needs_rows:
        return plan, FittedPrior(plan.asked), table
    return plan, plan.fitted(table.sample(size, plan.asked.control), table.evenly(size)), table


def shrink_jointly(request: JointRequest) -> JointResult:
    plan, fitted, table = _fitted(request, request)
    conditions = table.z.shape[1]
    announce_answer(len(table) * (conditions + len(plan.contrasts.names)) * len(plan.outputs))
    columns, tally = plan.scorer(fitted).score(table)
    posterior, contrasts = (
        {name: values[:, part] for name, values in columns.items()}
        for part in (slice(conditions), slice(conditions, None))
    )
    ranked(columns)
    return JointResult(
        **vars(plan.summary(fitted, tally)),
        posterior=posterior,
        contrasts=contrasts if plan.contrasts.names else None,
        request=request,
    )


def draw_jointly(request: JointDrawsRequest) -> JointDraws:
    if request.contrasts is not None:
        raise InputError("are not drawn: take them from the draws of the conditions", "contrasts")
    count = whole_number_in(
        request.count, "count", 1, max(1, MOST_DRAWS // max(matrix(request.z, "z").size, 1))
    )
    options = JointOptions(
        **{name: getattr(request, name) for name in declared(JointPriorOptions)}, outputs=()
    )
    plan, fitted, table = _fitted(request, options)
    summary = plan.summary(fitted, plan.scorer(fitted).score(table)[1])
    draws = joint_draws(fitted.prior, table, count, request.seed)
    return JointDraws(
        prior=summary.prior, fit=summary.fit, draws=draws, warnings=summary.warnings, request=request
    )
