"""Files in, a folder of Parquet parts out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ebshrink.cluster.census import Census, count_shard
from ebshrink.cluster.folder import part_names, staged_part
from ebshrink.cluster.job import ShardedEstimate, refuse_ranks
from ebshrink.cluster.pieces import Sizes
from ebshrink.cluster.runner import Runner
from ebshrink.cluster.scoring import ShardScoring, Totals, merge_totals
from ebshrink.cluster.shards import FileShard, plan_shards
from ebshrink.cluster.writing import write_part
from ebshrink.core.data.count_table import kind_of_counts
from ebshrink.core.numerics.arrays import Column
from ebshrink.core.pipeline import Plan
from ebshrink.core.request.calls import checked
from ebshrink.core.request.options import Options
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.locations import Location
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import estimate_keywords, with_implied

SIZES = Sizes()


@dataclass(frozen=True)
class ShrunkFiles:
    """`parts` are in the staging folder, ready to be published."""

    used: dict[str, str]
    summary: dict[str, Any]
    parts: list[str]
    rows: int


def shrink_files(
    runner: Runner, files: Sequence[InputFile], staging: Location | None, options: TableOptions
) -> ShrunkFiles:
    """Fits and scores, and writes a part for each shard with rows unless `staging` is None."""
    # A fault in the options need not wait for the files.
    checked(Options(**{name: each for name, each in estimate_keywords(options).items() if name != "groups"}))
    shards = plan_shards(runner, files, options, SIZES)
    columns, options = shards[0].reading.columns, shards[0].reading.options
    keywords = estimate_keywords(options)
    saved = keywords.pop("groups", None)
    given = checked(Options(**with_implied(keywords, columns)))
    counts = kind_of_counts(options.trials, options.exposure) if columns.counts else None
    covariates = {each.name: None for each in columns.covariates}
    refuse_ranks(
        plan := Plan.of(given, saved, counts, covariates, [*["df"] * bool(columns.df), *columns.optional])
    )
    job = ShardedEstimate(runner, shards, Census(runner.run("Checking", count_shard, shards)), plan)
    filled = {index: rows for index, rows in enumerate(job.census.rows_in) if rows}
    names = part_names(len(filled))
    if staging is None or job.needs_ranking:
        totals = job.total()
    if staging is not None:
        paths = (staged_part(staging, name) for name in names)
        parts = dict(zip(filled, zip(paths, filled.values(), strict=True), strict=True))
        (totals,) = runner.run("Writing", write_shard, shards, job.scoring, parts, merge_totals)
    reading = shards[0].reading
    summary = job.outcome(totals, options.group_by is not None).summary()
    return ShrunkFiles(reading.used, summary, names, sum(filled.values()))


def write_shard(shard: FileShard, scoring: ShardScoring, part: tuple[Location, int]) -> Totals:
    totals = []

    def blocks() -> Iterator[tuple[pa.Table, dict[str, Column]]]:
        for table, block in shard.tables():
            columns, total = scoring.posterior(block.table)
            totals.append(total)
            yield table, columns

    write_part(shard, part, scoring.no_rows(), blocks())
    return merge_totals(totals)
