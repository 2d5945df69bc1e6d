"""Archives of conversion tests, whose lifts are in proportion to the rate."""

import numpy as np
import pytest

import ebshrink


def archive(mean, sd, rates, trials, count, arms=2, **options):
    """The true absolute and relative lifts, and the fit."""
    rng = np.random.default_rng(0)
    lift = rng.normal(mean, sd, (count, arms)) * (np.arange(arms) > 0)
    base = rng.uniform(*rates, (count, 1))
    events = rng.binomial(trials, base * (1 + lift).clip(0)).ravel()
    labels = np.arange(count).repeat(arms), ["control", "B", "C"][:arms] * count
    fit = ebshrink.estimate_arms(*labels, events=events, trials=trials, population=True, **options)
    return (base * lift)[:, 1:], lift[:, 1:], fit


def scored(prior, events, trials, **options):
    arm = ["control", "B", "C", "D", "E"][: len(events)]
    return ebshrink.estimate_arms(arm=arm, events=events, trials=trials, prior=prior, **options).posterior


def test_an_early_look_is_shrunk_hard_and_a_huge_test_hardly_at_all():
    prior = archive(0, 0.08, (0.05, 0.05), 20_000, 1000, arms=3, relative=True)[2].prior
    # The lift has a variance near 0.08², and the first look's error is near √(2/26).
    assert scored(prior, [20, 32], 500, relative=True)["mean"][1] == pytest.approx(0.035, abs=0.015)
    assert scored(prior, [50_000, 60_000], 10**6, relative=True)["mean"][1] == pytest.approx(0.2, abs=0.004)


def test_equal_arms_show_no_harm():
    mean = archive(0, 0, (0.01, 0.01), 2000, 20_000, relative=True)[2].population.mean
    assert mean.lower < 0 < mean.upper


@pytest.mark.parametrize(("mean", "sd", "trials"), [(0.05, 0.03, 20_000), (0, 0.3, 2000)])
def test_relative_lifts_are_shares_of_the_control_and_not_of_the_pooled_rate(mean, sd, trials):
    _, lift, fit = archive(mean, sd, (0.05, 0.05), trials, 3000, relative=True)
    assert fit.population.mean.estimate == pytest.approx(lift.mean(), abs=0.04 * sd)


def test_a_typical_lift_follows_the_rate_too():
    lift, _, fit = archive(0.03, 0.03, (0.01, 0.2), 100_000, 2000)
    assert fit.prior.arms["rate_power"] == 1
    assert fit.population.mean.estimate == pytest.approx(lift.mean(), rel=0.05)
    assert fit.population.sd.estimate == pytest.approx(lift.std(), rel=0.05)
    gain = ebshrink.plan(fit.prior, s=[1e-6]).best.expected_gain[0]
    assert gain == pytest.approx(lift.clip(0).mean(), rel=0.05)
    with pytest.raises(ebshrink.InputError, match="needs a row for each arm"):
        ebshrink.estimate([0.001], 0.001, prior=fit.prior)


def test_an_archive_of_pairs_does_not_favour_the_variants_of_a_larger_test():
    prior = archive(0, 0.08, (0.05, 0.05), 20_000, 300, relative=True)[2].prior
    chances = scored(prior, [100] * 5, 2000, relative=True)["probability_best"]
    assert chances == pytest.approx([0.2] * 5, abs=0.02)


def test_raw_lifts_are_plain_ratios_and_no_interval_passes_a_total_loss():
    wide = {"family": "normal", "sigma": 1}
    found = scored(wide, [100, 0, 103], 2000, relative=True, outputs=["raw_lift", "lower"])
    assert found["raw_lift"] == pytest.approx([0, -1, 0.03])
    assert found["lower"][1] == -1


@pytest.mark.parametrize(
    ("options", "shipped"), [({}, 1), ({"threshold": 1.3}, 0), ({"lower_is_better": True}, 2)]
)
def test_the_arm_with_the_best_mean_past_the_threshold_ships(options, shipped):
    """Under a standard normal, the means solve (I + Σ) m = (2, −1), with Σ = [[2, 1], [1, 2]] / 2."""
    prior = {"family": "normal", "sigma": 1}
    request = {"arm": ["control", "B", "C"], "z": [5, 7, 4], "s": np.sqrt(0.5), "prior": prior}
    found = ebshrink.estimate_arms(**request, outputs=["mean", "ship"], **options).posterior
    assert found["mean"][1:] == pytest.approx(np.linalg.solve([[2, 0.5], [0.5, 2]], [2, -1]), abs=1e-3)
    assert found["ship"].tolist() == [each == shipped for each in range(3)]
