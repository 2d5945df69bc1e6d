"""The fit is the global maximum on the exact rows."""

import numpy as np
import pytest
from scipy import optimize

import ebshrink
from ebshrink.core import parallel
from ebshrink.core.data.summary import Layout, combine, summarise
from ebshrink.core.fit.two_weights import best_second_weight
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import quietly
from tests import oracle
from tests.oracle import simulate

EFFECTS = {
    "sparse": lambda rng, n: rng.laplace(0, 2, n) * (rng.random(n) < 0.2),
    "very sparse": lambda rng, n: rng.normal(0, 6, n) * (rng.random(n) < 3 / n),
    "very weak": lambda rng, n: rng.normal(0, 1.5 * n**-0.25, n),
    "two scales": lambda rng, n: rng.normal(0, 0.5, n) + rng.normal(0, 30, n) * (rng.random(n) < 2 / n),
    "clusters": lambda rng, n: rng.choice([0, 3.0, -8], n),
}


def rows(effects, n, seed=0, spread=0.5):
    return simulate(n, seed, 0, EFFECTS[effects], spread)


def fit(z, s, family, **given):
    result = ebshrink.estimate(z, s, prior={"family": family, **given}, outputs=[], plain_maximum=True)
    assert result.fit.converged
    return result


def likelihood(z, s, family, **given):
    return fit(z, s, family, **given).fit.log_likelihood


@pytest.mark.parametrize("slab", ["laplace", "normal", "exponential"])
@pytest.mark.parametrize("n", [12, 400, 6000])
@pytest.mark.parametrize("effects", EFFECTS)
def test_point_families_reach_the_maximum(effects, n, slab):
    z, s = rows(effects, n, seed=n)
    assert likelihood(z, s, f"point_{slab}") == pytest.approx(
        oracle.best_spike_and_slab(slab, z, s), abs=1e-3
    )


@pytest.mark.parametrize("effects", ["sparse", "very sparse", "very weak"])
def test_the_summary_of_many_tied_rows_loses_nothing(effects):
    z, s = rows(effects, 100_000)
    z, s = z.round(1), np.where(s > 1.8, 1.15, 1.0)
    best = oracle.best_spike_and_slab("normal", z, s, step=0.4)
    assert likelihood(z, s, "point_normal") == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("prefix", ["", "point_"])
@pytest.mark.parametrize("slab", ["student_t", "horseshoe", "horseshoe_plus", "normal_gamma"])
@pytest.mark.parametrize(("effects", "n"), [("sparse", 200), ("two scales", 1600)])
def test_scale_mixtures_match_a_multi_start_search(slab, prefix, effects, n):
    z, s = rows(effects, n, seed=3)
    best = oracle.best_scale_mixture(prefix + slab, z, s, starts=3)
    assert likelihood(z, s, prefix + slab) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("effects", ["sparse", "clusters"])
@pytest.mark.parametrize("n", [15, 2000])
def test_an_estimated_mode_is_the_best_of_all_modes(effects, n):
    z, s = rows(effects, n, seed=4)
    z += 1000

    def at(mode):
        return oracle.best_spike_and_slab("normal", z - mode, s, step=0.8)

    best = oracle.best_on_grid(lambda offset: at(1000 + offset), np.arange(-9, 4.1, 0.5))
    assert likelihood(z, s, "point_normal", mode="estimate") == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize(
    ("slab", "z", "s"),
    [
        (
            "normal",
            [-4.82, -5.85, 2.41, 7.87, -3.44, 3.54, -5.39, 12.38],
            [0.82, 2.93, 2.2, 1.77, 0.56, 1.07, 1.09, 0.26],
        ),
        (
            "laplace",
            [-6.03, -9.03, 8.2, -1.43, -0.13, -1.24, -1.16, -6.88],
            [6.14, 0.07, 21.91, 0.63, 0.36, 3.49, 2.04, 0.21],
        ),
    ],
)
def test_a_narrow_peak_beside_a_broad_one_is_found(slab, z, s):
    z, s = np.array(z), np.array(s)
    best = oracle.best_on_grid(
        lambda mode: oracle.best_spike_and_slab(slab, z - mode, s, 0.5), np.arange(-6, 2, 0.2)
    )
    assert likelihood(z, s, f"point_{slab}", mode="estimate") == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"prior": "normal", "plain_maximum": True}], ids=str)
