"""`ebshrink estimate` against the in-process call."""

import inspect
import io
import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ebshrink
from ebshrink.tables.options import TableOptions

pytestmark = pytest.mark.usefixtures("folder")

SIX = ["mean", "sd", "null_probability", "lfsr", "sparse_estimate", "z_star"]
TABLE_DEFAULTS = {"outputs": [*SIX, "lower", "upper", "s_value"]}


def assert_posterior(output, result):
    table = pd.read_csv(io.StringIO(output), dtype=str)
    assert list(table)[5:] == [f"eb_{name}" for name in result.posterior]
    for name, values in result.posterior.items():
        np.testing.assert_array_equal(table[f"eb_{name}"].map(float), values)


def test_it_writes_the_table_and_says_what_it_did(command, rows):
    code, output, said = command("in.csv", "--summary", "fit.json")
    result = ebshrink.estimate(*rows, **TABLE_DEFAULTS)
    assert code == 0
    assert_posterior(output, result)
    assert json.loads(Path("fit.json").read_text()) == result.summary()
    assert "Estimates: beta. Standard errors: se." in said
    assert f"point_laplace (pi = {result.prior.pi:.4g}" in said


def test_every_json_field_is_an_option():
    keywords = set(inspect.signature(ebshrink.estimate).parameters)
    assert keywords <= {option.name for option in fields(TableOptions)}


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--prior normal --mode estimate", {"prior": {"family": "normal", "mode": "estimate"}}),
        ("--mode -1e-1", {"prior": {"family": "point_laplace", "mode": -0.1}}),
        ('--prior {"family":"point_normal","pi":0.5}', {"prior": {"family": "point_normal", "pi": 0.5}}),
        ("--outputs lower,upper --level 0.8", {"outputs": ["lower", "upper"], "level": 0.8}),
        ("--outputs exceedance --threshold 2", {"outputs": ["exceedance"], "threshold": 2}),
        ("--outputs= --quantiles 0.1,0.9", {"outputs": [], "quantiles": [0.1, 0.9]}),
        ("--outputs= --parameter-intervals", {"outputs": [], "parameter_intervals": True}),
        ("--df 6", {"df": 6}),
        ("--df dof", {"df": 5 + np.arange(400) % 3}),
    ],
)
def test_options_reach_the_fit(command, rows, options, keywords):
    _, output, _ = command("in.csv", *options.split(), "--summary", "fit.json")
    result = ebshrink.estimate(*rows, **TABLE_DEFAULTS | keywords)
    assert_posterior(output, result)
    assert json.loads(Path("fit.json").read_text()) == result.summary()


@pytest.mark.parametrize("grouping", [[], ["--group-by", "arm"]])
def test_a_saved_summary_scores_new_rows_without_a_fit(command, grouping):
    _, everything, _ = command("in.csv", *grouping, "--summary", "fit.json")
    Path("few.csv").write_text("".join(Path("in.csv").read_text().splitlines(keepends=True)[:4]))
    _, few, said = command("few.csv", *grouping, "--prior", "fit.json")
    # An s_value belongs to a list, so it depends on the other rows.
    found, expected = (
        pd.read_csv(io.StringIO(each)).drop(columns="eb_s_value") for each in (few, everything)
    )
    pd.testing.assert_frame_equal(found, expected[:3], rtol=1e-6, check_dtype=False)
    assert command("in.csv", *grouping, "--prior", "fit.json")[1] == everything
    assert "held fixed" in said


def test_groups_get_their_own_priors(command, rows):
    _, output, said = command("in.csv", "--group-by", "arm", "--summary", "fit.json")
    assert_posterior(output, ebshrink.estimate_grouped(*rows, ["a", "b"] * 200, **TABLE_DEFAULTS))
    assert "Prior of 'b'" in said
    assert "--group-by" in command("in.csv", "--prior", "fit.json")[2]
    Path("new.csv").write_text("arm,beta,se\na,1,1\nc,1,1\n")
    assert "line 3, column 'arm'" in command("new.csv", "--group-by", "arm", "--prior", "fit.json")[2]


