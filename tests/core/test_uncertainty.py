"""`lower`, `upper`, `q_value` and `s_value` under a fitted prior, judged against known truths."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import ebshrink
from benchmarks import coverage
from ebshrink.core.calibration.normals import Sample
from ebshrink.core.data.points import Points
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.parallel import computation

COLUMNS = ["lower", "upper", "q_value", "s_value"]
SMALL_AND_LARGE = "90% N(0, 0.3²), 10% N(0, 4²)"


def one_table(rows, truth=SMALL_AND_LARGE):
    return [each[0] for each in coverage.simulate(truth, "unequal", rows, 1)]


def columns(z, s, **options):
    return ebshrink.estimate(z, s, outputs=COLUMNS, **options).posterior


@pytest.mark.parametrize("truth", ["30% at ±3", "N(0, 0.4²)", SMALL_AND_LARGE, "20% at 2", "300 + lognormal"])
@pytest.mark.parametrize(("rows", "tables"), [(30, 100), (300, 30), (3000, 6)])
def test_statements_hold_when_the_family_is_wrong(truth, rows, tables):
    cell = coverage.measure(truth, "unequal", rows, tables)
    assert cell.coverage >= 0.87
    assert max(cell.false.mean, cell.wrong_sign.mean) <= 0.12
    assert cell.false.found >= 0.9 * cell.benjamini_hochberg.found


@pytest.mark.parametrize(("truth", "width"), [("all 0", 0.62), ("10% N(0, 1)", 0.93), ("N(0, 1)", 2.34)])
def test_intervals_are_not_needlessly_wide(truth, width):
    assert coverage.measure(truth, "equal", 2000, 20).width <= 1.15 * width


def test_lopsided_effects_get_shorter_intervals_than_a_symmetric_prior_would_give():
    second_moment = 0.4**2 + 0.5**2
    symmetric = 2 * stats.norm.ppf(0.95) * np.sqrt(second_moment / (1 + second_moment))
    assert coverage.measure("N(0.4, 0.5²)", "equal", 2000, 4).width < 0.95 * symmetric


def test_effects_that_lie_together_away_from_the_mode_are_shrunk_together():
    rng = np.random.default_rng(0)
    effect = rng.normal(2, 0.5, 3000)
    found = columns(rng.normal(effect), 1, mode=0, level=0.9)
    # The true prior's are 1.47 wide. The family's mean, which is far off, stretches those of low rows.
    assert np.median(found["upper"] - found["lower"]) < 2
    assert coverage.covers(found, effect).mean() >= 0.87


@pytest.mark.parametrize("family", ["normal", "npmle"])
def test_signs_hold_under_a_family_without_a_null(family):
    assert coverage.measure("30% at ±3", "equal", 300, 20, family).wrong_sign.pooled <= 0.12


def test_weak_effects_are_found_as_often_as_by_benjamini_and_hochberg():
    cell = coverage.measure("10% N(0, 1)", "equal", 30, 400)
    assert 0.9 <= cell.false.found / cell.benjamini_hochberg.found <= 1.1


@pytest.mark.parametrize("truth", ["N(0, 0.4²)", "N(0, 1)", "20% Laplace, mean size 2"])
def test_a_prior_saved_from_thirty_rows_covers_new_ones(truth):
    assert coverage.saved_coverage(truth, "equal", 60) >= 0.92


@pytest.mark.parametrize("z", [10.0, -45.0, 1e3, 1e6, 1e12])
def test_a_new_row_far_beyond_an_archive_of_noise_is_found(z):
    prior = ebshrink.estimate(np.random.default_rng(0).normal(size=30), 1).prior
    found = columns([z], 1, prior=prior)
    assert found["s_value"] < 1e-9
    assert found["q_value"] < 1e-9
    assert found["lower"] < z - 1.5
    assert found["upper"] > z + 1.5
    assert found["upper"] - found["lower"] < 6


@pytest.mark.parametrize("rows", [1, 40, 8000])
def test_a_saved_prior_is_short_and_gives_the_same_columns_in_any_company(rows):
    _, z, s = one_table(rows)
    result = ebshrink.estimate(z, s, outputs=COLUMNS)
    text = json.dumps(result.prior.to_dict(), separators=(",", ":"))
    assert len(text) < 1500
    again, few = columns(z, s, prior=json.loads(text)), columns(z[:7], s[:7], prior=json.loads(text))
    for name in COLUMNS:
        assert_array_equal(again[name], result.posterior[name])
    for name in ("lower", "upper"):
        assert_allclose(few[name], result.posterior[name][:7], atol=1e-7)


@pytest.mark.parametrize("rows", [1, 40, 1400, 1401, 8000])
@pytest.mark.parametrize("options", [{}, {"mode": 0.3, "reference": 0}, {"prior": {"s_power": 1}}])
def test_a_prior_from_an_answer_without_intervals_gives_the_same_ones_later(rows, options):
    _, z, s = one_table(rows)
    saved = json.loads(json.dumps(ebshrink.estimate(z, s, **options).prior.to_dict()))
    assert ("broad" in saved["uncertainty"]) == (rows > 1400)
    later, at_once = columns(z, s, prior=saved), columns(z, s, **options)
    assert_array_equal(list(later.values()), list(at_once.values()))


def test_a_coarse_summary_gives_no_row_away():
    z = np.array([0.1, -0.56, 6.1, 0.2, -4.7, 0.8, -1.1])
    moved = (z + 0.004 * np.sign(z) * [1, -1, 0.01, 1, 0.01, 1, 1])[::-1]
    first, second = (ebshrink.estimate(each, 1, mode=0).prior["uncertainty"] for each in (z, moved))
    assert first["points"] == second["points"]
    assert {each % 1 for each in first["points"]["u"]} == {0}
    assert all(float(f"{each:.2g}") == pytest.approx(each, rel=1e-12) for each in first["leading"]["p_value"])


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 1e-6), (8000, 3e-3)])
def test_limits_are_the_quantiles_under_the_saved_normals(rows, tolerance):
    _, z, s = one_table(rows)
    result = ebshrink.estimate(z, s, outputs=["mean", "upper"], level=0.9)
    saved = result.prior["uncertainty"]
    weight, mean, sd = np.array(list(saved["broad"].values()))
    mean, sd = mean * saved["unit"], sd * saved["unit"]

    def upper(z, s):
        shares, kept = weight * stats.norm.pdf(z, mean, np.hypot(sd, s)), sd**2 / (sd**2 + s**2)
        parts = stats.norm(mean + kept * (z - mean), s * np.sqrt(kept))
        return optimize.brentq(lambda x: shares @ (parts.sf(x) - 0.05), -50, 50)

    wanted = np.maximum(list(map(upper, z[:40], s[:40])), result.posterior["mean"][:40])
    assert_allclose(result.posterior["upper"][:40] / s[:40], wanted / s[:40], atol=tolerance)


def test_each_group_gets_what_it_would_get_alone():
    sizes = [1, 2, 9, 30, 31, 100, 100, 6000, 400, 5500]
    _, z, s = one_table(sum(sizes))
    group = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    together = ebshrink.estimate_grouped(z, s, group, outputs=COLUMNS).posterior
    for label in range(len(sizes)):
        for name, alone in columns(z[group == label], s[group == label]).items():
            assert_allclose(together[name][group == label], alone, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-40, -3.7, 1e30])
def test_units_and_signs_do_not_matter(factor):
    _, z, s = one_table(200, "30% exponential, mean 2")
    plain, scaled = columns(z, s), columns(z * factor, s * abs(factor))
    ends = np.sort([scaled["lower"] / factor, scaled["upper"] / factor], axis=0)
    assert_allclose(ends, [plain["lower"], plain["upper"]], atol=1e-4)
    for name in ("q_value", "s_value"):
        assert_allclose(scaled[name], plain[name], rtol=1e-6)


@pytest.mark.parametrize("rows", [400, 20_000])
@pytest.mark.parametrize("case", ["s over six orders", "far outliers", "very precise", "far level"])
def test_intervals_cover_on_awkward_tables(case, rows):
    rng = np.random.default_rng(1)
    effect, s = rng.normal(0, 1, rows), np.ones(rows)
    match case:
        case "s over six orders":
            s = 10 ** rng.uniform(-3, 3, rows)
        case "far outliers":
            effect[:3] = 1e4, -1e9, 1e12
        case "very precise":
            s *= 1e-6
        case "far level":
            effect += 1e9
    found = columns(rng.normal(effect, s), s, level=0.9)
    assert 0.86 <= coverage.covers(found, effect).mean() <= 0.95
    # The width under the true prior.
    ideal = 2 * stats.norm.ppf(0.95) * s / np.hypot(1, s)
    assert np.median((found["upper"] - found["lower"]) / ideal) < 1.15


@pytest.mark.parametrize("family", ["point_laplace", "normal", "unimodal", "npmle"])
def test_an_all_null_fit_still_has_intervals_with_width(family):
    found = columns([-0.5, 0.2, 0.1, 0.4, -0.3, 0.6], 1, prior=family)
    assert np.all(found["upper"] - found["lower"] > 1)


@pytest.mark.parametrize("rows", [2, 8])
@pytest.mark.parametrize("spread", [0.0, 1.0, 3.0])
def test_intervals_allow_for_a_mode_fitted_to_few_rows(rows, spread):
    rng = np.random.default_rng(2)
    effect = rng.normal(5, spread, (150, rows))
    options = {"prior": "normal", "mode": "estimate", "outputs": ["lower", "upper"], "level": 0.9}
    _, found = coverage.shrink_each(rng.normal(effect), np.ones_like(effect), **options)
    assert coverage.covers(found, effect).mean() >= 0.86


@computation
def test_the_penalised_weights_reach_the_maximum():
    rng = np.random.default_rng(3)
    z, weight, mean, sd = rng.normal(0, 2, 50), rng.random(50), np.linspace(-3, 3, 5), 0.2 + rng.random(5)
    pseudo_counts, penalty = rng.random((2, 5))
    likelihood = stats.norm.pdf(z, mean[:, None], np.hypot(1, sd)[:, None])

    def loss(log_x):
        x, total = np.exp(log_x), weight.sum() + pseudo_counts.sum()
        return (penalty + total) @ x - weight @ np.log(x @ likelihood) - pseudo_counts @ log_x

    wanted = np.exp(optimize.minimize(loss, np.zeros(5)).x)
    sample = Sample.of(Points(NormalRows(z, np.ones(50)), weight))
    assert_allclose(sample.best_weights(mean, sd, pseudo_counts, penalty), wanted / wanted.sum(), atol=1e-3)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"version": 3}, "version"),
        ({"unit": 0}, "unit"),
        ({"rows": None}, "rows"),
        ({"null_odds": "many"}, "null_odds"),
        ({"broad": []}, "broad"),
        ({"broad": {"weight": [0.5] * 10_000}}, "broad.weight"),
        ({"broad": {"weight": [1], "mean": [0, 0], "sd": [1]}}, "broad"),
        ({"cautious": {"weight": [1], "mean": [0], "sd": [-1]}}, r"cautious.sd\[0\]"),
        ({"leading": {"p_value": [0.1, None], "rate": [0.1, 0.2]}}, r"leading.p_value\[1\]"),
        ({"extra": 1}, ""),
    ],
)
def test_a_damaged_uncertainty_is_refused_by_name(change, field):
    prior = ebshrink.estimate([0.1, 3.0], 1, outputs=["lower"]).prior.to_dict()
    prior["uncertainty"] = {**prior["uncertainty"], **change}
    with pytest.raises(ebshrink.InputError, match=rf"^prior\.uncertainty\.?{field}:"):
        columns([1.0], 1, prior=prior)


@pytest.mark.parametrize(
    "points",
    [
        None,
        {"u": [3000], "v": [800], "count": [1]},
        {"u": [0], "v": [-900], "count": [1]},
        {"u": [1], "v": [0], "count": [1.5]},
        {"u": [1, 2], "v": [0, 0], "count": [1000, 1000]},
    ],
)
def test_a_damaged_histogram_is_refused_by_name(points):
    prior = ebshrink.estimate([0.1, 3.0], 1).prior.to_dict()
    prior["uncertainty"] = {**prior["uncertainty"], "points": points}
    with pytest.raises(ebshrink.InputError, match=r"^prior\.uncertainty\.points:"):
        columns([1.0], 1, prior=prior)
