"""Every input cell comes back, in every format, beside the new columns."""

import csv
import gzip
import io
import json
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ebshrink import InputError
from ebshrink.tables.formats import FORMATS
from ebshrink.tables.limits import Limits, TableTooLargeError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.tables.files import HALVING, arrow, parquet, workbook, written

PEERS = {
    "csv": lambda file: pd.read_csv(file, dtype={"id": str}),
    "tsv": lambda file: pd.read_csv(file, sep="\t", dtype={"id": str}),
    "csv.gz": lambda file: pd.read_csv(gzip.open(file), dtype={"id": str}),  # noqa: SIM115
    "tsv.gz": lambda file: pd.read_csv(gzip.open(file), sep="\t", dtype={"id": str}),  # noqa: SIM115
    "parquet": pd.read_parquet,
    "arrow": lambda file: pa.ipc.open_file(file).read_pandas(),
    "arrows": lambda file: pa.ipc.open_stream(file).read_pandas(),
    "xlsx": lambda file: pd.read_excel(file, dtype={"id": object}),
    "json": lambda file: pd.DataFrame(json.load(file)["table"]),
}


def as_json(data):
    return json.loads(written(data, "json")[0])["table"]


@pytest.mark.parametrize("format", FORMATS)
def test_another_library_reads_each_format(format):
    body, _ = written('id,beta,se\n007,3,1\n1e5,NA,1\n"é,\t""\n",-1,1\n', format)
    table = PEERS[format](io.BytesIO(body))
    assert list(table) == ["id", "beta", "se", "eb_mean"]
    assert list(table["id"]) == ["007", "1e5", 'é,\t"\n']
    np.testing.assert_allclose(table[["beta", "eb_mean"]].T, [[3, np.nan, -1], [1.5, np.nan, -0.5]])


def test_plain_cells_come_back_as_the_same_bytes_across_blocks():
    lines = [f"{row:07},{row}.50,1e+00" for row in range(150_000)]
    body, _ = written("\n".join(["id,beta,se", *lines]), "csv.gz")
    kept, means = zip(
        *(line.rsplit(",", 1) for line in gzip.decompress(body).decode().split()[1:]), strict=True
    )
    assert list(kept) == lines
    np.testing.assert_allclose(np.array(means, float), (np.arange(150_000) + 0.5) / 2)


@pytest.mark.parametrize(("name", "options"), [("ID", {}), ("", {}), ("code", {"group_by": "code"})])
def test_labels_that_look_like_fractions_stay_text(name, options):
    body, _ = written(f"{name},beta,se\n250.1,1,1\n250.0,1,1\n250,1,1\n", "json", **options)
    assert json.loads(body)["table"][name] == ["250.1", "250.0", "250"]


def test_an_infinite_value_is_not_written_as_missing():
    body, _ = written(parquet({"x": [1.0, 2.0, None], "s": [1.0, np.inf, 1.0]}), "tsv")
    assert [line.split(b"\t")[1:] for line in body.splitlines()[2:]] == [[b"inf", b""], [b"1", b""]]


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_formulas_are_guarded_and_counted(format, separator):
    run, harmless = ["=1+1", "+SUM(A1)", "-2|cmd", "@f(1)"], ["-", "-1.5", "+/-", "@home", "a=f(1)"]
    body, summary = written("=id,beta,se\n" + "".join(f"{id},1,1\n" for id in run + harmless), format)
    ids = [row[0] for row in csv.reader(io.StringIO(body.decode()), delimiter=separator)]
    assert ids == ["'" + id for id in ["=id", *run]] + harmless
    assert summary["warnings"][-1]["code"] == "formulas_guarded"
    assert summary["warnings"][-1]["message"].startswith("5 cells")


