"""What a request will cost, predicted from its fields. That chooses its worker.

A prediction need only be right to a factor of a few: benchmarks/load_costs.py sets it beside the truth.
"""

import math
from collections.abc import Mapping, Sequence

from ebshrink.api.jobs import Cost
from ebshrink.api.settings import MIB
from ebshrink.core.outputs.registry import OUTPUTS, Need
from ebshrink.core.priors.families.registry import AUTO, DEFAULT_FAMILY
from ebshrink.core.request.options import ESTIMATE, MOST_CONDITIONS

# A value in its array, and again in the answer.
ARROW_VALUE, JSON_VALUE, TEXT_VALUE, XLSX_VALUE = Cost(16), Cost(28), Cost(40, 1e-7), Cost(350, 5e-6)
REPORT = Cost(32 * MIB, 1)
# Under the default family. A group's share is for its uncertainty, which hardly depends on the family.
FIT_SECONDS, GROUP_SECONDS, ROW_SECONDS, VALUE_SECONDS = 3e-4, 2e-3, 5e-7, 4e-8
# How many times slower a family is, by a part of its name. One that is not listed counts as slow.
SLOW = 50
FAMILY_FACTORS = {
    AUTO: 2 * SLOW,
    **dict.fromkeys(("student_t", "normal_gamma"), SLOW),
    **dict.fromkeys(("horseshoe", "deconvolver"), 10),
    **dict.fromkeys(("beta", "gamma"), 4),
    **dict.fromkeys(("unimodal", "npmle", "scale_mixture"), 4),
    **dict.fromkeys(("normal", "laplace", "exponential", "uniform", "binary", "mass", "flat", "mixture"), 1),
}
# Fields that make the fit and every row slower: other noise than normal, and a total.
FIELD_FACTORS = {
    "df": 15,
    "sample_size": 15,
    "best_of": 3,
    "events": 3,
    "selected_above": 3,
    "selected_p": 3,
    "weights": 60,
    "arm": 30,
}
# Options that fit the prior many times over.
FIT_FACTORS = {"parameter_intervals": 10, "inflation": 5, "population": 10} | dict.fromkeys(
    ("selected_above", "selected_p", "selected_share", "selected_size", "selected_sign"), 100
)
FREE_MODE_FACTOR = 15
# For each covariate: its share of a fit, of the passes over the rows, and of a row's memory.
TERM_FIT_SECONDS, TERM_FACTOR, TERM_BYTES = 0.05, 20, 60
# A column that needs the distribution function, against all the plain ones together.
SEARCH_FACTOR = 2
# What such a column, or one of ranks, takes for a group of any size under normal noise.
SEARCH_SECONDS = 1e-3
RANK_SECONDS, RANK_BYTES = 1e-5, 200
GROUP_BYTES = 4000
# Many conditions: one pass of one component over one row costs this for each entry of a covariance, and for
# some more. A fit is so many passes over its rows, and holds so many bytes for each entry.
JOINT_ENTRY_SECONDS, JOINT_OVERHEAD, JOINT_COMPONENTS, JOINT_DF_FACTOR = 3e-9, 20, 20, 6
JOINT_TARGET_SECONDS, JOINT_CELL_BYTES = 6e-5, 200
JOINT_FIT_PASSES, JOINT_PILOT_ROWS, JOINT_FITTED_ROWS, JOINT_ENTRY_BYTES = 200, 2_000, 30_000, 50_000
_SEARCHED = {name for name, each in OUTPUTS.items() if each.needs not in (Need.NOTHING, Need.CUTOFF)}
_RANKED = {name for name, each in OUTPUTS.items() if each.ranked}


