"""ebnm's problem: the plain maximum of the likelihood, with nothing freed and nothing guarded.

flashier adds up these likelihoods and moments in its ELBO, which rises only if each fit is such a maximum.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

import ebshrink
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.declaration import LARGEST
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import finite_numbers, suggestion
from ebshrink.core.request.options import ESTIMATE
from ebshrink.r.calls import as_json, column, for_r

_PLAIN: dict[str, Any] = {"plain_maximum": True, "selected_above": 0}
# A row whose s is this many times any other's has the prior for its posterior.
_NO_EVIDENCE = 1e8


@for_r
def solve(x: Array, s: Array, outputs: Sequence[str], options: str) -> dict[str, Any]:
    """`options` has ebnm's `prior_family`, `mode`, `scale`, `g_init` and `fix_g`."""
    given, x, s = orjson.loads(options), column(x), column(s)
    start, is_blank = given.get("g_init"), np.isinf(s)
    asked = start if given["fix_g"] else _asked(given["prior_family"], given["mode"], given["scale"])
    result = ebshrink.estimate(x, s, prior=asked, outputs=outputs, **_PLAIN)
    if (
        start
        and not given["fix_g"]
        and "components" in result.prior
        and start["family"] == result.prior.family
    ):
        # A new grid can fit a little worse than the last one did.
        earlier = ebshrink.estimate(x, s, prior=start, outputs=outputs, **_PLAIN)
        result = max(result, earlier, key=lambda each: each.fit.log_likelihood or 0.0)
    prior = {name: result.prior[name] for name in result.prior if name not in ("uncertainty", "mode_se")}
    prior = ebshrink.Prior(**prior).to_dict()
    if is_blank.any() and outputs:
        blank = ebshrink.estimate(*_finite(x, s), prior=prior, outputs=outputs, **_PLAIN).posterior
        for name, values in blank.items():
            result.posterior[name][is_blank] = values[is_blank]
    fit = {"log_likelihood": result.fit.log_likelihood, "converged": result.fit.converged}
    # A fitted grid has no plain count of parameters.
    df = np.nan if "components" in prior and result.fit.fitted else len(result.fit.fitted)
    return fit | {"posterior": result.posterior, "prior": as_json(prior), "df": df, "nobs": result.fit.n_used}


@for_r
def sample(x: Array, s: Array, prior: str, count: int, seed: int) -> dict[str, Any]:
    draws = ebshrink.draws(*_finite(x, s), prior=orjson.loads(prior), count=count, seed=seed, **_PLAIN).draws
    return {"draws": draws.T}


def _finite(x: Array, s: Array) -> tuple[Array, Array]:
    is_blank = np.isinf(s)
    sizes = (np.abs(x) + s)[~is_blank]
    largest = np.fmax.reduce(sizes, initial=0.0) or 1.0
    return np.where(is_blank, 0.0, x), np.where(is_blank, min(_NO_EVIDENCE * largest, LARGEST), s)


def _asked(family: str, mode: float | str, scale: Any) -> dict[str, Any]:
    if family not in FAMILIES:
        raise InputError(f"{quoted(family)} is not a family; {suggestion(family, FAMILIES)}", "prior_family")
    prior: dict[str, Any] = {"family": family}
    if FAMILIES[family].takes_components:
        prior["null_weight"] = 1
    if family == "generalized_binary":
        # ebnm's mode is that of the slab, and its scale a ratio.
        return prior | {
            "centre": None if mode in (0, ESTIMATE) else mode,
            "ratio": None if scale == ESTIMATE else scale,
        }
    prior["mode"] = mode
    if scale == ESTIMATE:
        return prior
    widths = finite_numbers(np.atleast_1d(scale), "scale").tolist()
    if family == "normal_scale_mixture":
        return prior | {
            "components": [
                {"family": "normal", "sigma": it} if it else {"family": "point_mass"} for it in widths
            ]
        }
    lengths = [each for each in FAMILIES[family].parameters if each.kind in ("scale", "rate")]
    if len(lengths) != 1 or len(widths) != 1 or widths[0] <= 0:
        reason = (
            "must be one number above 0 for a family that has a scale, or a grid for normal_scale_mixture"
        )
        raise InputError(reason, "scale")
    return prior | {lengths[0].name: widths[0] if lengths[0].kind == "scale" else 1 / widths[0]}
