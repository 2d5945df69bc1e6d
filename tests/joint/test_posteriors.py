"""Outputs under a given prior, against mashr's and against the textbook formulas, row by row."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import multivariate_normal, norm

from benchmarks.joint_truths import simulate
from ebshrink import draws_joint, estimate_joint
from ebshrink.core.parallel import one_thread
from tests.real_tables import reference

MASHR = reference("joint")
ALL = ["mean", "sd", "null_probability", "lfsr", "s_value", "lower", "upper"]


def test_the_posteriors_are_mashrs():
    result = estimate_joint(
        MASHR["z"], MASHR["s"], correlation=MASHR["correlation"], prior={"components": MASHR["components"]}
    )
    assert result.fit.fitted == []
    assert result.fit.log_likelihood == pytest.approx(MASHR["log_likelihood"], abs=1e-8)
    for name in ("mean", "sd", "lfsr", "null_probability"):
        assert_allclose(result.posterior[name], MASHR[name], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("null_weight", "name"), [(1, "plain_log_likelihood"), (None, "log_likelihood")])
def test_the_weights_of_mashrs_candidates_are_as_good_as_its_own(null_weight, name):
    covariances = [size**2 * np.array(each) for size in MASHR["grid"] for each in MASHR["patterns"]]
    components = [{"covariance": each} for each in [np.zeros((4, 4)), *covariances]]
    prior = {"components": components, "null_weight": null_weight}
    result = estimate_joint(MASHR["z"], MASHR["s"], correlation=MASHR["correlation"], prior=prior)
    assert result.fit.fitted == ["weights"] and result.fit.converged
    assert result.fit.log_likelihood == pytest.approx(MASHR[name], abs=0.01)
    assert len(result.prior.components) == len(components)


def textbook(prior, z, s, target, tail):
    """One row's log marginal density, and the outputs of `target` · μ."""
    seen = ~np.isnan(z)
    noise = (np.asarray(prior["correlation"]) * np.outer(s, s))[seen][:, seen]
    parts = []
    for each in prior["components"]:
        covariance = np.asarray(each["covariance"])
        total, cross = covariance[seen][:, seen] + noise, target @ covariance[:, seen]
        density = multivariate_normal(cov=total).pdf(z[seen]) if seen.any() else 1.0
        gain = np.linalg.solve(total, cross)
        variance = target @ covariance @ target - gain @ cross
        parts.append((each["weight"] * density, gain @ z[seen], variance * (variance > 1e-12)))
    weights, means, variances = np.array(parts).T
    total, weights, slab = weights.sum(), weights / weights.sum(), variances > 0
    null, mean = weights[~slab].sum(), weights @ means

    def cdf(x):
        return weights[slab] @ norm.cdf(x, means[slab], np.sqrt(variances[slab])) + null * (x >= 0)

    lower, upper = (brentq(lambda x, p=p: cdf(x) - p, -99, 99, xtol=1e-12) for p in (tail, 1 - tail))
    return np.log(total), {
        "mean": mean,
        "sd": np.sqrt(weights @ (variances + means**2) - mean**2),
        "null_probability": null,
        "lfsr": min(cdf(0), 1 - cdf(0) + null),
        "lower": min(lower, mean),
        "upper": max(upper, mean),
    }


def assert_textbook(result, prior, z, s, contrasts):
    targets = np.vstack([np.eye(z.shape[1]), contrasts])
    got = {name: np.hstack([result.posterior[name], result.contrasts[name]]) for name in ALL}
    total = 0.0
    for row, (column, target) in itertools.product(range(len(z)), enumerate(targets)):
        log_marginal, expected = textbook(prior, z[row], s[row], target, 0.05)
        total += log_marginal * (column == 0)
        assert {name: got[name][row, column] for name in expected} == pytest.approx(expected, abs=1e-8)
    assert result.fit.log_likelihood == pytest.approx(total, abs=1e-8)
    for lfsr, s_value in zip(got["lfsr"].T, got["s_value"].T, strict=True):
        assert_allclose(s_value, [lfsr[lfsr <= each].mean() for each in lfsr], rtol=1e-9)


