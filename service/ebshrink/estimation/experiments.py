"""Experiments: the lifts of their arms, and the worth of the next one."""

from ebshrink.core.arms.pipeline import shrink_arms
from ebshrink.core.outputs.planning import planned
from ebshrink.core.request.calls import takes
from ebshrink.core.request.options import (
    ArmsRequest,
    PlanRequest,
)
from ebshrink.estimation import ArmsEstimate, Plan


@takes(ArmsRequest)
def estimate_arms(request: ArmsRequest) -> ArmsEstimate:
    """Shrink each arm's lift over its control, and give its chance of being its experiment's best.

    There is a row for each arm, the controls too: its mean `z` with its error `s`, or `events` out of
    `trials`. Fit an archive of experiments, and pass the returned prior to score a new one.

    Returns:
        As `estimate`, for the lifts, with the column `probability_best`. A control's lift is 0.
    """
    return ArmsEstimate(**vars(shrink_arms(request)))


@takes(PlanRequest)
def plan(request: PlanRequest) -> Plan:
    """What an experiment of each size is worth, and where its bar for shipping should stand.

    `prior` is that of the true lifts, as `estimate` or `estimate_arms` fitted it to past experiments.

    Returns:
        For each design, the `best` rule's figures beside those of a `significance` test.
    """
    return Plan(**vars(planned(request)))
