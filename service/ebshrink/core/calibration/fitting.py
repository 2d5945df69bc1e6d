"""From what each fit saw to its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ebshrink.core.calibration.barrier import solve_each
from ebshrink.core.calibration.broad import BroadFit
from ebshrink.core.calibration.cautious import CautiousFit, leading_rates
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.data.summary import Points
from ebshrink.core.numerics.arrays import lazy

# The stand-ins whose likelihoods are held at once, at about 1 kB each.
_POINTS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Evidence:
    """What one fit saw: signed stand-ins for its usable rows, measured from `mode`.

    Where each row has a mode of its own, `referenced` has the same rows measured from the reference.
    """

    points: Points
    mode: float
    reference: float
    mode_is_fitted: bool
    referenced: Points | None = None

    @lazy
    def from_reference(self) -> Points:
        return self.referenced or self.points.shifted(self.reference - self.mode)


def fit_uncertainty(evidence: Sequence[Evidence]) -> list[Uncertainty]:
    """Each fit gets what it would get alone, but many at once are quicker."""
    found: list[Uncertainty] = []
    held = 0
    for end, each in enumerate(evidence, 1):
        held += len(each.points)
        if held >= _POINTS_AT_ONCE or end == len(evidence):
            found += _fit_together(evidence[len(found) : end])
            held = 0
    return found


def _fit_together(evidence: Sequence[Evidence]) -> list[Uncertainty]:
    samples = [Sample.of(each.points) for each in evidence]
    pairs = list(zip(samples, evidence, strict=True))
    broad = [BroadFit(sample, mode_is_fitted=each.mode_is_fitted) for sample, each in pairs]
    cautious = [CautiousFit(replace(sample, points=each.from_reference)) for sample, each in pairs]
    broad_weights = solve_each([fit.problem() for fit in broad])
    cautious_weights = solve_each([fit.problem() for fit in cautious])
    return [
        Uncertainty(
            rows=sample.count,
            unit=sample.unit,
            centre=float(each.mode),
            reference=float(each.reference),
            broad=broad[index].table(broad_weights[index]),
            cautious=cautious[index].table(cautious_weights[index]),
            null_odds=cautious[index].null_odds(cautious_weights[index]),
            leading=leading_rates(each.from_reference),
        )
        for index, (sample, each) in enumerate(pairs)
    ]