def test_text_stays_text_in_a_workbook():
    body, summary = written("=id,beta,se\n=1+1,1,1\n#N/A,1,1\nhttp://a.example,1,1\n", "xlsx")
    cells = openpyxl.load_workbook(io.BytesIO(body)).active["A"]
    assert [cell.value for cell in cells] == ["=id", "=1+1", "#N/A", "http://a.example"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert summary["warnings"] == []


@pytest.mark.parametrize("id", ["a\x01b", "a" * 40_000], ids=["control", "long"])
def test_a_workbook_refuses_what_it_would_change(id):
    with pytest.raises(InputError, match="xlsx cannot hold"):
        written(f"id,beta,se\n{id},1,1\n", "xlsx")


def test_only_plain_fractions_become_numbers():
    table = as_json("n,code,tiny,p,beta,se\n1,1.10,1e-400,1e-300,1,1\n2,1.1,0.5,NA,1.0,1\n")
    assert table["p"] == [1e-300, None]
    assert [table[name] for name in ["n", "code", "tiny"]] == [["1", "2"], ["1.10", "1.1"], ["1e-400", "0.5"]]


TYPED = {
    "big": [2**60 + 1, None],
    "day": [date(2020, 1, 2), None],
    "kind": pa.array(["a", None]).dictionary_encode(),
    "tags": [[1, 2], None],
    "beta": pa.array([3, 1], pa.float32()),
    "se": [1, 1],
}


@pytest.mark.parametrize("save", [parquet, arrow])
def test_typed_columns_keep_their_types_and_values(save):
    body, _ = written(save(TYPED), "parquet")
    assert pq.read_table(io.BytesIO(body)).drop_columns("eb_mean").to_pydict() == pa.table(TYPED).to_pydict()
    assert (
        written(save(TYPED), "csv")[0]
        .splitlines()[1]
        .startswith(b'1152921504606846977,2020-01-02,a,"[1, 2]"')
    )
    assert as_json(save(TYPED))["kind"] == ["a", None]
    sheet = openpyxl.load_workbook(io.BytesIO(written(save(TYPED), "xlsx")[0])).active
    assert sheet["A2"].value == "1152921504606846977"


def test_a_workbooks_types_are_kept():
    table = as_json(
        workbook(a=[["id", "n", "p", "beta", "se"], ["007", 5, "NA", 1, 1], ["8", 6, 0.5, 2.5, 1]])
    )
    assert [table[name] for name in ["id", "n", "p"]] == [["007", "8"], [5, 6], [None, 0.5]]


def test_repeated_names_lose_no_column():
    text = "a,a,a.1,beta,se\nx,y,w,1,1\n"
    assert written(text, "csv")[0].startswith(b"a,a,a.1,beta,se,eb_mean\nx,y,w,")
    assert list(as_json(text).items())[:3] == [("a", ["x"]), ("a.2", ["y"]), ("a.1", ["w"])]


def test_earlier_results_are_never_replaced():
    first, _ = written("beta,se\n1,1\n", "csv")
    with pytest.raises(InputError, match=r"already has 'eb_mean'.*`prefix`"):
        written(first, "csv")
    assert written(first, "csv", prefix="new_")[0].startswith(b"beta,se,eb_mean,new_mean\n")


def test_the_new_columns_count_towards_the_cell_limit():
    with pytest.raises(TableTooLargeError):
        shrink_table(b"beta,se\n1,1\n", TableOptions(quantiles="0.1,0.9", **HALVING), Limits(cells=4))


@pytest.mark.parametrize("frequency", ["Y", "Y-MAR", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"])
def test_periods_are_written_as_pandas_shows_them(frequency):
    periods = pd.period_range("1969-12-30", periods=9, freq=frequency)
    data = pd.DataFrame({"period": periods, "beta": 1.0, "se": 1.0}).to_parquet()
    assert as_json(data)["period"] == [str(each) for each in periods]
    assert list(pd.read_parquet(io.BytesIO(written(data, "parquet")[0])).period) == list(periods)


RARE = {
    "600 s": pa.array([600], pa.duration("s")),
    "0.1": pa.array([0.1], pa.float32()),
    "run": pa.RunEndEncodedArray.from_arrays([1], ["run"]),
    "['a']": pa.array([["a"]], pa.list_(pa.string_view(), 1)),
    "7": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([7]), pa.array(["a"])]),
    "00000000-0000-0000-0000-000000000000": pa.array([bytes(16)], pa.binary(16)).cast(pa.uuid()),
    "1850-01-02": pa.array([date(1850, 1, 2)]),
}


@pytest.mark.parametrize("text", RARE)
def test_a_rare_type_is_written_in_every_format(text):
    data = arrow({"rare": RARE[text], "beta": [1.0], "se": [1.0]})
    bodies = {format: written(data, format)[0] for format in FORMATS}
    assert bodies["tsv"].splitlines()[1].split(b"\t")[0].decode() == text
    assert str(openpyxl.load_workbook(io.BytesIO(bodies["xlsx"])).active["A2"].value) == text


def test_the_label_names_the_rows():
    data = b"id,town,beta,se\n1,Ayr,1,1\n2,Ely,2,1\n"
    assert "Ely" in shrink_table(data, TableOptions(label="town")).report("Towns")
    with pytest.raises(InputError, match="label: there is no column 'city'"):
        shrink_table(data, TableOptions(label="city"))
