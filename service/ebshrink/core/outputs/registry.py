"""Every output, as one record. Schemas, help and checks all follow from here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import lru_cache, reduce
from operator import or_

import numpy as np

from ebshrink.core.numerics.arrays import Array, Floats, Mask
from ebshrink.core.outputs.block import Block, ExactRows
from ebshrink.core.outputs.ranks import Ranks
from ebshrink.core.request.options import Options

FAIR_CHANCE = 0.05
_IN_UNITS = (
    "mean",
    "sd",
    "sparse_estimate",
    "z_star",
    "slab_mean",
    "expected_loss",
    "prior_scale",
    "prior_mode",
)


class Need(Flag):
    """What an output needs beyond the posterior's moments and signs."""

    NOTHING = 0
    CDF = auto()
    QUANTILE = auto()
    SIGN = auto()  # the CDF at the reference, which is costly unless that is the mode
    CUTOFF = auto()  # and so a symmetric prior
    COMPONENTS = auto()
    SIZE = auto()  # a threshold of at least 0
    NULL = auto()  # a point mass at the reference, if the prior is taken as known
    PRIOR = auto()  # the scale and centre of the row's own
    # These come from a fitted prior's uncertainty.
    INTERVAL = auto()
    BOUND = auto()  # a one-sided interval
    RATES = auto()
    RANK_INTERVAL = auto()


@dataclass(frozen=True, eq=False)
class Output:
    """`formula` gives it for usable rows, and `exact` for rows without noise.

    With `is_rate`, those give each row's own error rate, and the column is the rate of the list that
    ends at the row. `holds` then makes a column of true and false, in which a missing row is false.
    An output that compares rows comes from `ranked` instead, which is given all of a group's rows.
    """

    name: str
    description: str
    formula: Callable[[Block], Floats]
    exact: Callable[[ExactRows], Floats]
    needs: Need = Need.NOTHING
    is_rate: bool = False
    holds: Callable[[Array, Options], Mask] | None = None
    ranked: Callable[[Ranks, Options], Array] | None = None

    @property
    def has_units(self) -> bool:
        """Whether it is in the units of z."""
        return self.name in _IN_UNITS or bool(self.needs & (Need.QUANTILE | Need.INTERVAL))


@lru_cache(64)
def all_needs(outputs: tuple[Output, ...]) -> Need:
    """Remembered, as arithmetic on flags is slow."""
    return reduce(or_, (each.needs for each in outputs), Need.NOTHING)


def _itself(rows: ExactRows) -> Array:
    return rows.z


def _undefined(rows: ExactRows | Block) -> float:
    return np.nan


def _is_reference(rows: ExactRows) -> Array:
    return rows.known(rows.z == rows.reference)


def _exceedance(block: Block) -> Array:
    reference, size = block.reference, block.threshold
    return np.minimum(block.beyond(reference + size, 1) + block.beyond(reference - size, -1), 1.0)


def quantile(level: float) -> Output:
    return Output(f"quantile_{level!r}", "", lambda block: block.quantile(level), _itself, Need.QUANTILE)


def component_probability(index: int) -> Output:
    name = f"component_probability_{index}"
    return Output(name, "", lambda block: block.component_probabilities[index], _undefined, Need.COMPONENTS)


def _ranked(
    name: str, description: str, ranked: Callable[[Ranks, Options], Array], needs: Need = Need.NOTHING
) -> Output:
    return Output(name, description, _undefined, _undefined, needs, ranked=ranked)


