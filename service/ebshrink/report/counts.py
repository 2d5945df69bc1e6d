"""Counts as the report shows estimates: each row's estimate is its raw rate, and its effect the true rate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ebshrink.core.data.count_table import CountTable, read_counts
from ebshrink.core.in_memory import shrink_counts
from ebshrink.core.numerics.arrays import Array, Indices, quietly
from ebshrink.core.priors.families.registry import COUNT_FAMILIES, model_of
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import CountsRequest
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.results import CountsFit, UngroupedEstimate
from ebshrink.report.findings import Findings
from ebshrink.report.text import number

# About this many rows are simulated, to show what the prior predicts.
_SIMULATED_ROWS = 200_000
# NumPy draws no Poisson count with a much larger mean.
_MOST_EXPECTED = 1e18


@dataclass(frozen=True, eq=False)
class RawRates(UngroupedEstimate):
    """`s` is the standard error that a row would have at the prior's mean rate."""

    table: CountTable = field(repr=False, kw_only=True)

    @cached_property
    def mean_rate(self) -> float:
        return COUNT_FAMILIES[self.prior.family].centre(self.prior)

    @cached_property
    @quietly
    def z(self) -> Array:
        return self.table.z / self.table.s

    @cached_property
    @quietly
    def s(self) -> Array:
        variance = COUNT_FAMILIES[self.prior.family].distribution.slope(np.array(self.mean_rate))
        return np.sqrt(np.maximum(variance, np.finfo(float).eps * self.mean_rate) / self.table.s)


@dataclass(frozen=True, eq=False)
class CountFindings(Findings):
    result: RawRates
    estimate, effect, centre = "Raw rate", "rate", "mean"

    @property
    def mode(self) -> float:
        return self.result.mean_rate

    @cached_property
    def used(self) -> Indices:
        return np.flatnonzero(np.isfinite(self.result.z))

    @property
    def has_wide_centre(self) -> bool:
        """Counts have no standard errors that could be too small."""
        return False

    @property
    def _kind(self) -> str:
        return self.result.table.kind.field

    @property
    def _overall(self) -> Prior:
        return self.prior.replace(terms=None, depends_on=None)

    def _scored(self, request: object, **options: object) -> dict[str, Array]:
        fixed = {"prior": self.prior, "groups": None, "quantiles": None, "parameter_intervals": False}
        return shrink_counts(restated(request, CountsRequest, **fixed | options)).posterior

    @quietly
    def scored_at(self, z: Array, s: Array | float, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The posterior mean at these raw rates, for the median exposure. The counts need not be whole."""
        kind, exposure = self.result.table.kind, np.full(len(z), np.median(self.result.table.s[self.used]))
        rates = np.where((z >= 0) & (z <= kind.greatest), z, np.nan)
        return {"mean": model_of(self._overall).given(kind.of(rates * exposure, exposure)).mean}

    def simulated(self) -> tuple[Array, Array]:
        rng, result = np.random.default_rng(0), self.result
        rows = self.used[np.linspace(0, len(self.used), _SIMULATED_ROWS, endpoint=False).astype(np.intp)]
        exposure = result.table.s[rows]

        def distances(rates: Array | float) -> Array:
            if self._kind == "trials":
                events = rng.binomial(exposure.astype(np.int64), rates)
            else:
                events = rng.poisson(np.minimum(rates * exposure, _MOST_EXPECTED))
            return (events / exposure - self.mode) / result.s[rows]

        return distances(model_of(self._overall).slab.sample(rng, len(rows))), distances(self.mode)

    def precision_cells(self, rows: Indices) -> tuple[str, list[str]]:
        table = self.result.table
        # Trials are whole, and shown so.
        digits = 15 if self._kind == "trials" else 4
        cells = [f"{table.z[row]:,.0f} / {number(table.s[row], digits)}" for row in rows]
        return f"Events / {self._kind}", cells


def findings_of(
    result: UngroupedEstimate | CountsFit,
    names: Sequence[object] | None = None,
    places: Indices | None = None,
) -> Findings:
    if not isinstance(result, CountsFit):
        return Findings(result, names, places)
    if result.prior is None or result.fit is None:
        raise InputError("a result with groups has no one plot: use ebshrink.report.page.report_html")
    fields = {name: getattr(result, name) for name in ("prior", "fit", "posterior", "warnings", "request")}
    return CountFindings(RawRates(**fields, table=read_counts(result.request)), names, places)
