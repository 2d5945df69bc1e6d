"""Wide tables, and a file for each condition, give what the same cells give in Python."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from starlette.testclient import TestClient

from ebshrink import estimate, estimate_joint
from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings
from ebshrink.cli import main
from ebshrink.tables.inputs import InputFile, labelled
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table

NAMES = ["liver", "Fetal_liver"]
OUTPUTS = ["mean", "sd", "null_probability", "lfsr", "lower", "upper", "s_value"]
GENES = [f"{row:03}" for row in range(30)]
RANDOM = np.random.default_rng(0)
S = RANDOM.uniform(0.1, 0.3, (30, 2))
Z = RANDOM.normal(0, 0.4, (30, 1)) + RANDOM.normal(0, S)
P = 2 * stats.norm.sf(np.abs(Z / S))
PRIOR = {"correlation": [[1, 0], [0, 1]], "components": [{"weight": 1, "covariance": [[2, 1], [1, 2]]}]}
FILES = ["liver.csv", "Fetal_liver.csv", "--conditions", "files"]


def wide(columns):
    """From each pattern's values, as rows × conditions."""
    cells = {
        key.replace("*", name): it[:, at] for key, it in columns.items() for at, name in enumerate(NAMES)
    }
    return pd.DataFrame({"gene": GENES} | cells)


def one(place):
    return pd.DataFrame({"gene": GENES, "beta": Z[:, place], "se": S[:, place]})


def shrunk(table, **options):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    return shrink_table(
        text.encode(), TableOptions(**{"prior": json.dumps(PRIOR), "outputs": "mean"} | options)
    )


def read(source):
    return pd.read_csv(source, dtype={"gene": str})


def assert_wide(table, expected):
    for output in OUTPUTS:
        assert_allclose(table[[f"eb_{output}_{name}" for name in NAMES]], expected.posterior[output], 1e-6)


def assert_long(table, expected):
    cells = table.gene.astype(int), table.eb_source.map(NAMES.index)
    assert_allclose(table.eb_mean, expected.posterior["mean"][cells], 1e-6)


