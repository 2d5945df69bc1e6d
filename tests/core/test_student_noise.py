"""Estimated standard errors: the t likelihood, and moderated variances."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import ebshrink
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
from tests.core.test_contract import EVERY_COLUMN, PROPER, member, request
from tests.oracle import DirectPosterior, clustered_study, small_study
from tests.real_tables import reference

MOMENTS = ["mean", "sd", "null_probability", "lfsr", "log_marginal"]
LAPLACE = {"family": "point_laplace", "pi": 0.8, "lambda": 0.5}


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize("case", reference("t_posteriors"), ids=lambda case: case["prior"]["family"])
def test_posteriors(case):
    given = {name: case[name] for name in ("z", "s", "df", "prior")}
    found = ebshrink.estimate(**given, moderated=True, outputs=MOMENTS).posterior
    for name in MOMENTS:
        floor = {"mean": case["sd"], "log_marginal": 1}.get(name, 0)
        assert np.all(np.abs(found[name] - case[name]) <= 1e-6 * np.maximum(np.abs(case[name]), floor)), name


def student_density(x):
    return special.gamma(2) / special.gamma(1.5) / np.sqrt(3 * np.pi) / 0.5 * (1 + (x / 0.5) ** 2 / 3) ** -2


@pytest.mark.parametrize(("z", "df"), [(0.7, 1.5), (-6.0, 4), (25.0, 12), (-3.0, 4000)])
@pytest.mark.parametrize(
    ("slab", "density"),
    [
        ({"family": "student_t", "scale": 0.5, "nu": 3}, student_density),
        ({"family": "normal_gamma", "scale": 2, "shape": 1}, lambda x: np.exp(-abs(x) / 2) / 4),
        ({"family": "exponential", "lambda": 0.3}, lambda x: 0.3 * np.exp(-0.3 * abs(x)) * (x > 0)),
        ({"family": "uniform", "lower": -1, "upper": 4}, lambda x: (-1 < x < 4) / 5),
    ],
    ids=["student_t", "normal_gamma", "exponential", "uniform"],
)
def test_every_kind_of_answer_against_integration_over_the_effect(slab, density, z, df):
    prior = {
        "family": "mixture",
        "components": [each | {"weight": 0.5} for each in ({"family": "point_mass"}, slab)],
    }
    outputs = ["mean", "sd", "null_probability", "probability_below", "expected_loss", "upper"]
    found = ebshrink.estimate([z], 0.8, df=df, prior=prior, outputs=outputs, threshold=0.3).posterior
    direct = DirectPosterior(z, 0.8, density, [(0.0, 1.0)], kinks=(-1.0, 0.0, 0.3, 4.0), df=df)
    mean = direct.expect(lambda x: x)
    wanted = [
        mean,
        np.sqrt(direct.expect(lambda x: (x - mean) ** 2)),
        direct.atoms[0][1] / direct.total,
        direct.cdf(0.3),
        direct.expect(lambda x: max(0.3 - x, 0)),
        direct.quantile(0.975),
    ]
    assert_allclose([found[name][0] for name in outputs], wanted, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("df", [1, 4, 300])
def test_the_flat_prior_gives_the_t_test(df):
    z, outputs = np.array([1e-3, 0.5, -2, 9, -80]), ["sd", "lfsr", "lower", "expected_loss"]
    found = ebshrink.estimate(z, 0.5, df=df, prior="flat", outputs=outputs).posterior
    assert_allclose(found["lfsr"], stats.t.sf(np.abs(z) / 0.5, df))
    assert_allclose(found["lower"], stats.t.ppf(0.025, df, z, 0.5))
    assert_allclose(found["sd"], 0.5 * stats.t.std(df) if df > 2 else np.inf)
    loss = stats.t.expect(lambda x: -x, (df,), 0.5, 0.5, ub=0) if df > 1 else np.inf
    assert found["expected_loss"][1] == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_extreme_rows_get_answers_and_infinite_df_is_normal_noise(name):
    z, s = np.array([0.4, -3, 14, 1e9, -1e9, 3, 1e-9]), np.array([1, 1.5, 0.5, 1, 1, 1e-9, 1e-9])
    options = {"prior": member(name), "threshold": 0.7, **EVERY_COLUMN}
    df = [np.inf, np.inf, np.inf, 3, 500, 2.5, 3]
    found = ebshrink.estimate(z, s, df=df, moderated=True, **options).posterior
    assert np.isfinite([found[key] for key in ("mean", "sd", "lower", "upper")]).all()
    assert np.all((found["lower"] <= found["median"]) & (found["median"] <= found["upper"]))
    normal = ebshrink.estimate(z[:3], s[:3], **options).posterior
    for key in normal.keys() - {"s_value"}:
        assert_allclose(found[key][:3], normal[key], rtol=1e-5, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", ["point_laplace", "point_student_t", "mixture", "unimodal", "flat"])
def test_draws_follow_the_posterior(name):
    rows = {"z": [0.4, -3, 14], "s": [1, 1.5, 0.5], "df": [3, 8, 3], "prior": member(name)}
    drawn = ebshrink.draws(**rows, count=4000).draws
    for level in (0.1, 0.9):
        (quantile,) = ebshrink.estimate(**rows, outputs=[], quantiles=[level]).posterior.values()
        assert np.all((drawn < quantile[:, None]).mean(axis=1) < level + 0.02)
        assert np.all((drawn <= quantile[:, None]).mean(axis=1) > level - 0.02)


@pytest.mark.parametrize("name", [name for name in PROPER if not name.startswith(("horse", "normal_gamma"))])
def test_a_fitted_prior_sent_back_scores_some_of_its_rows_the_same(name):
    z, s, _ = small_study(60, 1, real=0.4)
    first = ebshrink.estimate(z, s, df=4, prior=request(name), outputs=MOMENTS)
    saved = json.loads(json.dumps(first.prior.to_dict()))
    again = ebshrink.estimate(z[:3], s[:3], df=4, prior=saved, outputs=MOMENTS)
    assert first.fit.converged and again.prior == first.prior and saved["noise"]["variance_df"] > 0
    for key, column in again.posterior.items():
        assert_allclose(column, first.posterior[key][:3], rtol=1e-6, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("dfs", [[4], [2, 3, 4, 10], np.linspace(3, 5, 50)], ids=["one", "few", "many"])
def test_a_summarised_fit_finds_the_maximum_and_rows_score_alike_in_any_company(dfs):
    df = np.random.default_rng(0).choice(dfs, 20_000)
    z, s, _ = small_study(len(df), 2, df=df, variance_df=40)
    result = ebshrink.estimate(z, s, df=df, prior="point_normal", plain_maximum=True)
    saved = {name: result.prior[name] for name in ("family", "pi", "sigma", "noise")}
    for name, step in (("pi", 0.002), ("sigma", 0.02)):
        below, above = (
            ebshrink.estimate(
                z, s, df=df, prior=saved | {name: saved[name] + k * step}, outputs=[]
            ).fit.log_likelihood
            - result.fit.log_likelihood
            for k in (-1, 1)
        )
        # What the parabola through the three leaves to be gained.
        assert 0 <= -((above - below) ** 2) / (8 * (above + below)) < 0.01
    few = ebshrink.estimate(z[:100], s[:100], df=df[:100], prior=saved).posterior
    for key, column in few.items():
        assert_allclose(result.posterior[key][:100], column, rtol=1e-6, atol=1e-7, err_msg=key)


@pytest.mark.parametrize("name", ["point_laplace", "point_normal", "point_student_t", "normal_scale_mixture"])
def test_the_cutoff_is_where_the_slab_first_becomes_likelier_if_it_ever_does(name):
    s, t = np.geomspace(0.05, 20, 12), np.geomspace(0.01, 1e3, 400)
    options = {
        "df": 3,
        "moderated": True,
        "prior": member(name) | ({"pi": 0.9} if name.startswith("point_") else {}),
    }
    cutoff = ebshrink.estimate(0 * s, s, **options).posterior["z_star"]
    null = ebshrink.estimate(
        np.outer(s, t).ravel(), s.repeat(len(t)), outputs=["null_probability"], **options
    )
    assert np.all(null.posterior["null_probability"][(np.outer(s, t) < cutoff[:, None]).ravel()] >= 0.5)
    has_one = (cutoff > 0) & np.isfinite(cutoff)
    at_cutoff = ebshrink.estimate(cutoff[has_one], s[has_one], **options).posterior
    assert_allclose(at_cutoff["null_probability"], 0.5, atol=1e-6)
    assert has_one[0] and (np.isinf(cutoff[-1]) or not EFFECT_FAMILIES[name].is_light_tailed)


def test_moderation_is_smyths():
    z, s, _ = small_study(50_000, 3)
    e = np.log(s**2) - special.digamma(2) + np.log(2)
    half = optimize.brentq(lambda x: special.polygamma(1, [x, 2]).sum() - e.var(ddof=1), 0.1, 100)
    result = ebshrink.estimate(z, s, df=4, prior=LAPLACE, outputs=["mean"])
    d0, scale = result.prior.noise["variance_df"], result.prior.noise["variance_scale"]
    assert [d0, scale] == pytest.approx([2 * half, np.exp(e.mean() + special.digamma(half)) / half], rel=1e-3)
    assert [d0, scale] == pytest.approx([4, 0.25], rel=0.04)
    by_hand = np.sqrt((d0 * scale + 4 * s**2) / (d0 + 4))
    same = ebshrink.estimate(z, by_hand, df=d0 + 4, moderated=True, prior=result.prior, outputs=["mean"])
    assert_allclose(same.posterior["mean"], result.posterior["mean"], atol=1e-7)
    assert same.prior.noise == {"variance_df": 0}


@pytest.mark.parametrize("count", [2, 5, 30, 3000])
def test_t_statistics_given_with_one_s_are_not_taken_for_known_errors(count):
    t = np.random.default_rng(0).standard_t(3, count)
    result = ebshrink.estimate(t, 1, df=3, outputs=["discovery"])
    assert result.prior.noise == {"variance_df": 0} and not result.posterior["discovery"].any()


def test_equal_variances_are_pooled_even_if_df_is_a_little_low():
    z, s, _ = small_study(20_000, 7, df=5, variance_df=1e9)
    noise = ebshrink.estimate(z, s, df=4, prior=LAPLACE, outputs=[]).prior.noise
    assert noise["variance_df"] > 1000 and noise["variance_scale"] == pytest.approx(0.25, rel=0.1)


def test_each_group_has_its_own_moderation_even_when_scored_together():
    z, s, _ = small_study(400, 8, real=0.3)
    group = np.arange(400) % 10
    options = {"df": 4, "prior": "point_normal", "outputs": ["mean", "z_star", "upper", "s_value", "rank"]}
    together = ebshrink.estimate_grouped(z, s * (1 + group / 10), group, **options).posterior
    alone = ebshrink.estimate(z[group == 7], 1.7 * s[group == 7], **options).posterior
    for key, column in alone.items():
        assert_allclose(together[key][group == 7], column, rtol=2e-3, atol=2e-3, err_msg=key)


def test_totals_ranks_and_covariates_see_the_moderated_errors():
    z, s, _ = small_study(200, 9, real=0.4)
    d0, scale = 5, 0.3
    prior = {"family": "point_normal", "noise": {"variance_df": d0, "variance_scale": scale}}
    raw, moderated = {"z": z, "s": s, "df": 4, "prior": prior}, np.sqrt((d0 * scale + 4 * s**2) / (d0 + 4))
    by_hand = {"z": z, "s": moderated, "df": d0 + 4, "moderated": True, "prior": "point_normal"}
    assert ebshrink.total(**raw).sd == pytest.approx(ebshrink.total(**by_hand).sd, rel=1e-4)
    options = {"outputs": ["mean", "rank"], "covariates": {"x": np.abs(z).round() + np.arange(200) % 3}}
    found, wanted = (ebshrink.estimate(**each, **options).posterior for each in (raw, by_hand))
    for key, column in wanted.items():
        assert_allclose(found[key], column, rtol=1e-3, atol=1e-3, err_msg=key)


@pytest.mark.parametrize("dfs", [[2, 3, 4], np.linspace(2, 9, 50)], ids=["few", "many"])
def test_intervals_of_a_large_fit_hold_where_df_differs_by_row(dfs):
    df = np.random.default_rng(0).choice(dfs, 6000)
    z, s, effect = small_study(len(df), 10, df=df, real=0.5)
    result = ebshrink.estimate(z, s, df=df, outputs=["lower", "upper"], level=0.9)
    lower, upper = result.posterior.values()
    assert np.mean((lower <= effect) & (effect <= upper)) == pytest.approx(0.91, abs=0.02)
    same = np.flatnonzero(df == dfs[1])[:50]
    alone = ebshrink.estimate(z[same], s[same], df=dfs[1], prior=result.prior, outputs=["upper"], level=0.9)
    # Both are interpolated, which shows only where a limit turns sharply away from the mode.
    errors = np.abs(alone.posterior["upper"] - upper[same])
    assert np.median(errors) < 2e-4 and errors.max() < 0.06


def test_variances_that_are_zero_but_for_rounding_do_not_spoil_the_moderation():
    z, s, _ = small_study(5000, 4)
    z[:50], s[:50] = 0.1, 1e-17
    result = ebshrink.estimate(z, s, df=4, outputs=["lfsr"])
    assert result.prior.noise["variance_df"] == pytest.approx(4, rel=0.15)
    assert result.posterior["lfsr"][0] > 0.5


def test_three_against_three():
    z, s, effect = small_study(10_000, 5)
    found = ebshrink.estimate(z, s, df=4, outputs=["mean", "s_value", "lower", "upper"], level=0.9)
    truth = {
        "family": "point_normal",
        "pi": 0.9,
        "sigma": 2,
        "noise": {"variance_df": 4, "variance_scale": 0.25},
    }
    columns, best = found.posterior, ebshrink.estimate(z, s, df=4, prior=truth).posterior["mean"]
    assert found.prior.family == "normal_scale_mixture" and not found.warnings
    assert np.linalg.norm(columns["mean"] - effect) < 1.05 * np.linalg.norm(best - effect)
    is_found = columns["s_value"] <= 0.05
    assert is_found.sum() > 150 and np.mean(columns["mean"][is_found] * effect[is_found] <= 0) <= 0.07
    assert np.mean((columns["lower"] <= effect) & (effect <= columns["upper"])) >= 0.9


def test_a_large_effect_keeps_its_size_by_default_and_a_light_tail_is_warned_of():
    z, s, _ = small_study(3000, 6, effects=lambda rng, n: rng.normal(0, 0.7, n))
    z[0], s[0] = -40, 0.5
    for prior in (None, {"mode": 0.01}, "auto"):
        result = ebshrink.estimate(z, s, df=4, prior=prior, outputs=["mean"])
        assert result.posterior["mean"][0] < -38 and "light_tails" not in codes(result)
    light = ebshrink.estimate(z, s, df=4, prior=LAPLACE | {"lambda": 2}, outputs=["mean"])
    assert light.posterior["mean"][0] > -4 and "light_tails" in codes(light)


def test_the_strongest_zebrafish_genes_keep_their_size(data_folder):
    z, t = np.loadtxt(data_folder / "limma_zebrafish_toptable.tsv", skiprows=1, usecols=(1, 3), unpack=True)
    mean = ebshrink.estimate(z, z / t, df=9.70, moderated=True, outputs=["mean"]).posterior["mean"]
    assert np.all((mean / z)[np.abs(t) > 15] >= 0.95)


def test_a_row_without_a_df_is_missing():
    result = ebshrink.estimate([1, 9, 3], 1, df=[5, None, 5])
    assert result.fit.n_used == 2 and np.isnan(result.posterior["mean"][1])


def test_the_noise_moves_with_the_mode_and_the_units():
    z, s, _ = small_study(300, 6, real=0.3)
    here, there = (
        ebshrink.estimate(k * z + shift, k * s, df=4, mode="estimate") for k, shift in ((1, 0), (1e9, 5e11))
    )
    assert_allclose(there.posterior["mean"] / 1e9 - 500, here.posterior["mean"], atol=5e-3)
    assert there.prior.noise["variance_scale"] == pytest.approx(1e18 * here.prior.noise["variance_scale"])


@pytest.mark.parametrize(
    ("noise", "field"),
    [
        (3, "prior.noise"),
        ({"variance_dof": 3}, "prior.noise"),
        ({"variance_df": 3}, "prior.noise"),
        ({"variance_df": -1, "variance_scale": 1}, "prior.noise.variance_df"),
    ],
)
def test_a_bad_noise_field_is_named(noise, field):
    with pytest.raises(ebshrink.InputError) as caught:
        ebshrink.estimate([1, 2], 1, df=3, prior=LAPLACE | {"noise": noise})
    assert caught.value.field == field


def test_signs_hold_where_the_variances_form_two_clusters():
    z, s, effect = clustered_study(40_000, 0)
    result = ebshrink.estimate(z, s, df=4, outputs=["mean", "s_value"])
    found = result.posterior
    assert result.prior.pi == pytest.approx(0.9, abs=0.03)
    # Under Smyth's prior alone, 12% are wrong at the first level.
    for level, most in ((0.05, 0.07), (0.1, 0.12)):
        is_found = found["s_value"] <= level
        assert is_found.sum() > 1000 and np.mean(found["mean"][is_found] * effect[is_found] <= 0) <= most


def test_clustered_moderation_matches_two_moments_of_the_log_variance():
    noise = {"variance_df": 3, "variance_scale": 0.5, "variance_clusters": [[0.5, 0.1], [0.3, 2.0]]}
    s, variance = np.array([0.1, 0.5, 1.0, 4.0]), np.geomspace(1e-4, 1e14, 6000)[:, None]
    priors = [
        weight * stats.invgamma(df / 2, scale=df * scale / 2).pdf(variance)
        for weight, df, scale in [(0.2, 3, 0.5), (0.5, 20, 0.1), (0.3, 20, 2.0)]
    ]
    joint = np.array(priors) * variance * stats.chi2(4, scale=variance / 4).pdf(s**2)
    joint /= joint.sum(axis=(0, 1))
    means = (joint * np.log(variance)).sum(axis=1, keepdims=True) / joint.sum(axis=1, keepdims=True)
    mean = (joint * means).sum(axis=(0, 1))
    spread = (joint * ((np.log(variance) - means) ** 2 + 2 * (means - mean).clip(0) ** 2)).sum(axis=(0, 1))
    half = np.array(
        [optimize.brentq(lambda x, y: special.polygamma(1, x) - y, 0.1, 99, (y,)) for y in spread]
    )
    scale = np.sqrt(np.exp(mean + special.digamma(half)) / half)
    result = ebshrink.estimate(0 * s, s, df=4, prior={"family": "flat", "noise": noise}, outputs=["upper"])
    assert_allclose(result.posterior["upper"], stats.t(2 * half, scale=scale).ppf(0.975), rtol=1e-5)


def test_a_few_rows_of_noise_with_estimated_errors_seldom_give_a_discovery():
    z, s, _ = small_study(5000, 0, df=2, variance_df=8, real=0)
    options = {"df": 2, "prior": "point_normal", "outputs": ["q_value"]}
    q_value = ebshrink.estimate_grouped(z, s, np.arange(5000) // 5, **options).posterior["q_value"]
    assert np.mean(q_value.reshape(-1, 5).min(axis=1) <= 0.1) <= 0.12


def test_the_default_for_a_few_rows_is_about_as_close_as_large_raw_effects():
    z, s, effect = small_study(360, 0, real=1)
    mean = ebshrink.estimate_grouped(z, s, np.arange(360) // 6, df=4, outputs=["mean"]).posterior["mean"]
    assert np.linalg.norm(mean - effect) < 1.1 * np.linalg.norm(z - effect)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_clusters_are_saved_and_follow_the_units(unit):
    df = np.random.default_rng(0).choice([3, 4, np.inf], 300)
    z, s, _ = clustered_study(len(df), 1)
    options = {"df": df, "outputs": ["mean"]}
    result = ebshrink.estimate(unit * z, unit * s, prior="point_normal", **options)
    assert result.prior.noise["variance_clusters"]
    again = ebshrink.estimate(unit * z, unit * s, prior=result.prior.to_dict(), **options)
    assert_allclose(again.posterior["mean"], result.posterior["mean"], rtol=1e-9)
    plain = ebshrink.estimate(z, s, prior="point_normal", **options)
    assert_allclose(result.posterior["mean"] / unit, plain.posterior["mean"], atol=1e-3)


@pytest.mark.parametrize("clusters", [3, [[0.5]], [[0.6, 1], [0.4, 2]], [[0.5, 0]], [[0.5, "1"]]])
def test_bad_clusters_are_refused(clusters):
    noise = {"variance_df": 3, "variance_scale": 1, "variance_clusters": clusters}
    with pytest.raises(ebshrink.InputError, match="variance_clusters"):
        ebshrink.estimate([1.0], 1, df=4, prior={"noise": noise})


def test_a_prior_from_estimated_errors_asks_for_their_df():
    z, s, _ = small_study(100, 2)
    prior = ebshrink.estimate(z, s, df=4, prior="point_normal", outputs=[]).prior
    for df, expected in ((None, ["df_left_out"]), (4, []), (np.inf, [])):
        assert [each.code for each in ebshrink.estimate([1.0], 1, df=df, prior=prior).warnings] == expected


def test_a_saved_prior_lends_its_moderation_to_those_it_is_compared_with():
    z, s, _ = small_study(100, 2, real=0.5)
    saved = ebshrink.estimate(z, s, df=4, prior="point_normal", outputs=[]).prior
    ranking = ebshrink.compare(z[:50], s[:50], df=4, priors=[saved, "laplace"]).ranking
    assert [each.prior.noise for each in ranking] == [saved.noise] * 2


def test_auto_does_not_put_a_huge_estimate_down_to_noise():
    rng = np.random.default_rng(1)
    z = rng.normal(0, 1.5, 5000) * (rng.random(5000) < 0.5) + rng.standard_t(6, 5000)
    z[0] = 25
    result = ebshrink.estimate(z, 1, df=6, moderated=True, prior="auto", outputs=["mean"])
    assert result.posterior["mean"][0] > 20