_OUTPUTS = [
    Output("mean", "The posterior mean.", lambda block: block.placed(block.posterior.mean), _itself),
    Output(
        "sd",
        "The posterior standard deviation.",
        formula=lambda block: np.sqrt(block.posterior.variance),
        exact=lambda rows: 0.0,
    ),
    Output(
        "null_probability",
        "The probability that the effect is at the mode: the local false discovery rate.",
        formula=lambda block: block.posterior.null_probability,
        exact=lambda rows: rows.known(rows.z == rows.mode),
    ),
    Output(
        "lfsr",
        "The local false sign rate: the chance that it is not on its likelier side of the reference.",
        formula=lambda block: block.lfsr,
        exact=_is_reference,
        needs=Need.SIGN,
    ),
    Output(
        "sparse_estimate",
        "The mode where the null is at least as likely as not, and otherwise slab_mean.",
        formula=lambda block: block.placed(
            np.multiply(block.posterior.slab.mean, block.posterior.null_probability < 0.5)
        ),
        exact=_itself,
    ),
    Output(
        "z_star",
        "The cutoff for this row's s: the null is the likelier while |z − mode| ≤ z_star.",
        formula=Block.cutoff,
        exact=lambda rows: rows.known(0.0),
        needs=Need.CUTOFF,
    ),
    Output(
        "slab_mean",
        "The posterior mean, given that the effect is not null.",
        formula=lambda block: np.where(block.model.pi < 1, block.placed(block.posterior.slab.mean), np.nan),
        exact=_itself,
    ),
    Output(
        "probability_positive",
        "The probability that the effect is above the reference.",
        formula=lambda block: block.beyond(block.reference, 1),
        exact=lambda rows: rows.known(rows.z > rows.reference),
        needs=Need.SIGN,
    ),
    Output(
        "probability_negative",
        "The probability that the effect is below the reference.",
        formula=lambda block: block.beyond(block.reference, -1),
        exact=lambda rows: rows.known(rows.z < rows.reference),
        needs=Need.SIGN,
    ),
    Output(
        "probability_above",
        "The probability that the effect is above the threshold.",
        formula=lambda block: block.beyond(block.threshold, 1),
        exact=lambda rows: rows.known(rows.z > rows.threshold),
        needs=Need.CDF,
    ),
    Output(
        "probability_below",
        "The probability that the effect is below the threshold.",
        formula=lambda block: block.beyond(block.threshold, -1),
        exact=lambda rows: rows.known(rows.z < rows.threshold),
        needs=Need.CDF,
    ),
    Output(
        "expected_loss",
        "How far the effect is expected to fall short of the threshold: the cost of acting on the row.",
        formula=Block.expected_loss,
        exact=lambda rows: rows.known(np.maximum(rows.options.better * (rows.threshold - rows.z), 0.0)),
        needs=Need.CDF,
    ),
    Output(
        "exceedance",
        "The probability that the effect is further than the threshold from the reference.",
        formula=_exceedance,
        exact=lambda rows: rows.known(np.abs(rows.z - rows.reference) > rows.threshold),
        needs=Need.CDF | Need.SIZE,
    ),
    Output(
        "log_marginal",
        "The log of the marginal density of z.",
        formula=lambda block: block.posterior.log_marginal,
        exact=_undefined,
    ),
    Output("median", "The posterior median.", lambda block: block.quantile(0.5), _itself, Need.QUANTILE),
    Output(
        "lower",
        "The lower end of the interval at the level. It holds even if a fitted family is the wrong one.",
        formula=lambda block: block.interval_end(-1),
        exact=_itself,
        needs=Need.INTERVAL,
    ),
    Output(
        "upper",
        "The upper end of that interval.",
        formula=lambda block: block.interval_end(1),
        exact=_itself,
        needs=Need.INTERVAL,
    ),
    Output(
        "s_value",
        "The expected share of wrong signs among the rows whose sign is at least as sure as this row's.",
        formula=Block.sign_error_rate,
        exact=_is_reference,
        needs=Need.RATES,
        is_rate=True,
    ),
    Output(
        "q_value",
        "The expected share of effects exactly at the reference, among the rows at least as clear of it.",
        formula=Block.null_rate,
        exact=_is_reference,
        needs=Need.RATES | Need.NULL,
        is_rate=True,
    ),
    Output(
        "discovery",
        "Whether s_value is at most 1 − level: the effect is confidently above or below the reference.",
        formula=Block.sign_error_rate,
        exact=_is_reference,
        needs=Need.RATES,
        is_rate=True,
        holds=lambda s_value, options: s_value <= 1 - options.level,
    ),
    Output(
        "beats",
        "Whether the effect is above the threshold, or with `lower_is_better` below it, at the level.",
        formula=Block.chance_of_beating,
        exact=lambda rows: rows.known(rows.options.better * (rows.z - rows.threshold) > 0),
        needs=Need.BOUND,
        holds=lambda chance, options: chance >= options.level,
    ),
    _ranked(
        "rank",
        "The expected rank of the effect within its group, where 1 is the best: by default the largest.",
        lambda ranks, options: ranks.expected,
    ),
    _ranked(
        "rank_lower",
        "The best rank in the interval at the level.",
        lambda ranks, options: ranks.limit(options.level, -1),
        Need.RANK_INTERVAL,
    ),
    _ranked(
        "rank_upper",
        "The worst rank in that interval.",
        lambda ranks, options: ranks.limit(options.level, 1),
        Need.RANK_INTERVAL,
    ),
    _ranked(
        "probability_top",
        "The probability that the effect is among the `top` best of its group.",
        lambda ranks, options: ranks.probability_top(options.top or 1),
    ),
    replace(
        _ranked(
            "contender",
            f"Whether that probability is at least {FAIR_CHANCE}.",
            lambda ranks, options: ranks.probability_top(options.top or 1),
        ),
        holds=lambda chance, options: chance >= FAIR_CHANCE,
    ),
    Output(
        "prior_pi",
        "The weight of the null in the row's own prior.",
        formula=lambda block: block.model.pi,
        exact=lambda rows: rows.pi,
    ),
    Output(
        "prior_scale",
        "The scale of the row's own prior, such as sigma or 1/lambda; under components, their median size.",
        formula=lambda block: block.scorer.scale * block.scorer.power.stretch(block.rows.s),
        exact=lambda rows: rows.scale,
        needs=Need.PRIOR,
    ),
    Output(
        "prior_mode",
        "The mode of the row's own prior, or for counts its mean.",
        formula=lambda block: block.scorer.centre,
        exact=lambda rows: rows.mode,
        needs=Need.PRIOR,
    ),
    Output(
        "component_probabilities",
        "For each listed component, the probability that the effect came from it.",
        formula=lambda block: block.component_probabilities,
        exact=_undefined,
        needs=Need.COMPONENTS,
    ),
]
OUTPUTS = {each.name: each for each in _OUTPUTS}
DEFAULT_OUTPUTS = ("mean", "sd", "null_probability", "lfsr", "sparse_estimate", "z_star")
COUNT_OUTPUTS = ("mean", "sd")
RANK_OUTPUTS = ("rank", "rank_lower", "rank_upper", "probability_top", "contender")
# Tables are read by people, who need these to judge a row.
TABLE_OUTPUTS = (*DEFAULT_OUTPUTS, "lower", "upper", "s_value")
COUNT_TABLE_OUTPUTS = (*COUNT_OUTPUTS, "lower", "upper", "s_value")
