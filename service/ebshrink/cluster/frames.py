"""`estimate` for Dask DataFrames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed

from ebshrink.cluster.blocks import ReadBlock
from ebshrink.cluster.census import Census, count_shard
from ebshrink.cluster.job import Outcome, ShardedEstimate, refuse_ranks
from ebshrink.cluster.runner import Runner, held
from ebshrink.cluster.scoring import ShardScoring
from ebshrink.core.data.count_table import kind_of_counts, read_either
from ebshrink.core.data.table import Table, optional_columns
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.parallel import computation
from ebshrink.core.pipeline import Plan
from ebshrink.core.request.calls import takes
from ebshrink.core.request.covariate_columns import OWN_ERROR, Labels, crossed
from ebshrink.core.request.declaration import declared, request_class, restated
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import read_labels
from ebshrink.core.request.options import (
    Columns,
    CountColumns,
    CountOptions,
    Options,
    OutputOptions,
    SavedGroups,
)
from ebshrink.tables.errors import listed

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameEstimate(Outcome):
    """`frame` is the input with posterior columns, still lazy. With `group_by`, `groups` has the fits."""

    frame: "dd.DataFrame" = field(repr=False)


@dataclass(frozen=True, eq=False)
class _Frame:
    frame: "dd.DataFrame"


@request_class
class _Naming:
    group_by: str | Sequence[str] | None = None
    prefix: str = "eb_"


@request_class
class FrameRequest(_Naming, SavedGroups, Options, Columns, _Frame):
    pass


@request_class
class CountsFrameRequest(_Naming, OutputOptions, CountOptions, CountColumns, _Frame):
    pass


@takes(FrameRequest)
def estimate(request: FrameRequest) -> FrameEstimate:
    """Fit a prior to all the rows of a Dask DataFrame, and add their posterior columns.

    It runs on the scheduler that Dask is set to use. Outputs that compare rows, such as `rank`, are refused.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
        It is computed several times, and must give the same rows each time.
    z : str
        The column of estimates.
    s : str or float
        The column of their standard errors, or one number for all.
    df, sample_size, best_of : str or float, optional
        As for `ebshrink.estimate`: a column's name, or one number for all.
    covariates : str or list of str, optional
        The columns that the prior may depend on.
    group_by : str or list of str, optional
        The columns whose labels each get their own prior.
    prefix : str, default 'eb_'
        The start of each new column's name.

    Returns
    -------
    FrameEstimate
        With these attributes:

        frame : dask.dataframe.DataFrame
            The input with the posterior columns, still lazy.
        prior, fit, warnings, population
            As for `ebshrink.estimate`.
        groups : list of GroupFit or None
            With `group_by`, as for `ebshrink.estimate_grouped`. It then stands for the fields of one fit.

    See Also
    --------
    ebshrink.estimate : The model, and its references.

    Examples
    --------
    With s = 1, the likeliest N(0, σ²) has σ² = mean(z²) − 1 = 4, so each row keeps 4/5 of itself.

    >>> import dask.dataframe as dd
    >>> import ebshrink.cluster
    >>> frame = dd.from_dict({"beta": [1.0, -3.0, 3.0, -1.0]}, npartitions=2)
    >>> result = ebshrink.cluster.estimate(frame, "beta", 1, prior="normal", plain_maximum=True)
    >>> result.frame["eb_mean"].compute().round(2).tolist()
    [0.8, -2.4, 2.4, -0.8]
    """
    return _estimate(request, None)


@takes(CountsFrameRequest)
def estimate_counts(request: CountsFrameRequest) -> FrameEstimate:
    """Fit a prior to all the counts in a Dask DataFrame, and add the posterior columns of their rates.

    Parameters
    ----------
    frame, covariates, group_by, prefix
        As for `ebshrink.cluster.estimate`.
    events : str
        The column of counts.
    trials, exposure : str or float, optional
        One of the two, as for `ebshrink.estimate_counts`: a column's name, or one number for all.

    Returns
    -------
    FrameEstimate
        As for `ebshrink.cluster.estimate`.

    See Also
    --------
    ebshrink.estimate_counts : The model, and its references.

    Examples
    --------
    Under Beta(α, β), the posterior mean is (events + α) / (trials + α + β).

    >>> import dask.dataframe as dd
    >>> import ebshrink.cluster
    >>> frame = dd.from_dict({"orders": [0, 48], "visits": [10, 90]}, npartitions=2)
    >>> prior = {"family": "beta", "alpha": 2, "beta": 8}
    >>> result = ebshrink.cluster.estimate_counts(frame, "orders", trials="visits", prior=prior)
    >>> result.frame["eb_mean"].compute().round(2).tolist()
    [0.1, 0.5]
    """
    return _estimate(request, kind_of_counts(request.trials, request.exposure))


def _estimate(request: FrameRequest | CountsFrameRequest, counts: type[CountRows] | None) -> FrameEstimate:
    frame, group_by, prefix = request.frame, request.group_by, request.prefix
    if not (is_dask_collection(frame) and hasattr(frame, "columns")):
        raise InputError("must be a Dask DataFrame; ebshrink.estimate takes columns in memory", "frame")
    if request.groups is not None and group_by is None:
        raise InputError("holds one prior for each group: name their column with group_by", "groups")
    roles = _Roles.of(request)
    plan = Plan.of(
        restated(request, Options), request.groups, counts, roles.covariates, optional_columns(request)
    )
    refuse_ranks(plan)
    partitions = frame[roles.columns(list(frame.columns))].to_delayed()
    shards = [delayed(_Partition)(each, index, held(roles)) for index, each in enumerate(partitions)]
    runner = Runner()
    job = ShardedEstimate(runner, shards, Census(runner.run("Checking", count_shard, shards)), plan)
    if taken := [prefix + name for name in job.scoring.no_rows() if prefix + name in frame.columns]:
        raise InputError(f"the frame already has {listed(taken)}; name the new columns apart", "prefix")
    outcome = job.outcome(job.total(), bool(roles.group_by))
    meta = _with_posterior(frame._meta, job.scoring, roles, prefix)
    scored = frame.map_partitions(_with_posterior, held(job.scoring), held(roles), prefix, meta=meta)
    return FrameEstimate(**vars(outcome), frame=scored)


@dataclass(frozen=True)
class _Roles:
    """For each input column of a request, a column's name or one value. Then the names of the others."""

    kind: type[Columns] | type[CountColumns]
    given: dict[str, Any]
    covariates: dict[str, str | None]
    group_by: list[str]

    @classmethod
    def of(cls, request: FrameRequest | CountsFrameRequest) -> "_Roles":
        kind = CountColumns if isinstance(request, CountColumns) else Columns
        given = {name: getattr(request, name) for name, each in declared(kind).items() if each.is_per_row}
        for role, name in given.items():
            is_first = role in ("z", "events")
            if not isinstance(name, str) and (is_first or not (name is None or np.isscalar(name))):
                raise InputError(f"must be the name of a column{', or one number' * (not is_first)}", role)
        named: Any = request.covariates
        if not isinstance(named, Mapping):
            is_own = {OWN_ERROR: given.get("s") == OWN_ERROR or OWN_ERROR not in request.frame.columns}
            named = {name: None if is_own.get(name) else name for name in _names(named, "covariates")}
        _names(
            [column for name, column in named.items() if (name, column) != (OWN_ERROR, None)], "covariates"
        )
        return cls(kind, given, dict(named), _names(request.group_by, "group_by"))

    def columns(self, present: list[Any]) -> list[str]:
        given = [*self.given.items(), *(("covariates", each) for each in self.covariates.values())]
        roles = [(role, name) for role, name in given if isinstance(name, str)]
        roles += [("group_by", name) for name in self.group_by]
        for role, name in roles:
            if name not in present:
                raise InputError(
                    f"there is no column {quoted(name)}. The columns are {listed(present)}", role
                )
        return list(dict.fromkeys(name for _, name in roles))

    def table(self, rows: "pd.DataFrame") -> Table:
        values = {role: rows[each] if isinstance(each, str) else each for role, each in self.given.items()}
        covariates = {name: None if each is None else rows[each] for name, each in self.covariates.items()}
        labels = [Labels(*read_labels(rows[name], len(rows))) for name in self.group_by]
        return read_either(self.kind(**values, covariates=covariates), crossed(labels) if labels else None)


def _names(given: object, role: str) -> list[str]:
    names = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError("must be the name of a column, or a list of such names", role)
    return list(names)


@dataclass(frozen=True)
class _Partition:
    rows: "pd.DataFrame"
    index: int
    roles: _Roles

    def blocks(self) -> Iterator[ReadBlock]:
        try:
            if len(self.rows):
                yield ReadBlock(self.roles.table(self.rows))
        except InputError as error:
            raise InputError(
                f"in partition {self.index}, {error.reason}", error.field, error.row, error.remedies
            ) from None


@computation
def _with_posterior(
    rows: "pd.DataFrame", scoring: ShardScoring, roles: _Roles, prefix: str
) -> "pd.DataFrame":
    columns = scoring.posterior(roles.table(rows))[0] if len(rows) else scoring.no_rows()
    return rows.assign(**{prefix + name: values for name, values in columns.items()})