def work_cost(request: Mapping[str, object], rows: int, groups: int, values: int) -> Cost:
    """Besides that of writing the values. The fields are unchecked, so any may be of a wrong type."""
    priors = priors_in(request)
    factors = [_factor(prior) for prior in priors]
    # Rivals each take all the rows, and the priors of groups share them out.
    factor = sum(factors) if "priors" in request else max(factors)
    # A `selected_above` of 0 says that there is no selection.
    given = {
        name for name, it in request.items() if it is not None and not (isinstance(it, float) and it == 0)
    }
    noise = math.prod(each for name, each in FIELD_FACTORS.items() if name in given)
    factor *= noise
    fit_seconds = (
        FIT_SECONDS * factor * math.prod(FIT_FACTORS[name] for name in FIT_FACTORS if request.get(name))
    )
    modes = [request.get("mode"), *(field_of(prior, "mode") for prior in priors)]
    if ESTIMATE in modes or any(field_of(prior, "estimate_mode") for prior in priors):
        fit_seconds *= FREE_MODE_FACTOR
    terms = _terms(request)
    fit_seconds += TERM_FIT_SECONDS * terms * factor
    outputs = items_of(request, "outputs")
    searches = len(items_of(request, "quantiles")) + len(_SEARCHED.intersection(outputs))
    ranks = len(_RANKED.intersection(outputs))
    group_seconds = fit_seconds + GROUP_SECONDS + SEARCH_SECONDS * noise * (searches + ranks)
    row_seconds = (
        ROW_SECONDS * factor * (1 + SEARCH_FACTOR * searches + TERM_FACTOR * terms) + RANK_SECONDS * ranks
    )
    value_seconds = VALUE_SECONDS * (factor if "count" in request else 1)
    return Cost(
        memory=groups * GROUP_BYTES + rows * (RANK_BYTES * bool(ranks) + TERM_BYTES * terms),
        seconds=groups * group_seconds + rows * row_seconds + values * value_seconds,
    )


def _terms(request: Mapping[str, object]) -> int:
    if isinstance(covariates := request.get("covariates"), Mapping) and covariates:
        return len(covariates)
    return int(any(field_of(prior, "depends_on") for prior in priors_in(request)))


def joint_cost(request: Mapping[str, object], rows: int, conditions: int, targets: int) -> Cost:
    """`targets` counts conditions and contrasts. More conditions than the core takes cost nothing."""
    entries = conditions**2 * (conditions <= MOST_CONDITIONS)
    components = items_of(request.get("prior"), "components")
    is_fitted = not (components and field_of(components[0], "weight") is not None)
    is_fitted |= (request.get("correlation") or field_of(request.get("prior"), "correlation")) in (
        None,
        ESTIMATE,
    )
    searches = len({"lower", "upper"}.intersection(items_of(request, "outputs")))
    passes = (
        max(len(components), JOINT_COMPONENTS) * targets / max(conditions, 1) * (1 + SEARCH_FACTOR * searches)
    )
    passes *= 1 if request.get("df") is None else JOINT_DF_FACTOR
    work = rows * passes + is_fitted * JOINT_FIT_PASSES * min(rows + JOINT_PILOT_ROWS, JOINT_FITTED_ROWS)
    return Cost(
        memory=entries * JOINT_ENTRY_BYTES + rows * conditions * JOINT_CELL_BYTES,
        seconds=work * (entries + JOINT_OVERHEAD) * JOINT_ENTRY_SECONDS + targets * JOINT_TARGET_SECONDS,
    )


def _factor(prior: object) -> float:
    name = str(field_of(prior, "family") or prior)
    own = next((factor for part, factor in FAMILY_FACTORS.items() if part in name), SLOW)
    # Components of one family are worked out together.
    return max(own, sum(map(_factor, items_of(prior, "components"))) / 2)


def priors_in(request: Mapping[str, object]) -> Sequence[object]:
    saved = [field_of(group, "prior") or DEFAULT_FAMILY for group in items_of(request, "groups")]
    return items_of(request, "priors") or saved or [request.get("prior") or DEFAULT_FAMILY]


def field_of(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, Mapping) else None


def items_of(value: object, name: str) -> Sequence[object]:
    items = field_of(value, name)
    return items if isinstance(items, list | tuple) else ()
