"""What the plots and the text say about one fit, whichever columns the caller asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.outputs.columns import running_means
from ebshrink.core.prior import Prior
from ebshrink.estimation import estimate
from ebshrink.report.text import number
from ebshrink.results import Estimate

DISCOVERY_LEVEL = 0.05
TOP_ROWS = 15
# Beyond this a fit is too certain to move an interval, and too slow to repeat for one.
MOST_ROWS_REFITTED = 20_000


@dataclass(frozen=True, eq=False)
class Intervals:
    """For the top rows. `label` names them, and `note` says what they allow for."""

    lower: Array
    upper: Array
    label: str
    note: str


@dataclass(frozen=True, eq=False)
class Findings:
    """`level` is that of the result's own intervals, where it is known.

    `places` are the rows' positions in the caller's table, when the result holds only some of it.
    """

    result: Estimate
    names: Sequence[object] | None = None
    level: float | None = None
    places: Indices | None = None

    @property
    def prior(self) -> Prior:
        return self.result.prior

    @property
    def mode(self) -> float:
        return float(self.prior.mode)

    @property
    def mode_text(self) -> str:
        """With enough digits to place it among the rows."""
        size = abs(self.mode) / self.median_s if self.mode and len(self.used) else 0
        return number(self.mode, int(np.clip(np.log10(size + 1) + 3, 4, 12)))

    @cached_property
    def used(self) -> Indices:
        """The rows that are neither missing nor exact."""
        z, s = self.result.z, self.result.s
        return np.flatnonzero(np.isfinite(z) & np.isfinite(s) & (s > 0))

    @cached_property
    def z(self) -> Array:
        return self.result.z[self.used]

    @cached_property
    def s(self) -> Array:
        return self.result.s[self.used]

    @cached_property
    def median_s(self) -> float:
        return float(np.median(self.s))

    @cached_property
    def has_one_s(self) -> bool:
        return bool(self.s.min() == self.s.max())

    @cached_property
    def columns(self) -> dict[str, Array]:
        """`mean`, `lfsr` and `s_value` for every row, beside any that the result came with."""
        result, columns = self.result, dict(self.result.posterior)
        if absent := [name for name in ("mean", "lfsr") if name not in columns]:
            columns |= estimate(result.z, result.s, prior=self.prior, outputs=absent).posterior
        if "s_value" not in columns:
            columns["s_value"] = running_means(columns["lfsr"])
        return columns

    @cached_property
    def is_discovery(self) -> np.ndarray:
        return self.columns["s_value"] <= DISCOVERY_LEVEL

    @cached_property
    def top(self) -> Indices:
        """The used rows whose sign is surest. Where lfsr ties, as it does at 0, the larger |z|/s leads."""
        lfsr = self.columns["lfsr"][self.used]
        last = min(TOP_ROWS, len(lfsr)) - 1
        rivals = np.flatnonzero(lfsr <= np.partition(lfsr, last)[last])
        size = np.abs(self.z[rivals] - self.mode) / self.s[rivals]
        return self.used[rivals[np.lexsort((-size, lfsr[rivals]))[:TOP_ROWS]]]

    @cached_property
    def intervals(self) -> Intervals | None:
        """None where the only interval to be had is a fitted point mass's, which would claim certainty."""
        result, top, fitted = self.result, self.top, self.result.fit.fitted

        def of(source: Estimate, rows: Indices | slice, label: str, note: str) -> Intervals:
            return Intervals(source.posterior["lower"][rows], source.posterior["upper"][rows], label, note)

        if {"lower", "upper"} <= result.posterior.keys():
            label = f"{100 * self.level:g}% interval" if self.level else "Interval"
            return of(result, top, label, "Intervals are the columns lower and upper.")
        # A family without pi that finds no signal returns point_mass, and its own name is lost.
        is_family_known = self.prior.family != "point_mass" or fitted == ["mode"]
        if fitted and is_family_known and len(self.used) <= MOST_ROWS_REFITTED:
            refitted = estimate(result.z, result.s, prior=_reopened(result), outputs=["lower", "upper"])
            return of(refitted, top, "95% interval", "Intervals allow for the uncertainty of the fit.")
        if fitted and self.is_all_null:
            return None
        scored = estimate(result.z[top], result.s[top], prior=self.prior, outputs=["lower", "upper"])
        return of(scored, slice(None), "95% interval", "Intervals take the prior as known.")

    @cached_property
    def atoms(self) -> dict[float, float]:
        """The weight of each of the prior's point masses, by place."""
        atoms: dict[float, float] = {}
        for part in self.prior.get("components") or [self.prior]:
            share = 1.0 if part["family"] == "point_mass" else part.get("pi", 0.0)
            if weight := share * part.get("weight", 1.0):
                place = float(part.get("mode", self.mode))
                atoms[place] = atoms.get(place, 0.0) + weight
        return atoms

    @property
    def null_share(self) -> float:
        return self.atoms.get(self.mode, 0.0)

    @property
    def is_all_null(self) -> bool:
        return self.null_share >= 1

    def row_number(self, row: int) -> int:
        """The row's number in the caller's table, from 1."""
        return 1 + int(row if self.places is None else self.places[row])

    def name(self, row: int) -> str:
        given = None if self.names is None else self.names[self.row_number(row) - 1]
        return ("" if given is None else str(given).strip()) or f"Row {self.row_number(row)}"


def _reopened(result: Estimate) -> Prior:
    """The prior as it was before the fit."""
    prior, fitted = result.prior, result.fit.fitted
    if "weights" in fitted:
        prior = prior.replace(components=[each.replace(weight=None) for each in prior.components])
    return prior.replace(**{name: "estimate" if name == "mode" else None for name in fitted if name in prior})
