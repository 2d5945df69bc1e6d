"""Tables made from known effects: the honest ones are left alone, and the others mended or refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ebshrink
from ebshrink import InputError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.tables.files import measured, parquet, used

random = np.random.default_rng(7)
N = 300
S = random.lognormal(-1.6, 0.4, N)
EFFECT = random.laplace(0, 0.5, N) * (random.random(N) < 0.3)
B = EFFECT + S * random.normal(size=N)
T, RATIO = B / S, np.exp(B)
LOW, HIGH = B - 1.96 * S, B + 1.96 * S
WELCH = random.uniform(2, 8, N)


def p_of(t, df=np.inf):
    return 2 * stats.t.sf(np.abs(t), df)


P = p_of(T)
# A likelihood-ratio test of three coefficients, of which the table shows one.
DEVIANCE = T**2 + random.noncentral_chisquare(2, 3 * (EFFECT / S) ** 2)
SADDLEPOINT = p_of(T * (1 - 0.03 * (abs(T) - 2).clip(0, 10) * random.random(N)))
SKEW = 0.05 * S * T.clip(-2, 2)
ROUNDINGS = pytest.mark.parametrize("rounding", [None, "%.4g", "%.3f"])


def saved(columns, rounding=None):
    return pd.DataFrame(columns).to_csv(index=False, float_format=rounding)


def assert_truth(rows, rounding):
    np.testing.assert_allclose(rows.z, B, atol=0.03 if rounding else 1e-9)
    assert np.nanmedian(abs(rows.s / S - 1)) < (0.01 if rounding else 1e-4)


HONEST = {
    "Wald": {"z": T, "p": P, "lower": LOW, "upper": HIGH},
    "DESeq2's LRT": {"stat": DEVIANCE, "pvalue": stats.chi2.sf(DEVIANCE, 3)},
    "an LRT without its statistic": {"pvalue": stats.chi2.sf(DEVIANCE, 3)},
    "SAIGE": {"Tstat": T / S, "p.value": SADDLEPOINT},
    "genomic control of p": {"p": p_of(T / 1.1)},
    "genomic control of s": {"p": p_of(T * 1.05)},
    "adjusted p-values": {"p": stats.false_discovery_control(P)},
    "a threshold": {"stat": np.sign(B) * ((abs(B) - 0.3) / S).clip(0)},
    "half of each p-value": {"p": P / 2},
    "one side": {"p": stats.norm.sf(T)},
    "profile intervals": {"lower": LOW + 3 * SKEW, "upper": HIGH + 3 * SKEW},
    "the df of a chi-square": {"DF": 1, "ProbChiSq": P},
    "a df that the p-values deny": {"df": 3, "p": P},
    "the df of a meta-analysis": {"Q": DEVIANCE, "df": 3},
    "a df too large to matter": {"df": 5000},
    "the test of another estimate": {"beta_all": 2 * B, "se_all": S, "p": p_of(2 * T)},
    "a time and a proportion": {"t": np.arange(N), "p": random.random(N)},
}


@ROUNDINGS
@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_table_is_read_as_it_stands(kind, rounding):
    rows = measured(saved({"beta": B, "se": S} | HONEST[kind], rounding))
    assert_truth(rows, rounding)
    assert (rows.df, rows.warnings) == (None, [])


def test_levels_near_one_are_no_ratios():
    level, s = 1.2 + B / 5, S / 5
    interval = {"x": level, "lower": level - 1.96 * s, "upper": level + 1.96 * s}
    assert used(saved(interval | {"s": s, "t": level / s}))["z"] == "x"
    assert used(saved(interval), ci="lower,upper")["z"] == "x"
    assert used(saved({"HR": 70 + B, "se": S}))["z"] == "HR"


MENDED = {
    "ratios, by a statistic": ({"estimate": RATIO, "se": S, "statistic": T}, {}),
    "ratios, by t-based p-values": ({"estimate": RATIO, "se": S, "p": p_of(T, 5)}, {}),
    "ratios, by another test": ({"estimate": RATIO, "se": S, "p": p_of(T * (1 + SKEW))}, {}),
    "ratios, by an interval": ({"estimate": RATIO, "se": S, "von": np.exp(LOW), "bis": np.exp(HIGH)}, {}),
    "ratios, in German": (
        {"Schätzer": RATIO, "Fehler": S, "Signifikanz": P},
        {"z": "Schätzer", "s": "Fehler"},
    ),
    "ratios with only an interval": (
        {"y": RATIO, "l": np.exp(LOW), "u": np.exp(HIGH)},
        {"z": "y", "ci": "l,u"},
    ),
    "ratios with only p-values": ({"fold": RATIO, "p": P}, {"z": "fold", "p": "p"}),
    "ratios with only statistics": ({"fold": RATIO, "t": T}, {"z": "fold", "t": "t"}),
    "Stata": ({"Haz. ratio": RATIO, "Std. err.": S * RATIO, "P>|z|": P}, {}),
    "emmeans": ({"ratio": RATIO, "SE": S * RATIO, "null": 1, "z.ratio": T}, {}),
    "emmeans' intervals": (
        {"odds.ratio": RATIO, "SE": S * RATIO, "LCL": np.exp(LOW), "UCL": np.exp(HIGH)},
        {},
    ),
    "logarithms called OR": ({"OR": B, "SE": S, "P": P}, {}),
    "variances": ({"beta": B, "se": S**2, "p": P}, {}),
    "90% intervals": ({"beta": B, "l": B - 1.6449 * S, "u": B + 1.6449 * S, "p": P}, {"ci": "l,u"}),
    "a level in the names": (
        {"beta": B, "ci90_low": B - 1.6449 * S, "ci90_high": B + 1.6449 * S},
        {"ci": "ci90_low,ci90_high"},
    ),
    "the wrong level given": ({"beta": B, "l": LOW, "u": HIGH, "t": T}, {"ci": "l,u", "ci_level": 0.9}),
    "error bars": ({"beta": B, "l": B - S, "u": B + S, "p": P}, {"ci": "l,u"}),
}


@ROUNDINGS
@pytest.mark.parametrize("kind", MENDED)
def test_the_reading_that_agrees_is_used_and_named(kind, rounding):
    columns, options = MENDED[kind]
    rows = measured(saved(columns, rounding), **options)
    assert_truth(rows, rounding)
    assert rows.warnings[0].code == "reinterpreted"


def test_ratios_are_found_in_a_typed_file_and_kept_on_request():
    file = parquet({"beta": RATIO.astype("f4"), "se": S.astype("f4"), "p": P.astype("f4")})
    assert used(file)["z"] == "log(beta)"
    assert used(file, as_given=True)["z"] == "beta"


def spike_and_slab():
    slab = 0.3 * stats.norm.pdf(B, 0, np.sqrt(0.5 + S**2))
    weight, kept = slab / (slab + 0.7 * stats.norm.pdf(B, 0, S)), 0.5 / (0.5 + S**2)
    mean = weight * kept * B
    return {"estimate": mean, "se": np.sqrt(weight * kept * (S**2 + kept * B**2) - mean**2), "p": P}


def treat(kept, threshold=0.3):
    right, left = (abs(B) - threshold) / S, (abs(B) + threshold) / S
    table = {"logFC": B, "t": np.sign(B) * right.clip(0), "P.Value": stats.t.sf([right, left], 9).sum(0)}
    return pd.DataFrame(table).query(kept)


RIDGE = 0.3 / (0.3 + S**2)
REFUSED = {
    "a spike and slab": (spike_and_slab(), {}, "already shrunk"),
    "a ridge": (
        {"log2FoldChange": RIDGE * B, "lfcSE": RIDGE * S * (1 + S / 20), "stat": T},
        {},
        "already shrunk",
    ),
    "margins of error": ({"beta": B, "se": 1.96 * S, "p": P}, {}, "is 0.51 times"),
    "other units": ({"beta": 100 * B, "se": S, "t": T}, {}, "is 100 times"),
    "errors of log₂": ({"fold": 2**B, "se": S, "p": P}, {"z": "fold"}, "holds ratios, but"),
    "adjusted, in French": ({"beta": B, "p ajustée": P}, {"p": "p ajustée"}, "adjusted"),
    "treat": (treat("logFC == logFC"), {}, "threshold"),
    "treat's hits": (treat("`P.Value` < 0.05"), {}, "threshold"),
    "hits past a low threshold": (treat("`P.Value` < 0.01", 0.1375), {}, "threshold"),
    "s-values": ({"log2FoldChange": RIDGE * B, "lfcSE": S, "svalue": P / 4}, {}, "already shrunk"),
    "an interval of no usual level": (
        {"beta": B, "l": B - 4 * S, "u": B + 4 * S, "t": T},
        {"ci": "l,u"},
        "is 0.49 times",
    ),
    "a test against 1": ({"beta": 1 + B / 4, "se": S / 4, "t": T}, {}, "mode=1"),
    "glmTreat": ({"logFC": B, "unshrunk.logFC": B, "PValue": P}, {}, "threshold"),
    "FDR by name": ({"logFC": B, "PValue": P, "FDR": P}, {"p": "FDR"}, "adjusted.*p=PValue"),
    "FDR by its runs": ({"beta": B, "p": stats.false_discovery_control(P)}, {"p": "p"}, "adjusted"),
    "Bonferroni": ({"beta": B, "p": (N * P).clip(0, 1)}, {"p": "p"}, "adjusted"),
    "Šidák": ({"beta": B, "t": T, "p": 1 - (1 - p_of(T, 12)) ** 5}, {"p": "p"}, "t=t"),
}


@pytest.mark.parametrize("rounding", [None, "%.4g"])
@pytest.mark.parametrize("kind", REFUSED)
def test_a_table_that_contradicts_itself_is_refused_unless_one_insists(kind, rounding):
    columns, options, message = REFUSED[kind]
    with pytest.raises(InputError, match=f"{message}.*as_given=true"):
        measured(saved(columns, rounding), **options)
    assert measured(saved(columns, rounding), as_given=True, **options).z.any()


@pytest.mark.parametrize("p", [P.round(2), (random.binomial(199, P) + 1) / 200], ids=["rounded", "permuted"])
def test_p_values_may_tie_without_being_adjusted(p):
    assert used(saved({"beta": B, "p": p}), p="p")["s"] == "derived from the p-value p"


@pytest.mark.parametrize("start", range(0, N, 50))
def test_posterior_modes_are_seen_though_most_round_to_zero(start):
    grid = np.linspace(-6, 6, 1201)[:, np.newaxis]
    posterior = stats.norm.pdf(B, grid, S) * stats.cauchy.pdf(grid, 0, 0.05)
    mode = grid[posterior.argmax(axis=0), 0]
    table = pd.DataFrame({"log2FoldChange": mode, "lfcSE": (0.7 * S).round(2), "pvalue": P})
    table.loc[abs(T) > 3, "lfcSE"] = S[abs(T) > 3].round(2)
    with pytest.raises(InputError, match="already shrunk"):
        measured(saved(table[start : start + 50]))


@pytest.mark.parametrize("kind", ["an LRT without its statistic", "adjusted p-values", "one side"])
def test_deseq2s_names_alone_refuse_nothing(kind):
    assert_truth(measured(saved({"log2FoldChange": B, "lfcSE": S} | HONEST[kind])), None)


def test_a_test_against_one_passes_with_a_mode():
    rows = measured(saved(REFUSED["a test against 1"][0]), mode="1")
    np.testing.assert_allclose([rows.z, rows.s], [1 + B / 4, S / 4])


@pytest.mark.parametrize(("z", "p"), [("beta", "p_age_adjusted"), ("adjusted beta", "adjusted p")])
def test_adjusting_for_covariates_is_no_correction_for_multiple_testing(z, p):
    assert_truth(measured(saved({z: B, p: P}), z=z, p=p), None)


def test_a_few_fold_changes_are_ratios_by_their_name():
    rows = measured(saved({"FoldChange": [0.5, 4], "p": [0.05, 0.05]}), z="FoldChange", p="p")
    np.testing.assert_allclose([rows.z, 1.959964 * rows.s], np.log(2) * np.array([[-1, 2], [1, 2]]))


def test_a_number_in_every_name_is_no_level():
    table = saved({"age80": B, "age80_l": LOW, "age80_u": HIGH})
    assert_truth(measured(table, z="age80", ci="age80_l,age80_u"), None)


def test_other_logarithms_of_p_are_not_taken_to_base_10():
    with pytest.raises(InputError, match="between 0 and 1"):
        measured(saved({"beta": B, "-log2(p)": -np.log2(P)}), p="-log2(p)")


def test_a_percentage_of_zero_is_a_bound_in_percent():
    s = measured("beta,p\n1,0.00%\n1,5.12%\n", p="p").s
    np.testing.assert_allclose(s, 1 / stats.norm.isf(np.array([0.00005, 0.0512]) / 2))


@pytest.mark.parametrize("start", range(0, N, 100))
def test_genomic_control_of_a_short_rounded_table_implies_no_df(start):
    table = pd.DataFrame({"beta": B.round(2), "se": S.round(2), "p": p_of(T / 1.04).round(3)})
    assert measured(saved(table[start : start + 100])).df is None


def test_a_rounded_error_stays_within_its_rounding():
    s = measured(saved({"beta": B / 200, "se": (S / 200).round(3), "p": P.round(3)})).s
    assert (s > 0).all()
    assert (abs(s - (S / 200).round(3)) <= 0.0005 + 1e-12).all()
    assert np.median(abs(s / S * 200 - 1)) < 0.01


SMALL = {
    "errors": ({"beta": B / 400, "se": (S / 400).round(3)}, {}),
    "variances": ({"yi": B / 8, "vi": ((S / 8) ** 2).round(3)}, {}),
    "intervals": (
        {"beta": (B / 900).round(3), "l": (LOW / 900).round(3), "u": (HIGH / 900).round(3)},
        {"ci": "l,u"},
    ),
}


@pytest.mark.parametrize("kind", SMALL)
def test_no_kind_of_error_is_exact_for_being_rounded(kind):
    columns, options = SMALL[kind]
    with pytest.raises(InputError, match="rounded to 0"):
        measured(saved(columns), **options)
    assert not (measured(saved(columns | {"t": T}), **options).s == 0).any()


def test_an_interval_restores_rounded_errors():
    rows = measured(saved(SMALL["errors"][0] | {"l": LOW / 400, "u": HIGH / 400}))
    np.testing.assert_allclose(rows.s, S / 400, rtol=1e-4)


def test_a_ratio_with_a_symmetric_interval_is_still_a_ratio():
    assert (
        used(saved({"RR": 1.2 + B / 5, "l": 1.2 + LOW / 5, "u": 1.2 + HIGH / 5}), ci="l,u")["z"] == "log(RR)"
    )


@pytest.mark.parametrize("zero", ["0", "0.0", "0.000000", "0.000e+00"])
def test_an_exact_row_stays_exact(zero):
    assert measured(saved({"beta": B, "se": S}, "%.3f") + f"1.5,{zero}\n").s[-1] == 0


FREE = {
    "broom": ({"estimate": B, "std.error": S, "statistic": T, "p.value": p_of(T, 4)}, 4),
    "lm": ({"Estimate": B, "Std. Error": S, "t value": T, "Pr(>|t|)": p_of(T, 17)}, 17),
    "FastQTL": ({"pval_nominal": p_of(T, 2), "slope": B, "slope_se": S}, 2),
    "MatrixEQTL": ({"beta": B, "t-stat": T, "p-value": p_of(T, 12)}, 12),
    "limma": ({"logFC": B, "t": T, "P.Value": p_of(T, 7.3)}, 7.3),
    "edgeR's F": ({"logFC": B, "F": T**2, "PValue": p_of(T, 14.2)}, 14.2),
    "lmerTest": ({"Estimate": B, "Std. Error": S, "df": WELCH, "Pr(>|t|)": p_of(T, WELCH)}, WELCH),
    "broom's t test": ({"estimate": B, "stderr": S, "parameter": WELCH, "p.value": p_of(T, WELCH)}, WELCH),
    "emmeans, adjusted": ({"estimate": B, "SE": S, "df": 6, "p.value": 1 - (1 - p_of(T, 6)) ** 5}, 6),
    "a df and no test": ({"beta": B, "se": S, "df": WELCH}, WELCH),
}


@ROUNDINGS
@pytest.mark.parametrize("kind", FREE)
def test_degrees_of_freedom_are_stated_or_implied(kind, rounding):
    columns, df = FREE[kind]
    rows = measured(saved(columns, rounding))
    assert_truth(rows, rounding)
    np.testing.assert_allclose(rows.df, df, rtol=0.05 if rounding else 1e-9)
    assert rows.warnings == []


def test_each_row_may_imply_its_own_df():
    rows = measured(saved({"beta": B, "se": S, "t": T, "p": p_of(T, WELCH)}))
    telling = abs(T) > 0.5
    np.testing.assert_allclose(rows.df[telling], WELCH[telling], rtol=0.01)


def test_an_interval_has_the_width_of_its_df():
    arm = stats.t.isf(0.025, 5) * S
    assert_truth(measured(saved({"beta": B, "df": 5, "l": B - arm, "u": B + arm}), ci="l,u"), None)


def test_a_given_df_stands():
    assert measured(saved(FREE["broom"][0]), df="inf").df == np.inf


@pytest.mark.parametrize(("kind", "moderated"), [("limma", True), ("edgeR's F", True), ("broom", False)])
def test_errors_are_moderated_once(kind, moderated):
    columns, df = FREE[kind]
    expected = ebshrink.estimate(B, S, df=df, moderated=moderated, outputs=["mean"])
    shrunk = shrink_table(saved(columns).encode(), TableOptions(outputs="mean"))
    np.testing.assert_allclose(shrunk.result.posterior["mean"], expected.posterior["mean"], atol=1e-6)


def test_limma_under_other_names_is_still_moderated():
    assert "moderated" in used(saved({"estimate": B, "se": S, "p": p_of(T, 7.3)}))["df"]
