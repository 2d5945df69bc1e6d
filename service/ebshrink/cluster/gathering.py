"""Groups whose rows stay in the shards. A fit sees their samples and sums, gathered in passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ebshrink.cluster.blocks import ReadBlock, Shard
from ebshrink.cluster.runner import folded
from ebshrink.core.data.dataset import Dataset, sample_places
from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import lazy

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    """What a pass is to bring back for a group: a sample of its so many rows, a measure, or both."""

    sample_of: int | None = None
    measure: Callable[[Batch], Any] | None = None
    merge: Callable[[list[Any]], Any] = sum


@dataclass(frozen=True)
class Part:
    """A question's answer, for some of the group's rows."""

    question: Question = field(repr=False)
    sample: Batch | None
    measured: Any


Gathered: TypeAlias = dict[str, Part]
Ask: TypeAlias = Callable[[dict[str, Question]], Gathered]


def gather_shard(shard: Shard, questions: Mapping[str, Question], starts: dict[str, int]) -> Gathered:
    """`starts` has, for each label to gather, the number of its usable rows in earlier shards."""
    seen = dict(starts)

    def gather(block: ReadBlock) -> Gathered:
        table, found = block.table, {}
        for label, places in zip(table.labels, table.usable_by_label, strict=True):
            if label in starts and len(batch := table.batch(places, seen[label])):
                question = questions[label]
                sample = batch.among(sample_places(question.sample_of)) if question.sample_of else None
                measured = question.measure(batch) if question.measure else None
                found[label] = Part(replace(question, measure=None), sample, measured)
                seen[label] += len(batch)
        return found

    return folded(map(gather, shard.blocks()), merge_gathered)


def merge_gathered(gathered: Sequence[Gathered]) -> Gathered:
    by_label: dict[str, list[Part]] = {}
    for each in gathered:
        for label, part in each.items():
            by_label.setdefault(label, []).append(part)
    return {label: parts[0] if len(parts) == 1 else _merged(parts) for label, parts in by_label.items()}


def _merged(parts: Sequence[Part]) -> Part:
    question, samples = parts[0].question, [each.sample for each in parts if each.sample is not None]
    measured = None if parts[0].measured is None else question.merge([each.measured for each in parts])
    return Part(question, Batch.joined(samples) if samples else None, measured)


class RemoteDataset(Dataset):
    """Each measure of the rows costs a pass. The sample comes with the first."""

    def __init__(self, label: str, count: int, centre: float, ask: Ask, *, has_df: bool) -> None:
        super().__init__(count, has_df)
        self._label, self._centre, self._ask = label, centre, ask
        self._sample: Batch | None = None

    def scan(self, measure: Callable[[Batch], T], merge: Callable[[list[T]], T]) -> T:
        question = Question(self.count if self._sample is None else None, measure, merge)
        part = self._ask({self._label: question})[self._label]
        self._sample = self._sample if part.sample is None else part.sample
        measured: T = part.measured
        return measured

    @lazy
    def sample(self) -> Points:
        if self._sample is None and self.is_small:
            self.scan(len, len)
        elif self._sample is None:
            # Nearly every fit goes on to need this summary.
            self.points(Layout(self._centre, self.step))
        assert self._sample is not None
        return Points(self._sample.rows, np.ones(len(self._sample)))