@pytest.mark.parametrize(
    ("unequal", "missing", "correlation"), [(False, 0, 0.5), (True, 0, 0.5), (True, 0.3, 0.5), (True, 0.3, 0)]
)
def test_cells_and_contrasts_follow_the_textbook(unequal, missing, correlation):
    data = simulate("neighbours", 8, 4, correlation=correlation, unequal=unequal, missing=missing)
    z = 2 * data.z
    if missing:
        z[3] = np.nan
    contrasts = [[0, 0, 1, -1], [0.5, 0.5, -1, 0]]
    result = estimate_joint(z, data.s, prior=data.prior, contrasts=contrasts, outputs=ALL, level=0.9)
    assert_textbook(result, data.prior, z, data.s, contrasts)
    assert result.fit.n_used == 8 - bool(missing)


def product_prior(conditions):
    parts = {0.0: 0.6, 1.0: 0.3, 9.0: 0.1}
    short = [{"weight": weight, "covariance": size * np.eye(conditions)} for size, weight in parts.items()]
    spelt_out = [
        {"weight": np.prod([parts[size] for size in sizes]), "covariance": np.diag(sizes)}
        for sizes in itertools.product(parts, repeat=conditions)
    ]
    return {"components": short, "independent": True}, {
        "components": spelt_out,
        "correlation": np.eye(conditions),
    }


def test_an_independent_prior_is_the_product_of_its_conditions():
    data, (short, spelt_out) = simulate("sparse", 6, 3, missing=0.2), product_prior(3)
    contrasts = [[1, -1, 0], [1, 1, -2]]
    result = estimate_joint(data.z, data.s, prior=short, contrasts=contrasts, outputs=ALL, level=0.9)
    assert_textbook(result, spelt_out, data.z, data.s, contrasts)


def test_a_long_contrast_of_independent_conditions_keeps_its_moments():
    data = simulate("sparse", 20, 6)
    short, spelt_out = (
        estimate_joint(data.z, data.s, prior=each, contrasts=[[1] * 6]).contrasts for each in product_prior(6)
    )
    for name in ("mean", "sd", "null_probability"):
        assert_allclose(short[name], spelt_out[name], atol=1e-10)
    assert_allclose(short["lfsr"], spelt_out["lfsr"], atol=0.005)


def test_sharing_counts_found_effects_that_are_alike():
    data = simulate("factors", 3000, 3, missing=0.1)
    result = estimate_joint(data.z, data.s, prior=data.prior)
    means, found = result.posterior["mean"], result.posterior["lfsr"] <= 0.05
    for a, b in itertools.product(range(3), repeat=2):
        either = found[:, a] | found[:, b]
        ratio = means[either, a] / means[either, b]
        assert result.sharing[a, b] == pytest.approx(np.mean((ratio >= 0.5) & (ratio <= 2)))


def test_many_conditions_with_a_few_factors_follow_the_textbook():
    rng = np.random.default_rng(0)
    loadings, specific = rng.normal(size=(12, 2)), rng.uniform(0.2, 1, 12)
    components = [
        {"weight": 0.5, "covariance": np.zeros((12, 12))},
        {"weight": 0.5, "covariance": loadings @ loadings.T + np.diag(specific), "specific": specific},
    ]
    data = simulate("factors", 3, 12, correlation=0.3, missing=0.2)
    prior, contrasts = (
        {"components": components, "correlation": data.prior["correlation"]},
        [np.arange(12) - 5.0],
    )
    result = estimate_joint(data.z, data.s, prior=prior, contrasts=contrasts, outputs=ALL, level=0.9)
    assert_textbook(result, prior, data.z, data.s, contrasts)


