import io

import numpy as np
import pytest
from scipy import stats

import ebshrink
from ebshrink.report import curves
from ebshrink.report.labels import fonts_for
from ebshrink.report.plots import overview
from tests.oracle import small_study
from tests.report.cases import awkward, sparse, view

CASES = awkward()
SPIKE_AND_NORMAL = {"family": "point_normal", "pi": 0.7, "sigma": 3.0, "mode": 2.0}


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label().startswith(label))
    return found.get_xydata().T


def legend(axes):
    return [each.get_text() for each in axes.get_legend().get_texts()]


@pytest.mark.filterwarnings("error", "ignore:numpy.isfortran:DeprecationWarning")
@pytest.mark.parametrize("case", CASES)
def test_awkward_rows_draw_with_every_dot_in_view(case):
    z, s, prior = CASES[case]
    figure = ebshrink.estimate(z, s, prior=prior).plot()
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    for axes in figure.axes:
        for x, y in (each.get_data() for each in axes.lines if each.get_marker() == "o"):
            assert min(axes.get_xlim()) <= min(x) <= max(x) <= max(axes.get_xlim())
            assert min(axes.get_ylim()) <= min(y) <= max(y) <= max(axes.get_ylim())


def test_shrinkage_follows_the_closed_form_and_marks_the_cutoff():
    z = np.linspace(-6, 10, 101)
    axes = ebshrink.estimate(z, 1, prior=SPIKE_AND_NORMAL).plot().axes[0]
    for label in ("Best estimate", "Discovery", "Other rows"):
        x, y = line(axes, label)
        null, slab = 0.7 * stats.norm.pdf(x, 2), 0.3 * stats.norm.pdf(x, 2, 10**0.5)
        np.testing.assert_allclose(y, 2 + 0.9 * (x - 2) * slab / (null + slab), atol=1e-9)
    cutoff = np.sqrt(2 / 0.9 * np.log(0.7 / 0.3 * 10**0.5))
    (band,) = axes.patches
    assert (band.get_x(), band.get_width()) == pytest.approx((2 - cutoff, 2 * cutoff))


@pytest.mark.parametrize("sigma", [3.0, 300.0])
def test_the_marginal_is_the_expected_count_over_unequal_errors(sigma):
    rng = np.random.default_rng(0)
    s = 10 ** rng.uniform(-1, 2, 3000)
    z = 2 + rng.normal(0, sigma, 3000) * (rng.random(3000) < 0.3) + rng.normal(0, s)
    bars = curves.histogram(view(ebshrink.estimate(z, s, prior=SPIKE_AND_NORMAL | {"sigma": sigma})))

    def rows_below(t):
        return (0.7 * stats.norm.cdf(t) + 0.3 * stats.norm.cdf(t / np.hypot(1, sigma / s[:, None]))).sum(0)

    half = np.diff(bars.edges)[0] / 2
    expected = rows_below(bars.x + half) - rows_below(bars.x - half)
    np.testing.assert_allclose(bars.fitted, expected, rtol=0.03)
    assert bars.counts.sum() == (np.abs((z - 2) / s - bars.edges.mean()) <= np.ptp(bars.edges) / 2).sum()


def test_the_prior_shows_its_density_and_each_point_mass():
    components = [
        {"family": "point_mass", "mode": -1, "weight": 0.2},
        {"family": "point_laplace", "pi": 0.5, "lambda": 2, "mode": 3, "weight": 0.8},
    ]
    axes = ebshrink.estimate([0, 3], 1, prior={"family": "mixture", "components": components}).plot().axes[2]
    x, y = line(axes, "40% spread out")
    np.testing.assert_allclose(y, 0.4 * stats.laplace.pdf(x, 3, 0.5), rtol=0.02)
    places, heights = line(axes, "60% at 2 points")
    assert dict(zip(places, heights / heights.sum(), strict=True)) == pytest.approx({-1: 1 / 3, 3: 2 / 3})


def test_a_far_outlier_is_marked_and_does_not_flatten_the_rest():
    z, s, prior = CASES["outlier"]
    shrinkage, marginal, _, top = ebshrink.estimate(z, s, prior=prior).plot().axes
    assert all(np.ptp(axes.get_xlim()) < 40 for axes in (shrinkage, marginal, top))
    assert "1 row off the scale" in legend(shrinkage)
    assert [each.get_text() for each in top.texts] == ["1e9 →"]


def test_top_rows_are_the_surest_and_their_intervals_carry_the_fit():
    z, s = sparse(40)
    asked = {"family": "point_laplace", "mode": "estimate"}
    whole = ebshrink.estimate(z, s, prior=asked, outputs=["s_value", "lower", "upper"]).posterior
    findings = view(ebshrink.estimate(z, s, prior=asked, outputs=[]))
    surest = np.argsort(whole["s_value"])[: np.sum(whole["s_value"] <= 0.05)]
    assert len(surest) > 1 and list(findings.finding.rows) == list(surest)
    for end in ("lower", "upper"):
        np.testing.assert_allclose(findings.part[end], whole[end])


def test_a_fit_that_collapsed_to_a_point_claims_no_certainty():
    z, s, prior = CASES["collapsed"]
    columns = view(ebshrink.estimate(z, s, prior=prior, plain_maximum=True)).part
    assert (columns["upper"] - columns["lower"] > 5).all()


@pytest.mark.filterwarnings("error", "ignore:numpy.isfortran:DeprecationWarning")
def test_labels_are_drawn_as_typed_or_numbered_but_never_as_boxes():
    names = [r"$\nonsense{$", "Δ_ген^2", "基因", None]
    figure = overview(ebshrink.estimate([9, 8, 7, 6], 1), names)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    shown = [each.get_text() for each in figure.axes[3].get_yticklabels()]
    assert shown == [*names[:2], "基因" if fonts_for("基因") else "Row 3", "Row 4"]


def test_with_df_the_curves_follow_the_moderated_t():
    z, s, _ = small_study(20_000, 1, real=0)
    bars = curves.histogram(view(ebshrink.estimate(z, s, df=4, outputs=[])))
    for curve in (bars.noise, bars.fitted):
        expected = np.interp((bars.edges[1:] + bars.edges[:-1]) / 2, bars.x, curve)
        assert np.all(np.abs(bars.counts - expected) < 4.5 * np.sqrt(expected + 1))
