"""From what each fit saw to its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ebshrink.core import tuning
from ebshrink.core.calibration.broad import broad_prior
from ebshrink.core.calibration.cautious import cautious_prior, leading_rates
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.points import Points
from ebshrink.core.numerics.arrays import lazy


@dataclass(frozen=True)
class Evidence:
    """What one fit saw: signed pseudo-observations for its usable rows, measured from `mode`.

    Where error rates must see them otherwise, `referenced` has the same rows measured from the reference.
    Where their errors are overstated, `narrowed` has them with errors as small as those may be.
    """

    points: Points
    mode: float
    reference: float
    mode_is_fitted: bool
    referenced: Points | None = None
    narrowed: Points | None = None

    @lazy
    def from_reference(self) -> Points:
        return self.referenced or self.points.shifted(self.reference - self.mode)


def fit_uncertainty(evidence: Sequence[Evidence]) -> list[Uncertainty]:
    return list(map(_uncertainty, evidence))


def _uncertainty(evidence: Evidence) -> Uncertainty:
    sample = Sample.of(evidence.points)
    cautious, null_odds = cautious_prior(replace(sample, points=evidence.from_reference))
    return Uncertainty(
        rows=sample.count,
        unit=sample.unit,
        centre=float(evidence.mode),
        reference=float(evidence.reference),
        broad=broad_prior(sample, evidence.mode_is_fitted, evidence.narrowed),
        cautious=cautious,
        null_odds=null_odds,
        leading=leading_rates(evidence.from_reference),
        blank_error=tuning.BLANK_ERROR * max(sample.unit, abs(float(evidence.mode - evidence.reference))),
    )
