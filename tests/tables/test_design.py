"""What a table's columns imply: sample sizes, a meta-analysis, and its producer's selection."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from benchmarks.coverage import simulate_selected
from ebshrink import InputError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.tables.files import assert_measures, used


def text(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def fitted(table, **options):
    return shrink_table(table.encode(), TableOptions(**options)).result.prior


@pytest.fixture
def units():
    rng = np.random.default_rng(0)
    n = rng.integers(2, 40, 300)
    return rng.normal(0, np.hypot(1, 3 / np.sqrt(n))), 3 * np.sqrt(rng.chisquare(n - 1) / (n - 1)), n


def test_an_sd_is_divided_by_the_root_of_the_sample_size():
    assert_measures(
        "gain,spread,pupils\n3,4,16\n1,3,9", [3, 1], [1, 1], z="gain", sd="spread", sample_size="pupils"
    )
    assert_measures("mean,sd,n\n3,4,16\n1,3,9", [3, 1], [1, 1])
    with pytest.raises(InputError, match="standard deviations need the number of observations"):
        used("gain,spread\n3,4", z="gain", sd="spread")


def test_a_column_n_counts_only_if_the_errors_come_from_it(units):
    z, sd, n = units
    own = text(estimate=z, se=sd / np.sqrt(n), n=n)
    assert used(own)["sample_size"] == "n"
    assert fitted(own).noise["variance_scale"] == pytest.approx(9, rel=0.1)
    for known in 3 / np.sqrt(n), np.roll(sd / np.sqrt(n), 1):
        assert "sample_size" not in used(text(estimate=z, se=known, n=n))


def test_a_meta_analysis_gets_the_random_effects_fit():
    rng = np.random.default_rng(0)
    v = rng.uniform(0.01, 0.2, 40)
    y = rng.normal(0.15, np.sqrt(v + 0.25))
    best = optimize.minimize(lambda x: -stats.norm.logpdf(y, x[0], np.sqrt(v + x[1] ** 2)).sum(), [0, 1]).x
    for table in text(yi=y, vi=v), text(yi=y, sei=np.sqrt(v), n=2 + np.arange(40)):
        prior = fitted(table)
        assert prior.family == "normal" and "noise" not in prior
        assert (prior.mode, prior.sigma) == pytest.approx((best[0], abs(best[1])), abs=1e-3)
    assert fitted(text(yi=y, vi=v), prior="laplace").family == "laplace"
    held = fitted(text(yi=y, vi=v), prior='{"sigma": 0.2}')
    assert held.mode == pytest.approx(np.average(y, weights=1 / (v + 0.04)), abs=1e-3)


def test_seurat_brings_its_least_fold_change_and_its_p_value():
    rng = np.random.default_rng(0)
    s = rng.uniform(0.02, 0.2, 5000)
    z = rng.normal(rng.laplace(0, 0.3, 5000) * (rng.random(5000) < 0.2), s)
    rows = pd.DataFrame({"p_val": 2 * stats.norm.sf(abs(z) / s), "avg_log2FC": z})[z > 0.25]
    assert fitted(text(**rows)).noise == {"selected_size": rows.avg_log2FC.min(), "selected_sign": "positive"}
    all_markers = text(**rows[rows.p_val < 0.01], cluster=0)
    assert fitted(all_markers).noise["selected_above"] == pytest.approx(stats.norm.isf(0.005))
    assert "noise" not in fitted(all_markers, selected_above="0")


def test_lead_variants_bring_their_effective_number_of_tests():
    _, (z,), (s,) = simulate_selected("N(0, 1)", "best of 200", 300, 1)
    table = text(slope=z, slope_se=s, num_var=3000, beta_shape2=200)
    assert used(table)["best_of"] == "beta_shape2" and fitted(table).noise == {"best_of": 200}
    assert used(text(slope=z, slope_se=s, num_var=3000))["best_of"] == "num_var"
    assert "best_of" not in used(text(slope=z, slope_se=s))


def test_a_level_needs_its_interval():
    with pytest.raises(InputError, match=r"ci_level: .* needs `ci`"):
        fitted("beta,se\n1,1", ci_level=0.9)
