"""One question, asked of every group."""

from functools import cached_property

import numpy as np

from ebshrink.findings.finding import Finding, Listing, RowsFinding
from ebshrink.findings.scored import Scored
from ebshrink.findings.words import counted, shortened, some

MOST_GROUPS_LISTED = 200


class InGroups(Finding):
    def __init__(self, kind: type[RowsFinding], scored: Scored) -> None:
        self.kind, self.scored, self.question = kind, scored, kind.question
        self._strengths = kind.strengths(scored)
        self.count = int((self._strengths >= 1).sum())
        # Those with the most to show come first, and those without a prior last.
        is_fitted = np.array([bool(each.prior) for each in scored.groups])
        self.order: list[int] = np.lexsort((-self._strengths, ~is_fitted)).tolist()

    def answer_in(self, index: int) -> str:
        group = self.scored.groups[index]
        return (
            self.kind(self.scored.part(index)).answer
            if group.prior and group.fit.n_used
            else "No usable row."
        )

    @cached_property
    def answer(self) -> str:
        groups, count = self.scored.groups, self.count
        names = [shortened(groups[index].group, 40) for index in self.order[:count]]
        share = "every group" if count == len(groups) else f"{count:,} of {counted(len(groups), 'group')}"
        where = f", in {share}" + f": {some(names)}" * (count < len(groups)) if count else ""
        return self.kind.overall(self.scored, where)

    @property
    def notes(self) -> list[str]:
        return ["Each group is fitted, and judged, on its own."]

    @property
    def listings(self) -> list[Listing]:
        groups, listed = self.scored.groups, self.order[:MOST_GROUPS_LISTED]
        labels = [groups[index].group for index in listed]
        columns = {
            "Group": [shortened(label, 120) for label in labels],
            "What happened": list(map(self.answer_in, listed)),
        }
        note = f"These are the first {len(listed)} of {len(groups):,}." * (len(listed) < len(groups))
        return [Listing("The groups, those with findings first", columns, note=note, groups=labels)]
