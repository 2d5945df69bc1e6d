"""Each tool's columns, and the standard errors derived from them."""

from math import inf, log, nan
from statistics import NormalDist

import mpmath
import pytest

from ebshrink import InputError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.preview import preview
from ebshrink.tables.reading import read_table
from tests.tables.files import assert_measures, measured

Q975 = NormalDist().inv_cdf(0.975)

TOOLS = {
    **{f"plain {z}": (f"{z},se\n3,2", 3, 2) for z in ["x", "estimate", "beta", "effect"]},
    **{f"plain {s}": (f"beta,{s}\n3,2", 3, 2) for s in ["s", "std_error", "stderr", "Standard Error"]},
    "z beside s": ("z,s\n3,2", 3, 2),
    "a z-score beside an estimate": ("beta,se,z\n3,2,1.5", 3, 2),
    "DESeq2": (",baseMean,log2FoldChange,lfcSE,stat,pvalue,padj\ng,9,3,2,1.5,0.1,NA", 3, 2),
    "limma": ("Gene logFC AveExpr t P.Value adj.P.Val B\ng -3 1 -2.6 0.05 0.2 7", -3, 3 / 2.6),
    "GWAS-SSF": ("chromosome\tbeta\tstandard_error\tp_value\n1\t3\t2\t#NA", 3, 2),
    "GWAS-SSF odds": ("odds_ratio\tstandard_error\n3\t2", log(3), 2),
    "GWAS-SSF hazard": ("hazard_ratio\tstandard_error\n3\t2", log(3), 2),
    "GWAS-SSF with no beta": ("beta\todds_ratio\tstandard_error\n#NA\t3\t2", log(3), 2),
    "GWAS-SSF with both": ("beta\todds_ratio\tstandard_error\n1.1\t3\t2", 1.1, 2),
    "PLINK 2 linear": ("#CHROM\tID\tTEST\tBETA\tSE\tT_STAT\tP\n1\trs1\tADD\t3\t2\t1.5\t0.1", 3, 2),
    "PLINK 2 logistic": ("#CHROM\tTEST\tOR\tLOG(OR)_SE\tZ_STAT\n1\tADD\t3\t2\t0.55", log(3), 2),
    "PLINK 1 linear": (" SNP  TEST  NMISS  BETA  STAT  P\n rs1   ADD     90    -3  -1.5  0.1", -3, 2),
    "PLINK 1 logistic": (
        " SNP  TEST  NMISS  OR  STAT  P\n rs1   ADD     90   3     2  0.1",
        log(3),
        log(3) / 2,
    ),
    "PLINK 1 with --ci": ("SNP TEST OR SE L95 U95 STAT\nrs1 ADD 3 2 1 9 5", log(3), 2),
    "METAL": ("MarkerName\tFreq1\tFreqSE\tEffect\tStdErr\tP-value\nrs1\t0.3\t0.01\t3\t2\t0.1", 3, 2),
    "REGENIE": ("##MASKS=<a>\nCHROM ID TEST BETA SE CHISQ LOG10P EXTRA\n1 rs1 ADD 3 2 2.25 1 NA", 3, 2),
    "tensorQTL": ("gene_id\tbeta_shape1\tslope\tslope_se\tpval_beta\ng\t1.1\t3\t2\t0.1", 3, 2),
    "broom": ("term,estimate,std.error,statistic\nage,3,2,1.5", 3, 2),
    "broom.mixed": ("effect,term,estimate,std.error\nfixed,age,3,2", 3, 2),
    "statsmodels": (",Coef.,Std.Err.,z,P>|z|,[0.025,0.975]\nage,3,2,1.5,0.1,-1,7", 3, 2),
    "metafor": ("yi,vi,sei\n3,4.1,2", 3, 2),
    "metafor variances": ("study,yi,vi\na,3,4", 3, 2),
    "edgeR": (",logFC,logCPM,LR,PValue,FDR\ng,3,5,3.84,0.05,0.2", 3, 3 / Q975),
    "Seurat": (",p_val,avg_log2FC,pct.1,pct.2,p_val_adj\ng,0.05,3,0.5,0.1,1", 3, 3 / Q975),
    "scanpy": ("names,scores,logfoldchanges,pvals,pvals_adj\ng,60,3,0,0", 3, 0.05),
    "sleuth": ("target_id,pval,qval,b,se_b,mean_obs,var_obs\nt,0.1,0.2,3,2,5,1", 3, 2),
    "FinnGen": ("#chrom\tpval\tmlogp\tbeta\tsebeta\n1\t0.1\t1\t3\t2", 3, 2),
    "MatrixEQTL": ("SNP\tgene\tbeta\tt-stat\tp-value\tFDR\nrs1\tg\t3\t1.5\t0.1\t0.2", 3, 2),
    "MatrixEQTL in R": ("snps,gene,statistic,pvalue,FDR,beta\nrs1,g,1.5,0.1,0.2,3", 3, 2),
    "METAL by sample size": ("MarkerName\tFreqSE\tWeight\tZscore\tP-value\nrs1\t0.01\t900\t3\t0.003", 3, 1),
    "PLINK --assoc": (
        " SNP A1  F_A  F_U A2 CHISQ    P OR\n rs1  A 0.5 0.25  G     4 0.05  3",
        log(3),
        log(3) / 2,
    ),
    "PLINK --assoc fisher": ("SNP F_A F_U P OR\nrs1 0.5 0.25 0.05 3", log(3), log(3) / Q975),
    "coxph": (",coef,exp(coef),se(coef),z\nage,3,20.1,2,1.5", 3, 2),
    "a lesser name": ("SNP,b,se\nrs1,3,2", 3, 2),
    "an error named after its estimate": ("beta,beta_se\n3,2", 3, 2),
    "row numbers from read.csv": ("X,beta,se\n1,3,2", 3, 2),
    "z-scores": ("Z\n3", 3, 1),
    "named z-scores": ("gene,zscore\ng,3", 3, 1),
    "z-scores from write.csv": ('"","Z"\n"1",3', 3, 1),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_table_needs_no_options(tool):
    text, z, s = TOOLS[tool]
    assert_measures(text, [z], s)


@pytest.mark.parametrize(
    ("text", "options", "z", "s"),
    [
        ("lift,noise\n3,2", {"z": "LIFT", "s": "noise"}, 3, 2),
        ("lift,se\n3,2", {"z": "lift"}, 3, 2),
        ("Z,SE\n3,2", {"s": "1"}, 3, 1),
        ("b,B,se\n3,9,2", {"z": "b"}, 3, 2),
        ("beta,se,T\n-3,9,-1.5", {"t": "T"}, -3, 2),
        ("beta,pval\n3,0.05", {"p": "pval"}, 3, 3 / Q975),
        *(
            (f"beta,{name}\n3,{-log(0.05, 10)}", {"p": name}, 3, 3 / Q975)
            for name in ["LOG10P", "-log10(p)", "LP", "logP_meta"]
        ),
        *((f"beta;p\n3;{p}", {"p": "p"}, 3, 3 / Q975) for p in ["< .1", "p<0.1", "≤0,1", "5%", "0.05*"]),
        ("beta,se,beta,se\n1,1,3,2", {"z": "@3", "s": "@4"}, 3, 2),
        ("beta,lo,hi\n3,1,5", {"ci": "lo,hi"}, 3, 2 / Q975),
        ("beta,lo,hi\n3,1,5", {"ci": "lo,hi", "ci_level": 0.9}, 3, 2 / NormalDist().inv_cdf(0.95)),
        ("OR,lo,hi\n2,1,4", {"ci": "lo,hi"}, log(2), log(2) / Q975),
        ("RR,lo,hi\n2,1,4", {"z": "RR", "ci": "lo,hi", "log": True}, log(2), log(2) / Q975),
    ],
)
def test_options_name_the_columns_and_derive_s(text, options, z, s):
    assert_measures(text, [z], s, **options)


@pytest.mark.parametrize(
    ("written", "p"),
    [("1e-20", "1e-20"), ("3e-320", "3e-320"), ("2.5e-900", "2.5e-900"), ("0.000", "0.0005")],
)
def test_a_tiny_p_value_is_kept(written, p):
    s = measured(f"logFC,P.Value\n2,{written}").s[0]
    assert float(mpmath.erfc(2 / s / mpmath.sqrt(2)) / mpmath.mpf(p)) == pytest.approx(1, rel=1e-8)


def test_a_p_value_that_underflowed_is_strong_but_not_exact():
    rows = measured("logFC,P.Value\n2,0")
    assert 37 < 2 / rows.s[0] < 39
    assert [each.code for each in rows.warnings] == ["zero_p_values"]


def test_a_row_that_says_nothing_of_its_error_is_missing_not_exact():
    assert_measures("logFC,P.Value\n0,1\n0,0.9\n0.1,1", [0, 0, 0.1], [nan, nan, inf])
    assert_measures("TEST,OR,STAT\nADD,1,0.001\nADD,0,-0.001", [0, nan], [nan, inf])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2", {}, r"The columns are 'a', 'b'.*`z` `s`"),
        ("Z,SE\n1,2", {}, r"'Z', 'SE'.*1 for z-scores"),
        ("Z,SE\n1,2", {"s": "SE"}, "`z`"),
        ("Z,N\n1,2", {}, "1 for z-scores"),
        ("beta,p\n1,0.5", {}, r"no standard errors were found for 'beta'.*'beta', 'p'.*p=p"),
        ("logFC,t,B\n1,2,3", {}, "no standard errors"),
        ("beta,stat\n1,2", {}, "no standard errors"),
        ("Effect,FreqSE\n1,2", {}, "no standard errors"),
        ("beta,se,age\n1,2,3", {"z": "age"}, "no standard errors were found for 'age'"),
        ("beta,estimate,se\n1,2,3", {}, "any of 'beta', 'estimate'.*z=beta.*z=estimate"),
        ("x,beta,se\n1,2,3", {}, "any of 'x', 'beta'"),
        ("beta,OR,se\n1,NA,3\nNA,2,3", {}, "any of 'beta', 'OR'"),
        ("beta,se,stderr\n1,2,3", {}, "any of 'se', 'stderr'.*s=se`.*s=stderr"),
        ("beta,beta,se\n1,2,3", {"z": "beta"}, "2 columns are named 'beta'"),
        ("beta,se\n1,2", {"z": "b"}, "z: there is no column 'b'. The columns are 'beta', 'se'"),
        ("beta,se,beta.1,se.1\n1,2,3,4", {}, "any of 'beta', 'beta.1'"),
        ("beta,se\n1%,2%\n0.5,2%", {}, "line 3, column 'beta': '0.5' has no percent sign"),
        ("beta,log(P)\n1,-3", {"p": "log(P)"}, "natural or to base 10"),
        ("beta,p\n1,>0.05", {"p": "p"}, "'>0.05' is neither"),
        ("beta,se\n1,2", {"s": "beta"}, "cannot be both"),
        ("beta,se\n1,2", {"s": "se", "t": "se"}, "only one of"),
        ("TEST,BETA,SE\nADD,1,2\nAGE,1,2", {}, "'ADD', 'AGE'.*group_by=TEST"),
        ("OR,SE\n1,2\n-1,2", {}, "line 3, column 'OR': a ratio cannot be negative"),
        ("yi,vi\n1,-2", {}, "line 2, column 'vi': a variance"),
        ("logFC,P.Value\n1,7.3", {}, "line 2, column 'P.Value': a p-value must"),
        ("logFC,P.Value\n1,0.1", {"df": "4"}, "already allow for the degrees of freedom"),
        ("beta,lo,hi\n3,5,1", {"ci": "lo,hi"}, "lower end is above"),
        ("beta,lo,hi\n0.1,1.05,1.2", {"ci": "lo,hi"}, "does not hold the estimate"),
        ("beta,lo,hi\n3,1,5", {"ci": "lo,hi", "ci_level": 95}, "between 0 and 1"),
    ],
)
def test_it_never_guesses(text, options, message):
    with pytest.raises(InputError, match=message):
        measured(text, **options)


