"""From a request to its answer. Dask takes the same steps, with the scoring spread out."""

from dataclasses import dataclass

from ebshrink.core.arrays import Array
from ebshrink.core.errors import InputError
from ebshrink.core.inputs import in_matrix, matrix
from ebshrink.core.joint.cells import sample_of
from ebshrink.core.joint.conditions import (
    Contrasts,
    read_contrasts,
    read_names,
    require_few_conditions,
)
from ebshrink.core.joint.fit import fit_prior, sample_size
from ebshrink.core.joint.prior import AskedJointPrior, read_prior
from ebshrink.core.joint.scoring import JointScorer, CellTally, ranked, read_outputs
from ebshrink.core.joint.widening import widened
from ebshrink.core.notices import Notice, notice
from ebshrink.core.parallel import announce_answer, map_blocks
from ebshrink.core.request import Columns, JointOptions, JointRequest
from ebshrink.core.results import Fit, JointFit, JointResult
from ebshrink.core.table import read_rows

_FEW_ROWS = 30


@dataclass(frozen=True, eq=False)
class JointPlan:
    """A request's checked options."""

    asked: AskedJointPrior
    contrasts: Contrasts
    outputs: tuple[str, ...]
    level: float

    @classmethod
    def of(cls, options: JointOptions, size: int, names: list[str] | None) -> "JointPlan":
        asked = read_prior(options.prior, size, names, options.correlation)
        contrasts = read_contrasts([] if options.contrasts is None else options.contrasts, asked.conditions)
        return cls(asked, contrasts, read_outputs(options.outputs), options.level)

    def scorer(self, fitted: AskedJointPrior) -> JointScorer:
        return JointScorer(fitted.model(), self.outputs, self.level, self.contrasts.coefficients)

    def summary(self, fitted: AskedJointPrior, converged: bool, tally: CellTally) -> JointFit:
        fit = Fit(tally.log_likelihood, converged, self.asked.free, tally.rows, tally.used_rows)
        return JointFit(
            prior=fitted.presented(),
            fit=fit,
            sharing=tally.sharing,
            contrast_names=self.contrasts.names or None,
            warnings=_warnings(fit, tally),
        )


def _warnings(fit: Fit, tally: CellTally) -> list[Notice]:
    counts = {"missing_cells": tally.missing_cells, "exact_cells": tally.exact_cells}
    found = [notice(code, f"{count:,} cell{'s' * (count > 1)}.") for code, count in counts.items() if count]
    doubts = {"few_rows": fit.fitted and fit.n_used < _FEW_ROWS, "not_converged": not fit.converged}
    return found + [notice(code) for code, holds in doubts.items() if holds]


def read_cells(request: JointRequest) -> tuple[Array, Array]:
    """Checked (rows, conditions) arrays of z and s, which are views of the input where they can be."""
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
    return estimates, errors if df is None else widened(estimates, errors, df)


def shrink_jointly(request: JointRequest) -> JointResult:
    z, s = read_cells(request)
    conditions = z.shape[1]
    given = request.conditions
    names = None if given is None else read_names(given, "conditions")
    if names and len(names) != conditions:
        raise InputError(f"has {len(names)} names, but z has {conditions} columns", "conditions")
    plan = JointPlan.of(request, conditions, names)
    fitted, converged = plan.asked, True
    if fitted.free:
        fitted, converged = fit_prior(fitted, sample_of(z, s, sample_size(conditions)), z, s)
    announce_answer(len(z) * (conditions + len(plan.contrasts.names)) * len(plan.outputs))
    columns, tally = plan.scorer(fitted).score(z, s)
    posterior, contrasts = (
        {name: values[:, part] for name, values in columns.items()}
        for part in (slice(conditions), slice(conditions, None))
    )
    ranked(columns)
    return JointResult(
        **vars(plan.summary(fitted, converged, tally)),
        posterior=posterior,
        contrasts=contrasts if plan.contrasts.names else None,
        request=request,
    )
