"""Reading back the `uncertainty` of a saved prior."""

from collections.abc import Mapping

import numpy as np

from ebshrink.core.errors import InputError
from ebshrink.core.inputs import number_in
from ebshrink.core.uncertainty.scoring import VERSION, Uncertainty


def parse_uncertainty(given: object, place: str) -> Uncertainty:
    if not isinstance(given, Mapping) or given.get("version") != VERSION:
        raise InputError("must be the object that a fit returned, unchanged", place)
    unit, centre, reference, null_share = (
        number_in(given.get(name), f"{place}.{name}", -1e76, 1e76)
        for name in ("unit", "centre", "reference", "null_share")
    )
    return Uncertainty(
        unit, centre, reference, null_share, np.array(given["broad"]), np.array(given["cautious"])
    )
