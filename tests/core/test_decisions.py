"""Ranks and totals, against brute-force draws, closed forms and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ebshrink
from benchmarks import decisions

RANKS = decisions.RANKS
NORMAL = {"family": "normal", "sigma": 2.0}
ATOMS = [{"family": "point_mass", "mode": place, "weight": 0.25} for place in (-2, 0, 0.3, 3)]
PRIORS = {
    "point_laplace": {"pi": 0.7, "lambda": 0.5},
    "moved": {"pi": 0.5, "lambda": 0.5, "mode": 0.4},
    "all null": {"pi": 1, "lambda": 1},
    "normal": NORMAL,
    "flat": "flat",
    "horseshoe": {"family": "horseshoe", "scale": 0.3},
    "atoms": {"family": "mixture", "components": ATOMS},
}


def some_rows(count, exact=0):
    rng = np.random.default_rng(count)
    s = np.exp(rng.uniform(-1, 1, count))
    z = rng.normal(0, np.hypot(1.5, s))
    s[:exact], z[: exact // 2 * 2] = 0, 0
    return z, s


def ranks(z, s, **options):
    return ebshrink.estimate(z, s, outputs=RANKS, **options).posterior


def normal_posterior(z, s):
    kept = NORMAL["sigma"] ** 2 / (NORMAL["sigma"] ** 2 + s**2)
    return kept * z, s * np.sqrt(kept)


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
@pytest.mark.parametrize(("count", "exact", "top"), [(3, 0, 1), (14, 3, 4)])
def test_ranks_agree_with_draws(prior, count, exact, top):
    z, s = some_rows(count, exact)
    drawn = ebshrink.draws(z, s, prior=prior, count=30_000).draws.T
    tie_breaks = np.random.default_rng(0).random(drawn.shape)
    rank = 1 + np.argsort(np.lexsort((tie_breaks, -drawn)), axis=1)
    found = ranks(z, s, prior=prior, top=top, level=0.8)
    assert_allclose(found["rank"], rank.mean(axis=0), atol=0.008 * count)
    assert_allclose(found["probability_top"], (rank <= top).mean(axis=0), atol=0.012)
    for name, level in (("rank_lower", 0.1), ("rank_upper", 0.9)):
        least, most = np.quantile(rank, [level - 0.04, level + 0.04], axis=0, method="inverted_cdf")
        assert np.all((least <= found[name]) & (found[name] <= most))


@pytest.mark.parametrize("count", [200, 40_000])
def test_expected_ranks_have_their_closed_form_under_a_normal_prior(count):
    z, s = some_rows(count)
    mean, sd = normal_posterior(z, s)
    found = ranks(z, s, prior=NORMAL, top=count // 10)
    chosen = np.argsort(z)[np.linspace(0, count - 1, 30, dtype=int), None]
    wanted = 0.5 + stats.norm.cdf((mean - mean[chosen]) / np.hypot(sd, sd[chosen])).sum(axis=1)
    assert_allclose(found["rank"][chosen[:, 0]], wanted, rtol=0.02, atol=0.001 * count)
    assert found["rank"].sum() == pytest.approx(count * (count + 1) / 2)
    assert found["probability_top"].sum() == pytest.approx(count // 10)


def test_the_top_of_many_rows_agrees_with_draws():
    z, s = some_rows(20_000)
    mean, sd = normal_posterior(z, s)
    contenders = np.argsort(mean + 4 * sd)[-1500:]
    drawn = np.random.default_rng(0).normal(mean[contenders], sd[contenders], (4000, 1500))
    wanted = (drawn >= np.sort(drawn)[:, -10, None]).mean(axis=0)
    assert_allclose(ranks(z, s, prior=NORMAL, top=10)["probability_top"][contenders], wanted, atol=0.03)


@pytest.mark.parametrize("count", [1, 50, 5000])
def test_precise_rows_keep_their_order_beside_far_outliers(count):
    z = np.random.default_rng(0).permutation(count) * 1.0
    z[z == 0], z[z == count - 1] = -1e20, 1e15
    found, wanted = ranks(z, 1e-6, top=7), stats.rankdata(-z)
    for name in ("rank", "rank_lower", "rank_upper"):
        assert_allclose(found[name], wanted, atol=1e-3)
    assert_allclose(found["probability_top"], wanted <= 7, atol=1e-4)


def test_equal_rows_share_the_ranks():
    found = ranks(np.ones(40), 1, top=4, level=0.8)
    assert_allclose(found["rank"], 20.5)
    assert_allclose(found["probability_top"], 0.1)
    assert_allclose([found["rank_lower"], found["rank_upper"]], np.tile([[4.5], [36.5]], 40), atol=0.5)


def test_ranks_are_within_groups_and_leave_out_missing_rows():
    z, s = some_rows(60, exact=1)
    z[5], s[-2:], group = np.nan, 0, np.append(np.arange(58) % 9, [9, 9])
    together = ebshrink.estimate_grouped(z, s, group, outputs=RANKS, top=2).posterior
    for label in range(9):
        for name, alone in ranks(z[group == label], s[group == label], top=2).items():
            assert_allclose(together[name][group == label], alone, atol=1e-6)
    assert all(np.isnan(column[5]) for column in together.values())
    assert_array_equal(together["rank_lower"][-2:], stats.rankdata(-z[-2:]))


@pytest.mark.parametrize("truth", ["N(0, 0.4²)", "0.5 · t₂"])
def test_intervals_cover_ranks_and_the_winners_total(truth):
    assert decisions.rank_coverage(truth, "equal", 30, 30) >= 0.86
    assert decisions.total_coverage(truth, "unequal", 1000, 40) >= 0.85


def test_a_total_under_a_known_normal_prior_is_normal():
    z, s = some_rows(300)
    weights = np.random.default_rng(0).normal(size=300)
    mean, sd = normal_posterior(z, s)
    wanted = stats.norm(weights @ mean, np.linalg.norm(weights * sd))
    found = ebshrink.total(z, s, weights=weights, prior=NORMAL, level=0.9)
    assert (found.mean, found.sd) == pytest.approx((wanted.mean(), wanted.std()))
    assert (found.lower, found.upper) == pytest.approx(wanted.interval(0.9), abs=0.01 * wanted.std())


@pytest.mark.parametrize("prior", ["point_laplace", "moved", "horseshoe", "atoms"])
def test_a_total_of_a_few_rows_agrees_with_draws(prior):
    z, s = some_rows(8, exact=1)
    weights = np.array([2, 0, 1, -3, 0, 0.5, 1, 0])
    drawn = weights @ ebshrink.draws(z, s, prior=PRIORS[prior], count=30_000).draws
    found = ebshrink.total(z, s, weights=weights, prior=PRIORS[prior], level=0.9)
    assert (found.mean, found.sd) == pytest.approx((drawn.mean(), drawn.std()), abs=0.03 * drawn.std())
    for end, level in ((found.lower, 0.05), (found.upper, 0.95)):
        least, most = np.quantile(drawn, [level - 0.004, level + 0.004])
        assert least - 0.03 * found.sd <= end <= most + 0.03 * found.sd


def test_a_fitted_total_adds_up_the_means_and_keeps_its_uncertainty_when_saved():
    z, s = some_rows(400)
    found = ebshrink.total(pd.Series(z), s, weights=pd.Series(z > s))
    assert found.mean == pytest.approx(ebshrink.estimate(z, s).posterior["mean"][z > s].sum())
    saved = found.prior.to_dict()
    assert ebshrink.total(z, s, weights=z > s, prior=saved).figures() == found.figures()
    del saved["uncertainty"]
    assert ebshrink.total(z, s, weights=z > s, prior=saved).sd < 0.9 * found.sd


def test_the_total_of_all_the_effects_is_about_that_of_their_estimates():
    z = np.random.default_rng(0).normal(5, np.hypot(0.3, 1), 30_000)
    found, sd = ebshrink.total(z, 1), np.sqrt(len(z))
    assert (found.lower, found.upper) == pytest.approx(stats.norm.interval(0.95, z.sum(), sd), abs=0.3 * sd)


def test_a_small_archive_leaves_the_total_of_many_new_rows_unsure():
    """The prior's error is shared by the new rows, so the total's sd grows as their number does."""
    prior = ebshrink.estimate(*some_rows(30)).prior
    few, many = (ebshrink.total(np.full(count, 2.0), 1, prior=prior).sd for count in (1000, 10_000))
    assert many / few == pytest.approx(10, rel=0.05)


def test_weights_are_checked_and_may_all_be_zero():
    assert ebshrink.total([1, 2], 1, weights=0).figures() == {"mean": 0, "sd": 0, "lower": 0, "upper": 0}
    assert ebshrink.total([1, None], 1, weights=[1, None]).mean == ebshrink.total([1], 1).mean
    for weights, message in (([1, None], r"weights\[1\]: must be a number"), ([1], "lengths must match")):
        with pytest.raises(ebshrink.InputError, match=message):
            ebshrink.total([1, 2], 1, weights=weights)


def test_a_list_of_booleans_picks_rows_and_a_normal_total_has_normal_ends():
    found = ebshrink.total([5, 9, 10], 1, weights=[True, False, np.True_], prior=NORMAL)
    assert_allclose([found.lower, found.upper], stats.norm.interval(0.95, 12, 1.6**0.5), atol=1e-3)