def test_a_control_is_the_differences_with_the_correlation_that_they_imply():
    data = simulate("factors", 5, 4, correlation=0.3)
    of_differences = simulate("factors", 1, 3).prior["components"]
    components = [each | {"covariance": np.pad(each["covariance"], (1, 0))} for each in of_differences]
    correlation, less = data.prior["correlation"], np.eye(4)[1:] - np.eye(4)[0]
    result = estimate_joint(
        data.z, data.s, control="0", correlation=correlation, prior={"components": components}
    )
    for z, s, means, sds in zip(
        data.z, data.s, result.posterior["mean"], result.posterior["sd"], strict=True
    ):
        noise = less @ (correlation * np.outer(s, s)) @ less.T
        errors = np.sqrt(np.diag(noise))
        prior = {"components": of_differences, "correlation": noise / np.outer(errors, errors)}
        expected = [textbook(prior, less @ z, errors, each, 0.05)[1] for each in np.eye(3)]
        assert_allclose(means, [0, *(each["mean"] for each in expected)], atol=1e-8)
        assert_allclose(sds, [0, *(each["sd"] for each in expected)], atol=1e-8)


def test_a_threshold_gives_a_normal_posteriors_tails_and_loss():
    prior = {
        "components": [{"weight": 1, "covariance": 3 * np.eye(2)}],
        "correlation": "none",
        "mode": [1, 0],
    }
    outputs = ["probability_above", "probability_below", "expected_loss"]
    result = estimate_joint([[5, -2]], 1, prior=prior, contrasts=["1-0"], threshold=-1, outputs=outputs)
    got = {name: np.append(result.posterior[name], result.contrasts[name]) for name in outputs}
    for place, (mean, variance) in enumerate([(4, 0.75), (-1.5, 0.75), (-5.5, 1.5)]):
        posterior = norm(mean, np.sqrt(variance))
        expected = [posterior.sf(-1), posterior.cdf(-1), posterior.expect(lambda x: -1 - x, ub=-1)]
        assert [got[name][place] for name in outputs] == pytest.approx(expected, abs=1e-8)
    costs = estimate_joint([[5, -2]], 1, prior=prior, threshold=-1, outputs=outputs, lower_is_better=True)
    excess = norm(-1.5, np.sqrt(0.75)).expect(lambda x: x + 1, lb=-1)
    assert costs.posterior["expected_loss"][0, 1] == pytest.approx(excess, abs=1e-8)


@pytest.mark.parametrize(
    ("independent", "options"),
    [(False, {}), (False, {"df": 8, "moderated": True}), (False, {"mode": 2}), (True, {})],
)
def test_draws_have_the_posteriors_moments_within_and_between_conditions(independent, options):
    data = simulate("neighbours", 4, 4, correlation=0.4, missing=0.2)
    options = options | {
        "z": 2 * data.z,
        "s": data.s,
        "prior": product_prior(4)[0] if independent else data.prior,
    }
    contrast = np.array([1, -2, 0, 1])
    result = estimate_joint(**options, contrasts=[contrast])
    draws = draws_joint(**options, count=20_000, seed=1).draws
    assert draws.shape == (4, 4, 20_000)
    for drawn, exact in ((draws, result.posterior), (contrast[None] @ draws, result.contrasts)):
        assert_allclose(drawn.mean(axis=2), exact["mean"], atol=0.08)
        assert_allclose(drawn.std(axis=2), exact["sd"], atol=0.08)
    assert_allclose(np.mean(draws == 0, axis=2), result.posterior["null_probability"], atol=0.02)
    assert np.array_equal(draws, draws_joint(**options, count=20_000, seed=1).draws)


def peak_bytes(*arguments, **keywords):
    tracemalloc.start()
    try:
        with one_thread():
            estimate_joint(*arguments, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_contrast_of_independent_conditions_never_pairs_all_the_rows_components_at_once():
    rows, count = 200, 300
    components = [{"weight": 1 / count, "covariance": np.eye(2) * (1 + each)} for each in range(count)]
    prior = {"independent": True, "components": components}
    # Each pair has a weight, a mean and a variance.
    assert peak_bytes(np.ones((rows, 2)), 1, prior=prior, contrasts=["0-1"]) < rows * count**2 * 3 * 8 / 2


def test_the_blocks_tallies_are_not_all_kept():
    z = np.zeros((30_000, 100))
    prior = {"correlation": "none", "components": [{"weight": 1, "covariance": np.zeros((100, 100))}]}
    assert peak_bytes(z, 1, prior=prior, outputs=[]) < z.nbytes
