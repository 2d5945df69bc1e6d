"""Terms against independent answers and known truths."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import betabinom, norm

import ebshrink
from ebshrink.core.covariates import census
from tests.covariates.simulations import held_out, real_tables, simulate, statements
from tests.real_tables import reference

LINEAR = {"smooth": False}


def rmse(runs, **changes):
    means = (
        ebshrink.estimate(**data.keywords | changes, outputs=["mean"]).posterior["mean"] for data in runs
    )
    return np.sqrt(np.mean([data.squared_error(mean) for data, mean in zip(runs, means, strict=True)]))


def gain(runs, **changes):
    one, best = (
        rmse(runs, **{"prior": {"s_power": 0}} | changes, covariates=None),
        np.mean([it.squared_error(it.best) for it in runs]) ** 0.5,
    )
    return (one - rmse(runs, **changes)) / (one - best)


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize("case", reference("meta_regression")["cases"], ids=lambda case: case["name"][:9])
def test_meta_regression_agrees_with_metafor(case):
    covariates = case["covariates"]
    prior = {"family": "normal", "depends_on": {"mode": list(covariates)}, **LINEAR}
    outputs = ["mean", "sd", "prior_scale", "prior_mode"]
    result = ebshrink.estimate(
        case["z"], case["s"], covariates=covariates, prior=prior, plain_maximum=True, outputs=outputs
    )
    mean, sd, scale, mode = result.posterior.values()
    assert result.fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-4)
    assert np.abs((mean - case["blup"]) / sd).max() < 1e-3
    assert_allclose(scale**2, case["tau2"], rtol=1e-3)
    assert_allclose(mode, case["coef"][0] + np.dot(case["coef"][1:], list(covariates.values())), atol=1e-4)


@pytest.mark.parametrize("pilot", [20_000, 600])
def test_linear_terms_in_all_three_reach_the_maximum(monkeypatch, pilot):
    monkeypatch.setattr(census, "PILOT_ROWS", pilot)
    data = simulate("trial", 2000)
    x, z = data.along, data.z + 0.5 * data.along

    def loss(line):
        pi, log_sd, mode = line[:3, None] + line[3:, None] * x
        slab = norm.pdf(z, mode, np.hypot(data.s, np.exp(log_sd)))
        return -np.log(expit(pi) * norm.pdf(z, mode, data.s) + expit(-pi) * slab).sum()

    prior = {"family": "point_normal", "mode": "estimate", **LINEAR}
    result = ebshrink.estimate(z, data.s, covariates={"x": x}, prior=prior, plain_maximum=True)
    assert result.fit.log_likelihood == pytest.approx(-minimize(loss, [2, 0.7, 0, -2, 0, 0.5]).fun, abs=1e-4)


@pytest.mark.parametrize(
    ("truth", "count", "runs", "least"),
    [
        ("trial", 10_000, 1, 0.95),
        ("wavy", 10_000, 2, 0.95),
        ("follows s", 10_000, 1, 0.95),
        ("small groups", 320, 12, 0.8),
    ],
)
def test_most_of_the_gain_is_had(truth, count, runs, least):
    assert gain([simulate(truth, count, seed) for seed in range(runs)]) > least


@pytest.mark.parametrize("family", ["point_student_t", "normal_scale_mixture", "unimodal", "auto"])
def test_other_families_gain_too(family):
    assert gain([simulate("trial", 1500)], prior=family) > 0.75


def test_t_noise_gains_too():
    # The true priors are given the true errors too, so some of their gain is out of reach.
    data = simulate("trial", 3000)
    s = data.s * np.sqrt(np.random.default_rng(0).chisquare(8, 3000) / 8)
    assert gain([data], s=s, df=8) > 0.5


@pytest.mark.parametrize("truth", ["useless", "useless, heavy", "noise"])
def test_useless_covariates_cost_nothing(truth):
    runs = [simulate(truth, 1000, seed) for seed in range(4)]
    assert rmse(runs) <= 1.005 * rmse(runs, covariates=None)


def test_a_term_that_makes_rows_all_null_is_kept():
    assert ebshrink.estimate(**simulate("one rich third", 3000, 122).keywords).prior.depends_on["pi"] == ["x"]


@pytest.mark.parametrize(
    "form",
    [
        lambda x: {"x": 1e6 + x / 1000},
        lambda x: {"x": np.exp(4 * x)},
        lambda x: {"x": np.where(x == x.max(), 1e300, x)},
        lambda x: {"x": np.where(x < -1.5, -np.inf, x.round(1))},
        lambda x: {"x": x, "same": x, "double": 2 * x},
        lambda x: {"x": x, "id": np.arange(len(x)).astype(str), "one": np.ones(len(x))},
        lambda x: {"x": x, "sparse": np.where(np.arange(len(x)) % 10, np.nan, np.arange(len(x)))},
    ],
)
def test_the_form_of_a_covariate_hardly_matters(form):
    data = simulate("trial", 3000)
    assert rmse([data], covariates=form(data.along)) < 1.003 * rmse([data])


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_units_do_not_matter(unit):
    data, outputs = simulate("trend", 500), ["mean", "lower"]
    expected = ebshrink.estimate(**data.keywords, outputs=outputs).posterior
    other = ebshrink.estimate(**data.keywords | {"z": data.z * unit, "s": data.s * unit}, outputs=outputs)
    assert_allclose(np.array(list(other.posterior.values())) / unit, list(expected.values()), atol=5e-3)


def test_a_mode_that_dwarfs_the_noise():
    data = simulate("trial", 1500)
    trend = 1e9 + 1e6 * data.along
    mean = ebshrink.estimate(**data.keywords | {"z": data.z + trend}).posterior["mean"] - trend
    assert data.squared_error(mean) < 1.03 * data.squared_error(data.best)


def test_labels_borrow_as_a_random_intercept_does():
    rng = np.random.default_rng(0)
    label = np.minimum(rng.zipf(1.4, 1500), 400)
    z = rng.normal(0, 2, 401)[label] + rng.normal(0, np.hypot(1, 0.8), 1500)
    signal = 4.0 * (label[:, None] == label) + 0.64 * np.eye(1500)
    exact = signal @ np.linalg.solve(signal + np.eye(1500), z)
    prior = {"family": "normal", "depends_on": {"mode": ["label"]}}
    result = ebshrink.estimate(z, 1, covariates={"label": label.astype(str)}, prior=prior)
    assert np.sqrt(np.mean(np.square(result.posterior["mean"] - exact))) < 0.05


@pytest.mark.parametrize(
    ("truth", "count", "runs"), [("trial", 1500, 12), ("heavy tails", 1000, 4), ("small groups", 320, 8)]
)
def test_statements_hold_in_each_third(truth, count, runs):
    covered, false, wrong, found = statements([simulate(truth, count, seed) for seed in range(runs)])
    assert covered.min() >= 0.87 and found >= 0.9
    # The poorest third finds a row or none, so over so few runs its share is too noisy to test.
    assert max(*false[1:], *wrong[1:]) <= 0.12


@pytest.mark.parametrize("truth", ["one rich third", "one rich corner"])
def test_thirds_with_no_effects_seldom_make_a_discovery(truth):
    _, false, _, _ = statements([simulate(truth, 3000, seed) for seed in range(30)])
    assert false.max() <= 0.11


def test_a_prior_saved_from_few_rows_covers_new_ones():
    old, new = ([simulate("trend", count, seed) for seed in range(10)] for count in (30, 200))
    assert statements(new, prior_from=old)[0].min() >= 0.87


def test_totals_and_ranks_use_each_rows_prior():
    inside = []
    for data in (simulate("small groups", 320, seed) for seed in range(8)):
        weights = 1.0 * (data.z > 2)
        total = ebshrink.total(**data.keywords, weights=weights)
        columns = ebshrink.estimate(**data.keywords, outputs=["mean", "rank_lower", "rank_upper"]).posterior
        rank = (-data.effect).argsort().argsort() + 1
        assert total.mean == pytest.approx(weights @ columns["mean"])
        assert total.sd < 1.5 * np.sqrt(weights @ data.s**2)
        assert np.mean((columns["rank_lower"] <= rank) & (rank <= columns["rank_upper"])) > 0.88
        inside.append(total.lower < weights @ data.effect < total.upper)
    assert sum(inside) >= 7


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    x, trials = rng.standard_normal(800), rng.integers(0, 150, 800)
    rate = rng.beta(60 * expit(x - 1.5), 60 * expit(1.5 - x))
    return x, trials, rate, rng.binomial(trials, rate)


@pytest.mark.parametrize("prior", ["beta", "beta_mixture"])
def test_covariates_move_the_mean_of_counts(counts, prior):
    x, trials, rate, events = counts
    outputs = ["mean", "lower", "upper", "prior_mode"]
    result = ebshrink.estimate_counts(
        events, trials=trials, covariates={"x": x}, prior=prior, outputs=outputs, level=0.9
    )
    mean, lower, upper, centre = result.posterior.values()
    best = (events + 60 * expit(x - 1.5)) / (trials + 60)
    truth = betabinom.logpmf(events, trials, 60 * expit(x - 1.5), 60 * expit(1.5 - x)).sum()
    assert np.mean(np.square(mean - rate)) < 1.06 * np.mean(np.square(best - rate))
    assert result.fit.log_likelihood > truth - 15
    assert np.abs(centre - expit(x - 1.5)).mean() < 0.01
    for third in np.array_split(x.argsort(), 3):
        assert np.mean((lower <= rate)[third] & (rate <= upper)[third]) > 0.85


def test_a_plain_fit_warns_only_if_effects_fall_as_s_rises():
    rng = np.random.default_rng(1)
    s = rng.lognormal(0, 0.5, 3000)
    z = rng.normal(0, np.hypot(s, 3 / s))
    assert "depends_on_s" in codes(ebshrink.estimate(z, s))
    assert "depends_on_s" not in codes(ebshrink.estimate(z, s, prior={"depends_on": ["s"]}))
    rng = np.random.default_rng(0)
    for s in (rng.lognormal(0, 1.2, 1500), rng.choice([0.1, 2.0], 100_000)):
        z = rng.choice([-3, 0, 0, 3], len(s)) + rng.normal(0, s)
        assert "depends_on_s" not in codes(ebshrink.estimate(z, s))


@pytest.mark.parametrize("df", [4, 30])
def test_estimated_errors_of_pure_noise_are_no_dependence_on_s(df):
    rng = np.random.default_rng(0)
    sigma = rng.choice([0.5, 2.0], 20_000)
    z, s = rng.normal(0, sigma), sigma * np.sqrt(rng.chisquare(df, len(sigma)) / df)
    assert not {"depends_on_s", "scaled_by_s"} & set(codes(ebshrink.estimate(z, s, df=df, outputs=[])))
    assert "scaled_by_s" in codes(ebshrink.estimate(z + rng.normal(0, 2 * sigma), s, df=df, outputs=[]))


def test_auto_keeps_many_labels_that_each_say_little():
    rng = np.random.default_rng(0)
    label = np.arange(600) // 10
    z = rng.normal(0, 0.7, 60)[label] + rng.normal(0, 1.1, 600)
    result = ebshrink.estimate(z, 1, covariates={"label": label.astype(str)}, prior="auto", outputs=[])
    assert result.prior.depends_on["mode"] == ["label"]


def test_auto_and_compare_consider_s_and_a_free_centre():
    data = simulate("follows s", 1500)
    assert ebshrink.estimate(data.z, data.s, prior="auto").prior.s_power > 0.5
    lifts = np.random.default_rng(0).normal(0.4, np.hypot(0.5, 0.3), 1000)
    assert ebshrink.compare(lifts, 0.3).ranking[0].prior.mode == pytest.approx(0.4, abs=0.06)


def test_real_levels_are_predicted_better_as_they_follow_s(data_folder):
    z, s = real_tables(Path(data_folder))["baseball"]
    assert held_out(z, s, None) > held_out(z, s, {"s_power": 0}) + 50
    assert "centred_by_s" in codes(ebshrink.estimate(z, s))
