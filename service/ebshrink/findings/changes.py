"""Which rows differ from the reference, and which beat a value of the user's."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ebshrink.catalogue import density
from ebshrink.core.fit.selected import described, selection_in
from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.findings.finding import Listing, RowsFinding
from ebshrink.findings.scored import Part, Scored
from ebshrink.findings.words import among, chance, counted, percent, plural, verb

# A smaller winner's curse is not worth a sentence.
_LEAST_CURSE = 0.01


class Changed(RowsFinding):
    question, needs, mark, marked_as = "What changed?", ("mean", "s_value"), "discovery", "Discovery"

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        return scored.by_group(scored.columns["s_value"] <= 1 - scored.request.level)

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        count, empty = int(cls.strengths(scored).sum()), np.zeros(0, np.intp)
        fitted = (at for at, each in enumerate(scored.groups) if each.prior)
        first, *others = {Part(scored, at, empty).reference_words for at in fitted}
        own = "average rate" if scored.effect == "rate" else "reference"
        reference = f"their own group's {own}" if others else first
        rows = among(count, _answered(scored), scored.noun)
        return f"{rows} clearly {verb(count, 'differs', 'differ')} from {reference}{where}."

    @cached_property
    def marked(self) -> Mask:
        return np.asarray(self.part["s_value"] <= 1 - self.options.level)

    @cached_property
    def _references(self) -> Array | float:
        if self.part.has_own_references:
            self.scored.complete(["prior_mode"])
            return np.asarray(self.part["prior_mode"], float)
        return self.part.reference

    @cached_property
    def answer(self) -> str:
        part = self.part
        if (
            selection_in(part.prior.get("noise", {}))
            and (share := self._curse(part.known, 0.0)) >= _LEAST_CURSE
        ):
            return (
                f"The winner's curse makes up about {percent(share)} of the measured effects of these "
                f"{counted(len(part.known), self.scored.noun)}{self._typical_hit()}. {self._count()}"
            )
        if "mode_se" not in part.prior or "mode" in part.prior.get("depends_on", ()):
            return self._count()
        reach = float(ndtri((1 + self.options.level) / 2)) * part.prior.mode_se
        centre = self.units.stated(part.centre, part.centre - reach, part.centre + reach, self.options.level)
        effects = plural(self.scored.effect)
        if part.warns("no_spread"):
            return f"The true {effects} are all about {centre}, and cannot be told apart. {self._count()}"
        is_near = 0 < abs(part.centre - part.reference) <= reach
        doubt = f", which cannot be told from {part.reference_words}" * is_near
        return f"{self._count()} The true {effects} centre on {centre}{doubt}."

    def _count(self) -> str:
        part, count = self.part, int(self.marked.sum())
        rows = among(count, len(part.known), self.scored.noun)
        # A mean that is exactly at the reference leaves the side to the estimate.
        is_above = np.where(part["mean"] == self._references, part.raw, part["mean"]) > self._references
        above = int((is_above & self.marked).sum())
        if count and above in (0, count):
            side = "above" if above else "below"
            return f"{rows} {verb(count, 'is', 'are')} clearly {side} {part.reference_words}."
        sides = f": {above:,} above and {count - above:,} below" * bool(count)
        return f"{rows} clearly {verb(count, 'differs', 'differ')} from {part.reference_words}{sides}."

    def _curse(self, rows: Indices, origin: Array | float) -> float:
        """The share of these rows' distances from the origin that shrinkage takes away."""
        raw, mean = ((each - origin)[rows] for each in (self.part.raw, self.part["mean"]))
        return float(1 - np.nansum(np.sign(raw) * mean) / max(np.nansum(np.abs(raw)), np.finfo(float).tiny))

    def _typical_hit(self) -> str:
        rows = self.part.known
        row = rows[np.argsort(np.abs(self.part.raw[rows]))[len(rows) // 2]]
        raw, mean = (self.units.exact(float(each[row]), 3) for each in (self.part.raw, self.part["mean"]))
        return f": a typical one measured {raw}, and its best estimate is {mean}"

    @property
    def notes(self) -> list[str]:
        part, count, nouns = self.part, int(self.marked.sum()), plural(self.scored.noun)
        selection = selection_in(part.prior.get("noise", {}))
        notes = [f"The rows were kept {described(selection)}, so luck helped them in."] if selection else []
        if not count:
            return [*notes, "That does not show that none differs: the data may be too noisy to tell."]
        is_known = "uncertainty" not in part.prior
        notes.append(
            f"{'If the prior is right, at' if is_known else 'At'} most {percent(1 - self.options.level)} of "
            f"these discoveries are expected to be wrong: on the other side of {part.reference_words}, or "
            "exactly there."
        )
        if selection and not part.reference and (others := len(part.known) - count):
            notes.append(
                f"The other {others:,} passed the cut too, but so narrowly that among all the tests behind "
                "this list, many such would pass by luck alone."
            )
        elif (
            not selection
            and (share := self._curse(np.flatnonzero(self.marked), self._references)) >= _LEAST_CURSE
        ):
            notes.append(f"Luck makes up about {percent(share)} of their measured size: the winner's curse.")
        if exact := int(np.isin(part.places[self.marked], self.scored.table.exact).sum()):
            notes.append(f"The count includes {counted(exact, 'row')} with a standard error of 0.")
        if is_known and part.reference not in part.atoms:
            notes.append(self._without_null(nouns))
        return notes

    def _without_null(self, nouns: str) -> str:
        prior, reference = self.part.prior, self.part.reference_words
        below = 0.5 if prior.family == "flat" else density(prior, [self.part.reference]).cdf[0]
        if not 1e-9 < below < 1 - 1e-9:
            side = "below" if below > 0.5 else "above"
            return f"This prior puts all {nouns} {side} {reference}, so the count follows from it alone."
        remedy = "let it be fitted" if FAMILIES[prior.family].counts else "use one with a point mass"
        return (
            f"This prior puts nothing exactly at {reference}, so a discovery says only which side an effect "
            f"is on, however small it is. If many effects are null, the count can be far too high: {remedy}."
        )

    @cached_property
    def rows(self) -> Indices:
        """Where error rates tie, as they do at 0, the row whose interval is furthest out leads."""
        part = self.part
        with np.errstate(all="ignore"):
            size = np.abs(part["mean"] - self._references) / (part["upper"] - part["lower"])
        return self._leading(np.asarray(part["s_value"], float), -size)

    @property
    def listings(self) -> list[Listing]:
        title = "The discoveries, surest first" if self.marked.any() else "The closest to a discovery"
        return self._listing(
            title, {"Error rate down to here": list(map(chance, self.part["s_value"][self.rows]))}
        )

    def _rule(self, nouns: str) -> str:
        written = self.scored.result.posterior
        if self.mark in written or "s_value" not in written:
            return super()._rule(nouns)
        rule = f"{self.scored.origin.prefix}s_value is at most {1 - self.options.level:g}"
        return f"In the table of results, these are the {nouns} whose {rule}."


class Beats(RowsFinding):
    question, mark, marked_as = "What beats a value?", "beats", "Beats it"
    needs = ("mean", "probability_above", "probability_below", "beats")

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        return scored.by_group(scored.columns["beats"])

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        return f"{_beating(scored, int(cls.strengths(scored).sum()), _answered(scored))}{where}."

    @property
    def line(self) -> float:
        return self.options.threshold or 0.0

    @cached_property
    def answer(self) -> str:
        part, count, is_lower = self.part, int(self.marked.sum()), self.options.lower_is_better
        short = int(
            (part["probability_above" if is_lower else "probability_below"] >= self.options.level).sum()
        )
        unsure = len(part.known) - count - short
        rest = [
            f"{short:,} {verb(short, 'is', 'are')} surely {'above' if is_lower else 'below'} it"
            * bool(short),
            f"{unsure:,} {verb(unsure, 'is', 'are')} too close to call" * bool(unsure),
        ]
        others = ", and ".join(filter(None, rest))
        start = "Of them," if not count else "Of the rest," if short and unsure else "The other"
        return f"{_beating(self.scored, count, len(part.known))}." + f" {start} {others}." * bool(others)

    @property
    def notes(self) -> list[str]:
        return [f"“Surely” is a chance of at least {percent(self.options.level)}."]

    @cached_property
    def rows(self) -> Indices:
        """By how far the interval's nearer end has cleared the value."""
        return self._leading(self.part["upper"] if self.options.lower_is_better else -self.part["lower"])

    @property
    def listings(self) -> list[Listing]:
        side, value = "below" if self.options.lower_is_better else "above", self.units.exact(self.line)
        chances = list(map(chance, self.part[f"probability_{side}"][self.rows]))
        title = (
            f"Surely {side} {value}" if self.marked.any() else f"The closest to being surely {side} {value}"
        )
        return self._listing(title, {f"Chance {side}": chances})


def _answered(scored: Scored) -> int:
    return int(np.count_nonzero(~np.isnan(scored.columns["mean"])))


def _beating(scored: Scored, count: int, rows: int) -> str:
    options, units = scored.request, scored.units
    side = "below" if options.lower_is_better else "above"
    value = "a ratio of " * units.are_ratios + units.exact(options.threshold or 0.0)
    return f"{among(count, rows, scored.noun)} {verb(count, 'is', 'are')} surely {side} {value}"
