"""Long tables, in memory, over HTTP and on Dask, give what the same cells give in Python."""

import io
import json
from pathlib import Path

import dask.config
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

from benchmarks.joint_truths import simulate
from ebshrink import estimate_joint
from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings
from ebshrink.cli import main
from ebshrink.cluster import joint, partitions
from ebshrink.cluster.pieces import Sizes

NAMES = ["liver", "skin-sun", "lung"]
OUTPUTS = ["mean", "sd", "null_probability", "lfsr", "lower", "upper", "s_value"]
LONG = ["--id", "gene", "--condition", "tissue"]
DATA = simulate("factors", 500, 3, correlation=0.4, missing=0.1)


@pytest.fixture(scope="module")
def long():
    """Half of the missing cells have an empty row, and the others none."""
    row, column = np.divmod(np.arange(DATA.z.size), 3)
    table = pd.DataFrame({"gene": [f"{each:04}" for each in row], "tissue": np.take(NAMES, column)})
    table = table.assign(beta=DATA.z.ravel(), se=DATA.s.ravel())
    return table[table.beta.notna() | (column == 0) | (row % 2 == 0)]


@pytest.fixture(scope="module")
def expected():
    return estimate_joint(DATA.z, DATA.s, conditions=NAMES, outputs=OUTPUTS, contrasts=[["skin-sun", "lung"]])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, long):
    """Runs in a folder that holds long.csv, and the same rows in a file for each tissue."""
    monkeypatch.chdir(tmp_path)
    long.to_csv("long.csv", index=False)
    Path("tissues").mkdir()
    for name, rows in long.groupby("tissue"):
        rows.sample(frac=1, random_state=0).to_parquet(f"tissues/{name}.parquet", index=False)
    return lambda *arguments: (main(["estimate", *arguments]), capsys.readouterr().err)


def read(source):
    return pd.read_csv(source, dtype={"gene": str})


def assert_scored(table, expected, rtol=1e-9):
    row, column = table.gene.astype(int), table.tissue.map(NAMES.index)
    for name in OUTPUTS:
        assert_allclose(table[f"eb_{name}"], expected.posterior[name][row, column], rtol, 1e-12)
        assert_allclose(table[f"eb_{name}_skin-sun-lung"], expected.contrasts[name][row, 0], rtol, 1e-12)


def test_the_command_adds_each_cells_outputs_and_its_summary_scores_again(command, long, expected):
    options = [*LONG, "--contrasts", "skin-sun-lung"]
    code, said = command("long.csv", *options, "-o", "out.csv", "--summary", "fit.json")
    assert code == 0 and "covariance_mixture" in said
    assert read("out.csv").gene.tolist() == long.gene.tolist()
    assert_scored(read("out.csv"), expected)
    assert json.loads(Path("fit.json").read_text()) == expected.summary()
    assert command("tissues", *options, "--prior", "fit.json", "-o", "again.csv")[0] == 0
    assert_scored(read("again.csv"), expected)


def test_the_service_takes_a_long_table_and_counts_its_cells(long, expected):
    query = {"id": "gene", "condition": "tissue", "contrasts": '[["skin-sun", "lung"]]'}
    with TestClient(create_app(Settings(api_key=None, max_rows=1500))) as http:
        answer = http.post("/v1/tables", params=query, content=long.to_csv(index=False))
        assert_scored(read(io.StringIO(answer.text)), expected)
        sparse = long.assign(gene=range(len(long))).to_csv(index=False)
        assert http.post("/v1/tables", params=query, content=sparse).json()["code"] == "max_rows"


def test_dask_fits_what_memory_fits(command, expected):
    assert command("long.csv", *LONG, "--contrasts", "skin-sun-lung", "-o", "out/")[0] == 0
    assert_scored(pd.read_parquet("out"), expected, rtol=1e-3)
    assert sorted(path.name for path in Path("out").iterdir()) == ["_SUCCESS", "part-00000.parquet"]


def test_dask_brings_each_ids_rows_together_from_all_the_files(command, monkeypatch, expected):
    monkeypatch.setattr(joint, "SIZES", Sizes(rows=100, blocks_in_a_piece=2))
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 300)
    Path("fit.json").write_text(json.dumps(expected.summary()))
    options = ["tissues", *LONG, "--contrasts", "skin-sun-lung", "--summary", "new.json", "-o", "out/"]
    assert command(*options, "--prior", "fit.json")[0] == 0
    scored, summary = pd.read_parquet("out"), json.loads(Path("new.json").read_text())
    assert scored.gene.tolist() == pd.read_parquet("tissues").gene.tolist()
    assert_scored(scored, expected, rtol=1e-3)
    assert summary["fit"]["log_likelihood"] == pytest.approx(expected.fit.log_likelihood)
    order = [NAMES.index(name) for name in summary["prior"]["conditions"]]
    assert_allclose(summary["sharing"], expected.sharing[order][:, order])
    assert command(*options)[0] == 0
    refitted = json.loads(Path("new.json").read_text())["fit"]
    assert refitted["log_likelihood"] == pytest.approx(expected.fit.log_likelihood, abs=15)


