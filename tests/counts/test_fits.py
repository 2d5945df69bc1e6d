"""Fits against independent maxima, and the guard."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ebshrink
from benchmarks.counts import DESIGNS, simulated


def log_likelihood(counts, first, second):
    if "trials" in counts:
        return stats.betabinom.logpmf(counts["events"], counts["trials"], first, second).sum()
    return stats.nbinom.logpmf(counts["events"], first, second / (second + counts["exposure"])).sum()


def independent_maximum(counts):
    size = counts.get("trials", counts.get("exposure"))
    start = np.log([2, 2 * size.sum() / counts["events"].sum()])
    options = {"xatol": 1e-5, "fatol": 1e-6}
    best = optimize.minimize(
        lambda logs: -log_likelihood(counts, *np.exp(logs)), start, method="Nelder-Mead", options=options
    )
    return -best.fun, np.exp(best.x)


def parameters(result):
    return [result.prior[name] for name in result.fit.fitted]


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize(("truth", "rows"), [("gamma", 300), ("30% at 0", 1000), ("heavy tails", 6000)])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_maximum_is_the_independent_one(design, truth, rows):
    _, counts = simulated(np.random.default_rng(5), truth, design, 10 * rows if design == "rare" else rows)
    result = ebshrink.estimate_counts(**counts, plain_maximum=True)
    best, place = independent_maximum(counts)
    assert result.fit.converged and result.fit.log_likelihood == pytest.approx(best, abs=1e-3)
    assert_allclose(parameters(result), place, rtol=1e-3)
    if design != "rare":
        assert parameters(ebshrink.estimate_counts(**counts)) == parameters(result)


@pytest.mark.parametrize(("design", "names"), [("deaths", ("shape", "rate")), ("clicks", ("alpha", "beta"))])
def test_a_held_parameter_and_the_intervals_follow_the_likelihood(design, names):
    _, counts = simulated(np.random.default_rng(1), "gamma", design, 200)
    result = ebshrink.estimate_counts(**counts, parameter_intervals=True)
    for index, interval in enumerate(result.fit.parameter_intervals):

        def profile(held, index=index):
            def loss(log_other):
                return -log_likelihood(counts, *np.insert([np.exp(log_other)], index, held))

            return -optimize.minimize_scalar(loss, bounds=(-3, 9)).fun

        for end in (interval.lower, interval.upper):
            assert result.fit.log_likelihood - profile(end) == pytest.approx(1.9207, abs=2e-3)
        held = ebshrink.estimate_counts(**counts, prior={names[index]: 9.0})
        assert held.prior[names[index]] == 9 and held.fit.log_likelihood == pytest.approx(
            profile(9), abs=1e-5
        )


def test_the_higher_of_two_peaks_is_found():
    """Two large rows agree exactly, which favours no spread. The small ones are far apart."""
    counts = {"events": np.array([5000, 5000, *[0, 9] * 8]), "trials": np.array([10_000] * 2 + [9] * 16)}
    grid = [log_likelihood(counts, each, each) for each in np.geomspace(0.01, 1e7, 200)]
    assert grid[-1] > grid[-20] and np.argmax(grid) < 100
    assert ebshrink.estimate_counts(**counts).fit.log_likelihood >= max(grid)


@pytest.mark.parametrize("design", DESIGNS)
def test_equal_rates_never_collapse_the_prior(design):
    _, counts = simulated(np.random.default_rng(2), "all equal", design, 30 * 100)
    guarded, plain = (
        ebshrink.estimate_counts(**counts, group=np.arange(100).repeat(30), plain_maximum=each)
        for each in (False, True)
    )
    field, rate, _ = DESIGNS[design]
    noise = np.sqrt(rate / counts[field].reshape(100, 30).sum(axis=1)).repeat(30)
    # A posterior is no surer than all the rows together could make it.
    assert np.mean(plain.posterior["sd"] < 0.01 * noise) > 0.3
    assert np.quantile(guarded.posterior["sd"] / noise, 0.01) > 0.3
    costs = [
        a.fit.log_likelihood - b.fit.log_likelihood for a, b in zip(plain.groups, guarded.groups, strict=True)
    ]
    assert -1e-6 < min(costs) <= max(costs) < 2
    assert all(each.fit.converged for each in [*plain.groups, *guarded.groups])


@pytest.mark.parametrize("family", ["", "_mixture"])
@pytest.mark.parametrize(
    ("events", "trials", "warning"),
    [
        ([0] * 30, 100, "no_events"),
        ([100] * 30, 100, "no_events"),
        ([0] * 6000, 100, "no_events"),
        ([3], 10, "few_rows"),
        ([0, 100] * 15, 100, None),
        ([0, 1, 1] * 20, 1, "little_spread"),
        ([10**8, *[0, 1, 2] * 10], [10**9, *[10] * 30], "little_spread"),
    ],
)
def test_evidence_moves_a_prior_from_any_boundary(events, trials, warning, family):
    result = ebshrink.estimate_counts(
        events, trials=trials, prior=f"beta{family}", outputs=["sd", "lower", "upper"]
    )
    assert (result.posterior["sd"] > 0).all() and (
        result.posterior["lower"] < result.posterior["upper"]
    ).all()
    assert warning is None or warning in codes(result)
    new = ebshrink.estimate_counts(
        [5000], trials=10_000, prior=result.prior, outputs=["mean", "lower", "upper"]
    )
    assert new.posterior["mean"][0] == pytest.approx(0.5, abs=0.04)
    assert new.posterior["lower"][0] < 0.5 < new.posterior["upper"][0]


@pytest.mark.parametrize("prior", ["gamma", "gamma_mixture"])
@pytest.mark.parametrize("truth", ["all equal", "bimodal"])
def test_the_units_of_exposure_do_not_matter(truth, prior):
    _, counts = simulated(np.random.default_rng(3), truth, "deaths", 200)
    options = {"prior": prior, "outputs": ["mean", "sd", "lower", "upper"]}
    expected = ebshrink.estimate_counts(**counts, **options).posterior
    for unit in (1e-50, 3e7, 1e50):
        found = ebshrink.estimate_counts(
            counts["events"], exposure=counts["exposure"] * unit, **options
        ).posterior
        for name, column in expected.items():
            assert_allclose(found[name] * unit, column, rtol=2e-3)


def test_events_and_failures_are_alike():
    _, counts = simulated(np.random.default_rng(3), "30% at 0", "20 trials", 200)
    options = {"trials": 20, "outputs": ["mean", "lower", "upper"]}
    first, second = (
        ebshrink.estimate_counts(each, **options).posterior
        for each in (counts["events"], 20 - counts["events"])
    )
    assert_allclose(
        [1 - second[name] for name in ("mean", "upper", "lower")], list(first.values()), atol=1e-5
    )


@pytest.mark.parametrize(("design", "family"), [("deaths", "gamma"), ("20 trials", "beta")])
def test_a_mixture_nears_the_true_prior_and_auto_knows_when(design, family):
    rates, counts = simulated(np.random.default_rng(4), "two values", design, 4000)
    values, size = np.unique(rates)[:, None], counts[DESIGNS[design][0]]
    known = stats.binom(size, values) if family == "beta" else stats.poisson(size * values)
    likelihood = known.pmf(counts["events"])
    oracle = np.mean(((likelihood * values).sum(axis=0) / likelihood.sum(axis=0) - rates) ** 2)
    single, chosen = (ebshrink.estimate_counts(**counts, prior=each) for each in (family, "auto"))
    errors = [np.mean((each.posterior["mean"] - rates) ** 2) for each in (single, chosen)]
    assert chosen.prior.family == f"{family}_mixture" and errors[1] - oracle < 0.25 * (errors[0] - oracle)
    _, counts = simulated(np.random.default_rng(4), "gamma", design, 1000)
    assert ebshrink.estimate_counts(**counts, prior="auto").prior.family == family


def test_the_weights_of_listed_components_are_the_best():
    _, counts = simulated(np.random.default_rng(6), "bimodal", "20 trials", 500)
    listed = [{"alpha": 2, "beta": 18}, {"alpha": 12, "beta": 8}]
    result = ebshrink.estimate_counts(
        **counts, prior={"family": "beta_mixture", "components": listed}, plain_maximum=True
    )
    first, second = (stats.betabinom.pmf(counts["events"], 20, *each.values()) for each in listed)
    best = optimize.minimize_scalar(lambda w: -np.log(w * first + (1 - w) * second).sum(), bounds=(0, 1))
    assert result.prior.components[0].weight == pytest.approx(best.x, abs=1e-4)


def test_each_group_gets_what_it_would_get_alone():
    _, counts = simulated(np.random.default_rng(7), "gamma", "clicks", 200)
    group, outputs = np.arange(200) % 10, ["mean", "sd", "median", "probability_above"]
    together = ebshrink.estimate_counts(**counts, group=group, outputs=outputs).posterior
    alone = ebshrink.estimate_counts(
        **{name: each[group == 4] for name, each in counts.items()}, outputs=outputs
    )
    for name, column in alone.posterior.items():
        assert_allclose(together[name][group == 4], column, rtol=1e-9)
