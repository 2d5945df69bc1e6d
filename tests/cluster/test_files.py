"""Many files, or one large one, through the command."""

import gzip
import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy.special import stdtr

import ebshrink


def assert_scored(rows, **keywords):
    """out/ holds every row in order, with what it gets in memory."""
    written, expected = pd.read_parquet("out"), ebshrink.estimate(rows.beta, rows.se, **keywords)
    assert written.id.astype(int).tolist() == rows.id.tolist()
    assert_allclose(written.beta, rows.beta, rtol=1e-15)
    for name, column in expected.posterior.items():
        assert_allclose(written[f"eb_{name}"], column, atol=1e-6, err_msg=name)
    return written, expected


@pytest.mark.parametrize("inputs", [["parts/*.parquet"], ["parts"], [f"parts/{i}.parquet" for i in range(3)]])
def test_parquet_files(folder, rows, command, inputs):
    code, messages = command(
        *inputs, "-o", "out", "--outputs", "mean,s_value,q_value", "--summary", "out/_fit"
    )
    assert code == 0
    assert "Estimates: beta. Standard errors: se." in messages
    _, expected = assert_scored(rows, outputs=["mean", "s_value", "q_value"])
    summary = json.loads(Path("out/_fit").read_text())
    assert "uncertainty" in summary["prior"]
    apart = {"uncertainty": None}
    assert summary["prior"] | apart == pytest.approx(expected.prior.to_dict() | apart)
    assert summary["fit"] == expected.fit.to_dict() | {
        "log_likelihood": pytest.approx(expected.fit.log_likelihood, abs=1e-6)
    }
    assert json.loads(Path("out/_SUCCESS").read_text())["rows"] == 6000


@pytest.mark.parametrize("grouping", [[], ["--group-by", "id"]])
def test_fit_only_and_then_the_saved_prior(folder, rows, command, grouping):
    rows.assign(id=rows.id % 2).to_parquet("all.parquet")
    assert command("a*.parquet", "--outputs=", "--summary", "fit.json", *grouping)[0] == 0
    code, messages = command("all.parquet", "-o", "out/", "--prior", "fit.json", *grouping)
    assert code == 0
    assert "held fixed" in messages
    expected = ebshrink.estimate_grouped(rows.beta, rows.se, rows.id % (2 if grouping else 1))
    assert_allclose(pd.read_parquet("out").eb_mean, expected.posterior["mean"], atol=1e-6)


def test_empty_and_all_missing_shards_and_differing_types(folder, rows, command):
    rows[:0].to_parquet("parts/00.parquet")
    pd.DataFrame().to_parquet("parts/3.parquet")
    missing = pd.DataFrame({"se": [1, 2], "beta": None, "id": np.int32([6000, 6001])})
    missing.to_parquet("parts/10.parquet")
    code, messages = command("parts/*", "-o", "out/")
    assert code == 0
    assert "(missing_rows): 2 rows" in messages
    assert_scored(pd.concat([rows, missing.astype({"beta": float})]))


def test_only_some_files_hold_the_index_of_pandas(folder, rows, command):
    filtered = rows.iloc[[4000, 4001, 4005]]
    filtered.to_parquet("parts/2.parquet")
    assert command("parts", "-o", "out/")[0] == 0
    assert_scored(pd.concat([rows[:4000], filtered]))
    assert pq.read_table("out")["__index_level_0__"].to_pylist() == [None] * 4000 + [4000, 4001, 4005]


