"""One group's rows beside their prior, as the plots and the account of the fit need them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ebshrink.core.data.count_table import CountTable
from ebshrink.core.data.points import Points
from ebshrink.core.fit.overstated import is_overdispersed
from ebshrink.core.fit.selected import contradiction, selection_in
from ebshrink.core.in_memory import shrink
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, quietly
from ebshrink.core.priors.families.registry import COUNT_FAMILIES, model_of
from ebshrink.core.request.options import EstimateRequest
from ebshrink.core.request.prior_fields import ArmFields
from ebshrink.findings.finding import RowsFinding

_SIMULATED_ROWS = 200_000
# NumPy's Poisson sampler refuses much more.
_MOST_EXPECTED = 1e18


class FitView:
    """`used` are the rows of the group that are neither missing nor exact. Other arrays are of just those."""

    # What the plots call a row's estimate, and the place that it is shrunk towards.
    estimate, centre = "Estimate", "centre"

    def __init__(self, finding: RowsFinding) -> None:
        self.finding, self.part, self.units = finding, finding.part, finding.units
        self.prior, self.mode, self.atoms = self.part.prior, self.part.centre, self.part.atoms
        self.table, self.effect = finding.scored.table, finding.scored.effect
        self.noise: NoiseFields = dict(self.prior.get("noise", {}))
        self.inflation = float(self.noise.get("inflation", 1.0))
        self._overall = self.prior.replace(terms=None, depends_on=None, arms=None)

    @cached_property
    def used(self) -> Indices:
        usable = self.table.usable
        places = self.part.places
        return np.arange(len(places)) if usable is None else np.flatnonzero(np.isin(places, usable))

    @cached_property
    def _places(self) -> Indices:
        return self.part.places[self.used]

    @property
    def _unit(self) -> Floats:
        """What a row is divided by, to follow the prior."""
        return 1.0

    @cached_property
    def z(self) -> Array:
        return self.table.z[self._places] / self._unit

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.part["mean"][self.used] / self._unit)

    @cached_property
    def _student(self) -> StudentRows | None:
        """The rows with their errors moderated, if those are estimates."""
        if not isinstance(rows := self.table.rows(self._places), StudentRows):
            return None
        moderated = Noise.of(self.noise | {"inflation": 1.0}).applied(rows)
        assert isinstance(moderated, StudentRows)
        return moderated

    @cached_property
    def s(self) -> Array:
        return self.table.s[self._places] / self._unit if self._student is None else self._student.s

    @cached_property
    def df(self) -> float | None:
        """That of a typical row."""
        return None if self._student is None else float(np.median(self._student.df))

    @cached_property
    def median_s(self) -> float:
        return float(np.median(self.s))

    @cached_property
    def has_one_s(self) -> bool:
        return bool(self.s.min() == self.s.max())

    @cached_property
    def selection(self) -> NoiseFields:
        """The fields of the prior's own, unless these rows cannot have come through it."""
        fields = selection_in(self.noise)
        return {} if not fields or contradiction(NormalRows(self.z, self.s), fields) else fields

    @property
    def has_wide_centre(self) -> bool:
        rows = self.table.seen(Noise.of(self.noise), self._places).shifted(self.mode)
        return not self.selection and is_overdispersed(Points(rows, np.ones(len(rows))))

    @property
    def at_mode(self) -> str:
        """Where the point mass lies. A fitted centre is never exact."""
        if mode_se := self.prior.get("mode_se"):
            return f"at the centre, about {self.units.about(self.mode, 4 * mode_se)}"
        return f"exactly {'a ratio of ' * self.units.are_ratios}{self.units.exact(self.mode, 12)}"

    def scored_at(self, z: Array, s: Floats, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The columns that rows at these places would get under the overall prior."""
        is_student = self.df is not None
        request = EstimateRequest(
            z, s, df=self.df, moderated=is_student, prior=self._overall, outputs=outputs
        )
        return shrink(request).posterior

    def simulated(self) -> tuple[Array, Array] | None:
        """Draws of (z − mode) / s under the prior and under noise alone, unless a formula serves."""
        return None


class _OfArms(FitView):
    """The plots of the fit take each lift alone."""

    estimate, has_wide_centre = "Measured lift", False

    @cached_property
    def _unit(self) -> Floats:
        arms, fields = self.finding.scored.arms, ArmFields(**self.prior.get("arms", {}))
        assert arms
        return (arms.rate[self._places] / fields.rate_unit) ** fields.rate_power if fields.rate_power else 1.0


class _OfCounts(FitView):
    """`s` is the standard error that a row would have at the prior's mean rate."""

    table: CountTable
    estimate, centre, has_wide_centre = "Measured rate", "mean", False

    @cached_property
    def used(self) -> Indices:
        return np.flatnonzero(np.isfinite(self.part.raw))

    @cached_property
    def z(self) -> Array:
        return self.part.raw[self.used]

    @cached_property
    @quietly
    def s(self) -> Array:
        variance = COUNT_FAMILIES[self.prior.family].distribution.slope(np.array(self.mode))
        return np.sqrt(np.maximum(variance, np.finfo(float).eps * self.mode) / self.table.s[self._places])

    @quietly
    def scored_at(self, z: Array, s: Floats, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The posterior mean at these raw rates, for the median exposure. The counts need not be whole."""
        kind, exposure = self.table.kind, np.full(len(z), np.median(self.table.s[self._places]))
        rates = np.where((z >= 0) & (z <= kind.greatest), z, np.nan)
        return {"mean": model_of(self._overall).given(kind.of(rates * exposure, exposure)).mean}

    def simulated(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        rows = np.linspace(0, len(self.used), _SIMULATED_ROWS, endpoint=False).astype(np.intp)
        exposure = self.table.s[self._places[rows]]

        def distances(rates: Floats) -> Array:
            if self.table.kind.field == "trials":
                events = rng.binomial(exposure.astype(np.int64), rates)
            else:
                events = rng.poisson(np.minimum(rates * exposure, _MOST_EXPECTED))
            return np.asarray((events / exposure - self.mode) / self.s[rows])

        return distances(model_of(self._overall).slab.sample(rng, len(rows))), distances(self.mode)


def view_of(finding: RowsFinding) -> FitView:
    scored = finding.scored
    return (_OfArms if scored.arms else _OfCounts if isinstance(scored.table, CountTable) else FitView)(
        finding
    )
