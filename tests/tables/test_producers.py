"""What programs write, made from known effects: one-sided tests, affixes, pseudocounts and ratios."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ebshrink import InputError, estimate
from ebshrink.cli import main
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.tables.files import measured, used, written
from tests.tables.test_agreement import HIGH, LOW, RATIO, WELCH, B, N, P, S, T, assert_truth, p_of, saved

random = np.random.default_rng(8)


def output(table, **options):
    body = written(table, "csv", **{"prior": None, "outputs": None} | options)[0]
    return pd.read_csv(io.BytesIO(body))


ARM = stats.t.isf(0.025, WELCH) * S
NO_OPTIONS = {
    "MSstats": ({"log2FC": B, "SE": S, "Tvalue": T, "DF": 9, "pvalue": p_of(T, 9)}, 9),
    "muscat, by edgeR": ({"logFC": B, "F": T**2, "p_val": p_of(T, 12.5), "coef": "treated"}, 12.5),
    "muscat, by limma": ({"logFC": B, "t": T, "p_val": p_of(T, 12.5), "contrast": "a-b"}, 12.5),
    "muscat, by DESeq2": ({"logFC": B, "lfcSE": S, "stat": T, "p_val": P}, None),
    "ANCOM-BC2": (
        {"lfc_(Intercept)": S, "lfc_diet": B, "se_(Intercept)": S, "se_diet": S, "W_diet": T}
        | {"p_(Intercept)": 0.3, "p_diet": p_of(T, 6), "diff_diet": "FALSE"},
        6,
    ),
    "MAGeCK": (
        {"neg|p-value": stats.norm.cdf(T), "neg|lfc": B, "pos|p-value": stats.norm.sf(T), "pos|lfc": B},
        None,
    ),
    "MAGeCK MLE": ({"a|beta": B, "a|z": T, "a|p-value": P**0.2, "a|wald-p-value": P}, None),
    "emmeans": ({"emmean": B, "SE": S, "df": 24, "lower.CL": LOW, "upper.CL": HIGH}, 24),
    "a t test": (
        {
            "estimate": B,
            "parameter": WELCH,
            "p.value": p_of(T, WELCH),
            "conf.low": B - ARM,
            "conf.high": B + ARM,
        },
        WELCH,
    ),
    "a one-sided t test": (
        {
            "estimate": B,
            "statistic": T,
            "p.value": stats.t.sf(T, 7),
            "parameter": 7,
            "conf.low": LOW,
            "conf.high": np.inf,
        },
        7,
    ),
    "easystats": ({"Coefficient": B, "CI_low": LOW, "CI_high": HIGH}, None),
    "metafor": ({"estimate": B, "ci.lb": LOW, "ci.ub": HIGH, "pi.lb": LOW - 1, "pi.ub": HIGH + 1}, None),
    "namesakes": ({"users": N, "gain": B, "gain_lo": LOW, "gain_hi": HIGH}, None),
    "variances": ({"effect": B, "variance": S**2}, None),
}


@pytest.mark.parametrize("kind", NO_OPTIONS)
def test_a_table_needs_no_option(kind):
    columns, df = NO_OPTIONS[kind]
    rows = measured(saved(columns))
    assert_truth(rows, None)
    assert rows.df is None if df is None else np.allclose(rows.df, df)


def test_tests_that_carry_the_estimates_affix_give_each_rows_df():
    table = saved({"lfc_a": B, "se_a": S, "W_a": T, "p_a": p_of(T, WELCH), "lfc_b": S, "se_b": S, "p_b": 0.3})
    telling = abs(T) > 0.5
    assert_allclose(measured(table, z="lfc_a", s="se_a").df[telling], WELCH[telling], rtol=0.01)


@pytest.mark.parametrize("name", ["pvalue", "pobs", "p_perm"])
@pytest.mark.parametrize("factor", [6, random.uniform(2, 9, N)], ids=["even", "uneven"])
def test_errors_that_claim_far_more_than_the_p_values_are_refused(name, factor):
    with pytest.raises(InputError, match=r"far too small for the p-values|6 times the statistic"):
        measured(saved({"estimate": B, "se": S / factor, name: P}))


def test_p_values_that_may_be_adjusted_only_warn():
    t = 1.8 * random.normal(size=N)
    rows = measured(saved({"estimate": t * S, "se": S, "pvalue": -np.expm1(1e3 * np.log1p(-p_of(t)))}))
    assert [each.code for each in rows.warnings] == ["weaker_p_values"]


@pytest.mark.parametrize("rows", [12, 50, N])
def test_robust_errors_beside_classical_p_values_stand(rows):
    for seed in range(10):
        robust = S * np.random.default_rng(seed).lognormal(0.25, 0.12, N)
        table = pd.DataFrame({"estimate": B, "se": robust, "p": P})[:rows]
        assert_allclose(measured(saved(table)).s, robust[:rows])


@pytest.mark.parametrize(
    "columns",
    [
        {"p": stats.norm.sf(T)},
        {"p": stats.norm.cdf(T)},
        {"p_one_sided": P / 2},
        {"p_down": stats.norm.cdf(T), "p_up": stats.norm.sf(T)},
    ],
    ids=["greater", "less", "own tail", "both"],
)
def test_one_sided_p_values_are_read_as_such(columns):
    table, name = saved({"beta": B} | columns, "%.6g"), next(iter(columns))
    rows = measured(table, p=name)
    assert_truth(rows, "%.6g")
    assert np.isfinite(rows.s).all() and "one-sided" in used(table, p=name)["s"]


@pytest.mark.parametrize(
    "columns",
    [
        {"grp": "a", "condval": B, "condsd": S},
        {"effect": "ran_vals", "estimate": B, "std.error": S},
        {"groupFctr": "site", "mean": B, "sd": S},
        {"Group": "site", "Level": "a", "Parameter": "x", "Coefficient": B, "SE": S},
        {"pred": B, "se": S, "pi.lb": LOW, "pi.ub": HIGH},
    ],
    ids=["lme4", "broom.mixed", "merTools", "modelbased", "metafor"],
)
def test_random_effects_are_not_shrunk_twice(columns):
    with pytest.raises(InputError, match="random effects, which were already shrunk"):
        measured(saved(columns))


@pytest.mark.parametrize("target", ["out.parquet", "out/"])
def test_a_pseudocount_gives_a_sign_and_no_size(tmp_path, target):
    scores, changes = np.append([9, -0.5], T), np.append([27.5, -21.1], B)
    (tmp_path / "in.csv").write_text(
        saved({"scores": scores, "logfoldchanges": changes, "pvals": p_of(scores)})
    )
    assert main(["estimate", str(tmp_path / "in.csv"), "-o", f"{tmp_path}/{target}"]) == 0
    table = pd.read_parquet(tmp_path / target)
    assert table.eb_s_value[0] < 1e-4 and table.eb_s_value[1] > 0.2
    assert table[["eb_mean", "eb_sd", "eb_lower", "eb_upper"]][:2].isna().all(axis=None)
    assert_allclose(table.eb_mean[2:], estimate(B, S).posterior["mean"], atol=0.08)


def test_fold_changes_of_scaled_data_are_refused():
    table = saved({"scores": 4 * T, "logfoldchanges": np.where(T > 1, np.nan, B), "pvals": p_of(4 * T)})
    with pytest.raises(InputError, match="missing in many of the rows where 'scores' is strongest"):
        measured(table)


def test_an_interval_says_what_a_p_value_of_zero_cannot():
    s = S / 5
    table = {
        "OR": RATIO,
        "ci_low": np.exp(B - 1.96 * s),
        "ci_high": np.exp(B + 1.96 * s),
        "p": p_of(B / s).round(3),
    }
    assert_allclose(measured(saved(table), p="p").s[abs(B / s) > 4], s[abs(B / s) > 4], rtol=1e-4)


@pytest.mark.parametrize("target", ["out.parquet", "out/"])
def test_a_table_of_ratios_has_a_threshold_and_columns_on_its_own_scale(tmp_path, capsys, target):
    (tmp_path / "in.csv").write_text(saved({"OR": RATIO, "SE": S}))
    options = ["--prior", '{"family": "normal", "sigma": 1}', "--ratio-threshold", "1.1"]
    options += ["--outputs", "mean,lower,upper,probability_above"]
    assert main(["estimate", str(tmp_path / "in.csv"), *options, "-o", f"{tmp_path}/{target}"]) == 0
    assert "0.09531 on the log scale, which is a ratio of 1.1" in capsys.readouterr().err
    table, posterior = pd.read_parquet(tmp_path / target), stats.norm(B / (1 + S**2), S / np.hypot(1, S))
    assert_allclose(table.eb_probability_above, posterior.sf(np.log(1.1)), atol=1e-9)
    expected = np.exp([posterior.mean(), *posterior.interval(0.95)])
    assert_allclose(table[["eb_ratio", "eb_ratio_lower", "eb_ratio_upper"]].T, expected, rtol=1e-6)


def test_a_threshold_says_its_scale():
    (warning,) = measured(saved({"OR": RATIO, "SE": S}), threshold=1.1).warnings
    assert "1.1 on the log scale, which is a ratio of 3.004" in warning.message
    with pytest.raises(InputError, match="ratio_threshold: is for ratios"):
        measured(saved({"beta": B, "SE": S}), ratio_threshold=1.1)


def test_ratios_under_another_name_are_compared_with_one():
    table = saved({"lift": 1 + B / 20, "lift_lo": 1 + LOW / 20, "lift_hi": 1 + HIGH / 20})
    assert "look like ratios around 1" in measured(table).warnings[0].message
    expected = estimate(B, S, outputs=["s_value"]).posterior["s_value"] <= 0.05
    assert np.mean((output(table).eb_s_value <= 0.05) != expected) < 0.03


def test_small_positive_effects_are_no_ratios_for_having_tiny_p_values():
    effects = random.uniform(0.06, 0.4, 30)
    table = {"effect": effects, "SE": np.full(30, 0.02), "p": p_of(effects / random.uniform(0.008, 0.02, 30))}
    assert used(saved(table))["z"] == "effect"


def test_suppressed_rates_are_no_list_of_hits():
    deaths = np.ceil(random.lognormal(3.3, 1, 3000))
    rate = random.normal(50, 10, 3000)
    s = (rate / np.sqrt(deaths))[deaths >= 16]
    seen = rate[deaths >= 16] + s * random.normal(size=len(s))
    table = output(
        saved({"Death rate": np.abs(seen), "lower": seen - 1.96 * s, "upper": seen + 1.96 * s}),
        z="Death rate",
    )
    assert table.eb_mean.mean() == pytest.approx(50, rel=0.015)


@pytest.mark.parametrize("target", ["out.parquet", "out/"])
def test_plain_counts_need_no_option(tmp_path, capsys, target):
    (tmp_path / "in.csv").write_text('town,Deaths,Population\na,3,"1,200"\nb,10,"20,000"\nc,0,300\n')
    assert main(["estimate", str(tmp_path / "in.csv"), "-o", f"{tmp_path}/{target}"]) == 0
    assert "Events: Deaths. Exposure: Population." in capsys.readouterr().err
    assert pd.read_parquet(tmp_path / target).Population.tolist() == [1200, 20000, 300]


def test_counts_beside_a_test_are_not_taken_for_the_result():
    with pytest.raises(InputError, match="no estimates were recognised"):
        shrink_table(b"snp,cases,n,score,p\na,3,10,1.5,0.1\n", TableOptions())


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("id,Final score,SE", "`z=Final score` `s=SE`"),
        ("id,income,margin", "`z=income` `margin=margin`"),
        ("id,r,p-val", "`z=r` `p=p-val`"),
        ("id,All impressions,Link clicks", "`events=Link clicks` `trials=All impressions`"),
    ],
)
def test_a_refusal_suggests_the_options(header, advice):
    with pytest.raises(InputError, match=f"pass {advice}\\."):
        measured(f"{header}\na,3,0.5\n")


def test_a_row_of_prose_is_not_taken_for_the_header():
    row = 'Anxiety or depression,National estimate of x,"Apr 23 - May 5, 2020",23.5,22.7,24.3\n'
    assert len(measured("Indicator,Group,Period,Value,Low CI,High CI\n" + row * 30, z="Value").z) == 30


def test_one_estimate_on_two_scales_is_not_two_conditions():
    table = {"bt_estimate": RATIO, "bt_se": S * RATIO, "statistic": T, "raw_estimate": B, "raw_se": S}
    with pytest.raises(InputError, match="`z`"):
        measured(saved(table))


def test_two_sided_p_values_stay_so_in_a_short_list_or_beside_another_test():
    assert "one-sided" not in used(saved(pd.DataFrame({"logFC": B, "PValue": P}).query("PValue < 0.5")))["s"]
    assert_truth(measured(saved({"beta": B, "p_left": P, "p_right": P[::-1]}), p="p_left"), None)


def test_errors_that_are_too_small_are_refused_though_the_effects_are_strong():
    t = 3 * random.normal(size=N)
    with pytest.raises(InputError, match="far too small"):
        measured(saved({"beta": t * S, "se": S / random.uniform(2, 9, N), "pvalue": p_of(t)}))


@pytest.mark.parametrize(
    "table",
    [
        "id,Age mean (range),estimate,p\na,50 (20-75),1,0.5",
        "id,Median (IQR)\na,50 (20-75)",
        "estimate,p,age,age_se\n1,0.5,40,2",
        "x,sex\n1.5,1",
        "lift,control_low,control_high\n1,0,2",
    ],
)
def test_other_columns_are_not_taken_for_an_estimate_or_its_error(table):
    with pytest.raises(InputError, match=r"no (estimates|standard errors) were"):
        measured(table)


def test_logarithms_near_one_are_no_ratios():
    assert measured(saved({"log2FoldChange": 1 + B / 20, "lfcSE": S / 20})).warnings == []
