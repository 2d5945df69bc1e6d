"""The selection that a table's rows went through: as it was given or saved, or as they show it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.table import Batch
from ebshrink.core.fit.edge import (
    ROUNDING,
    likeliest_edge,
    null_tests,
    only_sign,
    plain_selection,
    stray_rows,
)
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.registry import SELECTION_FIELDS, Noise
from ebshrink.core.likelihoods.rules import SIGNS
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import ESTIMATE, MOST_EDGE, FitOptions
from ebshrink.core.request.remedies import remedy

# Among the fields that rows show: their sizes rise abruptly, by a rule that is yet to be found.
RISES = "rises"
# A least |z| under this part of the median s leaves out too few rows to matter.
_NEGLIGIBLE_SIZE = 0.02
# The relative standard error of the m that matches a median is this over the root of the rows.
_TESTS_ERROR = 1 / math.log(2)
# With a smaller sd of log m, the rows have one m.
_SAME_TESTS = 0.01
_LEAST_LOG_SHARE = -700.0
_WRONG_EDGE = "Correct the edge"


def asked_selection(options: FitOptions, *, has_best_of: bool) -> NoiseFields:
    """The options that were given, by name."""
    names = ("selected_above", "selected_p", "selected_share", "selected_size", "selected_sign")
    asked = {name: value for name in names if (value := getattr(options, name)) is not None}
    if asked.keys() >= {"selected_above", "selected_p"}:
        raise InputError("give either selected_above or selected_p, not both", "selected_p")
    asked |= {"best_of": ESTIMATE} if has_best_of else {}
    if asked.get("selected_above") == 0 and (other := sorted(asked.keys() & {"selected_share", "best_of"})):
        raise InputError("cannot apply, as selected_above says that no row was left out", other[0])
    if asked.get("selected_share") == 1:
        # Every row was kept, so there is no edge.
        return {name: each for name, each in asked.items() if name != "selected_p"} | {"selected_above": 0.0}
    return asked


def selection_of(data: Dataset, saved: NoiseFields, asked: NoiseFields, shown: NoiseFields) -> NoiseFields:
    """The fields of a rule that the rows bear out. `shown` are those that a quick look at them suggests."""
    rows, fields = data.sample.rows, saved | shown | asked
    if "selected_p" in fields:
        edge = np.max(rows.typical(np.zeros(1), np.ones(1)).size_with(fields.pop("selected_p")))
        fields["selected_above"] = min(float(edge), MOST_EDGE)
    if fields.get("selected_size") == ESTIMATE:
        least = data.reduce(_least_size, _least)
        fields["selected_size"] = least * bool(least > _NEGLIGIBLE_SIZE * np.median(rows.s))
    if "best_of" in asked:
        fields["best_of"] = effective_tests(data.sample.rows, asked["best_of"])
    if fields.pop(RISES, None):
        fields = _with_plain_selection(rows, fields)
    elif fields.get("selected_above", ESTIMATE if "selected_share" in fields else None) == ESTIMATE:
        fields["selected_above"] = likeliest_edge(rows)
        fields.setdefault("selected_share", ESTIMATE)
    if not fields.get("selected_above"):
        fields.pop("selected_share", None)
    if any(fields.values()) and "selected_sign" not in fields:
        fields["selected_sign"] = only_sign(rows)
    return {name: value for name, value in fields.items() if value and value != "both"}


def _with_plain_selection(rows: Rows, fields: NoiseFields) -> NoiseFields:
    """An edge in the sizes is another rule only if it lies well beyond those that are known."""
    found = plain_selection(rows)
    onsets = [fields.get("selected_size", 0.0) / np.median(rows.s)]
    if tests := fields.get("best_of"):
        onsets.append(np.median(rows.size_with(1 / tests)))
    if "selected_above" in found and found["selected_above"] > max(onsets) + tuning.EDGE_BLUR:
        return found | {"selected_share": ESTIMATE} | fields
    if "selected_share" in fields:
        return fields | {"selected_above": likeliest_edge(rows)}
    return fields if any(onsets) else found | fields


def _least_size(rows: Rows) -> float:
    return float(np.abs(rows.z).min())


def _least(sizes: list[float]) -> float:
    return min(sizes)


def given_tests(data: Dataset) -> tuple[float, bool]:
    """The geometric mean of `best_of`, and whether it differs by row."""
    count, total, squares = data.scan(_log_tests, partial(np.sum, axis=0))
    mean = total / max(count, 1)
    return float(f"{math.exp(mean):.6g}"), bool(squares > count * (mean**2 + _SAME_TESTS**2))


def _log_tests(batch: Batch) -> Array:
    assert batch.best_of is not None
    logs = np.log(batch.best_of[batch.best_of > 0])
    return np.array([len(logs), logs.sum(), logs @ logs])


def with_typical_tests(noise: Noise, batch: Batch) -> Rows:
    return noise.applied(batch.rows, batch.best_of)


def effective_tests(rows: Rows, given: float) -> float:
    """Or fewer, if the rows say so: correlated tests, such as variants in linkage, count for less."""
    most = null_tests(rows)
    tests = given if math.log(given / most) < 2 * _TESTS_ERROR / math.sqrt(len(rows)) else most
    return float(f"{tests:.6g}") if tests > 1 else 0.0


def contradiction(rows: Rows, fields: NoiseFields) -> tuple[str, str] | None:
    """A field that these rows cannot have come through, and why not."""
    count, strays = len(rows), stray_rows(len(rows))

    def failing(is_failing: Mask, what: str) -> str:
        return f"keeps only rows {what}, but {np.mean(is_failing):.0%} of these are not"

    if (size := fields.get("selected_size")) and (
        is_small := np.abs(rows.z) < size * (1 - tuning.SIZE_BLUR)
    ).sum() > strays:
        return "selected_size", failing(is_small, f"whose |z| is above {size:.4g}")
    if (sign := fields.get("selected_sign")) and (is_other := SIGNS[sign] * rows.z < 0).sum() > strays:
        return "selected_sign", failing(is_other, f"that are {sign}")
    if (tests := fields.get("best_of")) and null_tests(rows) < math.sqrt(tests) and count > 1:
        return "best_of", f"is {tests:.4g}, but these rows are far too weak to be the best of so many"
    if not (edge := fields.get("selected_above")) or fields.get("selected_share"):
        return None
    is_below, is_far_below = rows.size < edge - ROUNDING, rows.size < max(edge - tuning.EDGE_BLUR, edge / 2)
    if is_far_below.sum() > strays or is_below.sum() > tuning.BLURRED_SHARE * count + math.sqrt(count) / 2:
        return "selected_above", f"{failing(is_below, f'whose |z/s| is above {edge:.4g}')}. {_WRONG_EDGE}"
    return None


def refuse_contradiction(rows: Rows, fields: NoiseFields, asked: NoiseFields) -> None:
    found = contradiction(rows, fields)
    edge, others = fields.get("selected_above", 0.0), fields.keys() & {"selected_size", "best_of"}
    starts_late = not (found or others) and edge and np.quantile(rows.size, tuning.STRAY_SHARE) > edge + 1
    if starts_late and (plain := plain_selection(rows).get("selected_above", 0.0)) > edge + 1:
        found = "selected_above", f"puts the edge at {edge:.4g}, but |z/s| starts abruptly at {plain:.3g}"
    if found:
        name, reason = found
        if name == "selected_above" and name not in asked:
            name = next((each for each in ("selected_p", "selected_share") if each in asked), name)
        remedies = [remedy("allow for some such rows", selected_share=ESTIMATE)] * reason.endswith(
            _WRONG_EDGE
        )
        raise InputError(reason, name if name in asked else f"prior.noise.{name}", remedies=remedies)


def for_fitting(fields: NoiseFields) -> NoiseFields:
    """Where no row below an edge should have been kept, a stray or rounded one must count for little."""
    is_share_free = "selected_above" in fields and not fields.get("selected_share")
    return fields | {"selected_share": ESTIMATE} if is_share_free else fields


def with_share(data: Dataset, model: Model) -> NoiseFields:
    """The rows' noise, with the share at which this prior expects as many below the edge as there are."""
    fields = data.noise
    if fields.get("selected_share") != ESTIMATE:
        return fields
    points = replace(data.survey(0.0), selection=None)

    def log_selected(share: float) -> Array:
        rule = Noise.of(fields | {"selected_share": share}).rule
        assert rule
        return points.selected_by(rule).log_selected_under(model).ravel()

    below = points.weight @ (points.rows.size * fields.get("inflation", 1.0) < fields["selected_above"])
    if not below:
        return {name: value for name, value in fields.items() if name != "selected_share"}
    # A flat prior has no selection probability, and expects no row below any edge.
    log_odds = np.log(np.expm1(np.fmax(log_selected(1.0) - log_selected(0.0), 1e-12)))

    def excess(log_share: float) -> float:
        return float(points.weight @ scipy.special.expit(log_share + log_odds) - below)

    if excess(0.0) <= 0 or excess(_LEAST_LOG_SHARE) >= 0:
        return fields | {"selected_share": float(excess(0.0) <= 0)}
    return fields | {"selected_share": math.exp(scipy.optimize.brentq(excess, _LEAST_LOG_SHARE, 0.0))}


def selection_in(noise: NoiseFields) -> NoiseFields:
    return {name: noise[name] for name in SELECTION_FIELDS if name in noise}


def described(fields: NoiseFields) -> str:
    """What became of the rows, to follow "Rows were kept"."""
    parts = []
    if tests := fields.get("best_of"):
        parts.append(f"as the best of about {tests:,.0f} independent tests")
    if edge := fields.get("selected_above"):
        share = fields.get("selected_share")
        parts.append(
            f"where the estimate passed {edge:.3g} standard errors"
            + (f", or with a chance of {share:.2g} below it" if share else "")
        )
    if size := fields.get("selected_size"):
        parts.append(f"where the estimate's size passed {size:.3g}")
    if sign := fields.get("selected_sign"):
        parts.append(f"only if {sign}")
    return ", and ".join(parts)
