"""What the plots and the text say about one fit, whichever columns the caller asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ebshrink.core.data.points import Points
from ebshrink.core.data.table import optional_columns, read_rows
from ebshrink.core.fit.overstated import is_overdispersed
from ebshrink.core.fit.selected import contradiction, selection_in
from ebshrink.core.in_memory import shrink
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array, Column, Indices, Mask
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.inputs import is_missing
from ebshrink.core.request.options import EstimateRequest, Options
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.results import UngroupedEstimate
from ebshrink.report.text import measured, number

TOP_ROWS = 15
_NEEDED = ("mean", "lfsr", "s_value", "lower", "upper")


def reference_of(prior: Prior) -> float:
    """Under terms that move the mode it may be each row's own, for which the overall mode stands."""
    reference = prior.get("reference", 0.0)
    return float(prior.mode if reference == "mode" else reference)


def discoveries(columns: Mapping[str, Column], level: float) -> Mask:
    return columns["s_value"] <= 1 - level


def discovery_rule(level: float) -> str:
    return f"s_value ≤ {1 - level:g}"


@dataclass(frozen=True, eq=False)
class Findings:
    """`places` are the rows' positions in the caller's table, when the result holds only some of it."""

    result: UngroupedEstimate
    names: Sequence[object] | None = None
    places: Indices | None = None
    # What the plots call a row's estimate, its effect, and the place that it is shrunk towards.
    estimate, effect, centre = "Estimate", "effect", "mode"

    @property
    def prior(self) -> Prior:
        return self.result.prior

    @property
    def mode(self) -> float:
        return float(self.prior.mode)

    @property
    def reference(self) -> float:
        """What a discovery differs from."""
        return reference_of(self.prior)

    @property
    def has_own_references(self) -> bool:
        return bool(self.prior.get("reference") == "mode")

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
        table = read_rows(self.result.request)
        return np.arange(len(table)) if table.usable is None else table.usable

    @cached_property
    def z(self) -> Array:
        return self.result.z[self.used]

    @cached_property
    def _student(self) -> StudentRows | None:
        """The used rows with their errors moderated, if those are estimates."""
        if not {"df", "sample_size"} & set(optional_columns(self.result.request)):
            return None
        rows = read_rows(self.result.request).rows(self.used)
        assert isinstance(rows, StudentRows)
        moderated = Noise.of(self.noise | {"inflation": 1.0}).applied(rows)
        assert isinstance(moderated, StudentRows)
        return moderated

    @cached_property
    def s(self) -> Array:
        return self.result.s[self.used] if self._student is None else self._student.s

    @cached_property
    def df(self) -> float | None:
        """That of a typical row."""
        return None if self._student is None else float(np.median(self._student.df))

    @cached_property
    def noise(self) -> NoiseFields:
        return dict(self.prior.get("noise", {}))

    @property
    def inflation(self) -> float:
        return float(self.noise.get("inflation", 1.0))

    @cached_property
    def selection(self) -> NoiseFields:
        """The fields of the prior's own, unless these rows cannot have come through it."""
        fields = selection_in(self.noise)
        return {} if not fields or contradiction(NormalRows(self.z, self.s), fields) else fields

    @property
    def has_wide_centre(self) -> bool:
        rows = read_rows(self.result.request).seen(Noise.of(self.noise), self.used).shifted(self.mode)
        return not self.selection and is_overdispersed(Points(rows, np.ones(len(rows))))

    @cached_property
    def median_s(self) -> float:
        return float(np.median(self.s))

    @cached_property
    def has_one_s(self) -> bool:
        return bool(self.s.min() == self.s.max())

    @property
    def level(self) -> float:
        return self.result.request.level

    @property
    def is_prior_known(self) -> bool:
        """Whether intervals and error rates take it as exact, as they do one that was given."""
        return "uncertainty" not in self.prior

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those that a report needs, beside any that the result came with."""
        columns = self.result.posterior
        absent = [
            name for name in (*_NEEDED, *["prior_mode"] * self.has_own_references) if name not in columns
        ]
        return (
            columns | self._scored(self.result.request, outputs=absent, level=self.level)
            if absent
            else columns
        )

    def _scored(self, request: EstimateRequest, **options: object) -> dict[str, Array]:
        fixed = vars(Options(prior=self.prior)) | options
        return shrink(restated(request, EstimateRequest, **fixed)).posterior

    def scored_at(self, z: Array, s: Array | float, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The columns that rows at these places would get under the overall prior."""
        overall = self.prior.replace(terms=None, depends_on=None)
        return self._scored(
            EstimateRequest(z, s, df=self.df), outputs=outputs, prior=overall, moderated=self.df is not None
        )

    def simulated(self) -> tuple[Array, Array] | None:
        """Draws of (z − mode) / s under the prior and under noise alone, unless a formula serves."""
        return None

    def precision_cells(self, rows: Indices) -> tuple[str, list[str]]:
        """A heading, and for each of these rows how precise it is."""
        return "Standard error", [measured(s, s) for s in self.result.s[rows]]

    @cached_property
    def is_discovery(self) -> Mask:
        return discoveries(self.columns, self.level)

    @property
    def is_above(self) -> Mask:
        """Each row's side of the reference. A mean that is exactly there leaves it to the estimate."""
        mean = self.columns["mean"]
        reference = self.columns["prior_mode"] if self.has_own_references else self.reference
        return np.where(mean == reference, self.result.z, mean) > reference

    @cached_property
    def top(self) -> Indices:
        """The used rows whose side is surest. Where s_value ties, as it does at 0, the larger |z|/s leads."""
        rate = self.columns["s_value"][self.used]
        last = min(TOP_ROWS, len(rate)) - 1
        rivals = np.flatnonzero(rate <= np.partition(rate, last)[last])
        size = np.abs(self.z[rivals] - self.reference) / self.s[rivals]
        return self.used[rivals[np.lexsort((-size, rate[rivals]))[:TOP_ROWS]]]

    @property
    def interval_label(self) -> str:
        return f"{100 * self.level:g}% interval"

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

    def row_number(self, row: int) -> int:
        """The row's number in the caller's table, from 1."""
        return 1 + int(row if self.places is None else self.places[row])

    def names_of(self, rows: Indices) -> list[str]:
        """A row without a name goes by its number, and one that shares its name has that too."""
        numbers = [self.row_number(row) for row in rows]
        given = (None if self.names is None else self.names[number - 1] for number in numbers)
        names = ["" if is_missing(name) else str(name).strip() for name in given]
        return [
            f"Row {number}" if not name else name if names.count(name) == 1 else f"{name} (row {number})"
            for name, number in zip(names, numbers, strict=True)
        ]
