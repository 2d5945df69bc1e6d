"""Columns under priors that are written by hand, against SciPy's distributions and mpmath."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ebshrink

EVENTS, SIZES = np.array([0, 0, 1, 7, 40, 300, 5]), np.array([0, 25, 3, 60, 40, 9000, 100_000])
# The first and second parameter of each component, and its weight.
PRIORS = [[(2.5, 30, 1)], [(0.2, 0.7, 1)], [(0.5, 400, 0.6), (30, 70, 0.3), (1, 1, 0.1)]]


def written(field, parts):
    family, first, second = ("beta", "alpha", "beta") if field == "trials" else ("gamma", "shape", "rate")
    if len(parts) == 1:
        return {"family": family, first: parts[0][0], second: parts[0][1]}
    return {
        "family": f"{family}_mixture",
        "components": [{first: a, second: b, "weight": w} for a, b, w in parts],
    }


def exact(field, parts):
    """The components' posteriors, their weights, and each row's marginal probability."""
    a, b, weight = np.array(parts, float).T[..., None]
    if field == "trials":
        posterior, marginal = stats.beta(a + EVENTS, b + SIZES - EVENTS), stats.betabinom(SIZES, a, b)
    else:
        posterior, marginal = stats.gamma(a + EVENTS, scale=1 / (b + SIZES)), stats.nbinom(a, b / (b + SIZES))
    joint = weight * marginal.pmf(EVENTS)
    return posterior, joint / joint.sum(axis=0), joint.sum(axis=0)


@pytest.mark.parametrize("parts", PRIORS)
@pytest.mark.parametrize("field", ["trials", "exposure"])
def test_every_column_is_exact(field, parts):
    outputs = ["mean", "sd", "log_marginal", "lower", "upper", "median", "lfsr", "expected_loss"]
    outputs += ["probability_above", "probability_below", "probability_positive"]
    prior = written(field, parts) | {"reference": 0.2}
    result = ebshrink.estimate_counts(
        EVENTS, **{field: SIZES}, prior=prior, outputs=outputs, threshold=0.04, quantiles=[1e-9], level=0.9
    )
    found, (posterior, weight, marginal) = result.posterior, exact(field, parts)

    def mixed(values):
        return (weight * values).sum(axis=0)

    mean = mixed(posterior.mean())
    loss, _ = integrate.quad_vec(
        lambda x: mixed(posterior.cdf(x)), 0, 0.04, epsabs=1e-13, points=[5e-5, 0.033]
    )
    expected = {
        "mean": mean,
        "sd": np.sqrt(mixed(posterior.var() + (posterior.mean() - mean) ** 2)),
        "log_marginal": np.log(marginal),
        "probability_above": mixed(posterior.sf(0.04)),
        "probability_below": mixed(posterior.cdf(0.04)),
        "probability_positive": mixed(posterior.sf(0.2)),
        "lfsr": np.minimum(mixed(posterior.sf(0.2)), mixed(posterior.cdf(0.2))),
        "expected_loss": loss,
    }
    for name, column in expected.items():
        assert_allclose(found[name], column, rtol=1e-8, atol=1e-11, err_msg=name)
    for name, level in {"lower": 0.05, "median": 0.5, "upper": 0.95, "quantile_1e-09": 1e-9}.items():
        assert_allclose(mixed(posterior.cdf(found[name])), level, rtol=1e-7, err_msg=name)
    assert result.fit.log_likelihood == pytest.approx(np.log(marginal).sum(), abs=1e-8)


@pytest.mark.parametrize("field", ["trials", "exposure"])
def test_draws_and_component_probabilities_follow_the_posterior(field):
    given = {field: SIZES, "prior": written(field, PRIORS[2])}
    posterior, weight, _ = exact(field, PRIORS[2])
    draws = ebshrink.draws_counts(EVENTS, **given, count=1500, seed=3).draws
    places = np.array([(weight * posterior.cdf(each)).sum(axis=0) for each in draws.T[:300]])
    assert stats.kstest(places.ravel(), "uniform").pvalue > 0.01
    columns = ebshrink.estimate_counts(EVENTS, **given, outputs=["component_probabilities"]).posterior
    assert_allclose(list(columns.values()), weight, atol=1e-9)


@pytest.mark.parametrize(
    ("events", "trials", "alpha", "beta"),
    [
        (3e8, 1e9, 2, 5),
        (3e14, 1e15, 2, 5),
        (3, 10, 3e13, 7e13),
        (2, 1e12, 0.01, 1e9),
        (3e8, 1e9, 3.0001e9, 7e9),
    ],
)
def test_huge_counts_and_priors_keep_their_digits(events, trials, alpha, beta):
    prior = {"alpha": alpha, "beta": beta}
    found = ebshrink.estimate_counts([events], trials=trials, prior=prior).fit.log_likelihood
    with mpmath.workdps(50):
        k, n, a, b = map(mpmath.mpf, (events, trials, alpha, beta))
        expected = mpmath.log(mpmath.binomial(n, k) * mpmath.beta(a + k, b + n - k) / mpmath.beta(a, b))
    assert found == pytest.approx(float(expected), abs=1e-9)


@pytest.mark.parametrize("events", [9e5, 2e6, 1e9])
@pytest.mark.parametrize("field", ["trials", "exposure"])
def test_far_tails_of_huge_counts(field, events):
    """SciPy's own gamma CDF is out by 70% at the last of these."""
    size, prior = 10 * events, written(field, [(1, 1, 1)])
    with mpmath.workdps(30):
        a, n = mpmath.mpf(events + 1), mpmath.mpf(size)
        if field == "trials":
            b = n + 2 - a
            constant = mpmath.log(mpmath.beta(a, b))

        def density(x):
            if field == "trials":
                return mpmath.exp((a - 1) * mpmath.log(x) + (b - 1) * mpmath.log1p(-x) - constant)
            return (n + 1) * mpmath.exp((a - 1) * mpmath.log(x * (n + 1)) - x * (n + 1) - mpmath.loggamma(a))

        columns = ebshrink.estimate_counts([events], **{field: size}, prior=prior, quantiles=[1e-6]).posterior
        x, sd = columns["quantile_1e-06"][0], columns["sd"][0]
        tail = mpmath.quad(density, [x - sds * sd for sds in (6, 2, 0.5, 0)])
    assert float(tail) == pytest.approx(1e-6, rel=1e-5)


