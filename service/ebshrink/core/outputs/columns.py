"""Works out the requested columns, in one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ebshrink.core.arrays import Array, Indices, Values, lazy
from ebshrink.core.inputs import Table
from ebshrink.core.likelihoods.base import Rows
from ebshrink.core.model import Model, Shrinkage
from ebshrink.core.outputs.cutoff import Cutoffs
from ebshrink.core.outputs.outputs import OUTPUTS, Wanted
from ebshrink.core.outputs.tiles import tabulated
from ebshrink.core.parallel import map_blocks

# These are scored as each row's own error rate, which `running_means` then turns into a list's.
RANKED = ("s_value", "q_value")
# These need only the posterior's moments and signs, which `tabulated` has ready.
_SMOOTH = OUTPUTS.keys() - {"median", "lower", "upper", "exceedance", "q_value", "component_probabilities"}
_ESTIMATES = ("mean", "sparse_estimate", "slab_mean", "median", "lower", "upper")


@dataclass(frozen=True)
class Scorer:
    """`model` is the fitted prior; intervals and q-values have models that allow for its uncertainty."""

    wanted: Wanted
    names: Sequence[str]
    model: Model
    interval_model: Model
    cautious_model: Model
    # Each listed component's weight and model, when their probabilities are wanted.
    components: Sequence[tuple[float, Model]] = ()

    @property
    def columns(self) -> list[str]:
        return self.wanted.columns(self.names, len(self.components))

    @property
    def cost(self) -> int:
        return max(self.model.slab.cost, self.interval_model.slab.cost, len(self.components))


class _Block:
    """A block of usable rows, with a method for each column."""

    def __init__(self, scorer: Scorer, cutoffs: Cutoffs | None, model: Model, rows: Rows) -> None:
        self.scorer, self.cutoffs, self.model, self.rows = scorer, cutoffs, model, rows
        self.posterior = self.model.given(rows)

    def _under(self, model: Model) -> Shrinkage:
        return self.posterior if model is self.scorer.model else model.given(self.rows)

    def _placed(self, estimate: Values) -> Values:
        # Adding a mode of 0 also turns −0 into 0.
        return estimate + self.model.mode

    def mean(self) -> Values:
        return self._placed(self.posterior.mean)

    def sd(self) -> Values:
        return np.sqrt(self.posterior.variance)

    def null_probability(self) -> Values:
        return self.posterior.null_probability

    def lfsr(self) -> Values:
        posterior = self.posterior
        return np.minimum(
            posterior.null_probability + posterior.slab_probability * posterior.slab.wrong_sign, 1.0
        )

    s_value = lfsr

    def q_value(self) -> Values:
        return self._under(self.scorer.cautious_model).null_probability

    def sparse_estimate(self) -> Values:
        return self._placed(self.posterior.slab.mean * (self.posterior.null_probability < 0.5))

    def z_star(self) -> Values:
        assert self.cutoffs
        return self.cutoffs(self.model, self.posterior.rows)

    def slab_mean(self) -> Values:
        return np.where(self.model.pi < 1, self._placed(self.posterior.slab.mean), np.nan)

    def probability_negative(self) -> Values:
        return np.minimum(self.posterior.slab_probability * self.posterior.slab.signs[0], 1.0)

    def probability_positive(self) -> Values:
        return np.minimum(self.posterior.slab_probability * self.posterior.slab.signs[1], 1.0)

    def log_marginal(self) -> Values:
        return self.posterior.log_marginal

    def exceedance(self) -> Values:
        threshold = self.scorer.wanted.threshold
        return np.minimum(self.posterior.tail(threshold, 1) + self.posterior.tail(-threshold, -1), 1.0)

    def quantile(self, level: float) -> Values:
        tail, side = (level, -1) if level <= 0.5 else (1 - level, 1)
        return self._placed(self.posterior.quantile(tail, side))

    def median(self) -> Values:
        return self.quantile(0.5)

    @lazy
    def _for_intervals(self) -> Shrinkage:
        return self._under(self.scorer.interval_model)

    def lower(self) -> Values:
        return self._placed(self._for_intervals.quantile((1 - self.scorer.wanted.level) / 2, -1))

    def upper(self) -> Values:
        return self._placed(self._for_intervals.quantile((1 - self.scorer.wanted.level) / 2, 1))

    def values(self) -> list[Values]:
        """In the order of `Scorer.columns`."""
        scorer = self.scorer
        values = [getattr(self, name)() for name in scorer.names if name != "component_probabilities"]
        values += [self.quantile(level) for level in scorer.wanted.quantiles]
        if scorer.components:
            joint = [np.log(weight) + self._under(model).log_marginal for weight, model in scorer.components]
            values += list(softmax(joint, axis=0))
        return values


def score(scorer: Scorer, table: Table, used: Rows) -> tuple[dict[str, Array], float]:
    """The columns, RANKED ones still unranked, and the log-likelihood. `used` are the usable rows."""
    size = len(table.z)
    columns = {
        name: np.empty(size) if table.usable is None else np.full(size, np.nan) for name in scorer.columns
    }
    if len(table.exact):
        fill_exact(columns, table.exact, table.z, scorer.model.mode, scorer.wanted.threshold)
    if not len(used):
        return columns, 0.0
    cutoffs = Cutoffs(scorer.model, used) if "z_star" in scorer.names else None
    model = tabulated(scorer.model, used)
    is_smooth = _SMOOTH.issuperset(scorer.names) and not scorer.wanted.quantiles

    def fill(block: slice) -> float:
        rows = _Block(scorer, cutoffs, model.take(block), used[block])
        target = block if table.usable is None else table.usable[block]
        for column, values in zip(columns.values(), rows.values(), strict=True):
            column[target] = values
        return float(rows.log_marginal().sum())

    return columns, sum(map_blocks(fill, len(used), model.slab.cost if is_smooth else scorer.cost))


def fill_exact(columns: dict[str, Array], exact: Indices, z: Array, mode: Values, threshold: float) -> None:
    """With no noise, the effect is the estimate."""
    z = z[exact]
    gap = z - mode
    # A NaN mode, which a group without a prior has, leaves these unknown.
    unknown = 0 * gap
    known = {
        "sd": 0.0,
        "z_star": unknown + 0.0,
        "probability_positive": unknown + (gap > 0),
        "probability_negative": unknown + (gap < 0),
        "exceedance": unknown + (np.abs(gap) > threshold),
        **dict.fromkeys(("null_probability", "lfsr", *RANKED), unknown + (gap == 0)),
    }
    for name, column in columns.items():
        column[exact] = z if name in _ESTIMATES or name.startswith("quantile_") else known.get(name, np.nan)


def running_means(rates: Array) -> Array:
    """For each row, the mean of the rates that are no larger than its own. NaN stays NaN."""
    order = np.argsort(rates)
    ascending = rates[order]
    means = np.minimum(ascending.cumsum() / np.arange(1, len(rates) + 1), ascending)
    if (ascending[1:] == ascending[:-1]).any():
        ends = np.flatnonzero(np.append(ascending[1:] != ascending[:-1], True))
        means = means[ends].repeat(np.diff(ends, prepend=-1))
    ascending[order] = means
    return ascending
