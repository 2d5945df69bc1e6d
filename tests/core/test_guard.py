"""The guard keeps a fit off its boundaries, costs little, and leaves a determined fit alone."""

import numpy as np
import pytest

import ebshrink
from benchmarks.guard import study
from ebshrink.core import tuning
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
from tests import oracle
from tests.oracle import simulate
from tests.real_tables import read_columns, reference

LIST = [{"family": "point_mass"}, {"family": "laplace"}]
PRIORS = [{"family": name} for name in EFFECT_FAMILIES if name not in ("flat", "point_mass", "mixture")] + [
    {"family": "auto"},
    {"family": "mixture", "components": LIST},
    {"family": "mixture", "components": [{"family": "point_normal", "weight": 1}]},
    {"family": "point_laplace", "pi": 0.9},
    {"family": "point_laplace", "lambda": 0.5},
    {"family": "normal_scale_mixture", "pi": 0.9},
    {"family": "npmle", "null_weight": 10},
    *(
        {"family": name, "mode": "estimate"}
        for name in ("point_laplace", "normal", "exponential", "unimodal")
    ),
]
# Rows that vary less than their errors say, so that every plain maximum is a point mass.
QUIET = 0.8 * np.random.default_rng(0).standard_normal(30)


def fit(z, s, prior=None, **options):
    return ebshrink.estimate(z, s, prior=prior, **{"outputs": []} | options)


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_a_prior_fitted_to_noise_can_still_be_moved(prior):
    guarded, plain = fit(QUIET, 1, prior), fit(QUIET, 1, prior, plain_maximum=True)
    assert guarded.fit.converged
    assert guarded.fit.log_likelihood > plain.fit.log_likelihood - 2
    sign = -1 if prior["family"] == "unimodal_nonpositive" else 1
    new = ebshrink.estimate([10 * sign], 1, prior=guarded.prior, outputs=["mean", "sd"]).posterior
    # Without a point mass, one narrow slab must explain the noise as well.
    has_room = guarded.prior.get("components") or ("pi" in guarded.prior and "pi" not in prior)
    assert sign * new["mean"][0] > (4 if has_room and prior["family"] != "generalized_binary" else 0.2)
    assert new["sd"][0] > 0.1


@pytest.mark.parametrize(("rows", "repeats"), [(30, 1000), (300, 300)])
@pytest.mark.parametrize("spread", [0, 0.7])
def test_noise_seldom_keeps_a_fifth_of_its_rows(rows, repeats, spread):
    _, cost, kept = study("all 0", rows=rows, repeats=repeats, spread=spread)
    assert kept <= 0.01 and cost <= 2


def test_auto_keeps_a_point_mass_on_noise():
    # This much extra variance is within chance, and one normal fits it with fewer parameters.
    z = 1.2 * QUIET / QUIET.std()
    assert "pi" not in fit(z, 1, "auto", plain_maximum=True).prior
    assert np.mean(fit(z, 1, "auto", outputs=["sparse_estimate"]).posterior["sparse_estimate"] != 0) < 0.2


@pytest.mark.parametrize("truth", ["all 0", "N(0, 0.4²)", "N(0, 1)", "50% N(0, 2²)"])
def test_the_guard_costs_under_a_tenth_in_squared_error(truth):
    ratio, cost, _ = study(truth, rows=30, repeats=600)
    assert ratio <= 1.1 and cost <= 2


def test_a_guard_that_costs_too_much_is_weakened(monkeypatch):
    monkeypatch.setattr(tuning, "GUARD_COUNTS", (200.0, *tuning.GUARD_COUNTS[1:]))
    z = 1.45 * QUIET / QUIET.std()
    assert 0 < fit(z, 1, plain_maximum=True).fit.log_likelihood - fit(z, 1).fit.log_likelihood < 2


