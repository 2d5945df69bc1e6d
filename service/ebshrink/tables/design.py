"""What a table's columns say of how its rows came about: their samples, and what their producer kept."""

from dataclasses import replace

import numpy as np

from ebshrink.core.fit.variances import are_own_errors
from ebshrink.core.request.options import ESTIMATE
from ebshrink.tables import vocabulary
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.columns import ColumnRoles, column_or_number
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions, as_number
from ebshrink.tables.request import parse_typed_prior

# FindAllMarkers adds this column, and keeps the rows under its `return.thresh`, which by default is this.
_CLUSTER, _RETURN_THRESHOLD = "cluster", 0.01
# The permutation pass of FastQTL and tensorQTL keeps each gene's best variant. The first is the shape of a
# beta distribution that is fitted to the permutations' least p-values, and so their effective number.
_TESTS = ("beta_shape2", "num_var")
_RANDOM_EFFECTS = {"family": "normal", "mode": ESTIMATE, "s_power": 0}


def with_design(sample: SampledRows, columns: ColumnRoles, options: TableOptions) -> ColumnRoles:
    optional = {
        name: column_or_number(sample.names, given, f"--{name.replace('_', '-')}")
        for name, given in (("sample_size", options.sample_size), ("best_of", options.best_of))
        if given is not None
    }
    if options.condition is not None:
        if columns.spread.kind == "sd":
            raise TableError(
                "many conditions need standard errors, and not standard deviations. Name them with --s"
            )
        return columns
    producers, implied = {each.name for each in sample.producers}, dict[str, object]()
    prior = parse_typed_prior(str(options.prior or "").strip())
    saved = prior.get("prior", prior)
    is_saved = "groups" in prior or (isinstance(saved, dict) and "uncertainty" in saved)
    if "metafor" in producers and not is_saved:
        implied = {"prior": _RANDOM_EFFECTS, "inflation": 1.0}
    elif "sample_size" not in optional and (
        not is_saved or "variance_per_observation" in str(options.prior) or columns.spread.kind == "sd"
    ):
        optional |= _sample_size(sample, columns, options)
    if not (is_saved or options.plain_maximum or as_number(str(options.selected_above)) == 0):
        if producers & {"Seurat", "Seurat 3"}:
            implied |= _of_seurat(sample, columns, options)
        if "FastQTL" in producers and (names := [name for name in _TESTS if name in sample.plain]):
            optional.setdefault("best_of", sample.plain.index(names[0]))
    if columns.spread.kind == "sd" and "sample_size" not in optional:
        raise TableError("--sd needs the number of observations in each row: name it with --sample-size")
    df = None if "sample_size" in optional and options.df is None else columns.df
    return replace(columns, df=df, optional=optional, implied=implied)


def _sample_size(sample: SampledRows, columns: ColumnRoles, options: TableOptions) -> dict[str, int]:
    """A column of that name may also count studies or probes, beside errors that are known."""
    found = [column for column, name in enumerate(sample.plain) if name in vocabulary.SAMPLE_SIZES]
    if columns.spread.kind == "s" and not (columns.df or options.as_given):
        found = [each for each in found if are_own_errors(sample[columns.spread.columns[0]], sample[each])]
    elif columns.spread.kind != "sd":
        return {}
    return {"sample_size": found[0]} if len(found) == 1 else {}


def _of_seurat(sample: SampledRows, columns: ColumnRoles, options: TableOptions) -> dict[str, object]:
    """Its `logfc.threshold` is 0.1 from version 5 and 0.25 before, and users set others."""
    implied: dict[str, object] = {"selected_size": ESTIMATE}
    is_open = options.selected_above is None and columns.spread.kind == "p" and _CLUSTER in sample.plain
    if is_open and _RETURN_THRESHOLD / 10 < np.nanmax(sample[columns.spread.columns[0]]) < _RETURN_THRESHOLD:
        implied["selected_p"] = _RETURN_THRESHOLD
    return implied
