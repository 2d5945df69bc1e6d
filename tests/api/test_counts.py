import io

import pandas as pd

import ebshrink

ROWS = {"events": [0, 3, 12, 1, 45, 7, 0, 0], "trials": [20, 50, 80, 5, 900, 35, 110, 0]}
OUTPUTS = ["mean", "sd", "lower", "upper", "s_value"]


def test_json_and_tables_give_the_local_answer(http):
    local = ebshrink.estimate_counts(**ROWS, outputs=OUTPUTS).to_pandas()
    answer = http.post("/v1/estimate/counts", json=ROWS | {"outputs": OUTPUTS}).json()
    again = http.post("/v1/estimate/counts", json=ROWS | {"outputs": OUTPUTS, "prior": answer["prior"]})
    assert answer["posterior"] == again.json()["posterior"] == local.to_dict("list")
    shrunk = http.post(
        "/v1/tables?events=events&trials=trials", content=pd.DataFrame(ROWS).to_csv(index=False)
    )
    table = pd.read_csv(io.StringIO(shrunk.text), float_precision="round_trip")
    assert table.drop(columns=list(ROWS)).equals(local.add_prefix("eb_"))


def test_a_bad_count_is_named(http):
    refused = http.post("/v1/estimate/counts", json={"events": [1, 7], "trials": 5})
    assert (refused.status_code, refused.json()["field"], refused.json()["row"]) == (422, "events", 1)


def test_the_families_for_counts_are_listed_apart(http):
    listed = {name: [each["family"] for each in some] for name, some in http.get("/v1/priors").json().items()}
    assert listed["count_families"] == ["beta", "beta_mixture", "gamma", "gamma_mixture"]
    assert "beta" not in listed["families"]
