"""What the public functions return. The JSON and Arrow answers, and their schemas, follow from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ebshrink.core.numerics.arrays import Array, Column
from ebshrink.core.request.calls import shared_index
from ebshrink.core.request.inputs import numbers
from ebshrink.core.request.notices import Notice
from ebshrink.core.request.options import (
    ArmsRequest,
    Columns,
    CountDrawsRequest,
    CountsRequest,
    DrawsRequest,
    EstimateRequest,
    GroupedRequest,
    JointDrawsRequest,
    JointRequest,
    PlanRequest,
)
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.record import JointPrior, Matrix, Record, Stack

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class ParameterInterval(Record):
    """The values of a fitted parameter that the data allow. None stands for no limit on that side."""

    parameter: str
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Fit(Record):
    """How the prior fits. `log_likelihood` is exact, and None only where it is undefined."""

    log_likelihood: float | None
    converged: bool
    fitted: list[str]
    n: int
    n_used: int
    parameter_intervals: list[ParameterInterval] | None = None


@dataclass(frozen=True)
class Estimated(Record):
    """With the ends of its interval at the level."""

    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Interval(Record):
    lower: float
    upper: float


@dataclass(frozen=True)
class Population(Record):
    """The true effects as a whole. `new_effect` is that of one more row, before it is measured.

    Under covariates, `sd` and `i_squared` are of what those leave, and `explained_sd` is of the rest.
    """

    mean: Estimated
    sd: Estimated
    new_effect: Interval
    i_squared: float
    explained_sd: float | None = None


class Summarised(Record):
    def summary(self) -> dict[str, Any]:
        """Give the result without its rows.

        Returns
        -------
        dict
            `to_dict` without `posterior`: as JSON, what ``--summary`` saves and ``--prior`` reads.

        Examples
        --------
        >>> import ebshrink
        >>> list(ebshrink.estimate([0.3, -4], 1).summary())
        ['prior', 'fit', 'warnings']
        """
        return {name: value for name, value in self.to_dict().items() if name != "posterior"}


class ScoredRows(Summarised):
    posterior: dict[str, Column]
    request: Columns | CountsRequest | ArmsRequest

    def to_pandas(self) -> "DataFrame":
        """Give the posterior columns as a data frame.

        Returns
        -------
        pandas.DataFrame
            With the index of the input, if that came from pandas.

        Examples
        --------
        >>> import pandas as pd
        >>> import ebshrink
        >>> z = pd.Series({"a": 2, "b": -4})
        >>> ebshrink.estimate(z, 1, prior={"family": "normal", "sigma": 1}, outputs=["mean"]).to_pandas()
           mean
        a   1.0
        b  -2.0
        """
        return data_frame(self.posterior, self.request)


def data_frame(columns: Mapping[Any, Column] | Array, request: object) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(columns, index=shared_index(request))


@dataclass(frozen=True, eq=False)
class UngroupedEstimate(ScoredRows):
    """A prior, and the posterior columns under it."""

    prior: Prior
    fit: Fit
    posterior: dict[str, Column]
    warnings: list[Notice]
    request: EstimateRequest = field(repr=False)
    population: Population | None = None
    # Only a table's has one, if it was given weights.
    total: dict[str, float] | None = None

    @property
    def z(self) -> Array:
        """The estimates that were given."""
        return numbers(self.request.z, "z")

    @property
    def s(self) -> Array:
        """The standard errors that were given, with one for each row."""
        return numbers(self.request.s, "s", self.fit.n)


@dataclass(frozen=True)
class GroupFit(Record):
    """One group's prior, which is None when the group has no usable row."""

    group: str
    prior: Prior | None
    fit: Fit
    warnings: list[Notice]
    population: Population | None = None
    total: dict[str, float] | None = None

    def fields(self) -> dict[str, Any]:
        """Give the group's fields, as those of a result that has no other group.

        Returns
        -------
        dict
            Without the label, or any field that is None.

        Examples
        --------
        >>> import ebshrink
        >>> list(ebshrink.estimate_grouped([0.3, -4], 1, ["a", "a"]).groups[0].fields())
        ['prior', 'fit', 'warnings']
        """
        return {name: each for name, each in vars(self).items() if name != "group" and each is not None}


