"""No list inside a prior can be made long."""

import copy
import json

import numpy as np
import pytest

import ebshrink

TOO_MANY = 10_001
rng = np.random.default_rng(0)
S, LABELS, PLACE = rng.lognormal(0, 0.7, 600), rng.choice(list("abc"), 600), rng.random(600)
Z = rng.normal(S * rng.laplace(0, 3, 600), S)
COVARIATES = {"label": LABELS, "place": PLACE}
REQUESTS = {
    "coarse": (ebshrink.estimate, {"z": Z + 9, "s": 1}),
    "power and variances": (ebshrink.estimate, {"z": Z, "s": S, "df": 5, "prior": {"s_power": 1}}),
    "terms": (
        ebshrink.estimate,
        {
            "z": rng.normal(rng.laplace(0, 8 * PLACE**2 * (LABELS != "a")), 1),
            "s": 1,
            "covariates": COVARIATES,
            "prior": "normal_scale_mixture",
        },
    ),
    "counts": (ebshrink.estimate_counts, {"events": rng.binomial(50, PLACE), "trials": 50}),
    "conditions": (ebshrink.estimate_joint, {"z": Z.reshape(-1, 2), "s": 1, "contrasts": [[1, -1]]}),
}


def lists_in(value, path=()):
    """Of a list's entries, only the first is searched."""
    if isinstance(value, list) and value:
        yield path
        yield from lists_in(value[0], (*path, 0))
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from lists_in(each, (*path, name))


@pytest.mark.parametrize("name", REQUESTS)
def test_every_list_in_a_prior_has_a_bound(name):
    function, request = REQUESTS[name]
    saved = json.loads(json.dumps(function(**request).prior.to_dict()))
    function(**request | {"prior": saved})
    paths = list(lists_in(saved))
    assert len(paths) > 4 and ("terms" in saved) == (name == "terms")
    for path in paths:
        prior = inner = copy.deepcopy(saved)
        for key in path:
            inner = inner[key]
        inner[:] = inner[:1] * TOO_MANY
        with pytest.raises(ebshrink.InputError, match=r"^prior") as refusal:
            function(**request | {"prior": prior})
        assert "sum to" not in str(refusal.value), path


def test_lists_that_grow_together_have_a_bound_too():
    prior = ebshrink.estimate(Z, S, outputs=["lower"]).prior.to_dict()
    prior["uncertainty"]["broad"] = {name: [0.5] * 129 for name in ("weight", "mean", "sd")}
    with pytest.raises(ebshrink.InputError, match=r"broad\.weight: must be a list of 1 to 128 numbers"):
        ebshrink.estimate(Z, S, prior=prior)
