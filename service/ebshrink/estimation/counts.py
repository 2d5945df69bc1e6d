"""Rates behind counts."""

from ebshrink.core.in_memory import (
    shrink_counts,
)
from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    CountsRequest,
)
from ebshrink.estimation import CountsEstimate


@takes(CountsRequest)
def estimate_counts(request: CountsRequest) -> CountsEstimate:
    """Shrink the rates behind counts of `events`: out of `trials` (binomial), or over `exposure` (Poisson).

    Every output is on the scale of the rate. The default outputs are `mean` and `sd`.
    """
    return CountsEstimate(**vars(shrink_counts(request)))
