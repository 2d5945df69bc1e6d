"""From a request to its answer. Dask takes the same steps, with the scoring spread out."""

from dataclasses import dataclass, replace

from ebshrink.core.data.table import read_rows
from ebshrink.core.joint.cells import Cells, sample_of
from ebshrink.core.joint.conditions import (
    Contrasts,
    read_contrasts,
    read_names,
    require_few_conditions,
)
from ebshrink.core.joint.fit import fit_prior, sample_size
from ebshrink.core.joint.hits import is_list_of_hits
from ebshrink.core.joint.prior import AskedJointPrior, read_prior
from ebshrink.core.joint.scoring import CellTally, JointScorer, ranked, read_outputs
from ebshrink.core.joint.student import errors_to_fit, fit_noise
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import announce_answer, map_blocks
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import in_matrix, matrix
from ebshrink.core.request.notices import Notice, notice
from ebshrink.core.request.options import Columns, JointOptions, JointRequest
from ebshrink.core.request.results import Fit, JointFit, JointResult

_FEW_ROWS = 30


@dataclass(frozen=True, eq=False)
class FittedPrior:
    prior: AskedJointPrior
    converged: bool = True
    is_from_hits: bool = False

    @classmethod
    def to(cls, asked: AskedJointPrior, cells: Cells, z: Array, s: Array) -> "FittedPrior":
        """The arguments are those of `fit_prior`."""
        return cls(*fit_prior(asked, cells, z, s), asked.weights is None and is_list_of_hits(z, s))


@dataclass(frozen=True, eq=False)
class JointPlan:
    """A request's checked options."""

    asked: AskedJointPrior
    contrasts: Contrasts
    outputs: tuple[str, ...]
    level: float

    @classmethod
    def of(cls, options: JointOptions, size: int, names: list[str] | None, *, has_df: bool) -> "JointPlan":
        options.check_moderated(has_df=has_df)
        asked = read_prior(options.prior, size, names, options.correlation)
        if options.moderated:
            asked = replace(asked, noise=[{"variance_df": 0.0}] * size)
        contrasts = read_contrasts([] if options.contrasts is None else options.contrasts, asked.conditions)
        return cls(asked, contrasts, read_outputs(options.outputs), options.level)

    def scorer(self, fitted: AskedJointPrior) -> JointScorer:
        return JointScorer(
            fitted.model(), self.outputs, self.level, self.contrasts.coefficients, fitted.noise
        )

    def summary(self, fitted: FittedPrior, tally: CellTally) -> JointFit:
        fit = Fit(tally.log_likelihood, fitted.converged, self.asked.free, tally.rows, tally.used_rows)
        return JointFit(
            prior=fitted.prior.presented(),
            fit=fit,
            sharing=tally.sharing,
            contrast_names=self.contrasts.names or None,
            warnings=_warnings(fit, tally) + [notice("top_hits")] * fitted.is_from_hits,
        )


def _warnings(fit: Fit, tally: CellTally) -> list[Notice]:
    counts = {"missing_cells": tally.missing_cells, "exact_cells": tally.exact_cells}
    found = [notice(code, f"{count:,} cell{'s' * (count > 1)}.") for code, count in counts.items() if count]
    doubts = {"few_rows": fit.fitted and fit.n_used < _FEW_ROWS, "not_converged": not fit.converged}
    return found + [notice(code) for code, holds in doubts.items() if holds]


def read_cells(request: JointRequest) -> tuple[Array, Array, Array | None]:
    """Checked (rows, conditions) arrays of z, s and df, which are views of the input where they can be."""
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
    return estimates, errors, df


def shrink_jointly(request: JointRequest) -> JointResult:
    z, s, df = read_cells(request)
    conditions = z.shape[1]
    given = request.conditions
    names = None if given is None else read_names(given, "conditions")
    if names and len(names) != conditions:
        raise InputError(f"has {len(names)} names, but z has {conditions} columns", "conditions")
    plan = JointPlan.of(request, conditions, names, has_df=df is not None)
    asked = plan.asked
    if df is not None and asked.noise is None:
        asked = replace(asked, noise=fit_noise(z, s, df))
    fitted = FittedPrior(asked)
    if asked.free:
        errors = errors_to_fit(z, s, df, asked.noise)
        fitted = FittedPrior.to(asked, sample_of(z, errors, sample_size(conditions)), z, errors)
    announce_answer(len(z) * (conditions + len(plan.contrasts.names)) * len(plan.outputs))
    columns, tally = plan.scorer(fitted.prior).score(z, s, df)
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
