"""The outputs of cells and contrasts, and the tallies that add up over blocks of rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from ebshrink.core.bayes.base import Rows
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.joint.calibration import cautious_contrast_lfsr, cautious_lfsr
from ebshrink.core.joint.cells import Cells, observed
from ebshrink.core.joint.likelihood import sum_rows
from ebshrink.core.joint.marginals import Marginals
from ebshrink.core.joint.model import JointModel
from ebshrink.core.joint.student import StudentErrors, moderated, widened
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.outputs.scoring import running_means
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.options import JOINT_OUTPUTS, DefaultOutputs

OUTPUTS = (*JOINT_OUTPUTS, "lower", "upper")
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
class _Summaries:
    """An attribute for each output, as (targets, rows). `s_value` is still each row's own error rate."""

    marginals: Marginals
    # The posterior mean and variance of effects too small for the fit to have seen.
    unseen: Array
    tail: float
    # In place of lfsr, for s-values.
    sign_error: Callable[[], Array]

    @cached_property
    def _widened(self) -> Marginals:
        return self.marginals.widened(*self.unseen)

    def __getitem__(self, name: str) -> Array:
        # Intervals are stretched to hold the mean, as error bars cannot be negative.
        if name == "lower":
            return np.minimum(self._widened.lower_quantile(self.tail), self.marginals.mean)
        if name == "upper":
            return np.maximum(0.0 - self._widened.mirrored().lower_quantile(self.tail), self.marginals.mean)
        if name == "s_value":
            return self.sign_error()
        values: Array = getattr(self.marginals, name)
        return values


@dataclass(frozen=True, eq=False)
class JointScorer:
    model: JointModel
    outputs: tuple[str, ...]
    level: float
    # As (contrasts, conditions).
    contrasts: Array
    noise: list[NoiseFields] | None

    def score(self, z: Array, s: Array, df: Array | None) -> tuple[dict[str, Array], CellTally]:
        """Each output as (rows, conditions and then contrasts). `s_value` has yet to be `ranked`."""
        conditions = z.shape[1]
        columns = {name: np.empty((len(z), conditions + len(self.contrasts))) for name in self.outputs}
        if df is not None:
            s, df = moderated(z, s, df, self.noise or [{}] * conditions)

        def fill(rows: slice) -> CellTally:
            own = {name: each[rows] for name, each in columns.items()}
            return self._fill(own, z[rows], s[rows], None if df is None else df[rows])

        if not len(z):
            return columns, CellTally(0.0, 0, 0, 0, 0, *np.zeros((2, conditions, conditions)))
        terms = int(np.count_nonzero(self.contrasts, axis=1).max(initial=1))
        return columns, sum_rows(fill, len(z), conditions**2, self.model.values_held(terms))

    def _fill(self, columns: dict[str, Array], z: Array, s: Array, df: Array | None) -> CellTally:
        model, conditions, tail = self.model, z.shape[1], (1 - self.level) / 2
        cells, student = Cells.of(z, np.where(s > 0, np.maximum(s, model.least_errors), s)), None
        seen, exact = observed(z, s), (z == z) & (s == 0)
        is_own_estimate = exact | (seen & (s < cells.s))
        if df is not None:
            student = StudentErrors(cells.z.T, cells.s.T, df.T)
            cells = replace(cells, s=widened(cells.z, cells.s, df))

        marginals, log_marginal = model.given(cells, np.eye(conditions), student)
        prior_variance = np.zeros(conditions) if model.unseen_variance is None else model.unseen_variance
        variance = 1 / (1 / prior_variance[:, None] + 1 / np.square(cells.s.T))
        unseen = np.stack([variance / np.square(cells.s.T) * (cells.z.T - marginals.mean), variance])

        def sign_error() -> Array:
            # The rates were checked under the widened errors, which keep the nulls' p-values.
            checked = model.given(cells, np.eye(conditions))[0] if student else marginals
            return cautious_lfsr(model, cells, checked)

        own = _Summaries(marginals, unseen, tail, sign_error)
        values = {name: own[name].T.copy() for name in {*columns, "mean", "lfsr"}}
        if model.alone and seen.any():
            rows = NormalRows(z[seen], s[seen]) if df is None else StudentRows.of(z[seen], s[seen], df[seen])
            _as_one_condition(values, seen, rows, model.alone, self.level)
        _unshrunken(values, z, s, is_own_estimate, tail)
        for name, column in columns.items():
            column[:, :conditions] = values[name]

        # A few at a time, so that memory does not grow with their number.
        for start in range(0, len(self.contrasts) if columns else 0, conditions):
            some = self.contrasts[start : start + conditions]
            between = model.given(cells, some, student)[0]
            contrast_error = partial(cautious_contrast_lfsr, model, some, between)
            summaries = _Summaries(between, np.stack([some, np.square(some)]) @ unseen, tail, contrast_error)
            is_unknown = exact @ (some != 0).T
            for name, column in columns.items():
                column[:, conditions + start :][:, : len(some)] = np.where(
                    is_unknown, np.nan, summaries[name].T
                )

        counts = (seen.any(axis=1), exact, ~(seen | exact))
        shared = _shared(values["mean"], values["lfsr"] <= FOUND_LFSR)
        used_rows, exact_cells, missing_cells = (int(np.count_nonzero(each)) for each in counts)
        return CellTally(float(log_marginal.sum()), len(z), used_rows, exact_cells, missing_cells, *shared)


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


def _unshrunken(values: dict[str, Array], z: Array, s: Array, where: Mask, tail: float) -> None:
    """A cell with no error, or one too small for the prior to matter, is its own estimate."""
    if not where.any():
        return
    own = {"mean": z, "sd": s, "lower": z + ndtri(tail) * s, "upper": z - ndtri(tail) * s}
    for name, column in values.items():
        np.copyto(column, own.get(name, z == 0), where=where if name in own else where & (s == 0))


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
