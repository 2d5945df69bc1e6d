"""Arms against brute force, closed forms and simulated truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ebshrink
from benchmarks.arms import is_best, largest_gap, simulate
from ebshrink import InputError

SPARSE = {"family": "point_laplace", "pi": 0.6, "lambda": 1}
COLUMNS = ["mean", "sd", "null_probability", "probability_above", "expected_loss", "probability_best"]


def one(z, s, **options):
    return ebshrink.estimate_arms(arm=list(range(len(z))), z=z, s=s, control="0", **options)


def brute_force(z, s, pi, slab, share, mode, better):
    """Draws from the prior, weighted by the likelihood with the baseline integrated out."""
    rng, count = np.random.default_rng(0), 400_000

    def part(share):
        stretch = np.sqrt(share * (1 - pi) / (1 - pi**share)) if share else 0
        return stretch * slab(rng, count) * (rng.random(count) >= pi**share)

    level = np.array([-part(share), *(mode + part(1 - share) for _ in z[1:])])
    residual, precision = z[:, None] - level, s**-2
    weight = np.exp(-0.5 * precision @ np.square(residual - precision @ residual / precision.sum()))
    weight, lift = weight / weight.sum(), level - level[0]
    mean = lift @ weight
    return {
        "mean": mean,
        "sd": np.sqrt(np.square(lift - mean[:, None]) @ weight),
        "null_probability": (lift == mode) @ weight,
        "probability_above": (lift > 0.3) @ weight,
        "expected_loss": np.maximum(better * (0.3 - lift), 0) @ weight,
        "probability_best": is_best(better * lift.T).T @ weight,
    }


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("better", [1, -1])
@pytest.mark.parametrize(
    ("prior", "slab"),
    [
        (SPARSE, lambda rng, n: rng.laplace(size=n)),
        ({"family": "normal", "sigma": 1}, lambda rng, n: rng.normal(size=n)),
        ({"family": "point_normal", "pi": 0.5, "sigma": 2, "mode": 0.4}, lambda rng, n: rng.normal(0, 2, n)),
        ({"family": "point_exponential", "pi": 0.5, "lambda": 1}, lambda rng, n: rng.exponential(size=n)),
    ],
)
def test_columns_agree_with_brute_force(prior, slab, share, better):
    for z, s in np.array([[[0, 1.5, -0.5, 2], [1, 1, 1, 1]], [[0, 1, 0.8, -1], [0.4, 1.5, 0.3, 0.8]]]):
        expected = brute_force(z, s, prior.get("pi", 0), slab, share, prior.get("mode", 0), better)
        given = prior | {"arms": {"control_share": share}}
        found = one(z + 100, s, prior=given, outputs=COLUMNS, threshold=0.3, lower_is_better=better < 0)
        for name in COLUMNS:
            assert_allclose(found.posterior[name], expected[name], atol=0.015, err_msg=name)


@pytest.mark.parametrize("share", [0, 0.5, 0.8])
@pytest.mark.parametrize("scale", [0.05, 1, 300])
def test_a_normal_prior_gives_the_closed_form(share, scale):
    z, s = np.array([3.0, 4.5, 2.0, 9.0]) * max(scale, 1), np.array([1.0, 0.5, 2.0, 1.0])
    prior = scale**2 * ((1 - share) * np.eye(3) + share)
    marginal = prior + np.diag(s[1:] ** 2) + s[0] ** 2
    gain = prior @ np.linalg.inv(marginal)
    mean, covariance = gain @ (z[1:] - z[0]), prior - gain @ prior
    sd, given = np.sqrt(np.diag(covariance)), {"family": "normal", "sigma": scale}
    options = {"outputs": ["mean", "sd", "lower", "lfsr"], "quantiles": [0.9], "weights": [0, 1, 1, 2]}
    found = one(z, s, prior=given | {"arms": {"control_share": share}}, **options)
    expected = [mean, sd, mean - 1.959964 * sd, stats.norm.sf(abs(mean) / sd), mean + 1.281552 * sd]
    for column, values in zip(found.posterior.values(), expected, strict=True):
        assert_allclose(column[1:], values, rtol=2e-3, atol=1e-4)
    log_likelihood = stats.multivariate_normal.logpdf(z[1:] - z[0], cov=marginal)
    assert found.fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    weights = np.array([1, 1, 2])
    assert found.total["mean"] == pytest.approx(weights @ mean, rel=1e-3)
    assert found.total["sd"] == pytest.approx(np.sqrt(weights @ covariance @ weights), rel=0.35)
    assert found.total["sd"] > 0.999 * np.sqrt(weights @ covariance @ weights)


@pytest.mark.parametrize(
    "prior",
    [
        SPARSE,
        SPARSE | {"s_power": 1, "s_unit": 0.5},
        {"family": "horseshoe", "scale": 0.3},
        {"family": "point_mass"},
        {
            "family": "npmle",
            "components": [{"family": "point_mass", "mode": it, "weight": 0.5} for it in (-1, 2)],
        },
    ],
)
@pytest.mark.parametrize(("lift", "s"), [(1.2, [0.3, 0.4]), (40, [1, 1]), (0.6, [0, 1]), (2, [1, 0.02])])
def test_two_arms_are_one_lift(prior, lift, s):
    names = ["mean", "sd", "null_probability", "lfsr", "median", "probability_above", "expected_loss"]
    expected = ebshrink.estimate([lift], [np.hypot(*s)], prior=prior, outputs=names).posterior
    found = one([7, 7 + lift], s, prior=prior, outputs=names).posterior
    for name in names:
        assert_allclose(found[name][1:], expected[name], rtol=2e-3, atol=2e-3, err_msg=name)


def test_the_control_is_in_the_race():
    found = one([0, -0.5, -1.4], 0.2 / np.sqrt(2), prior={"family": "normal", "sigma": 1}).posterior
    assert found["probability_best"][0] > 0.97
    assert found["probability_best"].sum() == pytest.approx(1)
    assert found["mean"][0] == found["sd"][0] == 0


@pytest.mark.parametrize(("lift", "s"), [(2, [0.5**0.5] * 2), (3, [0.1, 0.995]), (-2, [1, 1]), (4, [1, 1])])
def test_a_control_that_is_far_behind_keeps_its_chance(lift, s):
    kept = 1 / (1 + np.hypot(*s) ** 2)
    expected = stats.norm.cdf(kept * lift / np.sqrt(1 - kept))
    found = one([10, 10 + lift], s, prior={"family": "normal", "sigma": 1}).posterior["probability_best"]
    assert_allclose(found, [1 - expected, expected], atol=2e-3)


def test_many_arms_race_as_brute_force_does():
    rng = np.random.default_rng(0)
    z, s = rng.normal(0, 1.5, 40), rng.uniform(0.7, 1.3, 40)
    prior = {"family": "normal", "sigma": 1e3, "arms": {"control_share": 0.5}}
    expected = is_best(rng.normal(z, s, (200_000, 40))).mean(axis=0)
    assert_allclose(one(z, s, prior=prior).posterior["probability_best"], expected, atol=0.01)


@pytest.mark.parametrize("is_exchangeable", [False, True])
@pytest.mark.parametrize("truth", ["Laplace, mean size 1", "30% N(0, 2²)"])
def test_the_chances_are_calibrated(truth, is_exchangeable):
    lift, request = simulate(truth, is_exchangeable, 12_000, seed=5)
    result = ebshrink.estimate_arms(**request, outputs=["probability_best"])
    assert result.prior.arms["control_share"] == pytest.approx(0.5 * is_exchangeable, abs=0.1)
    assert largest_gap(result.posterior["probability_best"].reshape(lift.shape), is_best(lift)) < 0.03


def test_intervals_and_error_rates_hold_and_a_saved_prior_gives_them_again():
    lift, request = simulate("30% N(0, 2²)", False, 1500, seed=5)
    options = {"outputs": ["mean", "lower", "upper", "discovery", "probability_best"], "level": 0.9}
    result = ebshrink.estimate_arms(**request, **options)
    found, lift = result.posterior, lift.ravel()
    assert 0.9 < np.mean(((found["lower"] <= lift) & (lift <= found["upper"]))[request["arm"] > 0]) < 0.96
    assert found["discovery"].sum() > 100
    assert np.mean((found["mean"] * lift <= 0)[found["discovery"]]) < 0.12
    last = {name: request[name][-4:] for name in ("arm", "z", "s")}
    alone = ebshrink.estimate_arms(**last, control="0", prior=result.prior.to_dict(), **options)
    for name in ("mean", "lower", "upper", "probability_best"):
        assert_allclose(alone.posterior[name], found[name][-4:], atol=1e-6)


def test_one_experiment_of_many_arms_is_not_misled_by_its_controls_error():
    errors, raw, covered = [], [], []
    for seed in range(30):
        lift, request = simulate("N(0, 1)", False, 1, arms=60, seed=seed)
        found = ebshrink.estimate_arms(**request, outputs=["mean", "lower", "upper", "raw_lift"]).posterior
        errors.append(np.var(found["mean"] - lift[0]))
        raw.append(np.var(found["raw_lift"] - lift[0]))
        covered.append((found["lower"] <= lift[0]) & (lift[0] <= found["upper"]))
    # The best rule leaves a half.
    assert np.mean(errors) < 0.62 * np.mean(raw)
    assert np.mean(covered) > 0.92


def rates(seed, power, count=1500):
    rng = np.random.default_rng(seed)
    base = np.exp(rng.uniform(np.log(0.01), np.log(0.3), (count, 1)))
    lift = 0.005 * (base / 0.05) ** power * rng.normal(size=(count, 3)) * [0, 1, 1]
    trials = rng.integers(5_000, 50_000, (count, 1)).repeat(3)
    events = rng.binomial(trials, (base + lift).clip(0).ravel())
    rows = {"experiment": np.arange(count).repeat(3), "arm": ["control", "b", "c"] * count}
    return base, lift, rows | {"events": events, "trials": trials}


@pytest.mark.parametrize("power", [0, 1])
def test_the_lifts_of_counts_follow_the_rate_if_they_should(power):
    _, lift, request = rates(0, power)
    result = ebshrink.estimate_arms(**request, outputs=["mean", "sd"], population=True)
    assert result.prior.arms.get("rate_power", 0) == power
    found, own = result.posterior, result.posterior["sd"] > 0
    assert np.std((found["mean"] - lift.ravel())[own] / found["sd"][own]) == pytest.approx(1, abs=0.06)
    assert result.population.sd.estimate == pytest.approx(lift[:, 1:].std(), rel=0.08)
    value = ebshrink.plan(result.prior, [1e-6]).best.expected_gain
    assert value == pytest.approx(np.maximum(lift[:, 1:], 0).mean(), rel=0.08)


def test_relative_lifts_are_shares_of_the_control():
    base, lift, request = rates(1, 1)
    result = ebshrink.estimate_arms(**request, relative=True, outputs=["mean", "sd"])
    found, own = result.posterior, result.posterior["sd"] > 0
    assert np.std((found["mean"] - (lift / base).ravel())[own] / found["sd"][own]) == pytest.approx(
        1, abs=0.06
    )
    with pytest.raises(InputError, match="fitted to relative lifts"):
        ebshrink.estimate_arms(**request, prior=result.prior)
    clear = one([200, 300], [1, 2], relative=True, prior={"family": "normal", "sigma": 1}).posterior
    assert clear["mean"][1] == pytest.approx(0.5, abs=0.002)
    assert clear["sd"][1] == pytest.approx(np.hypot(2, 1.5) / 200, rel=0.01)


def test_groups_and_the_order_of_the_rows_change_nothing():
    parts = [simulate("N(0, 1)", each, 150)[1] for each in (False, True)]
    order = np.random.default_rng(0).permutation(1200)
    rows = {
        name: np.concatenate([it[name] for it in parts])[order] for name in ("experiment", "arm", "z", "s")
    }
    group = np.repeat(["clicks", "orders"], 600)[order]
    result = ebshrink.estimate_arms(**rows, group=group, control=0)
    for name, column in result.posterior.items():
        alone = np.concatenate([ebshrink.estimate_arms(**each).posterior[name] for each in parts])
        assert_allclose(column, alone[order], atol=2e-3)
    again = ebshrink.estimate_arms(**rows, group=group, control=0, groups=result.summary()["groups"])
    assert_allclose(again.posterior["probability_best"], result.posterior["probability_best"])


def test_missing_arms_leave_the_race_and_a_missing_control_its_experiment():
    z = [0, 1, None, None, 1, 2, 0, None]
    rows = {"experiment": list("aaabbbcc"), "arm": list("ABCABCAB"), "control": "A"}
    result = ebshrink.estimate_arms(**rows, z=z, s=1, prior=SPARSE)
    assert_allclose(
        result.posterior["probability_best"][:2], one([0, 1], 1, prior=SPARSE).posterior["probability_best"]
    )
    assert np.isnan([each[2:] for each in result.posterior.values()]).all()
    assert [(each.code, each.message[:7]) for each in result.warnings] == [("missing_rows", "6 rows.")]


def test_counts_without_events_or_trials_are_usable():
    result = ebshrink.estimate_arms(
        list("aabbb"), list("ABABC"), events=[0, 0, 9, 9, 0], trials=[50, 50, 9, 9, 0], control="A"
    )
    assert_allclose(result.posterior["probability_best"], [0.5, 0.5, 0.5, 0.5, np.nan], atol=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arm": list("ABBC")}, r"arm\[2\]: the experiment 'y' has no row for the control, 'A'"),
        ({"arm": list("ABAA")}, r"arm\[3\]: the experiment 'y' has its control 'A' more than once"),
        ({"experiment": None, "arm": list("ABCB")}, "the experiment has the arm 'B' more than once"),
        ({"experiment": list("xxyz")}, "the experiment 'y' has only one arm"),
        ({"control": "a"}, "control: no arm is named 'a'. The arms are 'A', 'B'"),
        ({"control": None}, "control: name the arm"),
        ({"arm": None}, "arm: must be a flat list"),
        ({"arm": ["A", None, "A", "B"]}, r"arm\[1\]: a label"),
        ({"events": [1, 2, 3, 4]}, "or else `events` with `trials`"),
        ({"s": 0}, "cannot be 0 for every arm"),
        ({"z": [None] * 4}, "no usable experiment"),
        ({"z": [-1, 2, 3, 4], "s": 0.01, "relative": True}, r"z\[0\]: a relative lift needs a control"),
        ({"outputs": ["probability_top"]}, "is not an output of arms"),
        ({"prior": "flat"}, "flat cannot compare arms"),
        ({"prior": {"arms": {"control_share": 2}}}, "prior.arms.control_share: must be a number from 0"),
    ],
)
def test_bad_input_is_named(changes, message):
    request = {"experiment": list("xxyy"), "arm": list("ABAB"), "z": [1, 2, 3, 4], "s": 1, "control": "A"}
    with pytest.raises(InputError, match=message):
        ebshrink.estimate_arms(**request | changes)