def test_several_tests_may_be_groups_or_experiments():
    assert list(measured("TEST,BETA,SE\nADD,1,2\nAGE,1,2", group_by="test").group) == ["ADD", "AGE"]
    assert_measures("test,effect,se\nbanner,1,2\ncheckout,3,4", [1, 3], [2, 4])


def test_a_preview_gives_the_columns_or_the_problem():
    assert preview(read_table(b"id,OR,SE\n" + b"007,2,1\n" * 9, TableOptions()), TableOptions()) == {
        "columns": ["id", "OR", "SE"],
        "rows": [["007", "2", "1"]] * 5,
        "row_count": 9,
        "z": "OR",
        "s": "SE",
        "used": {"z": "log(OR)", "s": "SE"},
        "problem": None,
        "are_numbers": [True] * 3,
        "labels": [["007"], ["2"], ["1"]],
        "repeats": [False] * 3,
        "suggested": {"id": "id"},
    }
    unknown = preview(read_table(b"a,b\n1,2\n", TableOptions()), TableOptions())
    assert unknown["columns"] == ["a", "b"]
    assert unknown["used"] is None
    assert unknown["cause"] in unknown["problem"] and "z" in unknown["remedies"][0].options


def test_a_number_that_also_names_a_column_must_be_told_apart():
    table = "0,1\n3,0.5\n"
    with pytest.raises(InputError, match="'1' is both a number and a column"):
        measured(table, z="0", s="1", header_line=1)
    assert_measures(table, [3], [0.5], z="0", s="#1", header_line=1)
    assert_measures(table, [3], 1, z="0", s="1.0", header_line=1)


def test_the_names_of_an_interval_may_hold_commas():
    table = 'effect,"CI, low","CI, high"\n0,-1.959963984540054,1.959963984540054\n'
    assert_measures(table, [0], [1], ci="CI, low,CI, high")
