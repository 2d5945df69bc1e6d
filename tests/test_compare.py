import numpy as np
import pytest

import ebshrink
from tests.oracle import simulate


@pytest.mark.parametrize(
    ("pi", "effects", "spread", "winners"),
    [
        (0.8, lambda rng, n: rng.laplace(0, 3, n), 0.5, {"point_laplace"}),
        (0, lambda rng, n: rng.normal(0, 2, n), 0.5, {"normal"}),
        (0, lambda rng, n: rng.normal(0, 500, n), 0.5, {"normal"}),
        (0.7, lambda rng, n: rng.exponential(3, n), 0, {"point_exponential"}),
        (0, lambda rng, n: rng.choice([-6, 2, 9], n), 0.3, {"npmle"}),
    ],
)
def test_the_true_family_wins_and_flexibility_alone_does_not(pi, effects, spread, winners):
    z, s = simulate(1400, 0, pi, effects, spread)
    ranking = ebshrink.compare(z, s).ranking
    assert ranking[0].prior.family in winners
    assert [each.score for each in ranking] == sorted((each.score for each in ranking), reverse=True)
    chosen = ebshrink.estimate(z, s, prior="auto")
    assert chosen.prior == next(each.prior for each in ranking if each.prior.family != "point_exponential")
    assert chosen.prior.family in chosen.warnings[0].message


def test_the_score_is_the_bayesian_information_criterion():
    z, s = simulate(500, 1)
    fitted, fixed = ebshrink.compare(z, s, priors=["point_laplace", {"family": "normal", "sigma": 9}]).ranking
    assert fitted.score == pytest.approx(fitted.fit.log_likelihood - np.log(500))
    assert fixed.score == fixed.fit.log_likelihood


def test_auto_does_not_call_true_nulls_discoveries():
    rng = np.random.default_rng(2)
    truth = 4.0 * (rng.random(3000) < 0.2)
    found = ebshrink.estimate(
        truth + rng.standard_normal(3000), 1, prior="auto", outputs=["s_value"]
    ).posterior
    assert np.mean(truth[found["s_value"] <= 0.05] == 0) < 0.08


def test_auto_on_pure_noise_says_that_all_is_null():
    noise = 0.9 * np.random.default_rng(0).standard_normal(300)
    result = ebshrink.estimate(noise - noise.mean(), 1, prior="auto")
    assert result.prior.pi > 0.95
    assert "all_null" in [each.code for each in result.warnings]
