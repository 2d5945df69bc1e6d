"""What many conditions share, and what changed in each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ebshrink.core.joint.pipeline import shrink_jointly
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.parallel import computation
from ebshrink.core.request.results import JointResult
from ebshrink.findings.finding import MOST_ROWS, Finding, Listing
from ebshrink.findings.scored import Named, Origin
from ebshrink.findings.words import (
    PLAIN,
    RATIOS,
    among,
    percent,
    plural,
    shortened,
    verb,
)

_NEEDED = {"mean", "sd", "s_value"}


class ScoredJointly(Named):
    """Outputs that the result lacks are worked out on request."""

    def __init__(self, result: JointResult, origin: Origin) -> None:
        super().__init__(origin, result.fit.n)
        self.result, self.level = result, result.request.level
        self.conditions = [shortened(name, 40) for name in result.conditions]
        self.is_complete = result.posterior.keys() >= _NEEDED

    @cached_property
    def complete(self) -> JointResult:
        if self.is_complete:
            return self.result
        request = replace(
            self.result.request, prior=self.result.prior, correlation=None, mode=None, outputs=None
        )
        return computation(shrink_jointly)(request)


def joint_findings(scored: ScoredJointly, *, at_hand: bool = False) -> list[Finding]:
    shared: list[Finding] = [Shared(scored)] * (len(scored.conditions) > 1)
    return shared + [ChangedJointly(scored)] * (scored.is_complete or not at_hand)


class Shared(Finding):
    question = "What do the conditions share?"

    def __init__(self, scored: ScoredJointly) -> None:
        names, sharing = scored.conditions, scored.result.sharing
        pairs = [it for it in zip(*np.triu_indices(len(names), 1), strict=True) if not np.isnan(sharing[it])]
        self.pairs = sorted(
            ((f"{names[a]} and {names[b]}", float(sharing[a, b])) for a, b in pairs), key=lambda it: -it[1]
        )

    @cached_property
    def answer(self) -> str:
        if not self.pairs:
            return "No effect was clear enough to tell what the conditions share."
        (most, high), (least, low) = self.pairs[0], self.pairs[-1]
        if len(self.pairs) == 1:
            return f"The conditions {most} share {high:.0%} of their effects."
        if f"{high:.0%}" == f"{low:.0%}":
            return f"Any two conditions share about {high:.0%} of their effects."
        return (
            f"The most alike are {most}, which share {high:.0%} of their effects. "
            f"The least alike are {least}, at {low:.0%}."
        )

    @property
    def notes(self) -> list[str]:
        return [
            "Of the effects that are clear in either of two conditions, those are shared that have the same "
            "sign in both, and sizes within a factor of two."
        ]


class ChangedJointly(Finding):
    question = "What changed?"

    def __init__(self, scored: ScoredJointly) -> None:
        self.scored, self.noun = scored, scored.origin.noun
        self.units = RATIOS if scored.origin.are_ratios else PLAIN
        control = scored.result.prior.get("control")
        self.reference = (
            shortened(control, 40) if control else "a ratio of 1" if self.units.are_ratios else "0"
        )

    @cached_property
    def is_found(self) -> Mask:
        return self.scored.complete.posterior["s_value"] <= 1 - self.scored.level

    @cached_property
    def answer(self) -> str:
        found = self.is_found.sum(axis=1)
        count, tested = (
            int(np.count_nonzero(found)),
            self.is_found.shape[1] - ("control" in self.scored.result.prior),
        )
        rows = among(count, len(found), self.noun)
        rows += f" clearly {verb(count, 'differs', 'differ')} from {self.reference}"
        if not count or tested == 1:
            return f"{rows}{' in any condition' * (tested > 1)}."
        everywhere, once = (int((found == each).sum()) for each in (tested, 1))
        whole = "both" if tested == 2 else f"all {tested}"
        return f"{rows} in some condition: {everywhere:,} in {whole}, and {once:,} in only one."

    @property
    def notes(self) -> list[str]:
        return [
            f"A discovery is one {self.noun} in one condition. In each condition, about "
            f"{percent(1 - self.scored.level)} of them may be null or have the wrong sign."
        ]

    @property
    def listings(self) -> list[Listing]:
        complete = self.scored.complete
        listings = [self._counts("Condition", self.scored.conditions, complete.posterior)]
        if complete.contrasts:
            listings.append(self._counts("Contrast", complete.contrast_names or [], complete.contrasts))
        return listings + [self._rows()] * bool(self.is_found.any())

    def _counts(self, kind: str, names: Sequence[str], columns: dict[str, Array]) -> Listing:
        found, is_above = columns["s_value"] <= 1 - self.scored.level, columns["mean"] > 0
        tallies = {"Discoveries": found, "Above": found & is_above, "Below": found & ~is_above}
        cells = {heading: [f"{it:,}" for it in each.sum(axis=0)] for heading, each in tallies.items()}
        title = f"The discoveries in each {kind.lower()}"
        return Listing(title, {kind: [shortened(name, 60) for name in names], **cells}, shown=len(names))

    def _rows(self) -> Listing:
        """By their largest shrunken z-score in any condition."""
        scored, count = self.scored, int(self.is_found.any(axis=1).sum())
        mean, sd = (scored.complete.posterior[name] for name in ("mean", "sd"))
        scores = np.where(self.is_found, np.abs(mean) / np.where(sd > 0, sd, np.inf), -1.0)
        rows = np.argsort(-scores.max(axis=1), kind="stable")[: min(count, MOST_ROWS)]
        best = scores[rows].argmax(axis=1)
        columns = {
            self.noun.capitalize(): scored.names_of(rows.tolist()),
            "Conditions with a discovery": [str(each) for each in self.is_found[rows].sum(axis=1)],
            "Surest in": [scored.conditions[each] for each in best],
            "Best estimate there": list(map(self.units.about, mean[rows, best], 4 * sd[rows, best])),
        }
        prefix = scored.origin.prefix
        note = f"These are the first {MOST_ROWS} of {count:,}. " * (count > MOST_ROWS)
        if "discovery" in scored.origin.written:
            note += f"In the table of results, {prefix}discovery is true for each discovery."
        elif "s_value" in scored.result.posterior:
            note += f"In the table of results, a discovery's {prefix}s_value is at most {1 - scored.level:g}."
        return Listing(f"The {plural(self.noun)} with a discovery, surest first", columns, note=note)