def test_the_guarded_fit_maximises_its_stated_objective():
    def objective(pi, scale):
        slab, null, x = (
            oracle.log_slab("laplace", QUIET, 1, scale),
            oracle.log_slab("normal", QUIET, 1, 0),
            scale / 2,
        )
        likelihood = np.logaddexp(np.log(pi) + null, np.log1p(-pi) + slab).sum()
        return likelihood + 1.25 * np.log(pi) + 0.1 * np.log1p(-pi) + 0.6 * np.log(2 * x / (1 + x * x))

    def over_pi(log_scale):
        return oracle.best_on_grid(lambda pi: objective(pi, np.exp(log_scale)), np.linspace(0.5, 0.9999, 20))

    prior = fit(QUIET, 1).prior
    best = oracle.best_on_grid(over_pi, np.arange(-3.0, 4))
    assert objective(prior.pi, 1 / prior.lambda_) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("family", ["point_laplace", "point_normal", "normal", "normal_scale_mixture"])
def test_a_determined_fit_is_the_plain_maximum(family):
    z, s = simulate(1000, 1)
    assert fit(z, s, family).prior == fit(z, s, family, plain_maximum=True).prior


@pytest.mark.parametrize("file", ["deseq2_pasilla_writecsv.csv", "prostate_z.txt"])
def test_real_tables_keep_their_maximum(file, data_folder):
    case = next(each for each in reference("real_fits") if each["file"] == file)
    held = {"family": "point_laplace", "s_power": 0}
    prior, wanted = fit(*read_columns(data_folder, case), held, inflation=1).prior, case["point_laplace"]
    assert (prior.pi, prior.lambda_) == pytest.approx((wanted["pi"], wanted["lambda"]), rel=1e-3)


def test_the_guard_fades_without_a_jump():
    sizes = np.linspace(0.8, 5, 800)
    z, group = np.outer(sizes, QUIET).ravel(), np.arange(len(sizes)).repeat(len(QUIET))
    pi = np.array([each.prior.pi for each in ebshrink.estimate_grouped(z, 1, group, outputs=[]).groups])
    assert pi[0] > 0.95 and pi[-1] < 0.2
    assert np.abs(np.diff(pi)).max() < 0.03


@pytest.mark.parametrize("rows", [3, 8, 700, 100_000])
def test_units_and_batches_do_not_change_a_guarded_fit(rows):
    z, s = simulate(rows, 2, pi=1)
    alone = fit(z, s, mode=0).prior
    assert 0.5 < alone.pi < 1
    groups = ebshrink.estimate_grouped(
        [*z * 1e-20, *z * 1e20], [*s * 1e-20, *s * 1e20], np.arange(2).repeat(rows), outputs=[], mode=0
    ).groups
    for each, unit in zip(groups, (1e-20, 1e20), strict=True):
        assert (1 - each.prior.pi, each.prior.lambda_ * unit) == pytest.approx(
            (1 - alone.pi, alone.lambda_), rel=0.01
        )


def test_a_few_rows_do_not_rule_out_nulls():
    result = ebshrink.estimate([0.3, -1.2, 6.1], [1, 0.5, 1])
    assert result.posterior["null_probability"][0] > 0.2
    assert "weak_signal" in codes(result)


def test_eight_schools_may_differ():
    z, s = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    result = ebshrink.estimate(z, s, prior="normal", mode="estimate")
    assert np.all(result.posterior["sd"] > 2)
    assert codes(result).count("all_null") == 1


@pytest.mark.parametrize("family", ["unimodal", "npmle", "deconvolver"])
def test_a_prior_of_any_shape_does_not_end_at_the_last_row(family):
    z, s = simulate(500, 3, pi=0, effects=lambda rng, n: rng.uniform(0, 6, n), spread=0)
    new = ebshrink.estimate([-15, 25], 1, prior=fit(z, s, family).prior, outputs=["mean"])
    assert new.posterior["mean"] == pytest.approx([-15, 25], abs=1)
