"""The centre and the power of s that a default fit frees, and errors that are overstated or estimated."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import ebshrink
from benchmarks.coverage import judged, simulate_growing
from benchmarks.defaults import CENTRED, LEANING, PLAIN, false_under_variances, is_freed, priors
from tests.oracle import simulate

FOUR = ["lower", "upper", "s_value", "q_value"]


def codes(result):
    return [each.code for each in result.warnings]


def saved(prior):
    return json.loads(json.dumps(prior.to_dict()))


def test_rows_from_the_model_get_the_plain_fit():
    found = [each for effects in PLAIN.values() for each in priors(effects, 100, 200)]
    assert np.mean([*map(is_freed, found)]) <= 0.01


@pytest.mark.parametrize("name", LEANING)
def test_sparse_effects_that_lean_one_way_keep_their_null_at_zero(name):
    assert np.mean([each.mode == 0 for each in priors(LEANING[name], 300, 40)]) >= 0.95


@pytest.mark.parametrize(("name", "centre"), zip(CENTRED, (1, 2), strict=True))
def test_effects_about_another_centre_get_it(name, centre):
    assert_allclose([each.mode for each in priors(CENTRED[name], 300, 5)], centre, atol=0.3)


def test_a_power_gives_each_row_the_normal_posterior_and_cutoff_of_its_own_scale():
    z, s = np.array([1.0, -3, 8]), np.array([0.5, 2, 4])
    prior = {"family": "point_normal", "pi": 0.8, "sigma": 3, "mode": 1, "s_power": 0.5, "s_unit": 2}
    variance = 9 * s / 2
    null, slab = 0.8 * stats.norm.pdf(z, 1, s), 0.2 * stats.norm.pdf(z, 1, np.sqrt(variance + s**2))
    kept = variance / (variance + s**2)
    found = ebshrink.estimate(z, s, prior=prior)
    assert_allclose(found.posterior["mean"], 1 + slab / (null + slab) * kept * (z - 1))
    assert_allclose(found.posterior["z_star"], s * np.sqrt(2 * np.log(4 / np.sqrt(1 - kept)) / kept), 1e-6)
    assert found.fit.log_likelihood == pytest.approx(np.log(null + slab).sum())
    ridge = ebshrink.penalty({"family": "normal", "sigma": 3, "s_power": 0.5, "s_unit": 2}, 8, [3])
    assert ridge.posterior_mean == pytest.approx([3**2 / (2 * 36)])


@pytest.mark.parametrize("count", [400, 20_000])
def test_an_estimated_power_is_the_maximum_of_the_likelihood(count):
    rng = np.random.default_rng(count)
    s = rng.lognormal(0, 0.8, count)
    z = rng.normal(0, np.hypot(2 * s**0.6, s))
    best = optimize.minimize(
        lambda x: -stats.norm.logpdf(z, 0, np.hypot(x[0] * s ** x[1], s)).sum(), [1, 0.5]
    )
    for power in None, "estimate":
        found = ebshrink.estimate(z, s, prior={"family": "normal", "s_power": power}, outputs=FOUR[:3])
        assert found.prior.s_power == pytest.approx(best.x[1], abs=0.02)
        assert found.fit.fitted == ["sigma", "s_power"] and ("scaled_by_s" in codes(found)) == (power is None)
    again = ebshrink.estimate(z, s, prior=saved(found.prior), outputs=FOUR[:3])
    assert_allclose(list(again.posterior.values()), list(found.posterior.values()))
    for held in {"prior": {"s_power": 0}}, {"plain_maximum": True}:
        assert "s_power" not in ebshrink.estimate(z, s, **held).prior


@pytest.mark.parametrize("family", ["point_laplace", "normal_scale_mixture"])
def test_a_centre_and_a_power_are_freed_together(family):
    rng = np.random.default_rng(0)
    s = rng.lognormal(0, 0.8, 500)
    prior = ebshrink.estimate(20 + s * rng.laplace(0, 1.5, 500) + rng.normal(0, s), s, prior=family).prior
    assert prior.mode == pytest.approx(20, abs=0.2) and prior.s_power > 0.8


@pytest.mark.parametrize("truth", ["N(0, 1)", "20% Laplace, mean size 2"])
def test_effects_that_grow_with_s_are_covered(truth):
    cell = judged(*simulate_growing(truth, 1, 1000, 6))
    assert cell.coverage >= 0.87 and cell.wrong_sign.pooled <= 0.12


def test_tails_that_are_heavier_than_the_familys_are_no_power():
    rng = np.random.default_rng(0)
    s = rng.lognormal(0, 1.5, 50_000)
    z = rng.normal(rng.standard_t(2.5, len(s)), s)
    assert not {"scaled_by_s", "depends_on_s"} & set(codes(ebshrink.estimate(z, s, outputs=[])))


def test_a_centre_follows_known_errors_but_not_ones_that_share_the_estimates_noise():
    rng = np.random.default_rng(0)
    s = rng.lognormal(0, 0.6, 2000)
    assert "centred_by_s" in codes(ebshrink.estimate(rng.normal(30 - 2 * np.log(s), np.hypot(s, 0.5)), s))
    skewed = 10 + rng.exponential(size=(2000, 6)) ** 2
    found = ebshrink.estimate(skewed.mean(axis=1), stats.sem(skewed, axis=1), sample_size=6)
    assert "terms" not in found.prior


@pytest.mark.parametrize("prior", [None, "auto"])
@pytest.mark.parametrize("has_covariate", [False, True])
def test_overstated_errors_in_a_slice_do_not_hide_its_effects(prior, has_covariate):
    rng = np.random.default_rng(0)
    depth, effect = rng.uniform(0, 1, 5000), rng.laplace(0, 0.3, 5000)
    sigma = np.exp(1 - 2.5 * depth)
    z, s, is_faint = rng.normal(effect, sigma), sigma * np.where(depth < 0.4, 1.4, 1), depth < 0.4
    covariates = {"depth": depth} if has_covariate else None
    result = ebshrink.estimate(z, s, prior=prior, covariates=covariates, outputs=[*FOUR[:2], "lfsr"])
    lower, upper, lfsr = result.posterior.values()
    assert np.mean(((lower <= effect) & (effect <= upper))[is_faint]) > 0.9
    assert not (lfsr[is_faint] < 0.05).any()
    assert "underdispersed" in codes(result) and "all_null" not in codes(result)


def test_a_few_huge_estimates_leave_the_others_as_they_were():
    z, s = simulate(1000, 2)
    alone, beside = ebshrink.estimate(z, s), ebshrink.estimate([*z, 1e6, -1e6], [*s, 1, 1])
    assert codes(beside)[0] == "heavy_tails" and "outlier" not in codes(beside)
    assert np.sqrt(np.mean((beside.posterior["mean"][:-2] - alone.posterior["mean"]) ** 2)) < 0.15


def test_rows_that_agree_too_well_are_no_surer_than_their_errors_allow():
    found = ebshrink.estimate(np.ones(40), 1, outputs=FOUR[:2]).posterior
    assert found["upper"][0] - found["lower"][0] > 2 * 1.96 / np.sqrt(40)


def test_noise_has_no_sure_signs_under_a_fitted_centre():
    z = np.random.default_rng(0).normal(size=20 * 200)
    found = ebshrink.estimate_grouped(z, 1, np.arange(20).repeat(200), mode="estimate")
    assert np.mean(found.posterior["lfsr"] < 0.05) < 0.05
    edited = saved(found.groups[0].prior) | {"lambda": 3}
    assert ebshrink.estimate(z[:200], 1, prior=edited).posterior["lfsr"].min() > 0.05


def test_a_fitted_centre_has_the_error_of_a_mean_and_is_not_all_null():
    rng = np.random.default_rng(1)
    found = ebshrink.estimate(rng.normal(7, 3, 400), 2, prior="normal")
    assert found.prior.mode_se == pytest.approx(np.hypot(found.prior.sigma, 2) / 20, rel=0.02)
    alike = ebshrink.estimate(2 + 0.9 * stats.zscore(rng.normal(size=60)), 1, mode="estimate")
    assert "no_spread" in codes(alike) and "all_null" not in codes(alike)


def test_a_sample_size_moderates_the_variances_of_single_observations():
    n, sd = np.array([2, 50, 5]), np.array([0.0, 1.5, 3])
    prior = {
        "family": "flat",
        "noise": {"variance_df": 6, "variance_scale": 4, "variance_per_observation": True},
    }
    found = ebshrink.estimate([1, 1, 1], sd / np.sqrt(n), sample_size=n, prior=prior, outputs=["upper"])
    moderated = np.sqrt((6 * 4 + (n - 1) * sd**2) / (n + 5) / n)
    assert_allclose(found.posterior["upper"], stats.t.ppf(0.975, n + 5, 1, moderated), rtol=1e-5)


def test_log_normal_variances_keep_the_error_rate():
    assert false_under_variances("Log-normal, sd 1.5", 3000, 6).pooled <= 0.12


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (ebshrink.estimate, {"moderated": True}, "moderated: .* needs their df"),
        (ebshrink.estimate_joint, {"moderated": True}, "moderated: .* needs their df"),
        (ebshrink.estimate, {"df": 4, "sample_size": 5}, "sample_size: .* not both"),
        (ebshrink.estimate, {"prior": {"s_power": -0.5}}, "prior.s_power"),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(call, options, message):
    z = np.arange(6.0)
    with pytest.raises(ebshrink.InputError, match=message):
        call(z if call is ebshrink.estimate else z.reshape(3, 2), 1, **options)


def test_an_edited_prior_loses_its_uncertainty():
    z, s = simulate(300, 0)
    prior = saved(ebshrink.estimate(z, s).prior)
    rounded = prior | {"pi": float(f"{prior['pi']:.15g}")}
    assert codes(ebshrink.estimate(z, s, prior=rounded, outputs=FOUR)) == []
    edited = ebshrink.estimate(z, s, prior=prior | {"pi": 0.1}, outputs=FOUR)
    by_hand = ebshrink.estimate(z, s, prior={"pi": 0.1, "lambda": prior["lambda"]}, outputs=FOUR)
    assert codes(edited) == ["prior_taken_as_known"] and "uncertainty" not in edited.prior
    assert_array_equal(list(edited.posterior.values()), list(by_hand.posterior.values()))


def test_a_row_with_no_evidence_is_never_a_discovery():
    rng = np.random.default_rng(0)
    levels = ebshrink.estimate([*rng.normal(10, 1.2, 200), 0], [1] * 200 + [1e6], outputs=["discovery"])
    events, prior = [*rng.binomial(5000, rng.normal(0.03, 0.003, 200)), 0], {"reference": 0.01}
    counts = ebshrink.estimate_counts(events, trials=[5000] * 200 + [0], prior=prior, outputs=["discovery"])
    for found in levels, counts:
        assert found.posterior["discovery"].tolist() == [True] * 200 + [False]


@pytest.mark.parametrize(
    "own", [lambda k, n: k / n, lambda k, n: k, lambda k, n: n - k, lambda k, n: (k + 0.5) / (n + 1)]
)
def test_a_count_or_a_rate_is_not_its_own_covariate(own):
    rng = np.random.default_rng(0)
    trials = rng.integers(20, 200, 1000)
    events = rng.binomial(trials, rng.beta(20, 180, 1000))
    found = ebshrink.estimate_counts(events, trials=trials, covariates={"x": own(events, trials)})
    assert "leaking_covariates" in codes(found) and "terms" not in found.prior


@pytest.mark.parametrize("prior", [None, {"pi": 0.999, "lambda": 0.01}])
def test_a_total_lies_strictly_inside_its_interval(prior):
    z = np.random.default_rng(0).normal(size=300)
    found = ebshrink.total(z, 1, weights=z > 1.5, prior=prior)
    assert found.lower < found.mean < found.upper
