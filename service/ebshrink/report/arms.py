"""Arms, as the lifts that the plots draw."""

import numpy as np

from ebshrink.core.arms.table import read_arms
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.options import EstimateRequest, GroupedRequest
from ebshrink.core.request.results import ArmsFit, GroupedEstimate, UngroupedEstimate


def as_lifts(result: ArmsFit) -> UngroupedEstimate | GroupedEstimate:
    """With the arms' own columns. The controls are left out, as missing rows."""
    lifts = read_arms(result.request).lifts
    rows = {"z": np.where(lifts.s > 0, lifts.z, np.nan), "s": lifts.s, "outputs": None}
    if result.groups:
        grouped = restated(result.request, GroupedRequest, **rows)
        return GroupedEstimate(result.groups, result.posterior, result.warnings, grouped)
    assert result.prior and result.fit
    request = restated(result.request, EstimateRequest, **rows)
    return UngroupedEstimate(result.prior, result.fit, result.posterior, result.warnings, request)
