"""What the effects add up to, and how much they vary."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.core.request.inputs import numbers
from ebshrink.core.request.results import GroupFit, Population
from ebshrink.findings.finding import CLOSEST_ROWS, SHOWN_ROWS, Listing, RowsFinding
from ebshrink.findings.scored import Scored
from ebshrink.findings.words import Units, counted, number, percent, plural


def _clearances(figures: Iterable[tuple[float, float, float] | None]) -> Array:
    """Each value over its distance from the end of its interval that faces 0. So above 1, that excludes 0."""
    value, lower, upper = np.array([each or (0.0, -1.0, 1.0) for each in figures]).T
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(value / (value - np.where(value > 0, lower, upper))))


def _weights(scored: Scored) -> Array:
    given = scored.origin.weights
    if given is None:
        given = numbers(getattr(scored.request, "weights", 1.0), "weights", scored.count)
    return np.where(np.isnan(scored.columns["mean"]) | scored.is_control, 0.0, given)


def _reference(group: GroupFit) -> float:
    reference = group.prior.get("reference", 0.0) if group.prior else 0.0
    return 0.0 if reference == "mode" else float(reference)


def _beyond_reference(group: GroupFit, weight: float) -> tuple[float, float, float] | None:
    """Where 1 stands for no effect, it is the differences from 1 that add up."""
    total, nothing = group.total, weight * _reference(group)
    return (total["mean"] - nothing, total["lower"] - nothing, total["upper"] - nothing) if total else None


class AddsUp(RowsFinding):
    question, needs, marked_as = "What do they add up to?", ("mean",), "In the total"

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        sizes = scored.by_group(_weights(scored)).tolist()
        return _clearances(map(_beyond_reference, scored.groups, sizes))

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        if not where:
            return "In no group is the total clearly a gain or a loss."
        return f"The total is clearly a gain or a loss{where.removeprefix(',')}."

    @cached_property
    def _weights(self) -> Array:
        return _weights(self.scored)[self.part.places]

    @cached_property
    def marked(self) -> Mask:
        return np.not_equal(self._weights, 0)

    @property
    def _is_weighted(self) -> bool:
        return bool((self._weights[self.marked] != 1).any())

    @cached_property
    def answer(self) -> str:
        part, count, units = self.part, int(self.marked.sum()), self.units
        total, reference = _beyond_reference(part.group, float(self._weights.sum())), _reference(part.group)
        if not (total and count):
            return f"No {self.scored.noun} has a weight in the total."
        raw = float(self._weights[self.marked] @ (part.raw[self.marked] - reference))
        chosen = "chosen " * (count < len(part.known) - int(part.is_control[part.known].sum()))
        what = f"differences from {part.reference_words}" if reference else plural(self.scored.effect)
        stated = units.stated(*total, self.options.level)
        action = "multiply to" if units.are_ratios else "add up to"
        return (
            f"{'With their weights, the' if self._is_weighted else 'The'} true {what} of the "
            f"{counted(count, chosen + self.scored.noun)} {action} {stated}. "
            f"As measured, they {action} {units.about(raw, total[2] - total[1])}."
        )

    @property
    def notes(self) -> list[str]:
        notes = ["Rows that are chosen for their results were partly lucky. The true total leaves luck out."]
        controls = (
            self.scored.arms.control[self.part.places[self.marked]].tolist() if self.scored.arms else []
        )
        has_rivals = len(set(controls)) < len(controls)
        return (
            notes + ["Some of these arms are rivals in one experiment, and could not all ship."] * has_rivals
        )

    @cached_property
    def rows(self) -> Indices:
        return (
            self._leading(-np.abs(self._weights * self.part["mean"]))
            if self.marked.any()
            else np.zeros(0, int)
        )

    @property
    def listings(self) -> list[Listing]:
        own = {"Weight": [number(each, 4) for each in self._weights[self.rows]]} if self._is_weighted else {}
        return self._listing("What makes up the total, largest first", own)


def _in_words(found: Population, units: Units, effect: str, level: float) -> str:
    if np.isnan(found.mean.estimate):
        return "One row cannot show how effects vary."
    # A spread of percentages is in points.
    in_points = replace(units, sign=" points") if units.sign else units
    mean = units.stated(found.mean.estimate, found.mean.lower, found.mean.upper, level)
    sd = in_points.stated(found.sd.estimate, found.sd.lower, found.sd.upper, level)
    left = "Beyond what the covariates explain, they" if found.explained_sd is not None else "They"
    average = f"The true {plural(effect)} average {mean}."
    if not found.sd.estimate:
        most = in_points.about(found.sd.upper, found.sd.upper)
        what = "the typical factor between them" if units.are_ratios else "their standard deviation"
        return f"{average} {left} show no sign of varying, though {what} could be up to {most}."
    spread = f"by a typical factor of {sd}" if units.are_ratios else f"with a standard deviation of {sd}"
    return f"{average} {left} vary {spread}."


class Varies(RowsFinding):
    question, needs = "How much do the effects vary?", ("mean",)

    @classmethod
    def strengths(cls, scored: Scored) -> Array:
        sds = (each.population.sd if each.population else None for each in scored.groups)
        return _clearances((it.estimate, it.lower, it.upper) if it and it.lower else None for it in sds)

    @classmethod
    def overall(cls, scored: Scored, where: str) -> str:
        effects = plural(scored.effect)
        if not where:
            return f"In no group do the true {effects} clearly vary."
        return f"The true {effects} clearly vary{where.removeprefix(',')}."

    @property
    def _found(self) -> Population:
        assert self.part.group.population
        return self.part.group.population

    @property
    def line(self) -> float | None:
        return None if np.isnan(self._found.mean.estimate) else self._found.mean.estimate

    @cached_property
    def answer(self) -> str:
        return _in_words(self._found, self.units, self.scored.effect, self.options.level)

    @property
    def notes(self) -> list[str]:
        found, level = self._found, self.options.level
        if self.line is None:
            return []
        lower, upper = found.new_effect.lower, found.new_effect.upper
        left = " that the covariates leave" * (found.explained_sd is not None)
        centre, is_held = self.part.centre, "mode_se" not in self.part.prior and self.scored.effect != "rate"
        is_apart = is_held and abs(centre - found.mean.estimate) > (found.mean.upper - found.mean.lower) / 4
        return [
            f"With a chance of {percent(level)}, one more {self.scored.noun} would have a true "
            f"{self.scored.effect} from {self.units.span(lower, upper, upper - lower)}.",
            f"Of the variation in the estimates{left}, {percent(round(found.i_squared, 3))} is real, and the "
            "rest is noise. That share is known as I².",
            *[f"The rows below are shrunk towards {self.units.exact(centre)}, and not that average."]
            * is_apart,
        ]

    @cached_property
    def rows(self) -> Indices:
        known = self.part.known[~self.part.is_control[self.part.known]]
        rows = known[np.argsort(-self.part["mean"][known], kind="stable")]
        return (
            rows
            if len(rows) <= 2 * SHOWN_ROWS
            else np.append(rows[: CLOSEST_ROWS // 2], rows[-CLOSEST_ROWS // 2 :])
        )

    @property
    def listings(self) -> list[Listing]:
        is_cut = len(self.rows) == CLOSEST_ROWS < self.part.group.fit.n_used
        title = "The highest and the lowest" if is_cut else "From the highest to the lowest"
        return self._listing(title, {}, 2 * SHOWN_ROWS)