@pytest.fixture(scope="module")
def expected():
    return estimate_joint(Z, S, conditions=NAMES, outputs=OUTPUTS, contrasts=[NAMES])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that holds wide.csv, and a file for each condition, the second in reverse."""
    monkeypatch.chdir(tmp_path)
    wide({"beta_*": Z, "se_*": S}).to_csv("wide.csv", index=False)
    one(0).to_csv("liver.csv", index=False)
    one(1)[::-1].to_csv("Fetal_liver.csv", index=False)
    return lambda *arguments: (main(["estimate", *arguments]), capsys.readouterr().err)


def test_a_plainly_wide_table_comes_back_wide_and_its_summary_scores_files(command, expected):
    options = ["--contrasts", "liver-Fetal_liver", "--summary", "fit.json", "--report", "report.html"]
    code, said = command("wide.csv", "-o", "out.csv", *options)
    assert code == 0 and "30 of 30 ids in 2 conditions" in said
    assert "Estimates: beta_*. Standard errors: se_*. Ids: gene. Conditions: liver, Fetal_liver." in said
    table = read("out.csv")
    assert table.iloc[:, :5].equals(read("wide.csv"))
    assert_wide(table, expected)
    assert_allclose(table["eb_mean_liver-Fetal_liver"], expected.contrasts["mean"][:, 0], 1e-6)
    assert json.loads(Path("fit.json").read_text()) == expected.summary()
    assert "of 30 genes" in Path("report.html").read_text()
    assert "held fixed" in command(*FILES, "--prior", "fit.json", "-o", "again.csv")[1]
    assert_long(read("again.csv"), expected)


@pytest.mark.parametrize(
    ("columns", "options", "noise"),
    [
        ({"*.beta": Z, "*.SE": S}, {}, {}),
        ({"*: Estimate": Z, "*: Std. Error": S}, {}, {}),
        ({"beta_*": Z, "beta_se_*": S}, {}, {}),
        ({"log2FoldChange_*": Z, "lfcSE_*": S, "pvalue_*": P}, {}, {}),
        ({"OR_*": np.exp(Z), "se_*": S}, {}, {}),
        ({"beta_*": Z, "se_*": S**2, "p_*": P}, {}, {}),
        ({"beta_*": Z, "se_*": S, "df_*": 0 * S + [8, 12]}, {}, {"df": 0 * S + [8, 12]}),
        ({"beta_*": Z, "se_*": S}, {"df": "9"}, {"df": 9}),
        ({"beta_*": Z, "se_*": S, "k_*": 0 * S + [8, 12]}, {"df": "k_*"}, {"df": 0 * S + [8, 12]}),
        ({"beta_*": Z, "se_*": S}, {"z": "Beta.*"}, {}),
        ({"d_*": Z, "d_*_err": S}, {"z": "d_*", "s": "d_*_err"}, {}),
        ({"d(*)": Z, "e(*)": S}, {"z": "d(*)", "s": "e(*)"}, {}),
        ({"*": Z, "*_se": S}, {"z": "*", "s": "*_se"}, {}),
        ({"*": Z}, {"z": "*", "s": "1"}, {"s": 1}),
        ({"z_*": Z}, {"conditions": "columns", "s": "1"}, {"s": 1}),
        ({"d_*": Z, "p_*": P}, {"z": "d_*", "p": "p_*"}, {}),
        ({"d_*": Z, "LOG10P_*": -np.log10(P)}, {"z": "d_*", "p": "LOG10P_*"}, {}),
        ({"d_*": Z, "t_*": Z / S}, {"z": "d_*", "t": "t_*"}, {}),
        ({"d_*": Z, "a_*": Z - 1.959964 * S, "b_*": Z + 1.959964 * S}, {"z": "d_*", "ci": "a_*,b_*"}, {}),
    ],
    ids=lambda value: ",".join(value),
)
def test_each_condition_is_read_as_a_table_of_one_is(columns, options, noise):
    result = shrunk(wide(columns), **options).result
    expected = estimate_joint(Z, **{"s": S} | noise, prior=PRIOR).posterior["mean"]
    assert list(result.posterior) == [f"mean_{name}" for name in NAMES]
    assert_allclose(np.column_stack(list(result.posterior.values())), expected, 1e-6)


def test_conditions_that_are_read_differently_say_so():
    found = shrunk(wide({"beta_*": Z, "se_*": S ** [1, 2], "p_*": P}))
    assert found.used["s"] == "se_* in liver; sqrt(se_*) in Fetal_liver"
    assert "In 'Fetal_liver': Column 'p_Fetal_liver' shows" in found.result.warnings[-1].message


@pytest.mark.parametrize(
    ("header", "options", "conditions"),
    [
        ("effect_allele,effect_a,se_a,effect_b,se_b", {}, "a, b"),
        ("effect_allele,effect_a,se_a,effect_b,se_b", {"z": "effect_*", "s": "se_*"}, "a, b"),
        ("gene,beta_-1,se_-1,beta_1,se_1", {}, "-1, 1"),
        ("gene,CD4-_beta,CD4-_se,CD4+_beta,CD4+_se", {}, "CD4-, CD4+"),
        ("gene,Beta Liver,SE liver,beta lung-2,se lung-2", {}, "Liver, lung-2"),
        ("sex,beta1,se1,beta2,se2", {"z": "beta*", "s": "se*"}, "1, 2"),
    ],
)
def test_conditions_keep_their_own_names(header, options, conditions):
    assert shrunk(f"{header}\nA,1,1,2,1\n", **options).used["condition"] == conditions


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({}, {"z": "beta_liver", "s": "se_liver"}),
        ({"beta": Z[:, 0], "se": S[:, 0]}, {}),
        ({"beta*": Z[:, 0]}, {"z": "beta*", "s": "se_liver"}),
    ],
)
def test_one_pair_is_still_one_condition(more, options):
    result = shrunk(wide({"beta_*": Z, "se_*": S}).assign(**more), prior="normal", **options).result
    assert_allclose(result.posterior["mean"], estimate(Z[:, 0], S[:, 0], prior="normal").posterior["mean"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("beta_a,se_a,beta_b\n1,1,1", "", "'b' has 'beta_b', but no column of standard errors"),
        ("beta_a,se_a,beta_b,se_b,se_c\n1,1,1,1,1", "", "'c' has 'se_c', but no column of estimates"),
        ("d_a,e_a,d_b\n1,1,1", "--z d_* --s e_*", "'b' has 'd_b', but no column 'e_b' for --s"),
        ("d_a,e_a,e_b\n1,1,1", "--z d_* --s e_*", "'b' has 'e_b', but no column 'd_b' for --z"),
        ("d_a,e_a\n1,1", "--z d_* --s se_*", "--s: no column matches 'se_*'"),
        ("d_a,e_a\n1,1", "--z *_* --s 1", "must have one *"),
        ("d_a,e_a\n1,1", "--z d_a --s e_*", "--z: in a wide table, must list"),
        ("d_a,D.a\n1,1", "--z d_* --s 1", "'d_a', 'D.a' are of the same condition"),
        ("beta,se\n1,1", "--conditions columns", "no conditions were recognised"),
        ("beta,se\n1,1", "--conditions tissue", "--conditions: must be columns or files"),
        ("id,t,beta,se\na,b,1,1", "--conditions files --condition t", "only one of --condition and"),
        ("beta_a,se_a,beta_b,se_b\n1,1,1,-1", "", "line 2, column 'se_b': a standard error cannot be"),
        ("beta_a,se_a,beta_b,se_b\n1,1,1,1", "--top 3", "--top cannot be used with a wide table"),
        ("beta_a,se_a,beta_b,se_b\n1,1,1,1", "--id gene", "--id: there is no column 'gene'"),
        ("beta_a,se_a,beta_b,se_b\n1,1,1,1", "-o out/", "run it with -o FILE"),
        ("beta_a,se_a,beta_b,se_b\n1,1,1,1", '--contrasts {"a":"a-b"}', "'a' is also a condition"),
        (",".join(f"d{at}" for at in range(101)) + "\n1" + ",1" * 100, "--z d* --s 1", "101 conditions"),
        ("gene,snp,beta,se\na,b,1,1", "--conditions files", "which could be any of 'gene', 'snp'"),
        (",beta,se\n1,1,1", "--conditions files", "pass --id"),
        ("gene,beta,se\na,1,1\na,2,1", "--conditions files", "repeats the id 'a' in the condition 'bad'"),
        ("gene,beta,se,eb_source\na,1,1,x", "liver.csv", "already has 'eb_source'. To name the new columns"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_input_is_refused_by_its_cause(command, text, options, message):
    Path("bad.csv").write_text(f"{text}\n")
    code, said = command("bad.csv", *options.split())
    assert code == 1 and message in said


@pytest.mark.parametrize("output", ["out.csv", "out/"])
def test_files_are_matched_by_id(command, output):
    one(1)[:4:-1].to_csv("Fetal_liver.csv", index=False)
    code, said = command(*FILES, "-o", output)
    assert code == 0 and "Ids: gene. Conditions: liver, Fetal_liver." in said and "30 ids in 2 cond" in said
    table = read(output) if output == "out.csv" else pd.read_parquet(output)
    assert table.gene.tolist() == GENES + GENES[:4:-1]
    z = Z.copy()
    z[:5, 1] = np.nan
    assert_long(table, estimate_joint(z, S))


@pytest.mark.parametrize("name", ["", "protein"])
def test_the_only_column_of_words_is_the_id(command, name):
    Path("a.csv").write_text(f"{name},beta,se,note\nx,3,1,\ny,0,1,\n")
    Path("b.csv").write_text(f"{name},beta,se,note\ny,0,1,\nx,1,1,\n")
    assert command("a.csv", "b.csv", *FILES[2:], "--prior", json.dumps(PRIOR), "-o", "out.csv")[0] == 0
    assert_allclose(read("out.csv").eb_mean, [2, 0, 0, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        ("a/liver.v8.tsv.gz b/dose_0.5", "liver.v8 dose_0.5"),
        ("liver/out/res.csv lung/out/res.csv", "liver lung"),
        ("a/x.csv a/y.csv b/x.csv", "a/x a/y b/x"),
        ("res.csv old/res.csv", "res old/res"),
        ("res.liver res.lung", "res.liver res.lung"),
    ],
)
def test_files_have_short_names_that_differ(paths, labels):
    files = labelled([InputFile(name, Path("/data", name), 0, {}) for name in paths.split()])
    assert [file.label for file in files] == labels.split()


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_pooled_files_name_their_source_which_can_group_them(command, output):
    options = ["--prefix", "my_", "--group-by", "my_source", "--prior", "normal", "-o", output]
    assert command(*FILES[:2], *options)[0] == 0
    table = pd.read_parquet(output)
    assert table.my_source.tolist() == ["liver"] * 30 + ["Fetal_liver"] * 30
    assert_allclose(table.my_mean[:30], estimate(Z[:, 0], S[:, 0], prior="normal").posterior["mean"], 1e-6)


def test_files_that_are_named_by_numbers_keep_their_lone_z_scores(command):
    for name in ("1.csv", "2.csv"):
        Path(name).write_text("Z\n1\n2\n")
    assert command("1.csv", "2.csv", "-o", "out.parquet")[0] == 0
    assert pd.read_parquet("out.parquet").eb_source.tolist() == ["1", "1", "2", "2"]


def test_wide_files_are_pooled(command, expected):
    read("wide.csv")[:9].to_csv("chr1.csv", index=False)
    read("wide.csv")[9:].iloc[:, ::-1].to_csv("chr2.csv", index=False)
    assert command("chr*.csv", "-o", "out.csv")[0] == 0
    assert_wide(read("out.csv"), expected)


def test_the_service_takes_a_wide_table_or_a_form_of_files(command, expected):
    form = [("file", (name, Path(name).read_bytes())) for name in FILES[:2]]
    text, query = Path("wide.csv").read_bytes(), {"conditions": "files"}
    with TestClient(create_app(Settings(api_key=None, max_rows=60, max_body_size=50_000))) as http:
        assert_wide(read(io.StringIO(http.post("/v1/tables", content=text).text)), expected)
        seen = http.post("/v1/tables/inspect", content=text).json()
        assert seen["used"] == {"z": "beta_*", "s": "se_*", "id": "gene", "condition": "liver, Fetal_liver"}
        assert_long(read(io.StringIO(http.post("/v1/tables", params=query, files=form).text)), expected)
        assert "of 30 genes" in http.post("/v1/report", params=query, files=form).text

        assert "pass conditions=files" in http.post("/v1/tables", files=form).text
        assert "takes a form" in http.post("/v1/tables", params=query, content=text).text
        assert "the same name" in http.post("/v1/tables", params=query, files=form[:1] * 2).text
        more = [*form, ("file", ("skin.csv", b"gene,beta,se\na,1,1\n"))]
        assert http.post("/v1/tables", params=query, files=more).json()["code"] == "max_rows"
        padded = [("file", (name, gzip.compress(data + b"\n" * 30_000))) for _, (name, data) in form]
        assert http.post("/v1/tables", params=query, files=padded).json()["code"] == "max_body_size"