def test_a_quantile_that_underflows_is_zero():
    prior = {"alpha": 1e-6, "beta": 1e-6}
    columns = ebshrink.estimate_counts([0, 9], trials=9, prior=prior, outputs=["median"]).posterior
    assert columns["median"].tolist() == [0, 1]


def test_ranks_match_draws():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 30, 20)
    events = rng.binomial(trials, rng.beta(0.3, 3, 20))
    given = {"trials": trials, "prior": {"alpha": 0.3, "beta": 3}, "top": 3}
    found = ebshrink.estimate_counts(events, **given, outputs=["rank", "probability_top"]).posterior
    ranks = stats.rankdata(-rng.beta(0.3 + events, 3 + trials - events, (20_000, 20)), axis=1)
    assert_allclose(found["rank"], ranks.mean(axis=0), atol=0.2)
    assert_allclose(found["probability_top"], (ranks <= 3).mean(axis=0), atol=0.015)


@pytest.mark.parametrize(
    ("prior", "known"),
    [
        ({"family": "beta", "alpha": 1, "beta": 5}, stats.beta(1, 5)),
        ({"family": "gamma", "shape": 2.5, "rate": 4}, stats.gamma(2.5, scale=1 / 4)),
    ],
)
def test_the_priors_have_densities_and_samples(prior, known):
    x = [-1, 0, 0.2, 0.9, 1, 3]
    found = ebshrink.density(prior, x)
    assert_allclose([found.density, found.cdf], [known.pdf(x), known.cdf(x)], rtol=1e-10)
    assert_allclose([found.variance, found.excess_kurtosis], known.stats("vk"))
    assert stats.kstest(ebshrink.sample(prior, 2000).samples, known.cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", ["rare events", "a few trials", "many trials"])
def test_ranks_of_many_counts_match_draws(kind):
    rng, count = np.random.default_rng(5), 8000
    if kind == "rare events":
        exposure = rng.lognormal(0, 1.5, count)
        events = rng.poisson(exposure * rng.gamma(2, 0.3, count))
        request = {"exposure": exposure, "prior": {"family": "gamma", "shape": 2, "rate": 1 / 0.3}}
        draws = rng.gamma(2 + events, 1 / (1 / 0.3 + exposure), (500, count))
    else:
        trials = rng.integers(1, 8, count) if kind == "a few trials" else rng.integers(200, 400, count)
        events = rng.binomial(trials, rng.beta(2, 3, count))
        request = {"trials": trials, "prior": {"family": "beta", "alpha": 2, "beta": 3}}
        draws = rng.beta(2 + events, 3 + trials - events, (500, count))
    outputs = ["rank", "rank_lower", "rank_upper"]
    found = ebshrink.estimate_counts(events, **request, outputs=outputs, level=0.8).posterior
    ranks = (-draws).argsort(axis=1).argsort(axis=1) + 1
    errors = (found["rank"] - ranks.mean(axis=0)) / (ranks.std(axis=0) + 1)
    # The draws alone give 1/√500.
    assert errors.std() < 0.06 and np.abs(errors).max() < 0.3
    assert np.mean(ranks < found["rank_lower"]) == pytest.approx(0.1, abs=0.005)
    assert np.mean(ranks > found["rank_upper"]) == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("shape", [0.002, 0.02, 0.11, 1])
@pytest.mark.parametrize("kind", ["exposure", "trials", "failures"])
@pytest.mark.parametrize("with_events", [0, 3, 15])
def test_ranks_of_rare_events_match_draws(shape, kind, with_events):
    rng, count, top = np.random.default_rng(6), 100, 10
    sizes, events = np.arange(count) * 5.0 + 6, np.zeros(count)
    events[rng.choice(count, with_events, replace=False)] = rng.integers(1, 6, with_events)

    def log_gamma(first):
        return (
            np.log(rng.gamma(first + 1, size=(20_000, count))) + np.log(rng.random((20_000, count))) / first
        )

    if kind == "exposure":
        request = {"events": events, "exposure": sizes, "prior": {"shape": shape, "rate": 20}}
        draws = log_gamma(shape + events) - np.log(20 + sizes)
    else:
        request = {"events": events, "trials": sizes, "prior": {"alpha": shape, "beta": 20}}
        draws = log_gamma(shape + events) - log_gamma(20 + sizes - events)
    if kind == "failures":
        request |= {"events": sizes - events, "prior": {"alpha": 20, "beta": shape}, "lower_is_better": True}
    found = ebshrink.estimate_counts(**request, outputs=["rank", "probability_top"], top=top).posterior
    ranks = (-draws).argsort(axis=1).argsort(axis=1) + 1
    assert_allclose(found["rank"], ranks.mean(axis=0), atol=1.2)
    assert_allclose(found["probability_top"], (ranks <= top).mean(axis=0), atol=0.015)
