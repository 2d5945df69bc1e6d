"""Plans against closed forms and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ebshrink
from ebshrink import InputError

NORMAL = {"family": "normal", "sigma": 2, "mode": -0.5}


@pytest.mark.parametrize("threshold", [0, 1.5])
def test_a_normal_prior_gives_the_closed_form(threshold):
    s = np.geomspace(1e-3, 10, 9)
    plan = ebshrink.plan(NORMAL, s, threshold=threshold)
    kept = 4 / (4 + s**2)
    t = (threshold + 0.5) / (2 * np.sqrt(kept))
    assert_allclose(plan.best.cutoff + 0.5, (threshold + 0.5) / kept, rtol=1e-3)
    assert_allclose(plan.best.share_shipped, stats.norm.sf(t), rtol=3e-3)
    gain = 2 * np.sqrt(kept) * (stats.norm.pdf(t) - t * stats.norm.sf(t))
    assert_allclose(plan.best.expected_gain, gain, rtol=3e-3)
    assert_allclose(plan.significance.cutoff, 1.959964 * s, rtol=1e-6)
    assert (plan.best.expected_gain >= plan.significance.expected_gain).all()


@pytest.mark.parametrize("better", [1, -1])
@pytest.mark.parametrize(
    "prior",
    [
        {"family": "point_laplace", "pi": 0.7, "lambda": 0.5},
        {"family": "student_t", "nu": 4, "scale": 1, "mode": -0.3},
        {
            "family": "mixture",
            "components": [
                {"family": "point_mass", "mode": -1, "weight": 0.5},
                {"family": "normal", "mode": 2, "sigma": 0.01, "weight": 0.2},
                {"family": "laplace", "lambda": 1, "weight": 0.3},
            ],
        },
    ],
)
def test_plans_agree_with_brute_force(prior, better):
    effect = better * ebshrink.sample(prior, 3_000_000).samples
    z = np.random.default_rng(1).normal(effect, 0.8)
    plan = ebshrink.plan(prior, [0.8], threshold=0.2 * better, level=0.8, lower_is_better=better < 0)
    at_cutoff = ebshrink.estimate(plan.best.cutoff, 0.8, prior=prior).posterior["mean"]
    assert at_cutoff == pytest.approx(0.2 * better, abs=1e-3)
    for rule in (plan.best, plan.significance):
        ships = z > better * rule.cutoff
        assert rule.share_shipped == pytest.approx(ships.mean(), rel=0.01)
        assert rule.expected_gain == pytest.approx(np.mean((effect - 0.2) * ships), rel=0.01)
        assert rule.share_wrong == pytest.approx(np.mean(effect[ships] < 0.2), rel=0.01, abs=1e-3)
        assert rule.share_null == pytest.approx(np.mean(effect[ships] == 0), rel=0.01, abs=1e-4)
        assert rule.exaggeration == pytest.approx(z[ships].mean() / effect[ships].mean(), rel=0.01)


def test_sample_sizes_are_for_each_of_two_arms():
    plan = ebshrink.plan(NORMAL, sd=10, sample_size=[50, 200])
    assert_allclose(plan.s, [2, 1])
    assert plan.to_pandas().rule.tolist() == ["best", "significance"] * 2
    assert plan.plot().axes[0].lines[0].get_xdata().tolist() == [50, 200]


def test_a_larger_test_does_not_make_effects_smaller():
    rng = np.random.default_rng(0)
    s = np.exp(rng.uniform(-1.5, 1.5, 20_000))
    effect = 1.5 * s * rng.laplace(size=len(s))
    prior = ebshrink.estimate(rng.normal(effect, s), s).prior.to_dict()
    assert prior["s_power"] > 0.9
    for planned, gain in zip((0.01, 3), ebshrink.plan(prior, [0.01, 3]).best.expected_gain, strict=True):
        assert gain == pytest.approx(np.mean(effect * stats.norm.cdf(effect / planned)), rel=0.05)


def test_priors_that_ship_all_or_nothing_or_have_no_mean():
    nothing = ebshrink.plan({"family": "point_mass"}, 1)
    assert (nothing.best.cutoff, nothing.best.share_shipped, nothing.best.expected_gain) == (np.inf, 0, 0)
    assert nothing.significance.share_shipped == pytest.approx(0.025)
    everything = ebshrink.plan({"family": "exponential", "lambda": 2}, 1).best
    assert (everything.cutoff, everything.share_shipped) == (-np.inf, pytest.approx(1))
    assert everything.expected_gain == pytest.approx(0.5, rel=1e-3)
    assert ebshrink.plan({"family": "horseshoe", "scale": 1}, 1).best.expected_gain == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give either a list `s`"),
        ({"s": [1], "sd": 1, "sample_size": [9]}, "give either"),
        ({"sd": 1}, "sample_size: give either"),
        ({"s": []}, "must list 1 to 1,000 designs"),
        ({"s": [1, 0]}, r"s\[1\]: must be above 0"),
        ({"sd": 1, "sample_size": [-5]}, r"sample_size\[0\]: must be above 0"),
        ({"s": [1], "prior": "normal"}, "so give its sigma"),
        ({"s": [1], "prior": {"family": "beta", "alpha": 1, "beta": 2}}, "that of rates"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        ebshrink.plan(**{"prior": NORMAL} | options)
