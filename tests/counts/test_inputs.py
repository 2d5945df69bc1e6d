import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebshrink

BETAS = {"family": "beta_mixture", "components": [{"alpha": 1, "beta": 2, "weight": 0.5}]}


@pytest.mark.parametrize(
    ("given", "place", "reason"),
    [
        ({"events": [1, -1], "trials": 5}, "events[1]", "whole number from 0"),
        ({"events": [1, 2, 0.5], "exposure": 5}, "events[2]", "whole number"),
        ({"events": [np.inf], "exposure": 5}, "events[0]", "whole number"),
        ({"events": [1, 6, -1], "trials": 5}, "events[1]", "more events than trials"),
        ({"events": [1, 1], "trials": [2, 2.5]}, "trials[1]", "whole number"),
        ({"events": [1, 1], "exposure": [2, -1]}, "exposure[1]", "negative"),
        ({"events": [1, 1], "exposure": [2, 0]}, "events[1]", "no exposure"),
        ({"events": [1, 1], "exposure": [2, np.inf]}, "exposure[1]", "from 1e-60"),
        ({"events": [1, 1], "trials": [2]}, "trials[1]", "lengths must match"),
        ({"events": [1]}, "trials", "either trials"),
        ({"events": [1], "trials": 2, "exposure": 2}, "exposure", "either trials"),
        ({"events": [0, None], "trials": [0, 3]}, "events", "no usable row"),
        ({"events": [], "trials": 3}, "events", "no usable row"),
        ({"prior": "gamma"}, "prior.family", "with trials, choose beta or beta_mixture"),
        ({"prior": "normal"}, "prior.family", "not a family for counts"),
        ({"prior": {"alpha": 0}}, "prior.alpha", "must be a number"),
        ({"prior": {"mode": 0.5}}, "prior", "no parameter 'mode'"),
        ({"prior": {"reference": 2}}, "prior.reference", "from 0 to 1"),
        ({"prior": {"uncertainty": {"version": 1}}}, "prior.uncertainty.centre", "must be a number"),
        ({"prior": BETAS}, "prior.components", "sum to 1"),
        ({"prior": BETAS | {"components": [{"alpha": 1}]}}, "prior.components[0]", "give its beta"),
        ({"outputs": ["mean", "sparse_estimate"]}, "outputs[1]", "those of counts have none"),
        ({"outputs": ["q_value"]}, "outputs[0]", "s_value"),
    ],
)
def test_bad_input_names_its_place_and_cause(given, place, reason):
    with pytest.raises(ebshrink.InputError) as caught:
        ebshrink.estimate_counts(**given if "events" in given else {"events": [1, 2], "trials": 5, **given})
    assert str(caught.value).startswith(f"{place}: ") and reason in caught.value.reason


def test_estimates_refuse_a_prior_of_rates():
    with pytest.raises(ebshrink.InputError, match="'beta' is for events with trials"):
        ebshrink.estimate([1, 2], 1, prior="beta")


@pytest.mark.parametrize("repeats", [1, 1000])
def test_rows_without_trials_get_the_prior_and_leave_the_fit_alone(repeats):
    events, trials = [1, 9, 4, 20] * repeats, [30, 25, 40, 50] * repeats
    plain = ebshrink.estimate_counts(events, trials=trials)
    index = pd.RangeIndex(len(events) + 2) + 10
    result = ebshrink.estimate_counts(pd.Series([0, None, *events], index), trials=[0, 5, *trials])
    alpha, beta = result.prior.alpha, result.prior.beta
    assert_allclose([alpha, beta], [plain.prior.alpha, plain.prior.beta])
    frame, mean = result.to_pandas(), alpha / (alpha + beta)
    assert_allclose(frame.loc[10], [mean, np.sqrt(mean * (1 - mean) / (alpha + beta + 1))])
    assert frame.loc[11].isna().all() and result.fit.n_used == len(events)
    assert [each.code for each in result.warnings][:2] == ["missing_rows", "unexposed_rows"]


def test_a_group_without_exposure_needs_a_saved_prior():
    result = ebshrink.estimate_counts([3, 8, 0], exposure=[2, 3, 0], group=["a", "a", "b"])
    assert result.groups[1].prior is None and np.isnan(result.posterior["mean"][2])
    again = ebshrink.estimate_counts(
        [0], exposure=0, group=["a"], groups=result.groups, outputs=["mean", "upper"]
    )
    prior = result.groups[0].prior
    assert again.posterior["mean"][0] == pytest.approx(prior.shape / prior.rate)
    assert again.posterior["mean"][0] < again.posterior["upper"][0] < np.inf
