"""Who leads a league, and which arm to ship."""

from functools import cached_property

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.core.outputs.registry import FAIR_CHANCE, RANK_OUTPUTS
from ebshrink.findings.finding import MOST_ROWS, Listing, RowsFinding
from ebshrink.findings.scored import Scored
from ebshrink.findings.words import among, chance, counted, percent, some, verb


class Leads(RowsFinding):
    question, needs, mark, marked_as = "Who leads?", ("mean", *RANK_OUTPUTS), "contender", "Fair chance"

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        return _is_contest(scored) * scored.by_group(
            scored.columns["probability_top"] >= scored.request.level
        )

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        sure, fair = (
            int(cls.strengths(scored).sum()),
            int(scored.by_group(scored.columns["contender"]) @ _is_contest(scored)),
        )
        others = f"{'Another' if sure else 'But'} {fair - sure:,} {verb(fair - sure, 'has', 'have')}"
        rows = counted(sure, scored.noun) if sure else f"No {scored.noun}"
        return (
            f"{rows} {verb(sure, 'is', 'are')} surely {_place(scored)} of {verb(sure, 'its', 'their')} group"
            f"{where}." + f" {others} a fair chance." * (fair > sure)
        )

    @property
    def line(self) -> None:
        return None

    @cached_property
    def rows(self) -> Indices:
        return self._leading(-self.part["probability_top"].round(2), self.part["rank"])

    @cached_property
    def answer(self) -> str:
        chances, rows, place = self.part["probability_top"], self.rows, _place(self.scored)
        field = counted(len(self.part.known), self.scored.noun)
        if len(self.part.known) <= _top(self.scored):
            return f"With only {field}, there is no contest to be {place}."
        sure = rows[chances[rows] >= self.options.level]
        count = int((chances >= self.options.level).sum())
        if count:
            names = self.part.names_of(sure[:4])
            first = f"Of {field}, {some(names)} {verb(count, 'is', 'are')} surely {place}."
            if count > len(names):
                first = f"{count:,} of {field} are surely {place}, led by {names[0]}."
        else:
            (name,), best = self.part.names_of(rows[:1]), chance(chances[rows[0]])
            first = f"Of {field}, none is surely {place}, and {name} has the best chance, at {best}."
        others = max(int(self.marked.sum()) - max(count, 1), 0)
        if not others:
            return f"{first} No other has a fair chance." if self.marked.any() else first
        return f"{first} Another {others:,} {verb(others, 'has', 'have')} a fair chance."

    @property
    def notes(self) -> list[str]:
        order = "lowest" if self.options.lower_is_better else "highest"
        return [
            f"The {order} true {self.scored.effect} ranks first. “Surely” is a chance of at least "
            f"{percent(self.options.level)}, and a fair chance is at least {percent(FAIR_CHANCE)}."
        ]

    @property
    def listings(self) -> list[Listing]:
        part, rows = self.part, self.rows
        ends = zip(part["rank_lower"][rows], part["rank_upper"][rows], strict=True)
        own = {
            "Chance": list(map(chance, part["probability_top"][rows])),
            "Likely ranks": [f"{low:,.0f}" + f" to {high:,.0f}" * bool(high > low) for low, high in ends],
        }
        who = "All with a fair chance" if self.marked.any() else "The best chances"
        return self._listing(f"{who} of being {_place(self.scored)}", own, MOST_ROWS, own_first=True)


def _top(scored: Scored) -> int:
    return getattr(scored.request, "top", None) or 1


def _is_contest(scored: Scored) -> Mask:
    """For each group, whether some row must miss the top."""
    return scored.by_group(~np.isnan(scored.columns["mean"])) > _top(scored)


def _place(scored: Scored) -> str:
    top, is_lower = _top(scored), scored.request.lower_is_better
    if top == 1:
        return "the lowest" if is_lower else "the highest"
    return f"in the {'lowest' if is_lower else 'top'} {top:,}"


class Ship(RowsFinding):
    question, mark, marked_as = "Which arm should ship?", "ship", "To ship"
    needs = ("mean", "lower", "upper", "probability_best", "ship")

    @staticmethod
    def _is_winner(scored: Scored) -> Mask:
        """An arm that is to ship, and is not its control."""
        return np.asarray(scored.columns["ship"] & ~scored.is_control)

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        is_sure = scored.columns["probability_best"] >= scored.request.level
        return scored.by_group(cls._is_winner(scored) & is_sure)

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        sure = int(cls.strengths(scored).sum())
        winners = counted(sure, "arm") if sure else "No arm"
        return f"{winners} {verb(sure, 'is a sure winner', 'are sure winners')}{where}."

    @cached_property
    def marked(self) -> Mask:
        return self._is_winner(self.scored)[self.part.places]

    @property
    def line(self) -> float:
        return self.part.reference if self.options.threshold is None else self.options.threshold

    @cached_property
    def _experiments(self) -> int:
        return int(self.part["ship"].sum())

    @cached_property
    def rows(self) -> Indices:
        chances, known = self.part["probability_best"], self.part.known
        if self._experiments == 1:
            return known[np.argsort(-chances[known], kind="stable")[:MOST_ROWS]]
        return self._leading(np.where(self.part.is_control, 0.0, -chances))

    @cached_property
    def answer(self) -> str:
        part, count, level = self.part, int(self.marked.sum()), self.options.level
        chances, goal = part["probability_best"], "beat the control"
        goal += f" by more than {self.units.exact(abs(self.line))}" * (self.options.better * self.line > 0)
        if self._experiments > 1:
            sure = int((self.marked & (chances >= level)).sum())
            first = among(count, self._experiments, "experiment")
            second = (
                f" {sure or 'None'} of those {verb(sure, 'is a sure winner', 'are sure winners')}."
                * bool(count)
            )
            return f"{first} {verb(count, 'has', 'have')} an arm that is expected to {goal}.{second}"
        others = part.known[~part.is_control[part.known]]
        row = others[np.argmax(self.options.better * part["mean"][others])]
        (name,) = part.names_of(np.array([row]))
        lift = self.units.stated(part["mean"][row], part["lower"][row], part["upper"][row], level)
        figures = f"a lift of about {lift}, and its chance of being the best arm is {chance(chances[row])}"
        if not count:
            return f"Keep the control: no arm is expected to {goal}. The closest, {name}, has {figures}."
        verdict = f"Ship {name}." if chances[row] >= level else f"{name} is the best bet, but no sure winner."
        return f"{verdict} It has {figures}."

    @property
    def notes(self) -> list[str]:
        return [
            "A lift is the difference from the control"
            + (", as a share of it" if getattr(self.options, "relative", False) else "")
            + (", and a lower one is better. " if self.options.lower_is_better else ". ")
            + f"A sure winner has a chance of at least {percent(self.options.level)} of being the best arm."
        ]

    @property
    def listings(self) -> list[Listing]:
        own = {"Chance of being best": list(map(chance, self.part["probability_best"][self.rows]))}
        title = "The arms to ship, surest first" if self.marked.any() else "The closest to shipping"
        return self._listing("The arms" if self._experiments == 1 else title, own, own_first=True)

    def _rule(self, nouns: str) -> str:
        if self._experiments == 1:
            return super()._rule(nouns).replace("these arms", "the arm to ship")
        return super()._rule(f"{nouns}, and for the control of every other experiment")
