"""Long tables of many conditions, in any number of files. An id's rows may be in any of them.

Each pass shuffles the cells by id into buckets, and a second shuffle takes the results back to their rows.
A shuffle keeps no order, so every cell carries its `place` in the input.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import dask.config
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ebshrink.cluster.census import once_each
from ebshrink.cluster.files import SIZES, ShrunkFiles
from ebshrink.cluster.folder import part_names, staged_part
from ebshrink.cluster.partitions import Partition, Span, check_shard, plan_partitions
from ebshrink.cluster.ranking import RateCurve, curve_of, merged
from ebshrink.cluster.runner import ClusterRunner, Runner, held, merge_tasks, task
from ebshrink.cluster.shards import plan_shards
from ebshrink.cluster.writing import write_part
from ebshrink.core.joint.fit import sample_size
from ebshrink.core.joint.pipeline import FittedPrior, JointPlan
from ebshrink.core.joint.prior import AskedJointPrior
from ebshrink.core.joint.scoring import CellTally, JointScorer
from ebshrink.core.joint.table import JointTable
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import computation
from ebshrink.core.request.calls import checked
from ebshrink.core.request.options import JointOptions
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.locations import Location
from ebshrink.tables.long import CELL_NUMBERS, Pivot, condition_names, joint_keywords, keys_used, long_columns
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import estimate_keywords, with_implied

if TYPE_CHECKING:
    import dask.dataframe as dd

T = TypeVar("T")
# The curves rank the s-values of each condition and then each contrast, by its place.
_Totals: TypeAlias = tuple[CellTally, dict[int, RateCurve]]

# `condition` is a place among the conditions.
_CELLS = {"place": "int64", "condition": "int32", "id": "string[pyarrow]"} | dict.fromkeys(
    CELL_NUMBERS, "float64"
)


@dataclass(frozen=True)
class _Layout:
    """The conditions, and each span's first place and file."""

    conditions: list[str]
    starts: list[int]
    files: list[str]

    def pivot(self, bucket: pd.DataFrame) -> Pivot:
        """A bucket's cells in the order of the input."""
        cells = pa.Table.from_pandas(bucket, preserve_index=False).sort_by("place")
        names = pa.array(self.conditions, pa.string()).take(cells["condition"])
        cells = cells.drop_columns("condition").append_column("condition", names)
        cells = cells.drop_columns("id").append_column("id", cells["id"].cast(pa.string()))

        def place(row: int) -> str:
            return f"a row of {self.files[bisect_right(self.starts, cells['place'][row].as_py()) - 1]}"

        return Pivot(cells, self.conditions, place)


@dataclass(frozen=True)
class _Passes:
    """There are as many buckets as partitions: asked for fewer, Dask would join partitions in memory."""

    runner: Runner
    partitions: list[Partition]
    layout: _Layout
    scratch: Path

    def run(self, stage: str, work: Callable[[Pivot, Any], T], shared: object) -> list[T]:
        """`work(pivot, shared)` for each bucket."""
        with self.spilling():
            tasks = self.on_buckets(work, shared)
            return self.runner.compute(stage, self.partitions, tasks, tasks)

    @contextmanager
    def spilling(self) -> Iterator[None]:
        """Dask's local shuffle keeps its files until the process ends, so a pass gets a folder of its own."""
        with (
            TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder,
            dask.config.set(temporary_directory=folder),
        ):
            yield

    def on_buckets(self, work: Callable[[Pivot, Any], object], shared: object) -> list[Delayed]:
        conditions, layout, common = held(self.layout.conditions), held(self.layout), held(shared)
        cells = _frame([task(read_partition, each, conditions) for each in self.partitions], _CELLS)
        buckets = cells.shuffle("id", ignore_index=True, shuffle_method=self.runner.shuffle_method)
        return [task(_on_bucket, work, layout, each, common) for each in buckets.to_delayed()]

    def in_input_order(self, results: list[Delayed], types: Mapping[str, str]) -> list[Delayed]:
        """The buckets' results as a frame for each partition, sorted by place."""
        last = self.partitions[-1]
        divisions = [*(each.start for each in self.partitions), last.start + sum(s.rows for s in last.spans)]
        frame = _frame(results, types)
        frame = frame.set_index("place", divisions=divisions, shuffle_method=self.runner.shuffle_method)
        return list(frame.to_delayed())


