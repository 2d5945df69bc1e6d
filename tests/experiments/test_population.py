"""The population against metafor, closed forms and simulated truth."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ebshrink
from benchmarks.coverage import simulate, simulate_selected
from benchmarks.population import BIAS, coverage

METAFOR = json.loads((Path(__file__).parents[1] / "reference/population.json").read_text())["cases"]
NORMAL = {"family": "normal", "mode": "estimate"}


def population(z, s, **options):
    return ebshrink.estimate(z, s, population=True, **options).population


@pytest.mark.parametrize("name", METAFOR)
def test_it_agrees_with_metafor(name):
    case, options = METAFOR[name], {"prior": NORMAL}
    if "x" in case:
        linear = NORMAL | {"smooth": False, "depends_on": {"mode": ["x"]}}
        options = {"prior": linear, "covariates": {"x": case["x"]}}
    if name.startswith("bias"):
        options |= {"selected_p": 0.05, "selected_share": "estimate"}
    found = population(case["z"], case["s"], **options)
    assert (found.mean.estimate, found.sd.estimate) == pytest.approx((case["mean"], case["sd"]), rel=2e-3)
    assert "i2" not in case or found.i_squared == pytest.approx(case["i2"], abs=0.005)
    assert (found.explained_sd is None) == ("x" not in case)


@pytest.mark.parametrize("name", ["few", "bias_many"])
def test_the_pooled_effect_does_not_rest_on_a_prior_at_zero(name):
    case = METAFOR[name]
    bias = {"selected_p": 0.05, "selected_share": "estimate"} if name.startswith("bias") else {}
    found = population(case["z"], case["s"], level=0.9, **bias)
    assert found.mean.estimate == pytest.approx(case["mean"], rel=2e-3)
    assert found.mean.lower > 0


def test_equal_errors_give_the_classical_intervals():
    z = 5 + 3 * stats.norm.ppf((np.arange(40) + 0.5) / 40)
    found = population(z, 1, prior=NORMAL)
    assert_allclose(astuple(found.mean)[1:], stats.ttest_1samp(z, 0).confidence_interval(), rtol=1e-6)
    limits = 40 * z.var() / stats.chi2.ppf([0.975, 0.025], 39) - 1
    assert_allclose(astuple(found.sd), np.sqrt([z.var() - 1, *limits]), rtol=1e-6)


@pytest.mark.parametrize("truth", ["N(0, 1)", "20% Laplace, mean size 2", "20% at 2"])
def test_intervals_for_the_mean_cover(truth):
    _, z, s = simulate(truth, "unequal", 100, 300, seed=3)
    assert 86 <= int(coverage(truth, z, s, mode=0).split()[0]) <= 96


def test_published_effects_may_be_mostly_null_and_skewed():
    """Three in ten are exponential with mean 2, so E μ = 0.6 and E μ² = 2.4. A normal alone is far out."""
    _, (z,), (s,) = simulate_selected("30% exponential, mean 2", BIAS, 3000, 1, seed=0)
    found = population(z, s, selected_p=0.05, selected_share="estimate")
    assert found.mean.estimate == pytest.approx(0.6, rel=0.2)
    assert found.sd.estimate == pytest.approx(np.sqrt(2.4 - 0.36), rel=0.1)


@pytest.mark.parametrize("rows", [1200, 30_000])
def test_effects_that_grow_with_their_errors_are_those_of_all_the_rows(rows):
    rng = np.random.default_rng(0)
    s = np.exp(rng.uniform(-1.5, 1.5, rows))
    effect = 2 * s * rng.normal(size=rows)
    found = population(rng.normal(effect, s), s)
    assert found.sd.lower < 2 * np.sqrt(np.sinh(3) / 3) < found.sd.upper < 1.2 * found.sd.lower
    assert np.mean((found.new_effect.lower < effect) & (effect < found.new_effect.upper)) > 0.94


def test_covariates_part_the_spread():
    rng = np.random.default_rng(0)
    label, s = rng.integers(0, 150, 900), rng.uniform(0.3, 0.8, 900)
    effect = 3 + rng.normal(0, 2, 150)[label] + rng.normal(0, 0.7, 900)
    found = population(rng.normal(effect, s), s, covariates={"lab": label.astype(str)})
    assert found.sd.estimate == pytest.approx(0.7, rel=0.12)
    assert found.explained_sd == pytest.approx(2, rel=0.15)
    assert found.mean.lower < effect.mean() < found.mean.upper
    assert found.new_effect.upper - found.new_effect.lower == pytest.approx(3.92 * effect.std(), rel=0.15)


def test_estimated_errors_and_counts_have_their_own_noise():
    rng = np.random.default_rng(0)
    samples = rng.normal(rng.normal(1, 0.5, (5000, 1)), 2, (5000, 6))
    found = population(samples.mean(axis=1), stats.sem(samples, axis=1), sample_size=6)
    assert found.sd.estimate == pytest.approx(0.5, rel=0.1)
    trials = rng.integers(20, 400, 5000)
    events = rng.binomial(trials, rng.beta(4, 36, 5000))
    rates = ebshrink.estimate_counts(events, trials=trials, population=True).population
    assert (rates.mean.estimate, rates.sd.estimate) == pytest.approx((0.1, stats.beta.std(4, 36)), rel=0.04)
    assert_allclose(astuple(rates.new_effect), stats.beta.interval(0.95, 4, 36), atol=0.012)


def test_each_group_has_its_own_and_one_row_has_none():
    case = METAFOR["few"]
    result = ebshrink.estimate_grouped([*case["z"], 1], [*case["s"], 1], ["a"] * 9 + ["b"], population=True)
    assert result.groups[0].population.sd.estimate == pytest.approx(case["sd"], rel=1e-3)
    assert np.isnan(result.groups[1].population.mean.estimate)
    assert "population" not in ebshrink.estimate(case["z"], case["s"]).to_dict()


def test_lower_is_better_is_the_same_as_turning_the_rows():
    z, s = np.array(METAFOR["many"]["z"]), METAFOR["many"]["s"]
    options = {"outputs": ["rank", "rank_lower", "probability_top", "expected_loss"], "top": 5}
    turned = ebshrink.estimate(-z, s, threshold=-0.3, **options).posterior
    found = ebshrink.estimate(z, s, threshold=0.3, lower_is_better=True, **options).posterior
    for name, tolerance in zip(found, (0.05, 1, 2e-3, 1e-4), strict=True):
        assert_allclose(found[name], turned[name], atol=tolerance)