@dataclass(frozen=True, eq=False)
class GroupedFit(ScoredRows):
    """One prior per group, in order of first appearance, and the posterior columns in input order."""

    groups: list[GroupFit]
    posterior: dict[str, Column]
    warnings: list[Notice]
    request: GroupedRequest = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class JointFit(Summarised):
    """What a fit of many conditions leaves when its rows are elsewhere."""

    prior: JointPrior
    fit: Fit
    sharing: Matrix
    contrast_names: list[str] | None = None
    warnings: list[Notice]

    @property
    def conditions(self) -> list[str]:
        """The conditions' names, in the order of the columns."""
        return list(self.prior.conditions)

    def summary(self) -> dict[str, Any]:
        """Give the result without its rows.

        Returns
        -------
        dict
            `to_dict` without `posterior` or `contrasts`, and with `sharing` as lists: ready for JSON.

        Examples
        --------
        >>> import ebshrink
        >>> list(ebshrink.estimate_joint([[0.3, -0.5], [0.1, 0.8], [9, 8], [-6, -7]], 1).summary())
        ['prior', 'fit', 'sharing', 'warnings']
        """
        sharing = np.where(np.isnan(self.sharing), np.array(None), self.sharing).tolist()
        return {name: value for name, value in super().summary().items() if name != "contrasts"} | {
            "sharing": sharing
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class JointResult(JointFit):
    """With the outputs of its rows."""

    posterior: dict[str, Matrix]
    contrasts: dict[str, Matrix] | None = None
    request: JointRequest = field(repr=False)

    def to_pandas(self) -> "DataFrame":
        """Give the outputs as a data frame.

        Returns
        -------
        pandas.DataFrame
            With the input's index, and two levels of columns: the output, then the condition or contrast.

        Examples
        --------
        >>> import pandas as pd
        >>> import ebshrink
        >>> z = pd.DataFrame({"liver": [2], "lung": [4]}, index=["gene"])
        >>> prior = {"components": [{"weight": 1, "covariance": [[1, 0], [0, 1]]}]}
        >>> ebshrink.estimate_joint(z, 1, prior=prior, correlation="none").to_pandas()["mean"]
              liver  lung
        gene    1.0   2.0
        """
        names = [*self.conditions, *(self.contrast_names or ())]
        tables = [self.posterior, *filter(None, [self.contrasts])]
        columns = {
            (output, name): values
            for output in self.posterior
            for name, values in zip(names, (row for each in tables for row in each[output].T), strict=True)
        }
        return data_frame(columns, self.request)


@dataclass(frozen=True, eq=False, kw_only=True)
class CountsFit(ScoredRows):
    """A prior of rates, and the posterior columns. With groups, `groups` stands for `prior` and `fit`."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    posterior: dict[str, Column]
    warnings: list[Notice]
    population: Population | None = None
    request: CountsRequest = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmsFit(ScoredRows):
    """A prior of lifts, and each arm's columns. With groups, `groups` stands for the fields of one fit."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    posterior: dict[str, Column]
    warnings: list[Notice]
    population: Population | None = None
    total: dict[str, float] | None = None
    request: ArmsRequest = field(repr=False)


@dataclass(frozen=True)
class RankedPrior(Record):
    """`score` is the log-likelihood, less a penalty for what was fitted."""

    prior: Prior
    fit: Fit
    score: float


@dataclass(frozen=True)
class Comparison(Record):
    """Fitted priors, best first."""

    ranking: list[RankedPrior]
    warnings: list[Notice]

    def to_pandas(self) -> "DataFrame":
        """Give the ranking as a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each prior, best first, with its `family`, `score` and `log_likelihood`.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.compare([5, -4], 1, priors=["point_mass", "normal"]).to_pandas()["family"].tolist()
        ['normal', 'point_mass']
        """
        from pandas import DataFrame

        return DataFrame(
            {"family": each.prior.family, "score": each.score, "log_likelihood": each.fit.log_likelihood}
            for each in self.ranking
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws(Record):
    """`draws[i]` holds the posterior draws of row i. With groups, `groups` stands for `prior` and `fit`."""

    prior: Prior | None = None
    fit: Fit | None = None
    groups: list[GroupFit] | None = None
    draws: Matrix
    warnings: list[Notice]
    request: DrawsRequest | CountDrawsRequest = field(repr=False)

    def to_pandas(self) -> "DataFrame":
        """Give the draws as a data frame.

        Returns
        -------
        pandas.DataFrame
            A column for each draw, with the index of the input if that came from pandas.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.draws([0.3, -4], 1, count=100).to_pandas().shape
        (2, 100)
        """
        return data_frame(self.draws, self.request)


@dataclass(frozen=True, eq=False, kw_only=True)
class JointDraws(Record):
    """`draws[i, :, k]` is the k-th joint draw of row i's effects in all the conditions."""

    prior: JointPrior
    fit: Fit
    draws: Stack
    warnings: list[Notice]
    request: JointDrawsRequest = field(repr=False)

    def to_pandas(self) -> "DataFrame":
        """Give the draws as a data frame.

        Returns
        -------
        pandas.DataFrame
            With the input's index, and two levels of columns: the condition, then the draw.

        Examples
        --------
        >>> import ebshrink
        >>> z = [[0.3, -0.5], [0.1, 0.8], [9, 8], [-6, -7]]
        >>> ebshrink.draws_joint(z, 1, conditions=["liver", "lung"], count=100).to_pandas()["lung"].shape
        (4, 100)
        """
        from pandas import MultiIndex

        columns = MultiIndex.from_product([self.prior.conditions, range(self.draws.shape[2])])
        return data_frame(self.draws.reshape(len(self.draws), -1), self.request).set_axis(columns, axis=1)


@dataclass(frozen=True)
class Total(Record):
    """A weighted total of the effects. `sd` and the interval allow for the error in a fitted prior."""

    mean: float
    sd: float
    lower: float
    upper: float
    prior: Prior
    fit: Fit
    warnings: list[Notice]

    def figures(self) -> dict[str, float]:
        """Give the total's four figures by name.

        Returns
        -------
        dict of float
            `mean`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> import ebshrink
        >>> figures = ebshrink.total([3, 5], 1, prior={"family": "normal", "sigma": 1}).figures()
        >>> {name: round(value, 1) for name, value in figures.items()}
        {'mean': 4.0, 'sd': 1.0, 'lower': 2.0, 'upper': 6.0}
        """
        return {"mean": self.mean, "sd": self.sd, "lower": self.lower, "upper": self.upper}

    def to_pandas(self) -> "DataFrame":
        """Give `figures` as a data frame.

        Returns
        -------
        pandas.DataFrame
            Of one row.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.total([3, 5], 1, prior={"family": "normal", "sigma": 1}).to_pandas().round(1)
           mean   sd  lower  upper
        0   4.0  1.0    2.0    6.0
        """
        from pandas import DataFrame

        return DataFrame([self.figures()])


@dataclass(frozen=True, eq=False)
class Rule(Record):
    """For each design, what comes of shipping every change whose estimate passes `cutoff`.

    `expected_gain` is over the threshold, for each experiment that is run. Of the shipped changes,
    `share_wrong` fall short of the threshold, and `share_null` do nothing. `exaggeration` is their mean
    estimate over their mean effect.
    """

    cutoff: Array
    share_shipped: Array
    expected_gain: Array
    share_wrong: Array
    share_null: Array
    exaggeration: Array


@dataclass(frozen=True, eq=False)
class Planned(Record):
    """`best` ships where the posterior mean passes the threshold, and `significance` where a test does."""

    s: Array
    best: Rule
    significance: Rule
    sample_size: Array | None = None
    request: PlanRequest = field(repr=False, kw_only=True)

    def columns(self) -> dict[str, Column]:
        """Give the plan as the columns of one table.

        Returns
        -------
        dict of ndarray
            Two rows for each design, one for each `rule`.

        Examples
        --------
        >>> import ebshrink
        >>> columns = ebshrink.plan({"family": "normal", "sigma": 4}, [3, 1]).columns()
        >>> columns["s"].tolist(), columns["rule"].tolist()
        ([3.0, 3.0, 1.0, 1.0], ['best', 'significance', 'best', 'significance'])
        """
        rules = {"best": self.best, "significance": self.significance}
        designs = {"sample_size": self.sample_size, "s": self.s}
        return {
            **{name: each.repeat(2) for name, each in designs.items() if each is not None},
            "rule": np.tile(list(rules), len(self.s)),
            **{name: np.ravel([vars(it)[name] for it in rules.values()], "F") for name in vars(self.best)},
        }

    def to_pandas(self) -> "DataFrame":
        """Give `columns` as a data frame.

        Returns
        -------
        pandas.DataFrame
            Two rows for each design, one for each `rule`.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.plan({"family": "normal", "sigma": 4}, [3]).to_pandas()[["rule", "cutoff"]].round(2)
                   rule  cutoff
        0          best    0.00
        1  significance    5.88
        """
        return data_frame(self.columns(), self.request)


@dataclass(frozen=True, eq=False)
class Penalty(Record):
    """φ(u) for each estimator."""

    posterior_mean: Array
    sparse: Array


@dataclass(frozen=True, eq=False)
class Density(Record):
    """The prior's continuous density, with the CDF and moments of the whole prior."""

    density: Array
    log_density: Array
    cdf: Array
    variance: float
    excess_kurtosis: float


@dataclass(frozen=True, eq=False)
class Samples(Record):
    samples: Array


@dataclass(frozen=True)
class ParameterInfo(Record):
    """A parameter's valid range, ends included. `default` is None where an absent value is fitted."""

    name: str
    description: str
    minimum: float
    maximum: float
    default: float | None


@dataclass(frozen=True)
class FamilyInfo(Record):
    """A family of priors, and its parameters."""

    family: str
    description: str
    parameters: list[ParameterInfo]
    symmetric: bool
    takes_components: bool


@dataclass(frozen=True)
class Catalogue(Record):
    """`families` are for estimates, and `count_families` for counts."""

    families: list[FamilyInfo]
    count_families: list[FamilyInfo]
