"""Estimates, counts and arms, grouped or not, in the one form that findings are read from."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ebshrink.core.arms.pipeline import shrink_arms
from ebshrink.core.arms.table import Arms, read_arms
from ebshrink.core.data.count_table import CountTable, read_either
from ebshrink.core.data.table import Table
from ebshrink.core.in_memory import shrink, shrink_counts, shrink_groups
from ebshrink.core.numerics.arrays import Array, Column, Indices, Mask, quietly
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import is_missing, read_labels
from ebshrink.core.request.options import ArmsRequest, CountsRequest, EstimateRequest, GroupedRequest
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.results import ArmsFit, CountsFit, GroupedFit, GroupFit, UngroupedEstimate
from ebshrink.findings.words import PERCENT, PLAIN, POINTS, RATIOS, Units, shortened

RowsResult: TypeAlias = UngroupedEstimate | GroupedFit | CountsFit | ArmsFit


@dataclass(frozen=True, eq=False)
class Origin:
    """What a table knows of its rows, and a result does not. Names take a while, so they wait for a call."""

    names: Callable[[], Sequence[object] | None] = lambda: None
    noun: str = "row"
    are_ratios: bool = False
    are_percentages: bool = False
    weights: Array | None = None
    # Before the names of the new columns.
    prefix: str = ""
    # The outputs that the user named, which may be more than the result has.
    written: Collection[str] = ()


class Named:
    """A result's rows, by the names that its reader knows."""

    def __init__(self, origin: Origin, count: int) -> None:
        self.origin, self.count = origin, count

    @cached_property
    def _names(self) -> Sequence[object] | None:
        names = self.origin.names()
        if names is not None and len(names) != self.count:
            raise InputError(f"has {len(names):,} labels but the result has {self.count:,} rows", "names")
        # By position, which indexing a pandas column is not.
        return None if names is None else list(names)

    def _name(self, row: int) -> object:
        return None if self._names is None else self._names[row]

    def names_of(self, rows: Iterable[int]) -> list[str]:
        """A row without a name goes by its number, and one that shares its name has that too."""
        given = {row: self._name(row) for row in rows}
        names = ["" if is_missing(name) else shortened(str(name).strip(), 120) for name in given.values()]
        return [
            f"Row {row + 1}" if not name else name if names.count(name) == 1 else f"{name} (row {row + 1})"
            for name, row in zip(names, given, strict=True)
        ]


class Scored(Named):
    """Rows that are not grouped make one group. Columns that the result lacks are worked out on request."""

    def __init__(self, result: RowsResult, origin: Origin) -> None:
        self.result, self.columns = result, dict(result.posterior)
        self.request: EstimateRequest | GroupedRequest | CountsRequest | ArmsRequest = result.request
        groups = getattr(result, "groups", None)
        self.is_grouped = groups is not None
        own: dict[str, Any] = {name: getattr(result, name, None) for name in GroupFit.__dataclass_fields__}
        own["group"] = ""
        self.groups: list[GroupFit] = groups or [GroupFit(**own)]
        super().__init__(origin, sum(each.fit.n for each in self.groups))

    @cached_property
    def arms(self) -> Arms | None:
        return read_arms(self.request) if isinstance(self.request, ArmsRequest) else None

    @cached_property
    def table(self) -> Table:
        if isinstance(self.request, ArmsRequest):
            assert self.arms
            return self.arms.lifts
        return read_either(self.request, getattr(self.request, "group", None))

    @cached_property
    @quietly
    def raw(self) -> Array:
        """Each row's estimate, rate or lift, as it was measured."""
        if self.arms:
            return self.arms.raw[0]
        return self.table.z / self.table.s if isinstance(self.table, CountTable) else self.table.z

    @cached_property
    def is_control(self) -> Mask:
        return self.table.s == 0 if self.arms else np.zeros(self.count, bool)

    @property
    def units(self) -> Units:
        request = self.request
        are_shares = getattr(request, "trials", None) is not None
        are_written = self.origin.are_percentages
        if isinstance(request, ArmsRequest):
            of_means = Units(sign=" points") if are_written else PLAIN
            return PERCENT if request.relative else POINTS if are_shares else of_means
        of_estimates = RATIOS if self.origin.are_ratios else Units(sign="%") if are_written else PLAIN
        return PERCENT if are_shares else of_estimates

    @property
    def effect(self) -> str:
        """The reader's word for one."""
        kinds = {ArmsRequest: "lift", CountsRequest: "rate"}
        return kinds.get(type(self.request), "ratio" if self.origin.are_ratios else "effect")

    @property
    def noun(self) -> str:
        return "arm" if isinstance(self.request, ArmsRequest) else self.origin.noun

    @cached_property
    def _arm_names(self) -> list[tuple[list[str], Indices]]:
        assert isinstance(self.request, ArmsRequest)
        given = (each for each in (self.request.experiment, self.request.arm) if each is not None)
        return [labels for each in given if len((labels := read_labels(each, self.count))[0]) > 1]

    def _name(self, row: int) -> object:
        if self.arms and self._names is None:
            return ": ".join(names[codes[row]] for names, codes in self._arm_names)
        return super()._name(row)

    def by_group(self, values: Array | Mask) -> Array:
        """The sums."""
        owner = self.table.owner
        return np.bincount(np.zeros(self.count, np.intp) if owner is None else owner, values).astype(float)

    def part(self, index: int) -> "Part":
        owner = self.table.owner if self.is_grouped else None
        return Part(self, index, np.arange(self.count) if owner is None else np.flatnonzero(owner == index))

    def complete(self, names: Collection[str]) -> None:
        """Under the result's own priors."""
        if not (absent := [name for name in names if name not in self.columns]):
            return
        request = self.request
        changes: dict[str, Any] = {"outputs": absent, "quantiles": None, "weights": None}
        changes |= {"population": False, "parameter_intervals": False}
        # With very many groups, only a fit that is asked for such columns keeps what they need.
        is_lacking = self.is_grouped and any("uncertainty_omitted" in (it.prior or ()) for it in self.groups)
        if not is_lacking:
            changes |= {
                "mode": None,
                "reference": None,
                "prior": None if self.is_grouped else self.groups[0].prior,
            }
            changes |= {"groups": self.groups if self.is_grouped else None}
        own: dict[str, Any] = {name: value for name, value in changes.items() if hasattr(request, name)}
        again = _SHRINKS[type(request)](replace(request, **own))
        self.columns |= again.posterior
        if is_lacking:
            self.groups = [
                replace(it, prior=new.prior) for it, new in zip(self.groups, again.groups, strict=True)
            ]