@pytest.mark.parametrize("name", ["long.csv.gz", "long.parquet"])
def test_what_can_only_be_read_in_one_go_is_split(command, monkeypatch, long, expected, name):
    monkeypatch.setattr(joint, "SIZES", Sizes(rows=50, text=2500))
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 300)
    monkeypatch.setattr(partitions, "MOST_ROWS", 600)
    long = long.assign(note=pd.Categorical(long.gene))
    long.to_csv("long.csv.gz", index=False)
    long.to_parquet("long.parquet", index=False)
    Path("fit.json").write_text(json.dumps(expected.summary()))
    assert command(name, *LONG, "--contrasts", "skin-sun-lung", "--prior", "fit.json", "-o", "out/")[0] == 0
    assert max(len(pd.read_parquet(part)) for part in Path("out").glob("part-*")) <= 300
    scored = pd.read_parquet("out")
    assert scored.note.tolist() == long.note.tolist()
    assert_scored(scored, expected, rtol=1e-3)
    assert not list(Path("out").glob(".*"))


def test_the_number_of_threads_changes_nothing(command, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 300)
    for threads in (1, 4):
        with dask.config.set(num_workers=threads):
            assert command("tissues", *LONG, "-o", f"{threads}/", "--summary", f"{threads}.json")[0] == 0
    assert pd.read_parquet("1").equals(pd.read_parquet("4"))
    assert Path("1.json").read_text() == Path("4.json").read_text()


def test_one_id_in_many_files_leaves_buckets_empty(command, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 1)
    for index, name in enumerate(NAMES):
        Path(f"{index}.csv").write_text(f"gene,tissue,beta,se\na,{name},{index + 1},1\n")
    assert command("0.csv", "1.csv", "2.csv", *LONG, "--df", "30", "-o", "out/")[0] == 0
    expected = estimate_joint([[1, 2, 3]], 1, df=30).posterior["mean"][0]
    assert_allclose(pd.read_parquet("out").eb_mean, expected, atol=1e-6)
    Path("again.csv").write_text(Path("1.csv").read_text())
    said = command("0.csv", "1.csv", "again.csv", *LONG, "-o", "out/")[1]
    assert "a row of again.csv repeats the id 'a' in the condition 'skin-sun', from a row of 1.csv" in said


def test_an_id_may_have_several_columns(command, long):
    long.assign(gene=long.gene.str[:3], snp=long.gene.str[3]).to_csv("two.csv", index=False)
    assert command("two.csv", "--id", "gene,snp", "--condition", "tissue", "-o", "two.out.csv")[0] == 0
    assert command("long.csv", *LONG, "-o", "one.out.csv")[0] == 0
    assert read("two.out.csv").eb_mean.equals(read("one.out.csv").eb_mean)


@pytest.mark.parametrize("output", ["out.csv", "out/"])
@pytest.mark.parametrize("flags", [[], ["--moderated"]])
def test_degrees_of_freedom_reach_the_model(command, long, output, flags):
    expected = estimate_joint(DATA.z, DATA.s, df=30, moderated=bool(flags))
    assert any(each["variance_df"] for each in expected.prior.noise) != bool(flags)
    assert command("long.csv", *LONG, "--df", "30", *flags, "-o", output)[0] == 0
    table = read(output) if output == "out.csv" else pd.read_parquet(output)
    assert_allclose(table.eb_mean, expected.posterior["mean"].ravel()[long.index], atol=1e-6)


@pytest.mark.parametrize("output", ["out.csv", "out/"])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--control", "lung", "--threshold", "-1"], {"control": "lung", "threshold": -1}),
        (["--mode", "2"], {"mode": 2}),
        (["--best-of", "tests"], {"best_of": np.where(np.arange(500) < 50, 20, 1)}),
    ],
)
def test_the_options_of_a_design_reach_the_model(command, long, output, flags, options):
    outputs = ["mean", "probability_below"]
    expected = estimate_joint(DATA.z, DATA.s, conditions=NAMES, outputs=outputs, **options).posterior
    long.assign(tests=np.where(long.gene < "0050", 20, 1)).to_csv("long.csv", index=False)
    assert command("long.csv", *LONG, *flags, "--outputs", ",".join(outputs), "-o", output)[0] == 0
    table = read(output) if output == "out.csv" else pd.read_parquet(output)
    for name in outputs:
        assert_allclose(table[f"eb_{name}"], expected[name].ravel()[long.index], atol=1e-6)


@pytest.mark.parametrize("output", ["out.csv", "out/"])
@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,x,1,1\nb,x,1,1\na,x,2,1", LONG, "repeats the id 'a' in the condition 'x'"),
        ("a,x,1,1\n,y,1,1", LONG, "line 3, column 'gene': is empty"),
        ("a,x,1,1\na,y,1,-1", LONG, "line 3, column 'se': a standard error cannot be negative"),
        ("\n".join(f"a,t{each},1,1" for each in range(101)), LONG, "at most 100 conditions"),
        ("a,x,1,1", ["--id", "gene"], "needs both --id and --condition"),
        ("a,x,1,1", ["--id", "gene", "--condition", "gene"], "must name another column"),
        ("a,x,1,1", [*LONG, "--group-by", "gene"], "--group-by cannot be used with --condition"),
        ("a,x,1,1", [*LONG, "--sd", "se"], "--sd cannot be used with --condition"),
        ("a,x,1,1\na,y,1,1", [*LONG, "--control", "z"], "'z' is not a condition"),
        ("a,x,1,1\na,y,1,1", [*LONG, "--contrasts", "x-z"], "'x-z' must be two conditions"),
        ("a,x,1,1\na,y,1,1", [*LONG, "--correlation", "[[1,2],[2,1]]"], "must be positive definite"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_long_table_is_refused_by_its_cause(command, output, rows, options, message):
    Path("bad.csv").write_text(f"gene,tissue,beta,se\n{rows}\n")
    code, said = command("bad.csv", *options, "-o", output)
    assert code == 1 and message in said and not Path(output).exists()
