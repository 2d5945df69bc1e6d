"""Each kind of selection: its likelihood in closed form, how it is found, and when it is refused."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ebshrink
from benchmarks.coverage import SELECTIONS, judged, simulate_selected
from benchmarks.selection import hits

NORMAL = {"family": "normal", "sigma": 1.5}
SPARSE, BEST = "10% N(0, 1)", "best of 200"
# Options, and their w(z, s).
RULES = [
    ({"selected_above": 2, "selected_share": 0.2}, lambda z, s: np.where(abs(z) > 2 * s, 1, 0.2)),
    ({"selected_size": 1}, lambda z, s: 1.0 * (abs(z) > 1)),
    ({"selected_sign": "negative"}, lambda z, s: 1.0 * (z < 0)),
    ({"selected_size": 1, "selected_sign": "positive"}, lambda z, s: 1.0 * (z > 1)),
    ({"best_of": 30}, lambda z, s: (2 * stats.norm.cdf(abs(z) / s) - 1) ** 29),
]


def selected(truth, rule, rows):
    return simulate_selected(truth, rule, rows, 1)[:, 0]


@pytest.mark.parametrize("mode", [0, 0.4])
@pytest.mark.parametrize(("options", "w"), RULES)
def test_the_likelihood_is_the_density_times_w_over_its_mean(options, w, mode):
    rng = np.random.default_rng(0)
    s = rng.choice([0.6, 1.3], 600)
    z = rng.normal(mode, np.hypot(1.5, s))
    z, s = np.array([z, s])[:, rng.random(600) < w(z, s)]

    def chance(s):
        marginal, jumps = stats.norm(mode, np.hypot(1.5, s)), [-2 * s, -1, 0, 1, 2 * s]
        return integrate.quad(lambda z: marginal.pdf(z) * w(z, s), -20, 20, points=jumps)[0]

    chances = np.where(s < 1, chance(0.6), chance(1.3))
    wanted = np.log(stats.norm.pdf(z, mode, np.hypot(1.5, s)) * w(z, s) / chances).sum()
    found = ebshrink.estimate(z, s, prior=NORMAL | {"mode": mode}, **options)
    assert found.fit.log_likelihood == pytest.approx(wanted, abs=5e-4 * len(z))
    assert_allclose(found.posterior["mean"], mode + (z - mode) * 2.25 / (2.25 + s**2))


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("rule", SELECTIONS)
def test_intervals_and_error_rates_hold(rule, is_given):
    cell = judged(*simulate_selected(SPARSE, rule, 1500, 3), **(SELECTIONS[rule][1] if is_given else {}))
    assert cell.coverage >= 0.87
    assert not cell.wrong_sign.pooled > 0.12


def test_nulls_among_a_hump_of_hits_are_covered():
    assert judged(*simulate_selected("30% at ±3", "p < 0.05", 1000, 2), selected_p=0.05).coverage >= 0.87


@pytest.mark.parametrize(
    ("rule", "field", "wanted"),
    [
        ("p < 0.05, or one in ten", "selected_share", pytest.approx(0.1, rel=0.3)),
        ("size over 1", "selected_size", pytest.approx(1, abs=0.01)),
        ("positive", "selected_sign", "positive"),
        (BEST, "best_of", pytest.approx(300, abs=150)),
    ],
)
def test_a_plain_selection_is_found_announced_and_saved(rule, field, wanted):
    _, z, s = selected("N(0, 1)", rule, 1400)
    outputs = ["mean", "lower", "s_value"]
    first = ebshrink.estimate(z, s, outputs=outputs)
    assert first.prior.noise[field] == wanted and first.warnings[0].code == "selected_rows"
    again = ebshrink.estimate(z, s, prior=json.loads(json.dumps(first.prior.to_dict())), outputs=outputs)
    assert_allclose(list(again.posterior.values()), list(first.posterior.values()))
    assert "noise" not in ebshrink.estimate(z, s, selected_above=0).prior


def test_the_edge_at_five_percent_is_tried_beside_a_steeper_one():
    _, z, s = hits("N(0, 1), p < 0.05", 140)
    nearly = np.array([0.1, 0.7, 1.3, 1.6, 1.8, 1.82, 1.9, 1.93, 1.95])
    found = ebshrink.estimate(np.append(z, nearly), np.append(s, 1 + 0 * nearly))
    assert found.prior.noise["selected_above"] == pytest.approx(1.96, abs=0.001)


@pytest.mark.parametrize("stray", [0.5, -2.0])
def test_a_stray_row_changes_little(stray):
    _, z, s = hits("10% N(0, 3²), p < 0.001", 150)
    alone, beside = ebshrink.estimate(z, s), ebshrink.estimate([*z, stray], [*s, 1])
    assert_allclose(beside.posterior["mean"][:-1], alone.posterior["mean"], rtol=0.1)


def test_far_too_many_tests_are_cut_down_to_what_the_rows_allow():
    effect, z, s = selected(SPARSE, BEST, 1000)
    found = ebshrink.estimate(z, s, best_of=np.full(1000, 50_000), outputs=["mean", "s_value"])
    assert 200 < found.prior.noise["best_of"] < 2000
    assert np.mean((effect * z <= 0)[found.posterior["s_value"] <= 0.1]) < 0.12


def test_nulls_with_many_tests_are_no_discoveries_beside_nulls_with_few():
    rng, tests = np.random.default_rng(0), np.tile([10, 5000], 1000)
    z = stats.norm.isf((1 - rng.random(2000) ** (1 / tests)) / 2) * rng.choice([-1, 1], 2000)
    z[:200] = rng.normal(0, 10, 200).clip(-30, 30) + 5 * rng.choice([-1, 1], 200)
    first = ebshrink.estimate(z, 1, best_of=tests, outputs=["mean", "s_value"])
    is_found = first.posterior["s_value"] <= 0.05
    assert is_found[200:].sum() < 0.08 * is_found.sum()
    again = ebshrink.estimate(z[:9:2], 1, best_of=tests[:9:2], prior=first.prior.to_dict())
    assert_allclose(again.posterior["mean"], first.posterior["mean"][:9:2])


def test_the_edge_under_a_hump_of_effects_is_found():
    z = np.random.default_rng(0).normal(3, np.hypot(0.5, 1), 400)
    assert ebshrink.estimate(z[z > 1.96], 1).prior.noise["selected_above"] == pytest.approx(1.96, abs=0.01)


def test_estimates_that_were_rounded_to_zero_and_lost_are_no_least_size():
    z = np.random.default_rng(0).normal(0, 0.3, 1500).round(2)
    assert "noise" not in ebshrink.estimate(z[z != 0], 0.2).prior


def test_a_free_centre_explains_one_sign_by_itself():
    _, z, s = hits("N(0, 1), p < 0.05", 150)
    prior = ebshrink.estimate(np.abs(z), s, prior="normal", mode="estimate").prior
    assert prior.mode > 0 and prior.noise.keys() == {"selected_above"}


def test_a_share_of_one_is_no_selection_and_a_flat_prior_takes_any():
    z = [2.5, -3, 0.5]
    assert "noise" not in ebshrink.estimate(z, 1, selected_share=1).prior
    flat = ebshrink.estimate(z, 1, selected_above=1.96, selected_share="estimate", prior="flat")
    assert_allclose(flat.posterior["mean"], z)


def test_rates_that_reach_zero_are_levels_and_not_one_sign_of_effects():
    rng = np.random.default_rng(0)
    trials = np.rint(np.geomspace(2, 600, 600))
    events = rng.binomial(trials.astype(int), rng.normal(0.24, 0.03, 600))
    smooth = (events + 0.5) / (trials + 1)
    prior = ebshrink.estimate(events / trials, np.sqrt(smooth * (1 - smooth) / trials)).prior
    assert "noise" not in prior and prior.mode == pytest.approx(0.24, abs=0.02)


def test_covariates_move_the_prior_of_hits():
    rng = np.random.default_rng(1)
    x = rng.random(20_000)
    effect = rng.normal(0, 0.3 + 3 * x**2)
    effect, z, x = np.array([effect, z := effect + rng.normal(size=len(x)), x])[:, np.abs(z) > 1.96]
    found = ebshrink.estimate(z, 1, covariates={"x": x}, selected_p=0.05)
    assert found.prior.depends_on["scale"] == ["x"]
    for half in x < 0.4, x > 0.4:
        assert np.sign(z) @ (half * found.posterior["mean"]) == pytest.approx(
            np.sign(z) @ (half * effect), 0.15
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selected_p": 5e-9}, "selected_p: keeps only rows whose .* `selected_share=estimate`"),
        ({"selected_p": 0.05}, "selected_p: puts the edge at 1.96, but .* starts abruptly at 5.4"),
        ({"selected_size": 9}, r"selected_size: keeps only rows whose \|z\| is above 9"),
        ({"selected_sign": "positive"}, "selected_sign: keeps only rows that are positive"),
        ({"selected_sign": "up"}, "selected_sign: must be one of positive, negative, both"),
        ({"selected_above": 0, "selected_share": 0.1}, "selected_share: cannot apply"),
        ({"best_of": 0}, "best_of.*must be above 0"),
        ({"selected_size": 1, "prior": {"s_power": 0.5}}, "prior.s_power: cannot be fitted to selected rows"),
    ],
)
def test_a_selection_that_cannot_be_is_refused(options, message):
    _, z, s = hits("Laplace, p < 5e-8", 200)
    with pytest.raises(ebshrink.InputError, match=message):
        ebshrink.estimate(z, s, **options)
