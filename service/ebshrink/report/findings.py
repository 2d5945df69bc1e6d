"""What the plots and the text say about one fit, whichever columns the caller asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ebshrink.core.arrays import Array, Indices
from ebshrink.core.in_memory import shrink
from ebshrink.core.prior import Prior
from ebshrink.core.request import EstimateRequest, Options, restated
from ebshrink.core.results import UngroupedEstimate
from ebshrink.report.text import number

DISCOVERY_LEVEL = 0.05
TOP_ROWS = 15


@dataclass(frozen=True, eq=False)
class Intervals:
    """For the top rows. `label` names them, and `note` says what they allow for."""

    lower: Array
    upper: Array
    label: str
    note: str


@dataclass(frozen=True, eq=False)
class Findings:
    """`places` are the rows' positions in the caller's table, when the result holds only some of it."""

    result: UngroupedEstimate
    names: Sequence[object] | None = None
    places: Indices | None = None

    @property
    def prior(self) -> Prior:
        return self.result.prior

    @property
    def mode(self) -> float:
        return float(self.prior.mode)

    @property
    def reference(self) -> float:
        """What a discovery differs from."""
        return float(self.prior.get("reference", 0.0))

    @property
    def mode_text(self) -> str:
        return self.placed_text(self.mode)

    def placed_text(self, place: float) -> str:
        """With enough digits to place it among the rows."""
        size = abs(place) / self.median_s if place and len(self.used) else 0
        return number(place, int(np.clip(np.log10(size + 1) + 3, 4, 12)))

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
        columns = self.result.posterior
        absent = [name for name in ("mean", "lfsr", "s_value") if name not in columns]
        return columns | self._scored(self.result.request, outputs=absent) if absent else columns

    def _scored(self, request: EstimateRequest, **options: object) -> dict[str, Array]:
        fixed = vars(Options(prior=self.prior)) | options
        return shrink(restated(request, EstimateRequest, **fixed)).posterior

    def scored_at(self, z: Array, s: Array | float, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The columns that rows at these places would get."""
        return self._scored(EstimateRequest(z, s), outputs=outputs)

    @cached_property
    def is_discovery(self) -> np.ndarray:
        return self.columns["s_value"] <= DISCOVERY_LEVEL

    @cached_property
    def top(self) -> Indices:
        """The used rows whose sign is surest. Where lfsr ties, as it does at 0, the larger |z|/s leads."""
        lfsr = self.columns["lfsr"][self.used]
        last = min(TOP_ROWS, len(lfsr)) - 1
        rivals = np.flatnonzero(lfsr <= np.partition(lfsr, last)[last])
        size = np.abs(self.z[rivals] - self.reference) / self.s[rivals]
        return self.used[rivals[np.lexsort((-size, lfsr[rivals]))[:TOP_ROWS]]]

    @cached_property
    def intervals(self) -> Intervals:
        columns, level = self.result.posterior, self.result.request.level
        if not {"lower", "upper"} <= columns.keys():
            columns = self._scored(self.result.request, outputs=["lower", "upper"], level=level)
        is_known = "uncertainty" not in self.prior
        note = "take the prior as known" if is_known else "allow for the uncertainty of the fit"
        lower, upper = columns["lower"][self.top], columns["upper"][self.top]
        return Intervals(lower, upper, f"{100 * level:g}% interval", f"Intervals {note}.")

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
