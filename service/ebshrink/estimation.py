"""Fitting a prior to rows, and what follows from it: columns, draws and a ranking of families."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.diagnostics import notices_of, row_notices
from ebshrink.core.errors import InputError
from ebshrink.core.families.family import ESTIMATE
from ebshrink.core.families.parsing import parse_prior, presented
from ebshrink.core.families.registry import AUTO, DEFAULT_FAMILY
from ebshrink.core.fitting.dataset import ArrayDataset
from ebshrink.core.inference import Inference, candidates, infer, infer_widened
from ebshrink.core.inputs import Table, read_rows, whole_number_in
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.notices import Notice
from ebshrink.core.outputs.columns import RANKED, running_means, score
from ebshrink.core.outputs.outputs import Wanted, parse_wanted
from ebshrink.core.parallel import computation, map_blocks
from ebshrink.core.parameter_intervals import parameter_limits
from ebshrink.core.prior import Prior, PriorLike
from ebshrink.results import Comparison, Draws, Estimate, Fit, ParameterInterval, RankedPrior

MOST_DRAWS = 100_000_000
MOST_PRIORS = 50
MOST_SEED = 2**63 - 1
_FIT_ONLY = parse_wanted([], None, None, None)


@computation
def estimate(
    z: Any,
    s: Any,
    *,
    prior: PriorLike = DEFAULT_FAMILY,
    outputs: Iterable[str] | None = None,
    level: float = 0.95,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    df: Any = None,
    parameter_intervals: bool = False,
) -> Estimate:
    """Fit a prior to estimates `z` with standard errors `s`, and shrink each towards it.

    Args:
        z: The estimates: a list, an array, or a pandas or Polars column. None or NaN is missing.
        s: Their standard errors, or one number for all. Use 1 for z-scores.
        prior: A family's name, "auto", or a prior whose given parameters are held fixed.
        outputs: The posterior columns; by default mean, sd, null_probability, lfsr,
            sparse_estimate and z_star. An empty list only fits.
        level: The coverage of lower and upper, and of parameter intervals.
        threshold: The effect size that exceedance refers to.
        quantiles: Probabilities, each of which adds a column such as quantile_0.1.
        df: Degrees of freedom of estimated standard errors, for all rows or for each.
        parameter_intervals: Whether to add likelihood intervals for the fitted parameters.

    Raises:
        InputError: If the input cannot be used. It names the field and the first bad row.
    """
    wanted = parse_wanted(outputs, level, threshold, quantiles)
    asked = checked_prior(prior, wanted)
    inference, table, data = infer_table(read_rows(z, s, df).require_usable(), asked, wanted)
    columns, log_likelihood = score(inference.scorer(wanted), table, data.rows)
    columns |= {name: running_means(columns[name]) for name in RANKED if name in columns}
    fit = fit_of(inference, log_likelihood, len(table.z), wanted.level if parameter_intervals else None)
    return Estimate(presented(inference.prior), fit, columns, _warnings(inference, table), table.z, table.s)


def checked_prior(prior: PriorLike, wanted: Wanted, place: str = "prior") -> Prior:
    asked = parse_prior(prior, place)
    if asked.family != AUTO:
        wanted.check(asked)
    return asked


def infer_table(table: Table, asked: Prior, wanted: Wanted) -> tuple[Inference, Table, ArrayDataset]:
    """The fit, with the table and its usable rows as they are to be scored: widened, if it has `df`."""
    if table.df is None or asked.mode != ESTIMATE:
        wide = table.widened(asked.mode)
        data = _usable_rows(wide)
        return infer(asked, data, wanted), wide, data
    median = float(np.median(table.used(table.z)))
    inference = infer_widened(asked, lambda mode: _usable_rows(table.widened(mode)), median, wanted)
    wide = table.widened(inference.prior.mode)
    return inference, wide, _usable_rows(wide)


def _usable_rows(table: Table) -> ArrayDataset:
    return ArrayDataset(NormalRows(table.used(table.z), table.used(table.s)))


def fit_of(
    inference: Inference, log_likelihood: float, count: int, interval_level: float | None = None
) -> Fit:
    intervals = None
    if interval_level is not None:
        limits = parameter_limits(inference.asked, inference.fitted, inference.data, interval_level)
        intervals = [ParameterInterval(*each) for each in limits]
    defined = None if math.isnan(log_likelihood) else log_likelihood
    return Fit(
        defined,
        bool(inference.fitted.converged),
        list(inference.free),
        count,
        inference.data.count,
        intervals,
    )


def _warnings(inference: Inference, table: Table) -> list[Notice]:
    return row_notices(table.missing_count, len(table.exact)) + notices_of([inference])[0]


@computation
def compare(z: Any, s: Any, *, priors: Sequence[PriorLike] | None = None, df: Any = None) -> Comparison:
    """Fit several priors and rank them by log-likelihood less a charge for each fitted number (BIC)."""
    if priors is not None and not (isinstance(priors, list | tuple) and 1 <= len(priors) <= MOST_PRIORS):
        raise InputError(f"must be a list of 1 to {MOST_PRIORS} priors", "priors")
    asked = [parse_prior(each, f"priors[{row}]") for row, each in enumerate(priors or ())] or candidates(0.0)
    for row, each in enumerate(asked):
        if each.family in (AUTO, "flat"):
            raise InputError(f"{each.family} has no likelihood of its own to rank", "priors", row)
    table = read_rows(z, s, df).require_usable()
    if table.df is not None and len({each.mode for each in asked}) > 1:
        raise InputError("with df, the priors must share one mode, as the widened s depends on it", "priors")
    if asked[0].mode == ESTIMATE and table.df is not None:
        table = infer_table(table, asked[0], _FIT_ONLY)[1]
    table = table.widened(asked[0].mode)
    data = _usable_rows(table)
    inferences = [infer(each, data, _FIT_ONLY) for each in asked]
    ranked = []
    for inference in inferences:
        _, log_likelihood = score(inference.scorer(_FIT_ONLY), table, data.rows)
        fit = fit_of(inference, log_likelihood, len(table.z))
        ranked.append(
            (RankedPrior(presented(inference.prior), fit, inference.criterion(log_likelihood)), inference)
        )
    ranked.sort(key=lambda pair: -pair[0].score)
    return Comparison([each for each, _ in ranked], _warnings(ranked[0][1], table))


@computation
def draws(
    z: Any, s: Any, *, count: int, seed: int = 0, prior: PriorLike = DEFAULT_FAMILY, df: Any = None
) -> Draws:
    """`count` draws from each row's posterior under the fitted prior. The same seed gives the same draws."""
    asked, table = parse_prior(prior), read_rows(z, s, df).require_usable()
    count = whole_number_in(count, "count", 1, max(1, MOST_DRAWS // len(table.z)))
    seed = whole_number_in(seed, "seed", 0, MOST_SEED)
    inference, table, data = infer_table(table, asked, _FIT_ONLY)
    scorer = inference.scorer(_FIT_ONLY)

    def draw(block: slice) -> Array:
        row = np.arange(block.start, block.stop) // count
        drawn: Array = scorer.model.given(data.rows[row]).draw(np.random.default_rng([seed, block.start]))
        return drawn + float(scorer.model.mode)

    drawn = np.concatenate(map_blocks(draw, data.count * count, scorer.cost)).reshape(-1, count)
    if table.usable is not None:
        drawn, usable = np.full((len(table.z), count), np.nan), drawn
        drawn[table.usable], drawn[table.exact] = usable, table.z[table.exact, None]
    fit = fit_of(inference, score(scorer, table, data.rows)[1], len(table.z))
    return Draws(presented(inference.prior), fit, drawn, _warnings(inference, table))