def _on_bucket(work: Callable[[Pivot, Any], T], layout: _Layout, bucket: pd.DataFrame, shared: object) -> T:
    return work(layout.pivot(bucket), shared)


def _frame(partitions: list[Delayed], types: Mapping[str, str]) -> "dd.DataFrame":
    import dask.dataframe as dd  # slow to import, and no other command needs it

    frame: dd.DataFrame = dd.from_delayed(partitions, meta=pd.DataFrame(columns=list(types)).astype(types))
    return frame


def read_partition(partition: Partition, conditions: list[str]) -> pd.DataFrame:
    parts = []
    for span in partition.spans:
        blocks = list(span.cells())
        places = [pc.index_in(each["condition"], pa.array(conditions)) for each in blocks]
        if sum(map(len, blocks)) != span.rows or any(each.null_count for each in places):
            raise span.changed()
        parts += [
            each.drop_columns("condition").append_column("condition", own)
            for each, own in zip(blocks, places, strict=True)
        ]
    cells = pa.concat_tables(parts)
    cells = cells.append_column("place", pa.array(partition.start + np.arange(len(cells))))
    return cells.select(list(_CELLS)).to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get)


def shrink_long_files(
    runner: Runner, files: Sequence[InputFile], staging: Location | None, options: TableOptions
) -> ShrunkFiles:
    """As `shrink_files`, with `--condition` or a file for each."""
    keywords = estimate_keywords(options)
    shards = plan_shards(runner, files, options, SIZES)
    contents = runner.run("Checking", check_shard, shards)
    conditions = condition_names([name for each in contents for name in each.conditions])
    columns = shards[0].reading.columns
    asked = checked(JointOptions(**joint_keywords(with_implied(keywords, columns), options)))
    asked = asked if staging else replace(asked, outputs=())
    plan = JointPlan.of(asked, len(conditions), conditions, has_df=bool(columns.df))
    # Dask's shuffle needs a disk.
    disk = staging if isinstance(staging, Path) else None
    with TemporaryDirectory(dir=disk, ignore_cleanup_errors=True) as scratch:
        shared = staging if isinstance(runner, ClusterRunner) else Path(scratch)
        partitions = plan_partitions(runner, shards, contents, shared)
        spans = [span for each in partitions for span in each.spans]
        *starts, rows = accumulate((span.rows for span in spans), initial=0)
        layout = _Layout(conditions, starts, [span.shard.name for span in spans])
        passes = _Passes(runner, partitions, layout, Path(scratch))
        plan, fitted = _fitted(passes, plan)
        names = part_names(len(spans))
        paths = None if staging is None else [staged_part(staging, name) for name in names]
        tally = _scored(passes, plan, plan.scorer(fitted), paths)
    fit = plan.summary(fitted, tally)
    warnings = [*fit.warnings, *once_each([warning for each in contents for warning in each.warnings])]
    used = shards[0].reading.used | keys_used(shards[0].reading.options, conditions)
    return ShrunkFiles(used, replace(fit, warnings=warnings).summary(), names, rows)


@computation
def _fitted(passes: _Passes, plan: JointPlan) -> tuple[JointPlan, FittedPrior]:
    buckets = len(passes.partitions)
    if plan.has_df and plan.asked.noise is None:
        plan = plan.with_noise(JointTable.joined(passes.run("Moderating", sample_errors, buckets)))
    if not plan.needs_rows:
        return plan, FittedPrior(plan.asked)
    samples = passes.run("Sampling", sample_bucket, (buckets, plan.asked))
    return plan, plan.fitted(*map(JointTable.joined, zip(*samples, strict=True)))


def sample_errors(pivot: Pivot, buckets: int) -> JointTable:
    """Its share of an even sample."""
    return pivot.wide().evenly(math.ceil(pivot.shape[0] / buckets))


