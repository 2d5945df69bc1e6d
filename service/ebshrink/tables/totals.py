"""`--total`: the weighted total of a table's effects, or of each group's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import ebshrink
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.covariate_columns import taken
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.inputs import read_labels
from ebshrink.core.request.options import TotalRequest
from ebshrink.core.request.prior import Prior
from ebshrink.estimation import Estimate, GroupedEstimate
from ebshrink.tables.columns import find_column
from ebshrink.tables.numbers import read_numbers
from ebshrink.tables.options import TableOptions, as_number
from ebshrink.tables.source import Source


def read_weights(source: Source, options: TableOptions, z: Array) -> Array | None:
    if options.total is None:
        return None
    if options.total not in source.names and (number := as_number(options.total)) is not None:
        return np.full(len(z), number)
    column = find_column(source.names, options.total, "total")
    weights = read_numbers(source, column, options, "weights")
    # The core knows which arms are controls, and need no weight.
    if not options.are_arms and (is_bad := ~np.isfinite(weights) & np.isfinite(z)).any():
        raise source.error("a weight must be a number; 0 leaves a row out", int(is_bad.argmax()), column)
    return weights


def with_totals(
    request: Mapping[str, Any], result: Estimate | GroupedEstimate, weights: Array
) -> Estimate | GroupedEstimate:
    """Under the priors of the result that this request gave. A group with no usable row has none."""
    # The fitted prior already holds its mode.
    fields = {name: request[name] for name in declared(TotalRequest) if name in request and name != "mode"}
    fields["weights"] = weights

    def total(prior: Prior | None, places: Indices | slice) -> dict[str, float]:
        own: dict[str, Any] = {
            name: value[places] if isinstance(value, np.ndarray) else value for name, value in fields.items()
        }
        own["prior"] = prior
        own["covariates"] = taken(request.get("covariates"), len(weights), places)
        return ebshrink.total(**own).figures()

    if isinstance(result, Estimate):
        return replace(result, total=total(result.prior, slice(None)))
    _, owner = read_labels(request["group"], len(weights))
    members = np.split(np.argsort(owner, kind="stable"), np.bincount(owner).cumsum()[:-1])
    pairs = zip(result.groups, members, strict=True)
    groups = [replace(it, total=total(it.prior, places)) if it.fit.n_used else it for it, places in pairs]
    return replace(result, groups=groups)
