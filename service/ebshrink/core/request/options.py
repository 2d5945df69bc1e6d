"""What a caller may send, declared once.

A request's fields are the parameters of its Python function and of `Client`'s, the fields of its HTTP
route, and the columns and metadata of its Arrow stream. `Options` also gives the command's flags and the
file routes' query. Each shell treats a field by its `Kind`. This module loads no library, so that
`ebshrink --help` is quick.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ebshrink.core.request.declaration import LARGEST, SMALLEST, Kind, option, request_class
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.prior import PriorLike

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame


ESTIMATE = "estimate"
# Of events and of trials. A double holds every whole number up to here.
MOST_COUNT = 1e15
# The null's chance of passing this edge is about the least double.
MOST_EDGE = 37.0
# Of which a row is the best.
MOST_TESTS = 1e12
INFLATION_LIMITS = 1e-3, 1e3
MOST_DRAWS = 100_000_000
MOST_CONDITIONS = 100
MOST_DESIGNS = 1000
JOINT_FAMILY = "covariance_mixture"
JOINT_OUTPUTS = ("mean", "sd", "null_probability", "lfsr", "s_value")
OTHER_JOINT_OUTPUTS = ("lower", "upper", "probability_above", "probability_below", "expected_loss")
BEST, SHIP = "probability_best", "ship"
# Those that only arms have.
OWN_ARM_OUTPUTS = {
    BEST: "For arms: the probability of being the best of its experiment, the control included.",
    SHIP: "For arms: whether it has the best mean lift past the threshold, or else is the control.",
    "raw_lift": "For arms: the lift over the control, before shrinkage.",
    "raw_error": "For arms: the standard error of raw_lift.",
}
ARM_OUTPUTS = ("mean", "sd", "null_probability", "lfsr", "sparse_estimate", "probability_above", BEST)
ARM_TABLE_OUTPUTS = (
    *("raw_lift", "raw_error", "mean", "sd", "lower", "upper", "lfsr", "s_value"),
    *("probability_above", "expected_loss", BEST, SHIP),
)
_LEVELS = (1e-6, 1 - 1e-6)
_GROUP = "A label for each row: text, a whole number, a boolean or a date."
_SEED = "The same seed gives the same numbers."
_SEEDS = (0, 2**63 - 1)


class SavedGroup(Protocol):
    """An entry of an earlier result's `groups`."""

    @property
    def group(self) -> str: ...

    @property
    def prior(self) -> PriorLike | None: ...


class DefaultOutputs(tuple[str, ...]):
    """Outputs that a shell chose for the caller, of which a prior gives those that it can."""


@request_class
class Described:
    """What is known about each row."""

    covariates: "Mapping[str, ArrayLike | None] | DataFrame | None" = option(
        Kind.COVARIATES,
        "Columns that the prior may depend on, by name: numbers, or labels (text or booleans). "
        'Null is missing, and `"s": null` stands for the standard error.',
        default=None,
    )


@request_class
class Columns(Described):
    z: "ArrayLike" = option(Kind.COLUMN, "The estimates. Null or NaN is a missing row.", kw_only=False)
    s: "ArrayLike" = option(
        Kind.COLUMN, "Their standard errors. One number may stand for all: 1 for z-scores.", kw_only=False
    )
    df: "ArrayLike | None" = option(
        Kind.COLUMN,
        "Degrees of freedom of estimated standard errors, for t noise. One number may stand for all.",
        default=None,
    )
    sample_size: "ArrayLike | None" = option(
        Kind.COLUMN,
        "In place of `df`: the observations behind each row's own s. One number may stand for all.",
        default=None,
    )
    best_of: "ArrayLike | None" = option(
        Kind.COLUMN,
        "Each row is the most significant of this many tests, at most. One number may stand for all.",
        default=None,
    )


@request_class
class GuardOption:
    plain_maximum: bool = option(
        Kind.FLAG, "Return the unguarded maximum of the likelihood, boundaries included.", default=False
    )


@request_class
class ModeratedOption:
    moderated: bool = option(
        Kind.FLAG, "The standard errors and `df` have been moderated already, as limma's are.", default=False
    )

    def check_moderated(self, *, has_df: bool) -> None:
        if self.moderated and not has_df:
            raise InputError("is said of estimated standard errors, so it needs their df", "moderated")


@request_class
class ModeOption:
    mode: float | str | None = option(
        Kind.NUMBER_OR_ESTIMATE,
        "The value to shrink towards, or `estimate`. Default: 0, unless the rows plainly gather elsewhere.",
        default=None,
        metavar="MODE",
    )


