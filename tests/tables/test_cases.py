"""Invented tables, saved as people save them. Most hold the rows of plain.csv in another form."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm

from ebshrink import InputError
from tests.tables.files import measured, used, written

CASES = Path(__file__).with_name("cases")
PLAIN = pd.read_csv(CASES / "plain.csv")


def case(name):
    return (CASES / name).read_bytes()


def codes(rows):
    return [each.code for each in rows.warnings]


@pytest.mark.parametrize(
    ("name", "options", "warnings"),
    [
        ("plain.csv", {}, []),
        ("exponentiated_estimate.csv", {}, ["reinterpreted"]),
        ("beta_is_or.tsv", {}, ["reinterpreted"]),
        ("hr_ci.csv", {"z": "HR", "ci": "lower,upper"}, []),
        ("seurat.csv", {}, []),
        ("footnote.csv", {}, []),
        ("footnote.xlsx", {}, []),
        ("tworow.xlsx", {"z": "@2", "s": "@3"}, []),
        ("edger.csv", {}, []),
        ("finngen.tsv", {}, []),
        ("neglog.tsv", {}, ["reinterpreted"]),
        ("se_blank.tsv", {}, ["reinterpreted"]),
        ("rows.jsonl", {}, []),
    ],
)
def test_the_plain_rows_are_found(name, options, warnings):
    rows = measured(case(name), **options)
    np.testing.assert_allclose(rows.z, PLAIN.beta, atol=1e-4)
    np.testing.assert_allclose(rows.s, PLAIN.se, rtol=1e-3)
    assert (rows.df, codes(rows)) == (None, warnings)


def test_the_error_of_a_ratio_is_divided_by_it():
    rows, table = measured(case("or_scale_se.csv")), pd.read_csv(CASES / "or_scale_se.csv")
    np.testing.assert_allclose(rows.z / rows.s, table.z, atol=1e-4)
    assert used(case("or_scale_se.csv")) == {"z": "log(Odds ratio)", "s": "Std. err. / Odds ratio"}


def test_rounded_errors_come_from_the_statistic_or_are_refused():
    table = pd.read_csv(CASES / "rounded_se.csv", dtype={"se": str})
    np.testing.assert_allclose(measured(case("rounded_se.csv")).s, table.estimate / table.t, rtol=0.01)
    with pytest.raises(InputError, match=r"line 5, column 'se'.*rounded to 0.*as_given=true"):
        measured(table.drop(columns="t").to_csv())


@pytest.mark.parametrize("name", ["rounded_p.csv", "p_bound.csv"])
def test_a_rounded_p_value_takes_its_columns_bound(name):
    rows = measured(case(name), p="p")
    np.testing.assert_allclose(2 * norm.sf(abs(rows.z / rows.s)), PLAIN.p.round(3).clip(lower=0.0005))
    assert codes(rows) == ["zero_p_values"]


@pytest.mark.parametrize(
    ("name", "missing", "warnings"),
    [("suppressed.csv", [3, 8, 17, 30], []), ("infinite_fold.csv", [5, 9], ["infinite_estimates"])],
)
def test_only_the_unusable_rows_are_missing(name, missing, warnings):
    rows = measured(case(name))
    np.testing.assert_array_equal(rows.z, PLAIN.beta.mask(PLAIN.index.isin(missing)))
    assert codes(rows) == warnings


def test_percentages_stay_percentages():
    rows = measured(case("percent.csv"), z="lift")
    np.testing.assert_allclose([rows.z, rows.s], [10 * PLAIN.beta, 10 * PLAIN.se], atol=0.00501)


def test_a_row_of_blanks_is_a_row():
    rows = measured(case("blank_row.csv"), z="lift", ci="ci_low,ci_high")
    assert (len(rows.z), np.isnan(rows.z).sum()) == (40, 1)


def test_the_sheet_is_named():
    assert used(case("unnamed_sheet.xlsx"), sheet="sensitivity")["sheet"] == "Sensitivity"
    assert used(case("unnamed_sheet.xlsx"), z="b") == {"z": "b", "s": "b_se", "sheet": "Main"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("already_shrunk.csv", {}, "already shrunk.*as_given=true"),
        ("limma_treat.csv", {}, "test a threshold.*as_given=true"),
        ("seurat.csv", {"z": "avg_log2FC", "p": "p_val_adj"}, r"adjusted.*p=p_val`.*as_given=true"),
        ("unnamed_sheet.xlsx", {}, "sheet=Main.*sheet=Sensitivity"),
        ("tworow.xlsx", {}, "`z=@2` `s=@3`.*`z=@4` `s=@5`"),
        ("tworow.xlsx", {"z": "beta"}, "@2 or @4"),
        ("sumstats.vcf", {}, "is VCF"),
        ("rows.dta", {}, "is a Stata"),
        ("long_names.csv", {}, "treated for sprains', '.*treated for burns'"),
    ],
)
def test_a_refusal_names_the_cause_and_its_advice_works(name, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        measured(case(name), **options)
    if "--as-given" in str(refusal.value):
        assert np.isfinite(measured(case(name), as_given=True, **options).s).any()


def test_the_categories_of_polars_are_written():
    body, _ = written(case("polars_categorical.arrow"), "parquet")
    expected = pd.read_feather(CASES / "polars_categorical.arrow", dtype_backend="pyarrow").g.tolist()
    assert pq.read_table(io.BytesIO(body))["g"].to_pylist() == expected


def test_a_period_is_written_as_it_is_shown():
    assert written(case("period.parquet"), "csv")[0].splitlines()[1].startswith(b"2020-01,")


def test_a_character_that_xml_lacks_is_refused():
    with pytest.raises(InputError, match="xlsx cannot hold"):
        written(case("uffff.csv"), "xlsx")
