"""Long tables of many conditions, in any number of files. An id's rows may be in any of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from ebshrink.cluster.blocks import ReadBlock
from ebshrink.cluster.buckets import Bucket, Buckets, deal_shard
from ebshrink.cluster.census import once_each
from ebshrink.cluster.files import SIZES, ShrunkFiles
from ebshrink.cluster.folder import part_names, staged_part
from ebshrink.cluster.ranking import RateCurve, curve_of, merged
from ebshrink.cluster.runner import ClusterRunner, Runner
from ebshrink.cluster.shards import FileShard, plan_shards
from ebshrink.cluster.writing import write_part
from ebshrink.core.joint.cells import Cells, sample_of
from ebshrink.core.joint.fit import sample_size
from ebshrink.core.joint.pipeline import FittedPrior, JointPlan
from ebshrink.core.joint.prior import AskedJointPrior
from ebshrink.core.joint.scoring import CellTally, JointScorer
from ebshrink.core.joint.student import errors_to_fit, fit_noise
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import computation
from ebshrink.core.request.calls import checked
from ebshrink.core.request.options import JointOptions
from ebshrink.tables.arrays import to_floats, to_numpy
from ebshrink.tables.errors import TableError
from ebshrink.tables.inputs import InputFile
from ebshrink.tables.long import joint_keywords, long_columns
from ebshrink.tables.options import TableOptions
from ebshrink.tables.request import estimate_keywords

# Of the input files. A bucket then holds a few million cells at most.
BUCKET_BYTES = 2**25


@dataclass(frozen=True)
class _Scoring:
    """`curves` rank the s-values of each condition and then each contrast, by its place."""

    buckets: Buckets
    plan: JointPlan
    scorer: JointScorer
    curves: Mapping[int, RateCurve]


def shrink_long_files(
    runner: Runner, files: Sequence[InputFile], staging: Path | None, options: TableOptions
) -> ShrunkFiles:
    """As `shrink_files`, with `--id` and `--condition`."""
    if staging is None and isinstance(runner, ClusterRunner):
        raise TableError("with --scheduler, --condition needs -o FOLDER/, where the workers sort the rows")
    keywords = estimate_keywords(options)
    shards = plan_shards(runner, files, options, SIZES)
    size = sum(file.size for file in files)
    parts = [
        Bucket(index, min(BUCKET_BYTES, size - index * BUCKET_BYTES))
        for index in range(math.ceil(size / BUCKET_BYTES))
    ]
    with TemporaryDirectory(dir=staging, ignore_cleanup_errors=True) as scratch:
        numbered = dict(enumerate(range(len(shards))))
        dealt = runner.run("Sorting", deal_shard, shards, (Path(scratch), len(parts)), numbered)
        buckets = Buckets(Path(scratch), len(parts), dealt)
        conditions = buckets.conditions
        asked = checked(JointOptions(**joint_keywords(keywords, options)))
        columns = shards[0].reading.columns
        asked = replace(asked, moderated=asked.moderated or columns.is_moderated)
        plan = JointPlan.of(asked if staging else replace(asked, outputs=()), len(conditions), conditions)
        fitted = _fitted(runner, parts, buckets, plan.asked, has_df=columns.df is not None)
        scoring = _Scoring(buckets, plan, plan.scorer(fitted.prior), {})
        ((tally, curves),) = runner.run("Scoring", score_bucket, parts, scoring, None, _merged)

        filled = {index: sum(each.block_rows) for index, each in enumerate(dealt) if each.block_rows}
        names = part_names(len(filled))
        if staging is not None:
            own = {
                index: (staged_part(staging, name), rows, buckets.first_block(index))
                for (index, rows), name in zip(filled.items(), names, strict=True)
            }
            runner.run("Writing", write_long_shard, shards, replace(scoring, curves=curves), own)
    fit = plan.summary(fitted, tally)
    warnings = [*fit.warnings, *once_each([warning for each in dealt for warning in each.warnings])]
    return ShrunkFiles(
        shards[0].reading.used, replace(fit, warnings=warnings).summary(), names, sum(filled.values())
    )


@computation
def _fitted(
    runner: Runner, parts: list[Bucket], buckets: Buckets, asked: AskedJointPrior, *, has_df: bool
) -> FittedPrior:
    if has_df and asked.noise is None:
        samples = runner.run("Moderating", sample_errors, parts, buckets)
        asked = replace(asked, noise=fit_noise(*map(np.concatenate, zip(*samples, strict=True))))
    if not asked.free:
        return FittedPrior(asked)
    samples = runner.run("Sampling", sample_bucket, parts, (buckets, asked.noise))
    z, s, weight, even_z, even_s = map(np.concatenate, zip(*samples, strict=True))
    return FittedPrior.to(asked, Cells(z, s, weight), even_z, even_s)


def sample_errors(bucket: Bucket, buckets: Buckets, _: object) -> tuple[Array, ...]:
    """Its share of an even sample of z, s and df."""
    z, s, df = buckets.gathered(bucket)[0].wide()
    return tuple(
        each[:: buckets.count].copy() for each in (z, s, np.full(z.shape, np.inf) if df is None else df)
    )


def sample_bucket(
    bucket: Bucket, how: tuple[Buckets, list[NoiseFields] | None], _: object
) -> tuple[Array, ...]:
    """Its share of a weighted sample, and of an even one."""
    buckets, noise = how
    z, s, df = buckets.gathered(bucket)[0].wide()
    s = errors_to_fit(z, s, df, noise)
    cells = sample_of(z, s, math.ceil(sample_size(z.shape[1]) / buckets.count))
    return cells.z, cells.s, cells.weight, z[:: buckets.count].copy(), s[:: buckets.count].copy()


def score_bucket(bucket: Bucket, scoring: _Scoring, _: object) -> tuple[CellTally, dict[int, RateCurve]]:
    pivot, sizes = scoring.buckets.gathered(bucket)
    columns, tally = scoring.scorer.score(*pivot.wide())
    results = {"place": pivot.cells["place"], "condition": pivot.column}
    scoring.buckets.deal_back(
        bucket, pa.table(results | pivot.long(columns, scoring.plan.contrasts.names)), sizes
    )
    curves = enumerate(map(curve_of, columns["s_value"].T if "s_value" in columns else ()))
    return tally, {place: curve for place, curve in curves if curve}


def _merged(parts: list[tuple[CellTally, dict[int, RateCurve]]]) -> tuple[CellTally, dict[int, RateCurve]]:
    (first, *others), curves = zip(*parts, strict=True)
    places = {place for each in curves for place in each}
    return sum(others, first), {at: merged([each[at] for each in curves if at in each]) for at in places}


def write_long_shard(shard: FileShard, scoring: _Scoring, own: tuple[Path, int, int]) -> None:
    path, rows, first_block = own
    blocks, conditions = count(first_block), len(scoring.plan.asked.conditions)
    layout = long_columns(scoring.plan.outputs, scoring.plan.contrasts.names)

    def posterior(block: ReadBlock) -> dict[str, Array]:
        results = scoring.buckets.results(next(blocks))
        if len(results) != len(block.table):
            raise TableError(f"{shard.name} changed during the run")
        columns = {name: to_floats(results[name]).copy() for name in layout}
        for name, (output, contrast) in layout.items():
            if output == "s_value":
                places = (
                    to_numpy(results["condition"])
                    if contrast is None
                    else np.full(len(results), conditions + contrast)
                )
                for place in scoring.curves.keys() & np.unique(places).tolist():
                    columns[name][places == place] = scoring.curves[place].running_means(
                        columns[name][places == place]
                    )
        return columns

    write_part(shard, (path, rows), {name: np.empty(0) for name in layout}, posterior)