def test_delimited_files_in_different_dialects(folder, rows, command):
    rows.loc[:9, "beta"] = np.nan
    rows["id"] = [f"{index:05}" for index in rows.id]
    rows[:0].to_csv("0.csv", index=False)
    rows[:10].to_csv("1.csv", index=False, na_rep="NA")
    rows[10:2000].to_csv("2.csv.gz", index=False, sep="\t")
    rows[2000:4000].to_csv("3.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    rows[4000:].to_csv("10.csv", index=False, encoding="utf-16")
    assert command("*.csv*", "-o", "out/")[0] == 0
    assert assert_scored(rows.astype({"id": int}))[0].id[7] == "00007"


NOTE = 'a\n"b"\n\nc,d'
WRITERS = {
    "row groups": lambda rows: rows.to_parquet("big", row_group_size=450),
    "one row group": lambda rows: rows.to_parquet("big"),
    "text": lambda rows: Path("big").write_text("## é\n" + rows.to_csv(index=False).strip(), "utf-8-sig"),
    "gzip": lambda rows: Path("big").write_bytes(gzip.compress(rows.to_csv(index=False).encode())),
    "spaces": lambda rows: Path("big").write_text(rows.to_string(index=False, float_format=str)),
    "breaks in all rows": lambda rows: rows.assign(note=NOTE).to_csv("big", lineterminator="\r\n"),
    "breaks in some rows": lambda rows: rows.assign(note=np.where(rows.id % 5, NOTE, "")).to_csv("big"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_one_file_is_read_in_blocks(folder, rows, command, small_blocks, kind):
    WRITERS[kind](rows)
    assert command("big", "-o", "out/", "--outputs", "mean,s_value")[0] == 0
    assert_scored(rows, outputs=["mean", "s_value"])
    blocks = [pq.ParquetFile(path).num_row_groups for path in Path("out").glob("*.parquet")]
    assert sum(blocks) > 10
    assert (len(blocks) == 1) == (kind in ("one row group", "gzip", "breaks in all rows"))


def test_folders_named_by_a_key_give_a_column(folder, rows, command):
    rows.assign(chrom=rows.id // 3000).to_parquet("by", partition_cols=["chrom"])
    assert command("by", "-o", "out/", "--group-by", "chrom")[0] == 0
    expected = ebshrink.estimate_grouped(rows.beta, rows.se, rows.id // 3000)
    assert_allclose(pd.read_parquet("out").eb_mean, expected.posterior["mean"], atol=1e-6)


def test_the_readers_warnings_are_added_up(folder, command):
    for name in "ab":
        Path(f"{name}.csv").write_bytes(b"id,beta,p\n\xe9,9,0\nx,1,0.5\n")
    messages = command("*.csv", "-o", "out/", "--p", "p")[1]
    assert messages.count("assumed_encoding") == 1
    assert "(zero_p_values): 2 p-values" in messages


def test_files_of_different_genetic_tests_are_not_pooled(folder, rows, command):
    for test in ("ADD", "AGE"):
        rows.assign(TEST=test).to_csv(f"{test}.csv")
    assert "holds several tests" in command("*.csv", "-o", "out/")[1]
    assert command("*.csv", "-o", "out/", "--group-by", "TEST")[0] == 0


def test_the_last_row_of_a_block_is_not_taken_for_a_total(folder, rows, command, small_blocks):
    rows.assign(beta=5 + rows.beta / 1000, statistic="mean").to_csv("big")
    assert command("big", "-o", "out/")[0] == 0


def damaged(rows):
    rows.assign(se=rows.se.where(rows.id != 5000, -1)).to_parquet("parts/1.parquet", row_group_size=500)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (damaged, "row 5001, column 'se': a standard error cannot be negative"),
        (lambda rows: os.truncate("parts/1.parquet", 999), "the Parquet file is cut short"),
        (lambda rows: os.truncate("parts/1.parquet", 0), "the file is empty"),
        (lambda rows: rows[["id", "beta"]].to_parquet("parts/1.parquet"), "only one has 'se'"),
        (lambda rows: rows.astype({"id": str}).to_parquet("parts/1.parquet"), "types do not fit"),
    ],
)
def test_a_bad_shard_is_named(folder, rows, command, small_blocks, spoil, message):
    spoil(rows)
    code, messages = command("parts/*", "-o", "out/", "--summary", "fit.json")
    assert code == 1
    assert messages.startswith("ebshrink: error: parts/1.parquet: ")
    assert message in messages
    assert list(folder.iterdir()) == [folder / "parts"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("line", "message"), [("1,oops,1", "line 5002, column 'beta': 'oops'"), ("1,2", "line 5002 has 2 fields")]
)
def test_a_bad_line_deep_in_a_file_is_named(folder, rows, command, small_blocks, pack, line, message):
    lines = rows.to_csv(index=False).splitlines()
    lines[5001] = line
    Path("big").write_bytes(pack("\n".join(lines).encode()))
    assert f"big: {message}" in command("big", "-o", "out/")[1]


def test_a_gzip_file_that_ends_early_is_named(folder, rows, command, small_blocks):
    Path("big").write_bytes(gzip.compress(rows.to_csv().encode())[:-999])
    assert "big: the gzip file is cut short" in command("big", "-o", "out/")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none*.csv -o out/", "no file matches"),
        ("parts/0.parquet parts -o out/", "would count twice"),
        ("- -o out/", "must be a file or a URL"),
        ("parts -o out/ --format csv", "pass -o FOLDER/"),
        ("parts -o out/ --report r.html", "--report needs all the rows"),
        ("parts -o out/ --summary parts/1.parquet", "would overwrite the input"),
        ("parts -o out/ --scheduler nope://127.0.0.1", "no Dask scheduler answers"),
        ("parts -o out/ --prior nope", "nope"),
        ("parts -o out/ --z nope", "there is no column 'nope'"),
    ],
)
def test_refusals(folder, command, arguments, message):
    code, messages = command(*arguments.split())
    assert (code, list(folder.iterdir())) == (1, [folder / "parts"])
    assert message in messages


def test_without_dask_the_message_says_how_to_install_it(folder):
    script = "import sys; sys.modules['dask'] = None; from ebshrink.cli import main; sys.exit(main())"
    run = subprocess.run(
        [sys.executable, "-c", script, "estimate", "parts", "-o", "out/"], capture_output=True
    )
    assert run.returncode == 1
    assert run.stderr.endswith(b"pip install 'ebshrink[cluster]'\n")
    assert b"Traceback" not in run.stderr


def test_a_terminal_shows_a_bar_for_each_pass(folder):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    environment = os.environ | {"TQDM_MININTERVAL": "0", "TQDM_MINITERS": "1"}
    arguments = [sys.executable, "-m", "ebshrink", "estimate", "parts", "-o", "out/"]
    with subprocess.Popen(arguments, stderr=terminal, env=environment), os.fdopen(screen, "rb", 0) as output:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk
    for stage in (b"Checking", b"Fitting", b"Writing"):
        assert stage + b": 100%" in shown


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_all_blocks_are_read_one_way_and_notes_are_skipped(folder, rows, command, small_blocks, pack):
    """Sorted, so that some blocks hold only ratios above 1, and some only statistics of 0."""
    ratios = rows.assign(beta=np.exp(rows.beta / 10), se=rows.se / 10, t=(rows.beta / rows.se).round(1))
    notes = "\nNotes\n" + "Source: a survey that was invented for this test\n" * 60
    Path("big").write_bytes(pack((ratios.sort_values("beta").to_csv(index=False) + notes).encode()))
    code, messages = command("big", "-o", "out/", "--prior", '{"family": "normal", "sigma": 1}')
    assert (code, messages.count("holds ratios")) == (0, 1)
    scored = pd.read_parquet("out").astype({"id": int}).sort_values("id")
    np.testing.assert_allclose(scored.eb_mean, rows.beta / 10 / (1 + (rows.se / 10) ** 2), atol=1e-12)


def test_limmas_table_is_read_as_in_memory(folder, rows, command, small_blocks):
    t = rows.beta / rows.se
    pd.DataFrame({"logFC": rows.beta, "t": t, "P.Value": 2 * stdtr(7.3, -abs(t))}).to_csv("big", index=False)
    assert command("big", "-o", "out/", "--outputs", "mean")[0] == 0
    expected = ebshrink.estimate(rows.beta, rows.se, df=7.3, moderated=True, outputs=["mean"])
    np.testing.assert_allclose(pd.read_parquet("out").eb_mean, expected.posterior["mean"], atol=1e-3)