def test_a_batch_finds_each_groups_own_scale(options):
    """Some groups' best slab is narrower than any error, and others' is far wider."""
    rng = np.random.default_rng(0)
    z, s = rng.standard_normal((30, 1400)), np.ones((30, 1400))
    effect_sd = np.geomspace(0.03, 300, 30)[:, None]
    z *= np.hypot(1, effect_sd) / np.sqrt(np.mean(z**2, axis=1, keepdims=True))
    group = np.arange(30).repeat(1400)
    together = ebshrink.estimate_grouped(z.ravel(), s.ravel(), group, **options).groups
    alone = [ebshrink.estimate(*each, **options) for each in zip(z, s, strict=True)]
    assert [each.fit.log_likelihood for each in together] == pytest.approx(
        [each.fit.log_likelihood for each in alone], abs=1e-3
    )


@pytest.mark.parametrize("start", [1e-9, 0.3, 0.99])
def test_the_slab_weight_is_found_for_any_factors(start):
    rng = np.random.default_rng(0)
    log_factor = rng.normal(size=(150, 6)) * 10 ** rng.uniform(-3, 1.5, (150, 1))
    log_factor[::3, 0] = rng.choice([-800, -30, 30, 300], 50)
    factor, weight = np.exp(log_factor), 10 ** rng.uniform(-2, 3, log_factor.shape)
    gains, found = quietly(best_second_weight)(factor, weight, np.full(150, start), 1e-7)
    for f, count, gain, w in zip(factor, weight, gains, found, strict=True):

        def loss(logit, f=f, count=count):
            return -count @ np.log((1 + np.exp(logit) * f) / (1 + np.exp(logit)))

        logits = np.arange(-30.0, 31)
        near = logits[np.argmin([loss(each) for each in logits])]
        best = -optimize.minimize_scalar(loss, bounds=(near - 1, near + 1), options={"xatol": 1e-9}).fun
        assert (gain if w else 0) == pytest.approx(max(best, 0), abs=1e-6)


def test_equal_errors_give_the_textbook_normal_fit():
    z = np.random.default_rng(0).normal(7, 3, 5000)
    prior = ebshrink.estimate(z, 2, prior={"family": "normal", "mode": "estimate"}).prior
    assert (prior.mode, prior.sigma) == pytest.approx((z.mean(), np.sqrt(z.var() - 4)), rel=1e-4)


