"""The outputs of cells and contrasts, and the tallies that add up over blocks of rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.joint.cells import observed
from ebshrink.core.joint.likelihood import sum_rows
from ebshrink.core.joint.prepared import Prepared
from ebshrink.core.joint.prior import AskedJointPrior
from ebshrink.core.joint.summaries import Settings, Summaries, unshrunken
from ebshrink.core.joint.table import JointTable
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.outputs.scoring import running_means
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.options import JOINT_OUTPUTS, OTHER_JOINT_OUTPUTS, DefaultOutputs

OUTPUTS = (*JOINT_OUTPUTS, *OTHER_JOINT_OUTPUTS)
# An effect is found if its lfsr is at most this, and two are alike within this factor (Urbut et al. 2019).
FOUND_LFSR, ALIKE_FACTOR = 0.05, 2.0


def read_outputs(given: Iterable[str] | None) -> tuple[str, ...]:
    if isinstance(given, DefaultOutputs):
        return tuple(name for name in given if name in OUTPUTS)
    for place, name in enumerate(given or ()):
        if not isinstance(name, str) or name not in OUTPUTS:
            reason = f"{quoted(name)} is not an output for many conditions; {suggestion(name, OUTPUTS)}"
            raise InputError(reason, "outputs", place)
    return JOINT_OUTPUTS if given is None else tuple(dict.fromkeys(given))


@dataclass(frozen=True, eq=False)
class CellTally:
    log_likelihood: float
    rows: int
    # Rows with an observed cell.
    used_rows: int
    exact_cells: int
    missing_cells: int
    # For each pair of conditions, the rows that have an effect found in either, and those that are alike.
    found: Array
    alike: Array

    def __add__(self, other: "CellTally") -> "CellTally":
        return CellTally(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def sharing(self) -> Array:
        """NaN for a pair with nothing found."""
        return self.alike / np.where(self.found > 0, self.found, np.nan)


@dataclass(frozen=True, eq=False)
class JointScorer:
    prior: AskedJointPrior
    outputs: tuple[str, ...]
    # As (contrasts, conditions).
    contrasts: Array
    settings: Settings

    def score(self, table: JointTable) -> tuple[dict[str, Array], CellTally]:
        """For moderated rows: outputs as (rows, conditions and then contrasts), yet to be `ranked`."""
        conditions = len(self.prior.conditions)
        columns = {name: np.empty((len(table), conditions + len(self.contrasts))) for name in self.outputs}
        if not len(table):
            return columns, CellTally(0.0, 0, 0, 0, 0, *np.zeros((2, conditions, conditions)))
        model, is_baseline = self.prior.model(), self.prior.baselines(table)

        def fill(rows: slice) -> CellTally:
            block = Prepared.of(self.prior, model, table.take(rows), is_baseline)
            return self._fill({name: each[rows] for name, each in columns.items()}, block)

        terms = int(np.count_nonzero(self.contrasts, axis=1).max(initial=1))
        return columns, sum_rows(fill, table.z.shape, model.values_held(terms))

    def _fill(self, columns: dict[str, Array], block: Prepared) -> CellTally:
        table, conditions, uncertainty = block.table, block.cells.conditions, self.prior.uncertainty
        seen, exact = observed(table.z, table.s), block.is_exact
        summaries = Summaries(block, None, self.settings)
        values = {name: summaries[name].T.copy() for name in {*columns, "mean", "lfsr"}}
        if uncertainty and uncertainty.alone and seen.any():
            z, s = table.z[seen], table.s[seen]
            rows = NormalRows(z, s) if table.df is None else StudentRows.of(z, s, table.df[seen])
            _as_one_condition(values, seen, rows, uncertainty.alone, self.settings.level)
        if (where := block.is_own_estimate).any():
            for name, column in values.items():
                column[where] = unshrunken(name, table.z[where], table.s[where], self.settings)
        for name, column in columns.items():
            column[:, :conditions] = values[name]

        # A few at a time, so that memory does not grow with their number.
        for start in range(0, len(self.contrasts) if columns else 0, conditions):
            some = self.contrasts[start : start + conditions]
            between = Summaries(block, some, self.settings)
            is_unknown = (exact & ~block.is_baseline) @ (some != 0).T
            where = block.departs @ (some != 0).T
            for name, column in columns.items():
                own = np.where(is_unknown, np.nan, between[name].T)
                if where.any():
                    z, s = between.targets.z.T, between.targets.s.T
                    rows = where & (s < np.inf)
                    own[rows] = unshrunken(name, z[rows], s[rows], self.settings)
                column[:, conditions + start :][:, : len(some)] = own

        counts = (seen.any(axis=1), exact & ~block.is_baseline, block.is_missing)
        shared = _shared(values["mean"], values["lfsr"] <= FOUND_LFSR)
        used_rows, exact_cells, missing_cells = (int(np.count_nonzero(each)) for each in counts)
        log_likelihood = float(summaries.posterior[1].sum())
        return CellTally(log_likelihood, len(table), used_rows, exact_cells, missing_cells, *shared)


def _as_one_condition(
    values: dict[str, Array], seen: Mask, rows: Rows, alone: Uncertainty, level: float
) -> None:
    mean = values["mean"][seen]
    if "s_value" in values:
        tails = np.nan_to_num(alone.tails(rows)[:2], nan=1.0)
        values["s_value"][seen] = np.where(np.where(mean == 0, rows.z, mean) > 0, *tails)
    if "lower" in values or "upper" in values:
        lower, upper = alone.interval(rows, level)
        for name, ends in {"lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}.items():
            if name in values:
                values[name][seen] = ends


def _shared(means: Array, is_found: Mask) -> tuple[Array, Array]:
    rows = is_found.any(axis=1)
    means, is_found = means[rows].T.copy(), is_found[rows].T.copy()
    either = is_found | is_found[:, None]
    ratios = means / means[:, None]
    alike = either & (ratios >= 1 / ALIKE_FACTOR) & (ratios <= ALIKE_FACTOR)
    return either.sum(axis=2, dtype=float), alike.sum(axis=2, dtype=float)


def ranked(columns: dict[str, Array]) -> dict[str, Array]:
    """With each condition's and each contrast's s-values worked out, in place, over its own rows."""
    for rates in columns["s_value"].T if "s_value" in columns else ():
        rates[:] = running_means(rates)
    return columns