@request_class
class FitOptions(ModeOption, ModeratedOption, GuardOption):
    """How any prior is fitted."""

    selected_above: float | str | None = option(
        Kind.NUMBER_OR_ESTIMATE,
        "Rows were kept only where |z/s| passed this number. `estimate` finds it, and 0 says that none were "
        "left out. Default: any selection that is plain in the rows.",
        default=None,
        metavar="EDGE",
        within=(0, MOST_EDGE),
    )
    selected_p: float | None = option(
        Kind.NUMBER,
        "Rows were kept only where the two-sided p-value was below this, such as 5e-8.",
        default=None,
        metavar="P",
        within=(1e-299, 1),
    )
    selected_share: float | str | None = option(
        Kind.NUMBER_OR_ESTIMATE,
        "The chance that a row below the edge was kept, as under publication bias, or `estimate`.",
        default=None,
        metavar="SHARE",
        within=(0, 1),
    )
    selected_size: float | str | None = option(
        Kind.NUMBER_OR_ESTIMATE,
        "Rows were kept only where |z| itself passed this number. `estimate` takes the least |z|.",
        default=None,
        metavar="SIZE",
        within=(0, LARGEST),
    )
    selected_sign: str | None = option(
        Kind.WORD,
        "`positive` or `negative`: only such rows were kept. `both` says that the sign played no part.",
        default=None,
        metavar="SIGN",
        words=("positive", "negative", "both"),
    )
    inflation: float | str | None = option(
        Kind.NUMBER_OR_ESTIMATE,
        "A factor on every standard error, or `estimate` to match the noise to the centre of the data.",
        default=None,
        metavar="FACTOR",
        within=INFLATION_LIMITS,
    )


@request_class
class PriorOptions(FitOptions):
    """Which prior."""

    prior: PriorLike | None = option(
        Kind.PRIOR,
        "A family's name, `auto`, or a prior whose given parameters are held. Default: point_laplace, "
        "or with `df` normal_scale_mixture.",
        default=None,
        metavar="PRIOR",
    )


@request_class
class SavedGroups:
    groups: "Sequence[SavedGroup | Mapping[str, object]] | None" = option(
        Kind.GROUPS, "An earlier answer's groups, to fix each label's prior.", default=None
    )


@request_class
class Level:
    level: float = option(
        Kind.NUMBER,
        "The level of intervals and of discoveries.",
        default=0.95,
        metavar="LEVEL",
        within=_LEVELS,
        hint=", such as 0.95, and not 0 or 1",
    )


@request_class
class Direction:
    lower_is_better: bool = option(
        Kind.FLAG, "Turn ranks, chances of being the best, and gains and losses round.", default=False
    )

    @property
    def better(self) -> int:
        """The sign of a gain."""
        return -1 if self.lower_is_better else 1


@request_class
class ColumnOptions(Direction, Level):
    """Which columns to work out under a prior."""

    outputs: Iterable[str] | None = option(
        Kind.OUTPUTS, "The posterior columns. An empty list only fits.", default=None, metavar="A,B"
    )
    reference: float | None = option(
        Kind.NUMBER,
        "What a discovery differs from: short for the prior's. Default: 0, or for counts the mean rate.",
        default=None,
        metavar="NUMBER",
    )
    threshold: float | None = option(
        Kind.NUMBER,
        "A size for `exceedance`, or a value for `probability_above` and the like. Default: the reference.",
        default=None,
        metavar="NUMBER",
    )
    quantiles: Sequence[float] | None = option(
        Kind.NUMBERS,
        "Probabilities, each of which adds a column such as `quantile_0.1`.",
        default=None,
        metavar="0.1,0.9",
    )
    population: bool = option(
        Kind.FLAG, "Add the mean and the spread of the true effects, with intervals.", default=False
    )


@request_class
class OutputOptions(ColumnOptions):
    """What to work out under a prior, for estimates and counts alike."""

    top: int | None = option(
        Kind.WHOLE_NUMBER,
        "How many rows count as the top, for `probability_top`. Default: 1.",
        default=None,
        metavar="COUNT",
        within=(1, 2**53),
    )
    parameter_intervals: bool = option(
        Kind.FLAG, "Add likelihood intervals for the prior's fitted parameters.", default=False
    )


@request_class
class Options(OutputOptions, PriorOptions):
    """Which prior, and what to work out under it."""


@request_class
class EstimateRequest(Options, Columns):
    pass


@request_class
class GroupedRequest(SavedGroups, Options, Columns):
    group: "ArrayLike" = option(Kind.LABELS, _GROUP, kw_only=False)


