"""Several inputs into one file."""

import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def halves(folder):
    """in.csv as a.csv and b.tsv, the second with its columns in another order."""
    table = pd.read_csv("in.csv", dtype=str)
    table[:150].to_csv("a.csv", index=False)
    table[150:].iloc[:, ::-1].to_csv("b.tsv", sep="\t", index=False)
    return ["a.csv", "b.tsv"]


@pytest.fixture
def whole(folder):
    """in.csv with the column that names each row's half."""
    pd.read_csv("in.csv", dtype=str).assign(eb_source=["a"] * 150 + ["b"] * 250).to_csv(
        "whole.csv", index=False
    )
    return "whole.csv"


@pytest.mark.parametrize("name", ["joint.tsv", "joint.parquet", "joint.json"])
def test_several_files_give_what_their_rows_give_in_one(halves, whole, command, name):
    Path("empty.csv").write_text("id,arm,beta,se,dof\n")
    assert command(*halves, "empty.csv", "-o", name, "--group-by", "arm")[0] == 0
    assert command(whole, "-o", f"one-{name}", "--group-by", "arm")[0] == 0
    assert Path(name).read_bytes() == Path(f"one-{name}").read_bytes()


def test_they_go_to_standard_output_and_into_a_report_too(halves, whole, command):
    assert command(*halves, "--report", "report.html")[1] == command(whole)[1]
    assert "a.csv and 1 more" in Path("report.html").read_text()


def test_fitting_only_writes_no_table(halves, command):
    code, output, _ = command(*halves, "--outputs=", "--summary", "-")
    assert (code, json.loads(output)["fit"]["n"]) == (0, 400)


def test_each_file_may_have_a_row_of_totals(halves, command):
    Path("c.csv").write_text("id,arm,beta,se,dof\nx,a,1,1,5\ny,a,2,1,5\nTotal,,3,1,5\n")
    code, _, messages = command("a.csv", "c.csv", "b.tsv", "-o", "joint.csv")
    assert code == 0 and "The row at c.csv: line 4 sums up the others" in messages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,arm,beta,se,dof\nx,a,1,1,5\ny,a,1,-1,5\n", "c.csv: line 3, column 'se'"),
        ("id,arm,beta,se,dof\nx,a,1,1,5\ny,a,what,1,5\n", "c.csv: line 3, column 'beta'"),
        ("id,beta,se\nx,1,1\n", "c.csv: its columns are not those of a.csv"),
    ],
)
def test_a_fault_names_its_own_file_and_line(halves, command, text, message):
    Path("c.csv").write_text(text)
    code, _, messages = command("a.csv", "c.csv", "b.tsv", "-o", "joint.csv")
    assert code == 1
    assert message in messages


def test_no_input_is_overwritten(halves, command):
    assert "would overwrite the input b.tsv" in command(*halves, "-o", "b.tsv")[2]
