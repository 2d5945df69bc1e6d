"""The same rows in many conditions."""

from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    JointRequest,
)
from ebshrink.estimation import JointEstimate


@takes(JointRequest)
def estimate_joint(request: JointRequest) -> JointEstimate:
    """Shrink the same rows in many conditions at once, so that each condition borrows from the others.

    It learns the errors' correlation and the patterns in which effects are shared. A missing cell still
    gets a posterior. `z` and `s` may be lists of rows, arrays, or pandas or Polars data frames.
    """
    # Its clustering takes a while to load.
    from ebshrink.core.joint.pipeline import shrink_jointly

    return JointEstimate(**vars(shrink_jointly(request)))
