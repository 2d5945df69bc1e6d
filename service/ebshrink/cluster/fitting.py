"""Fitting every group's prior here, from what passes over the shards bring back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ebshrink.cluster.census import Census
from ebshrink.cluster.gathering import Ask, Gathered, Question, RemoteDataset, gather_shard, merge_gathered
from ebshrink.cluster.lockstep import in_lockstep
from ebshrink.cluster.runner import Runner
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.data.dataset import SAMPLE_ROWS, ArrayDataset, Dataset
from ebshrink.core.parallel import computation
from ebshrink.core.pipeline import FittedModel, Plan, fit
from ebshrink.core.request.options import ESTIMATE

# Groups are fitted in batches whose samples hold this many rows, which bounds this process's memory.
_BATCH_ROWS = 3_000_000


@dataclass(frozen=True)
class Fitter:
    runner: Runner
    shards: Sequence[Any]
    census: Census
    plan: Plan

    def fit(self) -> list[FittedModel | None]:
        """For each label, its model, unless it has no prior to start from or no usable row."""
        asked, used = self.plan.priors(self.census.labels, self.census.counts), self.census.used
        models: dict[int, FittedModel] = {}
        for batch in self._batches(list(asked)):
            # Small groups share a job, as one search over them all is much quicker.
            small = {index: asked[index] for index in batch if used[index] <= SAMPLE_ROWS}
            large = [{index: asked[index]} for index in batch if index not in small]
            for found in in_lockstep([partial(self._fit, each) for each in (small, *large)], self._gather):
                models |= found
        return list(map(models.get, range(len(used))))

    def _batches(self, indices: list[int]) -> Iterator[list[int]]:
        batch_of = np.minimum(self.census.used[indices], SAMPLE_ROWS).cumsum() // _BATCH_ROWS
        for batch in np.split(np.array(indices, np.intp), np.flatnonzero(np.diff(batch_of)) + 1):
            yield batch.tolist()

    @computation
    def _fit(self, asked: dict[int, AskedPrior], ask: Ask) -> dict[int, FittedModel]:
        labels, used, has_df = self.census.labels, self.census.used, self.census.has_df
        whole = {
            labels[index]: Question(sample_of=int(used[index]))
            for index, prior in asked.items()
            if used[index] <= SAMPLE_ROWS
            and (prior.looks_at_rows or prior.noise or has_df[index] or self.plan.options.population)
        }
        parts = ask(whole) if whole else {}

        def dataset(index: int) -> Dataset:
            label, mode = labels[index], asked[index].prior.mode
            if label in whole and (batch := parts[label].sample) is not None:
                return ArrayDataset.of(batch)
            return RemoteDataset(
                label, int(used[index]), 0.0 if mode == ESTIMATE else mode, ask, has_df=bool(has_df[index])
            )

        models = fit(self.plan, list(asked.values()), list(map(dataset, asked)), len(labels))
        return dict(zip(asked, models, strict=True))

    def _gather(self, asked: list[dict[str, Question]]) -> Gathered:
        questions = {label: question for each in asked for label, question in each.items()}
        starts = self.census.starts(questions)
        (gathered,) = self.runner.run("Fitting", gather_shard, self.shards, questions, starts, merge_gathered)
        return gathered