@request_class
class CompareRequest(FitOptions, Columns):
    priors: Sequence[PriorLike] | None = option(
        Kind.PRIORS, "The candidates; a standard set if absent.", default=None
    )


@request_class
class DrawOptions:
    count: int = option(Kind.WHOLE_NUMBER, "The draws for each row.", within=(1, MOST_DRAWS))
    seed: int = option(Kind.WHOLE_NUMBER, _SEED, default=0, within=_SEEDS)


@request_class
class DrawsRequest(DrawOptions, SavedGroups, PriorOptions, Columns):
    group: "ArrayLike | None" = option(Kind.LABELS, _GROUP, default=None)


@request_class
class CountColumns(Described):
    events: "ArrayLike" = option(Kind.COLUMN, "The counts. Null or NaN is a missing row.", kw_only=False)
    trials: "ArrayLike | None" = option(
        Kind.COLUMN, "What each count is out of: it is binomial. One number may stand for all.", default=None
    )
    exposure: "ArrayLike | None" = option(
        Kind.COLUMN,
        "Time at risk, or the expected count: each count is Poisson. One number may stand for all.",
        default=None,
    )


@request_class
class CountOptions(SavedGroups, GuardOption):
    prior: PriorLike | None = option(
        Kind.PRIOR,
        "beta (the default) or beta_mixture with trials, gamma or gamma_mixture with exposure, or `auto`. "
        "Parameters that are given are held. Signs are measured from its `reference`, by default its mean.",
        default=None,
    )


@request_class
class CountModel(CountOptions, CountColumns):
    group: "ArrayLike | None" = option(Kind.LABELS, f"{_GROUP} Each gets its own prior.", default=None)


@request_class
class CountsRequest(OutputOptions, CountModel):
    pass


@request_class
class CountDrawsRequest(DrawOptions, CountModel):
    pass


@request_class
class ArmColumns:
    experiment: "ArrayLike | None" = option(
        Kind.LABELS,
        "Each row's experiment. Without it, all the rows are of one.",
        kw_only=False,
        default=None,
    )
    arm: "ArrayLike | None" = option(
        Kind.LABELS, "Each row's arm, such as A or B.", kw_only=False, default=None
    )
    z: "ArrayLike | None" = option(
        Kind.COLUMN, "Each arm's own mean. Null or NaN is a missing arm.", kw_only=False, default=None
    )
    s: "ArrayLike | None" = option(
        Kind.COLUMN, "Its standard error. One number may stand for all.", kw_only=False, default=None
    )
    events: "ArrayLike | None" = option(Kind.COLUMN, "In place of z and s: each arm's count.", default=None)
    trials: "ArrayLike | None" = option(
        Kind.COLUMN, "What each count is out of. One number may stand for all.", default=None
    )
    exposure: "ArrayLike | None" = option(
        Kind.COLUMN, "In place of trials, for Poisson counts. One number may stand for all.", default=None
    )
    group: "ArrayLike | None" = option(
        Kind.LABELS, "Each row's group, such as its metric. Each gets its own prior.", default=None
    )
    weights: "ArrayLike | None" = option(
        Kind.COLUMN, "Adds `total`, the sum of the lifts with these weights. A mask picks arms.", default=None
    )

    def __post_init__(self) -> None:
        vars(self)["weights"] = _as_weights(self.weights)


@request_class
class RelativeOption:
    relative: bool = option(Kind.FLAG, "For arms: give each lift as a share of the control.", default=False)


@request_class
class ArmsRequest(ColumnOptions, SavedGroups, RelativeOption, ModeOption, GuardOption, ArmColumns):
    control: str | None = option(
        Kind.NAME, "The arm that the others are compared with. Default: one named `control`.", default=None
    )
    prior: PriorLike | None = option(
        Kind.PRIOR, "That of a lift, as for `estimate`, or an earlier answer's.", default=None
    )


@request_class
class BetweenConditions:
    """The options that only many conditions have."""

    correlation: "ArrayLike | None" = option(
        Kind.CORRELATION,
        "Of the errors between conditions: a matrix, `none`, or by default `estimate`. A prior may hold it.",
        default=None,
        metavar="CORRELATION",
    )
    contrasts: "ArrayLike | Mapping[str, ArrayLike] | None" = option(
        Kind.CONTRASTS,
        "Differences to estimate too. Each is a pair of conditions, or a coefficient for every condition.",
        default=None,
        metavar="A-B,A-C",
    )
    control: str | None = option(
        Kind.NAME,
        "The condition, or the arm, that the others are compared with. Effects are then differences from it.",
        default=None,
        metavar="CONDITION",
    )


