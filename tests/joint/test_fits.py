"""Fitted priors, judged against known truths and on data that break the model."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.joint_truths import Simulated, simulate
from ebshrink import estimate, estimate_joint
from ebshrink.core.joint.table import JointTable
from ebshrink.core.parallel import one_thread
from tests.test_docs import blocks

ALL = ["mean", "sd", "null_probability", "lfsr", "s_value", "lower", "upper"]


@pytest.mark.parametrize("truth", ["blocks", "factors", "neighbours", "subsets", "heavy_tails"])
def test_patterns_that_are_not_built_in_are_learnt(truth):
    data = simulate(truth, 6500, 6, correlation=0.4, missing=0.2)
    result = estimate_joint(data.z, data.s, outputs=ALL, level=0.9)
    assert data.rmse(result.posterior["mean"]) <= 1.03 * data.true_rmse()
    assert data.wrong_signs(result.posterior) <= 0.06
    assert data.coverage(result.posterior) >= 0.87
    assert_allclose(result.prior.correlation, data.prior["correlation"], atol=0.1)


@pytest.mark.parametrize("seed", [0, 2])
def test_faint_effects_and_merged_patterns_do_not_fill_a_sure_list_with_nulls(seed):
    data = simulate("subsets", 5000, 30, correlation=0.3, unequal=False, seed=seed)
    assert data.wrong_signs(estimate_joint(data.z, 1).posterior) <= 0.06


def test_the_manuals_example_finds_the_two_conditions_that_share():
    names = {}
    exec(blocks("docs/guides/many-conditions.md", "python")[0], names)
    assert names["found"].sum(axis=0)[2] == 0 and names["result"].sharing[0, 1] > 0.95
    assert names["again"].posterior["mean"][0, 1] > 1.5


@pytest.mark.parametrize(("truth", "conditions"), [("independent", 5), ("sparse", 3), ("sparse", 6)])
def test_independent_conditions_lose_nothing(truth, conditions):
    data = simulate(truth, 2000, conditions)
    assert data.rmse(estimate_joint(data.z, data.s).posterior["mean"]) <= 1.02 * data.rmse_alone()


def test_nulls_scattered_among_correlated_errors_are_not_discoveries():
    data = simulate("sparse", 5000, 8, correlation=0.4, unequal=False)
    posterior = estimate_joint(data.z, 1).posterior
    assert data.wrong_signs(posterior) <= 0.06
    assert data.rmse(posterior["mean"]) < data.rmse_alone()


def test_one_condition_is_a_normal_scale_mixture():
    data = simulate("sparse", 2000, 1)
    joint = estimate_joint(data.z, data.s, outputs=ALL)
    single = estimate(*data.z.T, *data.s.T, prior="normal_scale_mixture", outputs=ALL)
    saved = estimate_joint(data.z, data.s, prior=json.loads(json.dumps(joint.prior.to_dict())), outputs=ALL)
    assert joint.fit.log_likelihood == pytest.approx(single.fit.log_likelihood, abs=0.05)
    for name in ALL:
        assert_allclose(joint.posterior[name][:, 0], single.posterior[name], atol=0.005)
        assert_array_equal(joint.posterior[name], saved.posterior[name])


@pytest.mark.parametrize(
    ("share", "sizes", "width"),
    [(0.3, [-3, 3], 1), (0.3, [-3, 3], 4), (0.6, [2], 1), (0.1, [3], 1), (0.3, [-2, 2], 1)],
)
def test_effects_that_keep_clear_of_0_mislead_neither_correlation_nor_s_values(share, sizes, width):
    rng, shape, wrong = np.random.default_rng(0), (3000, width), []
    for _ in range(3):
        effects = (rng.random(shape) < share) * rng.choice(sizes, shape) * np.ones(4)
        data = Simulated(effects, effects + rng.normal(size=effects.shape), 1, {})
        result = estimate_joint(data.z, 1)
        assert_allclose(result.prior.correlation, np.eye(4), atol=0.05)
        assert "top_hits" not in [each.code for each in result.warnings]
        assert np.mean(result.posterior["s_value"][effects != 0] <= 0.05) > 0.6
        wrong.append(data.wrong_signs(result.posterior))
    assert np.mean(wrong) <= 0.06


@pytest.mark.parametrize("truth", ["noise", "factors"])
def test_a_table_of_top_hits_is_told_from_a_whole_one(truth):
    z = simulate(truth, 30_000, 4, unequal=False).z
    hits = z[np.abs(z).max(axis=1) > 3][:250]
    whole = estimate_joint(z[:250], 1)
    assert [each.code for each in estimate_joint(hits, 1).warnings] == ["top_hits"]
    assert whole.warnings == estimate_joint(hits, 1, prior=whole.prior).warnings == []


def test_effects_that_all_rows_share_are_not_taken_for_errors():
    data = simulate("all_shared", 2000, 5, unequal=False)
    assert data.rmse(estimate_joint(data.z, 1).posterior["mean"]) <= 1.03 * data.true_rmse()


@pytest.mark.parametrize(("conditions", "correlation"), [(1, 0), (4, 0), (4, 0.15), (10, 0.1), (4, 0.95)])
def test_noise_holds_no_discovery_but_evidence_still_moves_its_prior(conditions, correlation):
    data = simulate("noise", 3000, conditions, correlation=correlation)
    result = estimate_joint(data.z, data.s)
    assert not (result.posterior["s_value"] <= 0.05).any()
    strong = np.resize([12.0, -12.0], (1, conditions))
    new = estimate_joint(strong, 1, prior=result.prior, outputs=ALL).posterior
    assert_allclose(new["mean"], strong, rtol=0.1)
    assert new["lfsr"].max() < 1e-6


def test_equal_effects_have_no_difference():
    data = simulate("blocks", 4000, 6, correlation=0.3)
    result = estimate_joint(data.z, data.s, contrasts=[["0", "1"], ["3", "5"], ["3", "4"]])
    truth = data.effects[:, [0, 3, 3]] - data.effects[:, [1, 5, 4]]
    found = result.contrasts["s_value"] <= 0.05
    assert found[:, 2].sum() > 200
    assert np.mean(np.sign(result.contrasts["mean"][found]) != np.sign(truth[found])) <= 0.07


@pytest.mark.parametrize("seed", [2, 5])
def test_a_pattern_learnt_as_nearly_equal_finds_no_difference(seed):
    rng = np.random.default_rng(seed)
    effects = (rng.random((500, 1)) < 0.25) * rng.normal(0, 3, (500, 1)) * [1, 1, 0.2, 0.9, 0]
    s = rng.uniform(0.6, 1.4, effects.shape)
    result = estimate_joint(effects + s * rng.normal(size=s.shape), s, contrasts=["0-1", "0-2"])
    equal, different = (result.contrasts["s_value"] <= 0.05).sum(axis=0)
    assert equal == 0 and different > 60


@pytest.mark.parametrize("units", [[1e-20] * 4, [1e6, 1, 1e-9, 30], [1, 3, 10, 1]])
def test_conditions_may_have_units_of_their_own(units):
    data = simulate("blocks", 3000, 4, correlation=0.3, missing=0.1)
    means = estimate_joint(data.z * units, data.s * units).posterior["mean"] / units
    assert data.rmse(means) <= 1.03 * data.true_rmse()


@pytest.mark.parametrize(("rows", "conditions"), [(1, 3), (5, 2), (12, 30), (60, 5), (150, 100)])
def test_few_rows_beat_their_raw_estimates_and_are_covered(rows, conditions):
    seeds = range(max(1, 100 // (rows * conditions)))
    runs = [simulate("factors", rows, conditions, unequal=conditions < 100, seed=seed) for seed in seeds]
    fits = [estimate_joint(each.z, each.s, outputs=ALL, level=0.9).posterior for each in runs]
    assert np.mean([each.coverage(fit) for each, fit in zip(runs, fits, strict=True)]) >= 0.85
    if rows > 1:
        shrunk = sum(each.rmse(fit["mean"]) for each, fit in zip(runs, fits, strict=True))
        assert shrunk < sum(each.rmse(each.z) for each in runs)


@pytest.mark.parametrize("seen", [0, 10])
def test_a_condition_that_is_nearly_all_missing_is_not_called_null(seen):
    data = simulate("factors", 2000, 5)
    data.z[seen:, 4] = np.nan
    posterior = estimate_joint(data.z, data.s, outputs=ALL, level=0.9).posterior
    covered = (posterior["lower"] <= data.effects) & (data.effects <= posterior["upper"])
    assert covered[:, :4].mean() >= 0.87 and covered[:, 4].mean() >= 0.8
    assert np.count_nonzero(posterior["s_value"][seen:, 4] <= 0.05) <= 20


def test_wild_cells_are_kept_and_spoil_no_others():
    data = simulate("blocks", 2000, 4, correlation=0.3)
    z, s = data.z.copy(), data.s.copy()
    z[0, 0], z[1], z[2, 1], s[3, 2], s[4, 0], s[5, 1] = 1e9, 1e5, -1e40, 1e-12, 0, 1e30
    result = estimate_joint(z, s, outputs=ALL)
    means = result.posterior["mean"]
    assert all(np.isfinite(each).all() for each in result.posterior.values())
    for cell in [(0, 0), (1, 2), (2, 1), (3, 2), (4, 0)]:
        assert means[cell] == pytest.approx(z[cell], rel=1e-4)
        assert result.posterior["sd"][cell] == pytest.approx(s[cell], rel=0.5)
    means[:6] = data.effects[:6]
    assert data.rmse(means) <= 1.03 * data.true_rmse()


@pytest.mark.parametrize("change", ["errors", "effects", "level"])
def test_extreme_ratios_of_effects_to_errors_do_not_round_to_nonsense(change):
    data, rng = simulate("all_shared" if change == "errors" else "built_in", 300, 9), np.random.default_rng(0)
    s = data.s * 10 ** rng.uniform(-4, 4, (300, 1)) if change == "errors" else data.s
    effects = {"errors": data.effects, "effects": 1e12 * data.effects, "level": 3 * data.effects + 1e5}[
        change
    ]
    z = np.where(rng.random(s.shape) < 0.4, np.nan, effects + s * rng.normal(size=s.shape))
    errors = (estimate_joint(z, s).posterior["mean"] - effects) / s
    assert np.mean(np.square(errors[~np.isnan(z)])) < 1.1


def test_a_repeated_condition_does_no_harm():
    data = simulate("blocks", 2000, 4)
    means = estimate_joint(data.z[:, [0, 1, 2, 3, 0]], data.s[:, [0, 1, 2, 3, 0]]).posterior["mean"]
    assert data.rmse(means[:, :4]) <= 1.1 * data.true_rmse()


@pytest.mark.parametrize("truth", ["subsets", "sparse"])
def test_a_request_has_one_answer_and_its_prior_gives_it_again(truth):
    data = simulate(truth, 3000, 3, missing=0.1)
    first = estimate_joint(data.z, data.s, outputs=ALL)
    with one_thread():
        second = estimate_joint(data.z, data.s, outputs=ALL)
    saved = json.loads(json.dumps(first.summary(), allow_nan=False))["prior"]
    third = estimate_joint(data.z, data.s, prior=saved, outputs=ALL)
    assert first.prior == second.prior == third.prior and third.fit.fitted == []
    for name in ALL:
        assert_array_equal(first.posterior[name], second.posterior[name])
        assert_array_equal(first.posterior[name], third.posterior[name])


def test_a_sample_keeps_the_strong_rows_and_weighs_the_rest():
    z = np.random.default_rng(0).normal(size=(200_000, 2))
    z[:40] += 20
    z[-1000:] = np.nan
    cells = JointTable(z, np.ones_like(z)).sample(5000, None)
    strong = cells.z[:, 0] > 10
    assert len(cells) <= 5000 and cells.weight[strong].tolist() == [1.0] * 40
    assert cells.weight.sum() == pytest.approx(199_000, rel=0.002)
    assert np.average(cells.z[~strong] ** 2, 0, cells.weight[~strong]) == pytest.approx([1, 1], abs=0.05)


def test_held_out_gtex_rows_are_likelier_than_under_mashr_or_udr(data_folder):
    z = np.loadtxt(
        data_folder / "gtex_top_z_44_tissues.csv.gz", delimiter=",", skiprows=1, usecols=range(1, 45)
    )
    is_held_out = np.arange(len(z)) % 5 == 4
    prior = estimate_joint(z[~is_held_out], 1, correlation="none", outputs=[]).prior
    assert estimate_joint(z[is_held_out], 1, prior=prior, outputs=[]).fit.log_likelihood / 200 > -78.4
