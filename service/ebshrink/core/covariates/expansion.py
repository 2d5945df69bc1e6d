"""One pass over the rows: the log-likelihood to second order in the entries of the tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.covariates.axes import Axis, Placement
from ebshrink.core.covariates.fisher import Fisher
from ebshrink.core.covariates.information import Information
from ebshrink.core.covariates.link import MODE, PI, SCALE, SELECTION_COST, Link
from ebshrink.core.data.dataset import Dataset, sample_places
from ebshrink.core.data.table import Batch
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats, Mask, lazy
from ebshrink.core.parallel import map_blocks, map_each
from ebshrink.core.priors.power import Power


class _Priors(NamedTuple):
    rows: Rows
    placement: Placement
    predictors: Array
    mode_variance: Array


@dataclass(frozen=True, eq=False)
class Expansion:
    """Sums over `count` rows."""

    count: int = 0
    log_likelihood: float = 0.0
    pseudo_log_likelihood: float = 0.0
    gradient: Array = field(default_factory=lambda: np.zeros((3, 1)))
    information: Information = field(default_factory=Information)
    # For each predictor, the sum of its squared slopes, and what the information expects of that.
    observed: Floats = 0.0
    expected: Floats = 0.0

    @property
    def value(self) -> float:
        return self.log_likelihood + self.pseudo_log_likelihood

    def leverage(self, mode_variances: Array) -> float:
        """The sum over the rows, if the mode's entries had these variances."""
        tables = np.zeros((3, len(mode_variances)))
        tables[MODE] = mode_variances
        return float(self.information.times(tables)[MODE].sum()) if mode_variances.any() else 0.0

    @lazy
    def calibration(self) -> Array:
        """Factors on the information, so that rows which the family fits badly do not pass for a trend.

        Under the right family, the squared slopes add up to the information. One row on each side averts 0/0.
        """
        return np.asarray(np.maximum((self.observed + 1) / (self.expected + 1), tuning.LEAST_CALIBRATION))


# A pass over the rows, for these changes to the tables and these variances of the mode's entries.
Expand: TypeAlias = Callable[[Array, Array], Expansion]


def added(parts: Sequence[Expansion]) -> Expansion:
    names = (each.name for each in fields(Expansion) if each.name != "information")
    sums: dict[str, Any] = {name: sum(getattr(each, name) for each in parts) for name in names}
    return Expansion(**sums, information=Information.added([each.information for each in parts]))


@dataclass(frozen=True, eq=False)
class Objective:
    """Tables are measured from the intercepts in `origin`.

    Rows count only if they are known along the `needed` axes. Each adds its share of the null's
    pseudo-count, `null_pseudo_count`, times log π.
    """

    link: Link
    fisher: Fisher
    axes: Sequence[Axis]
    origin: Array
    needed: Mask
    null_pseudo_count: float
    power: Power
    rule: SelectionRule | None

    def tables(self, changes: Array) -> Array:
        return np.hstack([changes[:, :1] + np.nan_to_num(self.origin)[:, None], changes[:, 1:]])

    def on_batch(self, batch: Batch) -> Expand:
        """With the rows placed once for many tables."""
        blocks = map_blocks(lambda block: self._placed(batch[block]), len(batch), self._cost(batch))

        def expand(changes: Array, mode_variances: Array) -> Expansion:
            return added(map_each(lambda each: self._both(self._at(*each, changes, mode_variances)), blocks))

        return expand

    def on_dataset(self, data: Dataset, size: int) -> Expand:
        """The information is smooth, so a sample of this size gives it."""
        return lambda *tables: data.scan(partial(self._of_batch, data.count, size, *tables), added)

    def _of_batch(
        self, count: int, size: int, changes: Array, mode_variances: Array, batch: Batch
    ) -> Expansion:
        def over(some: Batch, measure: Callable[[_Priors], Expansion]) -> Expansion:
            def work(block: slice) -> Expansion:
                return measure(self._at(*self._placed(some[block]), changes, mode_variances))

            return added(map_blocks(work, len(some), self._cost(some))) if len(some) else Expansion()

        if count <= size:
            return over(batch, self._both)
        sample = batch.among(sample_places(count, size))
        return added(
            [over(batch, self._slopes), over(sample, partial(self._information, weight=count / size))]
        )

    def _cost(self, batch: Batch) -> float:
        return max(2, self.link.base.slab.cost * batch.rows.cost * (SELECTION_COST if self.rule else 1))

    def _placed(self, batch: Batch) -> tuple[Rows, Placement]:
        placement = Placement.of(self.axes, batch)
        is_placed = placement.is_placed(self.needed)
        if is_placed.all():
            return batch.rows, placement
        return batch.rows[is_placed], placement[np.flatnonzero(is_placed)]

    def _at(self, rows: Rows, placement: Placement, changes: Array, mode_variances: Array) -> _Priors:
        sums = placement.sums(np.vstack([self.tables(changes), mode_variances]))
        if self.power:
            sums[SCALE] += np.log(self.power.stretch(rows.s))
        return _Priors(rows, placement, sums[:3], sums[3])

    def _both(self, priors: _Priors) -> Expansion:
        second = self._information(priors)
        return replace(self._slopes(priors), information=second.information, expected=second.expected)

    def _slopes(self, priors: _Priors) -> Expansion:
        link, (rows, placement, predictors, mode_variance) = self.link, priors
        values, gradient = link.slopes(rows, predictors, mode_variance, self.rule)
        observed, pseudo_log_likelihood = np.vecdot(gradient, gradient), 0.0
        if link.is_moved[MODE]:
            information = link.mode_information(rows, predictors, mode_variance)
            observed[MODE] = gradient[MODE] @ (gradient[MODE] / information)
        if self.null_pseudo_count and link.is_moved[PI]:
            pi = link.pi(predictors)
            pseudo_log_likelihood = self.null_pseudo_count * float(np.log(pi).sum())
            gradient[PI] += self.null_pseudo_count * (1 - pi)
        return Expansion(
            len(rows),
            float(values.sum()),
            pseudo_log_likelihood,
            placement.totals(gradient),
            observed=observed,
        )

    def _information(self, priors: _Priors, weight: float = 1.0) -> Expansion:
        link, (rows, placement, predictors, mode_variance) = self.link, priors
        by_pair, expected = {}, np.zeros(3)
        if link.is_moved[:MODE].any():
            if self.rule:
                # The table is for complete tables, so the slopes' products stand in for it.
                (of_pi, of_scale, _) = link.slopes(rows, predictors, mode_variance, self.rule)[1]
                table = np.array([of_pi * of_pi, of_pi * of_scale, of_scale * of_scale])
            else:
                table = self.fisher.at(predictors[PI], predictors[SCALE], link.working(rows, predictors))
            pairs = zip([(PI, PI), (PI, SCALE), (SCALE, SCALE)], table, strict=True)
            by_pair = {pair: each for pair, each in pairs if link.is_moved[list(pair)].all()}
            expected[:MODE] = table[::2].sum(axis=1)
        if link.is_moved[MODE]:
            by_pair[MODE, MODE] = link.mode_information(rows, predictors, mode_variance)
            # Less what the fit has taken out of each row.
            expected[MODE] = np.maximum(1 - by_pair[MODE, MODE] * mode_variance, 0.0).sum()
        information = Information.of(placement, {pair: weight * each for pair, each in by_pair.items()})
        return Expansion(information=information, expected=weight * expected)