@request_class
class JointPriorOptions(ModeOption, ModeratedOption, BetweenConditions):
    prior: PriorLike | None = option(
        Kind.JOINT_PRIOR,
        "An earlier answer's prior, or components to weigh. Default: learn them.",
        default=None,
    )


@request_class
class JointOptions(Direction, Level, JointPriorOptions):
    outputs: Iterable[str] | None = option(
        Kind.OUTPUTS,
        f"Any of {', '.join(JOINT_OUTPUTS)} (the default), and {', '.join(OTHER_JOINT_OUTPUTS)}.",
        default=None,
    )
    threshold: float | None = option(
        Kind.NUMBER, "The value for `probability_above` and the like. Default: 0.", default=None
    )


@request_class
class JointColumns:
    z: "ArrayLike" = option(
        Kind.CELLS, "The estimates, as rows × conditions. Null or NaN is a missing cell.", kw_only=False
    )
    s: "ArrayLike" = option(
        Kind.CELLS, "Their standard errors. One number may stand for all: 1 for z-scores.", kw_only=False
    )
    df: "ArrayLike | None" = option(
        Kind.CELLS,
        "Degrees of freedom of estimated standard errors. One number may stand for all.",
        default=None,
    )
    best_of: "ArrayLike | None" = option(
        Kind.COLUMN,
        "Each row has the most significant cell of this many rows, at most; 1 for a row that was not chosen. "
        "One number may stand for all.",
        default=None,
    )
    conditions: Sequence[str] | None = option(
        Kind.CONDITIONS, "A name for each column. Default: a data frame's, or 0, 1, …", default=None
    )


@request_class
class JointRequest(JointOptions, JointColumns):
    pass


@request_class
class JointDrawsRequest(DrawOptions, JointPriorOptions, JointColumns):
    pass


@request_class
class TotalRequest(Level, PriorOptions, Columns):
    weights: "ArrayLike | None" = option(
        Kind.COLUMN, "Each row's weight in the total, by default 1. It may depend on z.", default=None
    )

    def __post_init__(self) -> None:
        vars(self)["weights"] = _as_weights(self.weights)


def _as_weights(given: Any) -> Any:
    """A mask, such as z > 2 * s, picks rows."""
    if isinstance(given, list | tuple) and all(_is_boolean(type(each).__name__) for each in given):
        return list(map(float, given))
    return given * 1.0 if _is_boolean(str(getattr(given, "dtype", ""))) else given


def _is_boolean(type_name: str) -> bool:
    return type_name.lower().startswith("bool")


@request_class
class CatalogueRequest:
    pass


@request_class
class FixedPrior:
    prior: PriorLike = option(Kind.PRIOR, "With every parameter given.", kw_only=False)


@request_class
class PlanRequest(Direction, FixedPrior):
    s: Sequence[float] | None = option(
        Kind.NUMBERS,
        "The standard error of the lift, in each design.",
        kw_only=False,
        default=None,
        metavar="A,B",
    )
    sd: float | None = option(
        Kind.NUMBER,
        "In place of `s`: the standard deviation of one observation, such as √(p(1 − p)) for a rate p. "
        "For relative lifts, divide it by the mean.",
        default=None,
        metavar="NUMBER",
        within=(SMALLEST, LARGEST),
    )
    sample_size: Sequence[float] | None = option(
        Kind.NUMBERS, "With `sd`: the size of each of two arms, in each design.", default=None, metavar="A,B"
    )
    threshold: float = option(
        Kind.NUMBER, "The lift that a change must pass to be worth shipping.", default=0.0, metavar="NUMBER"
    )
    level: float = option(
        Kind.NUMBER, "That of the two-sided significance test.", default=0.95, metavar="LEVEL", within=_LEVELS
    )


@request_class
class DensityRequest(FixedPrior):
    x: "ArrayLike" = option(Kind.COLUMN, "Where to evaluate the prior.", kw_only=False)
    approximate: bool = option(Kind.FLAG, "Use the horseshoe's logarithmic approximation.", default=False)


@request_class
class SampleRequest(FixedPrior):
    count: int = option(Kind.WHOLE_NUMBER, "How many samples.", within=(1, MOST_DRAWS), kw_only=False)
    seed: int = option(Kind.WHOLE_NUMBER, _SEED, default=0, within=_SEEDS)


@request_class
class PenaltyRequest(FixedPrior):
    s: float = option(Kind.NUMBER, "The standard error.", within=(SMALLEST, LARGEST), kw_only=False)
    u: "ArrayLike" = option(Kind.COLUMN, "Where to evaluate the penalties.", kw_only=False)
