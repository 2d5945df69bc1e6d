"""Parquet and Arrow outputs hold their summary, and `--prior` reads it."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ebshrink.cli import main
from ebshrink.tables import writing

SCHEMAS = {
    "out.parquet": pq.read_schema,
    "out.arrow": lambda name: pa.ipc.open_file(name).schema,
    "out.arrows": lambda name: pa.ipc.open_stream(name).schema,
}
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_new_summary_replaces_the_inputs_and_other_metadata_stay(command, name):
    table = pa.Table.from_pandas(pd.read_csv("in.csv"))
    pq.write_table(table.replace_schema_metadata({"ebshrink": '{"old": 1}', "lab": "x"}), "in.parquet")
    assert command("in.parquet", "-o", name, "--group-by", "arm", "--summary", "fit.json")[0] == 0
    metadata = SCHEMAS[name](name).metadata
    assert json.loads(metadata[b"ebshrink"]) == json.loads(Path("fit.json").read_text())
    assert metadata[b"lab"] == b"x"


@pytest.mark.parametrize("name", [*SCHEMAS, "out/"])
def test_an_output_serves_as_its_summary_does(command, capsys, name):
    command("in.csv", "-o", name, "--summary", "fit.json")
    scored = command("in.csv", "--prior", name.rstrip("/"))
    assert scored == command("in.csv", "--prior", "fit.json")
    assert "held fixed" in scored[2]
    plans = [(main(["plan", "--prior", it, "--s", "1"]), capsys.readouterr()) for it in (name, "fit.json")]
    assert plans[0] == plans[1] and plans[0][0] == 0
    assert "would overwrite the --prior file" in command("in.csv", "--prior", name, "-o", name)[2]


def test_what_holds_no_summary_is_named(command):
    command("in.csv", "-o", "out/")
    assert "or its whole folder" in command("in.csv", "--prior", "out/part-00000.parquet")[2]
    Path("cut.parquet").write_bytes(Path("out/part-00000.parquet").read_bytes()[:-9])
    assert "the --prior file is cut short" in command("in.csv", "--prior", "cut.parquet")[2]
    Path("out/_SUCCESS").write_text("")
    assert "holds no summary" in command("in.csv", "--prior", "out/")[2]


def test_a_summary_that_would_make_parquet_unreadable_is_left_out(command, monkeypatch):
    monkeypatch.setattr(writing, "_LONGEST_PARQUET_SUMMARY", 10)
    assert "Warning (summary_left_out)" in command("in.csv", "-o", "out.parquet")[2]
    assert not pq.read_schema("out.parquet").metadata
