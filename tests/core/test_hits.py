"""Lists of hits, and inflated noise."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import ebshrink
from benchmarks.selection import (
    COMPLETE,
    GENOME_WIDE,
    IN_STEP,
    claimed,
    complete,
    correction,
    hits,
    inflation,
)
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
from tests import oracle
from tests.real_tables import read_columns, reference

GWAS, LOOSE = "Laplace, p < 5e-8", "20% Laplace, p < 0.05"
WEAK, TWO_POINT = "N(0, 1), p < 0.05", "±2, p < 0.05"


def fit(z, s, prior=None, **options):
    return ebshrink.estimate(z, s, prior=prior, **{"outputs": []} | options)


def codes(result):
    return [each.code for each in result.warnings]


def normal_mixture_likelihood(z, s, edge, weights, sigmas, modes=0.0):
    """Of hits under a mixture of normals, in closed form."""
    marginal = stats.norm(np.reshape(modes, (-1, 1)), np.hypot(np.reshape(sigmas, (-1, 1)), s))
    chance = marginal.sf(edge * s) + marginal.cdf(-edge * s)
    return np.log(np.dot(weights, marginal.pdf(z)) / np.dot(weights, chance)).sum()


@pytest.mark.parametrize("mode", [0, "estimate"])
@pytest.mark.parametrize(("name", "edge", "count"), [(GWAS, GENOME_WIDE, 100), (LOOSE, 1.96, 2500)])
def test_the_fit_is_the_maximum_of_the_selected_likelihood(name, edge, count, mode):
    _, z, s = hits(name, count)

    def loss(x):
        weights = stats.logistic.sf([x[0], -x[0]])
        return -normal_mixture_likelihood(z, s, edge, weights, [0, np.exp(x[1])], x[2] * (mode != 0))

    best = min(optimize.minimize(loss, [logit, 1, 0.01], method="Nelder-Mead").fun for logit in (-12, -2, 3))
    found = fit(z, s, "point_normal", mode=mode, selected_above=edge, plain_maximum=True)
    assert found.fit.converged
    assert found.fit.log_likelihood > -best - 0.01
    prior = found.prior
    stated = normal_mixture_likelihood(z, s, edge, [prior.pi, 1 - prior.pi], [0, prior.sigma], prior.mode)
    assert found.fit.log_likelihood == pytest.approx(stated, abs=0.01)


@pytest.mark.parametrize("family", ["normal_scale_mixture", "npmle"])
@pytest.mark.parametrize(("name", "edge"), [(GWAS, GENOME_WIDE), (LOOSE, 1.96)])
def test_a_grid_fits_hits_no_worse_than_a_slab_that_it_contains(name, edge, family):
    _, z, s = hits(name, 300)
    grid, slab = (
        fit(z, s, {"family": each, "null_weight": 1}, selected_above=edge, plain_maximum=True)
        for each in (family, "point_laplace")
    )
    parts = np.array(
        [(each.weight, each.get("sigma", 0), each.get("mode", 0)) for each in grid.prior.components]
    )
    assert grid.fit.converged
    assert grid.fit.log_likelihood == pytest.approx(normal_mixture_likelihood(z, s, edge, *parts.T), abs=0.01)
    assert grid.fit.log_likelihood > slab.fit.log_likelihood - 0.05


@pytest.mark.parametrize(("edge", "scale"), [(2.0, 1.0), (6.0, 0.3), (12.0, 0.5)])
@pytest.mark.parametrize("df", [None, 5])
def test_the_chance_of_selection_matches_direct_integration(edge, scale, df):
    noise = stats.t(df) if df else stats.norm()

    def passing(effect):
        return 2 * stats.laplace.pdf(effect, scale=scale) * noise.sf(edge - effect)

    chance = sum(integrate.quad(passing, *ends, epsabs=0)[0] for ends in [(-60, 0), (0, edge), (edge, 60)])
    given = {"prior": {"family": "laplace", "lambda": 1 / scale}, "df": df, "moderated": bool(df)}
    whole, selected = (fit([edge + 1], 1, selected_above=each, **given).fit for each in (0, edge))
    assert whole.log_likelihood - selected.log_likelihood == pytest.approx(np.log(chance), abs=1e-5)


@pytest.mark.parametrize("family", [name for name in EFFECT_FAMILIES if name != "flat"])
def test_every_family_takes_hits_and_its_prior_comes_back_whole(family):
    _, z, s = hits(GWAS, 40, spread=0)
    z = -np.abs(z) if family == "unimodal_nonpositive" else np.abs(z)
    listed = {"components": [{"family": "point_mass"}, {"family": "laplace"}]} if family == "mixture" else {}
    outputs = ["mean", "lower", "s_value"]
    first = fit(z, s, {"family": family, **listed}, selected_above=GENOME_WIDE, outputs=outputs)
    assert first.fit.converged and first.prior.mode == 0
    assert np.abs(first.posterior["mean"]).mean() < np.abs(z).mean() - 0.2
    again = fit(z, s, json.loads(json.dumps(first.prior.to_dict())), outputs=outputs)
    sign = "positive" if z[0] > 0 else "negative"
    assert again.prior == first.prior
    assert again.prior.noise == {"selected_above": GENOME_WIDE, "selected_sign": sign}
    assert again.fit.log_likelihood == pytest.approx(first.fit.log_likelihood)
    assert_allclose(list(again.posterior.values()), list(first.posterior.values()))


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        (GWAS, 30, {}),
        (WEAK, 20_000, {}),
        (IN_STEP, 20_000, {}),
        ("t₃, p < 0.05", 20_000, {}),
        (GWAS, 300, {}),
        ("N(0, 2²), p < 5e-8", 3000, {}),
        (GWAS, 300, {"prior": "normal_scale_mixture"}),
    ],
)
def test_the_winners_curse_is_removed_and_intervals_cover(name, count, options):
    raw, size, coverage, wrong = correction(name, count, max(900 // count, 1), **options)
    assert raw > 1.08
    assert size == pytest.approx(1, abs=0.1 if count < 300 else 0.03)
    assert coverage >= 0.91 and wrong <= 0.06


def test_thirty_weak_hits_are_not_shrunk_too_far():
    _, z, s = hits(WEAK, 30 * 240, spread=0)
    found = ebshrink.estimate_grouped(z, s, np.arange(240).repeat(30), selected_above=1.96, outputs=["mean"])
    under_the_truth = np.abs(z) / (1 + s**2)
    assert np.abs(found.posterior["mean"]).sum() == pytest.approx(under_the_truth.sum(), rel=0.1)


def test_the_winners_curse_is_removed_under_t_noise():
    truth, z, s = hits("10% N(0, 3²), p < 0.001", 4000, df=10)
    found = fit(z, s, df=10, outputs=["mean"])
    assert found.prior.noise["variance_df"] == 0
    assert np.sign(z) @ found.posterior["mean"] == pytest.approx(np.sign(z) @ truth, rel=0.03)


def test_a_total_of_hits_is_corrected_and_no_vaguer_than_it_need_be():
    truth, z, s = hits(GWAS, 400)
    found, wanted = ebshrink.total(z, s, weights=np.sign(z)), np.sign(z) @ truth
    assert found.lower < wanted < found.upper
    assert found.sd < np.abs(z).sum() - wanted


def test_totals_cover_where_effects_are_unlike_the_saved_priors():
    covered = 0
    for truth, z, s in hits(TWO_POINT, 400 * 6).reshape(3, 6, -1).swapaxes(0, 1):
        found = ebshrink.total(z, s, weights=np.sign(z))
        covered += found.lower < np.sign(z) @ truth < found.upper
    assert covered >= 5


@pytest.mark.parametrize("prior", [None, "auto"])
def test_effects_in_step_with_their_errors_are_shrunk_as_their_z_scores_are(prior):
    _, z, s = hits(IN_STEP, 400)
    found, scores = fit(z, s, prior, outputs=["mean"]), fit(z / s, 1, prior, outputs=["mean"])
    assert "scaled_by_s" in codes(found)
    assert_allclose(found.posterior["mean"] / s, scores.posterior["mean"], rtol=0.01)
    assert found.fit.log_likelihood == pytest.approx(scores.fit.log_likelihood - np.log(s).sum(), abs=0.01)
    again = fit(z, s, json.loads(json.dumps(found.prior.to_dict())), outputs=["mean"])
    assert_allclose(again.posterior["mean"], found.posterior["mean"])


def test_one_large_effect_among_weak_hits_keeps_its_size():
    _, z, _ = hits(WEAK, 2000, spread=0)
    assert fit(np.append(z, 10), 1, outputs=["mean"]).posterior["mean"][-1] > 9


def test_a_useless_covariate_leaves_hits_as_they_were():
    _, z, s = hits(GWAS, 100)
    found = fit(z, s, covariates={"x": np.arange(100)}, outputs=["mean"])
    assert {"selected_rows", "covariates_unused"} <= set(codes(found))
    assert_allclose(found.posterior["mean"], fit(z, s, outputs=["mean"]).posterior["mean"])


@pytest.mark.parametrize("prior", [None, "auto"])
@pytest.mark.parametrize("kept", [np.abs, np.positive])
def test_hits_among_pure_noise_are_no_discoveries(kept, prior):
    z = np.random.default_rng(0).standard_normal(20_000)
    found = fit(z[kept(z) > 1.96], 1, prior, outputs=["mean", "q_value", "s_value"]).posterior
    assert np.abs(found["mean"]).mean() < 0.3
    assert min(found["q_value"].min(), found["s_value"].min()) > 0.05


@pytest.mark.parametrize("name", [GWAS, LOOSE, "10% N(0, 3²), p < 0.001"])
@pytest.mark.parametrize("signs", [np.positive, np.abs])
def test_the_edge_of_forty_hits_is_found(name, signs):
    _, z, s = hits(name, 40 * 200)
    assert claimed(signs(z), s, 200) >= 0.9


def test_an_edge_at_a_round_p_value_is_found_exactly():
    assert fit(*hits(WEAK, 40)[1:]).prior.noise["selected_above"] == pytest.approx(1.95996, abs=1e-5)


def test_a_complete_table_has_no_edge_to_estimate():
    assert "noise" not in fit(*oracle.simulate(500, 0), selected_above="estimate").prior


@pytest.mark.parametrize("name", COMPLETE)
def test_no_edge_is_claimed_in_complete_tables(name):
    assert claimed(*complete(name, 60 * 500), 500) <= 0.01


@pytest.mark.parametrize("spread", [0, 0.02, 0.3])
def test_levels_whose_errors_are_overstated_have_no_edge(spread):
    assert "noise" not in fit(np.random.default_rng(0).normal(6, spread, 200), 1).prior


@pytest.mark.parametrize(("count", "spread", "least_deaths"), [(300, 0.1, 10), (3000, 0.2, 20)])
def test_rates_whose_imprecise_rows_were_suppressed_are_no_hits(count, spread, least_deaths):
    rng = np.random.default_rng(0)
    expected, rate = rng.lognormal(2.5, 1.3, count), rng.lognormal(0, spread, count)
    deaths = rng.poisson(expected * rate)
    rate, z, s = np.array([rate, deaths / expected, np.sqrt(deaths) / expected])[:, deaths >= least_deaths]
    assert claimed(z, s, 1)
    found = fit(z, s, outputs=["mean"])
    assert "selected_rows" not in codes(found)
    assert found.prior.mode == pytest.approx(rate.mean(), rel=0.1)
    assert np.linalg.norm(found.posterior["mean"] - rate) < np.linalg.norm(z - rate)


@pytest.mark.parametrize(("power", "least_size"), [(0, 0), (0.5, 0), (1, 0), (0, 2.5)])
def test_positive_hits_whose_errors_are_far_apart_are_no_levels(power, least_size):
    rng = np.random.default_rng(0)
    s = rng.lognormal(0, 1, 6000)
    z = rng.normal(rng.laplace(0, 3, 6000) * (rng.random(6000) < 0.3) * s**power, s)
    is_kept = (z > 2.576 * s) & (z > least_size)
    assert fit(z[is_kept], s[is_kept]).prior.noise["selected_above"] == pytest.approx(2.576, abs=0.05)


def test_a_plain_edge_is_applied_and_announced_unless_it_is_denied():
    _, z, s = hits(GWAS, 200)
    found, denied = fit(z, s), fit(z, s, selected_above=0)
    assert found.prior.noise["selected_above"] == pytest.approx(GENOME_WIDE, abs=0.05)
    assert "selected_rows" in codes(found)
    assert "noise" not in denied.prior and "selected_rows" not in codes(denied)
    assert fit(z, s, selected_p=5e-8).prior.noise["selected_above"] == pytest.approx(5.45131, abs=1e-5)
    assert fit(z[:8], s[:8], selected_above="estimate").prior.noise["selected_above"] >= GENOME_WIDE


def test_rounding_does_not_drag_the_edge_down():
    _, z, s = hits(GWAS, 1000, spread=0.1)
    z, s = (z / 50).round(2), (s / 50).round(3)
    assert np.abs(z / s).min() < GENOME_WIDE - 0.2
    assert fit(z, s).prior.noise["selected_above"] == pytest.approx(GENOME_WIDE, abs=0.12)


def test_a_few_strays_do_not_hide_an_edge():
    _, z, s = hits(LOOSE, 1000)
    z[:3] = 0.5 * s[:3]
    assert fit(z, s).prior.noise["selected_above"] == pytest.approx(1.96, abs=0.02)


def test_a_real_list_whose_p_values_came_from_another_test(data_folder):
    z, s = read_columns(data_folder, next(each for each in reference("real_fits") if "gwas" in each["file"]))
    assert fit(z, s).prior.noise["selected_above"] == pytest.approx(1.96, abs=0.1)
    assert fit(z, s, selected_p=0.05).fit.converged


def test_groups_have_their_own_edges():
    _, z, s = hits(GWAS, 100)
    whole = oracle.simulate(100, 0)
    rows = np.hstack([(z, s), whole])
    first, second = ebshrink.estimate_grouped(*rows, np.arange(2).repeat(100)).groups
    assert first.prior == fit(z, s).prior and "noise" not in second.prior


def test_a_prior_from_hits_scores_any_rows():
    prior = fit(*hits(GWAS, 100)[1:], "point_laplace").prior
    assert fit([0.5, 7.0], 1, prior, outputs=["mean"]).posterior["mean"][1] == pytest.approx(
        7 - prior.lambda_, abs=0.1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selected_above": 7}, r"selected_above: keeps only rows whose \|z/s\| is above 7, but 33%"),
        ({"selected_above": -1}, "selected_above"),
        ({"selected_above": 5, "selected_p": 0.05}, "not both"),
        ({"selected_above": 5, "inflation": "estimate"}, "inflation: needs the rows near the centre"),
        ({"inflation": 0}, "inflation"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ebshrink.InputError, match=message):
        fit([6, -8, 9], 1, **options)


@pytest.mark.parametrize("options", [{}, {"df": 8, "moderated": True}])
def test_a_given_inflation_multiplies_every_error(options):
    z, s = oracle.simulate(2000, 1)
    given, by_hand = (
        ebshrink.estimate(z, s, inflation=1.3, **options),
        ebshrink.estimate(z, 1.3 * s, inflation=1, **options),
    )
    again = ebshrink.estimate(z, s, prior=given.prior.to_dict(), **options)
    for other in (by_hand, again):
        assert other.fit.log_likelihood == pytest.approx(given.fit.log_likelihood)
        assert_allclose(list(other.posterior.values()), list(given.posterior.values()))


def test_the_edge_is_on_the_errors_as_they_were_given():
    _, z, s = hits(GWAS, 100)
    given, by_hand = fit(z, s, inflation=1.25, selected_above=5), fit(z, 1.25 * s, selected_above=4)
    assert given.fit.log_likelihood == pytest.approx(by_hand.fit.log_likelihood)


@pytest.mark.parametrize("factor", [0.8, 1.2])
@pytest.mark.parametrize("name", ["N(0, 2²)", "Laplace", "±3"])
def test_inflation_is_recovered(name, factor):
    assert inflation(name, factor, 100_000, 2).mean() == pytest.approx(1, abs=0.03)


def test_inflation_is_recovered_under_t_noise_about_a_fitted_centre():
    z = 50 + 1.2 * np.random.default_rng(0).standard_t(6, 50_000)
    found = fit(z, 1, "point_normal", df=6, moderated=True, mode="estimate", inflation="estimate")
    assert found.prior.noise["inflation"] == pytest.approx(1.2, rel=0.03)
    assert "inflation_estimated" in codes(found)


def test_inflation_agrees_with_locfdr_on_the_prostate_data(data_folder):
    z = np.loadtxt(data_folder / "prostate_z.txt", skiprows=1)
    assert fit(z, 1, inflation="estimate").prior.noise["inflation"] == pytest.approx(1.087, abs=0.04)


def test_the_inflation_of_levels_is_measured_about_their_centre():
    z = np.random.default_rng(0).normal(50, 1.2, 3000)
    result = fit(z, 1, inflation="estimate")
    assert (result.prior.noise["inflation"], result.prior.mode) == pytest.approx((1.2, 50), rel=0.05)
    saved = {"family": "normal", "sigma": 1, "mode": 2}
    assert fit(z - 48, 1, saved, inflation="estimate").prior.noise["inflation"] == pytest.approx(
        1.2, rel=0.05
    )


def test_each_hit_passes_under_its_own_df():
    rng = np.random.default_rng(0)
    df = rng.choice([3, 10, 100], 30_000)
    z = rng.standard_t(df) + rng.choice([0, -4, 4], len(df), p=[0.9, 0.05, 0.05])
    z, df = z[np.abs(z) > 3][:1200], df[np.abs(z) > 3][:1200]
    places = np.array([[0], [-4], [4]])
    density, passing = stats.t.pdf(z - places, df), stats.t.sf(3 - places, df) + stats.t.cdf(-3 - places, df)
    components = [{"family": "point_mass", "mode": each} for each in (0, -4, 4)]
    result = ebshrink.estimate(
        z,
        1,
        df=df,
        selected_above=3,
        prior={"family": "mixture", "components": components},
        plain_maximum=True,
    )
    weights = np.array([each.weight for each in result.prior.components])
    assert weights == pytest.approx([0.9, 0.05, 0.05], abs=0.02)
    assert result.fit.log_likelihood == pytest.approx(
        np.log(weights @ density / (weights @ passing)).sum(), abs=1
    )


def test_auto_takes_a_power_of_s_only_if_it_can_give_the_columns():
    rng = np.random.default_rng(1)
    s = rng.lognormal(0, 1, 3000)
    z = s * rng.normal(0, 2, len(s))
    z, s = z[np.abs(z) > 1.96 * s][:200], s[np.abs(z) > 1.96 * s][:200]
    result = ebshrink.estimate(z, s, selected_above=1.96, prior="auto", outputs=["component_probabilities"])
    assert sum(result.posterior.values()) == pytest.approx(1)


def test_a_rare_wide_slab_has_its_selection_probability_for_precise_rows():
    z, s, edge, end, share = np.array([1.0, -6.4, 4.5]), np.array([0.007, 1.1, 0.11]), 5.7, 8.0, 2e-7
    slab = {"family": "uniform", "lower": -end, "upper": end, "weight": share}
    prior = {"family": "mixture", "components": [{"family": "point_mass", "weight": 1 - share}, slab]}
    result = ebshrink.estimate(z, s, prior=prior, selected_above=edge, outputs=["log_marginal"])

    def integral_of_cdf(x):
        return x * stats.norm.cdf(x) + stats.norm.pdf(x)

    of_slab = s / end * (integral_of_cdf(end / s - edge) - integral_of_cdf(-end / s - edge))
    passing = (1 - share) * 2 * stats.norm.sf(edge) + share * of_slab
    wanted = np.sum(result.posterior["log_marginal"] - np.log(passing))
    assert result.fit.log_likelihood == pytest.approx(wanted, abs=0.01)
