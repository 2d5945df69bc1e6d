"""The first pass: it checks every row, and counts each group's rows in each shard."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.cluster.blocks import Shard
from ebshrink.core.numerics.arrays import Indices
from ebshrink.core.request.notices import Notice

ROWS, USED, EXACT, TELLING, BLOCKS, WITH_DF = range(6)


@dataclass(frozen=True, eq=False)
class Tally:
    """For each label, a column of ROWS, USED, EXACT and TELLING rows, their BLOCKS, and rows WITH_DF."""

    labels: Sequence[str]
    counts: Indices
    warnings: Sequence[Notice]


def count_shard(shard: Shard, *_: object) -> Tally:
    tallies = []
    for block in shard.blocks():
        table = block.table
        counts = np.array([*table.counts.T, table.counts[:, ROWS] > 0, table.counts_with_df()])
        tallies.append(Tally(table.labels, counts, block.warnings))
    return _added(tallies)[0]


def _added(tallies: Sequence[Tally]) -> tuple[Tally, list[Indices]]:
    """The sum, with labels in order of first appearance, and where each tally's labels are in it."""
    known: dict[str, int] = {}
    places = [
        np.array([known.setdefault(label, len(known)) for label in each.labels], np.intp) for each in tallies
    ]
    counts = np.zeros((WITH_DF + 1, len(known)), np.intp)
    for each, place in zip(tallies, places, strict=True):
        counts[:, place] += each.counts
    warnings = once_each([warning for each in tallies for warning in each.warnings])
    return Tally(list(known), counts, warnings), places


def once_each(warnings: Sequence[Notice]) -> list[Notice]:
    """The reader's warnings repeat from block to block. Those that start with a count are added up."""
    totals: Counter[tuple[str, str]] = Counter()
    for warning in warnings:
        count, rest = re.split(r"(?=[^\d,])", warning.message, maxsplit=1)
        totals[warning.code, rest] += int(count.replace(",", "") or 0)
    return [Notice(code, f"{count:,}{rest}" if count else rest) for (code, rest), count in totals.items()]


class Census:
    """Groups are numbered by their place in `labels`. `groups_in[i]` lists those in shard i."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        total, self.groups_in = _added(tallies)
        self.labels, self.warnings = total.labels, total.warnings
        self.used, self.blocks = total.counts[USED], total.counts[BLOCKS]
        self.has_df = total.counts[WITH_DF] > 0
        # For each group, the counts of `Table`.
        self.counts = total.counts[:BLOCKS].T
        self.used_in = [each.counts[USED] for each in tallies]
        self.rows_in = [int(each.counts[ROWS].sum()) for each in tallies]

    def starts(self, labels: Collection[str]) -> dict[int, dict[str, int]]:
        """For each shard with usable rows of these groups, how many of each come before it."""
        is_chosen = np.array([label in labels for label in self.labels])
        seen = np.zeros(len(self.labels), np.intp)
        starts = {}
        for shard, (present, used) in enumerate(zip(self.groups_in, self.used_in, strict=True)):
            if chosen := present[is_chosen[present] & (used > 0)].tolist():
                starts[shard] = {self.labels[group]: int(seen[group]) for group in chosen}
            seen[present] += used
        return starts
