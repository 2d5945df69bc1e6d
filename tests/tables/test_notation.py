"""Numbers as people and spreadsheets show them."""

import io
from math import log, nan
from statistics import NormalDist

import numpy as np
import pyarrow.parquet as pq
import pytest

from ebshrink import InputError
from ebshrink.cli import main
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.tables.files import assert_measures, measured, used, written

Q95, Q975 = NormalDist().inv_cdf(0.95), NormalDist().inv_cdf(0.975)


def column(*cells, name="estimate", beside="0.5", separator=","):
    rows = (f'r{row}{separator}"{cell}"{separator}{beside}' for row, cell in enumerate(cells))
    return "\n".join([separator.join(["id", name, "se"]), *rows])


def codes(rows):
    return [each.code for each in rows.warnings]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["41,044", "2,500"], [41044, 2500]),
        (["1,234,567.5", "12.25"], [1234567.5, 12.25]),
        (["1.234.567,5", "12,25"], [1234567.5, 12.25]),
        (["12,34,567", "999"], [1234567, 999]),
        (["41 044", "1\u00a0234\u00a0567", "7\u202f000.5", "41'044"], [41044, 1234567, 7000.5, 41044]),
        (["$42,900", "-$5", "$-1,200.50"], [42900, -5, -1200.5]),
        (["12,50 €", "1.200,00 €"], [12.5, 1200]),
        (["(1,200.5)", "300", "450", "($7)"], [-1200.5, 300, 450, -7]),
        (["12.5-", "3.25", "1,200.5-"], [-12.5, 3.25, -1200.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
    ],
)
def test_a_column_has_one_notation(cells, expected):
    assert_measures(column(*cells), expected, 0.5)