def sample_bucket(pivot: Pivot, how: tuple[int, AskedJointPrior]) -> tuple[JointTable, JointTable]:
    """Its share of a weighted sample, and of an even one."""
    buckets, asked = how
    table, size = asked.moderated(pivot.wide()), math.ceil(sample_size(pivot.shape[1]) / buckets)
    return table.sample(size, asked.control), table.evenly(size)


def _scored(passes: _Passes, plan: JointPlan, scorer: JointScorer, paths: list[Location] | None) -> CellTally:
    """Scores every bucket once, and writes each span to its path."""
    with passes.spilling():
        tasks: list[Any] = passes.on_buckets(score_bucket, (scorer, plan.contrasts.names))
        totals = merge_tasks([each[1] for each in tasks], _merged)
        partitions, results = passes.partitions, [totals]
        if paths is not None:
            frames = [each[0] for each in tasks]
            # Writing needs the totals. Were the shuffle to end first, its output would pile up in memory.
            frames[-1] = task(_after, frames[-1], totals)
            columns = dict.fromkeys(long_columns(plan.outputs, plan.contrasts.names), "float64")
            frames = passes.in_input_order(frames, {"place": "int64", "condition": "int64"} | columns)
            left, common = iter(paths), held(plan)
            tasks = [
                task(write_partition, each, list(islice(left, len(each.spans))), frame, common, totals)
                for each, frame in zip(partitions, frames, strict=True)
            ]
            # This pass reads the input twice.
            partitions, results = [replace(each, size=2 * each.size) for each in partitions], results + tasks
        tally: CellTally = passes.runner.compute("Scoring", partitions, tasks, results)[0][0]
        return tally


def _after(value: T, _: object) -> T:
    return value


def score_bucket(pivot: Pivot, how: tuple[JointScorer, list[str]]) -> tuple[pd.DataFrame, _Totals]:
    scorer, contrasts = how
    columns, tally = scorer.score(scorer.prior.moderated(pivot.wide()))
    results = {"place": pivot.cells["place"].to_numpy(), "condition": pivot.column}
    curves = enumerate(map(curve_of, columns["s_value"].T if "s_value" in columns else ()))
    frame = pd.DataFrame(results | pivot.long(columns, contrasts), copy=False)
    return frame, (tally, {place: curve for place, curve in curves if curve})


def _merged(parts: list[_Totals]) -> _Totals:
    (first, *others), curves = zip(*parts, strict=True)
    places = {place for each in curves for place in each}
    return sum(others, first), {at: merged([each[at] for each in curves if at in each]) for at in places}


def write_partition(
    partition: Partition, paths: list[Location], results: pd.DataFrame, plan: JointPlan, totals: _Totals
) -> None:
    no_rows = dict.fromkeys(long_columns(plan.outputs, plan.contrasts.names), np.empty(0))

    def blocks(span: Span, left: pd.DataFrame) -> Iterator[tuple[pa.Table, dict[str, Array]]]:
        for table in span.tables():
            if len(table) > len(left):
                raise span.changed()
            yield table, _ranked(left.iloc[: len(table)], plan, totals[1])
            left = left.iloc[len(table) :]

    for span, path in zip(partition.spans, paths, strict=True):
        write_part(span.shard, (path, span.rows), no_rows, blocks(span, results.iloc[: span.rows]))
        results = results.iloc[span.rows :]


def _ranked(results: pd.DataFrame, plan: JointPlan, curves: Mapping[int, RateCurve]) -> dict[str, Array]:
    """The new columns, with each local error rate replaced by its s-value."""
    columns = {}
    for name, (output, contrast) in long_columns(plan.outputs, plan.contrasts.names).items():
        values = columns[name] = results[name].to_numpy(copy=True)
        if output == "s_value":
            places = (
                results["condition"].to_numpy()
                if contrast is None
                else np.full(len(results), len(plan.asked.conditions) + contrast)
            )
            for place in curves.keys() & np.unique(places).tolist():
                values[places == place] = curves[place].running_means(values[places == place])
    return columns
