"""What a table's columns say of how its rows came about: their samples, and what their producer kept."""

from dataclasses import replace

import numpy as np

from ebshrink.core.fit.variances import are_own_errors
from ebshrink.core.request.remedies import remedy
from ebshrink.tables import vocabulary
from ebshrink.tables.checks.sample import SampledRows
from ebshrink.tables.columns import TESTS, ColumnRoles, column_or_number
from ebshrink.tables.errors import curable
from ebshrink.tables.options import TYPED_OPTIONS, TableOptions, as_number
from ebshrink.tables.producers import Producer
from ebshrink.tables.request import parse_typed_prior

_OF_SELECTION = [name for name in TYPED_OPTIONS if name.startswith(("selected_", "best_of"))]
# A quantile of the errors.
_NOISY = 0.9


def with_design(sample: SampledRows, columns: ColumnRoles) -> ColumnRoles:
    options = sample.options
    columns = _with_unsized(sample, columns, options)
    optional = {
        name: column_or_number(sample.names, given, name)
        for name, given in (("sample_size", options.sample_size), ("best_of", options.best_of))
        if given is not None
    }
    if options.is_joint:
        if columns.spread.kind == "sd":
            raise curable(
                "many conditions need standard errors, and not standard deviations",
                remedy("name them", s=None),
            )
        return replace(columns, optional=optional)
    producers, saved_noise = sample.producers, _saved_noise(options)
    implied = {
        name: value for each in producers if saved_noise is None for name, value in each.design.items()
    }
    said = {"design": "a meta-analysis"} if implied else {}
    if (
        not implied
        and "sample_size" not in optional
        and (saved_noise is None or "variance_per_observation" in saved_noise or columns.spread.kind == "sd")
    ):
        optional |= _sample_size(sample, columns, options)
    is_open = not (options.plain_maximum or as_number(str(options.selected_above)) == 0)
    for each in producers if is_open else ():
        if saved_noise is None:
            implied |= _filters(each, sample, columns, options)
        tests = [sample.plain.index(name) for name in each.best_of if name in sample.plain]
        if tests and (saved_noise is None or "typical_tests" in saved_noise):
            optional.setdefault("best_of", tests[0])
    is_said = any(getattr(options, name) is not None for name in _OF_SELECTION)
    if (
        not (is_said or implied or optional.get("best_of") or columns.log)
        and saved_noise is None
        and _are_levels(sample, columns)
    ):
        implied["selected_above"] = 0.0
    if columns.spread.kind == "sd" and "sample_size" not in optional:
        raise curable(
            "standard deviations need the number of observations in each row",
            remedy("name it", sample_size=None),
        )
    df = None if "sample_size" in optional and options.df is None else columns.df
    return replace(columns, df=df, optional=optional, implied=implied, said=said)


def _with_unsized(sample: SampledRows, columns: ColumnRoles, options: TableOptions) -> ColumnRoles:
    """Rows that have only a sign are taken to be among the noisiest, as genes that are barely seen are."""
    limit = next((each.unsized for each in sample.producers if each.unsized), None)
    test = (
        sample.witness(columns.spread.kind, columns.spread.columns[0])
        if limit and columns.spread.kind in TESTS
        else None
    )
    if not (limit and test) or options.as_given:
        return columns
    sizes = np.abs(sample[columns.z])
    errors = (sizes / test.size.mean(axis=0))[sizes < limit]
    errors = errors[np.isfinite(errors) & (errors > 0)]
    return replace(columns, unsized=(limit, float(np.quantile(errors, _NOISY)) if len(errors) else 1.0))


def _are_levels(sample: SampledRows, columns: ColumnRoles) -> bool:
    """Rates and incomes that nobody tests. Imprecise ones are suppressed, which looks like an edge."""
    name = sample.plain[columns.z]
    is_effect = name in (
        *vocabulary.ESTIMATES,
        *vocabulary.OTHER_ESTIMATES,
    ) or vocabulary.LIKE_EFFECTS.search(name)
    is_tested = columns.spread.kind in (*TESTS, "constant") or sample.named or sample.p_values
    return not (is_tested or (sample[columns.z] < 0).any()) and (
        columns.spread.kind == "margin" or not is_effect
    )


def _saved_noise(options: TableOptions) -> set[str] | None:
    """The fields in the `noise` of a fitted prior, or of a summary's priors. None if there is to be a fit."""
    given = parse_typed_prior(str(options.prior or "").strip())
    fits = groups if isinstance(groups := given.get("groups"), list) else [given]
    priors = [
        it for each in fits if isinstance(each, dict) and isinstance(it := each.get("prior", each), dict)
    ]
    if not any(each.keys() & {"uncertainty", "uncertainty_omitted"} for each in priors) and groups is None:
        return None
    return {name for each in priors if isinstance(each.get("noise"), dict) for name in each["noise"]}


def _sample_size(sample: SampledRows, columns: ColumnRoles, options: TableOptions) -> dict[str, int]:
    """A column of that name may also count studies or probes, beside errors that are known."""
    found = [column for column, name in enumerate(sample.plain) if name in vocabulary.SAMPLE_SIZES]
    if columns.spread.kind == "s" and not (columns.df or options.as_given):
        found = [each for each in found if are_own_errors(sample[columns.spread.columns[0]], sample[each])]
    elif columns.spread.kind != "sd":
        return {}
    return {"sample_size": found[0]} if len(found) == 1 else {}


def _filters(
    producer: Producer, sample: SampledRows, columns: ColumnRoles, options: TableOptions
) -> dict[str, object]:
    implied = dict(producer.filters)
    if producer.keeps_p and options.selected_above is None and columns.spread.kind == "p":
        mark, limit = producer.keeps_p
        if mark in sample.plain and limit / 10 < np.nanmax(sample[columns.spread.columns[0]]) < limit:
            implied["selected_p"] = limit
    return implied
