"""Outputs under a given prior, against mashr's and against the textbook formulas, row by row."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import multivariate_normal, norm

from benchmarks.joint_truths import simulate
from ebshrink import estimate_joint
from ebshrink.core.joint import sparsity
from ebshrink.core.joint.cells import Cells
from ebshrink.core.joint.likelihood import Precisions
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


@pytest.mark.parametrize("unequal", [False, True])
@pytest.mark.parametrize("factor", [0.0, 1.6])
def test_the_closed_form_for_one_stretched_condition(unequal, factor):
    data = simulate("factors", 3, 4, correlation=0.4, unequal=unequal)
    loadings, correlation = np.random.default_rng(0).normal(size=(4, 2)), data.prior["correlation"]
    ratios = sparsity._stretching(Precisions(Cells.of(data.z, data.s), correlation), loadings)(
        np.array([factor])
    )
    for row, condition in itertools.product(range(3), range(4)):
        stretched = loadings * np.where(np.arange(4) == condition, factor, 1.0)[:, None]
        noise = correlation * np.outer(data.s[row], data.s[row])
        after, before = (
            multivariate_normal(cov=f @ f.T + noise).pdf(data.z[row]) for f in (stretched, loadings)
        )
        assert ratios[condition, row] == pytest.approx(after / before, rel=1e-9)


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
