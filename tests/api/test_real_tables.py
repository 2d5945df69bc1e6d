import json

import pytest

from benchmarks.load_server import as_json
from tests.real_tables import read_columns, reference

NEEDS_COLUMNS = ("econ_chetty_hendren_cz.csv", "eight_schools.csv")
# The optima are those of normal noise, which these tables do not get by default.
AS_NORMAL = {"limma_zebrafish_toptable.tsv": {"p": "P.Value"}, "eqtl_gtex_fastqtl.tsv.gz": {"df": "inf"}}

pytestmark = [
    pytest.mark.parametrize("family", ["point_laplace", "point_normal"]),
    pytest.mark.parametrize("table", reference("real_fits"), ids=lambda table: table["file"]),
]


def assert_optimum(fit, table, family):
    assert (fit["n"], fit["n_used"]) == (table["n"], table["n_used"])
    assert fit["log_likelihood"] == pytest.approx(table[family]["log_likelihood"], abs=1e-3)


def test_columns_as_json_reach_the_optimum(http, data_folder, table, family):
    z, s = read_columns(data_folder, table)
    body = as_json({"z": z, "s": s, "prior": family, "plain_maximum": True})
    assert_optimum(http.post("/v1/estimate", content=body).json()["fit"], table, family)


def test_the_file_reaches_the_optimum(http, data_folder, table, family):
    query = {"z": table["z"], "s": table["s"]} if table["file"] in NEEDS_COLUMNS else {}
    options = {"prior": family, "plain_maximum": True}
    body = (data_folder / table["file"]).read_bytes()
    response = http.post(
        "/v1/tables", content=body, params=query | AS_NORMAL.get(table["file"], {}) | options
    )
    assert_optimum(json.loads(response.headers["ebshrink-summary"])["fit"], table, family)
