"""The columns of one group's arms. Their formulas are those of `estimate`, on the posterior of the lift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebshrink.core.arms.baseline import Baseline, Departures, map_baselines
from ebshrink.core.arms.lifts import Lifts
from ebshrink.core.arms.race import probability_best
from ebshrink.core.arms.table import Experiments
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, take
from ebshrink.core.outputs.block import BLANK_RATE, Block, ExactRows, Prepared, Scorer
from ebshrink.core.outputs.registry import Need, Output, all_needs
from ebshrink.core.outputs.scoring import Scoring
from ebshrink.core.request.options import BEST, SHIP


class _ArmsBlock(Block):
    """Intervals and error rates are those of each lift alone, which do not rest on the family, or else the
    model's, which knows what the lifts share: whichever is the more cautious."""

    def __init__(
        self, scoring: Scoring, scorer: Scorer, lifts: Lifts, prepared: Prepared, unit: Floats
    ) -> None:
        super().__init__(scorer, scoring.options, lifts.rows, prepared)
        self.posterior, self._unit = lifts, unit

    @property
    def threshold(self) -> Floats:
        return super().threshold / self._unit

    def interval_end(self, side: int) -> Floats:
        end, tail = super().interval_end(side), (1 - self.options.level) / 2
        if self._prepared.interval is None:
            return end
        is_short = self.beyond(end, side) > tail
        own = self.placed(self.posterior.quantile(np.where(is_short, tail, np.nan), side))
        return np.where(is_short & (side * own > side * end), own, end)

    def sign_error_rate(self) -> Array:
        return np.maximum(super().sign_error_rate(), self.lfsr)


class Sums(NamedTuple):
    """Over some experiments. The last two are of the weighted total."""

    log_likelihood: float
    mean: float
    shared_variance: float


@dataclass(frozen=True, eq=False)
class ArmScoring:
    """Fills `columns`. The lifts have been divided by their `unit`, and the weights multiplied by it."""

    scoring: Scoring
    columns: dict[str, Array]
    unit: Floats
    weights: Array | None

    def fill(self, scorer: Scorer, prior: Departures, parts: Sequence[Experiments]) -> Sums:
        sums = [each for part in parts for each in self._fill(scorer, prior, part)]
        return Sums(*np.sum(sums, axis=0).tolist())

    def _fill(self, scorer: Scorer, prior: Departures, experiments: Experiments) -> list[Sums]:
        shape, needs = experiments.lift.shape, all_needs(tuple(self.scoring.outputs))
        raw = NormalRows(experiments.lift.ravel(), experiments.lift_error.ravel())
        prepared, places = self.scoring.prepared(scorer, raw, needs), np.arange(len(raw)).reshape(shape)

        def work(baseline: Baseline, span: slice) -> Sums:
            some, own = experiments[span], places[:, span].ravel()
            rows, everyone = some.rows.ravel(), np.vstack([some.control_rows, some.rows])
            lifts, unit = Lifts(baseline, raw[own]), take(self.unit, rows)
            block = _ArmsBlock(self.scoring, scorer, lifts, prepared.take(own), unit)
            for output in self.scoring.outputs:
                self.columns[output.name][rows] = output.formula(block) * (unit if output.has_units else 1.0)
            if BEST in self.columns:
                chances = probability_best(baseline, self.scoring.options.better)
                self.columns[BEST][everyone] = chances
            if SHIP in self.columns:
                gains = self.scoring.options.better * (block.placed(lifts.mean) - block.threshold)
                best = np.vstack([np.zeros(len(some)), np.reshape(gains, some.rows.shape)]).argmax(axis=0)
                self.columns[SHIP][everyone] = np.arange(len(everyone))[:, None] == best
            if self.weights is None:
                return Sums(baseline.log_likelihood, 0.0, 0.0)
            mean = float(self.weights[rows] @ block.placed(lifts.mean))
            return Sums(baseline.log_likelihood, mean, lifts.shared_variance(self.weights[some.rows]))

        self._fill_controls(scorer, experiments.control_rows)
        return map_baselines(work, prior, experiments)

    def _fill_controls(self, scorer: Scorer, rows: Indices) -> None:
        zeros, model = np.zeros(len(rows)), scorer.model
        exact = ExactRows(
            zeros, zeros, zeros, zeros + model.mode, zeros + scorer.reference, self.scoring.options
        )
        for output in self.scoring.outputs:
            # A control is never a discovery, and takes no part in the others' error rates.
            self.columns[output.name][rows] = BLANK_RATE if output.is_rate else output.exact(exact)


def is_for_arms(output: Output) -> bool:
    return not (
        output.ranked
        or output.needs & (Need.CUTOFF | Need.COMPONENTS | Need.PRIOR)
        or output.name in _OF_ROWS
    )


_OF_ROWS = ("log_marginal", "prior_pi")
