"""Fitting every group's prior here, from what passes over the shards bring back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ebshrink.cluster.census import Census
from ebshrink.cluster.gathering import Group, Request, gather_shard, merge_gathered
from ebshrink.cluster.runner import Runner
from ebshrink.core.families.family import ESTIMATE
from ebshrink.core.fitting.dataset import SAMPLE_ROWS, ArrayDataset
from ebshrink.core.inference import Inference, infer, infer_each, infer_widened
from ebshrink.core.outputs.columns import Scorer
from ebshrink.core.outputs.outputs import Wanted
from ebshrink.core.prior import Prior
from ebshrink.grouped import group_fits
from ebshrink.results import GroupFit

# Groups are fitted in batches whose samples hold this many rows, which bounds this process's memory.
_BATCH_ROWS = 3_000_000


@dataclass(frozen=True)
class Fitted:
    """All that outlives a group's fit. `summary` still lacks the log-likelihood, which scoring gives."""

    priors: tuple[Prior, Prior]  # as asked and as fitted, which between them decide the default columns
    scorer: Scorer
    summary: GroupFit


class _Waiting(Exception):
    """A fit has asked for something that the next pass will bring."""


@dataclass(frozen=True)
class Fitter:
    runner: Runner
    shards: Sequence[Any]
    census: Census
    wanted: Wanted
    parameter_intervals: bool

    def fit(self, priors: Sequence[Prior | None]) -> dict[int, Fitted]:
        """The groups that have a prior to start from and a usable row."""
        asked = {index: prior for index, prior in enumerate(priors) if prior and self.census.used[index]}
        fits: dict[int, Fitted] = {}
        for batch in self._batches(list(asked)):
            fits |= self._fit_batch({index: asked[index] for index in batch})
        return fits

    def _batches(self, indices: list[int]) -> Iterator[list[int]]:
        batch_of = np.minimum(self.census.used[indices], SAMPLE_ROWS).cumsum() // _BATCH_ROWS
        for batch in np.split(np.array(indices, np.intp), np.flatnonzero(np.diff(batch_of)) + 1):
            yield batch.tolist()

    def _fit_batch(self, asked: dict[int, Prior]) -> dict[int, Fitted]:
        """A fit that lacks a summary stops, and starts again after one pass has served all the groups."""
        requests: dict[int, Request] = {}
        fits: dict[int, Fitted] = {}

        def fetch(index: int, request: Request) -> None:
            requests[index] = request
            if len(asked) - len(fits) > 1:
                raise _Waiting
            self._gather(groups, requests)

        used, has_df = self.census.used, self.census.has_df
        groups = {index: Group(int(used[index]), has_df, partial(fetch, index)) for index in asked}
        while waiting := [index for index in asked if index not in fits]:
            fits |= self._fit_together({index: groups[index] for index in waiting}, asked)
            for index in waiting:
                if index not in fits:
                    with suppress(_Waiting):
                        fits |= self._finished([index], [self._infer(asked[index], groups[index])])
            self._gather(groups, requests)
        return {index: fits[index] for index in asked}

    def _fit_together(self, groups: dict[int, Group], asked: dict[int, Prior]) -> dict[int, Fitted]:
        """Small groups whose rows have arrived are searched as one batch, which is much quicker."""
        prior = asked[next(iter(groups))]
        small = [index for index, group in groups.items() if group.is_here and asked[index] is prior]
        if not small or self.census.has_df:
            return {}
        datasets = [ArrayDataset(groups[index].widened_sample(0.0)) for index in small]
        return self._finished(small, infer_each(prior, datasets, self.wanted))

    def _infer(self, asked: Prior, group: Group) -> Inference:
        if not (group.has_df and asked.mode == ESTIMATE):
            return infer(asked, group.dataset(asked.mode), self.wanted)
        return infer_widened(asked, group.dataset, float(np.median(group.sample()[0])), self.wanted)

    def _finished(self, indices: list[int], inferences: list[Inference]) -> dict[int, Fitted]:
        level = self.wanted.level if self.parameter_intervals else None
        labels, counts = [self.census.labels[index] for index in indices], self.census.counts[indices]
        summaries, _ = group_fits(labels, inferences, np.full(len(indices), np.nan), counts, None, level)
        return {
            index: Fitted((inference.asked, inference.prior), inference.scorer(self.wanted), summary)
            for index, inference, summary in zip(indices, inferences, summaries, strict=True)
        }

    def _gather(self, groups: dict[int, Group], requests: dict[int, Request]) -> None:
        if not requests:
            return
        labels = self.census.labels
        by_label = {labels[index]: request for index, request in requests.items()}
        starts = self.census.starts(list(requests))
        (gathered,) = self.runner.run("Fitting", gather_shard, self.shards, by_label, starts, merge_gathered)
        for index, request in requests.items():
            groups[index].receive(request, labels[index], gathered)
        requests.clear()
