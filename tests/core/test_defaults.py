"""What a caller gets without choosing: references, centres, saved uncertainty and the warnings about them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ebshrink
from ebshrink.core import pipeline
from tests.oracle import simulate

FOUR = ["lower", "upper", "s_value", "q_value"]
SHIFTED = {"family": "normal", "mode": 0.5, "sigma": 0.3}


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize(("given", "reference"), [(None, 0), (0.2, 0.2), ("mode", 0.5), (-1, -1)])
def test_signs_and_sizes_are_measured_from_the_reference(given, reference):
    posterior = stats.norm(0.3, 0.3 / np.sqrt(2))
    wanted = {
        "probability_positive": posterior.sf(reference),
        "probability_negative": posterior.cdf(reference),
        "lfsr": min(posterior.cdf(reference), posterior.sf(reference)),
        "s_value": min(posterior.cdf(reference), posterior.sf(reference)),
        "exceedance": posterior.sf(reference + 0.25) + posterior.cdf(reference - 0.25),
        "probability_above": posterior.sf(0.25),
        "probability_below": posterior.cdf(0.25),
    }
    result = ebshrink.estimate(
        [0.1], 0.3, prior=SHIFTED | {"reference": given}, outputs=wanted, threshold=0.25
    )
    assert {name: column[0] for name, column in result.posterior.items()} == pytest.approx(wanted, rel=1e-9)
    assert result.prior.reference == reference


def test_a_null_away_from_the_reference_counts_for_its_own_side():
    prior = {"family": "point_normal", "pi": 0.6, "sigma": 1, "mode": 2, "reference": 0}
    null, slab = 0.6 * stats.norm.pdf(-1.5), 0.4 * stats.norm.pdf(-1.5, 0, np.sqrt(2))
    negative = slab / (null + slab) * stats.norm.cdf(0, 1.25, np.sqrt(0.5))
    outputs = ["probability_negative", "probability_positive", "lfsr", "probability_below"]
    found = ebshrink.estimate([0.5, 0, 2], [1, 0, 0], prior=prior, outputs=outputs).posterior
    assert_allclose(
        list(found.values()), [[negative, 0, 0], [1 - negative, 0, 1], [negative, 1, 0], [negative, 0, 0]]
    )


def test_a_listed_point_mass_at_the_reference_counts_against_both_signs():
    atoms = [{"family": "point_mass", "mode": place, "weight": 0.5} for place in (0, 2)]
    prior = {"family": "mixture", "components": atoms, "mode": 2, "reference": 0}
    assert ebshrink.estimate([1], 1, prior=prior).posterior["lfsr"] == pytest.approx([0.5])


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"mode": 3}, 3),
        ({"prior": {"family": "unimodal", "mode": 3}}, 3),
        ({"prior": "auto", "mode": 3}, 3),
        ({"prior": "normal", "mode": 3}, 0),
        ({"mode": "estimate"}, 0),
    ],
)
def test_only_a_point_mass_that_the_caller_placed_moves_the_reference(options, reference):
    z, s = simulate(200, 0)
    result = ebshrink.estimate(z + 3, s, **options)
    assert result.prior.reference == reference
    again = ebshrink.estimate(z + 3, s, prior=result.prior.to_dict())
    assert_array_equal(again.posterior["lfsr"], result.posterior["lfsr"])


@pytest.mark.parametrize("n", [8, 300, 20_000])
@pytest.mark.parametrize("unit", [1e-9, -1, 1e9])
def test_levels_get_their_centre(n, unit):
    rng = np.random.default_rng(n)
    s = 0.5 / np.sqrt(rng.integers(1, 600, n))
    z = unit * rng.normal(rng.normal(0.31, 0.03, n), s)
    result = ebshrink.estimate(z, abs(unit) * s)
    assert result.prior.mode / unit == pytest.approx(0.31, abs=0.04)
    assert "mode" in result.fit.fitted and codes(result)[0] == "mode_estimated"
    for options in ({"mode": 0}, {"prior": {"mode": 0}}, {"plain_maximum": True}, {"prior": "exponential"}):
        assert ebshrink.estimate(z, abs(unit) * s, **options).prior.mode == 0


@pytest.mark.parametrize("options", [{}, {"prior": "normal", "mode": "estimate"}, {"prior": "npmle"}])
@pytest.mark.parametrize("n", [40, 5000])
def test_a_prior_sent_back_gives_the_same_four_columns(options, n):
    z, s = simulate(n, 1)
    wanted = ebshrink.estimate(z, s, outputs=FOUR, **options).posterior
    given = z.copy()
    prior = ebshrink.estimate(given, s, **options).prior
    given[:] = 0  # the uncertainty is worked out later, and must not see this
    for saved in (pickle.loads(pickle.dumps(prior)), prior, json.loads(json.dumps(dict(prior.to_dict())))):
        again = ebshrink.estimate(z, s, prior=saved, outputs=FOUR)
        assert again.fit.fitted == [] and again.warnings == []
        assert_array_equal(list(again.posterior.values()), list(wanted.values()))


def test_the_default_columns_do_not_work_out_the_uncertainty(monkeypatch):
    monkeypatch.setattr("ebshrink.core.calibration.fitting.broad_prior", lambda *_: pytest.fail("not needed"))
    prior = ebshrink.estimate(*simulate(100, 2)).prior.to_dict()
    assert "uncertainty" in ebshrink.estimate([1], 1, prior=prior).prior


def test_without_its_uncertainty_a_prior_is_exact():
    prior = ebshrink.estimate(*simulate(100, 2), prior="normal").prior
    kept = prior.sigma**2 / (prior.sigma**2 + 1)
    found = ebshrink.estimate([2], 1, prior=prior.replace(uncertainty=None), outputs=["upper"]).posterior
    assert found["upper"] == pytest.approx([stats.norm.ppf(0.975, 2 * kept, np.sqrt(kept))])


def test_a_prior_that_lost_its_uncertainty_says_so(monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_GROUPS_WITH_UNCERTAINTY", 2)
    (z, s), group = simulate(150, 3), np.arange(150) % 3
    brief, whole = (ebshrink.estimate_grouped(z, s, group, outputs=each) for each in (["mean"], ["lower"]))
    assert not any("uncertainty" in each.prior for each in brief.groups)
    moved = whole.groups[0].prior.replace(reference=1)
    for options in ({"groups": brief.groups}, {"prior": brief.groups[0].prior}, {"prior": moved}):
        assert "prior_taken_as_known" in codes(
            ebshrink.estimate_grouped(z, s, group, outputs=FOUR[:3], **options)
        )
    assert codes(ebshrink.estimate_grouped(z, s, group, outputs=FOUR, groups=whole.groups)) == []


def test_auto_leaves_room_for_a_negative_effect():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        prior = ebshrink.estimate(rng.normal(rng.normal(0.4, 0.5, 300), 1), 1, prior="auto").prior
        found = ebshrink.estimate([-3], 1, prior=prior, outputs=["probability_negative"]).posterior
        assert found["probability_negative"][0] > 0.05


@pytest.mark.parametrize(
    "prior",
    [
        "point_exponential",
        {"family": "exponential", "lambda": 1},
        {"family": "mixture", "components": [{"family": "uniform", "lower": 0, "upper": 9, "weight": 1}]},
    ],
)
def test_one_row_far_on_the_wrong_side_is_warned_of(prior):
    z = np.abs(simulate(100, 4)[0])
    assert "wrong_side" not in codes(ebshrink.estimate(z, 1, prior=prior))
    assert "wrong_side" in codes(ebshrink.estimate([*z, -4.5], 1, prior=prior))


def test_a_fit_with_far_fewer_nulls_than_the_data_allow_says_so():
    rng = np.random.default_rng(5)
    z = rng.normal(rng.choice([-3, 0, 3], 2000, p=[0.15, 0.7, 0.15]), 1)
    assert "few_nulls" in codes(ebshrink.estimate(z, 1))
    assert "no_null" in codes(ebshrink.estimate(z, 1, prior="normal"))
    assert codes(ebshrink.estimate(*simulate(2000, 5))) == []


def test_a_grouped_answer_counts_its_groups_warnings():
    z, s = simulate(500, 6)
    result = ebshrink.estimate_grouped(z, s, np.minimum(np.arange(500) // 10, 2))
    assert next(each for each in result.warnings if each.code == "few_rows").message.startswith(
        "In 2 of 3 groups."
    )


def test_a_discovery_is_a_small_s_value_and_a_missing_row_is_none():
    z, s = simulate(300, 7)
    z[0] = np.nan
    found = ebshrink.estimate(z, s, outputs=["s_value", "discovery"], level=0.8).posterior
    assert 0 < found["discovery"].sum() < 299
    assert_array_equal(found["discovery"], found["s_value"] <= 0.2, strict=True)


def test_pandas_columns_must_share_their_index_and_get_it_back():
    z = pd.Series([5.0, 0.1, -0.2], ["a", "b", "c"])
    s, group = pd.Series([1.0, 2.0, 3.0], z.index), pd.Series(["x", "x", "y"], z.index)
    for result in (ebshrink.estimate(z, s), ebshrink.estimate_grouped(z.to_numpy(), 1, group)):
        pd.testing.assert_frame_equal(result.to_pandas(), pd.DataFrame(result.posterior, z.index))
    assert ebshrink.draws(z, s, count=4).to_pandas().loc["b"].shape == (4,)
    with pytest.raises(ebshrink.InputError, match="s: its pandas index differs from that of z"):
        ebshrink.estimate(z, s[::-1])
    with pytest.raises(ebshrink.InputError, match="group: its pandas index"):
        ebshrink.estimate_grouped(z, s, group.sort_index(ascending=False))


def test_draws_follow_each_groups_own_prior():
    saved = [{"group": name, "prior": {"family": "normal", "sigma": sd}} for name, sd in (("a", 1), ("b", 3))]
    result = ebshrink.draws([2, 2, None, 2], 1, group=list("abab"), groups=saved, count=20_000)
    assert_allclose(result.draws.mean(axis=1), [1, 1.8, np.nan, 1.8], atol=0.03)
    assert abs(np.corrcoef(result.draws[[0, 1]])[0, 1]) < 0.03
    assert [each.fit.n for each in result.groups] == [2, 2] and result.prior is None


def test_levels_are_not_told_to_count_discoveries_that_are_measured_from_zero():
    z = np.random.default_rng(0).normal(20, 1.4, 500)
    assert not {"few_nulls", "no_null"} & set(codes(ebshrink.estimate(z, 1)))
    assert "few_nulls" in codes(ebshrink.estimate(z, 1, prior={"reference": "mode"}))