@pytest.mark.parametrize("grouping", [[], ["--group-by", "arm"]])
def test_a_report_names_the_file_and_its_top_row(command, rows, grouping):
    assert command("in.csv", *grouping, "--report", "report.html")[0] == 0
    page = Path("report.html").read_text()
    assert "in.csv" in page
    assert f"g{np.abs(rows[0]).argmax()}" in page


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,-1,5", "line 5, column 'se'"),
        ("1e200,1,5", "line 5, column 'beta'"),
        ("1,1,-2", "line 5, column 'n'"),
    ],
)
def test_a_value_that_the_fit_refuses_is_placed_in_the_file(command, row, message):
    Path("bad.csv").write_text(f"# note\nbeta,se,n\n1,1,5\n\n{row}\n")
    code, output, said = command("bad.csv", "--df", "n")
    assert (code, output) == (1, "")
    assert message in said


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("in.csv --prior laplase", 1, "'laplase' is not a family"),
        ("in.csv --prior in.csv", 1, "does not hold a JSON object"),
        ("in.csv --prior {", 1, "not valid JSON"),
        ("in.csv --mode middle", 1, "--mode: 'middle' is not a number"),
        ("in.csv --encoding punycode", 1, "not a known encoding"),
        ("in.csv -o out.pdf", 1, "--format"),
        ("in.csv --summary -", 1, "standard output"),
        ("absent.csv", 3, "absent.csv: No such file"),
        ("in.csv --prior point-normal", 1, "point_normal"),
        ("in.csv --s -1", 1, "--s: a standard error cannot be negative"),
        ("in.csv --prior absent.json", 3, "absent.json: No such file"),
        ("in.csv -o absent/out.csv", 3, "absent/out.csv: No such file"),
    ],
)
def test_a_mistake_has_a_message_and_an_exit_code(command, options, code, message):
    outcome = command(*options.split())
    assert outcome[:2] == (code, "")
    assert message in outcome[2]


def test_lack_of_memory_is_not_blamed_on_the_file(command, monkeypatch):
    def exhausted(*_):
        raise pa.ArrowMemoryError("malloc failed")

    pd.read_csv("in.csv").to_parquet("in.parquet")
    monkeypatch.setattr(pq.ParquetFile, "read", exhausted)
    code, _, said = command("in.parquet")
    assert code == 1
    assert "out of memory. With -o FOLDER/" in said


def test_a_files_text_cannot_drive_the_terminal(command):
    Path("odd.csv").write_text("a\x1b[2J,se\n1,1\n")
    code, _, said = command("odd.csv", "--z", "a\x1b[2J")
    assert code == 0
    assert "\x1b" not in said


@pytest.mark.parametrize(
    ("name", "start"),
    [("o.TSV", b"id\t"), ("o.csv.gz", b"\x1f\x8b"), ("o.parquet", b"PAR1"), ("o.xlsx", b"PK")],
)
def test_the_extension_names_the_format(command, name, start):
    assert command("in.csv", "-o", name)[:2] == (0, "")
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    "options",
    [
        "-o in.csv",
        "-o soft.csv",
        "-o hard.csv",
        "--summary in.csv",
        "--report in.csv",
        "-o a.json --summary ./a.json",
    ],
)
def test_nothing_is_overwritten_by_accident(command, options):
    before = Path("in.csv").read_bytes()
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    code, _, said = command("in.csv", *options.split())
    assert code == 1
    assert "would overwrite" in said
    assert Path("in.csv").read_bytes() == before


def test_a_failure_while_writing_leaves_the_old_files(command, folder):
    Path("in.csv").write_text(Path("in.csv").read_text() + "\x01,a,1,1,5\n")
    Path("out.xlsx").write_text("earlier")
    assert command("in.csv", "-o", "out.xlsx", "--summary", "fit.json")[0] == 1
    assert Path("out.xlsx").read_text() == "earlier"
    assert {path.name for path in folder.iterdir()} == {"in.csv", "out.xlsx"}


def test_a_private_output_stays_private(command):
    Path("out.csv").touch(0o600)
    command("in.csv", "-o", "out.csv")
    assert Path("out.csv").stat().st_size > 0
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_warnings_and_errors_name_flags(folder, command):
    (folder / "levels.csv").write_text("beta,se\n" + "".join(f"{500 + row % 7},1\n" for row in range(50)))
    messages = command("levels.csv", "--report", "report.html")[2]
    assert "pass --mode 0." in messages
    assert "pass --mode 0." in (folder / "report.html").read_text()
    assert "error: --level: " in command("levels.csv", "--level", "2")[2]


@pytest.mark.parametrize("flags", [[], ["--selected-p", "5e-8"], ["--selected-above", "estimate"]], ids=str)
def test_a_list_of_top_hits_is_corrected_for_selection(command, flags):
    path = Path(__file__).parents[1] / "tables" / "cases" / "top_hits.csv"
    tables = [
        pd.read_csv(io.StringIO(command(path, *each)[1])) for each in (flags, ["--selected-above", "0"])
    ]
    corrected, naive = (table.eb_mean.abs().mean() / 0.01 for table in tables)
    # By Tweedie's formula the mean falls by the density of |z/s| at the edge, here 13 rows of 60 in 0.25.
    assert corrected == pytest.approx(tables[0].beta.abs().mean() / 0.01 - 13 / 60 / 0.25, abs=0.4)
    assert naive > corrected + 0.3