@pytest.mark.parametrize("views", ["41,044", "41.044", "41 044"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_trials_are_whole(views, separator):
    table = f'ad{separator}clicks{separator}views\na{separator}12{separator}"{views}"\n'
    assert_measures(table, [12], [41044])
    assert pq.read_table(io.BytesIO(written(table, "parquet", prior=None)[0]))["views"].to_pylist() == [41044]


def test_a_thousands_point_far_below_the_head_is_seen():
    assert measured("clicks;views\n" + "1;500\n" * 300 + "2;41.000").s[-1] == 41000


def test_whole_numbers_may_have_three_decimals():
    assert_measures("clicks,views\n2.000,40.000\n3.000,75.000", [2, 3], [40, 75])


def test_an_exposure_need_not_be_whole():
    assert_measures("deaths,person_years\n3,41.044\n4,2.125", [3, 4], [41.044, 2.125])
    assert_measures("deaths;person_years;age\n3;41.044;60,5\n4;2.125;61,25", [3, 4], [41044, 2125])
    undecided = "deaths;person_years\n3;41.044\n4;2.125"
    with pytest.raises(InputError, match=r"the point in '41\.044' could mark decimals or thousands"):
        measured(undecided)
    assert_measures(undecided, [3, 4], [41044, 2125], decimal="comma")
    assert_measures(undecided, [3, 4], [41.044, 2.125], decimal="point")


def test_the_other_columns_settle_a_mark():
    assert_measures("id;beta;se\na;1.234;120,5\nb;987;80\n", [1234, 987], [120.5, 80])
    assert_measures("id;beta;se\na;1,234;120.5\nb;987;80\n", [1234, 987], [120.5, 80])
    assert_measures('id,beta,se\na,"1,234","0,5"\n', [1.234], [0.5])


def test_a_number_in_brackets_may_be_a_standard_error():
    assert_measures("term,beta,se\na,1.5,(0.25)\nb,-2,(0.5)", [1.5, -2], [0.25, 0.5])
    for cells in (["0.5", "(0.1)", "0.7", "(0.2)"], ["-0.5", "0.3", "(0.1)"], ["(0.1)", "(0.2)"]):
        with pytest.raises(InputError, match=r"'\(0.1\)' could be a negative number or a standard error"):
            measured(column(*cells))


def test_a_covariate_in_dollars_is_a_number_and_its_name_may_hold_a_comma():
    table = 'beta,se,"Income, median ($)",Meals\n1,1,"$42,900",22%\n2,1,"$7,000",5%\n'
    shrunk = shrink_table(table.encode(), TableOptions(covariates="Income, median ($),Meals"))
    assert {name: list(each) for name, each in shrunk.request["covariates"].items()} == {
        "Income, median ($)": [42900, 7000],
        "Meals": [22, 5],
    }


@pytest.mark.parametrize(("yes", "no"), [("yes", "No"), ("TRUE", "false"), ("Y", "N")])
def test_yes_and_no_are_weights(yes, no):
    table = f"beta,se,shipped\n4,1,{yes}\n6,1,{no}\n10,1,{yes}\n"
    assert written(table, "csv", total="shipped")[1]["total"]["mean"] == pytest.approx(7)


def test_top_coded_cells_are_left_out_and_kept():
    table = 'area,income,margin\na,55292,1960\nb,"250,000+",***\nc,"2,500-",***\nd,250,196\n'
    rows = measured(table, z="income", margin="margin")
    np.testing.assert_allclose([rows.z, Q975 * rows.s], [[55292, nan, nan, 250], [1960, nan, nan, 196]])
    assert codes(rows) == ["bounded_estimates"]
    body = written(table, "parquet", z="income", margin="margin", missing="250,000+")[0]
    table = pq.read_table(io.BytesIO(body))
    assert table["income"][2].as_py() == "2,500-" and table["eb_mean"][3].is_valid


def test_a_margin_has_its_level():
    assert_measures("income,margin\n5,2", [5], [2 / Q95], z="income", margin="margin", ci_level=0.9)
    assert_measures("GEOID,estimate,moe\n01001,5,2", [5], [2 / Q95])
    assert_measures("GEOID,estimate,moe\n01001,5,2", [5], [2 / Q975], ci_level=0.95)


def test_all_unknown_marks_are_named_at_once_and_the_advice_works():
    table = 'beta,se\n1,2\nNP,2\n"low, see note",2\n3,No Data\n'
    with pytest.raises(InputError, match="'NP' is neither a number") as raised:
        measured(table)
    assert raised.value.remedies[0].options == {"missing": 'NP,"low, see note",No Data'}
    for given in ('NP,"low, see note",No Data', "NP,low, see note,No Data"):
        rows = shrink_table(table.encode(), TableOptions(missing=given)).request
        np.testing.assert_array_equal([rows["z"], rows["s"]], [[1, nan, nan, 3], [2, 2, 2, nan]])


@pytest.mark.parametrize(
    "cell",
    [
        "2.0 (1.0-4.0)",
        "2.0 [1.0, 4.0]",
        "2,0 (1,0–4,0)",
        "2.0 (1.0,4.0)",
        "2.0* (95% CI: 1.0 to 4.0)",
        "2 (1; 4)",
    ],
)
def test_an_estimate_may_share_its_cell_with_its_interval(cell):
    table = f'term,HR (95% CI)\na,"{cell}"\nb,1.0 (ref)\n'
    assert_measures(table, [log(2), nan], [log(2) / Q975, nan])
    assert pq.read_table(io.BytesIO(written(table, "parquet")[0]))[1].to_pylist() == [cell, "1.0 (ref)"]


def test_other_cells_of_several_numbers():
    assert_measures("term,change (90% CI)\na,-2 (-3--1)", [-2], [1 / Q95])
    assert_measures(
        'area,rate,95% CI\na,"3,811","3,100 to 4,522"\nb,800,700 to 900',
        [3811, 800],
        [711 / Q975, 100 / Q975],
        z="rate",
    )
    assert_measures("term,b (SE)\na,-2.5 (0.5)\nb,1 ± 0.25", [-2.5, 1], [0.5, 0.25])
    with pytest.raises(InputError, match="could be a standard error, a margin of error or a standard dev"):
        measured("poll,share\na,45 ± 3", z="share")
    assert_measures("poll,share\na,45 ± 3", [45], [3 / Q975], z="share", margin="share")
    with pytest.raises(InputError, match=r"any of 'crude', 'adjusted'. To choose their column, pass `z`"):
        used("term,crude,adjusted\na,2 (1-4),3 (2-5)")


TOTALS = {
    "a sum": ("id,beta,se\na,1,1\nb,-3,1\nTotal,-2,1.4", [1, -3, nan]),
    "a pooled estimate": ("id,beta,se\nOverall,1.2,0.6\na,1,1\nb,2,1", [nan, 1, 2]),
    "counts, some suppressed": ("id,clicks,views\na,1,10\nb,*,10\nc,3,20\nTotal:,6,40", [1, nan, 3, nan]),
    "a nation": ("id,deaths,population\nUK,15,500\n" + "r,3,100\n" * 5, [nan, 3, 3, 3, 3, 3]),
}


@pytest.mark.parametrize("kind", TOTALS)
def test_a_row_of_totals_is_left_out_of_the_fit(kind):
    table, expected = TOTALS[kind]
    np.testing.assert_array_equal(measured(table).z, expected)
    assert codes(measured(table)) == ["total_row"] and codes(measured(table, as_given=True)) == []


def test_a_row_that_is_only_named_like_a_total_stays():
    assert_measures("type,beta,se\nAML,1,1\nCML,2,1\nALL,1.2,0.5", [1, 2, 1.2], [1, 1, 0.5])
    assert_measures("type,cases,n\nAML,20,200\nCML,32,310\nALL,60,600", [20, 32, 60], [200, 310, 600])


def test_ids_dates_and_lists_settle_no_mark():
    rows = range(1, 7)
    dates = "".join(f"1,12{row};1,32{row};0{row}.2021\n" for row in rows)
    assert measured("estimate;se;month\n" + dates).z[0] == 1.121
    assert measured("estimate\tse\tgenes\n" + "1.121\t1.5e0\t1,2\n" * 6).z[0] == 1.121
    with pytest.raises(InputError, match="could mark decimals or thousands"):
        measured("section;deaths;person_years\n" + "".join(f"1.{row};10;100,32{row}\n" for row in rows))


def test_points_in_counts_are_said_to_be_thousands_marks():
    assert codes(measured("deaths,population\n10.125,5000000")) == ["reinterpreted"]


def test_dask_reads_every_file_with_one_mark_and_leaves_out_totals(tmp_path):
    (tmp_path / "a.csv").write_text("id,deaths,population\na,3,20.139\nb,90,1.200.300\n")
    (tmp_path / "b.csv").write_text("id,deaths,population\nc,3,20.139\nd,4,21.500\nTotal,7,41.639\n")
    assert main(["estimate", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), "-o", f"{tmp_path}/out/"]) == 0
    table = pq.read_table(tmp_path / "out")
    assert table["population"].to_pylist() == [20139, 1200300, 20139, 21500, 41639]
    assert table["eb_mean"].null_count == 1