_SHRINKS: dict[type, Callable[..., Any]] = {
    EstimateRequest: shrink,
    GroupedRequest: shrink_groups,
    CountsRequest: shrink_counts,
    ArmsRequest: shrink_arms,
}


@dataclass(frozen=True, eq=False)
class Part:
    """One group's rows, at their `places` in the table."""

    scored: Scored
    index: int
    places: Indices

    def __getitem__(self, name: str) -> Column:
        column = self.scored.columns[name]
        return column[self.places] if self.scored.is_grouped else column

    @property
    def group(self) -> GroupFit:
        return self.scored.groups[self.index]

    @property
    def prior(self) -> Prior:
        assert self.group.prior
        return self.group.prior

    @cached_property
    def raw(self) -> Array:
        return self.scored.raw[self.places] if self.scored.is_grouped else self.scored.raw

    @property
    def is_control(self) -> Mask:
        return self.scored.is_control[self.places]

    @cached_property
    def known(self) -> Indices:
        """The rows that have an answer."""
        return np.flatnonzero(~np.isnan(self["mean"]))

    @property
    def centre(self) -> float:
        """What estimates are shrunk towards, or under terms what they would be without."""
        return FAMILIES[self.prior.family].centre(self.prior)

    @property
    def has_own_references(self) -> bool:
        return bool(self.prior.get("reference") == "mode")

    @property
    def reference(self) -> float:
        """What a discovery differs from. The centre stands for the rows' own."""
        return self.centre if self.has_own_references else float(self.prior.get("reference", 0.0))

    @property
    def reference_words(self) -> str:
        units = self.scored.units
        if self.has_own_references:
            return "what the covariates predict"
        if self.scored.effect == "rate" and self.reference == self.centre:
            return f"the average rate of {units.exact(self.reference, 3)}"
        return "a ratio of " * units.are_ratios + units.exact(self.reference)

    @cached_property
    def atoms(self) -> dict[float, float]:
        """The weight of each of the prior's point masses, by place."""
        atoms: dict[float, float] = {}
        for each in self.prior.get("components") or [self.prior]:
            share = 1.0 if each["family"] == "point_mass" else each.get("pi", 0.0)
            if weight := share * each.get("weight", 1.0):
                place = float(each.get("mode", self.centre))
                atoms[place] = atoms.get(place, 0.0) + weight
        return atoms

    def warns(self, *codes: str) -> bool:
        return any(each.code in codes for each in self.group.warnings)

    def names_of(self, rows: Indices) -> list[str]:
        return self.scored.names_of(self.places[rows].tolist())
