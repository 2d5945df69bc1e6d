"""Groups whose rows stay in the shards. A fit sees their samples and summaries, gathered in passes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ebshrink.cluster.blocks import Block, Shard
from ebshrink.cluster.runner import folded
from ebshrink.core.arrays import Array, lazy
from ebshrink.core.fitting.dataset import SAMPLE_ROWS, ArrayDataset, Dataset, sample_places
from ebshrink.core.fitting.summary import Layout, Points, Summary, combine, summarise
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.widening import widened


@dataclass(frozen=True)
class Request:
    """What a pass is to bring back for a group. `pivot` is the mode that `df` widens s about."""

    sample_of: int | None
    layout: Layout | None
    pivot: float


@dataclass(frozen=True)
class Gathered:
    """By label, summaries and pieces of samples, whose rows are z, s and perhaps df."""

    summaries: dict[str, list[Summary]] = field(default_factory=lambda: defaultdict(list))
    samples: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))


def gather_shard(shard: Shard, requests: dict[str, Request], starts: dict[str, int]) -> Gathered:
    seen = dict(starts)

    def gather(block: Block) -> Gathered:
        table, found = block.table, Gathered()
        columns = [table.z, table.s, *([] if table.df is None else [table.df])]
        for label, rows in zip(block.labels, block.rows_by_label(table.usable), strict=True):
            if label not in starts:
                continue
            request, (z, s, *df) = requests[label], (column[rows] for column in columns)
            if request.sample_of:
                places = sample_places(request.sample_of) - seen[label]
                places = places[(places >= 0) & (places < len(z))]
                found.samples[label].append(np.array([column[places] for column in (z, s, *df)]))
            if request.layout and len(z):
                s = widened(z, s, df[0], request.pivot) if df else s
                found.summaries[label].append(summarise(request.layout, NormalRows(z, s)))
            seen[label] += len(z)
        return found

    return folded(map(gather, shard.blocks()), merge_gathered)


def merge_gathered(parts: Sequence[Gathered]) -> Gathered:
    merged = Gathered()
    for part in parts:
        for label, summaries in part.summaries.items():
            merged.summaries[label] += summaries
        for label, pieces in part.samples.items():
            merged.samples[label] += pieces
    for summaries in merged.summaries.values():
        summaries[:] = [combine(summaries)]
    for pieces in merged.samples.values():
        pieces[:] = [np.concatenate(pieces, axis=1)] if len(pieces) > 1 else pieces
    return merged


class Group:
    """One label's usable rows. `fetch` must see a request answered through `receive`, or raise."""

    def __init__(self, count: int, has_df: bool, fetch: Callable[[Request], None]) -> None:
        self.count, self.has_df, self.fetch = count, has_df, fetch
        self._sample: Array | None = None
        self._summaries: dict[tuple[Layout, float], Summary] = {}

    @property
    def is_here(self) -> bool:
        """Whether the sample has arrived, and is all the rows."""
        return self._sample is not None and self.count <= SAMPLE_ROWS

    def _ask(self, layout: Layout | None, pivot: float) -> None:
        self.fetch(Request(self.count if self._sample is None else None, layout, pivot))

    def receive(self, request: Request, label: str, gathered: Gathered) -> None:
        if request.sample_of:
            (self._sample,) = gathered.samples[label]
        if request.layout:
            (self._summaries[request.layout, request.pivot],) = gathered.summaries[label]

    def sample(self) -> Array:
        if self._sample is None:
            self._ask(None, 0.0)
        assert self._sample is not None
        return self._sample

    def summary(self, layout: Layout, pivot: float) -> Summary:
        key = layout, pivot if self.has_df else 0.0
        if key not in self._summaries:
            self._ask(*key)
        return self._summaries[key]

    def widened_sample(self, pivot: float) -> NormalRows:
        z, s, *df = self.sample()
        return NormalRows(z, widened(z, s, df[0], pivot) if df else s)

    def dataset(self, pivot: float) -> Dataset:
        """The rows, with s widened about `pivot` if they have degrees of freedom."""
        return _Remote(self, pivot) if self.count > SAMPLE_ROWS else ArrayDataset(self.widened_sample(pivot))


class _Remote(Dataset):
    def __init__(self, group: Group, pivot: float) -> None:
        super().__init__(group.count)
        self.group, self.pivot = group, pivot

    def summarise(self, layout: Layout) -> Summary:
        return self.group.summary(layout, self.pivot)

    @lazy
    def sample(self) -> Points:
        return Points(self.group.widened_sample(self.pivot), np.ones(SAMPLE_ROWS))
