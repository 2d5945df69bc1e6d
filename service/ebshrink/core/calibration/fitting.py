"""From what each fit saw to its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.calibration.broad import broad_prior
from ebshrink.core.calibration.cautious import cautious_prior, leading_p_values, leading_rates
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.points import Points
from ebshrink.core.data.tables import Tables
from ebshrink.core.numerics.arrays import Array, lazy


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
    own, points = Sample.of(evidence.points), evidence.from_reference
    referenced = own if points is evidence.points else replace(own, points=Sample.of(points).points)
    # Among selected rows, a null's p-value is uniform up to its selection probability.
    tests = np.sum(points.weight * np.exp(-points.log_null_selected))
    return solved(evidence, own, referenced, leading_p_values(Tables([points]))[0], tests)


def solved(evidence: Evidence, own: Sample, referenced: Sample, leading: Array, tests: float) -> Uncertainty:
    """From the rows as measured from the mode and from the reference, and the least of so many p-values."""
    cautious, null_odds = cautious_prior(referenced)
    return Uncertainty(
        rows=own.count,
        unit=own.unit,
        centre=float(evidence.mode),
        reference=float(evidence.reference),
        broad=broad_prior(own, evidence.mode_is_fitted, evidence.narrowed),
        cautious=cautious,
        null_odds=null_odds,
        leading=leading_rates(leading, tests),
        blank_error=tuning.BLANK_ERROR * max(own.unit, abs(float(evidence.mode - evidence.reference))),
    )
