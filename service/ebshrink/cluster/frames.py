"""`estimate` for Dask DataFrames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed

from ebshrink.cluster.blocks import Block, checked_block
from ebshrink.cluster.census import Census, count_shard
from ebshrink.cluster.job import Job, Outcome, Request
from ebshrink.cluster.runner import Runner, held
from ebshrink.cluster.scoring import Scoring
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.registry import DEFAULT_FAMILY
from ebshrink.core.parallel import computation
from ebshrink.core.prior import PriorLike
from ebshrink.results import GroupFit
from ebshrink.tables.errors import listed

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameEstimate(Outcome):
    """`frame` is the input with posterior columns, still lazy. With `group_by`, `groups` has the fits."""

    frame: "dd.DataFrame" = field(repr=False)


def estimate(
    frame: "dd.DataFrame",
    z: str,
    s: str | float,
    *,
    df: str | float | None = None,
    group_by: str | None = None,
    prior: PriorLike = DEFAULT_FAMILY,
    groups: Sequence[GroupFit | Mapping[str, Any]] | None = None,
    outputs: Iterable[str] | None = None,
    level: float = 0.95,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    parameter_intervals: bool = False,
    prefix: str = "eb_",
) -> FrameEstimate:
    """Fit a prior to all the rows of a Dask DataFrame, on the scheduler that Dask is set to use.

    `z` and `group_by` name columns; `s` and `df` name a column or give one number. The other
    keywords are those of `ebshrink.estimate` and `ebshrink.estimate_grouped`. The frame is computed
    several times, and must give the same rows each time.
    """
    if not (is_dask_collection(frame) and hasattr(frame, "columns")):
        raise InputError("must be a Dask DataFrame; ebshrink.estimate takes columns in memory", "frame")
    if groups is not None and group_by is None:
        raise InputError("holds one prior for each group: name their column with group_by", "groups")
    request = Request(
        prior=prior,
        groups=groups,
        outputs=outputs,
        level=level,
        threshold=threshold,
        quantiles=quantiles,
        parameter_intervals=parameter_intervals,
    )
    roles = _Roles(z, s, df, group_by)
    partitions = frame[roles.columns(list(frame.columns))].to_delayed()
    shards = [delayed(_Partition)(each, index, held(roles)) for index, each in enumerate(partitions)]
    runner = Runner()
    job = Job(runner, shards, Census(runner.run("Checking", count_shard, shards)), request)
    if taken := [prefix + name for name in job.scoring.columns if prefix + name in frame.columns]:
        raise InputError(f"the frame already has {listed(taken)}; name the new columns apart", "prefix")
    outcome = job.outcome(job.total(), group_by is not None)
    meta = _with_posterior(frame._meta, job.scoring, roles, prefix)
    scored = frame.map_partitions(_with_posterior, held(job.scoring), held(roles), prefix, meta=meta)
    return FrameEstimate(**vars(outcome), frame=scored)


@dataclass(frozen=True)
class _Roles:
    z: str
    s: str | float
    df: str | float | None
    group_by: str | None

    def columns(self, present: list[Any]) -> list[str]:
        for role, name in vars(self).items():
            if not isinstance(name, str) and (role == "z" or (role == "group_by" and name is not None)):
                raise InputError("must be the name of a column", role)
            if isinstance(name, str) and name not in present:
                raise InputError(
                    f"there is no column {quoted(name)}. The columns are {listed(present)}", role
                )
            if not isinstance(name, str | None) and not np.isscalar(name):
                raise InputError("must be the name of a column, or one number", role)
        return list(dict.fromkeys(name for name in vars(self).values() if isinstance(name, str)))

    def block(self, rows: "pd.DataFrame") -> Block:
        return checked_block(*(rows[each] if isinstance(each, str) else each for each in vars(self).values()))


@dataclass(frozen=True)
class _Partition:
    rows: "pd.DataFrame"
    index: int
    roles: _Roles

    def blocks(self) -> Iterator[Block]:
        try:
            if len(self.rows):
                yield self.roles.block(self.rows)
        except InputError as error:
            raise InputError(f"in partition {self.index}, {error.reason}", error.field, error.row) from None


@computation
def _with_posterior(rows: "pd.DataFrame", scoring: Scoring, roles: _Roles, prefix: str) -> "pd.DataFrame":
    columns = scoring.posterior(roles.block(rows))[0] if len(rows) else dict.fromkeys(scoring.columns, 0.0)
    return rows.assign(**{prefix + name: values for name, values in columns.items()})
