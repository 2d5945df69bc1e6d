"""Public tables, as their tools wrote them, reach their known optima."""

import json
from pathlib import Path

import pytest

FITS = json.loads((Path(__file__).parents[1] / "reference" / "real_fits.json").read_text())
NEED_COLUMNS = {"econ_chetty_hendren_cz.csv", "eight_schools.csv"}
# The optima are those of normal noise about 0, which these tables do not get by default.
AS_NORMAL = {
    "limma_zebrafish_toptable.tsv": ["--p", "P.Value"],
    "eqtl_gtex_fastqtl.tsv.gz": ["--df", "inf"],
    "baseball_woba.csv": ["--mode", "0"],
}


@pytest.mark.parametrize("expected", FITS, ids=lambda fit: fit["file"])
def test_a_real_table_reaches_its_optimum(command, data_folder, tmp_path, expected):
    arguments = [data_folder / expected["file"], "--summary", tmp_path / "fit.json"]
    if expected["file"] in NEED_COLUMNS:
        code, _, said = command(*arguments)
        assert code == 1
        assert all(word in said for word in ["--z", "--s", expected["z"], expected["s"]])
        arguments += ["--z", expected["z"], "--s", expected["s"]]
    code, output, _ = command(*arguments, *AS_NORMAL.get(expected["file"], ()))
    fit = json.loads((tmp_path / "fit.json").read_text())["fit"]
    assert (code, output.count("\n") - 1) == (0, expected["n"])
    assert (fit["n"], fit["n_used"]) == (expected["n"], expected["n_used"])
    assert fit["log_likelihood"] == pytest.approx(expected["point_laplace"]["log_likelihood"], abs=1e-3)