def test_a_one_sided_prior_finds_a_low_outlier_that_the_sample_misses():
    z, s = simulate(20_000, 5, 0.5, lambda rng, n: rng.exponential(2, n))
    z[7] = -2000
    assert (
        likelihood(z, s, "exponential", mode="estimate") >= likelihood(z, s, "exponential", mode=-2000) - 1e-3
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_one_sided_prior_with_a_free_mode_finds_slight_extra_spread(seed):
    z, s = simulate(4000, seed, 1, spread=2)

    def at(log_scale):
        scale = np.exp(log_scale)
        return oracle.log_slab("exponential", z - np.average(z, weights=s**-2) + scale, s, scale).sum()

    floor = max(map(at, np.arange(-7, -2, 0.1)))
    assert likelihood(z, s, "exponential", mode="estimate") >= floor - 1e-3


def test_given_parameters_are_held_and_the_rest_fitted():
    z, s = rows("sparse", 500)
    with_rate = fit(z, s, "point_laplace", **{"lambda": 2})
    assert (with_rate.prior.lambda_, with_rate.fit.fitted) == (2, ["pi"])
    best = oracle.best_over_pi(z, s, oracle.log_slab("laplace", z, s, 0.5))
    assert with_rate.fit.log_likelihood == pytest.approx(best, abs=1e-6)

    def objective(x):
        return np.logaddexp(
            *(oracle.log_slab("normal", z, s, scale) + np.log(0.5) for scale in (0, np.exp(x)))
        ).sum()

    with_pi = fit(z, s, "point_normal", pi=0.5)
    assert (with_pi.prior.pi, with_pi.fit.fitted) == (0.5, ["sigma"])
    assert with_pi.fit.log_likelihood == pytest.approx(
        oracle.best_on_grid(objective, np.arange(-3, 3.0)), abs=1e-6
    )


def test_null_weight_maximises_the_penalised_objective():
    z, s = rows("sparse", 300)

    def penalised(pi):
        return likelihood(z, s, "point_laplace", pi=pi) + 49 * np.log(pi)

    result = fit(z, s, "point_laplace", null_weight=50)
    best = oracle.best_on_grid(penalised, np.linspace(0.5, 0.99, 8))
    assert result.fit.log_likelihood + 49 * np.log(result.prior.pi) == pytest.approx(best, abs=1e-5)


def test_a_shape_at_its_bound_is_reported():
    result = ebshrink.estimate(np.linspace(-9, 9, 200), 1, prior="student_t")
    assert result.prior.nu == 200
    assert [each.code for each in result.warnings] == ["at_bound"]


def test_a_search_cut_short_says_so(monkeypatch):
    def one_step(*args, options, minimize=optimize.minimize, **keywords):
        short = {name: 1e-4 for name in options if name == "initial_trust_radius"}
        return minimize(*args, options=options | short | {"maxiter": 1}, **keywords)

    monkeypatch.setattr(optimize, "minimize", one_step)
    result = ebshrink.estimate(*rows("sparse", 1000), prior="student_t")
    assert not result.fit.converged
    assert "not_converged" in [each.code for each in result.warnings]


@pytest.mark.parametrize(("n", "spread"), [(20, 0.5), (600, 0), (600, 3), (8000, 0.5)])
@pytest.mark.parametrize("effects", EFFECTS)
def test_a_family_fits_no_worse_than_one_it_contains(effects, n, spread):
    z, s = rows(effects, n, seed=n + 1, spread=spread)
    chain = ["npmle", "unimodal", "unimodal_symmetric", "normal_scale_mixture"]
    values = [likelihood(z, s, family, null_weight=1) for family in chain]
    values.append(max(likelihood(z, s, family) for family in ("point_laplace", "point_normal")))
    assert np.all(np.diff(values) <= 0.5), values


@pytest.mark.parametrize("family", ["point_laplace", "point_exponential", "normal_scale_mixture", "unimodal"])
@pytest.mark.parametrize("effects", ["sparse", "very weak", "clusters"])
def test_an_estimated_mode_fits_no_worse_than_zero(effects, family):
    z, s = rows(effects, 150, seed=8)
    assert (
        likelihood(z, s, family, null_weight=1, mode="estimate")
        >= likelihood(z, s, family, null_weight=1) - 0.5
    )


def test_nesting_holds_when_rows_are_too_precise_for_point_masses():
    z, s = simulate(20_000, 13, 0, lambda rng, n: rng.uniform(-1e4, 1e4, n), spread=4)
    assert likelihood(z, s, "npmle") >= likelihood(z, s, "unimodal", null_weight=1) - 0.5


def test_npmle_meets_the_optimality_condition_between_its_atoms():
    z, s = rows("clusters", 500)
    result = ebshrink.estimate(z, s, prior="npmle", outputs=["log_marginal"], plain_maximum=True)
    places = np.linspace(z.min(), z.max(), 4000)[:, None]
    ratios = np.exp(oracle.log_slab("normal", z - places, s, 0) - result.posterior["log_marginal"])
    # No distribution at all can beat the fit by more than this.
    assert ratios.sum(axis=1).max() - len(z) < 0.3


@pytest.mark.parametrize("family", ["normal_scale_mixture", "unimodal", "npmle", "deconvolver"])
@pytest.mark.parametrize("n", [800, 5000])
def test_a_far_outlier_neither_swells_nor_coarsens_a_grid(family, n):
    z, s = rows("sparse", n)
    clean, stretched = (
        ebshrink.estimate(np.append(z, extra), np.append(s, 1), prior=family) for extra in (0, 1e9)
    )
    assert len(stretched.prior.components) <= len(clean.prior.components) + 12
    assert stretched.posterior["mean"][-1] == pytest.approx(1e9, abs=2)
    gap = stretched.posterior["mean"][:-1] - clean.posterior["mean"][:-1]
    assert np.sqrt(np.mean(gap**2)) < 0.01


def test_a_mixture_fits_its_components_own_parameters():
    rng = np.random.default_rng(9)
    effects = np.where(rng.random(4000) < 0.3, rng.normal(6, 0.8, 4000), 0)
    components = [{"family": "point_mass"}, {"family": "normal", "mode": "estimate"}]
    result = fit(effects + rng.normal(0, 0.5, 4000), 0.5, "mixture", components=components)
    slab = result.prior.components[1]
    assert (slab.weight, slab.mode, slab.sigma) == pytest.approx((0.3, 6, 0.8), rel=0.07)
    assert result.fit.fitted == ["weights", "components[1].sigma", "components[1].mode"]


def test_a_mixture_keeps_the_weights_that_are_given():
    z, s = rows("sparse", 500)
    components = [
        {"family": "normal", "sigma": 1, "weight": 0.0},
        {"family": "point_mass"},
        {"family": "laplace", "lambda": 0.5},
    ]
    best = oracle.best_over_pi(z, s, oracle.log_slab("laplace", z, s, 2))
    assert likelihood(z, s, "mixture", components=components) == pytest.approx(best, abs=1e-5)


def test_summaries_of_shards_add_up():
    z, s = rows("sparse", 9000)
    layout = Layout(0.0, 0.2)
    whole = summarise(layout, NormalRows(z, s))
    added = combine(
        [summarise(layout, NormalRows(z[part], s[part])) for part in np.array_split(np.argsort(z), 7)]
    )
    assert np.array_equal(added.corners, whole.corners)
    np.testing.assert_allclose(added.sums, whole.sums, rtol=1e-12)


def test_the_thread_count_does_not_change_a_digit():
    z, s = rows("sparse", 300_000)
    threaded = ebshrink.estimate(z, s)
    with parallel.one_thread():
        serial = ebshrink.estimate(z, s)
    assert (serial.prior, serial.fit) == (threaded.prior, threaded.fit)
    assert all(np.array_equal(serial.posterior[name], column) for name, column in threaded.posterior.items())


def test_a_grid_is_refined_between_two_components_that_are_both_in_use():
    z, s = simulate(20_000, 0, 0, lambda rng, n: rng.normal(0, 3, n), spread=0)
    lattice = [{"family": "point_mass", "mode": place} for place in np.arange(z.min(), z.max(), 0.1)]
    assert likelihood(z, s, "npmle") >= likelihood(z, s, "mixture", components=lattice) - 0.1


def test_a_row_far_behind_a_one_sided_slab_counts_as_one_null():
    z, s = simulate(300, 2, 0.5, lambda rng, n: rng.exponential(3, n))
    z[0], s[0] = -1e9, 1
    prior = fit(z, s, "point_exponential").prior

    def objective(pi, scale):
        null, slab = (
            oracle.log_slab(kind, z[1:], s[1:], each)
            for kind, each in (("normal", 0), ("exponential", scale))
        )
        return np.log(pi) + np.logaddexp(np.log(pi) + null, np.log1p(-pi) + slab).sum()

    best = -optimize.minimize(lambda x: -objective(*x), [0.5, 3], method="Nelder-Mead").fun
    assert objective(prior.pi, 1 / prior.lambda_) == pytest.approx(best, abs=1e-3)


def test_auto_does_not_give_each_precise_row_a_point_mass_of_its_own():
    z = np.random.default_rng(0).normal(0, 1e4, 30)
    assert ebshrink.estimate(z, 1, prior="auto", mode=0, outputs=[]).prior.family == "normal"
